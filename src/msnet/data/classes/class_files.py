"""Class lists as people keep them: CSV, plain text, JSON and YAML."""

import codecs
import csv
import json
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

from msnet.classes import Colour, parse_colour, printable
from msnet.errors import DataError

_MOST_BYTES = 5 * 2**20
_AS_WINDOWS = "msnet-windows-1252"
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
_HOLDERS = ("names", "classes", "labels", "categories", "id2label", "classnames")
_WHOLE_NUMBER = r"[+-]?\d+(?:[.,]0+)?"
_COLOUR = r"#[0-9a-fA-F]{6}\b|(?<![\w.])\d{1,3}(?:[,;\s]+\d{1,3}){2}(?![\w.])(?![,;\s]+\d+\b)"
_PUNCTUATION = " \t,;:=|\"'"


@dataclass(frozen=True)
class ClassRow:
    """One line of a class list. Lines with one name are one class."""

    name: str
    value: int | None = None
    colour: Colour | None = None
    ignore: bool | None = None  # None: the name decides
    drawn_as: str | None = None  # the shapes' label, where the class has been renamed


@dataclass(frozen=True)
class ClassList:
    source: str  # for messages: a file, or a data set's name
    entries: tuple[ClassRow, ...]

    def numbered(self, first: int = 0) -> "ClassList":
        """A list without values, with each line's position as its value. LabelMe's `__ignore__` is 255."""
        if any(entry.value is not None for entry in self.entries):
            return self
        values = iter(range(first, first + len(self.entries)))
        numbered = (replace(e, value=255 if e.name == "__ignore__" else next(values)) for e in self.entries)
        return replace(self, entries=tuple(numbered))


def _as_windows(error: Any) -> tuple[str, int]:
    """Bytes that are no Unicode, as Excel and Notepad write them in the West."""
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_AS_WINDOWS, _as_windows)


def read_text(path: Path) -> str:
    """A text file as an editor or a spreadsheet on any system saves it."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise DataError(f"{path} cannot be read ({error.strerror}).") from error
    return data.decode(json.detect_encoding(data), _AS_WINDOWS)


def read_structured(path: Path) -> Any:
    """A JSON or YAML file. YAML's scalars all stay text, or a class named `no` would become False."""
    text = read_text(path)
    try:
        return json.loads(text) if path.suffix.lower() == ".json" else yaml.load(text, yaml.BaseLoader)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise DataError(f"{path} cannot be read: {' '.join(str(error).split())}. Mend that place.") from None


def read_class_file(path: Path) -> ClassList:
    if not path.is_file():
        raise DataError(f"The class file {path} does not exist.")
    if path.stat().st_size > _MOST_BYTES or path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise DataError(f"{path} is not a class list as text of up to 5 MB. Save it as CSV.")
    try:
        if path.suffix.lower() in (".json", ".yaml", ".yml"):
            entries = entries_in(read_structured(path))
        else:
            lines = [line for line in read_text(path).splitlines() if line.strip(_PUNCTUATION + "\xa0\x1a")]
            entries = _table_entries(lines) or _line_entries(lines)
        return checked(str(path), entries)
    except DataError:
        raise
    except (ValueError, csv.Error) as error:
        raise DataError(f"{path} is not a usable class list: {error}.") from None


def checked(source: str, entries: Sequence[ClassRow]) -> ClassList:
    """Raises ValueError where the entries contradict each other."""
    if not entries:
        raise ValueError("it names no class. Give one name a line, or a CSV with the columns value and name")
    owners: dict[int | Colour, ClassRow] = {}
    for entry in entries:
        key = entry.value if entry.value is not None else entry.colour
        if key is not None and (other := owners.setdefault(key, entry)).name != entry.name:
            raise ValueError(f"{key} is both {other.name!r} and {entry.name!r}. Remove one of them")
    bare = [e.name for e in entries if e.value is None and e.colour is None and e.drawn_as is None]
    if bare and owners:
        raise ValueError(f"{bare[0]!r} has no value or colour, as the others have. Give it one, or remove it")
    return ClassList(source, tuple(entries))


def entries_in(data: Any) -> list[ClassRow]:
    """The classes in parsed JSON or YAML: a list of names or records, or a mapping in either direction."""
    if isinstance(data, Mapping):
        for holder, inner in data.items():
            if _heading(holder) in _HOLDERS and isinstance(inner, list | Mapping):
                ignored = {_number(value) for value in data.get("ignore_classes") or ()}
                return [replace(e, ignore=True) if e.value in ignored else e for e in entries_in(inner)]
        return [entry for key, item in data.items() for entry in _mapped(str(key), item)]
    if not isinstance(data, list):
        return []
    return [_record(item) if isinstance(item, Mapping) else ClassRow(_name(item)) for item in data]


def _mapped(key: str, item: Any) -> list[ClassRow]:
    if _is_number(key):
        if not isinstance(item, Mapping):
            return [ClassRow(_name(item), _number(key))]
        entry = _record({**item, "value": key})
        merged = item.get("labels") or item.get("values") or [key]  # lightly-train: ids or colours to merge
        colours = [_colour(part) for part in merged if isinstance(part, list)]
        values = [_number(part) for part in merged if not isinstance(part, list)]
        if colours:
            return [replace(entry, colour=colour) for colour in colours]
        return [replace(entry, value=value) for value in values]
    if isinstance(item, Mapping):
        return [_record({"name": key, **item})]
    return [
        ClassRow(_name(key), _number(item))
        if _is_number(item)
        else ClassRow(_name(key), colour=_colour(item))
    ]


def _record(cells: Mapping[Any, Any]) -> ClassRow:
    filled = {heading: cell for heading, cell in cells.items() if cell is not None and str(cell).strip()}
    headings = list(filled)
    return _entry({field: filled[headings[at]] for field, at in _columns(headings).items()})


def _entry(fields: Mapping[str, Any]) -> ClassRow:
    colour = _colour(fields["colour"]) if "colour" in fields else None
    if {"red", "green", "blue"} & set(fields):
        colour = _colour([fields.get(band, "") for band in ("red", "green", "blue")])
    mark = str(fields.get("ignore", "")).strip().casefold()
    if mark and mark not in _YES | _NO:
        raise ValueError(f"{mark!r} under 'ignore' is neither yes nor no")
    value = _number(fields["value"]) if "value" in fields else None
    drawn_as = _name(fields["drawn_as"]) if "drawn_as" in fields else None
    if "name" not in fields and mark not in _YES:
        raise ValueError(f"the line with {', '.join(map(str, fields.values())) or 'no class'} has no name")
    return ClassRow(
        _name(fields.get("name", "ignore")), value, colour, mark in _YES if mark else None, drawn_as
    )


def _columns(headings: Iterable[Any]) -> dict[str, int]:
    """Each known field's place among `headings`."""
    plain = [_heading(heading) for heading in headings]
    found = {
        field: [plain.index(w) for w in words.split() if w in plain] for field, words in _HEADINGS.items()
    }
    return {field: places[0] for field, places in found.items() if places}


def _table_entries(lines: Sequence[str]) -> list[ClassRow]:
    """The rows of a table with a header, which may lie below a title. None of them if it has no header."""
    headers = []
    for at, line in enumerate(lines[:20]):
        for delimiter in ",;\t| ":
            header, *_ = csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True)
            known = _columns(header)
            likely = len(known) > 1 or ("name" in known and len(header) > 1)
            if delimiter == " ":  # "red label" is a class
                likely = {"name", "value"} <= set(known) or len(known) > 2
            if likely and not any(map(_is_number, header)) and ("name" in known or len(lines) > 1):
                headers.append((len(known), at, delimiter, header))
    if not headers:
        return []
    _, at, delimiter, header = max(headers, key=lambda found: found[0])
    if "name" not in _columns(header):
        raise ValueError("it has no column headed 'name'")
    body = (line.strip(" ") + "\n" for line in lines[at + 1 :] if line != lines[at])
    rows = csv.reader(body, delimiter=delimiter, skipinitialspace=True)
    if not (kept := [row for row in rows if not row[0].startswith(("# ", "```"))]):
        raise ValueError("it has a header, but no class below it")
    return _rows_entries(header, kept, delimiter)


def _rows_entries(header: list[str], rows: list[list[str]], delimiter: str) -> list[ClassRow]:
    columns, width = _columns(header), len(header)
    for row in rows:
        if any(cell.strip() for cell in row[width:]):
            if columns["name"] != width - 1:
                raise ValueError(f"the line {delimiter.join(row)!r} has more cells than the header. Quote it")
            row[width - 1 :] = [(delimiter.strip() + " ").join(row[width - 1 :]).rstrip(_PUNCTUATION)]
    cells = [[cell.strip() for cell in row] + [""] * (width - len(row)) for row in rows]
    numeric = [at for at in range(width) if all(_is_number(row[at]) for row in cells)]
    if columns["name"] in numeric:  # as in "class,description": the names are in another column
        texts = [at for at in range(width) if at not in numeric and at not in columns.values()]
        if texts:
            columns |= {"value": columns.get("value", columns["name"]), "name": texts[0]}
    if not {"value", "colour", "red", "drawn_as"} & set(columns) and numeric:
        if len(numeric) > 1:
            raise ValueError("several columns hold numbers. Head the one with the masks' values 'value'")
        columns["value"] = numeric[0]
    return [_entry({field: row[at] for field, at in columns.items() if row[at]}) for row in cells]


def _line_entries(lines: Sequence[str]) -> list[ClassRow]:
    """Lines with no header: names alone, or each with a value, a colour or both, in any order."""
    lines = [line for line in lines if not _is_comment(line)]
    if lines and _columns(lines[:1]).keys() == {"name"}:
        lines = lines[1:]
    if _lacks_names(lines):
        raise ValueError("it has no column headed 'name'")
    entries = [_line_entry(line) for line in lines]
    keyed = [entry.value is not None or entry.colour is not None for entry in entries]
    # "class 1", "class 2" are names; "sky 0", "road 1" are not, and what lies above them is a title.
    names = [entry.name for entry, has_key in zip(entries, keyed, strict=True) if has_key]
    numbered_names = sum(bool(re.fullmatch(r"[^,;:=|\t]*\D \d+\W*", line)) for line in lines) == len(names)
    mostly_keyed = 2 * len(names) > len(entries) or (len(names) > 1 and all(keyed[-len(names) :]))
    if mostly_keyed and not (numbered_names and 2 * len(set(names)) <= max(2, len(names))):
        first = keyed.index(True)
        for line, entry in zip(lines[first:], entries[first:], strict=True):
            if (entry.colour is None) != (entries[-1].colour is None) and keyed[-1]:
                raise ValueError(f"of the lines {line!r} and {lines[-1]!r}, only one has a colour")
        return entries[first:]
    if len(lines) == 1:
        return [ClassRow(_name(name)) for name in re.split("[,;\t]", lines[0]) if name.strip()]
    return [ClassRow(_name(line.strip(_PUNCTUATION))) for line in lines]


def _lacks_names(lines: Sequence[str]) -> bool:
    """Numbers alone, one a line, can be names. Below a heading, or several in a line, they are not."""
    plain = [re.sub(_COLOUR, "0", line.strip(_PUNCTUATION)) for line in lines]
    rows = plain[1:] if plain and not re.search(r"\d", plain[0]) else plain
    numeric = len(rows) > 1 and all(re.fullmatch(r'[\d\s,;|.()"-]+', row) for row in rows)
    return numeric and (bool(_columns(plain[:1])) or not all(map(str.isdecimal, rows)))


def _line_entry(line: str) -> ClassRow:
    line, colour, value = line.replace('"', "").strip(_PUNCTUATION), None, None
    if match := re.fullmatch(r"(\d+\s+\d+\s+\d+)\s+(\d+)", line):  # CVAT's "r g b name", named by a number
        return ClassRow(match[2], colour=_colour(match[1]))
    if match := re.search(_COLOUR, line):
        colour = _colour(match[0])
        before, after = line[: match.start()].rstrip("(["), line[match.end() :].lstrip(")]")
        line = before if before.endswith(":") and after.startswith(":") else f"{before} {after}"  # CVAT
        line = line.strip(_PUNCTUATION)
    if match := re.fullmatch(rf"(?P<value>{_WHOLE_NUMBER})(?:\.?[\s,;:=|]+(?:- )?)(?P<name>.+)", line) or (
        re.fullmatch(rf"(?P<name>.+?){'[,;:=|]' if colour else ''}[\s,;:=|]{'*' if colour else '+'}"
                     rf"(?P<value>{_WHOLE_NUMBER})", line)
    ):  # fmt: skip
        line, value = match["name"], _number(match["value"])
    return ClassRow(_name(line.strip(_PUNCTUATION)), value, colour)


def _heading(text: Any) -> str:
    return re.sub(r"[\W_]", "", str(text).casefold())


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith(("#", "```")) and not re.match(_COLOUR, line.lstrip())


def _is_number(item: Any) -> bool:
    return isinstance(item, int | float | str) and bool(re.fullmatch(_WHOLE_NUMBER, str(item).strip()))


def _number(item: Any) -> int:
    if not _is_number(item):
        raise ValueError(f"{item!r} stands where a mask value belongs, and is not a whole number")
    return int(re.split("[.,]", str(item))[0])


def _colour(item: Any) -> Colour:
    text = ",".join(str(_number(part)) for part in item[:3]) if isinstance(item, list) else str(item)
    if colour := parse_colour(text) or parse_colour(f"#{text.strip()}"):
        return colour
    raise ValueError(f"{item!r} is not a colour. Write #8429f6, or three numbers from 0 to 255")


def _name(item: Any) -> str:
    if not isinstance(item, int | float | str) or not str(item).strip():
        raise ValueError("a class has no name")
    # An apostrophe is how a name such as "=x" stays text in a spreadsheet.
    return clean_name(re.sub(r"^'(?=[=+\-@])", "", str(item)))


def clean_name(name: str) -> str:
    """A name on one line, with no control characters to upset a terminal."""
    name = unicodedata.normalize("NFC", name)
    return " ".join(printable(name).split())
