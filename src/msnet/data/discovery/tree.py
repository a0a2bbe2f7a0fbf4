"""The files of a data folder, listed once, and what every reader gives back."""

import mmap
import os
import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple, TypeVar

from msnet.data.classes.class_files import ClassList
from msnet.data.discovery.names import Meaning, Role, is_aside, letter_role, meaning, plural_meaning
from msnet.data.labels import LabelSource
from msnet.data.options import DataOptions
from msnet.data.problems import Findings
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


class Place(NamedTuple):
    """What a folder's path says."""

    role: Role | None
    split: str | None
    rest: tuple[str, ...]
    aside: bool


class Tree:
    """All files below `root`, less hidden ones and trained runs. --images and --masks narrow the views."""

    def __init__(self, root: Path, options: DataOptions) -> None:
        self.root = root
        self.options = options
        self.class_names: list[str] = []  # those of a class list or a model, where there is one
        self.files = list(walk(root))
        self._places: dict[Path, Place] = {}
        self._chosen: dict[Path, tuple[Role, tuple[str, ...]]] = {}  # folders that an option names
        self.chosen_images = self.choose(options.images, "image")
        self.chosen_masks = self.choose(options.masks, "mask")

    @cached_property
    def images(self) -> list[Path]:
        """The pictures that may be photos."""
        masks = set(self.chosen_masks or ())
        return [f for f in with_suffix(self.chosen_images or self.files, *PICTURE_SUFFIXES) if f not in masks]

    def photos_for(self, labels: Iterable[Path]) -> list[Path]:
        """The pictures that label files other than masks may belong to."""
        homes = {file.parent for file in labels}
        return [f for f in self.images if f.parent in homes or self.place(f.parent).role != "mask"]

    def labels(self, *suffixes: str) -> list[Path]:
        """The files of these types that may hold labels."""
        if self.chosen_masks:
            return with_suffix(self.chosen_masks, *suffixes)
        return [file for file, suffix in zip(self.files, self._suffixes, strict=True) if suffix in suffixes]

    @cached_property
    def _suffixes(self) -> list[str]:
        """Worked out once, since every reader asks."""
        return [file.suffix.lower() for file in self.files]

    @cached_property
    def folders(self) -> dict[Path, list[Path]]:
        return by_folder(self.files)

    def named(self, *names: str) -> list[Path]:
        """The files with one of these lower-case names, the shallowest first."""
        return sorted((f for f in self.files if f.name.lower() in names), key=lambda f: len(f.parts))

    def place(self, folder: Path) -> Place:
        if folder not in self._places:
            role, parts = self._chosen.get(folder) or (None, self._parts(folder))
            meanings = [self._meaning_below(parts[:at], part) for at, part in enumerate(parts)]
            splits = [m.split for m in meanings if m.split]
            self._places[folder] = Place(
                role or self._role(parts),
                splits[0] if splits else self._wrapper_split(folder),
                tuple(word for m in meanings for word in m.rest),
                role is None and any(map(is_aside, parts)),
            )
        return self._places[folder]

    def _meaning_below(self, above: tuple[str, ...], name: str) -> Meaning:
        """`tests` is a split where it lies beside another."""
        found = self._meaning(name)
        if not found.split and above in self._holding_splits and plural_meaning(name).split:
            return plural_meaning(name)
        return found

    @cached_property
    def _holding_splits(self) -> set[tuple[str, ...]]:
        """The folders in which some folder's name says a split."""
        holding = set()
        for parts in map(self._parts, self.folders):
            for at, part in enumerate(parts):
                if meaning(part).split:
                    holding.add(parts[:at])
        for _, parts in self._chosen.values():
            for at, part in enumerate(parts):
                if meaning(part).split:
                    holding.add(parts[:at])
        return holding

    def _meaning(self, name: str) -> Meaning:
        found = meaning(name)
        if self._has_x_and_y and not found.role and letter_role(name):
            return Meaning(letter_role(name), found.split, ())
        return found

    @cached_property
    def _has_x_and_y(self) -> bool:
        """Whether `x` and `y` are there, and no usual word says which are the masks."""
        names = {part for folder in self.folders for part in self._parts(folder)}
        if any(meaning(name).role == "mask" for name in names):
            return False
        return {"image", "mask"} <= set(map(letter_role, names))

    def _role(self, parts: tuple[str, ...]) -> Role | None:
        """By the deepest name with its opposite beside it (so `masks/frames` holds masks), or the deepest."""
        best, most_roles = None, 0
        for at, part in enumerate(parts):
            role = self._meaning(part).role
            roles_there = len(self._roles_in.get(parts[:at], ()))
            if role and roles_there >= most_roles:
                best, most_roles = role, roles_there
        return best

    @cached_property
    def _roles_in(self) -> dict[tuple[str, ...], set[Role]]:
        roles: dict[tuple[str, ...], set[Role]] = defaultdict(set)
        for parts in map(self._parts, self.folders):
            for at, part in enumerate(parts):
                if role := self._meaning(part).role:
                    roles[parts[:at]].add(role)
        return roles

    @cached_property
    def _top(self) -> Path:
        """The deepest folder that holds all pictures and their labels. Names above it say nothing."""
        folders = {file.parent for file in with_suffix(self.files, *PICTURE_SUFFIXES)}
        return Path(os.path.commonpath(folders)) if folders else self.root

    def _parts(self, folder: Path) -> tuple[str, ...]:
        top = next((top for top in (self._top, *self._top.parents) if folder.is_relative_to(top)), None)
        return folder.relative_to(top).parts if top else folder.parts[-2:]

    def _wrapper_split(self, folder: Path) -> str | None:
        """A split named above everything, as where `train/` is all there is."""
        parts = folder.relative_to(self.root).parts if folder.is_relative_to(self.root) else ()
        return next(
            (split for part in parts if (split := meaning(part).split) and self._top != self.root), None
        )

    def choose(self, choice: str | Path | None, role: Role) -> list[Path] | None:
        """The files that --images or --masks names: a path, or a pattern for any part of one."""
        if choice is None:
            return None
        here = [path for path in (self.root / choice, Path(choice).absolute()) if os.path.exists(path)]  # noqa: PTH110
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
        if not files and here:
            top = Path(os.path.normpath(here[0]))
            files = self.choose_folder(top, role) if top.is_dir() else [top]
        if not files:
            raise DataError(
                f"--{role}s {choice} matches no file. Give a folder in {self.root}, or a pattern."
            )
        return files

    def choice_for(self, wanted: Sequence[Path], others: Sequence[Path]) -> str:
        """For a message: what to give --masks so that it takes the files `wanted`, and none of `others`."""
        wanted_parts = [self._below_root(file) for file in dict.fromkeys(wanted)]
        other_parts = [self._below_root(file) for file in dict.fromkeys(others)]
        first = wanted_parts[0]
        names = [parts[-1] for parts in wanted_parts]
        ending = os.path.commonprefix([name[::-1] for name in names])[::-1]  # noqa: RUF071
        start = os.path.commonprefix(names)  # noqa: RUF071
        choices = list(first[:-1])
        choices += ["/".join(first[:depth]) for depth in range(2, len(first))]
        if len(wanted_parts) == 1:
            choices.insert(0, "/".join(first))
        choices += [f"*{ending}", f"{start}*{ending}", "/".join([*first[:-1], f"*{ending}"])]
        for choice in choices:
            pattern = Path(choice.casefold()).parts
            takes_all = all(_position(pattern, parts) is not None for parts in wanted_parts)
            if takes_all and all(_position(pattern, parts) is None for parts in other_parts):
                return shlex.quote(choice)
        return shlex.quote(choices[-1])

    def _below_root(self, file: Path) -> tuple[str, ...]:
        return file.relative_to(self.root).parts if file.is_relative_to(self.root) else file.parts

    def choose_folder(self, top: Path, role: Role, *split: str) -> list[Path]:
        """The files below `top`, whose own name and place then count for nothing."""
        files = list(walk(top))
        for folder in by_folder(files):
            self._chosen[folder] = role, (*split, *folder.relative_to(top).parts)
        return files

    def _name_folder(self, folder: Path, role: Role, above: tuple[str, ...], own: tuple[str, ...]) -> None:
        below = folder.relative_to(self.root).parts[len(above) + len(own) :]
        splits = tuple(split for part in own if (split := meaning(part).split))
        self._chosen[folder] = role, (*above, *splits, *below)


def _position(pattern: Sequence[str], parts: Sequence[str]) -> int | None:
    """Where in a path's `parts` the lower-case `pattern` first fits."""
    for at in range(len(parts) - len(pattern) + 1):
        if all(fnmatchcase(part.casefold(), wish) for part, wish in zip(parts[at:], pattern, strict=False)):
            return at
    return None


def walk(root: Path) -> Iterator[Path]:
    """Files in a fixed order. Links to folders are followed, except those that lead back up."""
    for folder, folders, names in os.walk(root, followlinks=True):
        here = Path(folder)
        if here != root and ("model.safetensors" in names or "pyvenv.cfg" in names or _loops(here, root)):
            folders.clear()
            continue
        folders[:] = sorted(f for f in folders if not f.startswith(".") and f.lower() not in _SKIPPED_FOLDERS)
        yield from (here / name for name in sorted(names) if not name.startswith((".", "~$")))


def _loops(folder: Path, root: Path) -> bool:
    above = (parent for parent in folder.parents if parent.is_relative_to(root))
    return folder.is_symlink() and any(p.resolve().is_relative_to(folder.resolve()) for p in above)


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
