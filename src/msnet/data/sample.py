"""One labelled image, and reading its pixels and labels."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from msnet.classes import ClassTable, Reading
from msnet.data.labels import LabelSource, Size, decode
from msnet.errors import DataError
from msnet.images import ImageFile, ImageInfo, Picture, Window, read_image, windows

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
    # `labels` with the predictions that the user accepted around them. These teach, and are never scored.
    accepted: LabelSource | None = field(default=None, repr=False)
    accepted_digest: str = ""


def with_accepted(sample: Sample, classes: ClassTable) -> Sample:
    """The sample as training sees it: its accepted predictions count as labels."""
    if sample.accepted is None:
        return sample
    digest = hashlib.sha256(f"{sample.label_digest} {sample.accepted_digest}".encode()).hexdigest()[:24]
    both = replace(sample, labels=sample.accepted, label_digest=digest, accepted=None, accepted_digest="")
    window = sample.window or Window(0, 0, *sample.image_size)
    return replace(both, counts=block_of(both, classes, window).counts)


def read_labels(sample: Sample, classes: ClassTable, window: Window | None = None) -> NDArray[np.int16]:
    """(H, W) class rows of the sample or a window of it, IGNORE where ignored."""
    reading = sample.reading or classes.reading
    (raw,) = sample.labels.read(sample.image_size, [_in_image(sample, window)], reading.line_width)
    return decode(raw, reading)


def read_pixels(sample: Sample, window: Window | None = None) -> Picture:
    """The sample's picture, or a window of it."""
    return read_image(sample.image, _in_image(sample, window), bands=sample.bands)


def block_of(sample: Sample, classes: ClassTable, window: Window) -> Sample:
    """The part of a whole `sample` under `window`, as a sample of its own."""
    return blocks_of(sample, classes, [Window(*window)])[0]


def blocks_of(sample: Sample, classes: ClassTable, parts: Sequence[Window]) -> list[Sample]:
    """Several blocks, for which the image and its labels are opened once."""
    reading, whole = sample.reading or classes.reading, Window(0, 0, *sample.image_size)
    pieces = []
    for at, part in enumerate(parts):
        if part.overlap(whole) != part:
            raise DataError(f"{sample.image} is {whole.width}x{whole.height}, too small for {part}.")
        for piece in windows(part.height, part.width, _PIECE_SIDE):
            pieces.append((at, piece.shifted(part.top, part.left)))
    counts: list[Counter[int]] = [Counter() for _ in parts]
    raws = sample.labels.read(sample.image_size, [piece for _, piece in pieces], reading.line_width)
    with ImageFile(sample.image, sample.bands) as file:
        may_lack_data = file.info.windowed or "float" in file.info.dtype
        for (at, piece), raw in zip(pieces, raws, strict=True):
            rows = decode(raw, reading)
            valid = file.read(piece).valid if may_lack_data else None
            if valid is not None:
                rows = rows[valid]
            totals = np.bincount(rows.ravel() + 1)[1:]
            for row in np.flatnonzero(totals):
                counts[at][int(row)] += int(totals[row])
    blocks = []
    for part, found in zip(parts, counts, strict=True):
        digest = block_digest(sample.digest, part)
        blocks.append(
            replace(
                sample, window=part, height=part.height, width=part.width, counts=dict(found), digest=digest
            )
        )
    return blocks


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
