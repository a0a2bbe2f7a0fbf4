"""Step 1: which tiles the model must see, and in which pieces the image is assembled. Geometry alone.

A fitted image is one tile. An ordinary image is one piece, and a mosaic is many, so that memory stays flat.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from msnet.errors import SettingsError
from msnet.images import Window, windows
from msnet.preprocessing import Preprocessing

CRF_MARGIN = 64  # pixels of context that the CRF sees round a piece or a block
_SCALES = (0.25, 4.0)
_ONE_PIECE_PIXELS = 2**25  # an image up to 33 megapixels comes in one piece, if its tiles' logits fit
_MOST_TILES = 256  # in one piece
_PIECE_SIDE, _TIFF_BLOCK = 2048, 256


@dataclass(frozen=True)
class Options:
    """The options of `predict`."""

    crf: bool = False
    slave: bool = False
    flip: bool = False
    scales: Sequence[float] = (1.0,)

    def __post_init__(self) -> None:
        low, high = _SCALES
        if not len(self.scales) or not all(low <= scale <= high for scale in self.scales):
            raise SettingsError(f"Scales must lie from {low:g} to {high:g}, as in --scales 0.75 1 1.25.")


class Tile(NamedTuple):
    """One pass of the model, over `window` of an image that is `whole`, resized to `size`."""

    window: Window
    whole: Window
    size: tuple[int, int]
    flip: bool
    share: float  # its weight among the passes over the same window


class PiecePlan(NamedTuple):
    window: Window
    tiles: list[Tile]  # all that touch it, or the CRF's margin round it
    keep: list[Tile]  # the tiles so far whose logits are worth keeping for later pieces


def plan_pieces(
    whole: Window, region: Window, preprocessing: Preprocessing, options: Options, room: float
) -> list[PiecePlan]:
    """Pieces that cover `region` of an image once. There is memory for the logits of `room` tiles."""
    span = tile_span(whole, preprocessing)
    passes = (1 + options.flip) * len(options.scales)
    affordable = max(1, int(room / passes))
    margin = CRF_MARGIN * options.crf
    plans: list[PiecePlan] = []
    for window in _cut(whole, region, span, min(affordable, _MOST_TILES)):
        tiles = []
        for place in _tile_windows(whole, grown(window, margin), span):
            tiles += _passes(place, whole, preprocessing, options)
        plans.append(PiecePlan(window, tiles, []))
    _choose_kept(plans, affordable * passes)
    return plans


def tile_span(whole: Window, preprocessing: Preprocessing) -> int:
    """The longest side of a tile, in the image's own pixels."""
    if preprocessing.scaling == "tile":
        return preprocessing.span
    return max(whole.height, whole.width)


def _cut(whole: Window, region: Window, span: int, most_tiles: int) -> list[Window]:
    small = region.height * region.width <= _ONE_PIECE_PIXELS
    if small and len(_tile_windows(whole, region, span)) <= most_tiles:
        return [region]
    side = min(_PIECE_SIDE, int(max(1, math.sqrt(most_tiles) - 1) * span))
    side = max(1, side // _TIFF_BLOCK) * _TIFF_BLOCK  # so that each block of a TIFF is written once
    return [piece.shifted(region.top, region.left) for piece in windows(region.height, region.width, side)]


def _tile_windows(whole: Window, wanted: Window, span: int) -> list[Window]:
    """The tiles of the image that overlap `wanted`, row by row."""
    height, width = min(span, whole.height), min(span, whole.width)
    down, across = wanted.slices
    lefts = [left for left in tiles_along(whole.width, width) if across.start - width < left < across.stop]
    found = []
    for top in tiles_along(whole.height, height):
        if down.start - height < top < down.stop:
            found += [Window(top, left, height, width) for left in lefts]
    return found


def _passes(window: Window, whole: Window, preprocessing: Preprocessing, options: Options) -> list[Tile]:
    flips = (False, True)[: 1 + options.flip]
    share = 1 / (len(flips) * len(options.scales))
    tiles = []
    for scale in options.scales:
        scaled = preprocessing
        if scale != 1:
            scaled = replace(preprocessing, size=round(preprocessing.size * scale))
        size = scaled.working_size(window.height, window.width)
        tiles += [Tile(window, whole, size, flip, share) for flip in flips]
    return tiles


def _choose_kept(plans: list[PiecePlan], most: int) -> None:
    """Fill in `keep`. Past `most`, the tiles that are needed last are dropped, and will run again."""
    uses: dict[Tile, list[int]] = {}
    for number, plan in enumerate(plans):
        for tile in set(plan.tiles):
            uses.setdefault(tile, []).append(number)
    kept: list[Tile] = []
    for plan in plans[:-1]:
        for tile in set(plan.tiles):
            uses[tile].pop(0)
        wanted = [tile for tile in {*kept, *plan.tiles} if uses[tile]]
        wanted.sort(key=lambda tile: (uses[tile][0], tile))
        kept = wanted[:most]
        plan.keep.extend(kept)


@functools.lru_cache(maxsize=64)
def tiles_along(length: int, span: int) -> dict[int, NDArray[np.float32]]:
    """Along one axis: each tile's first pixel, and its weight at each of its min(length, span) pixels.

    The fewest tiles that overlap by an eighth, spread evenly. A tile counts for less towards its ends, where
    it sees least, and the weights at a pixel sum to 1.
    """
    span = min(span, length)
    gaps = -(-(length - span) // (span - span // 8))
    starts = [(length - span) * number // max(gaps, 1) for number in range(gaps + 1)]
    tent = np.minimum(np.arange(1, span + 1), np.arange(span, 0, -1)).astype(np.float32)
    total = np.zeros(length, np.float32)
    for start in starts:
        total[start : start + span] += tent
    return {start: tent / total[start : start + span] for start in starts}


def grown(window: Window, margin: int) -> Window:
    top, left, height, width = window
    return Window(top - margin, left - margin, height + 2 * margin, width + 2 * margin)


def strips(window: Window, pixels: int) -> list[Window]:
    """`window` cut into runs of whole rows, of about `pixels` each."""
    step = max(1, pixels // window.width)
    bottom = window.top + window.height
    tops = range(window.top, bottom, step)
    return [Window(top, window.left, min(step, bottom - top), window.width) for top in tops]
