"""Lines for what no class list names: other keys in the labels, undrawn pixels, and clean photos."""

from collections import Counter
from dataclasses import replace

from msnet.classes import Key, describe, fold
from msnet.data.classes.class_files import ClassList, ListedClass
from msnet.data.classes.encoding import WHITES, KeyCounts, where_found
from msnet.data.classes.keys import (
    BLACK,
    NOTHING,
    Lines,
    folded,
    is_background,
    is_void,
    placeholder,
    values_of,
)
from msnet.data.labels import BACKGROUND
from msnet.data.options import DataOptions
from msnet.data.problems import Findings, listing


def unlisted_lines(total: KeyCounts, listed: Lines, findings: Findings) -> Lines:
    """A line for each key that has none."""
    taken = set(values_of(listed.values())) - {0, 255}
    free = max(taken, default=0) + 1
    keys = [key for key in total.pixels if key not in NOTHING]
    keys.sort(key=lambda key: (str(type(key)), key))
    found: Lines = {}
    for key in keys:
        if folded(key) in listed or folded(key) in found:
            continue
        if isinstance(key, int):
            found[key] = ListedClass(placeholder(key), key)
        elif not isinstance(key, str):
            found[key] = ListedClass(placeholder(key))
        elif key == "__ignore__":
            found[key] = ListedClass(key, 255)
        elif is_background(key) and not listed:
            found[fold(key)] = ListedClass(key, 0)
        else:
            found[fold(key)] = ListedClass(key, free)
            free += 1
    if total.whites_are_one_class:
        found |= _other_whites(total, listed, found, findings)
    return found


def _other_whites(total: KeyCounts, listed: Lines, unlisted: Lines, findings: Findings) -> Lines:
    """Lines that make one class of the values that binary masks were saved with."""
    whites = sorted(set(total.values) - {0})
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


def judge_unlisted(key: Key, lines: Lines, total: KeyCounts, declared: ClassList, findings: Findings) -> None:
    """A key outside a class list that fits: the background, if it is 0 or black, or else a mistake."""
    entry = lines[key]
    is_near_black = isinstance(key, tuple) and max(key) < 32 and total.levels[0] == key
    if key in (0, BLACK) or is_near_black or is_background(entry.name):
        name = "background"
        for other, line in lines.items():
            if other != key and is_background(line.name):
                name = placeholder(key)
        lines[key] = replace(entry, name=name)
        shown = describe(key)
        findings.decide(
            f"{shown} is not in {declared.source}, so it is a class of its own (or --ignore {shown})."
        )
    elif key not in WHITES or entry.name == placeholder(key):  # else it has joined the listed white
        _report_unlisted(key, total, declared, findings)


def _report_unlisted(key: Key, total: KeyCounts, declared: ClassList, findings: Findings) -> None:
    found = next(other for other in total.pixels if folded(other) == key)
    message = f"{where_found(total, found)} is not in {declared.source}."
    names = [entry.name for entry in declared.entries if entry.value is None]
    if names and key == len(names) and not any(map(is_background, names)):
        message += f" If 0 is not {names[0]} but the background, add that as its first line."
    typed = describe(found)
    if not isinstance(found, int):
        typed = f'"{typed}"'
    message += f" If it marks unlabelled pixels, give --ignore {typed}; or add it to the class list."
    findings.fail("unknown value", total.examples[found][0], message)


def add_background(
    lines: Lines,
    ignored: set[Key],
    total: KeyCounts,
    pixels: Counter[Key],
    options: DataOptions,
    findings: Findings,
) -> None:
    """Give undrawn or transparent pixels, and clean photos, their line."""
    what = "Pixels outside every shape" if total.drawn else "Transparent pixels"
    wanted: list[Key] = []
    if total.drawn or None in total.pixels:
        are_specks = not total.drawn and pixels[None] < 0.01 * pixels.total()
        if options.undrawn == "ignore" or (are_specks and not options.undrawn and None not in lines):
            lines[None] = ListedClass("ignore")
            ignored.add(None)
            findings.decide(f"{what} are ignored (or --undrawn background).")
        else:
            wanted.append(None)
    has_undrawn = bool(wanted)
    if BACKGROUND in total.pixels:
        wanted.append(BACKGROUND)
    if not wanted:
        return

    candidates = _named_as_background(lines, ignored)
    if not candidates and not total.drawn:
        candidates = _likely_background(lines, ignored, pixels, has_undrawn)
    if candidates and candidates[0] in lines:
        entry = lines[candidates[0]]
        is_ignored = candidates[0] in ignored
    else:
        entry = _new_background(lines)
        is_ignored = False
    for key in wanted:
        lines.setdefault(key, entry)
    if is_ignored:
        ignored.update(wanted)
    elif has_undrawn:
        value = f", value {entry.value}" if total.drawn else ""
        findings.decide(f"{what} are the class {entry.name}{value} (or --undrawn ignore).")


def _named_as_background(lines: Lines, ignored: set[Key]) -> list[Key]:
    """The keys whose lines say that they are the background, the surest first."""
    keys = []
    for key, entry in lines.items():
        if entry.drawn_as == describe(None):
            keys.append(key)
    for key, entry in lines.items():
        if is_background(entry.drawn_as or entry.name) or (is_void(entry.name) and key not in ignored):
            keys.append(key)
    return keys


def _likely_background(lines: Lines, ignored: set[Key], pixels: Counter[Key], has_undrawn: bool) -> list[Key]:
    """Black, if there is much of it. Or else, for clean photos alone, the largest class."""
    for key in (0, BLACK):
        if key in lines and pixels[key] > 0.2 * pixels.total():
            return [key]
    if has_undrawn:
        return []
    return [max(set(lines) - ignored, key=pixels.__getitem__, default=0)]


def _new_background(lines: Lines) -> ListedClass:
    taken = set(values_of(lines.values()))
    if 0 in taken:
        return ListedClass("background", max(taken - {255}) + 1)
    return ListedClass("background", 0)
