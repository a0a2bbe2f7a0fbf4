"""What lies beside the model and stays with its owner: which images it saw, and the training log."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from msnet.errors import RunError
from msnet.files import write_text
from msnet.images import Window

SPLITS = "splits.json"
LOG = "metrics.jsonl"
SOURCE = "source.json"  # where the data lay, and its fingerprints
CRF_TUNING = "crf-tuning.jsonl"  # the last settings that tuning stored, to tell them from the user's own


class SeenImage(NamedTuple):
    """One image, or one block of a huge image. The digest finds it again after its folder has moved."""

    name: str
    digest: str
    window: Window | None = None


def read_splits(run: Path) -> dict[str, list[SeenImage]]:
    """The images of "train" and "val", "init" (an earlier run's), the CRF's "tuning" and the "threshold"."""
    path = Path(run) / SPLITS
    if not path.is_file():
        return {}
    try:
        return {
            split: [SeenImage(name, digest, window and Window(*window)) for name, digest, window in entries]
            for split, entries in json.loads(path.read_bytes()).items()
        }
    except (ValueError, TypeError, AttributeError, RecursionError) as error:
        raise RunError(f"{path} is damaged ({error}). Copy the run folder again.") from None


def write_split(run: Path, name: str, entries: Iterable[SeenImage]) -> None:
    splits = read_splits(run) | {name: list(entries)}
    write_text(Path(run) / SPLITS, json.dumps(splits) + "\n")


def read_log(run: Path) -> list[dict[str, Any]]:
    path = Path(run) / LOG
    if not path.is_file():
        return []
    # What follows the last newline is nothing, or a row that a crash cut short.
    *lines, _ = path.read_bytes().split(b"\n")
    try:
        return [dict(json.loads(line)) for line in lines if line.strip()]
    except (ValueError, TypeError, RecursionError) as error:
        raise RunError(
            f"{path} is damaged ({error}). Delete it: only the training curves are lost."
        ) from None
