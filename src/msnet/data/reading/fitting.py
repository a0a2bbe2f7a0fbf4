"""Labels that were made for their photo at another size, or before its EXIF tag turned it, or are read inverted."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from msnet.data.labels import LabelSource, Raw, Size, edges_of, under
from msnet.images import Window, read_image
from msnet.images.pillow import inverted_bits, upright

_SIDE = 256  # at which outlines are compared with the photo


@dataclass(frozen=True, slots=True)
class Resized:
    """Labels of `own_size`, stretched over their image. Each pixel takes the nearest label."""

    source: LabelSource
    own_size: Size

    @property
    def path(self) -> Path:
        return self.source.path

    def read(self, size: Size, windows: Sequence[Window | None], line_width: int) -> Iterator[Raw]:
        picks, parts = [], []
        for window in windows:
            top, left, height, width = window or (0, 0, *size)
            rows = _nearest(top, height, self.own_size[0] / size[0])
            columns = _nearest(left, width, self.own_size[1] / size[1])
            first_row, first_column = int(rows[0]), int(columns[0])
            picks.append(np.ix_(rows - first_row, columns - first_column))
            parts.append(
                Window(
                    first_row,
                    first_column,
                    int(rows[-1]) - first_row + 1,
                    int(columns[-1]) - first_column + 1,
                )
            )
        for raw, pick in zip(self.source.read(self.own_size, parts, line_width), picks, strict=True):
            yield replace(raw, codes=raw.codes[pick])


@dataclass(frozen=True, slots=True)
class Turned:
    """Labels that fit their photo's stored pixels, turned upright as the photo is."""

    source: LabelSource
    orientation: int  # the photo's EXIF tag

    @property
    def path(self) -> Path:
        return self.source.path

    def read(self, size: Size, windows: Sequence[Window | None], line_width: int) -> Iterator[Raw]:
        stored = (size[1], size[0]) if self.orientation >= 5 else size
        raw = next(self.source.read(stored, [None], line_width))
        codes = upright(raw.codes, self.orientation)
        for window in windows:
            yield replace(raw, codes=under(window, codes))


@dataclass(frozen=True, slots=True)
class ShownGreys:
    """A TIFF mask as a viewer shows it, which under WhiteIsZero is the inverse of what it stores."""

    source: LabelSource

    @property
    def path(self) -> Path:
        return self.source.path

    def read(self, size: Size, windows: Sequence[Window | None], line_width: int) -> Iterator[Raw]:
        for raw in self.source.read(size, windows, line_width):
            bits = 0
            if raw.kind == "value" and raw.info and not raw.info.windowed:
                with suppress(OSError), Image.open(self.path) as image:
                    bits = inverted_bits(image)
            if not bits:
                yield raw
                continue
            most = 2**bits - 1
            step = 255 // most if bits > 1 else 1
            yield replace(raw, codes=(most - raw.codes) * step)


def _nearest(first: int, count: int, scale: float) -> NDArray[np.intp]:
    return ((np.arange(first, first + count) + 0.5) * scale).astype(np.intp)


def outline_fits(
    image: Path, size: Size, readings: Sequence[LabelSource], line_width: int
) -> list[float] | None:
    """For each reading, how much the photo changes along its outlines: about 1 where they lie at random.

    None where the readings are alike, as for an empty or a symmetric mask.
    """
    from scipy import ndimage

    step = max(1, max(size) // _SIDE)
    masks = [next(labels.read(size, [None], line_width)).codes[::step, ::step] for labels in readings]
    if all(np.array_equal(mask, masks[0]) for mask in masks):
        return None
    pixels = read_image(image, reduce=step).pixels
    height, width = masks[0].shape
    change = np.zeros((height, width), np.float32)
    for band in np.moveaxis(np.nan_to_num(pixels[..., :3].astype(np.float32)), 2, 0):
        small = Image.fromarray(band).resize((width, height), Image.Resampling.BOX)
        change += ndimage.gaussian_gradient_magnitude(np.asarray(small), 1.0)
    usual = float(change.mean()) or 1.0
    fits = []
    for mask in masks:
        edges = edges_of(mask)
        fits.append(float(change[edges].mean()) / usual if edges.any() else 1.0)
    return fits
