"""What the user asks of the measurements, and what that means for a model's classes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from msnet.classes import IGNORE, ClassTable, fold
from msnet.errors import SettingsError
from msnet.measure.units import PixelSize, parse_area, parse_pixel_size
from msnet.measure.units.sizes import METRES


@dataclass(frozen=True)
class MeasureOptions:
    pixel_size: str | None = None  # such as "0.25um"; in place of what the file says
    min_area: float | str = 0  # pixels, or an area such as "12um2"
    split_touching: bool = False
    together: Sequence[str] = ()  # each such as "cell+nucleus"
    background: str | None = None  # the class that has no objects, or "none"
    simplify: float = 0  # how far polygons may be simplified, in pixels

    def __post_init__(self) -> None:
        area, unit = parse_area(str(self.min_area))
        if unit == "px":  # so that "0" and 0, or "50px" and 50, are equal
            object.__setattr__(self, "min_area", area)
        if not 0 <= self.simplify < math.inf:
            raise SettingsError(f"--simplify is {self.simplify}. Give a number of pixels, such as 1.5.")
        if self.pixel_size is not None:
            parse_pixel_size(str(self.pixel_size))
        together = [self.together] if isinstance(self.together, str) else self.together
        object.__setattr__(self, "together", tuple(together))

    def min_pixels(self, size: PixelSize, name: str) -> float:
        """`min_area` in pixels of the image called `name`."""
        area, unit = parse_area(str(self.min_area))
        if unit == "px":
            return area
        if size.unit == "px":
            raise SettingsError(
                f"--min-area is {self.min_area}, but {name} does not say how large its pixels are. "
                "Give --pixel-size, or a number of pixels."
            )
        return round(area * (METRES[unit] / METRES[size.unit]) ** 2 / size.typical_area, 6)


class ObjectClasses:
    """The kinds of object: each class but the background, with those that are measured together as one."""

    def __init__(self, table: ClassTable, options: MeasureOptions) -> None:
        self.table = table
        self.background = _background(table, options.background)
        groups = [_rows_in(table, text) for text in options.together]
        self.parts = [row for group in groups for row in group]  # the classes whose shares an object states
        if len(set(self.parts)) < len(self.parts):
            raise SettingsError("--together names a class twice. A class can be part of one kind of object.")
        if self.background in self.parts:
            self.background = None
        for row in range(len(table)):
            if row != self.background and row not in self.parts:
                groups.append([row])
        self.groups = sorted(groups)
        self.names = ["+".join(table.names[row] for row in group) for group in self.groups]
        # Each class's kind. The last entry is for IGNORE.
        self.kind_of = np.full(len(table) + 1, IGNORE, np.int16)
        for kind, group in enumerate(self.groups):
            self.kind_of[group] = kind

    def first_row(self, name: str) -> int:
        """The class whose label value and colour stand for the kind of object called `name`."""
        return self.groups[self.names.index(name)][0]


def background_of(table: ClassTable) -> int | None:
    """The class that is called background, or that nobody drew, or else the label value 0.

    The value 0 must have been most of the labelled pixels, or be one of just two classes.
    """
    for row, name in enumerate(table.names):
        if fold(name).strip("_") in ("background", "bg"):
            return row
    zero = table.reading.row(0) if len(table) == 2 else None
    for choice in (table.reading.row(None), table.background, zero):
        if choice is not None and choice != IGNORE:
            return choice
    return None


def _background(table: ClassTable, name: str | None) -> int | None:
    if name is None:
        return background_of(table)
    if fold(name) == "none":
        return None
    return _row_named(table, name, "--background")


def _rows_in(table: ClassTable, text: str) -> list[int]:
    """The classes in `cell+nucleus`. A name may itself hold a plus, as `CD8+` does."""
    known = [fold(name) for name in table.names]
    rows = []
    words = text.split("+")
    while words:
        count = len(words)
        while count > 1 and fold("+".join(words[:count])) not in known:
            count -= 1
        rows.append(_row_named(table, "+".join(words[:count]), "--together"))
        words = words[count:]
    if len(rows) < 2:
        raise SettingsError(f"--together is {text!r}. Join two or more classes, such as cell+nucleus.")
    return rows


def _row_named(table: ClassTable, name: str, option: str) -> int:
    for row, known in enumerate(table.names):
        if fold(known) == fold(name):
            return row
    raise SettingsError(
        f"{option} names {name!r}, which is no class. The classes are: {', '.join(table.names)}."
    )
