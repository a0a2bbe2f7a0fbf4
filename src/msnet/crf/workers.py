"""Running a kernel on several threads.

These are plain threads that last for one call. numba's own are not fork-safe beside loader workers, and
would bring a second OpenMP runtime into a process that has torch's.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numba

_MOST_BY_DEFAULT = 8  # the kernels mostly wait for memory, and a container may own few of the cores it sees


class Workers(ThreadPoolExecutor):
    def __init__(self, threads: int | None) -> None:
        cores = numba.config.NUMBA_NUM_THREADS  # type: ignore[attr-defined]
        self.count: int = threads or min(cores, _MOST_BY_DEFAULT)
        super().__init__(self.count)

    def split(self, function: Callable[..., None], total: int, *arguments: Any) -> None:
        """Call `function(start, stop, *arguments)` on equal parts of range(total), and wait."""
        self.run(function, [total * part // self.count for part in range(self.count + 1)], *arguments)

    def run(self, function: Callable[..., None], cuts: Sequence[int], *arguments: Any) -> None:
        """The same on the parts between `cuts`. The calling thread takes the first."""
        first, *others = pairwise(cuts)
        futures = [self.submit(function, *part, *arguments) for part in others]
        function(*first, *arguments)
        for future in futures:
            future.result()
