"""A class list, once it is read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from msnet.classes import Colour


@dataclass(frozen=True)
class ListedClass:
    """One line of a class list. Lines with one name are one class."""

    name: str
    value: int | None = None
    colour: Colour | None = None
    ignore: bool | None = None  # None: the name decides
    drawn_as: str | None = None  # the shapes' label, where the class has been renamed


@dataclass(frozen=True)
class ClassList:
    source: str  # for messages: a file, or a data set's name
    entries: tuple[ListedClass, ...]

    def numbered(self, first: int = 0) -> "ClassList":
        """A list without values, with each line's position as its value. LabelMe's `__ignore__` is 255."""
        if any(entry.value is not None for entry in self.entries):
            return self
        entries = []
        value = first
        for entry in self.entries:
            if entry.name == "__ignore__":
                entries.append(replace(entry, value=255))
            else:
                entries.append(replace(entry, value=value))
                value += 1
        return replace(self, entries=tuple(entries))


def checked(source: str, entries: Sequence[ListedClass]) -> ClassList:
    """Raises ValueError where the entries contradict each other."""
    if not entries:
        raise ValueError("it names no class. Give one name a line, or a CSV with the columns value and name")
    owners: dict[int | Colour, ListedClass] = {}
    bare_names = []
    for entry in entries:
        key = entry.colour if entry.value is None else entry.value
        if key is not None:
            owner = owners.setdefault(key, entry)
            if owner.name != entry.name:
                raise ValueError(f"{key} is both {owner.name!r} and {entry.name!r}. Remove one of them")
        elif entry.drawn_as is None:
            bare_names.append(entry.name)
    if bare_names and owners:
        raise ValueError(
            f"{bare_names[0]!r} has no value or colour, as the others have. Give it one, or remove it"
        )
    return ClassList(source, tuple(entries))
