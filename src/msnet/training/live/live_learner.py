"""A model that follows the brush: features are made once for each image, and a linear layer is refitted."""

import threading
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from msnet import hardware
from msnet.errors import DataError, SettingsError
from msnet.metrics.confusion import Scores, confusion_matrix
from msnet.models import SegmentationModel
from msnet.training.live.classifier import Classifier, fit
from msnet.training.live.encoder import Encoder, Features
from msnet.training.live.examples import ExamplePool, draw_examples
from msnet.training.live.image_labels import (
    UNLABELLED,
    PackedLabels,
    Plane,
    after_edit,
    as_stored,
    resize_plane,
)
from msnet.training.live.live_images import LiveImage
from msnet.training.live.overlay import LivePrediction, image_scores, make_overlay, uncertainty_of
from msnet.training.live.trained_run import TrainedRun

_FOLDS = 5


class LiveLearner:
    """Learns from the labels of `images` as they change. Any thread may call any method.

    With `run`, it starts from that run's predictions. `run_classes` gives values to the run's class names,
    where today's names differ. Features take at most `memory_bytes`, and `disk_bytes` in the folder `cache`.
    Without a run, they come from `model`, by default the pretrained msnet-small.
    """

    def __init__(
        self,
        images: Sequence[LiveImage],
        *,
        run: str | Path | None = None,
        run_classes: Mapping[str, int] | None = None,
        cache: str | Path | None = None,
        memory_bytes: int = 512 * 2**20,
        disk_bytes: int = 2 * 2**30,
        device: str = "auto",
        model: SegmentationModel | None = None,
    ) -> None:
        hardware.limit_threads()
        self.images = list(images)
        self.version = 0  # rises whenever predictions may have changed
        self._run = None
        if run is not None:
            self._run = TrainedRun(run, device, run_classes or {})
            model = self._run.model
        self._encoder = Encoder(
            self.images,
            model,
            self._run,
            cache=None if cache is None else Path(cache),
            memory_bytes=memory_bytes,
            disk_bytes=disk_bytes,
            device=device,
        )
        self._lock = threading.RLock()  # for all below; never held while the encoder runs
        self._names: dict[int, str] = {}
        self._labels: dict[LiveImage, PackedLabels] = {}
        self._pool = ExamplePool()
        self._fitted: dict[int | None, tuple[int, Classifier]] = {}  # with its version, by the fold left out

    @property
    def can_predict(self) -> bool:
        with self._lock:
            return bool(self._pool.classes or self.run_classes)

    @property
    def labelled(self) -> set[LiveImage]:
        with self._lock:
            return set(self._labels)

    @property
    def run_classes(self) -> dict[str, int]:
        """The value that each of the run's class names has now."""
        with self._lock:
            return dict(self._run.values) if self._run else {}

    def set_classes(self, names: Mapping[int, str]) -> None:
        """Name the class values, from 0 to 254. The labels of a value that is no longer named are forgotten."""
        if not all(0 <= value < UNLABELLED for value in names):
            raise SettingsError(f"Class values lie from 0 to {UNLABELLED - 1}, not {sorted(names)}.")
        with self._lock:
            before = self._pool.classes, self.run_classes
            for value in {*self._names, *self._pool.classes} - names.keys():
                self._pool.remove(value)
                self._relabel(value, UNLABELLED)
            self._names = dict(names)
            if self._run:
                self._run.match(names)
            if before != (self._pool.classes, self.run_classes):
                self.version += 1

    def merge_classes(self, source: int, into: int) -> None:
        """Make all that is labelled or predicted as `source` count as `into`."""
        with self._lock:
            self._pool.merge(source, into)
            self._relabel(source, into)
            if self._run:
                self._run.merge(source, into)
            self.version += 1

    def set_labels(
        self, image: LiveImage, drawn: Plane, accepted: Plane | None = None, *, stored: bool = False
    ) -> None:
        """Replace the labels of `image`. Both planes are (H, W) uint8 class values, UNLABELLED where none.

        `accepted` pixels are predictions that the user let stand, and teach less. `stored` labels are from an
        earlier sitting: they never replace others, and teach only the classes that have few images yet.
        """
        for plane in (drawn, drawn if accepted is None else accepted):
            if plane.dtype != np.uint8 or plane.ndim != 2 or plane.shape != drawn.shape:
                raise DataError(
                    f"The labels of {image.path} are {plane.dtype} of shape {plane.shape}. Give uint8 arrays "
                    f"of its height and width, with {UNLABELLED} where there is no label."
                )
        size = drawn.shape[0], drawn.shape[1]
        with self._lock:
            earlier = self._labels.get(image)
            before = earlier.unpack() if earlier and earlier.size == size else None
        if stored and earlier:
            return
        labels = as_stored(drawn, accepted)
        latest = labels.strokes
        if not stored:
            labels, latest = after_edit(before, labels)
        packed = PackedLabels(labels, size)
        with self._lock:
            named = set(self._names)
            teaches = packed.classes and not (stored and self._pool.has_enough(packed.classes))

        found = {}
        if teaches:
            features = self._encoder.features(image, background=stored)
            if features.size != size:
                height, width = features.size
                raise DataError(f"{image.path} is {width}x{height}, but its labels are {size[1]}x{size[0]}.")
            found = draw_examples(features, labels, latest)

        with self._lock:
            if stored and image in self._labels:
                return
            for value in named - self._names.keys():  # deleted meanwhile
                found.pop(value, None)
                packed.replace(value, UNLABELLED)
            self._labels.pop(image, None)
            if packed.classes:
                self._labels[image] = packed
            if found or earlier:
                self._pool.replace(image, found, newest=not stored)
                self.version += 1

    def prepare(self, image: LiveImage) -> None:
        """Make the features of `image` now, so that its first stroke need not wait for them."""
        self._encoder.features(image)

    def predict(self, image: LiveImage) -> LivePrediction | None:
        """The labels and uncertainty of `image`, in which its strokes win. None until there is a class to give."""
        if not self.can_predict:
            return None
        features = self._encoder.features(image)
        with self._lock:
            classifier = self._classifier(features)
            packed = self._labels.get(image)
            strokes = packed.unpack().strokes if packed and packed.size == features.size else None
        if classifier is None:
            return None
        return make_overlay(classifier, features, strokes)

    def uncertainty(self, image: LiveImage) -> float | None:
        """How unsure the model is of `image` as a whole, from 0 to 1."""
        features = self._encoder.features(image, background=True)
        with self._lock:
            classifier = self._classifier(features)
        if classifier is None:
            return None
        unsure = uncertainty_of(image_scores(classifier, features)).numpy()
        if features.valid is not None:
            unsure = unsure * resize_plane(features.valid, unsure.shape)
        return float(unsure.mean())

    def doubt(self, image: LiveImage) -> float | None:
        """From 0 to 1, how far the labels of `image` are from what the other images teach.

        It is 1 less the classes' mean IoU over the labelled pixels, with larger classes counting for more.
        None if `image` has no labels, or the other images teach none of its classes.
        """
        if image not in self.labelled:
            return None
        features = self._encoder.features(image, background=True)
        with self._lock:
            packed = self._labels.get(image)
            classifier = self._classifier(features, without=_fold(image))
            if classifier is None or packed is None or packed.size != features.size:
                return None
            labels = packed.unpack().combined()
        rows = np.full(UNLABELLED + 1, -1, np.int16)
        rows[classifier.values] = range(len(classifier.values))
        rows[UNLABELLED] = -1
        if features.valid is not None:
            labels[~features.valid] = UNLABELLED
        predicted = make_overlay(classifier, features, None).labels
        scores = Scores(confusion_matrix(rows[labels], rows[predicted], len(classifier.values)))
        if not scores.pixels:
            return None
        weights = np.sqrt(scores.labelled + scores.predicted)
        return float(1 - np.average(np.nan_to_num(scores.iou), weights=weights))

    def descriptor(self, image: LiveImage) -> Tensor:
        """A unit vector that lies near those of like images. It costs far less than the image's features."""
        return self._encoder.descriptor(image)

    def _relabel(self, value: int, by: int) -> None:
        for image, packed in list(self._labels.items()):
            packed.replace(value, by)
            if not packed.classes:
                del self._labels[image]
                self._pool.replace(image, {}, newest=False)

    @torch.no_grad()
    def _classifier(self, features: Features, without: int | None = None) -> Classifier | None:
        """Fitted to the labels as they are now, less those of the fold `without`. Hold the lock."""
        version, classifier = self._fitted.get(without, (None, None))
        if version == self.version:
            return classifier
        groups = []
        for value, image, examples in self._pool.groups():
            if without is None or _fold(image) != without:
                groups.append((value, examples))
        if not self.run_classes and all(value == UNLABELLED for value, _ in groups):
            return None
        channels = [len(found) for found in features.maps]
        run_values = self._run.row_values() if self._run and self.run_classes else []
        start = classifier if version == self.version - 1 else None
        classifier = fit(groups, channels, run_values, start)
        self._fitted[without] = self.version, classifier
        return classifier


def _fold(image: LiveImage) -> int:
    return zlib.crc32(ascii([Path(image.path).name, image.window]).encode()) % _FOLDS
