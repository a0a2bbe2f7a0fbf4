"""Removing specks and filling holes, with the same result in pieces as in one pass.

A speck is a region of any class, the background included, with fewer pixels than asked. It takes the class
with which it shares the longest border, counting only regions that are no specks. A speck among specks
follows them. No-data neither changes nor spreads.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from msnet.classes import IGNORE
from msnet.measure.regions.pieces import MaskPiece, PieceQueue
from msnet.measure.regions.runs import (
    Contacts,
    Integers,
    Runs,
    components,
    concatenate,
    contacts,
    encode,
    paint,
    stitch,
)


def remove_specks(
    pieces: Iterable[MaskPiece], shape: tuple[int, int], min_pixels: float, background: int | None
) -> Iterator[MaskPiece]:
    """The same pieces without specks. Each is held back until every region in it is known to be one or not."""
    waiting = PieceQueue()
    parts: list[Runs] = []
    changes: list[Runs] = []
    for piece in pieces:
        waiting.append(piece)
        runs = encode(piece.indices, piece.window)
        parts.append(replace(runs, sums=runs.length[:, None].astype(float)))
        if not piece.ends_row(shape):
            continue
        changed, held, settled = _settle(stitch(parts), piece.bottom, shape[0], min_pixels, background)
        parts = [held]
        pending = concatenate([*changes, changed])
        for ready in waiting.pop_above(settled):
            indices = ready.indices.copy()
            paint(indices, ready.window, pending, pending.value)
            yield ready._replace(indices=indices)
            if ready.ends_row(shape):
                pending = pending[pending.row >= ready.bottom]
        changes = [pending]


def _settle(
    runs: Runs, bottom: int, height: int, min_pixels: float, background: int | None
) -> tuple[Runs, Runs, int]:
    """Decide what the rows above `bottom` can decide. A run's sum is its pixels, or infinite in a large region.

    Returns the runs that change, the runs that later rows need, and the first row that is still in doubt.
    """
    first, second, length = contacts(runs)
    # Objects join at corners, so the background must not: it would leak out of a hole.
    joined = (runs.value[first] == runs.value[second]) & ((length > 0) | (runs.value[first] != background))
    region = components(len(runs), first[joined], second[joined])
    classes = np.empty(region.max() + 1, np.int32)
    classes[region] = runs.value
    small = (np.bincount(region, runs.sums[:, 0]) < min_pixels) & (classes != IGNORE)
    apart = ~joined & (length > 0)
    borders = Contacts(region[first[apart]], region[second[apart]], length[apart])

    # A small region on the last row may yet grow, and the specks that it borders depend on that.
    both_small = small[borders.first] & small[borders.second]
    cluster = components(len(small), borders.first[both_small], borders.second[both_small])
    growing = region[(runs.row == bottom - 1) & (bottom < height)]
    in_doubt = small & np.isin(cluster, cluster[growing])
    specks = small & ~in_doubt

    filled = _fill(np.where(small, IGNORE, classes), specks, borders)
    alone = specks & (filled == IGNORE)  # no large region is in reach
    filled[alone] = classes[alone] if background is None else background
    changed = replace(runs, value=filled[region])[specks[region]]

    settled = int(runs.row[in_doubt[region]].min(initial=bottom))
    values = np.where(specks[region], IGNORE, runs.value)
    sums = np.where(small[region, None], runs.sums, np.inf)
    held = replace(runs, value=values, sums=sums)[runs.row >= settled - 1]
    return changed, held, settled


def _fill(classes: Integers, specks: NDArray[np.bool_], borders: Contacts) -> Integers:
    """Give each speck, which is IGNORE in `classes`, the class along most of its border, from the outside in."""
    speck = np.append(borders.first, borders.second).astype(np.int64)
    neighbour = np.append(borders.second, borders.first)
    length = np.append(borders.length, borders.length)
    count = int(classes.max()) + 1
    while True:
        unfilled = specks[speck] & (classes[speck] == IGNORE)
        speck, neighbour, length = speck[unfilled], neighbour[unfilled], length[unfilled]
        votes = classes[neighbour] != IGNORE
        if not votes.any():
            return classes
        pairs, which = np.unique(speck[votes] * count + classes[neighbour[votes]], return_inverse=True)
        voter, choice = np.divmod(pairs, count)
        order = np.lexsort((choice, -np.bincount(which, length[votes]), voter))
        best = order[np.unique(voter[order], return_index=True)[1]]
        classes[voter[best]] = choice[best]
