"""Converted models, kept between runs of the program. A folder is named after all that it depends on."""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from msnet.errors import ExportError

_RECIPE = 3  # raise it when a change to the models or to their conversion gives other graphs
_KEPT = 8  # models; the longest unused go first
_CONTENTS = "contents.json"  # each file's size; none for a model that was refused


def home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser()) / "msnet" / "openvino"


def name_for(facts: Any) -> str:
    text = json.dumps([facts, _RECIPE, version("msnet"), version("openvino")], default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def is_missing(folder: Path) -> bool:
    """Whether `folder` has yet to be filled, or has lost something since."""
    return _contents(folder) is None


def is_ready(folder: Path) -> bool:
    """Whether `folder` holds a whole model. It then counts as just used."""
    with contextlib.suppress(OSError):
        os.utime(folder)
    return bool(_contents(folder))


def fill(folder: Path, write: Callable[[Path], None]) -> str | None:
    """Have `write` fill a scratch folder, which then becomes `folder`. Gives the reason if there is no model.

    An ExportError is remembered, so that a model which fails its check is tried only once.
    """
    refusal = None
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent, ignore_cleanup_errors=True) as scratch:
            filled = Path(scratch) / "model"
            filled.mkdir()
            try:
                write(filled)
            except ExportError as error:
                refusal = str(error)
                shutil.rmtree(filled)
                filled.mkdir()
            sizes = {path.name: path.stat().st_size for path in filled.iterdir()}
            (filled / _CONTENTS).write_text(json.dumps(sizes), encoding="utf-8")
            if is_missing(folder):  # another process may have been quicker
                shutil.rmtree(folder, ignore_errors=True)
                filled.rename(folder)
    except OSError as error:
        if is_missing(folder):
            return f"{home()} cannot be written ({error.strerror}). Set XDG_CACHE_HOME to a folder that can"
    return refusal


def forget_old() -> None:
    with contextlib.suppress(OSError):
        for old in sorted(home().iterdir(), key=os.path.getmtime)[:-_KEPT]:
            shutil.rmtree(old)


def _contents(folder: Path) -> list[str] | None:
    try:
        sizes = json.loads((folder / _CONTENTS).read_text(encoding="utf-8"))
        if all((folder / name).stat().st_size == size for name, size in sizes.items()):
            return list(sizes)
    except (OSError, ValueError):
        pass
    return None
