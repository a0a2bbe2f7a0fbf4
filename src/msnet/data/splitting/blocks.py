"""Cutting a few large pictures into blocks, and keeping a gap around those that are held out."""

import math
from collections.abc import Sequence
from itertools import pairwise

from msnet.classes import ClassTable
from msnet.data.sample import Sample, blocks_of
from msnet.images import Window

GAP = 64  # pixels between training and validation; an eighth of the side of a smaller block
_USUAL_SIDE, _SMALLEST_SIDE, _BLOCKS_ACROSS = 512, 128, 6


def grid(sample: Sample) -> list[Window]:
    """Nearly square blocks that cover an image."""
    side = max(_USUAL_SIDE, math.isqrt(sample.height * sample.width) // _BLOCKS_ACROSS)
    whole = Window(0, 0, sample.height, sample.width)
    return divided(whole, max(1, sample.height // side), max(1, sample.width // side))


def labelled_blocks(wholes: Sequence[Sample], classes: ClassTable, largest: float) -> list[Sample]:
    """The blocks that hold labels. One with more than `largest` of all labelled pixels is quartered."""
    limit = largest * sum(sum(whole.counts.values()) for whole in wholes)
    blocks = []
    for whole in wholes:
        waiting = grid(whole)
        while waiting:
            counted = zip(waiting, blocks_of(whole, classes, waiting), strict=True)
            waiting = []
            for window, block in counted:
                if sum(block.counts.values()) > limit and min(window[2:]) >= 2 * _SMALLEST_SIDE:
                    waiting += divided(window, 2, 2)
                elif block.counts:
                    blocks.append(block)
    return blocks


def less_the_gap(
    held: Sequence[Sample], train: Sequence[Sample], wholes: Sequence[Sample], classes: ClassTable
) -> tuple[Sample, ...]:
    """The `held` blocks, drawn back from the `train` blocks beside them."""
    val = []
    for whole in wholes:
        trained = _windows(train, whole)
        inner = [_drawn_back(window, trained) for window in _windows(held, whole)]
        if inner:
            for block in blocks_of(whole, classes, inner):
                if block.counts:
                    val.append(block)
    return tuple(val)


def _windows(blocks: Sequence[Sample], whole: Sample) -> list[Window]:
    return [block.window for block in blocks if block.window and block.name == whole.name]


def _drawn_back(window: Window, trained: Sequence[Window]) -> Window:
    top, left, height, width = window
    gap = min(GAP, min(height, width) // 8)
    strips = [
        Window(top - gap, left - gap, gap, width + 2 * gap),
        Window(top + height, left - gap, gap, width + 2 * gap),
        Window(top, left - gap, height, gap),
        Window(top, left + width, height, gap),
    ]
    above, below, before, after = (gap * any(map(strip.overlap, trained)) for strip in strips)
    return Window(top + above, left + before, height - above - below, width - before - after)


def divided(window: Window, rows: int, columns: int) -> list[Window]:
    tops = [window.top + window.height * at // rows for at in range(rows + 1)]
    lefts = [window.left + window.width * at // columns for at in range(columns + 1)]
    cells = []
    for top, bottom in pairwise(tops):
        for left, right in pairwise(lefts):
            cells.append(Window(top, left, bottom - top, right - left))
    return cells
