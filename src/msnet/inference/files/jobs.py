"""Giving each image's outputs names of their own."""

import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msnet.errors import DataError, SettingsError
from msnet.images import TIFF_SUFFIXES
from msnet.inference.files.finding import find_images


class Job(NamedTuple):
    """An image, and where its outputs go if they are asked for."""

    image: Path
    mask: Path
    overlay: Path
    confidence: Path

    @classmethod
    def with_mask(cls, image: Path, mask: Path) -> "Job":
        """The other outputs are named after the mask."""
        _, overlay, confidence = _output_names(mask.stem, mask.suffix)
        return cls(image, mask, mask.with_name(overlay), mask.with_name(confidence))

    @property
    def outputs(self) -> tuple[Path, ...]:
        return self[1:]


def plan_jobs(inputs: Sequence[Path], out: Path) -> list[Job]:
    """One job per image in `inputs`, which are files or folders. Subfolders are kept under `out`."""
    if out.exists() and not out.is_dir():
        raise SettingsError(f"The masks go into a folder, and {out} is a file.")
    names = _names_under_out(inputs)
    wanted: Counter[str] = Counter()
    for name in names.values():
        stem, suffix = os.path.splitext(name)  # noqa: PTH122 (strings are ten times as quick as paths)
        wanted.update(map(_comparable, _output_names(stem, suffix)))

    jobs = []
    taken: set[str] = set()
    for image, name in names.items():
        stem, suffix = os.path.splitext(name)  # noqa: PTH122
        if wanted[_comparable(_output_names(stem, suffix)[0])] > 1:
            stem = name  # a.jpg beside a.png: both keep their suffix, so neither mask passes for the other's
        outputs, number = _output_names(stem, suffix), 1
        while not taken.isdisjoint(map(_comparable, outputs)):
            number += 1
            outputs = _output_names(f"{stem}-{number}", suffix)
        taken.update(map(_comparable, outputs))
        jobs.append(Job(image, *map(out.joinpath, outputs)))
    return jobs


def _names_under_out(inputs: Sequence[Path]) -> dict[Path, str]:
    """Each image once, with its path from the folder that was given."""
    names: dict[Path, str] = {}
    full_paths: dict[str, Path] = {}
    for given in inputs:
        if not given.exists():
            raise DataError(f"{given} does not exist. Give image files, or folders of them.")
        root, images = given.parent, [given]
        if given.is_dir():
            root, images = given, find_images(given)
        for image in images:
            full_path = os.path.abspath(image)  # noqa: PTH100 (resolving links would change the names)
            if full_path not in full_paths:
                full_paths[full_path] = image
                names[image] = "/".join(image.parts[len(root.parts) :])
    if not names:
        raise DataError(f"There is no JPEG, PNG, TIFF, BMP or WebP image in {', '.join(map(str, inputs))}.")

    if len(set(names.values())) < len(names):  # monday/1.jpg and tuesday/1.jpg: keep what tells them apart
        parts = [Path(full_path).parts for full_path in full_paths]
        shared = max(len(os.path.commonprefix(parts)), 1)  # noqa: RUF071 (whole parts)
        for image, own in zip(full_paths.values(), parts, strict=True):
            names[image] = "/".join(own[shared:])
    return names


def _output_names(stem: str, suffix: str) -> tuple[str, str, str]:
    """The mask's, the overlay's and the confidence map's."""
    if suffix.lower() in TIFF_SUFFIXES:
        return f"{stem}.tif", f"{stem}_overlay.tif", f"{stem}_confidence.tif"
    return f"{stem}.png", f"{stem}_overlay.jpg", f"{stem}_confidence.png"


def _comparable(name: str) -> str:
    """A name as Windows and macOS compare it."""
    return unicodedata.normalize("NFC", name).casefold()
