"""The images and strokes that every method is given, and the test images that it is scored on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.per_minute.sets import prepare
from benchmarks.strokes.scripted import Labels, first_strokes
from msnet.classes import ClassTable
from msnet.data import Sample, open_dataset, read_labels
from msnet.metrics.confusion import Scores, confusion_matrix

DRAWS = 3
_IMAGES_IN_A_DRAW = 5
_POOL, _TESTS = 60, 16
_LARGEST = 1_250_000  # pixels. On a larger image a peer's features take minutes


@dataclass
class Case:
    name: str
    folder: Path
    classes: ClassTable
    train: list[Sample]
    pool: list[Sample]  # the training images that get strokes
    test: list[Sample]
    cache: Path
    _truths: dict[Sample, Labels] = field(default_factory=dict)

    def truth(self, sample: Sample) -> Labels:
        if sample not in self._truths:
            self._truths[sample] = read_labels(sample, self.classes)
        return self._truths[sample]

    def strokes(self, sample: Sample, draw: int) -> Labels:
        return first_strokes(self.truth(sample), (draw, self.train.index(sample)))

    def shuffled(self, draw: int) -> list[Sample]:
        order = np.random.default_rng(draw).permutation(len(self.pool))
        return [self.pool[number] for number in order]

    def draw(self, number: int) -> list[tuple[Sample, Labels]]:
        """Five images, with their strokes."""
        samples = self.shuffled(number)[:_IMAGES_IN_A_DRAW]
        return [(sample, self.strokes(sample, number)) for sample in samples]

    def miou(self, samples: Sequence[Sample], predictions: Iterable[Labels]) -> float:
        """From 0 to 100, over all pixels of `samples` together."""
        matrices = []
        for sample, predicted in zip(samples, predictions, strict=True):
            matrices.append(confusion_matrix(self.truth(sample), predicted, len(self.classes)))
        return 100 * float(Scores(np.sum(matrices, axis=0)).miou)


def open_case(name: str, source: Path, out: Path) -> Case:
    folder = prepare(name, source, out / "data")
    dataset = open_dataset(folder, splits=("train", "test"))
    train = list(dataset.split("train"))
    small = [sample for sample in train if sample.height * sample.width <= _LARGEST]
    pool = _evenly_spaced(small, _POOL)
    test = _evenly_spaced(dataset.split("test"), _TESTS)
    return Case(name, folder, dataset.classes, train, pool, test, out / "cache")


def _evenly_spaced(samples: Sequence[Sample], most: int) -> list[Sample]:
    count = min(most, len(samples))
    return [samples[number * len(samples) // count] for number in range(count)]
