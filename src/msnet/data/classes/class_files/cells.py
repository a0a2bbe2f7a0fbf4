"""The headings and cells of a class list: names, values, colours and marks. Faults are ValueErrors."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from typing import Any

from msnet.classes import Colour, parse_colour, printable
from msnet.data.classes.class_files.class_list import ListedClass

WHOLE_NUMBER = r"[+-]?\d+(?:[.,]0+)?"
PUNCTUATION = " \t,;:=|\"'"
FORMULA = r"'*[=+\-@]"  # how a name starts that needs one more apostrophe in a spreadsheet
_BANDS = ("red", "green", "blue")
# Each field's headings, the surest first.
_HEADINGS = {
    "name": "name names classname labelname categoryname displayname title class classes label labels category",
    "value": "value pixelvalue maskvalue id classid labelid categoryid idx index classindex code pixel number",
    "colour": "colour color rgb hex hexcolor hexcolour colorrgb rgbcolor rgbvalues colorcode",
    "red": "r red",
    "green": "g green",
    "blue": "b blue",
    "ignore": "ignore ignored",
    "drawn_as": "drawnas",
}
# With TRUE and FALSE as spreadsheets in other languages write them.
_YES = {"yes", "y", "x", "true", "1", "ignore", "ja", "wahr", "vrai", "verdadero", "verdadeiro", "vero"}
_NO = {"no", "n", "false", "0", "nein", "falsch", "faux", "falso"}


def plain_heading(text: Any) -> str:
    return re.sub(r"[\W_]", "", str(text).casefold())


def find_columns(headings: Iterable[Any]) -> dict[str, int]:
    """Each known field's place among `headings`."""
    plain = list(map(plain_heading, headings))
    columns = {}
    for field, spellings in _HEADINGS.items():
        for spelling in spellings.split():
            if spelling in plain:
                columns[field] = plain.index(spelling)
                break
    return columns


def entry_of(fields: Mapping[str, Any]) -> ListedClass:
    """A class from the cells that are filled in, by field."""
    colour = value = drawn_as = ignore = None
    if "colour" in fields:
        colour = as_colour(fields["colour"])
    if any(band in fields for band in _BANDS):
        colour = as_colour([fields.get(band, "") for band in _BANDS])
    mark = str(fields.get("ignore", "")).strip().casefold()
    if mark:
        if mark not in _YES | _NO:
            raise ValueError(f"{mark!r} under 'ignore' is neither yes nor no")
        ignore = mark in _YES
    if "value" in fields:
        value = as_number(fields["value"])
    if "drawn_as" in fields:
        drawn_as = as_name(fields["drawn_as"])
    if "name" not in fields and not ignore:
        cells = ", ".join(map(str, fields.values()))
        raise ValueError(f"the line with {cells or 'no class'} has no name")
    return ListedClass(as_name(fields.get("name", "ignore")), value, colour, ignore, drawn_as)


def is_number(item: Any) -> bool:
    return isinstance(item, int | float | str) and bool(re.fullmatch(WHOLE_NUMBER, str(item).strip()))


def as_number(item: Any) -> int:
    if not is_number(item):
        raise ValueError(f"{item!r} stands where a mask value belongs, and is not a whole number")
    return int(re.split("[.,]", str(item))[0])


def as_colour(item: Any) -> Colour:
    text = str(item)
    if isinstance(item, list):
        text = ",".join(str(as_number(part)) for part in item[:3])
    colour = parse_colour(text) or parse_colour(f"#{text.strip()}")
    if not colour:
        raise ValueError(f"{item!r} is not a colour. Write #8429f6, or three numbers from 0 to 255")
    return colour


def as_name(item: Any) -> str:
    if not isinstance(item, int | float | str) or not str(item).strip():
        raise ValueError("a class has no name")
    # An apostrophe is how a name such as "=x" stays text in a spreadsheet.
    return clean_name(re.sub(rf"^'(?={FORMULA})", "", str(item)))


def clean_name(name: str) -> str:
    """A name on one line, with no control characters to upset a terminal."""
    name = unicodedata.normalize("NFC", name)
    return " ".join(printable(name).split())
