"""The training log."""

import importlib.util
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from msnet import distributed, store
from msnet.progress import note
from msnet.training.run.checkpoints import RunState

TENSORBOARD = "tensorboard"


class MetricsLog:
    """Rows of metrics, as JSON Lines and for TensorBoard if that is installed. Only the first process writes."""

    def __init__(self, out: Path, state: RunState) -> None:
        self._path, self._state = out / store.LOG, state
        self._board: Any = None
        self._warned = False
        if distributed.is_main():
            self._path.touch()
            # Rows from after the checkpoint belong to steps that will be taken again.
            state.log_bytes = min(state.log_bytes, self._path.stat().st_size)
            os.truncate(self._path, state.log_bytes)
            if importlib.util.find_spec("tensorboard"):
                from torch.utils.tensorboard import SummaryWriter

                self._board = SummaryWriter(str(out / TENSORBOARD), purge_step=state.step + 1)

    def write(self, **values: float) -> None:
        if not distributed.is_main():
            return
        row = {"step": self._state.step, "seconds": round(self._state.seconds, 2), **values}
        line = json.dumps(row).encode() + b"\n"
        try:
            with self._path.open("rb+") as file:
                file.truncate(self._state.log_bytes)  # a failed write may have left half a row
                file.seek(0, os.SEEK_END)
                file.write(line)
            self._state.log_bytes += len(line)
            if self._board:
                for name, value in values.items():
                    self._board.add_scalar(name, value, self._state.step)
        except OSError as error:  # no reason to lose the training
            if not self._warned:
                note(f"Could not write the log in {self._path.parent}: {error}. Free some space there.")
            self._warned, self._board = True, None

    def close(self) -> None:
        if self._board:
            with suppress(OSError):
                self._board.close()
