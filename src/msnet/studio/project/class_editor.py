"""Changing a project's classes. Each change is one replacement of classes.csv, and touches no mask."""

import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from msnet.classes import Colour, default_colour, fold, parse_colour, to_hex
from msnet.data.classes.class_files import clean_name
from msnet.data.classes.keys import is_background
from msnet.data.project.brought import Definitions, free_value
from msnet.data.project.class_set import CLASS_FILE, UNLABELLED, ClassLine, ClassSet
from msnet.data.project.marker import PROJECT_FILE
from msnet.data.project.project_file import ProjectError, ProjectFile
from msnet.errors import DataError
from msnet.studio.project.durable import Clock, save_together, stamp_of
from msnet.studio.project.edits import EditError

LONGEST_NAME = 100


class LabelClass(NamedTuple):
    value: int
    name: str
    colour: str  # such as "#33aa55"

    @classmethod
    def of(cls, line: ClassLine) -> "LabelClass":
        return cls(line.value, line.drawn_as or line.name, to_hex(line.colour))


class ClassEditor:
    """Holds project.json and classes.csv. The user may edit the second at any time, and that is never undone."""

    def __init__(self, folder: Path, file: ProjectFile) -> None:
        self._folder = folder
        self.closed = threading.Event()
        self.clock = Clock()  # the masks' too, so that a change of classes is newer than any of them
        self._path = folder / CLASS_FILE
        self._lock = threading.RLock()
        self._stamp = stamp_of(self._path)
        self.definitions = Definitions(file, ClassSet.read(self._path) if self._stamp else ClassSet())
        self.problem: str | None = None  # why the class file, as the user last saved it, cannot be read
        self.revision = 0  # of the last change in what the masks mean

    def close(self) -> None:
        with self._lock:
            self.closed.set()

    def require_open(self) -> None:
        if self.closed.is_set():
            raise ProjectError(
                f"{self._folder} has been closed, so nothing was saved. Start `msnet label` again."
            )

    def current(self) -> Definitions:
        """After a look at whether the class file has changed."""
        with self._lock:
            stamp = stamp_of(self._path)
            if stamp != self._stamp:
                self._stamp, self.problem = stamp, None
                try:
                    if (
                        stamp
                    ):  # or else an editor is just saving it; if it stays away, the next change writes it
                        self._take(self.definitions.with_classes(ClassSet.read(self._path)))
                except DataError as error:
                    self.problem = str(error)
            return self.definitions

    @contextmanager
    def changing(self) -> Iterator[Definitions]:
        """The definitions, which nobody else changes until the block ends."""
        with self._lock:
            self.require_open()
            definitions = self.current()
            if self.problem:
                raise EditError(self.problem)
            yield definitions

    def save(self, definitions: Definitions) -> None:
        """Call this inside `changing`."""
        files: dict[Path, bytes] = {}
        if definitions.classes.lines and (definitions.classes != self.definitions.classes or not self._stamp):
            files[self._path] = definitions.classes.to_bytes()
        files[self._folder / PROJECT_FILE] = definitions.file.to_bytes()
        save_together(files)
        if self._path in files:
            self._stamp = stamp_of(self._path)
        self._take(definitions)

    def add(self, name: str, colour: str | None) -> LabelClass:
        with self.changing() as definitions:
            name = _checked_name(name, definitions.classes, None)
            value = _new_value(definitions, name)
            line = ClassLine(value, name, _checked_colour(colour) or _new_colour(definitions.classes))
            self._save_lines([line])
            return LabelClass.of(line)

    def change(self, value: int, name: str | None, colour: str | None) -> LabelClass:
        with self.changing() as (_, classes):
            line = _live(classes, value)
            if name is not None:
                line = line._replace(name=_checked_name(name, classes, value))
            line = line._replace(colour=_checked_colour(colour) or line.colour)
            renamed = [member._replace(name=line.name) for member in classes.members(value)]
            self._save_lines([*renamed, line])
            return LabelClass.of(line)

    def merge(self, value: int, into: int) -> None:
        with self.changing() as (_, classes):
            source, target = _live(classes, value), _live(classes, into)
            if source == target:
                raise EditError(f"{source.name} cannot be merged into itself. Choose another class.")
            merged = []
            for member in classes.members(value):
                merged.append(member._replace(name=target.name, drawn_as=member.drawn_as or member.name))
            self._save_lines(merged)

    def delete(self, value: int) -> None:
        with self.changing() as (_, classes):
            _live(classes, value)
            self._save_lines(member._replace(deleted=True) for member in classes.members(value))

    def restore(self, value: int) -> LabelClass:
        """Make a merged or deleted class one of its own again. A deleted one brings back what was merged into it."""
        with self.changing() as (_, classes):
            old = classes.by_value.get(value)
            if old is None or old in classes.live:
                raise EditError(f"No merged or deleted class has the value {value}.")
            name = _unused_name(old.drawn_as or old.name, classes)
            lines = [ClassLine(value, name, old.colour)]
            if old.deleted and not old.drawn_as:
                for line in classes.lines:
                    if line.deleted and line.drawn_as and line.name == old.name:
                        lines.append(line._replace(name=name, deleted=False))
            self._save_lines(lines)
            return LabelClass.of(lines[0])

    def _save_lines(self, lines: Iterable[ClassLine]) -> None:
        classes = self.definitions.classes.with_lines(lines)
        self.save(self.definitions.with_classes(classes))

    def _take(self, definitions: Definitions) -> None:
        used = list(self.definitions.used_values())
        means_the_same = (self.definitions.classes.lookup[used] == definitions.classes.lookup[used]).all()
        self.definitions = definitions
        if not means_the_same:
            self.revision = self.clock.next()


def _live(classes: ClassSet, value: int) -> ClassLine:
    for line in classes.live:
        if line.value == value:
            return line
    raise EditError(f"There is no class with the value {value}. It may have been merged or deleted.")


def _checked_name(name: str, classes: ClassSet, own_value: int | None) -> str:
    if len(name) > LONGEST_NAME:
        raise EditError(f"A class's name has at most {LONGEST_NAME} characters.")
    name = clean_name(name)
    if not name:
        raise EditError("A class needs a name.")
    namesake = classes.by_name.get(fold(name))
    if namesake and namesake.value != own_value:
        raise EditError(
            f"There is a class called {namesake.name} already. Choose another name, or merge the two."
        )
    return name


def _unused_name(name: str, classes: ClassSet) -> str:
    candidate, number = name, 1
    while fold(candidate) in classes.by_name:
        number += 1
        candidate = f"{name} ({number})"
    return candidate


def _checked_colour(text: str | None) -> Colour | None:
    if text is None:
        return None
    colour = parse_colour(text[:LONGEST_NAME])
    if colour is None:
        raise EditError("A colour is written as #33aa55.")
    return colour


def _new_value(definitions: Definitions, name: str) -> int:
    """0 is kept for the background, since measuring takes it for that, and counts no objects there."""
    used = definitions.used_values()
    brought = definitions.file.data_reading()
    if brought:
        used.update(key for key in brought.rows if isinstance(key, int))
    first = 0 if is_background(name) else 1
    try:
        return free_value(range(first, UNLABELLED), used)
    except DataError as error:
        raise EditError(str(error)) from None


def _new_colour(classes: ClassSet) -> Colour:
    taken = {line.colour for line in classes.live}
    row = 0
    while default_colour(row) in taken:
        row += 1
    return default_colour(row)
