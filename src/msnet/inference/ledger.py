"""A hidden record of what prediction wrote, so that it can skip its own files and spare everyone else's."""

import hashlib
import json
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from msnet.files import replacing

LEDGER = ".msnet-predictions.jsonl"


class Ledger:
    """One line per file written: its name, a digest of its bytes, and the caller's facts about it."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder.resolve()
        self._path = self._folder / LEDGER
        self._lock = threading.Lock()
        self._entries: defaultdict[Path, dict[str, dict[str, Any]]] = defaultdict(dict)
        for line in self._path.read_bytes().splitlines() if self._path.is_file() else []:
            with suppress(ValueError, KeyError, TypeError):  # a line cut short by a crash
                entry = json.loads(line)
                self._entries[self._folder / entry["file"]][entry["sha256"]] = entry

    def __bool__(self) -> bool:
        return bool(self._entries)

    def knows(self, path: Path) -> bool:
        """Whether a file of this name was ever written."""
        return _located(path) in self._entries

    def find(self, path: Path) -> dict[str, Any] | None:
        """The facts about `path`, if it is there just as it was written."""
        if not (self.knows(path) and path.is_file()):
            return None
        return self._entries[_located(path)].get(_digest(path))

    @contextmanager
    def writing(self, path: Path, facts: dict[str, Any]) -> Iterator[Path]:
        """Yield a scratch path. When the block ends it is recorded, with `facts`, and only then renamed."""
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, durable=False) as scratch:
            yield scratch
            where = _located(path)
            name = where.relative_to(self._folder) if where.is_relative_to(self._folder) else where
            entry = {"file": name.as_posix(), "sha256": _digest(scratch), **facts}
            with self._lock, self._path.open("a", encoding="ascii") as file:
                file.write("\n" + json.dumps(entry))
                self._entries[where][entry["sha256"]] = entry


def _located(path: Path) -> Path:
    return path.parent.resolve() / path.name


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
