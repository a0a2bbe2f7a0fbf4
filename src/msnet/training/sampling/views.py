"""Views: training images, or parts of them, scaled and augmented. View number n is the same in every run.

The host only chooses a view's place and reads its pixels. All the arithmetic is done on the device.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from msnet.classes import IGNORE
from msnet.data import Sample, class_pixels
from msnet.errors import SettingsError
from msnet.images import Window
from msnet.models.normaliser import Normaliser, resize
from msnet.store import RunConfig
from msnet.training.plan.recipe import Recipe
from msnet.training.plan.survey import scale_of
from msnet.training.sampling.order import SampleOrder
from msnet.training.sampling.placement import place
from msnet.training.sampling.sample_reader import SampleReader

_VIEW = 2  # the stream of random numbers
_FLIP_AXES: dict[str, list[int]] = {"none": [], "horizontal": [3], "all": [2, 3]}

Transform = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


class View(NamedTuple):
    pixels: Tensor  # (channels, H, W) float16, standardised
    labels: Tensor  # (H, W) int16
    rng: np.random.Generator  # the view's own, to draw more from


class _Cutout(NamedTuple):
    """A view's pixels as the file has them."""

    pixels: NDArray[np.generic]
    labels: NDArray[np.int16]
    size: tuple[int, int]  # once scaled
    turned: bool
    rng: np.random.Generator


class Views:
    def __init__(
        self,
        samples: Sequence[Sample],
        config: RunConfig,
        recipe: Recipe,
        reader: SampleReader,
        *,
        multiple: int,
        device: torch.device,
        loaders: ThreadPoolExecutor | None = None,
        transform: Transform | None = None,
    ) -> None:
        self.recipe, self._preprocessing, self._multiple = recipe, config.preprocessing, multiple
        self._reader, self._loaders, self._transform = reader, loaders, transform
        # A pooled view is made on the host, where its labels can be searched without a wait.
        self._device = torch.device("cpu") if recipe.pooled else device
        self._normaliser = Normaliser(config.preprocessing).to(self._device)
        self._order = SampleOrder(samples, config.classes, config.preprocessing, recipe)
        self._loading: dict[int, Future[_Cutout]] = {}
        # A view that serves many crops is as much as prediction sees at once. Otherwise it is the crop itself.
        self.largest = recipe.crop_shape
        if recipe.pooled:
            side = max(config.preprocessing.size, *recipe.crop_shape)
            self.largest = (side, side)
        pixels = np.array(class_pixels(samples, config.classes))
        self.shares = pixels / max(pixels.sum(), 1)
        self.rarity = np.maximum(self.shares, 1e-4) ** -0.5

    def load_ahead(self, numbers: Iterable[int]) -> None:
        """Have the loader threads decode what these views will need."""
        if self._loaders is None:
            return
        for number in numbers:
            sample = self._order[number]
            if number not in self._loading and not self._reader.holds(sample):
                self._loading[number] = self._loaders.submit(self._cut, sample, number)

    def view(self, number: int) -> View:
        if number in self._loading:
            cutout = self._loading.pop(number).result()
        else:
            cutout = self._cut(self._order[number], number)
        image, labels = self._augment(cutout)
        if self._transform:
            image, labels = self._apply_transform(self._transform, image, labels, number)
        image = self._normaliser.standardise(image)

        padding = []
        for side, least in zip(image.shape[2:], self.recipe.crop_shape, strict=True):
            padding.append(max(least, math.ceil(side / self._multiple) * self._multiple) - side)
        below, beside = padding
        if below or beside:
            image = F.pad(image, (0, beside, 0, below))
            labels = F.pad(labels, (0, beside, 0, below), value=IGNORE)
        return View(image[0].half(), labels[0, 0].short(), cutout.rng)

    def _cut(self, sample: Sample, number: int) -> _Cutout:
        recipe = self.recipe
        rng = np.random.default_rng([recipe.seed, _VIEW, number])
        scale = scale_of(sample, self._preprocessing) * (1 + recipe.scale_jitter) ** rng.uniform(-1, 1)
        turned = recipe.flips == "all" and rng.random() < 0.5
        tallest, widest = self.largest[::-1] if turned else self.largest
        height = min(sample.height, max(1, int(tallest / scale)))
        width = min(sample.width, max(1, int(widest / scale)))
        anchors = None
        if height * width * 2 < sample.height * sample.width and rng.random() < recipe.rare_share:
            anchors = self._reader.anchors(sample)
        top, left = place((height, width), (sample.height, sample.width), anchors, self.rarity, rng)
        pixels, labels = self._reader.read(sample, Window(top, left, height, width))
        size = min(tallest, max(1, round(height * scale))), min(widest, max(1, round(width * scale)))
        return _Cutout(pixels, labels, size, turned, rng)

    def _augment(self, cutout: _Cutout) -> tuple[Tensor, Tensor]:
        """The image (1, bands, H, W) in 0..1, and its labels (1, 1, H, W) as floats."""
        image = self._normaliser.to_unit_range(to_device(cutout.pixels[None], self._device))
        image = resize(image, cutout.size)
        labels = to_device(cutout.labels[None, None], self._device).float()
        labels = F.interpolate(labels, cutout.size, mode="nearest-exact")
        axes = [axis for axis in _FLIP_AXES[self.recipe.flips] if cutout.rng.random() < 0.5]
        if axes:
            image, labels = image.flip(axes), labels.flip(axes)
        if cutout.turned:
            image, labels = image.mT, labels.mT
        if self.recipe.colour_jitter:
            image = _jitter_colours(image, self.recipe.colour_jitter, cutout.rng)
        return image, labels

    def _apply_transform(
        self, transform: Transform, image: Tensor, labels: Tensor, number: int
    ) -> tuple[Tensor, Tensor]:
        from torchvision import tv_tensors

        torch.manual_seed(hash((self.recipe.seed, _VIEW, number)))
        image, labels = transform(tv_tensors.Image(image[0]), tv_tensors.Mask(labels[0, 0].long()))
        image, labels = image.as_subclass(Tensor), labels.as_subclass(Tensor)
        if not image.is_floating_point() or image.dim() != 3 or image.shape[1:] != labels.shape:
            raise SettingsError(
                f"transform gave an image of {image.dtype} {list(image.shape)} and labels of "
                f"{list(labels.shape)}. It must give floats in 0..1, (bands, H, W), and labels (H, W)."
            )
        tallest, widest = self.largest
        return image[None, :, :tallest, :widest], labels[None, None, :tallest, :widest]


def to_device(array: NDArray[Any] | Tensor, device: torch.device) -> Tensor:
    """Copy without waiting for the work that a GPU has queued, as a copy from ordinary memory would."""
    tensor = torch.as_tensor(array)
    if device.type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)


def _jitter_colours(image: Tensor, amount: float, rng: np.random.Generator) -> Tensor:
    """Change brightness and contrast of (1, bands, H, W) in 0..1, and saturation where there are three bands."""
    brightness, contrast, saturation = (1 + rng.uniform(-amount, amount, 3)).tolist()
    if image.shape[1] == 3:
        image = torch.lerp(image.mean(1, keepdim=True), image, saturation)
    return torch.lerp(image.mean(), image, contrast).mul_(brightness).clamp_(0, 1)
