"""The class table: what a model predicts, and how the user's label files map to it.

A table is stored with the model, so it holds all that is needed to read more labels the same way.
"""

import colorsys
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

IGNORE = -1
MAX_CLASSES = 4096
LARGEST_PNG_VALUE = 65535
_JOINERS = "\u200c\u200d"  # of no width, but part of the spelling in Persian, Indic scripts and emoji

Colour = tuple[int, int, int]
# What a label file holds at a pixel: a value, a colour, a shape's name, or None where nothing is drawn.
Key = int | Colour | str | None


def to_hex(colour: Sequence[int]) -> str:
    return "#{:02x}{:02x}{:02x}".format(*colour)


def parse_colour(text: str) -> Colour | None:
    """Read `#8429f6`, `132,41,246`, `(132 41 246)` or `rgb(132, 41, 246)`; None for any other text."""
    text = text.strip().lower()
    in_hex = re.fullmatch(r"#([0-9a-f]{6})(?:[0-9a-f]{2})?", text)
    in_numbers = re.fullmatch(r"(?:rgb)?[(\[]?\s*(\d+)[,;\s]+(\d+)[,;\s]+(\d+)\s*[)\]]?", text)
    if in_hex:
        red, green, blue = bytes.fromhex(in_hex[1])
    elif in_numbers:
        red, green, blue = map(int, in_numbers.groups())
    else:
        return None
    if max(red, green, blue) > 255:
        return None
    return red, green, blue


def printable(text: str) -> str:
    """`text` with a space for each control code, which a terminal or a page would otherwise obey."""
    letters = []
    for letter in text:
        if letter.isprintable() or letter in _JOINERS:
            letters.append(letter)
        else:
            letters.append(" ")
    return "".join(letters)


def fold(name: str) -> str:
    """A class name in the form in which names are compared."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def describe(key: Key) -> str:
    """A key as the user would type it."""
    if key is None:
        return "undrawn"
    if isinstance(key, tuple):
        return to_hex(key)
    return str(key)


def default_colour(row: int) -> Colour:
    """A colour for a class that has none. Golden-ratio steps in hue keep neighbouring rows apart."""
    hue = (0.58 + row * 0.618034) % 1
    saturation = (0.75, 0.95, 0.5)[row % 3]
    brightness = (0.95, 0.7)[row // 3 % 2]
    red, green, blue = colorsys.hsv_to_rgb(hue, saturation, brightness)
    return round(red * 255), round(green * 255), round(blue * 255)


@dataclass(frozen=True)
class Reading:
    """How label files become rows of a class table."""

    rows: Mapping[Key, int]  # a row, or IGNORE; names are folded
    by_colour: bool = False  # a palette mask means its colours, not its indices
    tolerance: int = 0  # soft or JPEG masks: a pixel takes the nearest key within this distance
    line_width: int = 10  # of drawn lines and points, in pixels
    # WhiteIsZero TIFFs are read as a viewer shows them, as format-1 runs were trained.
    shown_greys: bool = field(default=False, compare=False)

    def row(self, key: Key) -> int | None:
        """The row of `key`, or None where it has none. A grey and its value stand for each other."""
        if isinstance(key, str):
            return self.rows.get(fold(key))
        if key in self.rows:
            return self.rows[key]
        if isinstance(key, tuple):
            if len(set(key)) == 1:
                return self.rows.get(key[0])
        elif self.by_colour and key is not None:
            return self.rows.get((key, key, key))
        return None

    def to_dict(self) -> dict[str, Any]:
        values, colours, names = {}, {}, {}
        for key, row in self.rows.items():
            if isinstance(key, int):
                values[str(key)] = row
            elif isinstance(key, tuple):
                colours[to_hex(key)] = row
            elif isinstance(key, str):
                names[key] = row
        stored: dict[str, Any] = {
            "values": values,
            "colours": colours,
            "names": names,
            "undrawn": self.rows.get(None),
            "by_colour": self.by_colour,
            "tolerance": self.tolerance,
            "line_width": self.line_width,
        }
        if not self.shown_greys:
            stored["shown_greys"] = False
        return stored

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        rows: dict[Key, int] = {}
        for value, row in stored["values"].items():
            rows[int(value)] = row
        for colour, row in stored["colours"].items():
            rows[parse_colour(colour)] = row
        rows = rows | stored["names"]
        if stored["undrawn"] is not None:
            rows[None] = stored["undrawn"]
        shown_greys = bool(stored.get("shown_greys", True))
        return cls(rows, stored["by_colour"], stored["tolerance"], stored["line_width"], shown_greys)


@dataclass(frozen=True)
class ClassTable:
    """One row per class, in the order of the model's outputs."""

    names: list[str]
    values: list[int]  # what predictions hold: the user's values, or row numbers for colour classes
    palette: list[Colour]
    reading: Reading
    ignored: list[int | str] = field(default_factory=list)  # values, "#rrggbb" colours or shapes' names
    # The row of value 0, where that is most of the pixels: soil or road, on which the objects lie.
    background: int | None = field(default=None, compare=False)

    def __len__(self) -> int:
        return len(self.names)

    @property
    def colours(self) -> NDArray[np.uint8]:
        """(C, 3): the user's own colours where the labels or the class file have any."""
        return np.array(self.palette, np.uint8).reshape(-1, 3)

    @classmethod
    def from_names(cls, names: Sequence[str], values: Sequence[int] | None = None) -> Self:
        """A table for index masks that hold `values` (0, 1, 2... by default), and 255 for "ignore"."""
        if values is None:
            values = range(len(names))
        ignored: list[int | str] = [] if 255 in values else [255]
        rows: dict[Key, int] = dict.fromkeys(ignored, IGNORE)
        for row, (name, value) in enumerate(zip(names, values, strict=True)):
            rows[value] = rows[fold(name)] = row
        palette = list(map(default_colour, range(len(names))))
        return cls(list(names), list(values), palette, Reading(rows), ignored)

    def to_dict(self) -> dict[str, Any]:
        """Plain JSON."""
        stored: dict[str, Any] = {
            "names": list(self.names),
            "values": list(self.values),
            "colours": [to_hex(colour) for colour in self.palette],
            "ignored": list(self.ignored),
            "reading": self.reading.to_dict(),
        }
        if self.background is not None:
            stored["background"] = self.background
        return stored

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> Self:
        """The inverse of `to_dict`. Raises KeyError, TypeError or ValueError where `stored` is damaged."""
        names = list(stored["names"])
        values = list(map(int, stored["values"]))
        colours = map(parse_colour, stored["colours"])
        palette = [colour for colour in colours if colour]
        if not len(names) == len(values) == len(palette):
            raise ValueError("the class table needs one name, one value and one colour for each class")
        background = stored.get("background")
        if background not in (None, *range(len(names))):
            raise ValueError("the class table's background is none of its rows")
        reading = Reading.from_dict(stored["reading"])
        return cls(names, values, palette, reading, list(stored["ignored"]), background)
