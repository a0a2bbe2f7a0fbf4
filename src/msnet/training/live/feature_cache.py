"""Tensors on disk, within a limit. Whatever goes wrong here costs time, and nothing else."""

import hashlib
import os
import re
import shutil
import threading
from contextlib import suppress
from pathlib import Path

import torch
from torch import Tensor

from msnet.errors import RunError
from msnet.files import clear_scratch
from msnet.store import read_tensors, write_tensors

_NAME = re.compile(r"[0-9a-f]{32}\.safetensors")
_BLOCK = 4096  # the least that a file takes
_KEPT_FREE = 256 * 2**20  # the last of a disk is for the user's labels


class FeatureCache:
    """Lists of tensors by key, in `folder`. The least recently used go first. Thread-safe."""

    def __init__(self, folder: Path | None, most_bytes: int) -> None:
        self._folder, self._most_bytes = folder, most_bytes
        self._lock = threading.Lock()
        self._sizes: dict[Path, int] = {}  # oldest first
        self._total = 0
        if folder is None:
            return
        found = []
        with suppress(OSError):
            clear_scratch(folder)
            for entry in os.scandir(folder):
                if _NAME.fullmatch(entry.name):
                    found.append((entry.stat().st_mtime_ns, Path(entry.path), entry.stat().st_size))
        for _, path, size in sorted(found):
            self._count(path, size)

    def get(self, key: str) -> list[Tensor] | None:
        if self._folder is None:
            return None
        path = _path(self._folder, key)
        try:
            tensors, metadata = read_tensors(path)
            os.utime(path)
            self._count(path, path.stat().st_size)
        except (OSError, RunError):
            return None
        if metadata.get("key") != key or "checksum" not in metadata:
            return None
        return [tensors[name] for name in sorted(tensors)]

    def put(self, key: str, tensors: list[Tensor]) -> None:
        if self._folder is None:
            return
        path = _path(self._folder, key)
        named = {f"{number:03}": tensor for number, tensor in enumerate(tensors)}
        with suppress(OSError, RunError):
            self._folder.mkdir(parents=True, exist_ok=True)
            if shutil.disk_usage(self._folder).free > _KEPT_FREE:
                write_tensors(path, named, {"key": key})
                self._count(path, path.stat().st_size)

    def _count(self, path: Path, size: int) -> None:
        """Note `path` as the newest file, and delete the oldest until all fit."""
        with self._lock:
            self._total -= self._sizes.pop(path, 0)
            self._sizes[path] = -(-size // _BLOCK) * _BLOCK
            self._total += self._sizes[path]
            while self._total > self._most_bytes:
                oldest = next(iter(self._sizes))
                self._total -= self._sizes.pop(oldest)
                with suppress(OSError):
                    oldest.unlink()


def key_of(facts: object, *tensors: Tensor) -> str:
    """A key that changes with the text of `facts`, and with any value of `tensors`."""
    digest = hashlib.sha256(ascii(facts).encode())
    for tensor in tensors:
        digest.update(str(tensor.shape).encode())
        digest.update(tensor.detach().cpu().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()[:32]


def _path(folder: Path, key: str) -> Path:
    return folder / f"{key}.safetensors"
