"""The one interface behind every label format, and the step from a file's own labels to class rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from msnet.classes import IGNORE, Key, Reading
from msnet.errors import DataError
from msnet.images import ImageFile, ImageInfo, RawMask, Window

Size = tuple[int, int]  # height, width
Kind = Literal["value", "palette", "colour", "drawn"]
TRANSPARENT = -1  # among packed colours
BACKGROUND = "_background_"  # the key of a clean photo, and LabelMe's own name for the background
OUTSIDE = "they lie wholly outside their images"  # of unused shapes: a fault in the labels


class SizeError(DataError):
    """A label file was made for an image of another size."""

    found: Size | None = None  # that size
    expected: Size | None = None


@dataclass(frozen=True)
class Raw:
    """Labels as a file holds them. `codes` (H, W) are values, palette indices, packed colours or shapes."""

    codes: NDArray[Any]
    kind: Kind
    legend: Any = None  # the palette (N, 3), or each drawn code's key
    lossy: bool = False
    nodata: int | None = None
    was_colour: bool = False  # values that were stored as greys in three bands
    unused: tuple[tuple[str, str], ...] = ()  # shapes that were not drawn: the reason, and which shape
    info: ImageInfo | None = None  # of a mask image: its place on the map, and its EXIF tag


class LabelSource(Protocol):
    """One image's labels. Small and picklable: it says where they are, and holds none of them."""

    @property
    def path(self) -> Path: ...

    def read(self, size: Size, windows: Sequence[Window | None], line_width: int) -> Iterator[Raw]:
        """The labels in each window (None: everywhere) of an image of `size`."""


@dataclass(frozen=True, slots=True)
class MaskFile:
    path: Path

    def read(self, size: Size, windows: Sequence[Window | None], line_width: int) -> Iterator[Raw]:
        with ImageFile(self.path) as file:
            require_size(self.path, file.info[:2], size)
            if len(windows) == 1 or file.info.windowed:
                for window in windows:
                    yield replace(raw_of(file.read_mask(window)), info=file.info)
                return
            whole = file.read_mask()
        for window in windows:
            part = whole._replace(values=under(window, whole.values))
            yield replace(raw_of(part), info=file.info)


@dataclass(frozen=True, slots=True)
class Blank:
    """The labels of a photo that shows nothing but background."""

    path: Path

    def read(self, size: Size, windows: Sequence[Window | None], line_width: int) -> Iterator[Raw]:
        for window in windows:
            yield Raw(np.zeros(window[2:] if window else size, np.uint8), "drawn", [BACKGROUND])


def under(window: Window | None, values: NDArray[Any]) -> NDArray[Any]:
    """The part of a whole image's `values` in `window`, or all of them."""
    if window is None:
        return values
    return values[window.slices]


def read_own_size(labels: LabelSource, size: Size = (0, 0), line_width: int = 1) -> Raw:
    """All the labels, at `size` unless the file has a size of its own."""
    try:
        return next(labels.read(size, [None], line_width))
    except SizeError as error:
        if error.found is None:
            raise
        return next(labels.read(error.found, [None], line_width))


def require_size(path: Path, found: Size, expected: Size) -> None:
    if found == expected:
        return
    fix = "Export the labels at the image's size, or give --resize-masks if they show all of it."
    if found == expected[::-1]:
        fix = "The sides are swapped: rotate the labels to match the photo as a viewer shows it."
        fix += " If they fit its pixels before the EXIF tag turns them, give --mask-orientation stored."
    error = SizeError(f"{path} is {found[1]}x{found[0]}, but its image is {expected[1]}x{expected[0]}. {fix}")
    error.found, error.expected = found, expected
    raise error


def raw_of(mask: RawMask) -> Raw:
    values = mask.values
    if values.ndim == 2:
        kind: Kind = "value" if mask.palette is None else "palette"
        return Raw(values, kind, mask.palette, mask.lossy, mask.nodata)
    red, green, blue = values[..., 0], values[..., 1], values[..., 2]
    clear = _transparent(values)
    if clear is None and np.array_equal(red, green) and np.array_equal(red, blue):
        return Raw(red, "value", lossy=mask.lossy, nodata=mask.nodata, was_colour=True)
    codes = red.astype(np.int32) << 16 | green.astype(np.int32) << 8 | blue
    if clear is not None:
        codes[clear] = TRANSPARENT
    return Raw(codes, "colour", lossy=mask.lossy)


def _transparent(colours: NDArray[Any]) -> NDArray[np.bool_] | None:
    """(H, W): where a colour mask is clear. None where it is opaque throughout."""
    if colours.shape[2] != 4:
        return None
    alpha = colours[..., 3]
    opaque = alpha.max()
    if alpha.min() > opaque // 2:
        return None
    # Some tools leave alpha at 0 all over; the colours are then the labels, if there are any.
    if opaque == 0 and np.ptp(colours, axis=(0, 1)).any():
        return None
    return alpha <= opaque // 2


def keys_of(codes: NDArray[Any], kind: Kind, legend: Any, by_colour: bool) -> list[Key]:
    """What each of `codes` (N,) stands for."""
    numbers = codes.tolist()
    if kind == "drawn":
        return [legend[code] for code in numbers]
    if kind == "colour":
        return list(map(_unpacked, numbers))
    if kind == "palette" and by_colour:
        return [_palette_colour(legend, code) for code in numbers]
    return numbers


def _unpacked(colour: int) -> Key:
    if colour == TRANSPARENT:
        return None
    return colour >> 16, colour >> 8 & 255, colour & 255


def _palette_colour(palette: NDArray[np.uint8], index: int) -> Key:
    if index >= len(palette):
        return 0, 0, 0
    return tuple(palette[index].tolist())


def runs(flat: NDArray[Any]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Start and length of each run of equal codes. Masks have few, so work on runs is quick."""
    starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
    return starts, np.diff(starts, append=flat.size)


def codes_in(codes: NDArray[Any]) -> NDArray[Any]:
    """The distinct codes of a mask, in order."""
    flat = codes.ravel()
    starts, _ = runs(flat)
    return np.unique(flat[starts])


def points_of(keys: Sequence[Key]) -> NDArray[np.float32]:
    """(N, 3): colours, and values as greys."""
    points: list[Any] = []
    for key in keys:
        if isinstance(key, tuple):
            points.append(key)
        else:
            points.append((key, key, key))
    return np.array(points, np.float32).reshape(-1, 3)


def nearest(keys: Sequence[Key], anchors: Sequence[Key]) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """For each key, the nearest anchor and the distance to it, as the root mean square over bands."""
    points = points_of(keys)
    squares = np.stack([np.square(points - anchor).mean(axis=1) for anchor in points_of(anchors)])
    return squares.argmin(axis=0), np.sqrt(squares.min(axis=0))


def rows_of(keys: Sequence[Key], reading: Reading) -> list[int]:
    """The row of each key. Keys that name no class are ignored."""
    rows = []
    loose = {}  # by position: the values and colours that may be near a class's
    for at, key in enumerate(keys):
        row = reading.row(key)
        if row is None:
            row = IGNORE
            if isinstance(key, int | tuple):
                loose[at] = key
        rows.append(row)
    if reading.tolerance:
        anchors = [key for key in reading.rows if isinstance(key, int | tuple)]
        which, distances = nearest(list(loose.values()), anchors)
        for at, anchor, distance in zip(loose, which.tolist(), distances.tolist(), strict=True):
            if distance <= reading.tolerance:
                rows[at] = reading.rows[anchors[anchor]]
    return rows


def decode(raw: Raw, reading: Reading) -> NDArray[np.int16]:
    """(H, W) class rows."""
    flat = raw.codes.ravel()
    starts, lengths = runs(flat)
    codes, inverse = np.unique(flat[starts], return_inverse=True)
    rows = np.array(rows_of(keys_of(codes, raw.kind, raw.legend, reading.by_colour), reading), np.int16)
    return np.repeat(rows[inverse], lengths).reshape(raw.codes.shape)


def edges_of(codes: NDArray[Any]) -> NDArray[np.bool_]:
    """(H, W): where the code differs from the one below, or the one to the right."""
    edges = np.zeros(codes.shape, bool)
    edges[:-1] = codes[:-1] != codes[1:]
    edges[:, :-1] |= codes[:, :-1] != codes[:, 1:]
    return edges
