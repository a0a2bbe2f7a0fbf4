"""What each folder's path says, given the folders around it: split, images or masks, or neither."""

import os
from collections import defaultdict
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msnet.data.discovery.names import Meaning, Role, is_aside, letter_role, meaning, plural_meaning

Parts = tuple[str, ...]  # the names in a path


class Place(NamedTuple):
    """What a folder's path says."""

    role: Role | None
    split: str | None
    rest: tuple[str, ...]
    aside: bool


class Places:
    """The places of the `folders` below `root`, some of which hold pictures."""

    def __init__(self, root: Path, folders: Collection[Path], with_pictures: Collection[Path]) -> None:
        self._root = root
        self._folders = folders
        self._top = root  # the deepest folder that holds all pictures. Names above it say nothing
        if with_pictures:
            self._top = Path(os.path.commonpath(list(with_pictures)))
        self._known: dict[Path, Place] = {}
        self._chosen: dict[Path, tuple[Role, Parts]] = {}

    def choose(self, folder: Path, role: Role, parts: Parts) -> None:
        """Give a folder the role that an option names, and read `parts` in place of its path."""
        self._chosen[folder] = role, parts

    def of(self, folder: Path) -> Place:
        if folder not in self._known:
            self._known[folder] = self._work_out(folder)
        return self._known[folder]

    def _work_out(self, folder: Path) -> Place:
        role: Role | None
        if folder in self._chosen:
            role, parts = self._chosen[folder]
            aside = False
        else:
            parts = self._parts(folder)
            role = self._role(parts)
            aside = any(map(is_aside, parts))
        split = None
        rest: tuple[str, ...] = ()
        for at, part in enumerate(parts):
            found = self._meaning_below(parts[:at], part)
            split = split or found.split
            rest += found.rest
        return Place(role, split or self._wrapper_split(folder), rest, aside)

    def _meaning_below(self, above: Parts, name: str) -> Meaning:
        """`tests` is a split where it lies beside another."""
        found = self._meaning(name)
        if not found.split and above in self._holding_splits and plural_meaning(name).split:
            return plural_meaning(name)
        return found

    @cached_property
    def _holding_splits(self) -> set[Parts]:
        """The folders in which some folder's name says a split."""
        chosen = [parts for _, parts in self._chosen.values()]
        holding = set()
        for parts in self._all_parts + chosen:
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
        names = set[str]().union(*self._all_parts)
        if any(meaning(name).role == "mask" for name in names):
            return False
        return {"image", "mask"} <= set(map(letter_role, names))

    def _role(self, parts: Parts) -> Role | None:
        """By the deepest name with its opposite beside it (so `masks/frames` holds masks), or the deepest."""
        best, most_roles = None, 0
        for at, part in enumerate(parts):
            role = self._meaning(part).role
            roles_there = len(self._roles_in.get(parts[:at], ()))
            if role and roles_there >= most_roles:
                best, most_roles = role, roles_there
        return best

    @cached_property
    def _roles_in(self) -> dict[Parts, set[Role]]:
        roles: dict[Parts, set[Role]] = defaultdict(set)
        for parts in self._all_parts:
            for at, part in enumerate(parts):
                role = self._meaning(part).role
                if role:
                    roles[parts[:at]].add(role)
        return roles

    @cached_property
    def _all_parts(self) -> list[Parts]:
        return list(map(self._parts, self._folders))

    def _parts(self, folder: Path) -> Parts:
        for top in (self._top, *self._top.parents):
            if folder.is_relative_to(top):
                return folder.relative_to(top).parts
        return folder.parts[-2:]

    def _wrapper_split(self, folder: Path) -> str | None:
        """A split named above everything, as where `train/` is all there is."""
        if self._top == self._root or not folder.is_relative_to(self._root):
            return None
        for part in folder.relative_to(self._root).parts:
            if meaning(part).split:
                return meaning(part).split
        return None
