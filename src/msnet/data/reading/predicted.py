"""Reading a predicted mask, whichever tool made it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from msnet.classes import IGNORE, ClassTable, Key, Reading
from msnet.data.labels import Raw, decode, keys_of, raw_of, runs
from msnet.images import Window, read_mask


def read_prediction(path: Path, classes: ClassTable, window: Window | None = None) -> NDArray[np.int16]:
    """(H, W) class rows of a mask that holds the table's values or colours; IGNORE where it names no class."""
    raw = raw_of(read_mask(path, window))
    flat = raw.codes.ravel()
    return decode(raw, _reading(raw, np.unique(flat[runs(flat)[0]]), classes))


def _reading(raw: Raw, codes: NDArray[np.integer], classes: ClassTable) -> Reading:
    stored = classes.reading
    colours: dict[Key, int] = {colour: row for row, colour in enumerate(classes.palette)}
    colours |= {key: row for key, row in stored.rows.items() if isinstance(key, tuple)}
    values: dict[Key, int] = {key: row for key, row in stored.rows.items() if isinstance(key, int)}
    values |= {value: row for row, value in enumerate(classes.values)}
    if stored.by_colour:  # its values are row numbers, and a grey is a colour
        greys = {key[0]: row for key, row in colours.items() if isinstance(key, tuple) and len(set(key)) == 1}
    else:
        greys = {value: row for row, value in enumerate(classes.values)}
    shown = colours | {(grey, grey, grey): row for grey, row in greys.items() if (grey,) * 3 not in colours}

    if raw.kind == "colour":
        soft = stored.tolerance and stored.by_colour
        return stored if soft else Reading({None: stored.rows.get(None, IGNORE), **shown})
    if raw.kind == "palette":
        # A palette is decoration unless its colours are the table's. One stray colour does not undo that.
        used = keys_of(codes, raw.kind, raw.legend, by_colour=True)
        known = sum(colour in shown for colour in used)
        if len(set(used)) == len(used) and known > (len(used) / 2 if stored.by_colour else len(used) - 1):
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
    if stored.by_colour and codes.max() >= len(classes) and all(code in greys for code in codes.tolist()):
        return replace(stored, rows=shown)  # a colour mask that happens to show nothing but greys
    # A picture that is black all over is black's class, unless it is a map of row numbers.
    return Reading(values | (greys if raw.was_colour else {}))
