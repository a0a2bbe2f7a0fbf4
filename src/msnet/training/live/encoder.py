"""An image's features: the Slave's context, the Master's first stages, and the pixels themselves."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from msnet import hardware
from msnet.inference.backends.optimise import tuned
from msnet.models import LinkedNet, SegmentationModel, create_model
from msnet.training.live.feature_cache import FeatureCache, key_of
from msnet.training.live.image_labels import resize_plane
from msnet.training.live.live_images import (
    ImageScaler,
    LiveImage,
    Size,
    file_stamp,
    limited_size,
    with_bands,
)
from msnet.training.live.trained_run import TrainedRun
from msnet.training.plan.start import standardisation

_MASTER_STRIDES = (2, 4, 8)
_THUMBNAIL_SIDE = 128
_FEW_BANDS = 16  # more are kept at a quarter of the working size
_DESCRIPTORS_SHARE = 0.05  # of the disk


@dataclass(frozen=True)
class Features:
    """Each map is (channels, h, w) in a size of its own, and covers the whole image."""

    maps: list[Tensor]  # the coarsest first, and the pixels last
    colours: Tensor  # (3, h, w) in 0..1, at the working size
    run_scores: Tensor  # a trained run's log probabilities; no channels without one
    valid: NDArray[np.bool_] | None  # at the overlay's size
    size: Size  # the image's own
    stamp: object

    @property
    def nbytes(self) -> int:
        tensors = [*self.maps, self.colours, self.run_scores]
        return sum(tensor.nbytes for tensor in tensors) + (0 if self.valid is None else self.valid.nbytes)


class Encoder:
    """Makes features, and keeps them. Only the Slave's part is worth keeping on disk. Thread-safe."""

    def __init__(
        self,
        images: Sequence[LiveImage],
        model: SegmentationModel | None,
        run: TrainedRun | None,
        *,
        cache: Path | None,
        memory_bytes: int,
        disk_bytes: int,
        device: str,
    ) -> None:
        if model is None:
            model = create_model(num_classes=1)
        self._run = run
        self._device = hardware.choose_device(device)
        self._dtype = hardware.choose_precision(self._device)
        self._scaler = ImageScaler(images, model.multiple)
        mean, std = standardisation(model)
        self._mean, self._std = torch.tensor(mean)[:, None, None], torch.tensor(std)[:, None, None]
        weights = (model if model.slave is None else model.slave).state_dict().values()
        self._slave_key = key_of([model.context_shapes, model.spec.rgb_bands, self._dtype], *weights)
        self._model = tuned(model, self._device, self._dtype)
        self._model_lock = threading.Lock()

        for_descriptors = int(_DESCRIPTORS_SHARE * disk_bytes)
        self._descriptors = FeatureCache(cache and cache / "descriptors", for_descriptors)
        self._contexts = FeatureCache(cache and cache / "features", disk_bytes - for_descriptors)
        self._memory: dict[LiveImage, Features] = {}  # the next to go comes first
        self._memory_bytes = memory_bytes
        self._memory_lock = threading.Lock()

    def features(self, image: LiveImage, *, background: bool = False) -> Features:
        """Those made in the `background` are the first to leave memory."""
        features = self._recall(image, background)
        if features is None:
            with self._model_lock:  # while we waited, another thread may have made them
                features = self._recall(image, background) or self._encode(image)
                self._remember(image, features, background)
        return features

    @torch.no_grad()
    def descriptor(self, image: LiveImage) -> Tensor:
        """A unit vector that lies near those of like images: the mean of a thumbnail's coarsest map."""
        key = key_of([self._slave_key, str(Path(image.path).absolute()), image.window, file_stamp(image)])
        kept = self._descriptors.get(key)
        if kept is None:
            inputs = self._inputs(self._scaler.read(image, _THUMBNAIL_SIDE).pixels)
            with self._model_lock:
                maps = self._context(inputs) or self._stages(inputs)
            kept = [F.normalize(maps[0].float().mean(dim=(1, 2)), dim=0).half()]
            self._descriptors.put(key, kept)
        return kept[0].float()

    @torch.no_grad()
    def _encode(self, image: LiveImage) -> Features:
        stamp = file_stamp(image)
        pixels, valid, size = self._scaler.read(image)
        inputs = self._inputs(pixels)
        key = key_of(self._slave_key, inputs)
        context = self._contexts.get(key)
        if context is None:
            context = self._context(inputs)
            self._contexts.put(key, context)

        colours = pixels[:3].clone()
        if len(pixels) > _FEW_BANDS:
            pixels = F.avg_pool2d(pixels, 4)
        maps = []
        for found in (*context, *self._stages(inputs), pixels):
            # Channels last in memory, so that a position's features lie together.
            maps.append(found.permute(1, 2, 0).float().contiguous().permute(2, 0, 1))
        run_scores = self._run.scores(image, size) if self._run else torch.empty(0, 1, 1)
        if valid is not None:
            valid = resize_plane(valid, limited_size(size))
        return Features(maps, colours, run_scores, valid, size, stamp)

    def _inputs(self, pixels: Tensor) -> Tensor:
        standard = (with_bands(pixels, len(self._mean)) - self._mean) / self._std
        return standard[None].to(self._device, memory_format=hardware.memory_format(self._device))

    def _context(self, inputs: Tensor) -> list[Tensor]:
        """The Slave's last map, if there is a Slave."""
        with hardware.autocast(self._device, self._dtype):
            context = self._model.look(inputs)
        return [found[0].bfloat16().cpu() for found in context[-1:]]

    def _stages(self, inputs: Tensor) -> list[Tensor]:
        """What the Master's first blocks make of the image with no links, the coarsest first."""
        stages: dict[int, Tensor] = {}
        if self._model.master is None:
            return []
        net = next(module for module in self._model.master.modules() if isinstance(module, LinkedNet))
        with hardware.autocast(self._device, self._dtype):
            for block in net.blocks:
                if block.y.stride > max(_MASTER_STRIDES):
                    break
                stages[block.y.stride] = block.body(inputs)
                inputs = block.after(stages[block.y.stride])
        return [stages[stride][0].cpu() for stride in reversed(_MASTER_STRIDES) if stride in stages]

    def _recall(self, image: LiveImage, background: bool) -> Features | None:
        stamp = file_stamp(image)
        with self._memory_lock:
            features = self._memory.get(image)
            if features is None or features.stamp != stamp:
                return None
            if not background:
                self._memory[image] = self._memory.pop(image)
            return features

    def _remember(self, image: LiveImage, features: Features, background: bool) -> None:
        with self._memory_lock:
            if background:
                self._memory = {image: features} | self._memory
            self._memory[image] = features
            total = sum(kept.nbytes for kept in self._memory.values())
            while total > self._memory_bytes:
                total -= self._memory.pop(next(iter(self._memory))).nbytes


def values_at(maps: Sequence[Tensor], points: Tensor) -> Tensor:
    """All channels of `maps` at n points, (n, channels), as bilinear enlarging would give them.

    `points` (n, 2) are x and y, from -1 at the image's one edge to 1 at the other.
    """
    values = []
    for found in maps:
        if len(found):
            sampled = F.grid_sample(
                found[None], points[None, None], padding_mode="border", align_corners=False
            )
            values.append(sampled[0, :, 0].T)
    return torch.cat([torch.empty(len(points), 0), *values], dim=1)


def points_of(pixels: NDArray[np.intp], size: Sequence[int]) -> Tensor:
    """The centres of `pixels`, which are flat indices into a plane of `size`, as `values_at` takes them."""
    rows, columns = np.divmod(pixels, size[1])
    shares = np.stack([(columns + 0.5) / size[1], (rows + 0.5) / size[0]], axis=1)
    return torch.from_numpy(2 * shares - 1).float()


def resized(maps: Tensor, size: Sequence[int]) -> Tensor:
    """(channels, h, w) at another size."""
    if tuple(maps.shape[1:]) == tuple(size):
        return maps
    return F.interpolate(maps[None], tuple(size), mode="bilinear", align_corners=False)[0]
