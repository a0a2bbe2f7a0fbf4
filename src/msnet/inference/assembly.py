"""Step 3: from the tiles' coarse logits to labels and probabilities at the image's size.

At full size, the logits of a 24-megapixel photograph with 150 classes would fill 14 GB. So they are kept as
coarse as the model computes them. Enlarging and blending are weighted means, so wherever all the values that
meet in a pixel favour one class, that class is its label. Only the edges of regions need any arithmetic.
"""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from msnet.images import Picture, Window, windows
from msnet.inference.arg_max import enlarged_arg_max
from msnet.inference.enlarging import Axis, taps
from msnet.inference.planning import CRF_MARGIN, Tile, grown, strips

if TYPE_CHECKING:
    from msnet.crf import CRFSettings

_VALUES_AT_ONCE = 2**21  # 8 MB of logits
_LABELS_AT_ONCE = 2**20
_SAMPLES_PER_SIDE = 48
_CRF_VALUES = 2**26  # pixels times classes in one block, where ...
_LATTICE_VALUES = 32  # ... the CRF's own tables count as this many classes
_UNDECIDED = -1


class _TileLabels(NamedTuple):
    """The arg max of a tile's logits at some resolution, and how each axis goes from there to the image."""

    window: Window
    values: NDArray[np.int16]
    rows: Axis
    columns: Axis


@dataclass(frozen=True, eq=False)
class TileLogits:
    """Coarse `values` (h, w, C) that cover `window` of the image, and how each axis is enlarged."""

    window: Window
    values: NDArray[np.float32]
    rows: Axis
    columns: Axis

    @classmethod
    def of(
        cls, tile: Tile, values: NDArray[np.float32], seen: tuple[int, int], padded: tuple[int, int]
    ) -> "TileLogits":
        top, left, height, width = tile.window
        rows = Axis(tile.whole.height, top, height, seen[0], padded[0], values.shape[0], share=tile.share)
        columns = Axis(tile.whole.width, left, width, seen[1], padded[1], values.shape[1], flip=tile.flip)
        return cls(tile.window, values, rows, columns)

    @functools.cached_property
    def best(self) -> _TileLabels:
        return _TileLabels(self.window, self.values.argmax(axis=2).astype(np.int16), self.rows, self.columns)


class Piece(NamedTuple):
    """A window of an image, and the tiles whose weighted sum gives its logits.

    For the CRF, `guide` is the image as 8-bit RGB over `guide_window`: the piece and a margin.
    """

    window: Window
    tiles: list[TileLogits]
    guide: Picture | None = None
    guide_window: Window | None = None

    @property
    def classes(self) -> int:
        return self.tiles[0].values.shape[2]


class Labels(NamedTuple):
    indices: NDArray[np.int16]
    sampled_confidence: NDArray[np.float32] | None = None  # at `sample_grid`, where that came cheaply


class Assembler:
    """Assembles in numpy. Back ends replace what their hardware does faster. Coordinates are the image's."""

    def labels(self, pieces: Sequence[Piece], temperature: float) -> list[Labels]:
        """The arg max of each piece's logits."""
        return [Labels(self._arg_max(piece)) for piece in pieces]

    def _arg_max(self, piece: Piece) -> NDArray[np.int16]:
        labels = np.empty(piece.window[2:], np.int16)
        at_once = _pixels_at_once(piece)
        finer = _finer_labels(piece)
        if finer and finer[0].values.shape == labels.shape:
            return finer[0].values
        for part, tiles in _parts(piece.tiles, piece.window, _LABELS_AT_ONCE):
            found = _unanimous(finer or [tile.best for tile in tiles], part)
            undecided = np.flatnonzero(found < 0)
            for start in range(0, len(undecided), at_once):
                chosen = undecided[start : start + at_once]
                rows, columns = np.divmod(chosen, part.width)
                logits = self.logits_at(tiles, rows + part.top, columns + part.left)
                found.ravel()[chosen] = logits.argmax(axis=1)
            labels[part.within(piece.window).slices] = found
        return labels

    def logits_at(
        self, tiles: Sequence[TileLogits], rows: NDArray[Any], columns: NDArray[Any]
    ) -> NDArray[np.float32]:
        """The logits at n pixels, (n, C)."""
        if len(tiles) == 1 and len(rows):
            return self._share_at(tiles[0], rows, columns)
        total = np.zeros((len(rows), tiles[0].values.shape[2]), np.float32)
        if not len(rows):
            return total
        top, left = int(rows.min()), int(columns.min())
        around = Window(top, left, int(rows.max()) + 1 - top, int(columns.max()) + 1 - left)
        for tile in tiles:
            if not tile.window.overlap(around):
                continue
            inside = np.flatnonzero(contains(tile.window, rows, columns))
            if len(inside):
                total[inside] += self._share_at(tile, rows[inside], columns[inside])
        return total

    def _share_at(self, tile: TileLogits, rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[np.float32]:
        _, width, classes = tile.values.shape
        rows, columns = rows - tile.window.top, columns - tile.window.left
        down, across = taps(tile.rows), taps(tile.columns)
        index = (down.positions.take(rows, 1) * width)[:, None] + across.positions.take(columns, 1)
        weights = down.weights.take(rows, 1)[:, None] * across.weights.take(columns, 1)
        table = tile.values.reshape(-1, classes)
        return self.weighted_sum(table, index.reshape(-1, len(rows)), weights.reshape(-1, len(rows)))

    def weighted_sum(
        self, table: NDArray[np.float32], index: NDArray[np.int32], weights: NDArray[np.float32]
    ) -> NDArray[np.float32]:
        """For each of n pixels, the sum of the rows of `table` at `index` times `weights`, both (taps, n)."""
        return np.einsum("tnc,tn->nc", table.take(index, axis=0), weights)

    def probabilities(
        self, piece: Piece, window: Window, temperature: float
    ) -> Iterator[tuple[Window, NDArray[np.float32]]]:
        """Small parts that cover `window` once, each with its probabilities, (C, h, w)."""
        for part, tiles in _parts(piece.tiles, window, _pixels_at_once(piece)):
            rows, columns = np.mgrid[part.slices].reshape(2, -1)
            chances = self.softmax(self.logits_at(tiles, rows, columns), temperature)
            yield part, chances.reshape(-1, part.height, part.width)

    def softmax(self, logits: NDArray[np.float32], temperature: float) -> NDArray[np.float32]:
        """Logits (n, C) -> probabilities (C, n)."""
        scaled = np.ascontiguousarray(logits.T) / np.float32(temperature)
        odds = np.exp(scaled - scaled.max(axis=0))
        return odds / odds.sum(axis=0)

    def refined(
        self, piece: Piece, settings: "CRFSettings", temperature: float, *, arg_max: bool
    ) -> Iterator[tuple[Window, NDArray[Any]]]:
        """Blocks that cover the piece once, each with the CRF's probabilities (C, h, w) or their arg max."""
        from msnet.crf import refine  # an exported runner has no CRF

        assert piece.guide is not None and piece.guide_window is not None
        for block in _crf_blocks(piece):
            seen = grown(block, CRF_MARGIN).overlap(piece.guide_window) or block
            guide = piece.guide.crop(seen.within(piece.guide_window))
            chances = self.crf_input(piece, seen, temperature)
            if guide.valid is not None:
                chances[:, ~guide.valid] = 1 / piece.classes  # no-data has no opinion to spread
            result = refine(guide.pixels, chances, settings)[:, *block.within(seen).slices]
            if arg_max:
                result = result.argmax(0)
            yield block, self.to_numpy(result)

    def crf_input(self, piece: Piece, window: Window, temperature: float) -> Any:
        """The probabilities over `window`, (C, H, W), on the device where the CRF should run."""
        whole = np.empty((piece.classes, window.height, window.width), np.float32)
        for part, chances in self.probabilities(piece, window, temperature):
            whole[:, *part.within(window).slices] = chances
        return whole

    def to_numpy(self, values: Any) -> NDArray[Any]:
        return np.asarray(values)


def sample_grid(height: int, width: int) -> tuple[slice, slice]:
    """About 48x48 evenly spread pixels: enough for an image's mean confidence."""
    down, across = max(1, height // _SAMPLES_PER_SIDE), max(1, width // _SAMPLES_PER_SIDE)
    return slice(down // 2, height, down), slice(across // 2, width, across)


def contains(window: Window, rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[np.bool_]:
    down, across = window.slices
    return (down.start <= rows) & (rows < down.stop) & (across.start <= columns) & (columns < across.stop)


def _pixels_at_once(piece: Piece) -> int:
    return max(1, _VALUES_AT_ONCE // (piece.classes + 24))  # 24: a pixel's taps


def _parts(
    tiles: Sequence[TileLogits], window: Window, pixels: int
) -> Iterator[tuple[Window, list[TileLogits]]]:
    """`window` cut at the tiles' edges and into strips of about `pixels`, each with the tiles over it."""
    for top, bottom, in_row in _intervals(tiles, window, axis=0):
        for left, right, in_cell in _intervals(in_row, window, axis=1):
            for strip in strips(Window(top, left, bottom - top, right - left), pixels):
                yield strip, in_cell


def _intervals(
    tiles: Sequence[TileLogits], window: Window, axis: int
) -> Iterator[tuple[int, int, list[TileLogits]]]:
    wanted = window.slices[axis]
    spans = {tile: tile.window.slices[axis] for tile in tiles}
    edges = {wanted.start, wanted.stop}
    for span in spans.values():
        edges.update(edge for edge in (span.start, span.stop) if wanted.start < edge < wanted.stop)
    for start, stop in itertools.pairwise(sorted(edges)):
        yield start, stop, [tile for tile in tiles if spans[tile].start <= start < spans[tile].stop]


def _finer_labels(piece: Piece) -> list[_TileLabels] | None:
    """For an image that is one tile, its labels at the size that the model saw. They leave little undecided."""
    tile, *others = piece.tiles
    rows, columns = tile.rows, tile.columns
    if others or columns.flip or piece.window != tile.window or not rows.coarse < rows.seen <= 2 * rows.side:
        return None
    labels = enlarged_arg_max(tile.values, rows, columns)
    rows = rows._replace(padded=rows.seen, coarse=rows.seen)
    columns = columns._replace(padded=columns.seen, coarse=columns.seen)
    return [_TileLabels(tile.window, labels, rows, columns)]


def _unanimous(tiles: Sequence[_TileLabels], part: Window) -> NDArray[np.int16]:
    """Over `part`, which every tile covers: the class that all of a pixel's taps favour, or _UNDECIDED."""
    votes = []
    for tile in tiles:
        labels = tile.values
        for axis, enlarging in enumerate((tile.rows, tile.columns)):
            wanted = part.within(tile.window).slices[axis]
            labels = _agreed([labels.take(tap, axis) for tap in taps(enlarging).positions[:, wanted]])
        votes.append(labels)
    return _agreed(votes)


def _agreed(votes: list[NDArray[np.int16]]) -> NDArray[np.int16]:
    first, *others = votes
    for other in others:
        first[first != other] = _UNDECIDED
    return first


def _crf_blocks(piece: Piece) -> list[Window]:
    top, left, height, width = piece.window
    pixels = _CRF_VALUES // (piece.classes + _LATTICE_VALUES)
    if height * width <= pixels:
        return [piece.window]
    largest = max(CRF_MARGIN, math.isqrt(pixels) - 2 * CRF_MARGIN)
    longest = max(height, width)
    side = math.ceil(longest / math.ceil(longest / largest))  # equal blocks along the longer side
    return [block.shifted(top, left) for block in windows(height, width, side)]
