"""Batches cut from a pool of recent views, each kept with what the frozen Slave made of it.

On a CPU the Slave costs several times what the Master does, so one look serves many crops. Each slot of the
batch has its own queue of views.
"""

import contextlib
import copy
import functools
import math
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor
from torch.nn import functional as F

from msnet.classes import IGNORE
from msnet.files import replacing
from msnet.images import Window
from msnet.models import Context, SegmentationModel, use_cpu_kernels
from msnet.training.sampling.batches import STEPS_AHEAD, Batch, CropBatches, Surroundings
from msnet.training.sampling.placement import Anchors, find_anchors, place
from msnet.training.sampling.views import Views, to_device

_PICK, _CROP = 3, 4  # streams of random numbers
_POOL_BYTES = 1400 << 20  # in the host's memory
_GPU_SHARE = 0.2  # of a GPU's memory
_ROOM_FOR_CHECKPOINTS = 4 << 30


class _Pooled(NamedTuple):
    pixels: Tensor  # (channels, H, W)
    labels: Tensor  # (H, W)
    context: Context  # each (channels, h, w)
    anchors: Anchors | None


class PooledBatches(CropBatches):
    """With `scratch`, a CPU also writes each context there, so that a resumed run need not compute it again."""

    def __init__(
        self,
        views: Views,
        model: SegmentationModel,
        slots: list[int],
        device: torch.device,
        dtype: torch.dtype,
        scratch: Path | None,
    ) -> None:
        super().__init__(views, model, slots, device, dtype)
        self._model = model
        self._scratch = scratch if device.type == "cpu" else None
        room: float = _POOL_BYTES
        if device.type == "cuda":
            room = _GPU_SHARE * torch.cuda.get_device_properties(device).total_memory
        values = model.spec.bands + 1 + sum(each.channels / each.stride**2 for each in model.context_shapes)
        view_bytes = 2 * values * math.prod(views.largest)
        self._queue_length = max(1, int(room / view_bytes / self.recipe.batch_size))
        self._pool: dict[int, _Pooled] = {}

    @functools.cached_property
    def frozen(self) -> SegmentationModel:
        """A quick copy to look with. It is made at the first step, when a checkpoint's weights are in place."""
        model = copy.deepcopy(self._model).eval().to(self.dtype)
        if self.device.type == "cpu":
            use_cpu_kernels(model)
        return model

    def batch(self, step: int) -> Batch:
        self._forget_before(self._live(step).start * self.recipe.batch_size)
        for later in range(step, step + STEPS_AHEAD):
            self.views.load_ahead(number for number in self.view_numbers(later) if number not in self._pool)
        views, crops, wide, draws = [], [], [], []
        for number, slot in zip(self.view_numbers(step), self.slots, strict=True):
            if number not in self._pool:
                self._pool[number] = self._pooled(number)
            rng = np.random.default_rng([self.recipe.seed, _CROP, step, slot])
            views.append(self._pool[number])
            crops.append(self._place(views[-1], rng))
            wide.append(self._around(views[-1], crops[-1]))
            draws.append(rng.random(self.dropout_channels))
        context = []
        for index, shape in enumerate(self._model.context_shapes):
            pairs = zip(views, wide, strict=True)
            maps = [_cut(view.context[index], window, stride=shape.stride) for view, window in pairs]
            context.append(self._stacked(maps))
        cropped = list(zip(views, crops, strict=True))
        return Batch(
            self._stacked([_cut(view.pixels, crop) for view, crop in cropped]),
            torch.stack([_cut(view.labels, crop) for view, crop in cropped]).long(),
            context,
            self.dropout(np.stack(draws)),
            self._surroundings(views, crops, wide) if self.recipe.neck_shape else None,
        )

    def view_numbers(self, step: int) -> list[int]:
        live, batch_size = self._live(step), self.recipe.batch_size
        draws = np.random.default_rng([self.recipe.seed, _PICK, step]).random(batch_size)
        # Leaning to the newer views evens out the use that the older ones have already had.
        places = (draws ** (2 / 3) * len(live)).astype(int)
        return [live[places[slot]] * batch_size + slot for slot in self.slots]

    def _stacked(self, maps: list[Tensor]) -> Tensor:
        """Several (channels, H, W) as one batch, channels-last."""
        batch = torch.stack([each.permute(1, 2, 0) for each in maps])
        return batch.permute(0, 3, 1, 2).to(self.dtype)

    def _live(self, step: int) -> range:
        """The places of a slot's queue that are in the pool."""
        made = self.recipe.views_made(step)
        return range(max(0, made - self._queue_length), made)

    def _forget_before(self, oldest: int) -> None:
        for number in [number for number in self._pool if number < oldest]:
            del self._pool[number]
            if self._scratch:
                (self._scratch / f"context-{number}.safetensors").unlink(missing_ok=True)

    def _pooled(self, number: int) -> _Pooled:
        view = self.views.make([number])
        labels = view.labels[0].numpy()
        anchors = find_anchors(labels, view.generators[0]) if self.recipe.rare_share else None
        pixels = to_device(view.pixels[0].permute(1, 2, 0).numpy(), self.device).permute(2, 0, 1)
        return _Pooled(pixels, to_device(labels, self.device), self._look(number, pixels), anchors)

    @torch.no_grad()
    def _look(self, number: int, pixels: Tensor) -> Context:
        path = self._scratch and self._scratch / f"context-{number}.safetensors"
        if path:
            with contextlib.suppress(OSError, SafetensorError):
                stored = load(path.read_bytes())
                return [stored[str(index)].permute(2, 0, 1) for index in range(len(stored))]
        stored = {}
        for index, features in enumerate(self.frozen.look(pixels[None].to(self.dtype))):
            stored[str(index)] = features[0].permute(1, 2, 0).half().contiguous()
        if path and shutil.disk_usage(path.parent).free > _ROOM_FOR_CHECKPOINTS:
            with contextlib.suppress(OSError), replacing(path, durable=False) as scratch:
                scratch.write_bytes(save(stored))
        return [features.permute(2, 0, 1) for features in stored.values()]

    def _place(self, view: _Pooled, rng: np.random.Generator) -> Window:
        """A crop, along the Slave's coarsest grid."""
        grid = self._model.multiple
        anchors = view.anchors if rng.random() < self.recipe.rare_share else None
        rows, columns = view.labels.shape
        top, left = place(self.recipe.crop_shape, (rows, columns), anchors, self.views.rarity, rng)
        return Window(round(top / grid) * grid, round(left / grid) * grid, *self.recipe.crop_shape)

    def _around(self, view: _Pooled, crop: Window) -> Window:
        """What the neck sees: centred on `crop`, as far as the view's edges allow."""
        if self.recipe.neck_shape is None:
            return crop
        grid, (height, width) = self._model.multiple, self.recipe.neck_shape
        rows, columns = view.labels.shape
        top = min(crop.top - (height - crop.height) // 2 // grid * grid, rows - height)
        left = min(crop.left - (width - crop.width) // 2 // grid * grid, columns - width)
        return Window(max(top, 0), max(left, 0), height, width)

    def _surroundings(self, views: list[_Pooled], crops: list[Window], wide: list[Window]) -> Surroundings:
        labels, corners = [], []
        for view, crop, window in zip(views, crops, wide, strict=True):
            labels.append(_cut(view.labels, window, fill=IGNORE))
            corners.append((crop.top - window.top, crop.left - window.left))
        in_tokens = np.array(corners) // self._model.multiple
        return Surroundings(torch.stack(labels).long(), to_device(in_tokens, self.device))


def _cut(whole: Tensor, window: Window, *, stride: int = 1, fill: int = 0) -> Tensor:
    """The part of a map at `stride` that `window` covers, with `fill` where it passes the bottom or the right."""
    top, left, height, width = (length // stride for length in window)
    part = whole[..., top : top + height, left : left + width]
    if part.shape[-2:] == (height, width):
        return part
    return F.pad(part, (0, width - part.shape[-1], 0, height - part.shape[-2]), value=fill)
