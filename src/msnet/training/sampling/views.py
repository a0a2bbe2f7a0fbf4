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
_GPU_SHARE = 0.05  # of its memory, for decoded images
_PADDING = IGNORE - 1
_FLIP_AXES: dict[str, list[int]] = {"none": [], "horizontal": [3], "all": [2, 3]}

Transform = Callable[[Tensor, Tensor], tuple[Tensor, Tensor]]


class ViewBatch(NamedTuple):
    pixels: Tensor  # (B, channels, H, W) float16, standardised
    labels: Tensor  # (B, H, W) int16
    generators: list[np.random.Generator]  # each view's own, to draw more from


class _Cutout(NamedTuple):
    """A view's pixels as the file has them."""

    sample: Sample
    window: Window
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
        self._sent: dict[int, tuple[Tensor, Tensor]] = {}
        self._room = room_for_images(self._device)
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

    def make(self, numbers: Sequence[int]) -> ViewBatch:
        """These views, padded at the bottom and right to one size that holds a crop."""
        images, masks, generators = [], [], []
        for number in numbers:
            if number in self._loading:
                cutout = self._loading.pop(number).result()
            else:
                cutout = self._cut(self._order[number], number)
            image, mask = self._scaled_and_flipped(cutout)
            if self._transform:
                image, mask = self._transformed(self._transform, image, mask, number)
            images.append(image)
            masks.append(mask)
            generators.append(cutout.rng)

        # The rest is done for all at once: on a GPU an operation costs more to launch than to run.
        pixels, labels = self._padded(images, masks)
        inside = (labels != _PADDING)[:, None]
        if self.recipe.colour_jitter:
            amount = self.recipe.colour_jitter
            factors = np.array([1 + rng.uniform(-amount, amount, 3) for rng in generators], np.float32)
            pixels = _jitter_colours(pixels, inside, to_device(factors, self._device))
        pixels = self._normaliser.standardise(pixels).mul_(inside)
        return ViewBatch(pixels.half(), labels.clamp_(min=IGNORE), generators)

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
        window = Window(top, left, height, width)
        size = min(tallest, max(1, round(height * scale))), min(widest, max(1, round(width * scale)))
        return _Cutout(sample, window, *self._reader.read(sample, window), size, turned, rng)

    def _scaled_and_flipped(self, cutout: _Cutout) -> tuple[Tensor, Tensor]:
        """The image (1, bands, H, W) in 0..1, and its labels (1, 1, H, W) as floats."""
        pixels, labels = self._on_device(cutout)
        image = resize(self._normaliser.to_unit_range(pixels[None]), cutout.size)
        labels = F.interpolate(labels[None, None].float(), cutout.size, mode="nearest-exact")
        axes = [axis for axis in _FLIP_AXES[self.recipe.flips] if cutout.rng.random() < 0.5]
        if axes:
            image, labels = image.flip(axes), labels.flip(axes)
        if cutout.turned:
            image, labels = image.mT, labels.mT
        return image, labels

    def _on_device(self, cutout: _Cutout) -> tuple[Tensor, Tensor]:
        """An image that the reader holds is sent to a GPU whole and once, while there is room."""
        sample = cutout.sample
        if id(sample) not in self._sent and self._room > 0 and self._reader.holds(sample):
            pixels, labels = self._reader.read(sample, Window(0, 0, sample.height, sample.width))
            self._sent[id(sample)] = to_device(pixels, self._device), to_device(labels, self._device)
            self._room -= pixels.nbytes + labels.nbytes
        if id(sample) not in self._sent:
            return to_device(cutout.pixels, self._device), to_device(cutout.labels, self._device)
        whole_pixels, whole_labels = self._sent[id(sample)]
        return whole_pixels[cutout.window.slices], whole_labels[cutout.window.slices]

    def _padded(self, images: list[Tensor], masks: list[Tensor]) -> tuple[Tensor, Tensor]:
        sides = np.max([self.recipe.crop_shape, *(image.shape[2:] for image in images)], axis=0)
        height, width = (math.ceil(side / self._multiple) * self._multiple for side in sides)
        shape = (len(images), height, width)
        pixels = images[0].new_zeros(*shape, images[0].shape[1]).permute(0, 3, 1, 2)
        labels = torch.full(shape, _PADDING, dtype=torch.int16, device=self._device)
        for slot, (image, mask) in enumerate(zip(images, masks, strict=True)):
            rows, columns = image.shape[2:]
            pixels[slot, :, :rows, :columns] = image
            labels[slot, :rows, :columns] = mask
        return pixels, labels

    def _transformed(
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


def room_for_images(device: torch.device) -> int:
    if device.type != "cuda":
        return 0
    return int(_GPU_SHARE * torch.cuda.get_device_properties(device).total_memory)


def to_device(array: NDArray[Any], device: torch.device) -> Tensor:
    """Copy without waiting for the work that a GPU has queued, as a copy from ordinary memory would."""
    if device.type != "cuda":
        return torch.from_numpy(np.array(array)).to(device)
    pinned = torch.empty(array.shape, dtype=getattr(torch, array.dtype.name), pin_memory=True)
    pinned.numpy()[...] = array
    return pinned.to(device, non_blocking=True)


def _jitter_colours(images: Tensor, inside: Tensor, factors: Tensor) -> Tensor:
    """Change (B, bands, H, W) in 0..1 by (B, 3) factors: brightness, contrast, and with three bands saturation."""
    brightness, contrast, saturation = factors.T[:, :, None, None, None]
    grey = images.mean(1, keepdim=True)
    if images.shape[1] == 3:
        images = torch.lerp(grey, images, saturation)
    mean = grey.sum((2, 3), keepdim=True) / inside.sum((2, 3), keepdim=True)
    return torch.lerp(mean, images, contrast).mul_(brightness).clamp_(0, 1)
