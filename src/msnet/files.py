"""Writing files so that a crash or a full disk never leaves half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a hidden scratch path beside `path`, which replaces `path` if the block succeeds.

    The scratch name keeps the suffix, for writers that choose a format by it. With `durable` the bytes
    reach the disk before the rename, so a power cut leaves the old file or the new one.
    """
    scratch = path.with_name(f".{path.stem}.partial{path.suffix}")
    try:
        yield scratch
        if durable:
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Replace `path` with `text`, as UTF-8."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")
