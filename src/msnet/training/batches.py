"""Batches of crops, cut from a pool of recent views.

A frozen Slave costs several times what the Master does, so its tokens for a view are computed once and serve
many crops. Each slot of the batch has its own lane of views. What a slot holds at a step follows from the
seed, the step and the slot alone, so a resumed run, or one with other processes, sees the same crops.
"""

import contextlib
import copy
import itertools
import math
import shutil
import signal
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor
from torch.utils.data import DataLoader

from msnet import hardware
from msnet.files import replacing
from msnet.models import PracticalModel, SegmentationModel, use_cpu_kernels
from msnet.training.sources import place
from msnet.training.views import View, Views

_PICK, _CROP = 3, 4  # streams of random numbers
_POOL_BYTES = 1400 << 20
_ROOM_FOR_CHECKPOINTS = 4 << 30


class Batch(NamedTuple):
    pixels: Tensor  # (B, channels, H, W)
    labels: Tensor  # (B, H, W)
    tokens: Tensor | None  # (B, width, H / token, W / token), where the Slave is frozen

    def part(self, start: int, stop: int) -> "Batch":
        tokens = None if self.tokens is None else self.tokens[start:stop]
        return Batch(self.pixels[start:stop], self.labels[start:stop], tokens)


class Batches:
    """The crops of some `slots` of the global batch, step after step."""

    def __init__(
        self,
        views: Views,
        model: SegmentationModel,
        slots: list[int],
        device: torch.device,
        dtype: torch.dtype,
        workers: int,
    ) -> None:
        self.views, self.recipe, self.slots, self.model = views, views.recipe, slots, model
        self.device, self.dtype, self.workers = device, dtype, workers
        self.slave = None
        bytes_per_pixel = 2.0 * model.spec.bands + 2
        if isinstance(model, PracticalModel):
            self.slave = copy.deepcopy(model.slave).to(dtype)
            if device.type == "cpu":
                use_cpu_kernels(self.slave)
            bytes_per_pixel += 2 * self.slave.channels / model.multiple**2
        view_bytes = bytes_per_pixel * math.prod(views.largest)
        room = _POOL_BYTES
        if device.type == "cuda":
            room = min(room, torch.cuda.get_device_properties(device).total_memory // 8)
        self.lane_length = max(1, int(room / view_bytes / self.recipe.batch_size))
        if self.recipe.reuse == 1:
            self.lane_length = 1

    def live(self, step: int) -> range:
        """The places of a lane that are in the pool."""
        made = self.recipe.views_made(step)
        return range(max(0, made - self.lane_length), made)

    def view_numbers(self, step: int) -> list[int]:
        live = self.live(step)
        draws = np.random.default_rng([self.recipe.seed, _PICK, step]).random(self.recipe.batch_size)
        # Leaning to the newer views evens out the use that the older ones have already had.
        return [live[int(draws[slot] ** (2 / 3) * len(live))] * len(draws) + slot for slot in self.slots]

    def from_step(self, first: int) -> Generator[Batch, None, None]:
        pool: dict[int, tuple[View, Tensor | None]] = {}
        for step, fresh in enumerate(self._loader(first), start=first):
            for number in self._expire(pool, step):
                self._token_file(number).unlink(missing_ok=True)
            numbers = self.view_numbers(step)
            for number, view in zip([n for n in numbers if n not in pool], fresh, strict=True):
                # Copies, so that the pool does not sit in shared memory.
                pixels, labels = (torch.as_tensor(each).to(self.device, copy=True) for each in view[:2])
                anchors = np.asarray(view.anchors).copy()
                pool[number] = View(pixels, labels, anchors), self._tokens(number, pixels)
            crops = [
                self._crop(*pool[number], step, slot)
                for number, slot in zip(numbers, self.slots, strict=True)
            ]
            images, masks, tokens = zip(*crops, strict=True)
            yield Batch(
                torch.stack(images).permute(0, 3, 1, 2).to(self.dtype),
                torch.stack(masks).long(),
                None if self.slave is None else torch.stack(tokens).permute(0, 3, 1, 2).to(self.dtype),
            )

    def _expire(self, pool: dict[int, Any], step: int) -> list[int]:
        oldest = self.live(step).start * self.recipe.batch_size
        expired = [number for number in pool if number < oldest]
        for number in expired:
            del pool[number]
        return expired

    def _requests(self, first: int) -> Iterator[list[int]]:
        """For each step, the views that the pool will lack. It runs ahead of training."""
        asked: dict[int, None] = {}
        for step in itertools.count(first):
            self._expire(asked, step)
            numbers = [number for number in self.view_numbers(step) if number not in asked]
            asked |= dict.fromkeys(numbers)
            yield numbers

    def _loader(self, first: int) -> DataLoader[list[View]]:
        in_flight = 8 * self.workers * len(self.slots) * math.prod(self.views.largest) * self.model.spec.bands
        # As tensors, views cross to this process in shared memory. Left as arrays they take a pipe.
        shared = self.workers > 0 and hardware.shared_memory_bytes() > 2 * in_flight
        return DataLoader(
            self.views,
            batch_size=None,
            sampler=self._requests(first),
            num_workers=self.workers,
            collate_fn=None if shared else list,
            worker_init_fn=_leave_signals_to_parent,
            generator=torch.Generator(),
        )

    def _token_file(self, number: int) -> Path:
        return self.views.scratch / f"tokens-{number}.safetensors"

    @torch.no_grad()
    def _tokens(self, number: int, pixels: Tensor) -> Tensor | None:
        """(h, w, width). On a CPU a copy goes to disk, so that a resumed run need not compute it again."""
        if self.slave is None:
            return None
        with contextlib.suppress(OSError, SafetensorError):
            return load(self._token_file(number).read_bytes())["tokens"].to(self.device)
        image = self.model.rgb(pixels.permute(2, 0, 1)[None]).to(self.dtype)
        tokens = self.slave(image)[0].permute(1, 2, 0).half().contiguous()
        if self.device.type == "cpu" and shutil.disk_usage(self.views.scratch).free > _ROOM_FOR_CHECKPOINTS:
            with contextlib.suppress(OSError), replacing(self._token_file(number), durable=False) as scratch:
                scratch.write_bytes(save({"tokens": tokens}))
        return tokens

    def _crop(self, view: View, tokens: Tensor | None, step: int, slot: int) -> tuple[Tensor, Tensor, Any]:
        if tokens is None:
            return view.pixels, view.labels, None
        rng = np.random.default_rng([self.recipe.seed, _CROP, step, slot])
        (height, width), token = self.recipe.crop_shape, self.model.multiple
        anchors = view.anchors if rng.random() < self.recipe.rare_share else None
        corner = place((height, width), view.labels.shape, anchors, self.views.rarity, rng)
        row, column = (round(position / token) for position in corner)
        area = np.s_[row * token : row * token + height, column * token : column * token + width]
        tokens = tokens[row : row + height // token, column : column + width // token]
        kept = (rng.random(tokens.shape[2]) >= self.recipe.token_dropout) / (1 - self.recipe.token_dropout)
        return view.pixels[area], view.labels[area], tokens * torch.from_numpy(kept).to(tokens)


def choose_workers(device: torch.device) -> int:
    """A CPU with few cores is better spent on the model; an accelerator must never wait."""
    cores = hardware.cpu_count()
    if device.type == "cuda":
        return min(8, cores - 1)
    return min(4, cores // 8) if device.type == "cpu" else 0


def _leave_signals_to_parent(_: int) -> None:
    """Ctrl-C and a scheduler's SIGTERM reach workers too. The parent saves first, then ends them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
