"""Converted models, kept between runs of the program. A folder is named after all that it depends on."""

import contextlib
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from importlib.metadata import version
from pathlib import Path
from typing import Any

_RECIPE = 1  # raise it when a change to the models or to their conversion gives other graphs
_KEPT = 8  # models; the longest unused go first


def folder_for(facts: Any) -> Path:
    """Where the model that `facts` describe is kept, or would be."""
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path("~/.cache").expanduser())
    text = json.dumps([facts, _RECIPE, version("msnet"), version("openvino")], default=str)
    return home / "msnet" / "openvino" / hashlib.sha256(text.encode()).hexdigest()[:32]


def holds(folder: Path) -> bool:
    """Whether `folder` was filled. It then counts as just used."""
    with contextlib.suppress(OSError):
        os.utime(folder)
    return folder.is_dir()


@contextlib.contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """Yield an empty folder, which becomes `folder` if the block succeeds and no other process was quicker."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    kept = sorted(folder.parent.iterdir(), key=os.path.getmtime, reverse=True)
    for old in kept[_KEPT - 1 :]:
        shutil.rmtree(old, ignore_errors=True)
    scratch = Path(tempfile.mkdtemp(dir=folder.parent))
    try:
        yield scratch
        if not folder.is_dir():
            scratch.rename(folder)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
