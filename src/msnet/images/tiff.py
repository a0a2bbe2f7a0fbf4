"""TIFFs: windows, any number of bands, no-data and georeferencing, through rasterio (the geo extra)."""

import functools
import importlib.util
import os
import warnings
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import TiffImagePlugin as tags

from msnet.errors import DataError
from msnet.images.types import (
    GEO_EXTRA,
    ImageInfo,
    Picture,
    RawMask,
    Window,
    as_labels,
    require_decodable,
    with_validity,
)

_CACHE_BYTES = 128 * 2**20  # GDAL's own default is 5% of the machine's memory
_NEW_SUBFILE_TYPE, _ORIENTATION = 254, 274
_GEO_TAGS = {33550, 33922, 34264, 34735, 42113, 50844}  # scale, tie points, matrix, keys, no-data, RPCs
_WHITE_IS_ZERO, _GREY, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 1, 2, 3, 5, 6


def has_rasterio() -> bool:
    return importlib.util.find_spec("rasterio") is not None


@functools.cache
def _rasterio() -> ModuleType:
    import rasterio

    if "GDAL_CACHEMAX" not in os.environ:
        rasterio.env.set_gdal_config("GDAL_CACHEMAX", _CACHE_BYTES)
    warnings.filterwarnings("ignore", category=rasterio.errors.NotGeoreferencedWarning)
    return rasterio


def open_dataset(path: Path, mode: str = "r", **profile: Any) -> Any:
    """A local TIFF, whatever its name looks like: GDAL also knows URLs, and formats that name other files."""
    return _rasterio().open(path.absolute(), mode, driver="GTiff", **profile)


def gdal_window(window: Window) -> tuple[tuple[int, int], ...]:
    return tuple((part.start, part.stop) for part in window.slices)


def needs_rasterio(path: Path) -> bool:
    """Whether `path` is a TIFF for `TiffReader`. Refuses one that Pillow would read with a loss."""
    with path.open("rb") as file:
        header = file.read(8)
        if header[:4] not in tags.PREFIXES:
            return False
        if header[:4] == b"MM\x00+":  # Pillow cannot parse big-endian BigTIFF
            return has_rasterio()
        header += file.read(8) if header[2] == 43 else b""
        page, second = tags.ImageFileDirectory_v2(header), tags.ImageFileDirectory_v2(header)
        file.seek(page.next)
        page.load(file)
        if page.next:
            file.seek(page.next)
            second.load(file)
    same_size = all(second.get(side) == page[side] for side in (tags.IMAGEWIDTH, tags.IMAGELENGTH))
    if same_size and not second.get(_NEW_SUBFILE_TYPE, 0) & 0b101:  # neither an overview nor a mask
        raise DataError(
            f"{path} is a stack of several pages. Save each page as a file of its own, "
            "or, if they are the bands of one picture, save them as one page with several bands."
        )
    kind, bands = page.get(tags.PHOTOMETRIC_INTERPRETATION, _GREY), page.get(tags.SAMPLESPERPIXEL, 1)
    bits, alpha = max(page.get(tags.BITSPERSAMPLE, (1,))), page.get(tags.EXTRASAMPLES) in ((1,), (2,))
    colours = 4 if kind == _CMYK else 1 if kind in (_WHITE_IS_ZERO, _GREY, _PALETTE) else 3
    plain = bands - alpha == colours and bits <= (8 if bands > 1 else 32) and not _GEO_TAGS & set(page)
    # GDAL neither turns a picture upright nor converts the rarer colour spaces.
    if plain and (page.get(_ORIENTATION, 1) != 1 or kind not in (_GREY, _RGB, _PALETTE, _YCBCR)):
        return False
    if has_rasterio() or plain:
        return has_rasterio()
    raise DataError(
        f"{path} is a georeferenced, multi-band or deep colour TIFF. It needs the geo extra: {GEO_EXTRA}"
    )


class TiffReader:
    """An open TIFF, for one thread. Its decoded blocks stay in GDAL's cache until it is closed."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file = file = open_dataset(path)
        if "complex" in file.dtypes[0]:
            raise DataError(f"{path} holds complex numbers. Save their magnitude, or each part as a band.")
        roles = [role.name for role in file.colorinterp]
        self._one_bit = file.tags(1, "IMAGE_STRUCTURE").get("NBITS") == "1"
        self._palette: NDArray[np.uint8] | None = None
        if roles[0] == "palette" and not self._one_bit:
            self._palette = np.array([colour[:3] for colour in file.colormap(1).values()], np.uint8)
        self._alpha = file.count > 1 and roles[-1] == "alpha" and _is_transparency(file)
        self._bands = list(range(1, file.count + 1 - self._alpha))
        placed = bool(file.crs or not file.transform.is_identity or file.gcps[0] or file.rpcs)
        bands, dtype = (len(self._bands), file.dtypes[0]) if self._palette is None else (3, "uint8")
        self.info = ImageInfo(file.height, file.width, bands, dtype, placed, windowed=True)

    def read(self, window: Window | None = None, reduce: int = 1) -> Picture:
        file, where = self._file, self._where(window, reduce)
        # Palette indices cannot be averaged.
        method = _rasterio().enums.Resampling["average" if self._palette is None else "nearest"]
        bands = file.read(self._bands, resampling=method, **where)
        valid = None
        if file.nodata is not None:
            # A real pixel may well have 0 or 255 in one band, but never a marker such as -9999.
            ordinary = file.nodata == 0 or bands.dtype == np.uint8
            valid = (np.any if ordinary else np.all)(bands != file.nodata, axis=0)
        if self._alpha and self.info.georeferenced:
            shown = file.read(file.count, **where) > 0
            valid = shown if valid is None else valid & shown
        elif [flag.name for flag in file.mask_flag_enums[0]] == ["per_dataset"]:
            valid = file.read_masks(1, **where) > 0
        if self._palette is not None:
            return with_validity(self._palette[bands[0]], valid)
        return with_validity(np.stack(bands * 255 if self._one_bit else bands, axis=-1), valid)

    def read_mask(self, window: Window | None = None) -> RawMask:
        bands = self._file.read(**self._where(window, 1))
        values = bands[0] if len(self._bands) == 1 else np.stack(bands, axis=-1)
        lossy = "JPEG" in self._file.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION", "")
        return as_labels(self._path, RawMask(values, self._palette, lossy), self._file.nodata)

    def close(self) -> None:
        self._file.close()

    def _where(self, window: Window | None, reduce: int) -> dict[str, Any]:
        whole = Window(0, 0, self.info.height, self.info.width)
        window = (window or whole).overlap(whole)
        if window is None:
            raise DataError(f"{self._path} is only {whole.width}x{whole.height}: the window lies outside it.")
        shape = -(-window.height // reduce), -(-window.width // reduce)
        require_decodable(self._path, *shape)
        return {"window": gdal_window(window), "out_shape": shape}


def _is_transparency(file: Any) -> bool:
    """Whether the last band really is alpha. GDAL calls any fourth 8-bit band so, near infrared included.

    Alpha has one value nearly wherever it is not 0, and a measured band does not.
    """
    status = Path(file.name).stat()
    return _last_band_is_flat(file.name, status.st_mtime_ns, status.st_size)


@functools.lru_cache(maxsize=4096)
def _last_band_is_flat(name: str, *_version: int) -> bool:
    with open_dataset(Path(name)) as file:
        tops, lefts = (np.unique(np.linspace(0, max(n - 64, 0), 7, dtype=int)) for n in file.shape)
        spots = [Window(int(top), int(left), 64, 64) for top in tops for left in lefts]
        values = np.concatenate([file.read(file.count, window=gdal_window(spot)).ravel() for spot in spots])
    values = values[values != 0]
    return not values.size or bool(np.mean(values == values.max()) > 0.75)
