"""One `msnet` command in a child process."""

import os
import re
import signal
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from msnet.progress import FREQUENT_LINES

_PROGRESS_LINE = re.compile(r"[A-Z][A-Za-z' ]* (\d{1,3})%( .*)?")
_KEPT_LINES = 40
_LONGEST_LINE = 2000
_SECONDS_TO_STOP = 30  # a training saves its model in that time


class Child:
    """Starts `msnet ARGUMENTS`. From a thread it calls `on_output` for each line, and `on_end` once."""

    def __init__(
        self, arguments: Sequence[str], on_output: Callable[[], None], on_end: Callable[[], None]
    ) -> None:
        self.arguments = arguments
        self.status = "running"  # and then "done", "stopped" or "failed"
        self.was_stopped = False
        self.progress: float | None = None
        self.message = "Starting"
        self.log: deque[str] = deque(maxlen=_KEPT_LINES)
        self._on_output, self._on_end = on_output, on_end
        environment = os.environ | {FREQUENT_LINES: "1", "PYTHONIOENCODING": "utf-8", "TTY_COMPATIBLE": "0"}
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "msnet", *arguments],  # -P: no module comes from the current folder
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
            env=environment,
            start_new_session=True,  # so that its own workers can be stopped with it
        )
        self._killer = threading.Timer(_SECONDS_TO_STOP, self._signal, ["SIGKILL"])
        self._reader = threading.Thread(target=self._read, name="msnet-job", daemon=True)
        self._reader.start()

    def stop(self) -> None:
        if self.status == "running" and not self.was_stopped:
            self.was_stopped = True
            self._signal("SIGTERM")
            self._killer.daemon = True
            self._killer.start()

    def wait(self) -> None:
        self._reader.join()

    def _signal(self, name: str) -> None:
        if self._process.returncode is not None:
            return
        if os.name == "nt":
            self._process.terminate()
            return
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.Signals[name])

    def _read(self) -> None:
        with self._process as process:
            assert process.stdout
            for line in process.stdout:
                self._hear(line.rstrip()[:_LONGEST_LINE])
        self._killer.cancel()
        self._conclude(self._process.returncode)
        self._on_end()

    def _hear(self, line: str) -> None:
        if not line:
            return
        self.message = line
        progress = _PROGRESS_LINE.fullmatch(line)
        if progress:
            self.progress = min(int(progress[1]) / 100, 1)
        else:
            self.progress = None  # that of an earlier stage
            self.log.append(line)
        self._on_output()

    def _conclude(self, exit_status: int) -> None:
        if exit_status == 0:
            self.progress = 1
            self.status = "done"
        elif self.was_stopped:
            self.status = "stopped"
        else:
            self.message = self._reason(exit_status)
            self.status = "failed"

    def _reason(self, exit_status: int) -> str:
        if exit_status < 0:
            return f"The command was ended by signal {-exit_status}. It may have run out of memory."
        _, found, error = "\n".join(["", *self.log]).rpartition("\nError: ")
        if found:
            return error
        return self.message
