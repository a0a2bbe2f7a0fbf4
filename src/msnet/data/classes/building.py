"""Building one class table for a whole data set, and saying each decision that this takes."""

from collections import Counter
from dataclasses import replace

from msnet.classes import IGNORE, ClassTable, Key, describe, fold
from msnet.data.classes.assembling import assemble
from msnet.data.classes.assignment import match, renamed_by_id
from msnet.data.classes.class_files import ClassList, ListedClass
from msnet.data.classes.encoding import KeyCounts
from msnet.data.classes.ignoring import choose_ignored
from msnet.data.classes.keys import NOTHING, Lines, has_colours, is_dark_grey, is_void
from msnet.data.classes.unlisted import add_background, judge_unlisted, unlisted_lines
from msnet.data.options import DataOptions
from msnet.data.problems import Findings


def build_table(
    total: KeyCounts,
    pixels: Counter[Key],
    declared: ClassList | None,
    own: ClassList | None,
    options: DataOptions,
    findings: Findings,
) -> tuple[ClassTable, tuple[ListedClass, ...]]:
    """The table, and a class list that gives the same one again.

    `pixels` counts keys outside the test split. `own` is the folder's list, where the user gave another.
    """
    if declared and own and total.drawn:
        declared = renamed_by_id(declared, own)
    lines: Lines = {}
    is_binding = False
    if declared:
        lines, is_binding = match(declared, total, options.ignore, findings)
    listed = set(lines)
    lines |= unlisted_lines(total, lines, findings)
    for key, entry in lines.items():
        lines[key] = replace(entry, colour=entry.colour or total.palette.get(key))  # type: ignore[arg-type]

    ignored = choose_ignored(lines, listed, total, pixels, options, findings)
    if declared and is_binding:
        for key in lines:
            if key not in listed and key not in ignored:
                judge_unlisted(key, lines, total, declared, findings)
    add_background(lines, ignored, total, pixels, options, findings)
    _refuse_ids_among_colours(lines, listed | ignored | total.beside_colours, total, findings)

    table = assemble(lines, ignored, total, options, findings)
    if own:
        own_lines, _ = match(own, total, options.ignore, Findings())
        table = _with_aliases(table, own_lines)
    if 0 in table.values and 2 * pixels[0] > pixels.total():
        table = replace(table, background=table.values.index(0))
    return table, _as_list(lines, table)


def _refuse_ids_among_colours(
    lines: Lines, explained: set[Key], total: KeyCounts, findings: Findings
) -> None:
    dark = []
    for key in lines:
        if is_dark_grey(key) and key not in explained:
            dark.append(key)
    if total.levels and dark:
        mask = total.examples[dark[0]][0]
        message = (
            f"{mask} holds class ids, and other masks hold colours. "
            "Save them all one way, or give a --classes file with both a value and a colour column."
        )
        findings.fail("mixed masks", mask, message)


def _with_aliases(table: ClassTable, own_lines: Lines) -> ClassTable:
    """The folder's own names still lead to their classes, so that it can be read again without --classes."""
    rows = dict(table.reading.rows)
    for key, entry in own_lines.items():
        if key in table.reading.rows:
            rows[fold(entry.name)] = table.reading.rows[key]
    return replace(table, reading=replace(table.reading, rows=rows))


def _as_list(lines: Lines, table: ClassTable) -> tuple[ListedClass, ...]:
    in_colour = has_colours(lines)
    keys = list(lines)
    if not in_colour:
        keys.sort(key=lambda key: lines[key].value or 0)
    written = set()
    for key, entry in lines.items():
        if key not in NOTHING:
            written.add(id(entry))
    entries = []
    for key in keys:
        entry = lines[key]
        is_ignored = table.reading.rows[key] == IGNORE
        if key in NOTHING and (id(entry) in written or (key is None and is_ignored)):
            continue
        written.add(id(entry))
        entries.append(_as_line(key, entry, table, in_colour))
    return tuple(entries)


def _as_line(key: Key, entry: ListedClass, table: ClassTable, in_colour: bool) -> ListedClass:
    row = table.reading.rows[key]
    value = None if in_colour else entry.value
    colour = None
    if isinstance(key, tuple):
        colour = key
    elif not in_colour and row != IGNORE:
        colour = table.palette[row]
    ignore = None  # no mark where the name says it all, so that renaming a class to "ignore" works too
    if row == IGNORE or is_void(entry.name):
        ignore = row == IGNORE
    label = None
    if isinstance(key, str):
        label = entry.drawn_as or entry.name
    elif key is None:
        label = describe(None)
    return ListedClass(entry.name, value, colour, ignore, label)
