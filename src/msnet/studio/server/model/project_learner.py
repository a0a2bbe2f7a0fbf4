"""A live learner that is kept in step with a project. Importing this imports torch."""

import random
import uuid
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import numpy as np

from msnet import hardware, store
from msnet.errors import DataError
from msnet.studio.project import UNLABELLED, Item, Labels, Project
from msnet.training.live import Chooser, LiveImage, LiveLearner, LivePrediction

_LEAST_TO_REVIEW = 1 / 3  # of an image's pixels, where its labels were drawn here


class ProjectLearner:
    """Labels arrive in two ways: those on disk one by one behind the user's back, and edits at once."""

    def __init__(self, project: Project, run: Path | None) -> None:
        hardware.keep_freed_memory()
        self.id = uuid.uuid4()
        self.run = run
        self.doubts: dict[str, float] = {}  # by key
        self._project = project
        self._items = {_image(item): item for item in project.items()}
        self._names: dict[int, str] = {}
        self._revisions: dict[Item, int] = {}  # of the labels that the learner has
        self._reviewable: set[Item] = set()
        self._undecided: set[Item] = set()  # too few other images had labels to doubt theirs

        self.learner = LiveLearner(
            list(self._items), run=run, run_classes=self._run_classes(), cache=project.cache / "features"
        )
        self.chooser = Chooser(self.learner)
        self.follow_classes()

        self.unread = [item for item in project.items() if project.status(item).labelled]
        random.Random(0).shuffle(self.unread)
        self.stored_count = len(self.unread)
        self.unchecked: dict[Item, None] = {}  # an ordered set of those whose doubt is due

    def follow_classes(self) -> None:
        names = {each.value: each.name for each in self._project.classes()}
        if names != self._names:
            self.learner.set_classes(names)
            self._names = names

    def merge_classes(self, source: int, into: int) -> None:
        self.learner.merge_classes(source, into)
        self.unchecked.update(dict.fromkeys(list(self._reviewable)))

    def learn(self, item: Item, before: Labels | None = None) -> None:
        """Give the learner the item's present labels. `before` are those from before an edit."""
        if before is not None and item not in self._revisions:
            self._give(item, before)
        labels = self._project.labels(item)
        if self._revisions.get(item) != labels.revision:
            self._give(item, labels)

    def prepare(self, item: Item) -> None:
        with suppress(DataError):  # the page hears of it when it asks for the image
            self.learner.prepare(_image(item))

    def predict(self, item: Item) -> LivePrediction | None:
        return self.learner.predict(_image(item))

    def learn_one_stored(self) -> Item | None:
        """Gives the item if its labels changed meanwhile, so that the learner may have old ones."""
        item = self.unread.pop()
        if item in self._revisions:
            return None
        try:
            labels = self._project.labels(item)
            self.learner.set_labels(_image(item), labels.drawn, labels.accepted, stored=True)
        except DataError:  # the page says why when the item is opened
            return None
        self._revisions.setdefault(item, labels.revision)
        self._check_later(item, labels)
        if self._project.status(item).revision != labels.revision:
            return item
        return None

    def check_one(self) -> None:
        """See how much the model disagrees with one item's labels."""
        item, _ = self.unchecked.popitem()
        if item not in self._reviewable:
            return
        doubt = None
        with suppress(DataError):
            doubt = self.learner.doubt(_image(item))
        if doubt is not None:
            self.doubts[item.key] = doubt
            return
        self.doubts.pop(item.key, None)
        if self._project.status(item).labelled:
            self._undecided.add(item)

    def suggest(self, count: int, skip: Collection[Item]) -> list[tuple[Item, str]]:
        skipped = {_image(item) for item in [*skip, *self.unread]}
        return [(self._items[image], reason) for image, reason in self.chooser.suggest(count, skipped)]

    def _give(self, item: Item, labels: Labels) -> None:
        stored = item not in self._revisions
        self.learner.set_labels(_image(item), labels.drawn, labels.accepted, stored=stored)
        self._revisions[item] = labels.revision
        undecided, self._undecided = self._undecided, set()
        self.unchecked.update(dict.fromkeys(undecided))
        self._check_later(item, labels)

    def _check_later(self, item: Item, labels: Labels) -> None:
        """Strokes are not doubted: they are drawn just where the model is wrong."""
        is_dense = np.count_nonzero(labels.drawn != UNLABELLED) > _LEAST_TO_REVIEW * labels.drawn.size
        if item.photo.labels or is_dense:
            self._reviewable.add(item)
            self.unchecked[item] = None
        else:
            self._reviewable.discard(item)
            self.doubts.pop(item.key, None)

    def _run_classes(self) -> dict[str, int] | None:
        if self.run is None:
            return None
        table = store.read_config(self.run).classes
        matched = {}
        for name, value in zip(table.names, self._project.values_for(table), strict=True):
            if value != UNLABELLED:
                matched[name] = value
        return matched


def _image(item: Item) -> LiveImage:
    return LiveImage(item.path, item.window)
