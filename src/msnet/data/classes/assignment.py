"""Which line of a class list belongs to which key in the labels."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from msnet.classes import Colour, describe, fold
from msnet.data.classes.class_files import ClassList, ListedClass
from msnet.data.classes.encoding import KeyCounts
from msnet.data.classes.keys import (
    BLACK,
    Lines,
    Token,
    any_means,
    has_colours,
    ignored_beside_ids,
    is_background,
    is_dark_grey,
    is_void,
    near_colour,
    placeholder,
    values_of,
)
from msnet.data.labels import BACKGROUND
from msnet.data.problems import Findings, listing


def match(
    declared: ClassList, total: KeyCounts, ignore: Sequence[Token], findings: Findings
) -> tuple[Lines, bool]:
    """Each key's line, for keys that no label uses too; and whether the list fits, so that it is binding."""
    if any(isinstance(key, str) and key != BACKGROUND for key in total.pixels):
        return _match_names(declared), True
    if has_colours(total.pixels):
        return _match_colours(declared, total, findings)
    return _match_values(declared, total, ignore, findings), True


def renamed_by_id(given: ClassList, own: ClassList) -> ClassList:
    """Tie new or merged names in `given` to the shapes that the folder's own list has under the same ids."""
    labels: dict[int | None, str] = {}
    for entry in own.entries:
        if entry.value is not None:
            labels[entry.value] = entry.name
    uses = Counter(fold(entry.name) for entry in given.entries)
    own_names = set(map(fold, labels.values()))
    entries = []
    for entry in given.entries:
        name = fold(entry.name)
        if entry.drawn_as or (name in own_names and uses[name] == 1):
            entries.append(entry)
        else:
            entries.append(replace(entry, drawn_as=labels.get(entry.value)))
    return replace(given, entries=tuple(entries))


def _match_names(declared: ClassList) -> Lines:
    has_background = any(is_background(entry.name) for entry in declared.entries)
    first_value = 0 if has_background else 1
    entries = declared.numbered(first_value).entries
    values = {}
    for entry in entries:
        if entry.value is not None:
            values[fold(entry.name)] = entry.value
    matched: Lines = {}
    for entry in entries:
        name = fold(entry.name)
        if entry.value is None and not entry.ignore:  # an empty cell must not read as 0, the background
            taken = set(values.values())
            free = max(taken - {255}, default=0) + 1
            if is_background(name) and 0 not in taken:
                free = 0
            entry = replace(entry, value=values.setdefault(name, free))
        matched[fold(entry.drawn_as or entry.name)] = entry
    return matched


def _match_colours(declared: ClassList, total: KeyCounts, findings: Findings) -> tuple[Lines, bool]:
    by_colour = _by_colour(declared.entries)
    by_grey = {}
    for entry in declared.entries:
        if entry.value is not None and entry.colour:
            by_grey[entry.value, entry.value, entry.value] = entry
    found = sorted(key for key in total.pixels if isinstance(key, tuple))
    matched: Lines = {}
    slightly_off = []
    for key in found:
        near = near_colour(key, by_colour)
        if near:
            matched[key] = by_colour[near]
        if near and near != key:
            slightly_off.append(key)
    for key in found:
        if is_dark_grey(key) and key in by_grey:
            matched[key] = by_grey[key]
    telling = set(found) - {BLACK}  # black is in every list
    if 2 * len(telling.intersection(matched)) < len(telling):
        return _exact_colours(declared, matched, findings), False
    if slightly_off:
        findings.decide(
            f"{listing(slightly_off)} are slightly off in {declared.source}, and take the nearest line."
        )
    return _in_listed_order(declared, matched), True


def _by_colour(entries: Iterable[ListedClass]) -> dict[Colour, ListedClass]:
    return {entry.colour: entry for entry in entries if entry.colour}


def _exact_colours(declared: ClassList, matched: Lines, findings: Findings) -> Lines:
    """For a list that is wrong, in which a near miss proves nothing."""
    exact: Lines = {key: entry for key, entry in matched.items() if key == entry.colour}
    message = f"{declared.source} does not have the masks' colours"
    if exact:
        message += f", except for {listing(entry.name for entry in exact.values())}"
    message += (
        ", so the masks' own colours are the classes. "
        "To name them: `msnet check --write-classes classes.csv`, edit it, and give --classes."
    )
    findings.warn("class file does not match", Path(declared.source), message)
    return exact


def _in_listed_order(declared: ClassList, matched: Lines) -> Lines:
    """With the list's other colours, which no mask holds."""
    ordered: Lines = {}
    for entry in declared.entries:
        for key, line in matched.items():
            if line is entry:
                ordered[key] = entry
        if entry.colour or entry.drawn_as == describe(None):
            ordered.setdefault(entry.colour, entry)
    return ordered


def _match_values(
    declared: ClassList, total: KeyCounts, ignore: Sequence[Token], findings: Findings
) -> Lines:
    found = total.values
    entries, source = declared.entries, declared.source
    if values_of(entries):
        _require_values(declared, findings)
    else:
        entries = _by_shown_colour(entries, found, total)
        entries = entries or _by_position(declared, found, total, ignore, findings)
    matched: Lines = {}
    for entry in entries:
        if entry.value is not None:
            matched[entry.value] = entry
    for token in ignore:
        if isinstance(token, int) and token != 0 and token in found and token not in matched:
            found.remove(token)
    if set(matched) == {0} and _is_object(entries[0]) and not total.drawn and _is_binary(found):
        return _as_only_object(entries[0], found, source, findings)
    white = max(found, default=0)
    if white in (255, 65535) and set(found) <= {0, white} and set(matched) in ({0, 1}, {1}):
        matched[white] = replace(matched.pop(1), value=white)
        findings.decide(f"The masks hold {white} where {source} says 1: {white} is {matched[white].name}.")
    return matched


def _is_object(entry: ListedClass) -> bool:
    return bool(entry.name) and not (is_background(entry.name) or is_void(entry.name) or entry.ignore)


def _as_only_object(entry: ListedClass, found: Collection[int], source: str, findings: Findings) -> Lines:
    """A single name for binary masks is the object's, as Ultralytics reads it."""
    white = 1 if 1 in found else 255
    name = entry.name
    if name == placeholder(0):
        name = placeholder(white)
    findings.decide(f"{source} has one name, so 0 is the background and {white} is {name}.")
    return {0: ListedClass("background", 0), white: replace(entry, name=name, value=white)}


def _is_binary(values: Collection[int]) -> bool:
    return set(values) - {0} in ({1}, {255}, {1, 255})


def _require_values(declared: ClassList, findings: Findings) -> None:
    for entry in declared.entries:
        if entry.value is None and not entry.ignore and not entry.drawn_as:
            message = f"{entry.name!r} has no value in {declared.source}, unlike the others. Give it one."
            findings.fail("class without a value", Path(declared.source), message)


def _by_shown_colour(
    entries: Sequence[ListedClass], found: Sequence[int], total: KeyCounts
) -> tuple[ListedClass, ...]:
    """Values for a list of colours, where the masks' palette or greys show those colours."""
    by_colour = _by_colour(entries)
    values: dict[ListedClass, int] = {}
    for value in found:
        shown = total.palette.get(value, (value, value, value))
        near = near_colour(shown, by_colour)
        if near:
            values.setdefault(by_colour[near], value)
        elif not ignored_beside_ids(value, found):
            return ()
    are_in_order = all(entries.index(entry) == value for entry, value in values.items())
    if len(values) < 2 or are_in_order:
        return ()
    return _with_values(values.keys(), values.values())


def _with_values(entries: Iterable[ListedClass], values: Iterable[int]) -> tuple[ListedClass, ...]:
    numbered = []
    for entry, value in zip(entries, values, strict=True):
        numbered.append(replace(entry, value=value))
    return tuple(numbered)


def _by_position(
    declared: ClassList, found: Sequence[int], total: KeyCounts, ignore: Sequence[Token], findings: Findings
) -> tuple[ListedClass, ...]:
    """Values for a list of names alone: from 0, unless the masks show that it must be otherwise."""
    entries = [entry for entry in declared.entries if entry.name != "__ignore__"]
    kept = []
    for value in found:
        is_ignored = any_means(ignore, value, ListedClass(""))
        if not is_ignored and not ignored_beside_ids(value, found):
            kept.append(value)
    count = len(entries)
    if total.drawn or not kept:
        return declared.numbered().entries
    if kept[-1] < count and count > 1:
        first = entries[0].name
        if not (is_background(first) or is_void(first)):
            findings.decide(
                f"The first name in {declared.source}, {first}, is value 0 (or add a line above)."
            )
        return declared.numbered().entries
    if count == 1 or (kept[0] >= 1 and kept[-1] == count):
        findings.decide(f"The first name in {declared.source} is value 1 (a 'value' column overrides this).")
        return declared.numbered(1).entries
    if len(kept) == count and kept[1] >= count:
        findings.decide(f"The names in {declared.source} are the values {listing(kept)}, in that order.")
        return _with_values(entries, kept)
    return declared.numbered().entries
