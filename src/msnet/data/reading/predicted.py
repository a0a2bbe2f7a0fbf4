"""Reading a predicted mask, whichever tool made it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from msnet.classes import IGNORE, ClassTable, Key, Reading
from msnet.data.labels import Raw, codes_in, decode, keys_of, raw_of
from msnet.images import Window, read_mask


def read_prediction(path: Path, classes: ClassTable, window: Window | None = None) -> NDArray[np.int16]:
    """(H, W) class rows of a mask that holds the table's values or colours; IGNORE where it names no class."""
    raw = raw_of(read_mask(path, window))
    return decode(raw, _reading(raw, codes_in(raw.codes), classes))


def _rows_by_key(classes: ClassTable) -> tuple[dict[Key, int], dict[Key, int]]:
    """The row of each colour, and of each value."""
    colours: dict[Key, int] = {colour: row for row, colour in enumerate(classes.palette)}
    values: dict[Key, int] = {}
    for key, row in classes.reading.rows.items():
        if isinstance(key, tuple):
            colours[key] = row
        elif isinstance(key, int):
            values[key] = row
    for row, value in enumerate(classes.values):
        values[value] = row
    return colours, values


def _rows_by_grey(classes: ClassTable, colours: dict[Key, int]) -> dict[int, int]:
    if not classes.reading.by_colour:
        return {value: row for row, value in enumerate(classes.values)}
    greys = {}  # the table's values are row numbers, and a grey is a colour
    for colour, row in colours.items():
        if isinstance(colour, tuple) and len(set(colour)) == 1:
            greys[colour[0]] = row
    return greys


def _reading(raw: Raw, codes: NDArray[np.integer], classes: ClassTable) -> Reading:
    stored = classes.reading
    colours, values = _rows_by_key(classes)
    greys = _rows_by_grey(classes, colours)
    shown = dict(colours)
    for grey, row in greys.items():
        shown.setdefault((grey, grey, grey), row)

    if raw.kind == "colour":
        if stored.tolerance and stored.by_colour:
            return stored
        return Reading({None: stored.rows.get(None, IGNORE), **shown})
    if raw.kind == "palette":
        # A palette is decoration unless its colours are the table's. One stray colour does not undo that.
        used = keys_of(codes, raw.kind, raw.legend, by_colour=True)
        known = sum(colour in shown for colour in used)
        enough = known == len(used) or (stored.by_colour and known > len(used) / 2)
        if enough and len(set(used)) == len(used):
            return Reading(shown, by_colour=True)
        return Reading(values)

    if len(classes) == 2 and not stored.by_colour and set(classes.values) in ({0, 1}, {0, 255}):
        # Binary masks come as 0/1, 0/255 or soft, as the tool likes. Beside 1, though, 255 means "ignore".
        white = values[max(classes.values)]
        if set(codes.tolist()) <= {0, 1, 255} and (1 in codes or raw.nodata == 255):
            return Reading({0: values[0], 1: white})
        if raw.lossy or stored.tolerance or set(codes.tolist()) <= {0, 255}:
            return Reading({0: values[0], 255: white}, tolerance=255)
    if stored.tolerance and codes.max() >= len(classes):
        return stored
    if stored.by_colour and codes.max() >= len(classes) and set(codes.tolist()) <= set(greys):
        return replace(stored, rows=shown)  # a colour mask that happens to show nothing but greys
    # A picture that is black all over is black's class, unless it is a map of row numbers.
    if raw.was_colour:
        return Reading(values | greys)
    return Reading(values)
