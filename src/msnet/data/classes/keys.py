"""What the keys in labels and the names of classes say, and which of the user's options mean them."""

import re
from collections.abc import Collection, Iterable
from itertools import pairwise

from msnet.classes import Colour, Key, describe, fold, parse_colour
from msnet.data.classes.class_files import ListedClass
from msnet.data.labels import BACKGROUND

_NEAR = 10  # per band. Typing slips and colour pickers stay within it; different classes do not
_VOID_NAMES = {"void", "ignore", "ignored", "ignorelabel", "unlabeled", "unlabelled", "nodata"}

BLACK = (0, 0, 0)
NOTHING = (None, BACKGROUND)  # the keys of undrawn pixels and of clean photos

Token = int | str  # a value, colour or name in an option
Lines = dict[Key, ListedClass]  # each key's line of a class list. Names, as keys, are folded


def is_void(name: str) -> bool:
    return re.sub(r"[\W_]", "", name.casefold()) in _VOID_NAMES


def is_background(name: str) -> bool:
    return name.casefold().strip("_") in ("background", "bg")


def placeholder(key: Key) -> str:
    """The name of a class that nothing names."""
    if isinstance(key, int):
        return f"class {key}"
    return describe(key)


def folded(key: Key) -> Key:
    """A key as `Lines` and tables hold it."""
    if isinstance(key, str):
        return fold(key)
    return key


def has_colours(keys: Iterable[Key]) -> bool:
    return any(isinstance(key, tuple) for key in keys)


def values_of(entries: Iterable[ListedClass]) -> list[int]:
    return [entry.value for entry in entries if entry.value is not None]


def any_means(tokens: Iterable[Token], key: Key, entry: ListedClass) -> bool:
    return any(means(token, key, entry) for token in tokens)


def means(token: Token, key: Key, entry: ListedClass) -> bool:
    """Whether an option's value refers to this key."""
    if isinstance(token, str):
        colour = parse_colour(token)
        if colour:
            return _has_colour(colour, key, entry)
        if not token.removeprefix("-").isdecimal():
            return fold(token) in (fold(entry.name), fold(describe(key)))
    number = int(token)
    return key in (number, str(number), (number,) * 3) or entry.value == number


def _has_colour(colour: Colour, key: Key, entry: ListedClass) -> bool:
    shown = [other for other in (key, entry.colour) if isinstance(other, tuple)]
    if shown:
        return near_colour(colour, shown) is not None
    return colour == (key, key, key)


def near_colour(colour: Colour, candidates: Iterable[Colour]) -> Colour | None:
    """The candidate that is `colour` or slightly off. Dark greys are class ids, so they match exactly."""
    gaps = {}
    for other in candidates:
        gaps[other] = max(abs(a - b) for a, b in zip(colour, other, strict=True))
    if not gaps:
        return None
    best = min(gaps, key=gaps.__getitem__)
    allowed = 0 if is_dark_grey(colour) else _NEAR
    if gaps[best] > allowed:
        return None
    return best


def is_dark_grey(key: Key) -> bool:
    return isinstance(key, tuple) and len(set(key)) == 1 and 0 < key[0] < 32


def ignored_beside_ids(key: Key, keys: Collection[Key]) -> bool:
    """Whether `key` is the usual mark for "ignore": negative, or 255 or 65535 beside small class ids."""
    if not isinstance(key, int):
        return False
    if key not in (255, 65535):
        return key < 0
    ids = []
    for other in keys:
        if isinstance(other, int) and other >= 0 and other not in (key, 65535):
            ids.append(other)
    ids.sort()
    if len(ids) < 2 or ids[-1] > key:
        return False
    if key == 65535:
        return ids[-1] < 4096
    # Grey levels lie far apart; ids are small, or at least have neighbours.
    return ids[-1] <= 32 or any(b - a <= 2 for a, b in pairwise(ids))
