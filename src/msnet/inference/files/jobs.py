"""Giving each image's outputs names of their own."""

import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from msnet.errors import DataError, SettingsError
from msnet.images import TIFF_SUFFIXES
from msnet.inference.files.finding import find_inputs
from msnet.inference.video.sources import VIDEO_SUFFIXES, camera_number, display_name, is_address, output_stem

_KEPT_ROWS = ".msnet-objects"  # so that an image which is skipped still has its rows


class Job(NamedTuple):
    """An image, and where its outputs go if they are asked for."""

    image: Path
    mask: Path
    overlay: Path
    confidence: Path
    shares_stem: bool = False  # as a.png does with a.tif

    @classmethod
    def with_mask(cls, image: Path, mask: Path) -> "Job":
        """The other outputs are named after the mask."""
        _, overlay, confidence = _output_names(mask.stem, mask.suffix)
        return cls(image, mask, mask.with_name(overlay), mask.with_name(confidence))

    def polygons(self, file_format: str) -> Path:
        stem = self.mask.name if self.shares_stem else self.mask.stem
        return self.mask.with_name(f"{stem}.{file_format}")

    @property
    def objects(self) -> Path:
        return self.mask.parent.joinpath(_KEPT_ROWS, f"{self.mask.name}.csv")

    @property
    def outputs(self) -> tuple[Path, ...]:
        return (
            self.mask,
            self.overlay,
            self.confidence,
            self.polygons("geojson"),
            self.polygons("gpkg"),
            self.objects,
        )


class VideoJob(NamedTuple):
    """A video file, a camera or a stream, and the folder for its frames' masks."""

    source: str  # it may hold a password, so show and store `name`
    folder: Path

    @property
    def name(self) -> str:
        return display_name(self.source)

    @property
    def is_live(self) -> bool:
        return is_address(self.source) or camera_number(self.source) is not None

    @property
    def path(self) -> Path:
        """What its outputs are recorded as made from."""
        return Path(self.name)

    @property
    def overlay(self) -> Path:
        return self.folder.with_name(f"{self.folder.name}_overlay.mp4")

    @property
    def frames(self) -> Path:
        return self.folder / _KEPT_ROWS / "frames.jsonl"

    @property
    def objects(self) -> Path:
        return self.folder / _KEPT_ROWS / "objects.csv"

    def frame(self, number: int) -> Job:
        return Job.with_mask(self.path, self.folder / f"{number:06d}.png")


def plan_jobs(inputs: Sequence[str | Path], out: Path) -> list[Job | VideoJob]:
    """One job for each image and video in `inputs`: files, folders, cameras' numbers and streams' addresses.

    Subfolders are kept under `out`.
    """
    if out.exists() and not out.is_dir():
        raise SettingsError(f"The masks go into a folder, and {out} is a file.")
    files: list[Path] = []
    videos: dict[str, str] = {}
    for given in map(str, inputs):
        if VideoJob(given, out).is_live:
            videos[given] = f"{output_stem(given)}.live"
        else:
            files.append(Path(given))
    images = {}
    for path, name in _names_under_out(files).items():
        if path.suffix.lower() in VIDEO_SUFFIXES:
            videos[str(path)] = name
        else:
            images[path] = name
    if not images and not videos:
        raise DataError(
            f"There is no JPEG, PNG, TIFF, BMP or WebP image, nor a video, in {', '.join(map(str, files))}."
        )
    return [*_image_jobs(images, out), *_video_jobs(videos, out)]


def _image_jobs(names: dict[Path, str], out: Path) -> list[Job]:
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
        mask, overlay, confidence = map(out.joinpath, outputs)
        twin = outputs[0][:-4] + (".png" if outputs[0].endswith(".tif") else ".tif")
        jobs.append(Job(image, mask, overlay, confidence, _comparable(twin) in wanted))
    return jobs


def _video_jobs(names: dict[str, str], out: Path) -> list[VideoJob]:
    jobs = []
    taken: set[str] = set()
    for source, name in names.items():
        stem = wanted = name.rpartition(".")[0]
        number = 1
        while _comparable(stem) in taken:
            number += 1
            stem = f"{wanted}-{number}"
        taken.add(_comparable(stem))
        jobs.append(VideoJob(source, out / stem))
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
            root, images = given, find_inputs(given)
        for image in images:
            full_path = os.path.abspath(image)  # noqa: PTH100 (resolving links would change the names)
            if full_path not in full_paths:
                full_paths[full_path] = image
                names[image] = "/".join(image.parts[len(root.parts) :])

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
