"""Building one class table for a whole data set, and saying each decision that this takes."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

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
from msnet.data.classes.assignment import (
    ignored_beside_ids,
    is_background,
    is_dark_grey,
    is_void,
    match,
    means,
    placeholder,
    renamed_by_id,
)
from msnet.data.classes.class_files import ClassList, ListedClass
from msnet.data.classes.encoding import WHITES, KeyCounts, where_found
from msnet.data.labels import BACKGROUND
from msnet.data.options import DataOptions
from msnet.data.problems import Findings, listing

_BLACK = (0, 0, 0)
_NOTHING = (None, BACKGROUND)  # the keys of undrawn pixels and of clean photos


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
    lines, binding = match(declared, total, options.ignore, findings) if declared else ({}, False)
    own_lines = match(own, total, options.ignore, Findings())[0] if own else {}
    listed = set(lines)
    lines |= _unlisted(total, lines, findings)
    lines = {key: replace(e, colour=e.colour or total.palette.get(key)) for key, e in lines.items()}  # type: ignore[arg-type]
    ignored = _ignored(lines, listed, total, pixels, options, findings)
    for key in [key for key in lines if binding and key not in listed and key not in ignored]:
        _judge_unlisted(key, lines, total, declared, findings)
    _add_background(lines, ignored, total, pixels, options, findings)
    explained = listed | ignored | total.beside_colours
    dark = [key for key in lines if is_dark_grey(key) and key not in explained]
    if total.levels and dark:
        findings.fail(
            "mixed masks",
            total.examples[dark[0]][0],
            f"{total.examples[dark[0]][0]} holds class ids, and other masks hold colours. "
            "Save them all one way, or give a --classes file with both a value and a colour column.",
        )
    table = _assemble(lines, ignored, total, options, findings)
    # The folder's own names still lead to their classes, so that it can be read again without --classes.
    rows = dict(table.reading.rows)
    aliases = {fold(entry.name): rows[key] for key, entry in own_lines.items() if key in rows}
    table = replace(table, reading=replace(table.reading, rows=rows | aliases))
    if 0 in table.values and 2 * pixels[0] > pixels.total():
        table = replace(table, background=table.values.index(0))
    return table, tuple(_as_list(lines, table))


def _as_list(lines: dict[Key, ListedClass], table: ClassTable) -> Iterator[ListedClass]:
    in_colour = any(isinstance(key, tuple) for key in lines)
    shared = {id(entry) for key, entry in lines.items() if key not in _NOTHING}
    for key, entry in sorted(lines.items(), key=lambda line: 0 if in_colour else line[1].value or 0):
        row = table.reading.rows[key]
        if key in _NOTHING and (id(entry) in shared or (key is None and row == IGNORE)):
            continue
        shared.add(id(entry))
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
        yield ListedClass(entry.name, None if in_colour else entry.value, colour, ignore, label)


def _unlisted(total: KeyCounts, lines: dict[Key, ListedClass], findings: Findings) -> dict[Key, ListedClass]:
    """A line for each key that has none."""
    found: dict[Key, ListedClass] = {}
    free = max((e.value for e in lines.values() if e.value and e.value != 255), default=0) + 1
    for key in sorted((k for k in total.pixels if k not in _NOTHING), key=lambda k: (str(type(k)), k)):
        if not isinstance(key, str):
            if key not in lines:
                found[key] = ListedClass(placeholder(key), key if isinstance(key, int) else None)
        elif fold(key) not in lines and fold(key) not in found:
            if key == "__ignore__":
                value = 255
            elif is_background(key) and not lines:
                value = 0
            else:
                value, free = free, free + 1
            found[fold(key)] = ListedClass(key, value)
    if total.whites_are_one_class:
        found |= _other_whites(total, lines, found, findings)
    return found


def _other_whites(
    total: KeyCounts, listed: dict[Key, ListedClass], unlisted: dict[Key, ListedClass], findings: Findings
) -> dict[Key, ListedClass]:
    """Lines that make one class of the values that binary masks were saved with."""
    whites = sorted(key for key in total.levels if isinstance(key, int) and key)
    named = [key for key in whites if key in listed]
    lines = listed | unlisted
    if len(named) > 1 or len(lines) != len(total.levels):
        return {}
    first = (named or whites)[0]
    others = [key for key in whites if key != first]
    findings.decide(
        f"Some masks hold 0 and {first}, others 0 and {listing(others)}: all are one class "
        f"(or --ignore {others[-1]})."
    )
    return {key: replace(lines[first], value=key) for key in others}


def _ignored(
    lines: dict[Key, ListedClass],
    listed: set[Key],
    total: KeyCounts,
    pixels: Counter[Key],
    options: DataOptions,
    findings: Findings,
) -> set[Key]:
    """The keys to ignore: by the user's word, then by the class file's, then by what they look like."""
    for flag, tokens in (("--ignore", options.ignore), ("--keep", options.keep)):
        for token in tokens:
            if any(means(token, key, entry) for key, entry in lines.items()):
                continue
            if isinstance(token, int) and (token == 255 or not any(isinstance(k, tuple) for k in lines)):
                findings.decide(f"{flag} {token}: no mask holds that value.")
                if flag == "--ignore" and all(isinstance(key, int) for key in lines):
                    lines[token] = ListedClass("ignore", token)
            else:
                names = listing((entry.name for entry in lines.values()), 20)
                message = f"{flag} {token} is no class of this data. Give one of: {names}."
                findings.fail("unknown option value", Path(), message)
    ignored: set[Key] = set()
    by_list = []
    for key, entry in lines.items():
        title = describe(key)
        if entry.name not in (placeholder(key), key, "ignore"):
            title += f" ({entry.name})"
        merged = total.whites_are_one_class and key not in listed and _shares_its_name(entry, lines)
        if any(means(token, key, entry) for token in options.ignore):
            ignored.add(key)
        elif any(means(token, key, entry) for token in options.keep) or entry.ignore is False or merged:
            continue
        elif entry.ignore:
            ignored.add(key)
            by_list.append(key)
        elif is_void(entry.name) or (key in total.nodata and key not in listed):
            why = "by its name" if is_void(entry.name) else "as the masks' no-data value"
            share = sum(n for k, n in pixels.items() if _same(k, key)) / max(pixels.total(), 1)
            surely = entry.name == "__ignore__" or (key != 0 and ignored_beside_ids(key, lines))
            if not surely and (share > 0.5 or len(lines) + total.drawn <= 2):
                line = f"{title} covers {share:.0%} of the pixels, so it is the background, and not ignored"
                findings.decide(f"{line} (or --ignore {describe(key)}).")
            else:
                ignored.add(key)
                findings.decide(f"{title} is ignored {why} (or --keep {describe(key)}).")
        elif key not in listed and ignored_beside_ids(key, lines) and set(total.levels) != {0, 255}:
            ignored.add(key)
            findings.decide(f"{key} is ignored, as is usual beside small class ids (or --keep {key}).")
        elif key in (255, 65535) and not listed:
            findings.decide(f"{key} is a class, as no small class ids are beside it (or --ignore {key}).")
        elif key == 0 and key not in listed and not listed and not total.drawn:
            findings.decide("0 is a class, since nothing says otherwise (or --ignore 0).")
    if by_list:
        findings.decide(f"Ignored, as the class list says: {listing(by_list)} (or --keep).")
    return ignored


def _shares_its_name(entry: ListedClass, lines: dict[Key, ListedClass]) -> bool:
    return any(other is not entry and other.name == entry.name for other in lines.values())


def _same(found: Key, key: Key) -> bool:
    return (fold(found) if isinstance(found, str) else found) == key


def _judge_unlisted(
    key: Key, lines: dict[Key, ListedClass], total: KeyCounts, declared: ClassList | None, findings: Findings
) -> None:
    """A key outside a class list that fits: the background, if it is 0 or black, or else a mistake."""
    source = declared and declared.source
    is_near_black = isinstance(key, tuple) and max(key) < 32 and total.levels[0] == key
    if key in (0, _BLACK) or is_near_black or is_background(lines[key].name):
        taken = any(is_background(entry.name) for other, entry in lines.items() if other != key)
        lines[key] = replace(lines[key], name=placeholder(key) if taken else "background")
        shown = describe(key)
        findings.decide(f"{shown} is not in {source}, so it is a class of its own (or --ignore {shown}).")
    elif key not in WHITES or lines[key].name == placeholder(key):  # else it has joined the listed white
        found = next(k for k in total.pixels if _same(k, key))
        names = [e.name for e in declared.entries if e.value is None] if declared else []
        shifted = names and key == len(names) and not any(map(is_background, names))
        hint = f" If 0 is not {names[0]} but the background, add that as its first line." if shifted else ""
        findings.fail(
            "unknown value",
            total.examples[found][0],
            f"{where_found(total, found)} is not in {source}.{hint} "
            f"If it marks unlabelled pixels, give --ignore {_typed(found)}; or add it to the class list.",
        )


def _typed(key: Key) -> str:
    return str(key) if isinstance(key, int) else f'"{describe(key)}"'


def _add_background(
    lines: dict[Key, ListedClass],
    ignored: set[Key],
    total: KeyCounts,
    pixels: Counter[Key],
    options: DataOptions,
    findings: Findings,
) -> None:
    """Give undrawn or transparent pixels, and clean photos, their line."""
    undrawn = total.drawn or None in total.pixels
    what = "Pixels outside every shape" if total.drawn else "Transparent pixels"
    specks = not total.drawn and pixels[None] < 0.01 * pixels.total()
    if undrawn and (options.undrawn == "ignore" or (specks and not options.undrawn and None not in lines)):
        lines[None] = ListedClass("ignore")
        ignored.add(None)
        findings.decide(f"{what} are ignored (or --undrawn background).")
        undrawn = False
    wanted = [key for key, needed in ((None, undrawn), (BACKGROUND, BACKGROUND in total.pixels)) if needed]
    if not wanted:
        return
    named = [
        k
        for k, e in lines.items()
        if is_background(e.drawn_as or e.name) or (is_void(e.name) and k not in ignored)
    ]
    named = [key for key, entry in lines.items() if entry.drawn_as == describe(None)] + named
    if not total.drawn and not named:
        dark: list[Key] = [key for key in (0, _BLACK) if key in lines and pixels[key] > 0.2 * pixels.total()]
        named = dark or ([] if undrawn else [max(set(lines) - ignored, key=pixels.__getitem__, default=0)])
    if named and named[0] in lines:
        entry, gone = lines[named[0]], named[0] in ignored
    else:
        values = {entry.value for entry in lines.values() if entry.value is not None}
        entry, gone = ListedClass("background", max(values - {255}) + 1 if 0 in values else 0), False
    for key in wanted:
        lines.setdefault(key, entry)
        ignored.update([key] if gone else [])
    if undrawn and not gone:
        value = f", value {entry.value}" if total.drawn else ""
        findings.decide(f"{what} are the class {entry.name}{value} (or --undrawn ignore).")


def _assemble(
    lines: dict[Key, ListedClass],
    ignored: set[Key],
    total: KeyCounts,
    options: DataOptions,
    findings: Findings,
) -> ClassTable:
    in_colour = any(isinstance(key, tuple) for key in lines)
    kept = [(key, entry) for key, entry in lines.items() if key not in ignored]
    if not in_colour:
        kept.sort(key=lambda line: line[1].value or 0)
    classes: dict[str, list[Key]] = {}
    for key, entry in kept:
        classes.setdefault(fold(entry.name), []).append(key)
    firsts = [lines[keys[0]] for keys in classes.values()]
    rows: dict[Key, int] = dict.fromkeys(ignored, IGNORE)
    rows |= {fold(lines[key].name): IGNORE for key in ignored}
    for row, (name, keys) in enumerate(classes.items()):
        rows |= {name: row}
        used = [key for key in keys if key not in _NOTHING and (key in total.pixels or not in_colour)]
        if len(used) > 1:
            findings.decide(f"{listing(used)} are one class, {firsts[row].name}.")
    keyed = {key: row for row, keys in enumerate(classes.values()) for key in keys}
    keyed |= dict.fromkeys(ignored, IGNORE)
    if not in_colour and not total.tolerance:  # other folders may hold the same classes as ids or as colours
        for key, entry in lines.items():
            for other in (entry.value, entry.colour):
                if other is not None and not is_dark_grey(other):
                    rows.setdefault(other, keyed[key])
    own = [
        keys[0] if isinstance(keys[0], tuple) else e.colour
        for keys, e in zip(classes.values(), firsts, strict=True)
    ]
    values = list(range(len(firsts))) if in_colour else [entry.value or 0 for entry in firsts]
    if total.drawn and max(values, default=0) > LARGEST_PNG_VALUE:
        findings.decide(f"No PNG holds an id such as {max(values)}, so the classes are numbered from 0.")
        values = list(range(len(firsts)))
    reading = Reading(
        rows | keyed, total.by_colour, total.tolerance, options.line_width or Reading.line_width
    )
    shown = [_shown(key, lines[key], in_colour) for key in lines if key in ignored and key != BACKGROUND]
    names = [entry.name for entry in firsts]
    return ClassTable(names, values, _palette(own, names, in_colour), reading, list(dict.fromkeys(shown)))


def _shown(key: Key, entry: ListedClass, in_colour: bool) -> int | str:
    return describe(key) if in_colour or entry.value is None else entry.value


def _palette(own: list[Colour | None], names: list[str], in_colour: bool) -> list[Colour]:
    """The user's colours, where they can be seen and told apart; others for the rest."""
    palette: list[Colour] = []
    for row, (colour, name) in enumerate(zip(own, names, strict=True)):
        if colour is None or colour in palette or (is_dark_grey(colour) and not in_colour):
            free_black = is_background(name) and _BLACK not in own and _BLACK not in palette
            colour = _BLACK if free_black else default_colour(row)
        palette.append(colour)
    return palette
