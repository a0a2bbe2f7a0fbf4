"""A random part of a split, where scoring all of it costs too much.

It is a stratified sample. The images that hold a rare class form strata of their own, so that they can be drawn
more often than chance would have it. An image's counts are then weighted by how many images it stands for,
which keeps the sums unbiased (the Horvitz-Thompson estimator).
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from msnet.classes import ClassTable
from msnet.data import Sample
from msnet.data.sample import blocks_of
from msnet.images import Window

_SMALLEST_BLOCK_COST = 4.0  # a smaller block would spend most of its cost on the context round it
_BLOCKS_PER_IMAGE = 4


@dataclass(frozen=True)
class Subset:
    """What to score, and what it stands for."""

    samples: tuple[Sample, ...]  # images, or blocks of the large ones
    weights: tuple[float, ...]  # how many each stands for
    images: int  # how many of the offered images they come from
    offered: int
    cost: float

    @classmethod
    def whole(cls, samples: Sequence[Sample], cost: float = 0.0) -> "Subset":
        return cls(tuple(samples), (1.0,) * len(samples), len(samples), len(samples), cost)


def draw_subset(
    samples: Sequence[Sample],
    classes: ClassTable,
    budget: float,
    costs: Sequence[float] | None = None,
    *,
    fewest: int = 30,
    per_class: int = 5,
    seed: int = 0,
) -> Subset:
    """All of `samples` if `budget` pays for them, or else a seeded random part that costs about `budget`.

    Each image costs 1, unless `costs` says otherwise. Whatever the budget, the part holds `fewest` images,
    and each class in `per_class` images, as far as there are so many. Of an image that costs more than its
    share, random blocks are taken; so only give it a cost above 4 if its blocks cost less, as tiles do.
    """
    if costs is None:
        costs = [1.0] * len(samples)
    if sum(costs) <= budget or not samples:
        return Subset.whole(samples, sum(costs))

    random = np.random.default_rng(seed)
    fewest = min(max(fewest, 1), len(samples))
    most_per_image = max(budget / fewest, _SMALLEST_BLOCK_COST)
    capped_cost = np.minimum(costs, most_per_image).sum()
    share = max(budget / capped_cost, fewest / len(samples))
    drawn = _stratified(samples, share, per_class, random)

    parts: list[Sample] = []
    weights: list[float] = []
    spent = 0.0
    for index, weight in drawn.items():
        sample, cost = samples[index], costs[index]
        blocks = [sample]
        if cost > most_per_image:
            block_cost = max(most_per_image / _BLOCKS_PER_IMAGE, _SMALLEST_BLOCK_COST)
            blocks = _blocks(sample, classes, cost / block_cost)
        for number, block_weight in _stratified(blocks, most_per_image / cost, 1, random).items():
            parts.append(blocks[number])
            weights.append(weight * block_weight)
            spent += cost / len(blocks)
    return Subset(tuple(parts), tuple(weights), len(drawn), len(samples), spent)


def _stratified(
    samples: Sequence[Sample], share: float, per_class: int, random: np.random.Generator
) -> dict[int, float]:
    """The indices of about `share` of `samples`, in order, each with its weight."""
    weights = {}
    owed = 0.0  # carries the rounding from one stratum to the next
    for members, least in _strata(samples, per_class):
        owed += share * len(members)
        size = max(math.ceil(owed - 1e-9), 0)
        owed -= size
        size = min(max(size, least), len(members))
        for index in random.choice(members, size, replace=False).tolist():
            weights[index] = len(members) / size
    return dict(sorted(weights.items()))


def _strata(samples: Sequence[Sample], per_class: int) -> list[tuple[list[int], int]]:
    """Groups of indices that cover `samples` once, each with the fewest that must be drawn from it.

    They depend on no draw. Any draw of that many from each holds every class in `per_class` images.
    """
    holders = defaultdict(set)
    for index, sample in enumerate(samples):
        for row in sample.counts:
            holders[row].add(index)

    strata = [(set(range(len(samples))), 1)]
    for holding in sorted(holders.values(), key=len):
        missing = min(per_class, len(holding))
        for members, least in strata:
            missing -= max(least - len(members - holding), 0)
        # Split the strata that hold the class, the largest part first, until it is sure to be drawn.
        strata.sort(key=lambda stratum: -len(stratum[0] & holding))
        for at, (members, least) in enumerate(list(strata)):
            inside, outside = members & holding, members - holding
            if missing <= 0 or not inside:
                break
            sure = max(least - len(outside), 0)
            least_inside = min(len(inside), max(least, sure + missing))
            missing -= least_inside - sure
            strata[at] = (inside, least_inside)
            if outside:
                strata.append((outside, max(least - least_inside, 1)))
    return [(sorted(members), least) for members, least in strata]


def _blocks(sample: Sample, classes: ClassTable, count: float) -> list[Sample]:
    return blocks_of(sample, classes, even_grid(sample, sample.height * sample.width / count))


def even_grid(sample: Sample, pixels: float) -> list[Window]:
    """Windows of one size, of at most `pixels` each, that cover `sample` once."""
    whole = sample.window or Window(0, 0, sample.height, sample.width)
    if whole.height * whole.width <= pixels:
        return [whole]
    down = max(1, round(whole.height / math.sqrt(pixels)))
    across = math.ceil(whole.width / (pixels // math.ceil(whole.height / down)))
    rows = whole.top + np.arange(down + 1) * whole.height // down
    columns = whole.left + np.arange(across + 1) * whole.width // across
    grid = []
    for top, bottom in pairwise(rows.tolist()):
        for left, right in pairwise(columns.tolist()):
            grid.append(Window(top, left, bottom - top, right - left))
    return grid
