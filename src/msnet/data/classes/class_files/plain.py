"""Class lists with no header: names alone, or each with a value, a colour or both, in any order."""

import re
from collections.abc import Sequence

from msnet.classes import Colour
from msnet.data.classes.class_files.cells import (
    PUNCTUATION,
    WHOLE_NUMBER,
    as_colour,
    as_name,
    as_number,
    find_columns,
)
from msnet.data.classes.class_files.class_list import ListedClass

_COLOUR = r"#[0-9a-fA-F]{6}\b|(?<![\w.])\d{1,3}(?:[,;\s]+\d{1,3}){2}(?![\w.])(?![,;\s]+\d+\b)"
_VALUE_FIRST = rf"(?P<value>{WHOLE_NUMBER})(?:\.?[\s,;:=|]+(?:- )?)(?P<name>.+)"
_VALUE_LAST = rf"(?P<name>.+?)[\s,;:=|]+(?P<value>{WHOLE_NUMBER})"
_VALUE_AFTER_DELIMITER = rf"(?P<name>.+?)[,;:=|][\s,;:=|]*(?P<value>{WHOLE_NUMBER})"
_ENDS_IN_A_NUMBER = r"[^,;:=|\t]*\D \d+\W*"


def line_entries(lines: Sequence[str]) -> list[ListedClass]:
    lines = [line for line in lines if not _is_comment(line)]
    if lines and find_columns(lines[:1]).keys() == {"name"}:
        lines = lines[1:]
    if _lacks_names(lines):
        raise ValueError("it has no column headed 'name'")
    entries = list(map(_line_entry, lines))
    if _are_keyed(lines, entries):
        return _below_title(lines, entries)
    if len(lines) == 1:
        names = list(filter(str.strip, re.split("[,;\t]", lines[0])))
    else:
        names = [line.strip(PUNCTUATION) for line in lines]
    return [ListedClass(as_name(name)) for name in names]


def _is_comment(line: str) -> bool:
    return line.lstrip().startswith(("#", "```")) and not re.match(_COLOUR, line.lstrip())


def _lacks_names(lines: Sequence[str]) -> bool:
    """Numbers alone, one a line, can be names. Below a heading, or several in a line, they are not."""
    plain = [re.sub(_COLOUR, "0", line.strip(PUNCTUATION)) for line in lines]
    rows = plain
    if plain and not re.search(r"\d", plain[0]):
        rows = plain[1:]
    if len(rows) < 2 or not all(re.fullmatch(r'[\d\s,;|.()"-]+', row) for row in rows):
        return False
    return bool(find_columns(plain[:1])) or not all(map(str.isdecimal, rows))


def _has_key(entry: ListedClass) -> bool:
    return entry.value is not None or entry.colour is not None


def _are_keyed(lines: Sequence[str], entries: Sequence[ListedClass]) -> bool:
    """Whether the lines give values or colours. "sky 0" and "road 1" do; "class 1" and "class 2" are names."""
    names = [entry.name for entry in entries if _has_key(entry)]
    are_most = 2 * len(names) > len(entries)
    are_last = len(names) > 1 and all(map(_has_key, entries[-len(names) :]))
    numbered = sum(bool(re.fullmatch(_ENDS_IN_A_NUMBER, line)) for line in lines)
    names_repeat = 2 * len(set(names)) <= max(2, len(names))
    return (are_most or are_last) and not (numbered == len(names) and names_repeat)


def _below_title(lines: Sequence[str], entries: list[ListedClass]) -> list[ListedClass]:
    """The entries from the first with a value or a colour."""
    first = list(map(_has_key, entries)).index(True)
    last = entries[-1]
    for line, entry in zip(lines[first:], entries[first:], strict=True):
        if _has_key(last) and (entry.colour is None) != (last.colour is None):
            raise ValueError(f"of the lines {line!r} and {lines[-1]!r}, only one has a colour")
    return entries[first:]


def _line_entry(line: str) -> ListedClass:
    line = line.replace('"', "").strip(PUNCTUATION)
    numbers = re.fullmatch(r"(\d+\s+\d+\s+\d+)\s+(\d+)", line)
    if numbers:  # CVAT's "r g b name", named by a number
        return ListedClass(numbers[2], colour=as_colour(numbers[1]))
    line, colour = _take_colour(line)
    # Beside a colour, "class 1" is a name.
    value_last = _VALUE_AFTER_DELIMITER if colour else _VALUE_LAST
    match = re.fullmatch(_VALUE_FIRST, line) or re.fullmatch(value_last, line)
    if not match:
        return ListedClass(as_name(line), colour=colour)
    return ListedClass(as_name(match["name"].strip(PUNCTUATION)), as_number(match["value"]), colour)


def _take_colour(line: str) -> tuple[str, Colour | None]:
    """The line without its colour, and that colour."""
    match = re.search(_COLOUR, line)
    if not match:
        return line, None
    before = line[: match.start()].rstrip("([")
    after = line[match.end() :].lstrip(")]")
    if before.endswith(":") and after.startswith(":"):  # CVAT's "name:colour:parts:actions"
        after = ""
    return f"{before} {after}".strip(PUNCTUATION), as_colour(match[0])
