"""From a project's classes to a model's class table: a new one, or one that a model has already."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from msnet.classes import IGNORE, ClassTable, Key, Reading, fold
from msnet.data.classes.class_files import ListedClass
from msnet.data.classes.keys import Token, is_dark_grey, means
from msnet.data.problems import Findings, listing
from msnet.data.project.brought import Definitions
from msnet.data.project.class_set import UNLABELLED, ClassSet


def without_ignored(definitions: Definitions, tokens: Collection[Token]) -> tuple[ClassSet, list[Token]]:
    """The classes, with those deleted that --ignore names; and the tokens that name none."""
    file, classes = definitions
    unknown = []
    for token in tokens:
        found = False
        for line in definitions.classes.lines:
            value = file.predicted_as.get(line.value, line.value)
            if means(token, value, ListedClass(line.name, colour=line.colour)):
                found = True
                lines = classes.members(line.value) or [line]
                classes = classes.with_lines(each._replace(deleted=True) for each in lines)
        if not found:
            unknown.append(token)
    return classes, unknown


def own_table(definitions: Definitions) -> tuple[ClassTable, dict[int, int]]:
    """A table in the user's own values, which reads DATA's labels too; and the row of each class value."""
    file, classes = definitions
    by_own_value = {file.predicted_as.get(line.value, line.value): line for line in classes.live}
    values = sorted(by_own_value)
    lines = [by_own_value[value] for value in values]
    row_of = {line.value: row for row, line in enumerate(lines)}

    brought = file.data_reading()
    reading = Reading({})
    if brought:
        reading = with_rows(brought, classes, row_of)
    rows: dict[Key, int] = dict(reading.rows)
    if not (reading.by_colour or reading.tolerance):
        for line in classes.lines:
            row = row_of.get(int(classes.lookup[line.value]), IGNORE)
            rows.setdefault(file.predicted_as.get(line.value, line.value), row)
            if not is_dark_grey(line.colour):
                rows.setdefault(line.colour, row)
        rows.setdefault(UNLABELLED, IGNORE)
    for row, line in enumerate(lines):
        rows[fold(line.name)] = row

    ignored: list[int | str] = [key for key, row in rows.items() if row == IGNORE and isinstance(key, int)]
    names = [line.name for line in lines]
    palette = [line.colour for line in lines]
    return ClassTable(names, values, palette, replace(reading, rows=rows), ignored), row_of


def rows_in_model(
    definitions: Definitions, table: ClassTable, present: Collection[int], folder: Path, findings: Findings
) -> dict[int, int]:
    """The model's row for each class value. Reports the classes among `present` that it lacks."""
    file, classes = definitions
    row_of: dict[int, int] = {}
    for row, value in enumerate(classes.values_of_rows(table, file.names)):
        if value is None:
            continue
        now = int(classes.lookup[value])
        if now == value or now not in row_of:  # a class's own row counts before that of one merged into it
            row_of[now] = row
    row_of.pop(UNLABELLED, None)
    for line in classes.live:
        if line.value in present and line.value not in row_of and table.reading.row(line.name) != IGNORE:
            message = (
                f'"{line.name}" is none of the model\'s classes ({listing(table.names)}). '
                f'Train again, or leave it out with --ignore "{line.name}".'
            )
            findings.fail("unknown value", folder, message)
    return row_of


def with_rows(brought: Reading, classes: ClassSet, row_of: Mapping[int, int]) -> Reading:
    """A reading of DATA's labels that gives a table's rows, from one that gives the project's values."""
    rows: dict[Key, int] = {}
    for key, value in brought.rows.items():
        rows[key] = row_of.get(int(classes.lookup[value]), IGNORE)  # IGNORE indexes the last, UNLABELLED
    return replace(brought, rows=rows)
