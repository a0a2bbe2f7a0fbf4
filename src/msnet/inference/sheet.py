"""Running the model over one image: whole, or tile by tile in flat memory."""

import functools
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from msnet import hardware
from msnet.images import Window, windows
from msnet.inference.layers import Blend, Layer, taps
from msnet.inference.source import Source
from msnet.inference.tiles import tiles_along
from msnet.models import SegmentationModel
from msnet.preprocessing import Preprocessing, resize

_ONE_PIECE_PIXELS = 2**25  # an image up to 33 megapixels comes in one piece ...
_LOGIT_BYTES = 192 * 2**20  # ... if its tiles' logits fit in this; so do the tiles kept for later pieces
_MOST_TILES = 256  # in one piece, since blending looks through them all
_PIECE_SIDE, _TIFF_BLOCK = 2048, 256
_STRIP_VALUES = 2**22

Pieces = Callable[[], Iterable[tuple[Window, Blend, Blend | None]]]


@dataclass(frozen=True)
class Runner:
    """A tuned model, and how to call it."""

    model: SegmentationModel
    preprocessing: Preprocessing
    device: torch.device
    dtype: torch.dtype


class View(NamedTuple):
    """One way of showing an image to the model. The logits of several are averaged."""

    scale: float = 1.0
    flip: bool = False


class Tile(NamedTuple):
    master: list[Layer]  # one for each view
    slave: list[Layer]

    @property
    def bytes(self) -> int:
        return sum(layer.logits.nbytes for layer in self.master + self.slave)


class Sheet:
    """The tiles of one image, each run when it is first needed. A fitted image is a single tile."""

    def __init__(self, runner: Runner, source: Source, views: Sequence[View], *, slave: bool) -> None:
        self.source, self.seconds = source, 0.0
        self._runner, self._views, self._slave = runner, views, slave
        settings = runner.preprocessing
        self._span = settings.span if settings.scaling == "tile" else max(source.window)
        self._axes = [dict(tiles_along(length, self._span)) for length in source.window[2:]]
        self._kept: dict[Window, Tile] = {}

    def pieces(self, region: Window, margin: int = 0) -> Iterator[tuple[Window, Blend, Blend | None]]:
        """Pieces that cover `region` once, with the Master's and Slave's logits to `margin` round each."""
        for piece in self._cut(region):
            tiles = {place: self._tile(place) for place in self._under(grown(piece, margin))}
            master = [layer for tile in tiles.values() for layer in tile.master]
            slave = [layer for tile in tiles.values() for layer in tile.slave]
            self._keep_for_later(piece, margin, region)
            yield piece, Blend(master), Blend(slave) if slave else None

    def replayable(self, margin: int) -> Pieces:
        """The whole image's pieces, to go through many times. Only a huge image runs the model again."""
        whole = self.source.window
        if len(self._cut(whole)) == 1:
            return functools.partial(list, list(self.pieces(whole, margin)))
        return functools.partial(self.pieces, whole, margin)

    def _cut(self, region: Window) -> list[Window]:
        places = self._under(region)
        affordable = min(_MOST_TILES, max(1, _LOGIT_BYTES // self._tile(places[0]).bytes))
        if len(places) <= affordable and region.height * region.width <= _ONE_PIECE_PIXELS:
            return [region]
        side = min(_PIECE_SIDE, int(max(1, math.sqrt(affordable) - 1) * self._span))
        side = (
            max(1, side // _TIFF_BLOCK) * _TIFF_BLOCK
        )  # so that each block of a written TIFF is written once
        return [piece.shifted(region.top, region.left) for piece in windows(*region[2:], side)]

    def _under(self, window: Window) -> list[Window]:
        down, across = (
            [(start, len(w)) for start, w in axis.items() if wanted.start - len(w) < start < wanted.stop]
            for axis, wanted in zip(self._axes, window.slices, strict=True)
        )
        return [Window(top, left, height, width) for top, height in down for left, width in across]

    def _keep_for_later(self, piece: Window, margin: int, region: Window) -> None:
        """Forget the tiles that no later piece needs. Past the budget, forget those needed last too."""
        right = Window(piece.top, piece.left + piece.width, piece.height, region.width).overlap(region)
        below = Window(piece.top + piece.height, region.left, region.height, region.width).overlap(region)
        kept: dict[Window, Tile] = {}
        room = _LOGIT_BYTES
        for later in filter(None, (right, below)):
            for place, tile in self._kept.items():
                if (
                    place not in kept
                    and place.overlap(grown(later, margin))
                    and (tile.bytes <= room or not kept)
                ):
                    kept[place], room = tile, room - tile.bytes
        self._kept = kept

    def _tile(self, place: Window) -> Tile:
        if place not in self._kept:
            self._kept[place] = self._run(place)
        return self._kept[place]

    @torch.inference_mode()
    def _run(self, place: Window) -> Tile:
        runner, tile = self._runner, Tile([], [])
        for view in self._views:
            scaled = replace(runner.preprocessing, size=round(runner.preprocessing.size * view.scale))
            size = scaled.working_size(place.height, place.width)
            unit = self._resized(place, size)
            started = time.perf_counter()
            image = runner.model.pad(runner.preprocessing.standardise(unit.flip(3) if view.flip else unit))
            with hardware.autocast(runner.device, runner.dtype):
                scores = runner.model.scores(
                    image.contiguous(memory_format=torch.channels_last), slave=self._slave
                )
            for layers, logits in zip(tile, scores[: 1 + self._slave], strict=False):
                if logits is not None:
                    coarse = logits[0].permute(1, 2, 0).float().contiguous().cpu().numpy()
                    layers.append(self._layer(place, coarse, size, image.shape[2:], view))
            self.seconds += time.perf_counter() - started
        return tile

    def _resized(self, place: Window, size: tuple[int, int]) -> Tensor:
        """`place` as (1, bands, *size) in 0..1.

        Resizing is separable, so a large image is narrowed strip by strip and never held as floats.
        """
        step = max(1, _STRIP_VALUES // (place.width * self.source.info.bands))
        strips = []
        for top in range(0, place.height, step):
            picture = self.source.read(
                Window(place.top + top, place.left, min(step, place.height - top), place.width)
            )
            pixels = torch.from_numpy(self.source.pixels(picture).astype(np.float32, order="C"))
            unit = self._runner.preprocessing.to_unit_range(pixels[None].to(self._runner.device))
            strips.append(_resize(unit, (unit.shape[2], size[1])))
        return _resize(torch.cat(strips, dim=2), size)

    def _layer(
        self,
        place: Window,
        logits: NDArray[np.float32],
        size: Sequence[int],
        padded: Sequence[int],
        view: View,
    ) -> Layer:
        rows, columns = (
            taps(place[2 + axis], size[axis], padded[axis], logits.shape[axis]) for axis in (0, 1)
        )
        rows = rows.scaled(self._axes[0][place.top] / len(self._views))
        columns = (columns.flipped() if view.flip else columns).scaled(self._axes[1][place.left])
        return Layer(place, logits, rows, columns)


def grown(window: Window, margin: int) -> Window:
    top, left, height, width = window
    return Window(top - margin, left - margin, height + 2 * margin, width + 2 * margin)


def _resize(unit: Tensor, size: tuple[int, int]) -> Tensor:
    return unit if unit.shape[2:] == size else resize(unit, size)
