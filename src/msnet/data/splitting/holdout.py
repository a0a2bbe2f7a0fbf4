"""Holding out validation data that shares nothing with what is trained on."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from itertools import chain, pairwise
from pathlib import PurePosixPath

from msnet.classes import ClassTable
from msnet.data.sample import Sample, blocks_of
from msnet.data.splitting.duplicates import ALIKE, SAME, augmented_names, groups_of, look_alikes, same_pixels
from msnet.images import Window

_ENOUGH = 5  # subfolders, or pictures, for whole ones to be held out
_SMALLEST_BLOCK, _BLOCKS_ACROSS, GAP = 512, 6, 64  # the gap is in pixels, between training and validation

Split = tuple[tuple[Sample, ...], tuple[Sample, ...]]


def hold_out(samples: Sequence[Sample], classes: ClassTable, seed: int, share: float = 0.15) -> Split:
    """(train, val), with about `share` of the data in val; val is empty only for a single small picture.

    Copies of a picture stay together, and so do subfolders where there are enough. Every class stays in train.
    """
    samples = sorted(samples, key=lambda sample: sample.name)
    rng = random.Random(seed)
    copies = _copies(samples)
    pictures = groups_of(len(samples), copies)
    if len(pictures) < _ENOUGH and any(len(_grid(sample)) > 3 for sample in samples):
        return _hold_out_blocks([samples[group[0]] for group in pictures], classes, rng, share)
    firsts: dict[PurePosixPath, int] = {}
    folders = [(firsts.setdefault(PurePosixPath(s.name).parent, at), at) for at, s in enumerate(samples)]
    by_folder = groups_of(len(samples), chain(copies, folders))
    held = _choose(samples, by_folder, rng, share) if len(by_folder) >= _ENOUGH else set()
    if not share / 3 <= len(held) / max(len(samples), 1) <= 2.5 * share:
        held = _choose(samples, pictures, rng, share)
    if not held and len(pictures) > 1:  # each picture has a class of its own, or one group is most of the set
        held = set(
            min(pictures, key=lambda group: (len(group), sum(len(samples[at].counts) for at in group)))
        )
    return _parted(samples, held)


def _copies(samples: Sequence[Sample]) -> list[tuple[int, int]]:
    """Links between copies, by the widest rule that leaves a choice: a fixed camera's pictures all look alike."""
    exact = list(same_pixels(samples))
    named = [*exact, *augmented_names(samples)]
    for least in (ALIKE, SAME, None):
        links = [*named, *look_alikes(samples, least)] if least else named
        groups = groups_of(len(samples), links)
        if len(groups) > 1 and max(map(len, groups)) <= max(len(samples) / 2, 16):
            return links
    return named if len(samples) <= 16 else exact


def _parted(samples: Sequence[Sample], held: set[int]) -> Split:
    train = tuple(sample for at, sample in enumerate(samples) if at not in held)
    return train, tuple(samples[at] for at in sorted(held))


def _choose(samples: Sequence[Sample], groups: list[list[int]], rng: random.Random, share: float) -> set[int]:
    """Whole groups, in a seeded order, that leave at least half of every class's pixels in training."""
    totals: Counter[int] = Counter()
    for sample in samples:
        totals.update(sample.counts)
    taken: Counter[int] = Counter()
    held: set[int] = set()
    target = max(1, round(share * len(samples)))
    for group in rng.sample(groups, len(groups)):
        counts = sum((Counter(samples[at].counts) for at in group), Counter[int]())
        closer = len(held) + len(group) / 2 <= target or (not held and 2 * len(group) <= len(samples))
        spares_classes = all(2 * (taken[row] + pixels) <= totals[row] for row, pixels in counts.items())
        if closer and counts and spares_classes:
            held.update(group)
            taken += counts
        if len(held) >= target:
            break
    return held


def _grid(sample: Sample) -> list[Window]:
    """Nearly square blocks that cover an image."""
    side = max(_SMALLEST_BLOCK, math.isqrt(sample.height * sample.width) // _BLOCKS_ACROSS)
    rows, columns = (
        [length * at // max(1, length // side) for at in range(max(1, length // side) + 1)]
        for length in (sample.height, sample.width)
    )
    return [Window(t, x, b - t, r - x) for t, b in pairwise(rows) for x, r in pairwise(columns)]


def _hold_out_blocks(
    originals: Sequence[Sample],
    classes: ClassTable,
    rng: random.Random,
    share: float,
) -> Split:
    """Blocks of each picture. Its copies are left out, since a flipped one would show the held-out blocks."""
    wholes = {sample.name: sample for sample in originals}
    blocks = [block for s in originals for block in blocks_of(s, classes, _grid(s)) if block.counts]
    train, held = _parted(blocks, _choose(blocks, [[at] for at in range(len(blocks))], rng, share))
    val = []
    for name, whole in wholes.items():
        inner = [_inset(block.window, whole) for block in held if block.name == name and block.window]
        val += [block for block in blocks_of(whole, classes, inner) if block.counts] if inner else []
    return train, tuple(val)


def _inset(window: Window, whole: Sample) -> Window:
    """`window` less the gap, on each side that has a neighbour."""
    top, left = (start + GAP if start else 0 for start in window[:2])
    ends = ((window.top + window.height, whole.height), (window.left + window.width, whole.width))
    bottom, right = (end - GAP if end < limit else end for end, limit in ends)
    return Window(top, left, bottom - top, right - left)
