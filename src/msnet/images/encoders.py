"""Writing masks, maps and overlays: whole through Pillow, or window by window into a TIFF."""

import errno
import struct
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray
from PIL import Image

from msnet.errors import DataError
from msnet.files import replacing
from msnet.images.gdal import gdal_window, open_dataset
from msnet.images.types import TIFF_SUFFIXES, ImageInfo, Window, windows

Put = Callable[[Window, NDArray[Any]], None]


def mask_dtype(lowest: int, highest: int) -> type[np.integer[Any]]:
    """The smallest type that image files offer for these label values."""
    if lowest < 0 or highest > 65535:
        return np.int32
    if highest > 255:
        return np.uint16
    return np.uint8


def write_mask(path: Path, values: NDArray[Any], palette: NDArray[np.uint8] | None = None) -> None:
    """Save `values` (H, W) as a PNG or TIFF; row v of `palette` (N, 3) is the colour of value v.

    Values past 255 make a 16-bit file with no palette.
    """
    with replacing(Path(path), durable=False) as scratch:
        _save(scratch, values.astype(mask_dtype(values.min(), values.max()), copy=False), palette)


@contextmanager
def writing(
    path: Path,
    like: Path,
    info: ImageInfo,
    dtype: DTypeLike,
    *,
    bands: int = 1,
    palette: NDArray[np.uint8] | None = None,
    nodata: int | None = None,
    names: Mapping[int, str] | None = None,
) -> Iterator[Put]:
    """Yield `put(window, values)`, which fills a file that lies exactly on the image `like`.

    Beside a windowed TIFF it is a tiled TIFF with the same georeferencing, and never whole in memory.
    Its metadata then holds each value's name from `names`. `sidecars` gives the files that must go with it.
    """
    if not (info.windowed and path.suffix.lower() in TIFF_SUFFIXES):
        canvas: NDArray[Any] = np.zeros((info.height, info.width, bands), dtype)
        if bands == 1:
            canvas = canvas[..., 0]
        yield lambda window, values: canvas.__setitem__(window.slices, values)
        _save(path, canvas, palette)
        return
    with open_dataset(like) as source:
        points, points_crs = source.gcps
        place = {"gcps": points, "crs": points_crs} if points else {"crs": source.crs or _crs_beside(info)}
        if not source.transform.is_identity:
            place["transform"] = source.transform
        place["rpcs"] = source.rpcs
    shape = {"height": info.height, "width": info.width, "count": bands, "dtype": np.dtype(dtype).name}
    layout = {"tiled": True, "compress": "deflate", "zlevel": 1, "bigtiff": "if_safer"}
    with open_dataset(path, "w", nodata=nodata, **shape, **layout, **place) as file:
        if palette is not None and np.dtype(dtype) == np.uint8:
            file.write_colormap(1, dict(enumerate(map(tuple, palette.tolist()))))
        if names:
            tags = {f"CLASS_{value}": name for value, name in names.items()}
            file.update_tags(**tags)
            file.update_tags(1, **tags)
        yield lambda window, values: file.write(
            np.atleast_3d(values).transpose(2, 0, 1).astype(dtype), window=gdal_window(window)
        )
    Path(f"{path}.aux.xml").unlink(missing_ok=True)  # `sidecars` gives it, for the file's final name
    # GDAL writes its last blocks while closing, where a full disk raises nothing.
    try:
        with open_dataset(path) as file:
            for window in windows(info.height, info.width, 2048):
                file.read(1, window=gdal_window(window))
    except OSError as error:
        raise OSError(errno.ENOSPC, f"Could not finish a TIFF in {path.parent}. Free some space.") from error


def _crs_beside(info: ImageInfo) -> Any:
    """The CRS from a `.prj` file, if GDAL understands it."""
    from rasterio.crs import CRS

    with suppress(ValueError):
        if info.crs and info.crs.startswith("EPSG:"):
            return CRS.from_epsg(info.crs.removeprefix("EPSG:"))
        if info.crs:
            return CRS.from_wkt(info.crs)
    return None


def _save(path: Path, values: NDArray[Any], palette: NDArray[np.uint8] | None) -> None:
    tiff = path.suffix.lower() in TIFF_SUFFIXES
    if values.dtype == np.int32 and not tiff:
        raise DataError("A PNG cannot hold label values below 0 or past 65535. Renumber the classes.")
    if palette is not None and values.dtype == np.uint8 and path.suffix.lower() == ".png":
        path.write_bytes(palette_png(values, palette))
        return
    image = Image.fromarray(values)
    if palette is not None and image.mode == "L":
        image.putpalette(_all_colours(palette))
    if tiff:
        image.save(path, compression="tiff_adobe_deflate")
    else:
        image.save(path, compress_level=1, quality=90)  # for PNG and for JPEG


def _all_colours(palette: NDArray[np.uint8]) -> bytes:
    """All 256 entries: with fewer, Pillow packs the pixels into fewer bits and cuts high values off."""
    return np.asarray(palette, np.uint8)[:256].tobytes().ljust(768, b"\0")


def palette_png(values: NDArray[np.uint8], palette: NDArray[np.uint8]) -> bytes:
    """The usual mask. Pillow would hold the GIL five times as long, which limits a GPU's rate."""
    height, width = values.shape
    colours = _all_colours(palette)
    rows = np.zeros((height, 1 + width), np.uint8)  # each starts with its filter: 0 is none
    rows[:, 1:] = values
    header = struct.pack(">IIBBBBB", width, height, 8, 3, 0, 0, 0)  # 8 bits, with a palette
    parts = [b"\x89PNG\r\n\x1a\n"]
    for chunk in (b"IHDR" + header, b"PLTE" + colours, b"IDAT" + zlib.compress(rows.data, 1), b"IEND"):
        parts += [struct.pack(">I", len(chunk) - 4), chunk, struct.pack(">I", zlib.crc32(chunk))]
    return b"".join(parts)
