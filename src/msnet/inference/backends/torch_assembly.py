"""Assembling with PyTorch: two faster kernels for a CPU, and all of it for an accelerator."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from msnet.images import Window
from msnet.inference.assembly import Assembler, Labels, Piece, sample_grid
from msnet.inference.backends.transfers import Download, upload
from msnet.inference.enlarging import Axis, taps
from msnet.inference.planning import strips

_VALUES_AT_ONCE = 2**26  # 256 MB of full-size logits
_FEW_VALUES = 2**15  # too few to be worth waking PyTorch's threads


class TorchAssembler(Assembler):
    def weighted_sum(
        self, table: NDArray[np.float32], index: NDArray[np.int32], weights: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        if index.shape[1] * table.shape[1] < _FEW_VALUES:
            return super().weighted_sum(table, index, weights)
        bags, shares = torch.from_numpy(index.T.copy()), torch.from_numpy(weights.T.copy())
        return F.embedding_bag(bags, torch.from_numpy(table), per_sample_weights=shares, mode="sum").numpy()

    def softmax(self, logits: NDArray[np.float32], temperature: float) -> NDArray[np.float32]:
        if logits.size < _FEW_VALUES:
            return super().softmax(logits, temperature)
        return torch.from_numpy(logits).T.contiguous().div_(temperature).softmax(dim=0).numpy()


class DeviceAssembler(TorchAssembler):
    """Enlarges every pixel, in batches, by two matrix products.

    The coarse logits are small and are sent up when needed, so a prediction holds no device memory.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device

    def labels(self, pieces: Sequence[Piece], temperature: float) -> list[Labels]:
        alike: dict[Any, list[int]] = {}
        for number, piece in enumerate(pieces):
            layout = (piece.window, *((tile.rows, tile.columns) for tile in piece.tiles))
            alike.setdefault(layout, []).append(number)
        found: dict[int, Labels] = {}
        for numbers in alike.values():
            batch = [pieces[number] for number in numbers]
            found.update(zip(numbers, self._label_alike(batch, temperature), strict=True))
        return [found[number] for number in range(len(pieces))]

    def _label_alike(self, pieces: list[Piece], temperature: float) -> list[Labels]:
        window = pieces[0].window
        coarse = self._upload(pieces)
        rows, columns = sample_grid(window.height, window.width)
        shape = (len(pieces), window.height, window.width)
        indices = torch.empty(shape, dtype=torch.int16, device=self.device)
        samples = []
        for strip in strips(window, _VALUES_AT_ONCE // (len(pieces) * pieces[0].classes)):
            logits = self._enlarge(pieces[0], coarse, strip)
            top = strip.top - window.top
            indices[:, top : top + strip.height] = logits.argmax(dim=1)
            first_row = (rows.start - top) % rows.step
            samples.append(logits[:, :, first_row :: rows.step, columns].div(temperature))
        confidence = torch.cat(samples, dim=2).softmax(dim=1).amax(dim=1)
        found = zip(*Download([indices, confidence]).wait(), strict=True)
        return [Labels(labels.copy(), sampled.copy()) for labels, sampled in found]

    def probabilities(
        self, piece: Piece, window: Window, temperature: float
    ) -> Iterator[tuple[Window, NDArray[np.float32]]]:
        coarse = self._upload([piece])
        for strip in strips(window, _VALUES_AT_ONCE // 4 // piece.classes):
            logits = self._enlarge(piece, coarse, strip)[0]
            yield strip, self.to_numpy(logits.div_(temperature).softmax(dim=0))

    def crf_input(self, piece: Piece, window: Window, temperature: float) -> Tensor:
        piece = piece._replace(tiles=[tile for tile in piece.tiles if tile.window.overlap(window)])
        return self._enlarge(piece, self._upload([piece]), window)[0].div_(temperature).softmax(dim=0)

    def to_numpy(self, values: Tensor) -> NDArray[Any]:
        return Download([values]).wait()[0]

    def _upload(self, pieces: Sequence[Piece]) -> list[Tensor]:
        """For each tile of pieces that are laid out alike, their logits, (B, C, h, w)."""
        coarse = []
        for tiles in zip(*(piece.tiles for piece in pieces), strict=True):
            values = upload([tile.values for tile in tiles], self.device)
            coarse.append(values.permute(0, 3, 1, 2).contiguous())
        return coarse

    def _enlarge(self, layout: Piece, coarse: list[Tensor], window: Window) -> Tensor:
        """The blended logits over `window`, (B, C, H, W)."""
        total = None
        for tile, values in zip(layout.tiles, coarse, strict=True):
            shared = tile.window.overlap(window)
            if shared is None:
                continue
            rows, columns = shared.within(tile.window).slices
            down = _matrix(tile.rows, self.device)[rows]
            across = _matrix(tile.columns, self.device)[columns]
            with torch.autocast(self.device.type, enabled=False):
                enlarged = down @ values @ across.T
            if len(coarse) == 1:
                return enlarged
            if total is None:
                total = values.new_zeros((*values.shape[:2], window.height, window.width))
            total[:, :, *shared.within(window).slices].add_(enlarged)
        assert total is not None
        return total


@functools.lru_cache(maxsize=64)
def _matrix(axis: Axis, device: torch.device) -> Tensor:
    """The taps of `axis` as (pixels, coarse)."""
    matrix = np.zeros((axis.side, axis.coarse), np.float32)
    for positions, weights in zip(*taps(axis), strict=True):
        matrix[np.arange(axis.side), positions] += weights
    return torch.from_numpy(matrix).to(device)
