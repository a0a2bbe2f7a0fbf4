"""A project's classes, as classes.csv holds them.

A value stays in the masks for good. Lines with one name are one class, and a line that is ignored is a deleted
one, as in any class file. So merging and deleting change no mask, and can be taken back.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from msnet.classes import ClassTable, Colour, default_colour, fold
from msnet.data.classes.class_files import ListedClass, class_list_csv, read_class_file
from msnet.data.classes.keys import is_void
from msnet.errors import DataError

CLASS_FILE = "classes.csv"
UNLABELLED = 255


class ClassLine(NamedTuple):
    value: int
    name: str
    colour: Colour
    deleted: bool = False
    drawn_as: str | None = None  # its own name, where it was merged into the class `name`


@dataclass(frozen=True)
class ClassSet:
    lines: tuple[ClassLine, ...] = ()

    @classmethod
    def read(cls, path: Path) -> Self:
        lines: dict[int, ClassLine] = {}
        for entry in read_class_file(path).entries:
            if entry.value == UNLABELLED and (entry.ignore or is_void(entry.name)):
                continue
            if entry.value is None or not 0 <= entry.value < UNLABELLED:
                raise DataError(
                    f"In {path}, {entry.name!r} needs a value from 0 to {UNLABELLED - 1}: the number that stands "
                    "for it in the masks. Put that in a column headed 'value'."
                )
            colour = entry.colour or default_colour(entry.value)
            lines[entry.value] = ClassLine(
                entry.value, entry.name, colour, bool(entry.ignore), entry.drawn_as
            )
        classes = cls(tuple(lines.values()))
        # A merged class to which the user has given a name of its own is merged no more.
        return classes.with_lines(line._replace(drawn_as=None) for line in classes.live)

    def entries(self) -> tuple[ListedClass, ...]:
        entries = []
        for line in self.lines:
            entries.append(ListedClass(line.name, line.value, line.colour, line.deleted, line.drawn_as))
        return tuple(entries)

    def to_bytes(self) -> bytes:
        return class_list_csv(self.entries())

    @cached_property
    def by_value(self) -> dict[int, ClassLine]:
        return {line.value: line for line in self.lines}

    @cached_property
    def by_name(self) -> dict[str, ClassLine]:
        """The line that stands for each class, by its folded name."""
        classes: dict[str, ClassLine] = {}
        for line in sorted(self.lines, key=lambda line: line.drawn_as is not None):
            if not line.deleted:
                classes.setdefault(fold(line.name), line)
        return classes

    @cached_property
    def live(self) -> tuple[ClassLine, ...]:
        """The classes, in the file's order."""
        return tuple(line for line in self.lines if self.lookup[line.value] == line.value)

    @cached_property
    def lookup(self) -> NDArray[np.uint8]:
        """(256,): the class that each value in a mask belongs to now, or UNLABELLED."""
        lookup = np.full(256, UNLABELLED, np.uint8)
        for line in self.lines:
            if not line.deleted:
                lookup[line.value] = self.by_name[fold(line.name)].value
        return lookup

    def members(self, value: int) -> list[ClassLine]:
        """The line of a class, and the lines that were merged into it."""
        return [line for line in self.lines if self.lookup[line.value] == value]

    def with_lines(self, changed: Iterable[ClassLine]) -> Self:
        """Each of `changed` takes the place of the line with its value, or else goes to the end."""
        lines = dict(self.by_value)
        for line in changed:
            lines[line.value] = line
        return replace(self, lines=tuple(lines.values()))

    def value_named(self, name: str, value: int | None, names: Mapping[int, Sequence[str]]) -> int | None:
        """The value that has or had this name; `value` itself, if it is one of them. `names` are the past ones."""
        wanted = fold(name)
        found = []
        if wanted in self.by_name:
            found.append(self.by_name[wanted].value)
        for line in self.lines:
            known = [line.drawn_as or line.name, *names.get(line.value, ())]
            if wanted in map(fold, known):
                found.append(line.value)
        if value in found:
            return value
        return next(iter(found), None)

    def values_of_rows(self, table: ClassTable, names: Mapping[int, Sequence[str]]) -> list[int | None]:
        """The line that each of a model's classes began as."""
        values = []
        for name, value in zip(table.names, table.values, strict=True):
            values.append(self.value_named(name, value, names))
        return values
