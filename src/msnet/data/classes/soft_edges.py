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
    faint = []
    for key in levels:
        if not total.is_solid(key) and key not in declared:
            faint.append(key)
    if total.drawn or not levels or not (total.lossy or total.crowded or _looks_soft(levels, faint)):
        return
    grey = isinstance(levels[0], int)
    plateaus = _plateaus(total, grey)
    anchors = _listed(declared, plateaus, grey)
    # More than two levels are guessed only for colours in lossless files, where patches are exact.
    sure = bool(anchors) or not (grey or total.lossy)
    if not anchors and grey:
        anchors = _grey_levels(levels, plateaus)
    elif not anchors:
        anchors = plateaus
    distinct = 1 < len(anchors) <= 64 and _least_gap(anchors) >= BLUR / 4 and _cover_most(total, anchors)
    if distinct and (sure or len(anchors) == 2):
        _snap(total, anchors, findings)
        return
    message = _why_refused(total, faint, grey)
    if distinct:
        message += f" Or, if {listing(anchors)} are the classes, list them in a --classes file."
    raise DataError(message)


def _why_refused(total: KeyCounts, faint: Sequence[Key], grey: bool) -> str:
    if total.lossy:
        cause = f"{total.lossy} is a JPEG, which blurs labels"
    else:
        culprit = total.crowded or total.examples[faint[0]][0]
        cause = f"{culprit} has blurred edges, or is not a mask at all"
    count = str(len(total.levels))
    if total.crowded:
        count = f"over {count}"
    kind = "values" if grey else "colours"
    return (
        f"{cause}: the masks hold {count} {kind}, and their classes cannot be told apart. "
        "Export them as PNG, and resize them only by nearest neighbour."
    )


def _looks_soft(levels: Sequence[Key], faint: Sequence[Key]) -> bool:
    """Whether most keys occur only on edges. Thin or tiny classes do too, but are few, or have small ids."""
    strays = []
    for key in faint:
        if not isinstance(key, int) or key >= BLUR:
            strays.append(key)
    solid = set(levels) - set(faint)
    if solid == {0, 255}:
        enough = 3
    elif solid:
        enough = 12
    else:
        enough = 32
    return len(strays) >= enough and 2 * len(faint) > len(levels)


def _listed(declared: Sequence[Key], plateaus: Sequence[Key], grey: bool) -> list[Key]:
    """The class list's keys, if they lie far enough apart and account for every patch."""
    values: list[Key] = []
    colours: list[Key] = []
    greys: list[Key] = []
    for key in declared:
        if isinstance(key, int):
            values.append(key)
        elif isinstance(key, tuple):
            colours.append(key)
            if len(set(key)) == 1:
                greys.append(key[0])
    choices = [values, greys] if grey else [colours]
    for choice in choices:
        keys = list(dict.fromkeys(choice))
        if 1 < len(keys) <= 64 and _least_gap(keys) >= BLUR and (nearest(plateaus, keys)[1] <= BLUR).all():
            return keys
    return []


def _distance(key: Key, others: Sequence[Key]) -> float:
    """To the nearest of `others`."""
    _, distances = nearest(others, [key])
    return float(distances.min())


def _least_gap(keys: Sequence[Key]) -> float:
    return min(_distance(keys[at], keys[:at]) for at in range(1, len(keys)))


def _cover_most(total: KeyCounts, anchors: Sequence[Key]) -> bool:
    levels = total.levels
    pixels = [total.pixels[key] for key in levels]
    _, distances = nearest(levels, anchors)
    near = distances <= BLUR
    return bool(near @ pixels > 0.7 * sum(pixels))


def _plateaus(total: KeyCounts, grey: bool) -> list[Key]:
    """The keys that fill patches. In greys and JPEGs, those near a more solid one count towards that one."""
    spread = BLUR if total.lossy or grey else 0
    least_share = 0.03 if total.lossy else 0.25
    keys = sorted(total.levels, key=lambda key: -total.solid[key])
    solid = np.array([total.solid[key] for key in keys])
    pixels = np.array([total.pixels[key] for key in keys])
    points = points_of(keys)
    free = np.ones(len(keys), bool)
    found = []
    for at in np.flatnonzero(solid)[:256]:
        if not free[at]:
            continue
        squared_distances = np.square(points - points[at]).mean(axis=1)
        close = free & (squared_distances <= spread**2)
        free &= ~close
        if solid[close].sum() >= max(16, least_share * pixels[close].sum()):
            found.append(keys[at])
    if total.lossy:
        return list(map(_pure, found))
    return found


def _pure(key: Key) -> Key:
    """JPEG leaves black and white a little off."""
    for end in (0, 255):
        if _distance(key, [end]) <= 4:
            return (end, end, end) if isinstance(key, tuple) else end
    return key


def _grey_levels(levels: Sequence[Key], plateaus: Sequence[Key]) -> list[Key]:
    """With black and white where the values come close: thin lines make no patch, nor quite reach white."""
    points = points_of(levels)
    low, high = float(points.min()), float(points.max())
    white = 255 if high < 256 else 65535
    if high < white - BLUR and len(plateaus) > 1:
        return list(plateaus)
    ends: list[Key] = []
    if low < BLUR:
        ends.append(0)
    if high > 0.6 * white:
        ends.append(white)
    if not ends:
        return list(plateaus)
    between = [key for key in plateaus if _distance(key, ends) > BLUR]
    return ends + between


def _snap(total: KeyCounts, anchors: Sequence[Key], findings: Findings) -> None:
    """Count each key's pixels towards its nearest anchor."""
    decision = f"The masks have soft or JPEG edges, so each pixel takes the nearest of {listing(anchors)}"
    tolerance = _ALWAYS
    if len(anchors) > 2:
        tolerance = BLUR
        decision += ", or is ignored where none is near"
    findings.decide(f"{decision} (or list the true ones in --classes).")
    levels = total.levels
    counts = [total.pixels.pop(key) for key in levels]
    for key, pixels, which, distance in zip(levels, counts, *nearest(levels, anchors), strict=True):
        if distance <= tolerance:
            total.pixels[anchors[which]] += pixels
            total.examples.setdefault(anchors[which], total.examples[key])
    total.tolerance = tolerance
    total.two_whites = False
