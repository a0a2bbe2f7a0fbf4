"""Joining runs into regions as the rows of a mask arrive, and letting each go as soon as it is complete."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from msnet.measure.regions.runs import Integers, Runs, concatenate, regions_of, stitch

_RUNS_AT_ONCE = 100_000


class Regions(NamedTuple):
    """Complete regions. The runs are sorted by region, and within one are in reading order."""

    runs: Runs
    number: Integers  # each run's region, from 0


class RegionFinder:
    """Regions come out in the order of their last pixels, however the mask was cut."""

    def __init__(self, height: int) -> None:
        self._height = height
        self._new: list[Runs] = []
        self._open: list[Runs] = []

    def add(self, runs: Runs) -> None:
        self._new.append(runs)

    def complete(self, bottom: int) -> Iterator[Regions]:
        """The regions that are complete, now that all the runs above the row `bottom` have been added."""
        new = stitch(self._new)
        self._new = []
        while True:
            # Open regions are joined again each time, so take at least as many new runs as they hold.
            count = max(_RUNS_AT_ONCE, sum(map(len, self._open)))
            end = int(new.row[count]) + 1 if count < len(new) else bottom
            cut = int(np.searchsorted(new.row, end))
            yield from self._join(concatenate([*self._open, new[:cut]]), end)
            new = new[cut:]
            if end == bottom:
                return

    def first_open_row(self, bottom: int) -> int:
        return int(self._open[0].row.min(initial=bottom))

    def _join(self, runs: Runs, bottom: int) -> Iterator[Regions]:
        region = regions_of(runs)
        growing = region[(runs.row == bottom - 1) & (bottom < self._height)]
        is_open = np.isin(region, growing)
        self._open = [runs[is_open]]
        done = np.flatnonzero(~is_open)
        if len(done):
            last_run = np.zeros(len(runs), np.int64)
            np.maximum.at(last_run, region[done], done)
            number = np.unique(last_run[region[done]], return_inverse=True)[1]
            order = np.argsort(number, kind="stable")
            yield Regions(runs[done[order]], number[order])
