"""The few images that a report shows, chosen and shrunk during the one pass over the data."""

import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from operator import itemgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from msnet import metrics, render
from msnet.classes import IGNORE
from msnet.data import Sample
from msnet.images import Picture, Window
from msnet.inference import Prediction
from msnet.inference.predictor import Predictor
from msnet.measure import background_of
from msnet.metrics import ImageCounts

SURE = 0.9  # the confidence from which a disagreement casts doubt on the label
FOUND_SHARE = 0.1  # a class is missed in an image where less of it than this is found
_DOUBTED_SHARE, _DOUBTED_PIXELS = 0.005, 100
_DOUBT_PROBES = 256
_LONG_SIDE = 480
_TYPICAL, _SUSPECTS = 3, 5
# What is typical is only known at the end, so those are picked from a pool of random images.
_KEPT = {"worst": 4, "best": 3, "suspects": 24, "misses": 4, "improved": 1, "pool": 32}

Rank = tuple[float | str, ...]


class Doubt(NamedTuple):
    """An area labelled as one class, where the model is sure of another."""

    labelled: int
    predicted: int
    share: float  # of the image's labelled pixels


class Example:
    """One image at no more than 480 pixels a side, filled in piece by piece."""

    counts: ImageCounts  # set once the image is complete
    missed = 0  # as is this: the pixels of a defect that was not caught

    def __init__(self, sample: Sample, predictor: Predictor) -> None:
        scale = min(1.0, _LONG_SIDE / max(sample.height, sample.width))
        self._rows = _centres(sample.height, scale)
        self._columns = _centres(sample.width, scale)
        self._preprocessing, self._rgb_bands = predictor.preprocessing, predictor.rgb_bands
        self._temperature = predictor.temperature
        self._background = background_of(predictor.classes)
        size = (len(self._rows), len(self._columns))
        self.photo = np.zeros((*size, 3), np.uint8)
        self.labels = np.full(size, IGNORE, np.int16)
        self.predicted = np.full(size, IGNORE, np.int16)
        self.slave: NDArray[np.int16] | None = None
        self.master_gain = 0  # pixels that the Master has right, less those that the Slave has
        self._doubts: dict[tuple[int, int], float] = defaultdict(float)  # pixels by (label, sure prediction)

    @cached_property
    def doubt(self) -> Doubt | None:
        """The largest disagreement that is a fair part of the image, or most of a small object."""
        index, _, labelled, predicted = self.counts.counts
        for (given, said), pixels in sorted(self._doubts.items(), key=lambda item: -item[1]):
            if said == self._background:  # the model's own miss
                continue
            smaller = min(labelled[index == given].sum(), predicted[index == said].sum())
            if pixels >= min(_DOUBTED_SHARE * labelled.sum(), max(smaller / 2, _DOUBTED_PIXELS)):
                return Doubt(given, said, pixels / labelled.sum())
        return None

    def add_piece(
        self,
        piece: Window,
        picture: Picture,
        labels: NDArray,
        prediction: Prediction,
        random: np.random.Generator,
    ) -> None:
        predicted, slave = prediction.indices, prediction.slave_indices
        self._add_doubts(labels, prediction, random)
        if slave is not None:
            self.master_gain += int(np.count_nonzero(predicted == labels) - np.count_nonzero(slave == labels))
        rows = slice(*np.searchsorted(self._rows, (piece.top, piece.top + piece.height)))
        columns = slice(*np.searchsorted(self._columns, (piece.left, piece.left + piece.width)))
        own_rows, own_columns = self._rows[rows] - piece.top, self._columns[columns] - piece.left
        if not own_rows.size or not own_columns.size:
            return
        if slave is not None and self.slave is None:
            self.slave = np.full_like(self.labels, IGNORE)
        for small, full in ((self.labels, labels), (self.predicted, predicted), (self.slave, slave)):
            if small is not None and full is not None:
                small[rows, columns] = full.take(own_rows, 0).take(own_columns, 1)
        self.photo[rows, columns] = self._shrunk(picture.pixels, own_rows.size, own_columns.size)

    def _shrunk(self, pixels: NDArray, height: int, width: int) -> NDArray[np.uint8]:
        step = max(1, min(pixels.shape[0] // height, pixels.shape[1] // width) // 2)
        ranges = self._preprocessing
        pixels = pixels[::step, ::step]
        if pixels.shape[2] != ranges.bands:  # a grey photograph among colour ones, or the reverse
            rgb = render.to_rgb(pixels)
        else:
            bands = None
            if ranges.bands > 3:
                bands = self._rgb_bands
            rgb = render.to_rgb(pixels, ranges.low, ranges.high, bands)
        return np.asarray(Image.fromarray(rgb).resize((width, height), Image.Resampling.BILINEAR))

    def _add_doubts(self, labels: NDArray, prediction: Prediction, random: np.random.Generator) -> None:
        # Slivers along an edge are imprecision, not a wrong label: only solid areas of disagreement count.
        solid = metrics.erode((labels >= 0) & (labels != prediction.indices), 2)
        places = np.flatnonzero(solid)
        if not places.size:
            return
        drawn = random.choice(places, min(_DOUBT_PROBES, places.size), replace=False)
        rows, columns = np.divmod(drawn, labels.shape[1])
        chances = metrics.softmax(prediction.logits_at(rows, columns), self._temperature)
        said, given = prediction.indices[rows, columns], labels[rows, columns]
        sure = chances[np.arange(len(drawn)), said] >= SURE
        for pair, count in Counter(zip(given[sure].tolist(), said[sure].tolist(), strict=True)).items():
            self._doubts[pair] += count * places.size / len(drawn)


@dataclass(frozen=True)
class Showcase:
    """The examples for each part of a report. No image is in two of the first three."""

    worst: list[Example]
    typical: list[Example]
    best: list[Example]
    suspects: list[Example]
    improved: list[Example]
    misses: list[Example]


class Gallery:
    """Holds a bounded number of examples, however many images pass."""

    def __init__(self) -> None:
        self.doubts: dict[str, Doubt] = {}  # by image
        self._kept: dict[str, list[tuple[Rank, Example]]] = defaultdict(list)

    def add(self, example: Example) -> None:
        if not example.counts.labelled_classes:
            return
        if example.doubt:
            self.doubts[example.counts.name] = example.doubt
        for part, rank in _ranks(example).items():
            self._offer(part, [(rank, example)])

    def merge(self, other: "Gallery") -> None:
        self.doubts |= other.doubts
        for part, ranked in other._kept.items():
            self._offer(part, ranked)

    def showcase(self, median_iou: float, doubtful: Collection[str] = ()) -> Showcase:
        pool = self._examples("pool")
        third = max(len(pool) // 3, len(pool) > 1)  # a handful of images is shared out between three parts
        worst = self._examples("worst")[:third]
        best = self._examples("best", leaving_out=worst)[:third]
        typical = self._examples("pool", leaving_out=worst + best)
        typical.sort(key=lambda example: abs(example.counts.iou - median_iou))
        suspects = [example for example in self._examples("suspects") if example.counts.name in doubtful]
        improved, misses = self._examples("improved"), self._examples("misses")
        return Showcase(worst, typical[:_TYPICAL], best, suspects[:_SUSPECTS], improved, misses)

    def _examples(self, part: str, leaving_out: Sequence[Example] = ()) -> list[Example]:
        names = {example.counts.name for example in leaving_out}
        return [example for _, example in self._kept[part] if example.counts.name not in names]

    def _offer(self, part: str, ranked: list[tuple[Rank, Example]]) -> None:
        ranked = sorted(self._kept[part] + ranked, key=itemgetter(0))
        self._kept[part] = ranked[: _KEPT[part]]


def _ranks(example: Example) -> dict[str, Rank]:
    """For each part that `example` could be shown in, its place there. The lowest comes first."""
    counts, name, iou = example.counts, example.counts.name, example.counts.iou
    ranks: dict[str, Rank] = {
        "worst": (iou, name),
        # An image of one class is too easy to stand for the best, unless there is no other.
        "best": (counts.labelled_classes < 2, -iou, name),
        "pool": (zlib.crc32(name.encode(errors="replace")), name),
    }
    if example.doubt:
        ranks["suspects"] = (-example.doubt.share, name)
    if example.missed:
        ranks["misses"] = (-example.missed, name)
    if example.master_gain > 0:
        ranks["improved"] = (-example.master_gain / counts.counts[2].sum(), name)
    return ranks


def _centres(length: int, scale: float) -> NDArray[np.intp]:
    """The full-size row or column that each small one shows."""
    count = max(1, round(length * scale))
    return ((np.arange(count) + 0.5) * length / count).astype(np.intp)
