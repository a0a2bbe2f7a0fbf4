"""Logits kept as coarse as the model computes them, and enlarged only where somebody looks.

At full size, the logits of a 24-megapixel photograph with 150 classes would fill 14 GB. Enlarging and
blending are weighted means, so wherever all the values that meet in a pixel favour one class, that class
is its label. Only the pixels along the edges of regions need any arithmetic.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional as F

from msnet.images import Window

_VALUES_AT_ONCE = 2**21  # 8 MB of logits
_UNDECIDED, _UNSEEN = -1, -2


class Taps(NamedTuple):
    """Along one axis, the coarse positions that each pixel reads and their weights, both (pixels, 1..3)."""

    index: NDArray[np.int32]  # type: ignore[assignment]
    weight: NDArray[np.float32]

    def scaled(self, weights: NDArray[Any]) -> "Taps":
        return Taps(self.index, self.weight * weights[:, None])

    def flipped(self) -> "Taps":
        return Taps(self.index[::-1], self.weight[::-1])


@functools.lru_cache(maxsize=64)
def taps(pixels: int, working: int, padded: int, coarse: int) -> Taps:
    """Two bilinear resizes in one: `coarse` to `padded`, whose first `working` positions go to `pixels`."""
    near, near_weight = _bilinear(working, pixels)
    far, far_weight = _bilinear(coarse, padded)
    index, weight = (
        far[near].reshape(pixels, 4),
        (near_weight[..., None] * far_weight[near]).reshape(pixels, 4),
    )
    first = index[:, :1]
    merged = np.stack([np.where(index == first + step, weight, 0).sum(axis=1) for step in range(3)], axis=1)
    count = np.flatnonzero(merged.any(axis=0)).max() + 1
    merged = merged[:, :count]
    return Taps(np.where(merged > 0, first + np.arange(count), first).astype(np.int32), merged.astype("f4"))


def _bilinear(source: int, target: int) -> tuple[NDArray[Any], NDArray[Any]]:
    position = ((np.arange(target) + 0.5) * source / target - 0.5).clip(0, source - 1)
    before = position.astype(int)
    share = position - before
    return np.stack([before, np.minimum(before + 1, source - 1)], 1), np.stack([1 - share, share], 1)


@dataclass(frozen=True)
class Layer:
    """One pass of the model: coarse `logits` (h, w, C) that cover `window` of the image."""

    window: Window
    logits: NDArray[np.float32]
    rows: Taps
    columns: Taps

    @functools.cached_property
    def _best(self) -> NDArray[np.int16]:
        return self.logits.argmax(axis=2).astype(np.int16)

    def certain(self, part: Window) -> NDArray[np.int16]:
        """Over `part` of the image, the class that all of a pixel's taps favour, or _UNDECIDED."""
        labels = self._best
        for axis, (axis_taps, wanted) in enumerate(
            zip((self.rows, self.columns), part.within(self.window).slices, strict=True)
        ):
            labels, *others = [labels.take(index, axis) for index in axis_taps.index[wanted].T]
            for other in others:
                labels[labels != other] = _UNDECIDED
        return labels

    def at(self, rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[np.float32]:
        """This layer's weighted share of the logits at n pixels of the image, (n, C)."""
        _, width, classes = self.logits.shape
        rows, columns = rows - self.window.top, columns - self.window.left
        # Taps first and pixels last: numpy is slow along a short last axis.
        up, across = self.rows.index.T.take(rows, 1) * width, self.columns.index.T.take(columns, 1)
        weight = self.rows.weight.T.take(rows, 1)[:, None] * self.columns.weight.T.take(columns, 1)
        index, weight = (
            torch.from_numpy(a.reshape(-1, len(rows)).T.copy()) for a in (up[:, None] + across, weight)
        )
        table = torch.from_numpy(self.logits.reshape(-1, classes))
        return F.embedding_bag(index, table, per_sample_weights=weight, mode="sum").numpy()


class Blend:
    """The sum of layers whose weights add up to 1 at every pixel. Coordinates are the image's."""

    def __init__(self, layers: Sequence[Layer]) -> None:
        self._layers = layers
        self.classes = layers[0].logits.shape[2]
        self.nbytes = sum(layer.logits.nbytes for layer in layers)
        self._pixels_at_once = max(1, _VALUES_AT_ONCE // (self.classes + 24))  # 24: a pixel's taps

    def at(self, rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[np.float32]:
        """The logits at n pixels, (n, C)."""
        if len(self._layers) == 1 and len(rows):
            return self._layers[0].at(rows, columns)
        total = np.zeros((len(rows), self.classes), np.float32)
        for layer in self._layers:
            inside = np.flatnonzero(contains(layer.window, rows, columns))
            if len(inside):
                total[inside] += layer.at(rows[inside], columns[inside])
        return total

    def labels(self, window: Window) -> NDArray[np.int16]:
        """The argmax of the logits over `window`, (H, W)."""
        labels = np.empty(window[2:], np.int16)
        for part, blend in self._parts(window, 2**20):
            found = blend._certain(part)
            undecided = np.flatnonzero(found < 0)
            for start in range(0, len(undecided), self._pixels_at_once):
                chosen = undecided[start : start + self._pixels_at_once]
                rows, columns = np.divmod(chosen, part.width)
                found.ravel()[chosen] = blend.at(rows + part.top, columns + part.left).argmax(axis=1)
            labels[part.within(window).slices] = found
        return labels

    def probabilities(
        self, window: Window, temperature: float
    ) -> Iterator[tuple[Window, NDArray[np.float32]]]:
        """Small parts that cover `window` once, each with its probabilities, (C, h, w)."""
        for part, blend in self._parts(window, self._pixels_at_once):
            rows, columns = np.mgrid[part.slices].reshape(2, -1)
            logits = torch.from_numpy(blend.at(rows, columns)).T.contiguous()
            yield part, logits.div_(temperature).softmax(dim=0).numpy().reshape(-1, *part[2:])

    def _certain(self, part: Window) -> NDArray[np.int16]:
        labels = np.full(part[2:], _UNSEEN, np.int16)
        for layer in self._layers:
            if shared := layer.window.overlap(part):
                old, new = labels[shared.within(part).slices], layer.certain(shared)
                new[(old != new) & (old != _UNSEEN)] = _UNDECIDED
                old[...] = new
        return labels

    def _parts(self, window: Window, pixels: int) -> Iterator[tuple[Window, "Blend"]]:
        """`window` cut at the layers' edges and into strips of about `pixels`, each with its own layers."""
        for top, bottom in self._cuts(window, 0):
            for left, right in self._cuts(window, 1):
                cell = Window(top, left, bottom - top, right - left)
                blend = Blend([layer for layer in self._layers if layer.window.overlap(cell)])
                step = max(1, pixels // cell.width)
                for row in range(top, bottom, step):
                    yield Window(row, left, min(step, bottom - row), cell.width), blend

    def _cuts(self, window: Window, axis: int) -> Iterator[tuple[int, int]]:
        spans = [window.slices[axis], *(layer.window.slices[axis] for layer in self._layers)]
        edges = {edge for span in spans for edge in (span.start, span.stop)}
        return itertools.pairwise(sorted(edge for edge in edges if spans[0].start <= edge <= spans[0].stop))


def contains(window: Window, rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[np.bool_]:
    down, across = window.slices
    return (down.start <= rows) & (rows < down.stop) & (across.start <= columns) & (columns < across.stop)
