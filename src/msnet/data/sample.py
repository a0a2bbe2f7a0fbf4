"""One labelled image, and reading its pixels and labels."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from msnet.classes import IGNORE, ClassTable, Key, Reading
from msnet.data.labels import LabelSource, Size, decode, keys_of, raw_of, runs
from msnet.errors import DataError
from msnet.images import ImageFile, ImageInfo, Picture, Window, read_image, read_mask, windows

_PIECE_SIDE = 2048


@dataclass(frozen=True, slots=True)
class Sample:
    """An image with its labels, or a block of a huge one. Holds facts about the pixels, never the pixels."""

    name: str  # the image's path below the data folder; a block has its image's name
    image: Path
    labels: LabelSource
    height: int
    width: int
    bands: int
    dtype: str
    georeferenced: bool
    counts: dict[int, int] = field(hash=False)  # pixels of each class row; ignored and no-data left out
    digest: str  # of the picture, and the window
    label_digest: str
    low: tuple[float, ...]  # each band's range, no-data left out (8-bit JPEGs: as seen at 1/8 size)
    high: tuple[float, ...]
    image_size: Size  # of the whole image
    thumbnail: bytes = field(repr=False)  # for finding copies
    window: Window | None = None
    # Set where a folder labels a model's classes in its own way, such as by other ids or palettes.
    reading: Reading | None = field(default=None, repr=False, hash=False)


def read_labels(sample: Sample, classes: ClassTable, window: Window | None = None) -> NDArray[np.int16]:
    """(H, W) class rows of the sample or a window of it, IGNORE where ignored."""
    reading = sample.reading or classes.reading
    (raw,) = sample.labels.read(sample.image_size, [_in_image(sample, window)], reading.line_width)
    return decode(raw, reading)


def read_pixels(sample: Sample, window: Window | None = None) -> Picture:
    """The sample's picture, or a window of it."""
    return read_image(sample.image, _in_image(sample, window))


def read_prediction(path: Path, classes: ClassTable, window: Window | None = None) -> NDArray[np.int16]:
    """(H, W) class rows of a mask made by any tool, IGNORE where it names no class.

    The mask may hold the table's values or its colours. A palette counts only if its colours are the table's.
    """
    raw = raw_of(read_mask(path, window))
    flat, stored = raw.codes.ravel(), classes.reading
    codes = np.unique(flat[runs(flat)[0]])
    colours: dict[Key, int] = {colour: row for row, colour in enumerate(classes.palette)}
    colours |= {key: row for key, row in stored.rows.items() if isinstance(key, tuple)}
    values: dict[Key, int] = {key: row for key, row in stored.rows.items() if isinstance(key, int)}
    values |= {value: row for row, value in enumerate(classes.values)}
    if raw.lossy and len(classes) == 2 and max(classes.values) == 1 and 64 < codes.max() < 256:
        return decode(raw, Reading({0: values[0], 255: values[1]}, tolerance=255))
    reading = replace(stored, rows={None: stored.rows.get(None, IGNORE)} | values | colours, by_colour=False)
    if raw.kind == "palette":
        shown = keys_of(codes[codes != raw.nodata], raw.kind, raw.legend, by_colour=True)
        known = [stored.row(colour) is not None or colour in colours for colour in shown]
        ours = all(values.get(code) == colours.get(c) for code, c in zip(codes.tolist(), shown, strict=False))
        # Most of the colours, not all: no-data or a stray class must not turn the rest into indices.
        if not ours and len(set(shown)) == len(shown) and 2 * sum(known) > len(known):
            if stored.by_colour or all(known):
                reading = replace(reading, rows=reading.rows if not stored.tolerance else stored.rows)
                return decode(raw, replace(reading, by_colour=True))
    if stored.tolerance and (raw.kind == "colour" or codes.max() >= len(classes)):
        return decode(raw, replace(stored, by_colour=False) if raw.kind == "palette" else stored)
    if len(classes) == 2 and raw.kind != "colour" and set(classes.values) in ({0, 1}, {0, 255}):
        # A binary mask is 0/1 or 0/255 as its tool likes, but one with both uses 255 for "ignore".
        other = 256 - max(classes.values)
        if other == 1 or (raw.kind == "value" and raw.nodata != 255 and 1 not in codes):
            values[other] = values[max(classes.values)]
    greys = {key[0]: row for key, row in colours.items() if isinstance(key, tuple) and len(set(key)) == 1}
    if raw.kind == "value" and stored.by_colour and all(code in greys for code in codes.tolist()):
        values = dict(greys.items())  # a colour mask that happens to show nothing but greys
    return decode(raw, replace(reading, rows={**reading.rows, **values}, tolerance=0))


def block_of(sample: Sample, classes: ClassTable, window: Window) -> Sample:
    """The part of a whole `sample` under `window`, as a sample of its own."""
    return blocks_of(sample, classes, [Window(*window)])[0]


def blocks_of(sample: Sample, classes: ClassTable, parts: Sequence[Window]) -> list[Sample]:
    """Several blocks, for which the image and its labels are opened once."""
    reading, whole = sample.reading or classes.reading, Window(0, 0, *sample.image_size)
    if outside := [part for part in parts if part.overlap(whole) != part]:
        raise DataError(f"{sample.image} is {whole.width}x{whole.height}, too small for {outside[0]}.")
    pieces = [
        (at, piece.shifted(part.top, part.left))
        for at, part in enumerate(parts)
        for piece in windows(part.height, part.width, _PIECE_SIDE)
    ]
    counts: list[Counter[int]] = [Counter() for _ in parts]
    raws = sample.labels.read(sample.image_size, [piece for _, piece in pieces], reading.line_width)
    with ImageFile(sample.image) as file:
        may_lack_data = file.info.windowed or "float" in file.info.dtype
        for (at, piece), raw in zip(pieces, raws, strict=True):
            rows, valid = decode(raw, reading), file.read(piece).valid if may_lack_data else None
            totals = np.bincount((rows.ravel() if valid is None else rows[valid]) + 1)[1:]
            counts[at].update({int(row): int(totals[row]) for row in np.flatnonzero(totals)})
    return [
        replace(
            sample,
            window=part,
            height=part.height,
            width=part.width,
            counts=dict(found),
            digest=block_digest(sample.digest, part),
        )
        for part, found in zip(parts, counts, strict=True)
    ]


def block_digest(digest: str, window: Window) -> str:
    """The digest that a block has, from that of its whole image."""
    return hashlib.sha256(f"{digest}{list(map(int, window))}".encode()).hexdigest()[: len(digest)]


def pieces_of(info: ImageInfo) -> list[Window | None]:
    """How to go through an image in flat memory: in windows where that saves any, or else whole."""
    if info.windowed and info.height * info.width > _PIECE_SIDE**2:
        return list(windows(info.height, info.width, _PIECE_SIDE))
    return [None]


def _in_image(sample: Sample, window: Window | None) -> Window | None:
    if window is None:
        return sample.window
    window = Window(*window)
    if sample.window is None:
        return window
    return window.shifted(sample.window.top, sample.window.left).overlap(sample.window)
