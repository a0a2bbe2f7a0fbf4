"""The order in which samples are shown."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from msnet.classes import ClassTable
from msnet.data import Sample, class_images
from msnet.preprocessing import Preprocessing
from msnet.training.plan.recipe import Recipe
from msnet.training.plan.survey import tiles_in

_ORDER = 1  # the stream of random numbers
_RARE_IMAGES = 0.25  # a class in fewer images than this share has them shown more often
_MOST_REPEATS = 4.0


class SampleOrder:
    """Each epoch shows every sample; large ones, and those with rare classes, more than once."""

    def __init__(
        self, samples: Sequence[Sample], classes: ClassTable, preprocessing: Preprocessing, recipe: Recipe
    ) -> None:
        self._samples, self._seed = samples, recipe.seed
        images = np.maximum(class_images(samples, classes), 1)
        repeats = np.sqrt(_RARE_IMAGES * len(samples) / images).clip(1, _MOST_REPEATS)
        weights = np.ones(len(samples))
        for index, sample in enumerate(samples):
            weights[index] = tiles_in(sample, preprocessing)
            if recipe.rare_share:
                weights[index] *= repeats[list(sample.counts)].max(initial=1)
        self._ends = np.cumsum(weights / weights.min())
        self._length = round(self._ends[-1])
        self._epochs: dict[int, NDArray[np.int64]] = {}

    def __getitem__(self, number: int) -> Sample:
        epoch, position = divmod(number, self._length)
        if epoch not in self._epochs:
            if len(self._epochs) > 1:  # loading runs ahead, so two are in use at once
                del self._epochs[next(iter(self._epochs))]
            self._epochs[epoch] = self._shuffled(epoch)
        return self._samples[self._epochs[epoch][position]]

    def _shuffled(self, epoch: int) -> NDArray[np.int64]:
        rng = np.random.default_rng([self._seed, _ORDER, epoch])
        positions = np.arange(self._length)
        indices = np.searchsorted(self._ends, (positions + rng.random()) * self._ends[-1] / self._length)
        # A sample's copies are spread evenly over the epoch, so that a short run meets many samples.
        copy = positions - np.searchsorted(indices, indices)
        when = (copy + rng.random(len(self._samples))[indices]) / np.bincount(indices)[indices]
        return indices[np.argsort(when)]
