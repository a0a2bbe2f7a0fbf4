"""The run folder while it is being written: its lock, its checkpoint and its log.

A folder with a checkpoint is unfinished. The checkpoint is removed last of all, so one with a model and no
checkpoint is finished.
"""

import dataclasses
import importlib.util
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from torch import Tensor

from msnet import distributed, store
from msnet.errors import RunError
from msnet.files import write_text
from msnet.progress import note
from msnet.store import RunConfig

CHECKPOINT = "checkpoint.safetensors"
SOURCE = "source.json"  # where the data lay, and its fingerprints
REPORT = "report.html"
SCRATCH = ".scratch"
_TENSORBOARD = "tensorboard"
_LOCK_WAIT = 7.0  # the loader workers of a killed run hold its lock for up to five seconds more


@dataclass
class State:
    """Where training stands. With the tensors, it is all that a resumed run needs."""

    pass_seconds: float
    validation: dict[str, Any]
    step: int = 0
    progress: float = 0.0  # of the schedule, 0..1
    seconds: float = 0.0
    first_step_seconds: float = 0.0
    checks_done: int = 0
    best: dict[str, float] = field(default_factory=dict)  # the step kept, and the highest val_miou
    log_bytes: int = 0


@dataclass(frozen=True)
class Checkpoint:
    config: RunConfig
    state: State
    tensors: dict[str, Tensor]


@contextmanager
def claim(out: Path, *, resume: bool) -> Iterator[None]:
    """Hold `out` for one run, and refuse to overwrite what it holds."""
    lock = FileLock(out / ".lock")
    existed = out.exists()

    def acquire() -> None:
        if existed and not out.is_dir():
            raise RunError(f"{out} is a file. Give --out a new folder.")
        out.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=_LOCK_WAIT)
        except Timeout:
            raise RunError(
                f"Another run is writing to {out}. Wait for it, or choose another --out."
            ) from None
        ours = bool(read_source(out))
        names = [store.WEIGHTS, store.CONFIG, CHECKPOINT]
        names += [] if ours else [SOURCE, REPORT, store.LOG, store.SPLITS, SCRATCH, _TENSORBOARD]
        found = [name for name in names if (out / name).exists()]
        if found and not (resume and ours):
            fix = (
                "Add --resume to go on with it, or choose"
                if (out / CHECKPOINT).exists() and ours
                else "Choose"
            )
            raise RunError(
                f"{out} already holds a run ({found[0]}), and is never overwritten. {fix} another --out."
            )

    try:
        distributed.on_main(acquire)
        yield
    finally:
        if lock.is_locked:
            lock.release()
            if not existed and all(path.name == ".lock" for path in out.iterdir()):
                shutil.rmtree(out)  # a refused run leaves nothing behind


def begin(out: Path, source: dict[str, Any], splits: dict[str, list[store.SeenImage]]) -> None:
    """Start the folder afresh."""
    write_text(out / SOURCE, json.dumps(source) + "\n")
    for name in (SCRATCH, _TENSORBOARD):
        shutil.rmtree(out / name, ignore_errors=True)
    (out / store.SPLITS).unlink(missing_ok=True)
    for name, entries in splits.items():
        store.write_split(out, name, entries)


def clear_scratch(out: Path) -> None:
    shutil.rmtree(out / SCRATCH, ignore_errors=True)
    for leftover in out.glob(".*.partial.*"):
        leftover.unlink()


def read_source(out: Path) -> dict[str, Any]:
    """What `begin` wrote; empty where the file is absent, or is somebody else's."""
    try:
        source = json.loads((out / SOURCE).read_bytes())
    except (FileNotFoundError, ValueError):
        return {}
    return source if isinstance(source, dict) and source.keys() >= {"request", "fingerprints"} else {}


def write_checkpoint(out: Path, checkpoint: Checkpoint) -> None:
    if not all(tensor.isfinite().all() for tensor in checkpoint.tensors.values()):
        raise RunError("The weights are no longer finite, and were not saved. Lower --learning-rate.")
    parts = {"config": checkpoint.config.to_dict(), "state": dataclasses.asdict(checkpoint.state)}
    store.write_tensors(out / CHECKPOINT, checkpoint.tensors, {key: json.dumps(parts[key]) for key in parts})


def read_checkpoint(out: Path) -> Checkpoint | None:
    path = out / CHECKPOINT
    if not path.exists():
        return None
    tensors, parts = store.read_tensors(path)
    try:
        config = store.parse_config(json.loads(parts["config"]), path)
        return Checkpoint(config, State(**json.loads(parts["state"])), tensors)
    except (KeyError, TypeError, ValueError):
        raise RunError(
            f"{path} is not a checkpoint that this MSNet can read. Choose another --out."
        ) from None


class Log:
    """Rows of metrics, as JSON Lines and for TensorBoard if that is installed. Only the first process writes."""

    def __init__(self, out: Path, state: State) -> None:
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

                self._board = SummaryWriter(str(out / _TENSORBOARD), purge_step=state.step + 1)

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
            for name, value in values.items() if self._board else ():
                self._board.add_scalar(name, value, self._state.step)
        except OSError as error:  # no reason to lose the training
            if not self._warned:
                note(f"Could not write the log in {self._path.parent}: {error}. Free some space there.")
            self._warned, self._board = True, None

    def close(self) -> None:
        if self._board:
            with suppress(OSError):
                self._board.close()
