"""The one rule for writing: replace only what we wrote and nobody has changed since, and do so in one step.

This file uses the standard library alone, because the exported runner ships it.
"""

import errno
import hashlib
import json
import os
import re
import secrets
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

RECORD = ".msnet-outputs.jsonl"
_FIRST_RECORD = ".msnet-predictions.jsonl"  # from the first release, whose lines name no source or model
_SCRATCH = re.compile(r"\..*\.msnet-(\d{1,7})-[0-9a-f]{8}\.partial(\.[^.]*)?", re.DOTALL)
_FIX = "Write somewhere else, or pass --overwrite."

Entry = dict[str, Any]


class OverwriteError(FileExistsError):
    """Writing would destroy a file that is not ours to replace."""


class WriteError(OSError):
    """A file could not be written. `errno` is the system's, and `filename` the file that was asked for."""

    def __str__(self) -> str:
        fix = "Check that its folder exists, can be written to and has free space."
        if self.errno in (errno.ENOSPC, errno.EDQUOT):
            fix = "Free some space on that disk, or write to another."
        return f"Could not write {self.filename}: {self.strerror}. {fix}"


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a hidden scratch path beside `path`, which replaces `path` if the block succeeds.

    This asks nobody, so it is for folders that are ours, such as a run. Elsewhere use `OutputFolder`.
    The scratch name keeps the suffix, for writers that choose a format by it. With `durable` the bytes
    reach the disk before the rename, so a power cut leaves the old file or the new one.
    """
    mark = f"msnet-{os.getpid()}-{secrets.token_hex(4)}"
    scratch = path.with_name(f".{path.stem[:20]}.{mark}.partial{path.suffix}")
    renamed = False
    try:
        yield scratch
        if durable:
            with scratch.open("rb+") as file:
                os.fsync(file.fileno())
        scratch.replace(path)
        renamed = True
    except OSError as error:
        if isinstance(error, OverwriteError) or (error.filename and mark not in str(error.filename)):
            raise  # it is about another file, which it names
        reason = (error.strerror or str(error)).replace(scratch.name, path.name)
        raise WriteError(error.errno, reason.rstrip("."), str(path)) from error
    finally:
        if not renamed:
            with suppress(OSError):
                scratch.unlink()


def write_text(path: Path, text: str) -> None:
    """Replace `path` with `text`, as UTF-8."""
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def clear_scratch(folder: Path) -> None:
    """Delete the scratch files that killed processes left in `folder`."""
    for path in folder.glob(".*.msnet-*.partial*"):
        match = _SCRATCH.fullmatch(path.name)
        if match and not _is_running(int(match[1])):
            with suppress(OSError):
                path.unlink()


class OutputFolder:
    """A folder that we share with the user, and a hidden record of what we wrote there. Thread-safe.

    Call `claim` before the work and `writing` for each file. `model` is the fingerprint of the model that
    makes the outputs: give it where two models' outputs must not mix.
    """

    def __init__(self, folder: Path, *, overwrite: bool = False, model: str | None = None) -> None:
        self.folder = folder
        self._record_file = folder / RECORD
        self._overwrite = overwrite
        self._model = model
        self._root = os.path.realpath(folder)
        self._lock = threading.Lock()
        self._real_folders: dict[str, str] = {}
        self._digests: dict[str, tuple[tuple[int, ...], str]] = {}
        self._entries: dict[str, dict[str, Entry]] = {}  # by full path, then by digest
        for name in (_FIRST_RECORD, RECORD):
            if (folder / name).is_file():
                self._read(folder / name)

    def __bool__(self) -> bool:
        """Whether anything was ever written here."""
        return bool(self._entries)

    def paths(self) -> list[Path]:
        """The full path of every file that was ever written."""
        return [Path(where) for where in self._entries]

    def knows(self, path: Path) -> bool:
        """Whether a file of this name was ever written."""
        return self._locate(path) in self._entries

    def find(self, path: Path) -> Entry | None:
        """The facts recorded with `path`, if it is there just as it was written."""
        return self._find(self._locate(path))

    def claim(self, outputs: Mapping[Path, Path | None], *, inputs: Iterable[Path] = ()) -> None:
        """Raise OverwriteError, with nothing touched, unless all `outputs` may be written.

        `outputs` maps each file to the input that it is made from, or to None. Those inputs and `inputs` are
        never replaced. Once all is allowed, another model's outputs and old scratch files are deleted.
        """
        sources = {self._locate(source) for source in outputs.values() if source}
        needed = sources | {self._locate(path) for path in inputs}
        needed |= {os.path.realpath(path) for path in needed if Path(path).is_symlink()}
        refusals = []
        for path, source in outputs.items():
            if self._locate(path) in needed:
                raise OverwriteError(f"{path} is an input, so it is not overwritten. Write somewhere else.")
            refusal = self._refusal(path, source)
            if refusal:
                refusals.append(refusal)
        if refusals:
            more = f" The same goes for {len(refusals) - 1} more file(s)." if len(refusals) > 1 else ""
            raise OverwriteError(f"{refusals[0]}{more} Nothing was written. {_FIX}")

        for where in self._outdated(sources):
            if where not in needed:
                Path(where).unlink()
        for folder in {path.parent for path in outputs}:
            clear_scratch(folder)

    @contextmanager
    def writing(
        self, path: Path, source: Path | None = None, facts: Mapping[str, Any] | None = None
    ) -> Iterator[Path]:
        """Yield a scratch path. When the block ends it is recorded, with `facts`, and only then renamed."""
        if not os.path.isdir(os.path.dirname(path)):  # noqa: PTH112, PTH120 (this runs for every file)
            path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, durable=False) as scratch:
            yield scratch
            refusal = self._refusal(path, source)  # the user may have saved it while we worked
            if refusal:
                raise OverwriteError(f"{refusal} {_FIX}")
            where = self._locate(path)
            entry = {**(facts or {}), "file": self._name(where), "sha256": _sha256(scratch)}
            if self._model:
                entry["model"] = self._model
            if source:
                entry["source"] = self._locate(source)
                entry["folder"] = self._root
            self._record(where, entry)

    def remove(self, path: Path) -> None:
        """Delete `path` if it is ours and unchanged."""
        if self.find(path):
            path.unlink()

    def _refusal(self, path: Path, source: Path | None) -> str | None:
        """Why `path` may not be replaced."""
        if not path.exists():
            return None
        if not path.is_file():
            raise OverwriteError(f"{path} is not a file, so it is not replaced. Give another name.")
        if self._overwrite or path.stat().st_size == 0:  # a power cut can leave an empty file
            return None
        if not self.knows(path):
            return f"{path} is already there, and MSNet has no record of writing it."
        entry = self.find(path)
        if entry is None:
            return f"{path} was changed after MSNet wrote it."
        if source and "source" in entry and self._locate(source) not in self._sources(entry):
            return f"{path} was made from {entry['source']}, and would be replaced by that of {source}."
        return None

    def _outdated(self, sources: set[str]) -> list[str]:
        """Other models' unchanged outputs. Those that do not come from `sources` need `overwrite`."""
        if self._model is None:
            return []
        outdated = []
        for where, versions in self._entries.items():
            models = {entry.get("model", self._model) for entry in versions.values()}
            if models == {self._model} or not Path(where).is_relative_to(self._root):
                continue
            entry = self._find(where)
            if entry is None or entry.get("model", self._model) == self._model:
                continue
            if "source" in entry and not self._overwrite and sources.isdisjoint(self._sources(entry)):
                raise OverwriteError(
                    f"{self.folder} holds another model's outputs, such as {entry['file']}. Nothing was "
                    "written. Choose another folder, or pass --overwrite to delete them."
                )
            outdated.append(where)
        return outdated

    def _sources(self, entry: Entry) -> set[str]:
        """Where the entry's input was, and where it is now if it has moved together with this folder."""
        source = entry["source"]
        sources = {source}
        if entry["folder"] != self._root:
            with suppress(ValueError):  # on another Windows drive
                sources.add(self._locate(Path(self._root, os.path.relpath(source, entry["folder"]))))
        return sources

    def _find(self, where: str) -> Entry | None:
        if where not in self._entries or not Path(where).is_file():
            return None
        status = Path(where).stat()
        stamp = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        if where not in self._digests or self._digests[where][0] != stamp:
            self._digests[where] = (stamp, _sha256(Path(where)))
        return self._entries[where].get(self._digests[where][1])

    def _read(self, record: Path) -> None:
        for line in record.read_bytes().splitlines():
            with suppress(ValueError, KeyError, TypeError):  # a line cut short by a crash
                entry = json.loads(line)
                where = self._locate(Path(self._root, entry["file"]))
                self._entries.setdefault(where, {})[entry["sha256"]] = entry

    def _record(self, where: str, entry: Entry) -> None:
        line = b"\n" + json.dumps(entry).encode("ascii")
        with self._lock:
            self._digests.pop(where, None)
            versions = self._entries.setdefault(where, {})
            if versions.get(entry["sha256"]) == entry:
                return
            try:
                _append(self._record_file, line)
            except FileNotFoundError:
                self.folder.mkdir(parents=True, exist_ok=True)
                _append(self._record_file, line)
            versions[entry["sha256"]] = entry

    def _locate(self, path: Path) -> str:
        """The full path, through linked folders. A linked file keeps its own name."""
        folder, name = os.path.split(path)
        if folder not in self._real_folders:
            self._real_folders[folder] = os.path.realpath(folder)
        return os.path.join(self._real_folders[folder], name)  # noqa: PTH118 (several times quicker)

    def _name(self, where: str) -> str:
        return Path(where.removeprefix(self._root + os.sep)).as_posix()


def claim_file(path: Path, *, overwrite: bool = False, inputs: Iterable[Path] = ()) -> None:
    """Raise OverwriteError now, before the work, if `writing_file` would refuse `path`."""
    OutputFolder(path.parent, overwrite=overwrite).claim({path: None}, inputs=inputs)


@contextmanager
def writing_file(path: Path, *, overwrite: bool = False) -> Iterator[Path]:
    """Yield a scratch path for one file whose name the user chose."""
    folder = OutputFolder(path.parent, overwrite=overwrite)
    folder.claim({path: None})
    with folder.writing(path) as scratch:
        yield scratch


def _append(path: Path, data: bytes) -> None:
    """In three system calls where `open` takes six, since every writing thread waits for them."""
    file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o666)
    try:
        while data:
            data = data[os.write(file, data) :]
    finally:
        os.close(file)


def _sha256(path: Path) -> str:
    with path.open("rb", buffering=0) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_running(process: int) -> bool:
    if os.name != "posix":  # Windows refuses to delete a file that is open
        return False
    try:
        os.kill(process, 0)
    except OSError as error:
        return error.errno == errno.EPERM
    return True
