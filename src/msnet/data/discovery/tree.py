"""The files of a data folder, listed once, and what every reader gives back."""

import mmap
import os
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property, partial
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from msnet.data.classes.class_files import ClassList
from msnet.data.discovery.names import Role, meaning
from msnet.data.discovery.places import Place, Places
from msnet.data.labels import LabelSource
from msnet.data.options import DataOptions
from msnet.data.problems import Findings
from msnet.data.project.marker import PROJECT_FILE, is_project
from msnet.errors import DataError
from msnet.images import IMAGE_SUFFIXES

PICTURE_SUFFIXES = IMAGE_SUFFIXES | {".gif"}
_SKIPPED_FOLDERS = {"__macosx", "__pycache__", "@eadir", "$recycle.bin", "node_modules"}

Item = TypeVar("Item")


class Pair(NamedTuple):
    image: Path
    labels: LabelSource
    split: str | None


@dataclass
class Layout:
    """What a reader found."""

    name: str
    pairs: list[Pair] = field(default_factory=list)
    classes: ClassList | None = None  # where the format has its own list
    usual_classes: ClassList | None = None  # where the folder has no class file either
    unlabelled: list[tuple[Path, str | None]] = field(default_factory=list)  # photos, with their split
    unlabelled_are: str | None = None  # "background" or "skip", where the format says so
    undrawn_are: Literal["ignore"] | None = None  # pixels outside every shape, where the labels say so
    findings: Findings = field(default_factory=Findings)

    @property
    def images(self) -> list[Path]:
        """Those of the pairs."""
        return [pair.image for pair in self.pairs]

    @property
    def label_files(self) -> list[Path]:
        return [pair.labels.path for pair in self.pairs]

    @property
    def splits(self) -> set[str | None]:
        """Those that have a pair; None stands for pairs in no split."""
        return {pair.split for pair in self.pairs}

    @property
    def unlabelled_photos(self) -> list[Path]:
        return [photo for photo, _ in self.unlabelled]


class Tree:
    """All files below `root`, less hidden ones, runs and projects. --images and --masks narrow the views."""

    def __init__(self, root: Path, options: DataOptions) -> None:
        self.root = root
        self.options = options
        self.class_names: list[str] = []  # those of a class list or a model, where there is one
        self.files = list(walk(root))
        self._suffixes = [file.suffix.lower() for file in self.files]  # once, since every reader asks
        self.folders = by_folder(self.files)
        with_pictures = []
        for folder, files in self.folders.items():
            if any(map(_is_picture, files)):
                with_pictures.append(folder)
        self._places = Places(root, self.folders, with_pictures)
        self.chosen_images = self.choose(options.images, "image")
        self.chosen_masks = self.choose(options.masks, "mask")

    @cached_property
    def images(self) -> list[Path]:
        """The pictures that may be photos."""
        masks = set(self.chosen_masks or ())
        pictures = with_suffix(self.chosen_images or self.files, *PICTURE_SUFFIXES)
        return [file for file in pictures if file not in masks]

    def photos_for(self, labels: Iterable[Path]) -> list[Path]:
        """The pictures that label files other than masks may belong to."""
        homes = {file.parent for file in labels}
        photos = []
        for file in self.images:
            if file.parent in homes or self.place(file.parent).role != "mask":
                photos.append(file)
        return photos

    def labels(self, *suffixes: str) -> list[Path]:
        """The files of these types that may hold labels."""
        if self.chosen_masks:
            return with_suffix(self.chosen_masks, *suffixes)
        files = []
        for file, suffix in zip(self.files, self._suffixes, strict=True):
            if suffix in suffixes:
                files.append(file)
        return files

    def named(self, *names: str) -> list[Path]:
        """The files with one of these lower-case names, the shallowest first."""
        files = [file for file in self.files if file.name.lower() in names]
        return sorted(files, key=lambda file: len(file.parts))

    def place(self, folder: Path) -> Place:
        return self._places.of(folder)

    def choose(self, choice: str | Path | None, role: Role) -> list[Path] | None:
        """The files that --images or --masks names: a path, or a pattern for any part of one."""
        if choice is None:
            return None
        pattern = Path(str(choice).casefold()).parts
        files = []
        for file in self.files:
            parts = file.relative_to(self.root).parts
            at = _position(pattern, parts)
            if at is None:
                continue
            files.append(file)
            if at + len(pattern) < len(parts):
                self._name_folder(file.parent, role, parts[:at], parts[at : at + len(pattern)])
        files = files or self._choose_path(choice, role)
        if not files:
            raise DataError(
                f"--{role}s {choice} matches no file. Give a folder in {self.root}, or a pattern."
            )
        return files

    def _choose_path(self, choice: str | Path, role: Role) -> list[Path]:
        """The files at a path that starts at the root, or else at the working folder."""
        for path in (self.root / choice, Path(choice).absolute()):
            if os.path.exists(path):  # noqa: PTH110
                top = Path(os.path.normpath(path))
                return self.choose_folder(top, role) if top.is_dir() else [top]
        return []

    def choice_for(self, wanted: Sequence[Path], others: Sequence[Path]) -> str:
        """For a message: what to give --masks so that it takes the files `wanted`, and none of `others`."""
        wanted_parts = list(map(self._below_root, dict.fromkeys(wanted)))
        other_parts = list(map(self._below_root, dict.fromkeys(others)))
        choices = _patterns_for(wanted_parts)
        for choice in choices:
            pattern = Path(choice.casefold()).parts
            fits = partial(_fits, pattern)
            if all(map(fits, wanted_parts)) and not any(map(fits, other_parts)):
                return shlex.quote(choice)
        return shlex.quote(choices[-1])

    def _below_root(self, file: Path) -> tuple[str, ...]:
        if file.is_relative_to(self.root):
            return file.relative_to(self.root).parts
        return file.parts

    def choose_folder(self, top: Path, role: Role, *split: str) -> list[Path]:
        """The files below `top`, whose own name and place then count for nothing."""
        files = list(walk(top))
        for folder in by_folder(files):
            self._places.choose(folder, role, (*split, *folder.relative_to(top).parts))
        return files

    def _name_folder(self, folder: Path, role: Role, above: tuple[str, ...], own: tuple[str, ...]) -> None:
        below = folder.relative_to(self.root).parts[len(above) + len(own) :]
        splits = []
        for part in own:
            split = meaning(part).split
            if split:
                splits.append(split)
        self._places.choose(folder, role, (*above, *splits, *below))


def _patterns_for(paths: Sequence[tuple[str, ...]]) -> list[str]:
    """What may name all these paths, the simplest first."""
    first = paths[0]
    folders = first[:-1]
    patterns = list(folders)
    if len(paths) == 1:
        patterns.insert(0, "/".join(first))
    for depth in range(2, len(first)):
        patterns.append("/".join(first[:depth]))
    names = [parts[-1] for parts in paths]
    backwards = [name[::-1] for name in names]
    start = os.path.commonprefix(names)  # noqa: RUF071
    ending = os.path.commonprefix(backwards)[::-1]  # noqa: RUF071
    return [*patterns, f"*{ending}", f"{start}*{ending}", "/".join([*folders, f"*{ending}"])]


def _fits(pattern: Sequence[str], parts: Sequence[str]) -> bool:
    return _position(pattern, parts) is not None


def _position(pattern: Sequence[str], parts: Sequence[str]) -> int | None:
    """Where in a path's `parts` the lower-case `pattern` first fits."""
    lowered = list(map(str.casefold, parts))
    for at in range(len(parts) - len(pattern) + 1):
        if all(map(fnmatchcase, lowered[at:], pattern)):
            return at
    return None


def walk(root: Path) -> Iterator[Path]:
    """Files in a fixed order. Links to folders are followed, except those that lead back up."""
    for folder, folders, names in os.walk(root, followlinks=True):
        here = Path(folder)
        if here != root and (_holds_no_data(here, names) or _loops(here, root)):
            folders.clear()
            continue
        folders[:] = sorted(filter(_may_hold_data, folders))
        for name in sorted(names):
            if not name.startswith((".", "~$")):
                yield here / name


def _holds_no_data(folder: Path, names: Sequence[str]) -> bool:
    if PROJECT_FILE in names and is_project(folder):
        return True
    return "model.safetensors" in names or "pyvenv.cfg" in names


def _may_hold_data(folder: str) -> bool:
    return not folder.startswith(".") and folder.lower() not in _SKIPPED_FOLDERS


def _loops(folder: Path, root: Path) -> bool:
    if not folder.is_symlink():
        return False
    target = folder.resolve()
    above = [parent for parent in folder.parents if parent.is_relative_to(root)]
    return any(parent.resolve().is_relative_to(target) for parent in above)


def _is_picture(file: Path) -> bool:
    return file.suffix.lower() in PICTURE_SUFFIXES


def mentions(file: Path, *texts: str) -> bool:
    """Whether a file holds all these texts: a quick way to tell what sort of JSON it is."""
    try:
        with file.open("rb") as opened, mmap.mmap(opened.fileno(), 0, access=mmap.ACCESS_READ) as content:
            return all(content.find(text.encode()) >= 0 for text in texts)
    except (OSError, ValueError):  # unreadable, or empty
        return False


def with_suffix(files: Iterable[Path], *suffixes: str) -> list[Path]:
    return [file for file in files if file.suffix.lower() in suffixes]


def by_folder(files: Iterable[Path]) -> dict[Path, list[Path]]:
    folders: dict[Path, list[Path]] = defaultdict(list)
    for file in files:
        folders[file.parent].append(file)
    return dict(folders)


def spread(items: Sequence[Item], most: int) -> Sequence[Item]:
    """At most `most` of `items`, evenly spaced."""
    count = min(most, len(items))
    return [items[at * len(items) // count] for at in range(count)]
