"""TIFFs: windows, any number of bands, no-data and georeferencing, through rasterio (the geo extra)."""

import functools
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import TiffImagePlugin as tags

from msnet.errors import DataError
from msnet.images.channels import MOST_CHANNELS, ChannelReader, described_pages
from msnet.images.gdal import crs_name, gdal_window, has_rasterio, open_dataset
from msnet.images.georeference import place_beside
from msnet.images.pillow import PageReader, PillowReader
from msnet.images.types import (
    GEO_EXTRA,
    ImageInfo,
    Picture,
    RawMask,
    Reader,
    Window,
    as_labels,
    is_flat,
    require_decodable,
    with_validity,
)

_NEW_SUBFILE_TYPE, _ORIENTATION = 254, 274
_GEO_TAGS = {33550, 33922, 34264, 34735, 42113, 50844}  # scale, tie points, matrix, keys, no-data, RPCs
_WHITE_IS_ZERO, _GREY, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 1, 2, 3, 5, 6
_COLOUR_BANDS = {_WHITE_IS_ZERO: 1, _GREY: 1, _PALETTE: 1, _CMYK: 4}  # the other kinds have 3


def open_reader(path: Path, bands: int | None = None) -> Reader:
    """The reader that suits a file, by its header. `bands` is as for `ImageFile`."""
    with path.open("rb") as file:
        header = file.read(8)
        if header[:4] not in tags.PREFIXES:
            return PillowReader(path)
        if header[:4] == b"MM\x00+":  # Pillow cannot parse big-endian BigTIFF
            if has_rasterio():
                return TiffReader(path, bands)
            return PillowReader(path)
        if header[2] == 43:  # BigTIFF
            header += file.read(8)
        page, second = tags.ImageFileDirectory_v2(header), tags.ImageFileDirectory_v2(header)
        file.seek(page.next)
        page.load(file)
        if page.next:
            file.seek(page.next)
            second.load(file)
    channels = _channel_pages(path, page, second)
    if channels > 1:
        return ChannelReader(path, [PageReader(path, number) for number in range(channels)])
    if _needs_rasterio(path, page):
        return TiffReader(path, bands)
    return PillowReader(path, bands)


def _channel_pages(path: Path, page: tags.ImageFileDirectory_v2, second: tags.ImageFileDirectory_v2) -> int:
    """How many pages the image has for its channels. Refuses a stack in depth or time."""
    same_size = all(second.get(side) == page[side] for side in (tags.IMAGEWIDTH, tags.IMAGELENGTH))
    pages, channels = described_pages(str(page.get(tags.IMAGEDESCRIPTION, "")))
    if same_size and not second.get(_NEW_SUBFILE_TYPE, 0) & 0b101:  # neither an overview nor a mask
        if pages == channels and 1 < channels <= MOST_CHANNELS:
            return channels
    elif page.next or pages == 1 or not _has_room_for(pages, path, page):
        return 1
    raise DataError(
        f"{path} is a stack of several pages. Save each slice or frame as a file of its own (in ImageJ: File > "
        "Save As > Image Sequence). If the pages are channels, say so in Image > Properties, and save it again."
    )


def _has_room_for(pages: int, path: Path, page: tags.ImageFileDirectory_v2) -> bool:
    """ImageJ gives a huge stack one header, and lays all its pages behind it."""
    page_bytes = sum(page.get(tags.STRIPBYTECOUNTS, ()))
    return page.get(tags.COMPRESSION, 1) == 1 and 0 < pages * page_bytes <= path.stat().st_size


def _needs_rasterio(path: Path, page: tags.ImageFileDirectory_v2) -> bool:
    """Whether this is a TIFF for `TiffReader`. Refuses one that Pillow would read with a loss."""
    kind = page.get(tags.PHOTOMETRIC_INTERPRETATION, _GREY)
    bands = page.get(tags.SAMPLESPERPIXEL, 1)
    bits = max(page.get(tags.BITSPERSAMPLE, (1,)))
    alpha = page.get(tags.EXTRASAMPLES) in ((1,), (2,))
    is_shallow = bits <= 8 or (bands <= 1 and bits <= 32)
    plain = bands - alpha == _COLOUR_BANDS.get(kind, 3) and is_shallow and not _GEO_TAGS & set(page)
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

    def __init__(self, path: Path, bands: int | None = None) -> None:
        self._path = path
        with ExitStack() as stack:
            self._file = stack.enter_context(open_dataset(path))
            self._read_header(bands)
            self._closing = stack.pop_all()

    def _read_header(self, wanted: int | None) -> None:
        file = self._file
        if "complex" in file.dtypes[0]:
            raise DataError(
                f"{self._path} holds complex numbers. Save their magnitude, or each part as a band."
            )
        roles = [role.name for role in file.colorinterp]
        self._one_bit = file.tags(1, "IMAGE_STRUCTURE").get("NBITS") == "1"
        self._palette: NDArray[np.uint8] | None = None
        if roles[0] == "palette" and not self._one_bit:
            self._palette = np.array([colour[:3] for colour in file.colormap(1).values()], np.uint8)
        crs = transform = None
        if file.crs:
            crs = crs_name(file.crs.to_wkt())
        if not file.transform.is_identity:
            transform = tuple(file.transform)[:6]
        if transform and not crs:
            crs = place_beside(self._path)[0]  # GDAL reads a world file, but not its .prj
        placed = bool(crs or transform or file.gcps[0] or file.rpcs)
        self._alpha, other_bands = False, None
        # GDAL calls any fourth 8-bit band alpha, near infrared included. Only a flat one may be.
        if file.count > 1 and roles[-1] == "alpha":
            status = self._path.stat()
            flat, hides_all = _last_band(file.name, status.st_mtime_ns, status.st_size)
            if flat:
                self._alpha = not (placed and hides_all and file.count == 4)
                if wanted in (file.count, file.count - 1):
                    self._alpha = wanted < file.count
                other_bands = file.count if self._alpha else file.count - 1
        self._bands = list(range(1, file.count + 1 - self._alpha))
        bands, dtype = len(self._bands), file.dtypes[0]
        if self._palette is not None:
            bands, dtype = 3, "uint8"
        self.info = ImageInfo(
            file.height, file.width, bands, dtype, placed, True, crs, transform, 1, other_bands
        )

    def read(self, window: Window | None = None, reduce: int = 1) -> Picture:
        from rasterio.enums import Resampling

        file, where = self._file, self._where(window, reduce)
        # Palette indices cannot be averaged.
        method = Resampling.average if self._palette is None else Resampling.nearest
        bands = file.read(self._bands, resampling=method, **where)
        valid = None
        if file.nodata is not None:
            # A real pixel may well have 0 or 255 in one band, but never a marker such as -9999.
            has_data = bands != file.nodata
            ordinary = file.nodata == 0 or bands.dtype == np.uint8
            valid = has_data.any(axis=0) if ordinary else has_data.all(axis=0)
        if self._alpha and self.info.georeferenced:
            shown = file.read(file.count, **where) > 0
            if valid is not None:
                shown &= valid
            valid = shown
        elif [flag.name for flag in file.mask_flag_enums[0]] == ["per_dataset"]:
            valid = file.read_masks(1, **where) > 0
        if self._palette is not None:
            return with_validity(self._palette[bands[0]], valid)
        if self._one_bit:
            bands = bands * 255
        return with_validity(np.stack(bands, axis=-1), valid)

    def read_mask(self, window: Window | None = None) -> RawMask:
        bands = self._file.read(**self._where(window, 1))
        values = bands[0] if len(self._bands) == 1 else np.stack(bands, axis=-1)
        lossy = "JPEG" in self._file.tags(ns="IMAGE_STRUCTURE").get("COMPRESSION", "")
        return as_labels(self._path, RawMask(values, self._palette, lossy), self._file.nodata)

    def close(self) -> None:
        self._closing.close()

    def _where(self, window: Window | None, reduce: int) -> dict[str, Any]:
        whole = Window(0, 0, self.info.height, self.info.width)
        window = (window or whole).overlap(whole)
        if window is None:
            raise DataError(f"{self._path} is only {whole.width}x{whole.height}: the window lies outside it.")
        shape = -(-window.height // reduce), -(-window.width // reduce)
        require_decodable(self._path, *shape)
        return {"window": gdal_window(window), "out_shape": shape}


@functools.lru_cache(maxsize=4096)
def _last_band(name: str, *_version: int) -> tuple[bool, bool]:
    """From spots all over a file: whether its last band is flat, and whether, as alpha, it would hide a picture."""
    with open_dataset(Path(name)) as file:
        samples = []
        for top in _spot_starts(file.height):
            for left in _spot_starts(file.width):
                spot = gdal_window(Window(top, left, 64, 64))
                samples.append(file.read([1, file.count], window=spot).reshape(2, -1))
    first, last = np.hstack(samples)
    return is_flat(last), bool(not last.any() and np.ptp(first) > 0)


def _spot_starts(length: int) -> list[int]:
    return np.unique(np.linspace(0, max(length - 64, 0), 7, dtype=int)).tolist()
