"""Writing so that neither a crash nor a full disk loses anything, and telling when a file has changed."""

import os
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from msnet.files import WriteError, replacing


class Stamp(NamedTuple):
    """What differs once anyone has saved a file again."""

    milliseconds: int
    size: int
    inode: int


class Clock:
    """Gives revisions: the time in milliseconds, but always more than the last."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.last = 0

    def next(self, after: int = 0) -> int:
        with self._lock:
            self.last = max(time.time_ns() // 10**6, self.last + 1, after + 1)
            return self.last

    def observe(self, revision: int) -> None:
        with self._lock:
            self.last = max(self.last, revision)


def stamp_of(path: Path) -> Stamp | None:
    """None where there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return Stamp(status.st_mtime_ns // 10**6, status.st_size, status.st_ino)


def save_together(files: Mapping[Path, bytes | None], milliseconds: int | None = None) -> None:
    """Replace `files`, in their order, or delete those that are None. They are on the disk when this returns.

    All are written out before the first is renamed, so a full disk changes none. `milliseconds` is their time.
    """
    path = next(iter(files))
    try:
        with ExitStack() as renames:
            for path, content in reversed(list(files.items())):
                if content is not None:
                    make_folder(path.parent)
                    scratch = renames.enter_context(replacing(path, durable=False))
                    _write(scratch, content, milliseconds)
        for path, content in files.items():
            if content is None:
                path.unlink(missing_ok=True)
        for folder in {path.parent for path in files}:
            _sync_folder(folder)
    except WriteError:
        raise
    except OSError as error:
        raise WriteError(error.errno, error.strerror, str(path)) from error


def make_folder(folder: Path) -> None:
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        _sync_folder(folder.parent)


def _write(path: Path, content: bytes, milliseconds: int | None) -> None:
    with path.open("wb") as file:
        file.write(content)
        file.flush()
        if milliseconds is not None:
            os.utime(path, ns=(milliseconds * 10**6, milliseconds * 10**6))
        os.fsync(file.fileno())


def _sync_folder(folder: Path) -> None:
    """A new name outlasts a power cut only once its folder is on the disk. Windows cannot open a folder."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
