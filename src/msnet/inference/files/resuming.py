"""What is in the output folder already: what is finished, what the user has corrected, and what is stale."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msnet.errors import DataError
from msnet.files import OutputFolder
from msnet.progress import note

if TYPE_CHECKING:
    from msnet.inference.files.jobs import Job


def recorded(path: Path, out: OutputFolder) -> dict[str, Any]:
    """The facts last written with `path`, whether or not it has changed since."""
    versions = out._entries.get(out._locate(path), {})
    return next(reversed(versions.values()), {})


def job_key(source: Path, recipe: str) -> str:
    """Changes with the image, and with `recipe`: the model and every option that could change a mask."""
    status = source.stat()
    stamp = [recipe, os.path.abspath(source), status.st_size, status.st_mtime_ns]  # noqa: PTH100
    return hashlib.sha256(ascii(stamp).encode()).hexdigest()[:24]


def corrected_files(paths: Sequence[Path], out: OutputFolder) -> list[Path]:
    """Those that we wrote and the user has changed since, perhaps to use them as labels."""
    corrected = []
    for path in paths:
        if out.knows(path) and not out.find(path) and path.is_file() and path.stat().st_size:
            corrected.append(path)
    return corrected


def finished_facts(
    paths: Sequence[Path], corrected: Sequence[Path], key: str, out: OutputFolder
) -> dict[str, Any] | None:
    """The facts of the first of a job's `paths`, if all were made under `key`. Else None: predict anew.

    Raises DataError where that would replace a `corrected` file.
    """
    entries = []
    for path in paths:
        entry = recorded(path, out) if path in corrected else out.find(path)
        if entry and entry.get("key") == key and all(each.exists() for each in _sidecars(path, entry)):
            entries.append(entry)
    if len(entries) == len(paths):
        return entries[0]
    if corrected:
        raise DataError(
            f"{corrected[0]} was changed after it was predicted, so it is kept. "
            "To predict it anew, move it or pass --overwrite."
        )
    return None


def remove_stale_outputs(job: "Job", key: str, out: OutputFolder) -> None:
    """Delete the job's unchanged files from another image or other options, also those not asked for now."""
    for path in job.outputs:
        entry = out.find(path)
        if entry and entry.get("key", key) != key:
            for each in (path, *_sidecars(path, entry)):
                out.remove(each)


def remove_stale_tables(replaced: Mapping[Path, str], rewritten: Sequence[Path], out: OutputFolder) -> None:
    """Delete the tables in `out` that may describe a mask that is about to change, and name those outside.

    `replaced` gives each mask's new key. Under its old one, it comes out the same.
    """
    if not any(
        out.knows(path) and (out.find(path) or {}).get("key") != key for path, key in replaced.items()
    ):
        return
    folder, coming = out.folder.resolve(), {path.resolve() for path in rewritten}
    for path in out.paths():
        if "table" not in recorded(path, out) or not out.find(path):
            continue
        if path.is_relative_to(folder):
            out.remove(path)
        elif path not in coming:
            note(f"{path} describes the earlier masks in {out.folder}, not the ones that are written now.")


def _sidecars(path: Path, entry: dict[str, Any]) -> list[Path]:
    return [path.with_name(name) for name in entry.get("sidecars", [])]
