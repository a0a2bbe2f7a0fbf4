"""A folder as a zip file that is made while it downloads."""

import io
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from msnet.terminal import printable

_CHUNK_BYTES = 1 << 20


class _Pending(io.RawIOBase):
    """Holds what `zipfile` has written until it is sent."""

    def __init__(self) -> None:
        self._bytes = bytearray()

    def write(self, data: Any) -> int:
        self._bytes += data
        return len(data)

    def take(self) -> bytes:
        taken = bytes(self._bytes)
        self._bytes.clear()
        return taken


def zip_stream(folder: Path) -> Iterator[bytes]:
    """Hidden files are left out, and links are not followed."""
    pending = _Pending()
    with zipfile.ZipFile(pending, "w") as archive:
        for path in _files(folder):
            name = printable(path.relative_to(folder).as_posix())
            entry = zipfile.ZipInfo.from_file(path, name, strict_timestamps=False)
            with path.open("rb") as source, archive.open(entry, "w") as target:
                while chunk := source.read(_CHUNK_BYTES):
                    target.write(chunk)
                    yield pending.take()
    yield pending.take()


def _files(folder: Path) -> Iterator[Path]:
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith("."):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _files(Path(entry.path))
        elif entry.is_file(follow_symlinks=False):
            yield Path(entry.path)
