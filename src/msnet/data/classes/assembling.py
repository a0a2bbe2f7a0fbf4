"""From each key's line to the table's rows, values and colours. Lines with one name are one class."""

from msnet.classes import (
    IGNORE,
    LARGEST_PNG_VALUE,
    ClassTable,
    Colour,
    Key,
    Reading,
    default_colour,
    describe,
    fold,
)
from msnet.data.classes.encoding import KeyCounts
from msnet.data.classes.keys import BLACK, NOTHING, Lines, has_colours, is_background, is_dark_grey
from msnet.data.labels import BACKGROUND
from msnet.data.options import DataOptions
from msnet.data.problems import Findings, listing


def assemble(
    lines: Lines, ignored: set[Key], total: KeyCounts, options: DataOptions, findings: Findings
) -> ClassTable:
    in_colour = has_colours(lines)
    classes = _keys_by_class(lines, ignored, in_colour)
    names, values = [], []
    own_colours: list[Colour | None] = []
    for keys in classes.values():
        first = lines[keys[0]]
        names.append(first.name)
        values.append(first.value or 0)
        if isinstance(keys[0], tuple):
            own_colours.append(keys[0])
        else:
            own_colours.append(first.colour)
        used = []
        for key in keys:
            if key not in NOTHING and (key in total.pixels or not in_colour):
                used.append(key)
        if len(used) > 1:
            findings.decide(f"{listing(used)} are one class, {first.name}.")
    if in_colour:
        values = list(range(len(names)))
    if total.drawn and max(values, default=0) > LARGEST_PNG_VALUE:
        findings.decide(f"No PNG holds an id such as {max(values)}, so the classes are numbered from 0.")
        values = list(range(len(names)))

    rows = _rows(lines, classes, ignored, both_ways=not in_colour and not total.tolerance)
    reading = Reading(rows, total.by_colour, total.tolerance, options.line_width or Reading.line_width)
    palette = _palette(own_colours, names, in_colour)
    return ClassTable(names, values, palette, reading, _as_shown(lines, ignored, in_colour))


def _keys_by_class(lines: Lines, ignored: set[Key], in_colour: bool) -> dict[str, list[Key]]:
    """Each folded name's keys, in the order of the table's rows."""
    kept = [key for key in lines if key not in ignored]
    if not in_colour:
        kept.sort(key=lambda key: lines[key].value or 0)
    classes: dict[str, list[Key]] = {}
    for key in kept:
        classes.setdefault(fold(lines[key].name), []).append(key)
    return classes


def _rows(lines: Lines, classes: dict[str, list[Key]], ignored: set[Key], both_ways: bool) -> dict[Key, int]:
    """The row of each key and name. `both_ways` is for other folders, which may hold ids or colours."""
    rows: dict[Key, int] = dict.fromkeys(ignored, IGNORE)
    for key in ignored:
        rows[fold(lines[key].name)] = IGNORE
    row_of_key: dict[Key, int] = dict.fromkeys(ignored, IGNORE)
    for row, (name, keys) in enumerate(classes.items()):
        rows[name] = row
        row_of_key |= dict.fromkeys(keys, row)
    if both_ways:
        for key, entry in lines.items():
            for other in (entry.value, entry.colour):
                if other is not None and not is_dark_grey(other):
                    rows.setdefault(other, row_of_key[key])
    return rows | row_of_key


def _as_shown(lines: Lines, ignored: set[Key], in_colour: bool) -> list[int | str]:
    """The ignored keys, as the user would type them."""
    shown: list[int | str] = []
    for key, entry in lines.items():
        if key not in ignored or key == BACKGROUND:
            continue
        if in_colour or entry.value is None:
            shown.append(describe(key))
        else:
            shown.append(entry.value)
    return list(dict.fromkeys(shown))


def _palette(own: list[Colour | None], names: list[str], in_colour: bool) -> list[Colour]:
    """The user's colours, where they can be seen and told apart; others for the rest."""
    palette: list[Colour] = []
    for row, (colour, name) in enumerate(zip(own, names, strict=True)):
        if colour is not None and colour not in palette and (in_colour or not is_dark_grey(colour)):
            palette.append(colour)
        elif is_background(name) and BLACK not in own and BLACK not in palette:
            palette.append(BLACK)
        else:
            palette.append(default_colour(row))
    return palette
