"""Views: training images, or tiles of them, scaled and augmented. View number n is the same in every run."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F
from torch.utils.data import Dataset

from msnet.classes import IGNORE, ClassTable
from msnet.data import Sample, class_images, class_pixels
from msnet.images import Window
from msnet.preprocessing import Preprocessing, resize
from msnet.training.recipe import Recipe
from msnet.training.sources import Source, find_anchors, place, worth_keeping
from msnet.training.survey import scale_of

_ORDER, _VIEW = 1, 2  # streams of random numbers
_RARE_IMAGES = 0.25  # a class in fewer images than this share has them shown more often
_MOST_REPEATS = 4.0


class View(NamedTuple):
    """Arrays as they leave a loader worker, tensors afterwards."""

    pixels: Any  # (H, W, channels) float16, standardised
    labels: Any  # (H, W) int16
    anchors: Any  # see `find_anchors`


class Views(Dataset[list[View]]):
    """Maps a list of view numbers to those views."""

    def __init__(
        self,
        samples: Sequence[Sample],
        classes: ClassTable,
        preprocessing: Preprocessing,
        recipe: Recipe,
        *,
        multiple: int,
        scratch: Path,
    ) -> None:
        self.samples, self.classes = tuple(samples), classes
        self.preprocessing, self.recipe, self.multiple, self.scratch = (
            preprocessing,
            recipe,
            multiple,
            scratch,
        )
        # With a frozen Slave a view is as much as prediction sees at once. Otherwise it is the crop itself.
        side = max(preprocessing.size, *recipe.crop_shape)
        self.largest = (side, side) if recipe.recipe == "practical" else recipe.crop_shape
        tiled = preprocessing.scaling == "tile"
        self._kept = worth_keeping(self.samples, preprocessing.span, scratch) if tiled else frozenset()

        pixels, images = np.array(class_pixels(samples, classes)), class_images(samples, classes)
        self.shares = pixels / max(pixels.sum(), 1)
        self.rarity = np.maximum(self.shares, 1e-4) ** -0.5
        repeats = np.sqrt(_RARE_IMAGES * len(samples) / np.maximum(images, 1)).clip(1, _MOST_REPEATS)
        weights = np.array(
            [
                max(1.0, s.height * s.width * scale_of(s, preprocessing) ** 2 / preprocessing.size**2)
                * (repeats[list(s.counts)].max(initial=1) if recipe.rare_share else 1)
                for s in samples
            ]
        )
        self._ends = np.cumsum(weights / weights.min())
        self._round: tuple[int, NDArray[np.int64]] = (-1, np.zeros(0, np.int64))

    def __getitem__(self, numbers: list[int]) -> list[View]:
        return [self.view(number) for number in numbers]

    def sample_index(self, number: int) -> int:
        """Each round shows every sample; large ones, and those with rare classes, more than once."""
        length = round(self._ends[-1])
        round_number, position = divmod(number, length)
        if self._round[0] != round_number:
            rng = np.random.default_rng([self.recipe.seed, _ORDER, round_number])
            indices = np.searchsorted(
                self._ends, (np.arange(length) + rng.random()) * self._ends[-1] / length
            )
            # A sample's copies are spread evenly over the round, so that a short run meets many samples.
            copy = np.arange(length) - np.searchsorted(indices, indices)
            when = (copy + rng.random(len(self.samples))[indices]) / np.bincount(indices)[indices]
            self._round = round_number, indices[np.argsort(when)]
        return int(self._round[1][position])

    def view(self, number: int) -> View:
        recipe, rng = self.recipe, np.random.default_rng([self.recipe.seed, _VIEW, number])
        index = self.sample_index(number)
        sample = self.samples[index]
        source = Source(sample, self.classes, self.scratch if index in self._kept else None)
        scale = scale_of(sample, self.preprocessing) * (1 + recipe.scale_jitter) ** rng.uniform(-1, 1)
        turned = recipe.flips == "all" and rng.random() < 0.5
        limit = self.largest[::-1] if turned else self.largest
        height = min(sample.height, max(1, int(limit[0] / scale)))
        width = min(sample.width, max(1, int(limit[1] / scale)))
        aimed = height * width * 2 < sample.height * sample.width and rng.random() < recipe.rare_share
        anchors = source.anchors() if aimed else None
        top, left = place((height, width), (sample.height, sample.width), anchors, self.rarity, rng)
        pixels, indices = source.read(Window(top, left, height, width))

        size = min(limit[0], max(1, round(height * scale))), min(limit[1], max(1, round(width * scale)))
        image = resize(self.preprocessing.to_unit_range(torch.from_numpy(pixels)[None]), size)
        labels = F.interpolate(torch.from_numpy(indices)[None, None].float(), size, mode="nearest-exact")
        axes = {"none": [], "horizontal": [3], "all": [2, 3]}[recipe.flips]
        flipped = [axis for axis in axes if rng.random() < 0.5]
        image, labels = (each.flip(flipped).mT if turned else each.flip(flipped) for each in (image, labels))
        image = self.preprocessing.standardise(_jitter_colours(image, recipe.colour_jitter, rng))

        below, beside = (
            max(least, math.ceil(side / self.multiple) * self.multiple) - side
            for side, least in zip(image.shape[2:], recipe.crop_shape, strict=True)
        )
        padded = F.pad(labels, (0, beside, 0, below), value=IGNORE)[0, 0].to(torch.int16).numpy()
        return View(
            F.pad(image, (0, beside, 0, below))[0].permute(1, 2, 0).half().contiguous().numpy(),
            padded,
            find_anchors(padded if recipe.rare_share else padded[:1, :1], rng),
        )


def _jitter_colours(image: Tensor, amount: float, rng: np.random.Generator) -> Tensor:
    """Change brightness and contrast of (1, bands, H, W) in 0..1, and saturation where there are three bands."""
    if not amount:
        return image
    brightness, contrast, saturation = (1 + rng.uniform(-amount, amount, 3)).tolist()
    if image.shape[1] == 3:
        image = torch.lerp(image.mean(1, keepdim=True), image, saturation)
    mean = float(image.numpy().mean())  # numpy's sum does not depend on the number of threads
    return ((image - mean) * (contrast * brightness) + mean * brightness).clamp(0, 1)
