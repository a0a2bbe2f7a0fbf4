"""Masks with soft or JPEG edges: finding their true levels, or refusing them."""

from collections.abc import Sequence

import numpy as np

from msnet.classes import Key
from msnet.data.classes.encoding import KeyCounts
from msnet.data.labels import nearest, points_of
from msnet.data.problems import Findings, listing
from msnet.errors import DataError

BLUR = 32  # how far JPEG ringing strays from a class's own level
_ALWAYS = 2**16  # a tolerance under which every pixel takes the nearest class


def sharpen(total: KeyCounts, declared: Sequence[Key], findings: Findings) -> None:
    """Where masks are soft or JPEGs, leave only their true keys in `total`, and set its tolerance.

    Raises DataError where the classes cannot be told apart.
    """
    levels = total.levels
    faint = [key for key in levels if not total.is_solid(key) and key not in declared]
    if total.drawn or not levels or not (total.lossy or total.crowded or _looks_soft(levels, faint)):
        return
    grey = isinstance(levels[0], int)
    plateaus = _plateaus(total, spread=BLUR if total.lossy or grey else 0)
    anchors = _listed(declared, plateaus, grey)
    # More than two levels are guessed only for colours in lossless files, where patches are exact.
    sure = bool(anchors) or not (grey or total.lossy)
    anchors = anchors or (_grey_levels(levels, plateaus) if grey else plateaus)
    distinct = 1 < len(anchors) <= 64 and _least_gap(anchors) >= BLUR / 4 and _cover_most(total, anchors)
    if distinct and (sure or len(anchors) == 2):
        _snap(total, anchors, _ALWAYS if len(anchors) == 2 else BLUR)
        rest = "" if len(anchors) == 2 else ", or is ignored where none is near"
        findings.decide(
            f"The masks have soft or JPEG edges, so each pixel takes the nearest of {listing(anchors)}{rest} "
            "(or list the true ones in --classes)."
        )
        return
    culprit = total.lossy or total.crowded or total.examples[faint[0]][0]
    cause = "is a JPEG, which blurs labels" if total.lossy else "has blurred edges, or is not a mask at all"
    count = f"{'over ' if total.crowded else ''}{len(levels)} {'values' if grey else 'colours'}"
    hint = f" Or, if {listing(anchors)} are the classes, list them in a --classes file." if distinct else ""
    raise DataError(
        f"{culprit} {cause}: the masks hold {count}, and their classes cannot be told apart. "
        f"Export them as PNG, and resize them only by nearest neighbour.{hint}"
    )


def _looks_soft(levels: Sequence[Key], faint: Sequence[Key]) -> bool:
    """Whether most keys occur only on edges. Thin or tiny classes do too, but are few, or have small ids."""
    strays = [key for key in faint if not isinstance(key, int) or key >= BLUR]
    black_and_white = set(levels) - set(faint) == {0, 255}
    enough = 3 if black_and_white else 12 if len(faint) < len(levels) else 32
    return len(strays) >= enough and 2 * len(faint) > len(levels)


def _listed(declared: Sequence[Key], plateaus: Sequence[Key], grey: bool) -> list[Key]:
    """The class list's keys, if they lie far enough apart and account for every patch."""
    choices: list[list[Key]]
    if grey:
        greys: list[Key] = [key[0] for key in declared if isinstance(key, tuple) and len(set(key)) == 1]
        choices = [[key for key in declared if isinstance(key, int)], greys]
    else:
        choices = [[key for key in declared if isinstance(key, tuple)]]
    for keys in (list(dict.fromkeys(keys)) for keys in choices):
        if 1 < len(keys) <= 64 and _least_gap(keys) >= BLUR and (nearest(plateaus, keys)[1] <= BLUR).all():
            return keys
    return []


def _least_gap(keys: Sequence[Key]) -> float:
    return float(min(nearest(keys[:at], [keys[at]])[1].min() for at in range(1, len(keys))))


def _cover_most(total: KeyCounts, anchors: Sequence[Key]) -> bool:
    levels = total.levels
    pixels, near = [total.pixels[key] for key in levels], nearest(levels, anchors)[1] <= BLUR
    return bool(near @ pixels > 0.7 * sum(pixels))


def _plateaus(total: KeyCounts, spread: int) -> list[Key]:
    """The keys that fill patches. Those within `spread` of a more solid one count towards that one."""
    keys = sorted(total.levels, key=lambda key: -total.solid[key])
    solid, pixels = (np.array([counts[key] for key in keys]) for counts in (total.solid, total.pixels))
    points, free = points_of(keys), np.ones(len(keys), bool)
    found = []
    for at in np.flatnonzero(solid)[:256]:
        if free[at]:
            close = free & (np.square(points - points[at]).mean(axis=1) <= spread**2)
            free &= ~close
            if solid[close].sum() >= max(16, (0.03 if total.lossy else 0.25) * pixels[close].sum()):
                found.append(_pure(keys[at]) if total.lossy else keys[at])
    return found


def _pure(key: Key) -> Key:
    """JPEG leaves black and white a little off."""
    for end in (0, 255):
        if nearest([key], [end])[1][0] <= 4:
            return (end, end, end) if isinstance(key, tuple) else end
    return key


def _grey_levels(levels: Sequence[Key], plateaus: Sequence[Key]) -> list[Key]:
    """With black and white where the values come close: thin lines make no patch, nor quite reach white."""
    low, high = float(points_of(levels).min()), float(points_of(levels).max())
    white = 255 if high < 256 else 65535
    if high < white - BLUR and len(plateaus) > 1:
        return list(plateaus)
    ends: list[Key] = [end for end, reached in ((0, low < BLUR), (white, high > 0.6 * white)) if reached]
    return [*ends, *(key for key in plateaus if not ends or nearest([key], ends)[1][0] > BLUR)]


def _snap(total: KeyCounts, anchors: Sequence[Key], tolerance: int) -> None:
    levels = total.levels
    counts = [total.pixels.pop(key) for key in levels]
    for key, pixels, which, distance in zip(levels, counts, *nearest(levels, anchors), strict=True):
        if distance <= tolerance:
            total.pixels[anchors[which]] += pixels
            total.examples.setdefault(anchors[which], total.examples[key])
    total.tolerance, total.two_whites = tolerance, False
