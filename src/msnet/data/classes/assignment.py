"""Which line of a class list, and which of the user's options, belongs to which key in the labels."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from msnet.classes import Colour, Key, describe, fold, parse_colour
from msnet.data.classes.class_files import ClassList, ListedClass
from msnet.data.classes.encoding import KeyCounts
from msnet.data.labels import BACKGROUND
from msnet.data.problems import Findings, listing

_NEAR = 10  # per band. Typing slips and colour pickers stay within it; different classes do not
_VOID_NAMES = {"void", "ignore", "ignored", "ignorelabel", "unlabeled", "unlabelled", "nodata"}

Token = int | str  # a value, colour or name in an option


def is_void(name: str) -> bool:
    return re.sub(r"[\W_]", "", name.casefold()) in _VOID_NAMES


def is_background(name: str) -> bool:
    return name.casefold().strip("_") in ("background", "bg")


def placeholder(key: Key) -> str:
    """The name of a class that nothing names."""
    return f"class {key}" if isinstance(key, int) else describe(key)


def means(token: Token, key: Key, entry: ListedClass) -> bool:
    """Whether an option's value refers to this key."""
    colour = parse_colour(token) if isinstance(token, str) else None
    if colour:
        shown = [other for other in (key, entry.colour) if isinstance(other, tuple)]
        if shown:
            return near_colour(colour, shown) is not None
        return colour == (key, key, key)
    if isinstance(token, str) and not token.removeprefix("-").isdecimal():
        return fold(token) in (fold(entry.name), fold(describe(key)))
    number = int(token)
    return key in (number, str(number), (number,) * 3) or entry.value == number


def near_colour(colour: Colour, candidates: Iterable[Colour]) -> Colour | None:
    """The candidate that is `colour` or slightly off. Dark greys are class ids, so they match exactly."""
    gaps = {}
    for other in candidates:
        gaps[other] = max(abs(a - b) for a, b in zip(colour, other, strict=True))
    if not gaps:
        return None
    best = min(gaps, key=gaps.__getitem__)
    allowed = 0 if is_dark_grey(colour) else _NEAR
    return best if gaps[best] <= allowed else None


def is_dark_grey(key: Key) -> bool:
    return isinstance(key, tuple) and len(set(key)) == 1 and 0 < key[0] < 32


def ignored_beside_ids(key: Key, keys: Collection[Key]) -> bool:
    """Whether `key` is the usual mark for "ignore": negative, or 255 or 65535 beside small class ids."""
    if not isinstance(key, int) or key < 0:
        return isinstance(key, int)
    ids = sorted(other for other in keys if isinstance(other, int) and 0 <= other != key and other != 65535)
    if key not in (255, 65535) or len(ids) < 2 or ids[-1] > key:
        return False
    if key == 65535:
        return ids[-1] < 4096
    # Grey levels lie far apart; ids are small, or at least have neighbours.
    return ids[-1] <= 32 or any(b - a <= 2 for a, b in pairwise(ids))


def match(
    declared: ClassList, total: KeyCounts, ignore: Sequence[Token], findings: Findings
) -> tuple[dict[Key, ListedClass], bool]:
    """Each key's line, for keys that no label uses too; and whether the list fits, so that it is binding."""
    if any(isinstance(key, str) and key != BACKGROUND for key in total.pixels):
        return _match_names(declared), True
    if any(isinstance(key, tuple) for key in total.pixels):
        return _match_colours(declared, total, findings)
    return _match_values(declared, total, ignore, findings), True


def renamed_by_id(given: ClassList, own: ClassList) -> ClassList:
    """Tie new or merged names in `given` to the shapes that the folder's own list has under the same ids."""
    labels: dict[int | None, str] = {e.value: e.name for e in own.entries if e.value is not None}
    uses = Counter(fold(entry.name) for entry in given.entries)
    kept = {name for name in map(fold, labels.values()) if uses[name] == 1}
    entries = []
    for entry in given.entries:
        if entry.drawn_as or fold(entry.name) in kept:
            entries.append(entry)
        else:
            entries.append(replace(entry, drawn_as=labels.get(entry.value)))
    return replace(given, entries=tuple(entries))


def _match_names(declared: ClassList) -> dict[Key, ListedClass]:
    has_background = any(is_background(entry.name) for entry in declared.entries)
    entries = declared.numbered(0 if has_background else 1).entries
    values = {fold(entry.name): entry.value for entry in entries if entry.value is not None}
    matched: dict[Key, ListedClass] = {}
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


def _match_colours(
    declared: ClassList, total: KeyCounts, findings: Findings
) -> tuple[dict[Key, ListedClass], bool]:
    by_colour = {entry.colour: entry for entry in declared.entries if entry.colour}
    by_grey = {(e.value,) * 3: e for e in declared.entries if e.value is not None and e.colour}
    found = sorted(key for key in total.pixels if isinstance(key, tuple))
    nearby = {key: near_colour(key, by_colour) for key in found}
    matched: dict[Key, ListedClass] = {key: by_colour[near] for key, near in nearby.items() if near}
    matched |= {key: by_grey[key] for key in found if is_dark_grey(key) and key in by_grey}
    telling = [key for key in found if key != (0, 0, 0)]  # black is in every list
    if 2 * sum(key in matched for key in telling) < len(telling):
        # A near miss proves nothing in a list that is wrong.
        matched = {key: entry for key, entry in matched.items() if key == entry.colour}
        but = f", except for {listing(entry.name for entry in matched.values())}" if matched else ""
        findings.warn(
            "class file does not match",
            Path(declared.source),
            f"{declared.source} does not have the masks' colours{but}, so the masks' own colours are the "
            "classes. To name them: `msnet check --write-classes classes.csv`, edit it, and give --classes.",
        )
        return matched, False
    if off := [key for key, near in nearby.items() if near and near != key]:
        findings.decide(f"{listing(off)} are slightly off in {declared.source}, and take the nearest line.")
    ordered: dict[Key, ListedClass] = {}
    for entry in declared.entries:
        ordered |= {key: entry for key in matched if matched[key] is entry}
        if entry.colour or entry.drawn_as == describe(None):
            ordered.setdefault(entry.colour, entry)
    return ordered, True


def _match_values(
    declared: ClassList, total: KeyCounts, ignore: Sequence[Token], findings: Findings
) -> dict[Key, ListedClass]:
    found = sorted(key for key in total.pixels if isinstance(key, int))
    entries, source = declared.entries, declared.source
    if all(entry.value is None for entry in entries):
        entries = _by_shown_colour(entries, found, total) or _by_position(declared, total, ignore, findings)
    else:
        _require_values(declared, findings)
    matched: dict[Key, ListedClass] = {e.value: e for e in entries if e.value is not None}
    found = [value for value in found if not value or value in matched or value not in ignore]
    white = max(found, default=0)
    only_name = entries[0].name if set(matched) == {0} else None
    is_object = only_name and not (is_background(only_name) or is_void(only_name) or entries[0].ignore)
    if is_object and not total.drawn and _is_binary(found):  # as Ultralytics reads a single name
        white = 1 if 1 in found else white
        only_name = placeholder(white) if only_name == placeholder(0) else str(only_name)
        findings.decide(f"{source} has one name, so 0 is the background and {white} is {only_name}.")
        return {0: ListedClass("background", 0), white: replace(entries[0], name=only_name, value=white)}
    if white in (255, 65535) and set(found) <= {0, white} and set(matched) in ({0, 1}, {1}):
        matched[white] = replace(matched.pop(1), value=white)
        findings.decide(f"The masks hold {white} where {source} says 1: {white} is {matched[white].name}.")
    return matched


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
    by_colour = {entry.colour: entry for entry in entries if entry.colour}
    values: dict[ListedClass, int] = {}
    for value in found:
        if near := near_colour(total.palette.get(value, (value, value, value)), by_colour):
            values.setdefault(by_colour[near], value)
        elif not ignored_beside_ids(value, found):
            return ()
    if len(values) < 2 or all(entries.index(entry) == value for entry, value in values.items()):
        return ()
    return tuple(replace(entry, value=value) for entry, value in values.items())


def _by_position(
    declared: ClassList, total: KeyCounts, ignore: Sequence[Token], findings: Findings
) -> tuple[ListedClass, ...]:
    """Values for a list of names alone: from 0, unless the masks show that it must be otherwise."""
    entries = [entry for entry in declared.entries if entry.name != "__ignore__"]
    found = sorted(key for key in total.pixels if isinstance(key, int))
    kept = []
    for value in found:
        is_ignored = any(means(token, value, ListedClass("")) for token in ignore)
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
        return tuple(replace(entry, value=value) for entry, value in zip(entries, kept, strict=True))
    return declared.numbered().entries
