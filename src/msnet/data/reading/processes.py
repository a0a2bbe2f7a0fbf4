"""Other Python processes, for work on thousands of small files, in which threads would queue for the GIL.

They are new interpreters. `multiprocessing` would fork a process that holds a GPU, or run the user's script
again. Each ends when its pipe closes, so none outlives its parent.
"""

import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self, TypeVar

_FEWEST_JOBS = 1000  # a process takes as long to start as a hundred of them
_MOST_PROCESSES = 14
_SETTINGS = {
    "OPENBLAS_NUM_THREADS": "1",
    "MALLOC_MMAP_THRESHOLD_": str(32 << 20),  # as `hardware.keep_freed_memory` does
    "MALLOC_TRIM_THRESHOLD_": str(64 << 20),
}

Result = TypeVar("Result")


class Processes:
    """Starts one for each thread that calls it at the same time. `count` is how many should."""

    def __init__(self, cores: int) -> None:
        self.count = min(cores, _MOST_PROCESSES)
        self._idle: deque[subprocess.Popen[bytes]] = deque()
        # Inside a program such as QGIS, sys.executable is that program.
        self._can_start = Path(sys.executable or "").name.lower().startswith("python")

    def are_worth_it(self, jobs: int) -> bool:
        return self._can_start and self.count > 2 and jobs >= _FEWEST_JOBS

    def call(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """`function(*arguments)`, which must change nothing: if it fails there, it runs here to raise."""
        if self._can_start:
            answer = self._ask(pickle.dumps((function, arguments), pickle.HIGHEST_PROTOCOL))
            if answer:
                return answer[0]
        return function(*arguments)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._idle:
            process.kill()
        while self._idle:
            _stop(self._idle.pop())

    def _ask(self, request: bytes) -> list[Any]:
        process = None
        try:
            process = self._take()
            assert process.stdin and process.stdout
            process.stdin.write(request)
            process.stdin.flush()
            answer = pickle.load(process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):  # it could not start, or was killed
            self._can_start = False
            if process:
                _stop(process)
            return []
        self._idle.append(process)
        return answer

    def _take(self) -> "subprocess.Popen[bytes]":
        with suppress(IndexError):
            return self._idle.pop()
        process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **_SETTINGS, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
            start_new_session=True,  # Ctrl-C is for the parent
        )
        if sys.platform == "linux" and process.stdout:
            import fcntl

            with suppress(OSError):  # so that a picture arrives in one read
                fcntl.fcntl(process.stdout, fcntl.F_SETPIPE_SZ, 2**20)
        return process


def _stop(process: "subprocess.Popen[bytes]") -> None:
    with suppress(OSError), process:
        process.kill()


def serve() -> None:
    """Answer each request with [result], or with [] if it fails."""
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    with suppress(EOFError, BrokenPipeError):
        while True:
            function, arguments = pickle.load(sys.stdin.buffer)
            answer = []
            with suppress(Exception):
                answer.append(function(*arguments))
            pickle.dump(answer, answers, pickle.HIGHEST_PROTOCOL)
            answers.flush()
