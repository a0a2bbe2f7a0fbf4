"""Class lists in JSON and YAML."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from msnet.data.classes.class_files.cells import (
    as_colour,
    as_name,
    as_number,
    entry_of,
    find_columns,
    is_number,
    plain_heading,
)
from msnet.data.classes.class_files.class_list import ListedClass

_HOLDERS = ("names", "classes", "labels", "categories", "id2label", "classnames")


def entries_in(data: Any) -> list[ListedClass]:
    """The classes in parsed JSON or YAML: a list of names or records, or a mapping in either direction."""
    entries = []
    if isinstance(data, list):
        for item in data:
            if isinstance(item, Mapping):
                entries.append(_record(item))
            else:
                entries.append(ListedClass(as_name(item)))
    elif isinstance(data, Mapping):
        for key, item in data.items():
            if plain_heading(key) in _HOLDERS and isinstance(item, list | Mapping):
                return _held(item, data.get("ignore_classes") or ())
        for key, item in data.items():
            if is_number(str(key)):
                entries += _under_value(str(key), item)
            else:
                entries.append(_under_name(str(key), item))
    return entries


def _held(classes: Any, ignore_classes: Any) -> list[ListedClass]:
    ignored = set(map(as_number, ignore_classes))
    entries = entries_in(classes)
    for at, entry in enumerate(entries):
        if entry.value in ignored:
            entries[at] = replace(entry, ignore=True)
    return entries


def _under_value(value: str, item: Any) -> list[ListedClass]:
    if not isinstance(item, Mapping):
        return [ListedClass(as_name(item), as_number(value))]
    entry = _record({**item, "value": value})
    by_colour, by_value = [], []
    for part in item.get("labels") or item.get("values") or [value]:  # lightly-train: ids or colours to merge
        if isinstance(part, list):
            by_colour.append(replace(entry, colour=as_colour(part)))
        else:
            by_value.append(replace(entry, value=as_number(part)))
    return by_colour or by_value


def _under_name(name: str, item: Any) -> ListedClass:
    if isinstance(item, Mapping):
        return _record({"name": name, **item})
    if is_number(item):
        return ListedClass(as_name(name), as_number(item))
    return ListedClass(as_name(name), colour=as_colour(item))


def _record(record: Mapping[Any, Any]) -> ListedClass:
    headings = []
    for heading, cell in record.items():
        if cell is not None and str(cell).strip():
            headings.append(heading)
    fields = {}
    for field, at in find_columns(headings).items():
        fields[field] = record[headings[at]]
    return entry_of(fields)
