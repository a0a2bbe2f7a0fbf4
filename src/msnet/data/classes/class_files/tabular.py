"""Class lists as tables with a header."""

import csv
import io
import re
from collections.abc import Sequence
from typing import NamedTuple

from msnet.classes import to_hex
from msnet.data.classes.class_files.cells import FORMULA, PUNCTUATION, entry_of, find_columns, is_number
from msnet.data.classes.class_files.class_list import ListedClass

_MOST_TITLE_LINES = 20


class _Header(NamedTuple):
    line: int
    delimiter: str
    cells: list[str]
    columns: dict[str, int]  # each known field's place


def table_entries(lines: Sequence[str]) -> list[ListedClass]:
    """The rows of a table with a header, which may lie below a title. None of them if it has no header."""
    header = _find_header(lines)
    if header is None:
        return []
    if "name" not in header.columns:
        raise ValueError("it has no column headed 'name'")
    body = []
    for line in lines[header.line + 1 :]:
        if line != lines[header.line]:
            body.append(line.strip(" ") + "\n")
    rows = []
    for row in csv.reader(body, delimiter=header.delimiter, skipinitialspace=True):
        if not row[0].startswith(("# ", "```")):
            rows.append(_fitted(row, header))
    if not rows:
        raise ValueError("it has a header, but no class below it")
    columns = _with_value_column(header, rows)
    entries = []
    for row in rows:
        filled = {field: row[at] for field, at in columns.items() if row[at]}
        entries.append(entry_of(filled))
    return entries


def _find_header(lines: Sequence[str]) -> _Header | None:
    """The line and delimiter that give the most known headings."""
    headers = []
    for at, line in enumerate(lines[:_MOST_TITLE_LINES]):
        for delimiter in ",;\t| ":
            cells = next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True))
            header = _Header(at, delimiter, cells, find_columns(cells))
            if _is_likely(header) and ("name" in header.columns or len(lines) > 1):
                headers.append(header)
            if {"value", "colour", "name", "ignore"} <= header.columns.keys():  # whatever the names look like
                return header
    return max(headers, key=lambda header: len(header.columns), default=None)


def _is_likely(header: _Header) -> bool:
    known = set(header.columns)
    if any(map(is_number, header.cells)):
        return False
    if header.delimiter == " ":  # "red label" is a class
        return {"name", "value"} <= known or len(known) > 2
    return len(known) > 1 or ("name" in known and len(header.cells) > 1)


def _fitted(row: list[str], header: _Header) -> list[str]:
    """A cell under each heading. A name in the last column may hold the delimiter."""
    width = len(header.cells)
    if any(cell.strip() for cell in row[width:]):
        if header.columns["name"] != width - 1:
            raise ValueError(
                f"the line {header.delimiter.join(row)!r} has more cells than the header. Quote it"
            )
        name = (header.delimiter.strip() + " ").join(row[width - 1 :])
        row = [*row[: width - 1], name.rstrip(PUNCTUATION)]
    return [cell.strip() for cell in row] + [""] * (width - len(row))


def _with_value_column(header: _Header, rows: Sequence[Sequence[str]]) -> dict[str, int]:
    """The header's columns, with the values where the numbers are."""
    columns = dict(header.columns)
    numbers, other_texts = [], []
    for at in range(len(header.cells)):
        if all(is_number(row[at]) for row in rows):
            numbers.append(at)
        elif at not in columns.values():
            other_texts.append(at)
    if columns["name"] in numbers and other_texts:  # as in "class,description"
        columns.setdefault("value", columns["name"])
        columns["name"] = other_texts[0]
    if numbers and {"value", "colour", "red", "drawn_as"}.isdisjoint(columns):
        if len(numbers) > 1:
            raise ValueError("several columns hold numbers. Head the one with the masks' values 'value'")
        columns["value"] = numbers[0]
    return columns


def class_list_csv(entries: Sequence[ListedClass]) -> bytes:
    """A table for the user to edit: a line for each value, colour or shape label."""
    drawn = any(entry.drawn_as for entry in entries)
    text = io.StringIO()
    writer = csv.writer(text)
    header = ["value", "colour", "name", "ignore"]
    if drawn:
        header.append("drawn_as")
    writer.writerow(header)
    for entry in entries:
        cells = [entry.value, entry.colour and to_hex(entry.colour), _as_text(entry.name)]
        cells.append({True: "yes", False: "no", None: ""}[entry.ignore])
        if drawn:
            cells.append(_as_text(entry.drawn_as))
        writer.writerow(cells)
    return text.getvalue().encode("utf-8-sig")  # with the mark by which Excel knows UTF-8


def _as_text(name: str | None) -> str | None:
    """A spreadsheet would take a name such as "=1+1" for a formula."""
    if name and re.match(FORMULA, name):
        return f"'{name}"
    return name
