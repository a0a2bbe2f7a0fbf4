"""What to label next: first the images that cover the folder's variety, then where the model is least sure."""

import threading
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from msnet.errors import DataError
from msnet.training.live.live_images import LiveImage
from msnet.training.live.live_learner import LiveLearner

_AT_ONCE = 4  # images described in a step
_COVER_FIRST = 4  # labelled images, before the model's opinion counts
_SHORTLIST = 6
_TYPICAL, _UNUSUAL = 1024, 128  # the unlabelled images that are compared with each other
_MOST_LABELLED = 256  # that they are compared with

_SPREAD = "From another part of the folder"
_TYPICAL_REASON = "Typical of many images in the folder"
_UNLIKE = "Unlike the images labelled so far"
_UNSURE = "The model is unsure here"


class Suggestion(NamedTuple):
    image: LiveImage
    reason: str


class Chooser:
    """Suggests among `images`, by default the learner's. `step` does the slow work, and `suggest` none."""

    def __init__(self, learner: LiveLearner, images: Sequence[LiveImage] | None = None) -> None:
        self._learner = learner
        if images is None:
            images = learner.images
        # In a random order, those described so far are a fair sample of the folder.
        order = np.random.default_rng(0).permutation(len(images))
        self._images = [images[number] for number in order]
        self._step_lock = threading.Lock()
        self._looked_at = 0
        self._lock = threading.Lock()  # for all below
        self._rows: dict[LiveImage, int] = {}
        self._descriptors = torch.empty(0, 0)
        self._unreadable: set[LiveImage] = set()
        self._skipped: set[LiveImage] = set()  # in the last call of `suggest`
        self._uncertainties: dict[LiveImage, tuple[int, float]] = {}  # with the learner's version

    @property
    def progress(self) -> tuple[int, int]:
        """How many images have been looked at, and how many there are."""
        return self._looked_at, len(self._images)

    def step(self) -> bool:
        """Do a little of the work. False if there is none until labels change."""
        with self._step_lock:
            return self._try_a_candidate() or self._describe_some()

    def suggest(self, count: int = 1, skip: Collection[LiveImage] = ()) -> list[Suggestion]:
        """Up to `count` unlabelled images that are not in `skip`, the best first."""
        labelled = self._learner.labelled
        with self._lock:
            self._skipped = set(skip)
            passed_over = {*labelled, *skip, *self._unreadable}
            uncertainties = dict(self._uncertainties)
        covering = self._covering(max(count, _SHORTLIST), labelled, passed_over)

        reasons = {}
        if len(labelled) >= _COVER_FIRST:
            tried = [image for image in covering[:_SHORTLIST] if image in uncertainties]
            tried.sort(key=lambda image: -uncertainties[image][1])
            reasons = dict.fromkeys(tried[: _SHORTLIST // 2], _UNSURE)
        for image in covering:
            reasons.setdefault(image, _UNLIKE if labelled else _TYPICAL_REASON)
        for image in self._images:
            if len(reasons) >= count:
                break
            if image not in passed_over:
                reasons.setdefault(image, _SPREAD)
        return [Suggestion(image, reason) for image, reason in reasons.items()][:count]

    def _describe_some(self) -> bool:
        images = self._images[self._looked_at : self._looked_at + _AT_ONCE]
        for image in images:
            self._describe(image)
            self._looked_at += 1
        return bool(images)

    def _describe(self, image: LiveImage) -> None:
        try:
            descriptor = self._learner.descriptor(image)
        except DataError:
            with self._lock:
                self._unreadable.add(image)
            return
        with self._lock:
            if not self._rows:
                self._descriptors = torch.empty(len(self._images), len(descriptor))
            row = self._rows.get(image, len(self._rows))
            self._descriptors[row] = descriptor
            self._rows[image] = row

    def _try_a_candidate(self) -> bool:
        """See how unsure the model is of one shortlisted image, if any has not been tried since it learnt."""
        labelled, version = self._learner.labelled, self._learner.version
        if len(labelled) < _COVER_FIRST:
            return False
        # While the folder is being looked through the shortlist keeps changing, and would take all the time.
        if self._looked_at < len(self._images) and self._looked_at % (64 * _AT_ONCE):
            return False
        for image in self._covering(_SHORTLIST, labelled, labelled | self._unreadable | self._skipped):
            if image in self._uncertainties and self._uncertainties[image][0] == version:
                continue
            try:
                uncertainty = self._learner.uncertainty(image) or 0.0
            except DataError:
                with self._lock:
                    self._unreadable.add(image)
                return True
            with self._lock:
                self._uncertainties[image] = version, uncertainty
            return True
        return False

    def _covering(self, count: int, labelled: set[LiveImage], passed_over: set[LiveImage]) -> list[LiveImage]:
        with self._lock:
            images, descriptors = list(self._rows), self._descriptors
        known, free = [], []
        for row, image in enumerate(images):
            if image in labelled:
                known.append(row)
            elif image not in passed_over:
                free.append(row)
        if not free:
            return []
        covered = descriptors[known[:_MOST_LABELLED]]
        rows = free[:_TYPICAL]
        if known and len(free) > _TYPICAL:  # a rare kind of image may be missing from the sample
            nearest = (descriptors[: len(images)] @ covered.T).amax(dim=1)
            others = torch.tensor(free[_TYPICAL:])
            rows += others[nearest[others].argsort()[:_UNUSUAL]].tolist()
        return [images[rows[number]] for number in cover(descriptors[rows], covered, count)]


def cover(candidates: Tensor, covered: Tensor, count: int) -> list[int]:
    """Up to `count` rows of `candidates`, each the one that most raises the others' likeness to a chosen one.

    This is greedy facility location. Both are unit vectors, (n, channels), and `covered` are chosen already.
    """
    distances = (1 - candidates @ torch.cat([candidates, covered]).T).clamp_(min=0)
    usual = distances.mean().clamp(min=1e-6)
    likeness = distances.div_(-usual).exp_()
    among = likeness[:, : len(candidates)]
    nearest = torch.zeros(len(candidates))
    if len(covered):
        nearest = likeness[:, len(candidates) :].amax(dim=1)
    chosen: list[int] = []
    for _ in range(min(count, len(candidates))):
        gains = (among - nearest).clamp_(min=0).sum(dim=1)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        nearest = torch.maximum(nearest, among[chosen[-1]])
    return chosen
