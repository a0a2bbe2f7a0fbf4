"""Choosing what to hold out: whole groups, or one end of a connected area with a gap around it."""

import random
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from msnet.data.sample import Sample
from msnet.data.splitting.graphs import components, graph_of
from msnet.data.splitting.shared_ground import Pairs

Group = NDArray[np.intp]


class Chooser:
    """Aims at `share` of the labelled pixels, and leaves at least half of every class's in training."""

    def __init__(self, samples: Sequence[Sample], share: float, rng: random.Random) -> None:
        self._samples = samples
        self._rng = rng
        self._pixels = np.array([sum(sample.counts.values()) for sample in samples], np.int64)
        self._totals = self._counts(range(len(samples)))
        self._target = share * self._pixels.sum()
        self._most_images = 1.5 * share * len(samples)

    def pixels(self, members: Iterable[int]) -> int:
        return int(self._pixels[list(members)].sum())

    def is_fair(self, held: set[int]) -> bool:
        """Whether `held` is near enough to the share."""
        return bool(held) and self._target / 3 <= self.pixels(held) <= 2.5 * self._target

    def whole_groups(self, groups: list[Group]) -> set[int]:
        """Groups in a seeded order. Failing that, the one nearest to the share, if it is at most half of the data."""
        shuffled = self._rng.sample(groups, len(groups))
        held = self._take(shuffled)
        if self.is_fair(held):
            return held
        for group in sorted(shuffled, key=lambda group: abs(self.pixels(group) - self._target)):
            if not self._target / 3 <= self.pixels(group) <= self._pixels.sum() / 2:
                continue
            if self._spares_classes(self._counts(group)):
                return set(group.tolist())
        return held

    def cut(self, copies: Pairs, links: Pairs) -> tuple[set[int], set[int]]:
        """(held out, gap): a patch of linked samples, and all others that it links to. Both empty if none will do."""
        from scipy.sparse.csgraph import breadth_first_order

        count = len(self._samples)
        pictures = components(count, copies)
        picture_of = np.zeros(count, np.intp)
        for number, members in enumerate(pictures):
            picture_of[members] = number
        graph = graph_of(len(pictures), picture_of[links])
        linked = picture_of[max(components(count, np.concatenate([copies, links])), key=self.pixels)]

        cuts = []
        for attempt in range(8):
            start = self._rng.choice(linked.tolist())
            if attempt < 4:  # the far end of the area needs the shortest gap
                start = breadth_first_order(graph, start, return_predecessors=False)[-1]
            order = breadth_first_order(graph, start, return_predecessors=False)
            held = self._take(pictures[number] for number in order)
            touched: list[int] = []
            if held:
                touched = np.unique(graph[picture_of[sorted(held)]].indices).tolist()
            gap = set(np.flatnonzero(np.isin(picture_of, touched)).tolist()) - held
            gone = self._counts(held | gap)
            keeps_classes = all(5 * gone[row] <= 4 * total for row, total in self._totals.items())
            if keeps_classes and self.is_fair(held):
                cuts.append((held, gap))
        return min(cuts, key=lambda cut: self.pixels(cut[1]) / self.pixels(cut[0]), default=(set(), set()))

    def _take(self, groups: Iterable[Group]) -> set[int]:
        """Each group in turn, if it brings the total closer to the share."""
        taken: Counter[int] = Counter()
        held: set[int] = set()
        total = 0
        for group in groups:
            pixels = self.pixels(group)
            if not pixels or total + pixels / 2 > self._target:
                continue
            # Small images are few of the pixels, but may be much of the variety that training needs.
            if len(held) + len(group) > self._most_images and self.is_fair(held):
                continue
            counts = taken + self._counts(group)
            if self._spares_classes(counts):
                held.update(group.tolist())
                taken = counts
                total += pixels
        return held

    def _counts(self, members: Iterable[int]) -> Counter[int]:
        counts: Counter[int] = Counter()
        for at in members:
            counts.update(self._samples[at].counts)
        return counts

    def _spares_classes(self, taken: Counter[int]) -> bool:
        return all(2 * pixels <= self._totals[row] for row, pixels in taken.items())
