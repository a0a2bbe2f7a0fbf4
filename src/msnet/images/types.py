"""The few shapes of data that every reader shares."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from msnet.errors import DataError

IMAGE_SUFFIXES = frozenset({".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".bmp", ".webp"})
TIFF_SUFFIXES = (".tif", ".tiff")
MAX_PIXELS = 100_000_000  # of anything that is decoded in one go
GEO_EXTRA = "pip install rasterio pyproj pyogrio"  # all that the geo extra holds

# a, b, c, d, e, f: the corner of the pixel at (column, row) is at x = a column + b row + c, y = d column + e row + f.
Transform = tuple[float, float, float, float, float, float]


class Window(NamedTuple):
    """A rectangle of pixels."""

    top: int
    left: int
    height: int
    width: int

    @property
    def slices(self) -> tuple[slice, slice]:
        """For cutting it out of an array: `pixels[window.slices]`."""
        return slice(self.top, self.top + self.height), slice(self.left, self.left + self.width)

    def shifted(self, rows: int, columns: int) -> "Window":
        return Window(self.top + rows, self.left + columns, self.height, self.width)

    def within(self, outer: "Window") -> "Window":
        """The same pixels, counted from the corner of `outer`."""
        return self.shifted(-outer.top, -outer.left)

    def overlap(self, other: "Window") -> "Window | None":
        top, left = max(self.top, other.top), max(self.left, other.left)
        height = min(self.top + self.height, other.top + other.height) - top
        width = min(self.left + self.width, other.left + other.width) - left
        return Window(top, left, height, width) if height > 0 and width > 0 else None


class ImageInfo(NamedTuple):
    """What `read_image` gives for a file."""

    height: int
    width: int
    bands: int
    dtype: str
    georeferenced: bool = False
    windowed: bool = False  # a window is read without decoding the rest
    crs: str | None = None  # such as "EPSG:32633", or else WKT
    transform: Transform | None = None
    orientation: int = 1  # the EXIF tag by which it has been turned upright
    # Where a flat last band may be alpha or a measurement: the number of bands in the other reading.
    other_bands: int | None = None


class Picture(NamedTuple):
    """`pixels` (H, W, bands) in the file's own type; `valid` (H, W), or None where every pixel holds data."""

    pixels: NDArray[Any]
    valid: NDArray[np.bool_] | None = None

    def crop(self, window: Window) -> "Picture":
        return Picture(self.pixels[window.slices], None if self.valid is None else self.valid[window.slices])


class RawMask(NamedTuple):
    """A label image as stored: `values` (H, W) integers or (H, W, 3|4) uint8, `palette` (N, 3) uint8.

    A 1-bit mask holds 0 and 1. `nodata` is the value that a TIFF declares to mean no data.
    """

    values: NDArray[Any]
    palette: NDArray[np.uint8] | None = None
    lossy: bool = False
    nodata: int | None = None


class Reader(Protocol):
    """An open image file."""

    info: ImageInfo

    def read(self, window: Window | None = None, reduce: int = 1) -> Picture: ...

    def read_mask(self, window: Window | None = None) -> RawMask: ...

    def close(self) -> None: ...


def windows(height: int, width: int, side: int) -> Iterator[Window]:
    """The windows of at most `side` x `side` that cover an image once, row by row."""
    for top in range(0, height, side):
        for left in range(0, width, side):
            yield Window(top, left, min(side, height - top), min(side, width - left))


def require_decodable(path: Path, height: int, width: int, times: int = 1) -> None:
    if height * width * times > MAX_PIXELS:
        raise too_large(path, f"is {width}x{height}" + " in many channels" * (times > 1))


def too_large(path: Path, size: str) -> DataError:
    return DataError(
        f"{path} {size}, past the limit of {MAX_PIXELS // 10**6} million pixels for an image that is read "
        f"whole. Cut it up, or use it as a TIFF, which is read in windows with the geo extra ({GEO_EXTRA})."
    )


def is_flat(band: NDArray[Any]) -> bool:
    """Whether a band could be alpha, which has one value nearly wherever it is not 0."""
    values = band[band != 0]
    return not values.size or bool(np.mean(values == values.max()) > 0.75)


def with_validity(pixels: NDArray[Any], valid: NDArray[np.bool_] | None = None) -> Picture:
    """A picture in which pixels with a NaN or infinite band are not valid either."""
    if pixels.dtype.kind == "f":
        finite = np.isfinite(pixels).all(axis=2)
        valid = finite if valid is None else valid & finite
    return Picture(pixels, None if valid is None or valid.all() else valid)


def as_labels(path: Path, mask: RawMask, nodata: float | None = None) -> RawMask:
    """Make the values of `mask` integers. GIS tools save labels as floats; NaN then becomes no-data, -1."""
    values = mask.values
    if values.ndim == 3 and (values.shape[2] not in (3, 4) or values.dtype != np.uint8):
        raise DataError(
            f"{path} has {values.shape[2]} bands of {values.dtype}. "
            "Save a mask as one band of class ids, or as 8-bit colours."
        )
    if values.dtype.kind != "f":
        return mask._replace(nodata=int(nodata) if nodata is not None and np.isfinite(nodata) else None)
    missing = ~np.isfinite(values) | (values == nodata)
    values = np.where(missing, -1, values)
    if (values != np.rint(values)).any() or np.abs(values).max() >= 2**31:
        raise DataError(f"{path} holds fractions or huge numbers. Save a mask as whole class ids.")
    return mask._replace(values=values.astype(np.int32), nodata=-1)
