"""Taking classes into a project: those of the labels that came with its images, or those of a run."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from msnet.classes import IGNORE, ClassTable, Key, Reading, default_colour, fold
from msnet.data.classes.class_files import ClassList, read_class_file
from msnet.data.classes.keys import folded, is_background, placeholder
from msnet.data.classes.settle import new_table
from msnet.data.problems import Findings
from msnet.data.project.class_set import UNLABELLED, ClassLine, ClassSet
from msnet.data.project.photos import Photos, find_photos
from msnet.data.project.project_file import ProjectError, ProjectFile
from msnet.data.reading.scan import Facts


class Definitions(NamedTuple):
    """What a project's two small files hold. They change together."""

    file: ProjectFile
    classes: ClassSet

    def used_values(self) -> set[int]:
        """The values that a mask may hold, even if the user has taken their lines out of the class file."""
        return {*self.file.names, *self.classes.by_value}

    def with_classes(self, classes: ClassSet) -> "Definitions":
        """With every name remembered, so that a model that was trained before a renaming still fits."""
        names = {value: list(known) for value, known in self.file.names.items()}
        for line in self.classes.lines + classes.lines:
            known = names.setdefault(line.value, [])
            name = line.drawn_as or line.name
            if name not in known:
                known.append(name)
        return Definitions(replace(self.file, names=names), classes)


def list_data(data: Path, file: ProjectFile, folder: Path) -> Photos:
    """DATA's images and labels, found with the project's options."""
    options = file.data_options(folder)
    if not options.classes:
        return find_photos(data, options, None)
    entries = read_class_file(options.classes).entries
    return find_photos(data, options, [entry.drawn_as or entry.name for entry in entries])


def free_value(candidates: Iterable[int], used: Collection[int]) -> int:
    for value in candidates:
        if value not in used:
            return value
    raise ProjectError(
        f"A project holds at most {UNLABELLED} classes, with those that were merged or deleted."
    )


def unknown_keys(keys: Iterable[Key], reading: Reading) -> list[Key]:
    """Those that are neither a class nor ignored. In soft masks, any other grey or colour is an edge."""
    if reading.tolerance:
        return []
    return [key for key in keys if reading.row(key) is None]


def with_labels_of(
    definitions: Definitions, facts: Sequence[Facts], data: Photos, findings: Findings
) -> Definitions:
    """With a value for all that the labels in `facts` hold. What has a value already keeps it."""
    known = definitions.file.data_reading()
    if not facts or (known and not unknown_keys(_keys_in(facts, known.by_colour), known)):
        return definitions
    given: ClassList | None = None
    if data.options.classes:
        given = read_class_file(data.options.classes)
    table, _ = new_table({"all": facts}, given, data.classes, data.options, findings)

    values: dict[int, int] = {}
    known_rows = dict(known.rows) if known else {}
    for key in _keys_in(facts, table.reading.by_colour):
        row, value = table.reading.row(key), known_rows.get(folded(key), IGNORE)
        if row is not None and IGNORE not in (row, value):
            values.setdefault(row, value)
    definitions, values = with_table(definitions, table, values)

    rows = {key: values.get(row, IGNORE) for key, row in table.reading.rows.items()}
    reading = replace(table.reading, rows=rows | known_rows)
    return definitions._replace(file=replace(definitions.file, data_labels=reading.to_dict()))


def with_table(
    definitions: Definitions, table: ClassTable, known: dict[int, int]
) -> tuple[Definitions, dict[int, int]]:
    """With a class for each row of `table`; and each row's value. `known` has those that are settled."""
    values = dict(known)
    for row in range(len(table)):
        value = _same_class(definitions, table.names[row], table.values[row])
        if value is not None:
            values.setdefault(row, value)
    new_rows = [row for row in range(len(table)) if row not in values]

    used = definitions.used_values()
    for row in new_rows:
        if 0 <= table.values[row] < UNLABELLED and table.values[row] not in used:
            values[row] = table.values[row]
            used.add(values[row])
    lines = []
    for row in new_rows:
        if row not in values:  # from the top, since labels that are read later may want the low ones
            values[row] = free_value(reversed(range(UNLABELLED)), used)
            used.add(values[row])
        lines.append(ClassLine(values[row], table.names[row], table.palette[row]))
    predicted_as = dict(definitions.file.predicted_as)
    for row, value in values.items():
        own = table.values[row]
        is_new = value not in definitions.file.names
        if is_new and not 0 <= own < UNLABELLED and own not in predicted_as.values():
            predicted_as[value] = own
    definitions = definitions._replace(file=replace(definitions.file, predicted_as=predicted_as))
    return definitions.with_classes(definitions.classes.with_lines(lines)), values


def with_listed(definitions: Definitions, listed: ClassList) -> Definitions:
    """With the classes of a class file, for images that have no labels yet. Only a background is numbered 0."""
    entries = {fold(entry.name): entry for entry in listed.entries if not entry.ignore}
    names, values, palette = [], [], []
    number = 0
    for row, entry in enumerate(entries.values()):
        value = entry.value
        if value is None and is_background(entry.name):
            value = 0
        elif value is None:
            number += 1
            value = number
        names.append(entry.name)
        values.append(value)
        palette.append(entry.colour or default_colour(row))
    return with_table(definitions, ClassTable(names, values, palette, Reading({})), {})[0]


def _same_class(definitions: Definitions, name: str, own_value: int) -> int | None:
    """The project's value for a class of this name. One with no real name is known by its value alone."""
    file, classes = definitions
    value = classes.value_named(name, own_value, file.names)
    if value is not None or fold(name) != placeholder(own_value):
        return value
    if file.data_labels is not None:  # the value may belong to a class that the user has added since
        return None
    for line in classes.lines:
        if file.predicted_as.get(line.value, line.value) == own_value:
            return line.value
    return None


def _keys_in(facts: Iterable[Facts], by_colour: bool) -> set[Key]:
    keys: set[Key] = set()
    for fact in facts:
        for census in fact.census:
            keys.update(census.keys(by_colour))
    return keys
