"""The run folder while it is being written.

A folder with a checkpoint is unfinished. The checkpoint is removed last of all, so one with a model and no
checkpoint is finished.
"""

import json
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from msnet import distributed, files, store
from msnet.errors import RunError
from msnet.store import SeenImage
from msnet.training.plan.request import TrainingRequest
from msnet.training.plan.splits import Splits
from msnet.training.run.checkpoints import CHECKPOINT
from msnet.training.run.metrics_log import TENSORBOARD

REPORT = "report.html"
SCRATCH = ".scratch"
_LOCK = ".lock"
_LOCK_WAIT = 2.0  # seconds, for a run that was just killed to let go
_RUN_FILES = (
    store.WEIGHTS,
    store.CONFIG,
    CHECKPOINT,
    REPORT,
    store.LOG,
    store.SPLITS,
    store.CRF_TUNING,
    store.SOURCE,
)


@contextmanager
def claim(out: Path, *, resume: bool = False, overwrite: bool = False) -> Iterator[None]:
    """Hold `out` for one run, and refuse to replace what it holds."""
    lock = FileLock(out / _LOCK)
    existed = out.exists()

    def acquire() -> None:
        if existed and not out.is_dir():
            raise RunError(f"{out} is a file. Give a new folder.")
        out.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=_LOCK_WAIT)
        except Timeout:
            raise RunError(
                f"Another run is writing to {out}. Wait for it, or choose another folder."
            ) from None
        _require_free(out, resume=resume, overwrite=overwrite)

    try:
        distributed.on_main(acquire)
        yield
    finally:
        if lock.is_locked:
            lock.release()
            if not existed and all(path.name == _LOCK for path in out.iterdir()):
                shutil.rmtree(out)  # a refused run leaves nothing behind


def require_apart_from_data(request: TrainingRequest) -> None:
    """A data folder's own splits.json is an input, which not even --overwrite replaces."""
    out = request.out
    if not (out / store.SPLITS).exists() or read_source(out):
        return
    for folder in (request.data, request.val):
        if folder and out.resolve() == folder.resolve():
            raise RunError(f"{out / store.SPLITS} is part of the data, so it is kept. Choose another --out.")


def _require_free(out: Path, *, resume: bool, overwrite: bool) -> None:
    begun = bool(read_source(out))
    for name in (SCRATCH, TENSORBOARD):
        if (out / name).exists() and not begun:  # not even --overwrite deletes a folder of the user's
            raise RunError(f"{out / name} is not from MSNet, which needs that name. Choose another folder.")
    found = [name for name in _RUN_FILES if (out / name).exists()]
    if not found or overwrite or (begun and resume):
        return
    if begun and not has_saved(out) and REPORT not in found:
        return  # a run that ended before it had anything to save
    fix = "Choose another folder, or add --overwrite to replace it."
    if begun and CHECKPOINT in found:
        fix = "Add --resume to go on with it, or --overwrite to replace it."
    raise RunError(f"{out} already holds {found[0]}, which is not overwritten. {fix}")


def has_saved(out: Path) -> bool:
    return (out / CHECKPOINT).exists() or (out / store.CONFIG).exists()


def clear(out: Path, keep: Collection[str] = ()) -> None:
    """Delete an earlier run, so that nothing of it lies beside the new one."""
    clear_scratch(out)
    shutil.rmtree(out / TENSORBOARD, ignore_errors=True)
    for name in _RUN_FILES:
        if name not in keep:
            (out / name).unlink(missing_ok=True)


def clear_scratch(out: Path) -> None:
    shutil.rmtree(out / SCRATCH, ignore_errors=True)
    files.clear_scratch(out)


def begin(request: TrainingRequest, splits: Splits, seen: list[SeenImage]) -> None:
    """Start the folder afresh. `seen` are the images that the starting model was trained on."""
    out = request.out
    clear(out)
    source = {
        "data": str(request.data.resolve()),
        "val": request.val and str(request.val.resolve()),
        "request": request.values(),
        "fingerprints": splits.fingerprints(),
        "unused": splits.unused(),
    }
    files.write_text(out / store.SOURCE, json.dumps(source) + "\n")
    for name, samples in (("train", splits.train), ("val", splits.val)):
        store.write_split(out, name, [SeenImage(each.name, each.digest, each.window) for each in samples])
    if seen:
        store.write_split(out, "init", seen)


def read_source(out: Path) -> dict[str, Any]:
    """What `begin` wrote; empty where the file is absent, or is somebody else's."""
    try:
        source = json.loads((out / store.SOURCE).read_bytes())
    except (FileNotFoundError, ValueError, RecursionError):
        return {}
    if isinstance(source, dict) and source.keys() >= {"request", "fingerprints"}:
        return source
    return {}
