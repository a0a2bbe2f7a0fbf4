"""Ordinary image files, decoded whole by Pillow.

The one EXIF rule is here: every file, photograph or mask, is turned upright by its own EXIF orientation,
as viewers and labelling tools show it. An orientation in XMP is not applied, as LabelMe and browsers do not.
"""

import struct
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray
from PIL import (
    BmpImagePlugin,
    ExifTags,
    GifImagePlugin,
    Image,
    ImageFile,
    JpegImagePlugin,
    PngImagePlugin,
    TiffImagePlugin,
    WebPImagePlugin,
)

from msnet.images.georeference import place_beside
from msnet.images.types import (
    ImageInfo,
    Picture,
    RawMask,
    Window,
    as_labels,
    is_flat,
    require_decodable,
    with_validity,
)

_SIGNATURES: dict[bytes, type[ImageFile.ImageFile]] = {
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"\x89P": PngImagePlugin.PngImageFile,
    b"II": TiffImagePlugin.TiffImageFile,
    b"MM": TiffImagePlugin.TiffImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
    b"RI": WebPImagePlugin.WebPImageFile,
    b"GI": GifImagePlugin.GifImageFile,
}
_GREY_TYPES = {"1": "uint8", "L": "uint8", "LA": "uint8", "I": "int32", "F": "float32"}
_GREY_TYPES |= dict.fromkeys(("I;16", "I;16L", "I;16B", "I;16N"), "uint16")
_DEEP_PNG_BANDS = {"RGB;16B": 3, "RGBA;16B": 3, "LA;16B": 1}


def open_header(source: Path | IO[bytes]) -> ImageFile.ImageFile:
    """As `Image.open`, but with no limit on the size: the caller has its own, and Pillow's is the host's."""
    if isinstance(source, Path):
        with source.open("rb") as file:
            signature = file.read(2)
    else:
        signature = source.read(2)
        source.seek(0)
    try:
        image = _SIGNATURES[signature](source)
    except (KeyError, SyntaxError) as error:
        raise Image.UnidentifiedImageError("it is no image") from error
    image.info.pop("xmp", None)  # or Pillow turns a TIFF by it
    return image


class PillowReader:
    """Reads the header at once, and the pixels when they are first asked for."""

    def __init__(self, path: Path, bands: int | None = None) -> None:
        self._path = path
        self._picture: Picture | None = None
        image = open_header(path)
        self._unread: ImageFile.ImageFile | None = image  # for the first read, which so parses no header
        try:
            self._read_header(image, bands)
        except BaseException:
            self.close()
            raise

    def _read_header(self, image: ImageFile.ImageFile, wanted: int | None) -> None:
        self._orientation = tag = orientation_of(image)
        width, height = image.size
        if tag >= 5:
            height, width = width, height
        require_decodable(self._path, height, width)
        bands, dtype = 3, "uint8"
        if image.mode in _GREY_TYPES:
            bands, dtype = 1, _GREY_TYPES[image.mode]
        self._deep = _deep_mode(image)
        if self._deep:
            bands, dtype = _DEEP_PNG_BANDS[self._deep], "uint16"
        other_bands = None
        if isinstance(image, TiffImagePlugin.TiffImageFile):
            tag = image.tag_v2.get(ExifTags.Base.Orientation, 1)
            if image.mode == "RGBA":  # GDAL calls any fourth 8-bit band alpha, near infrared included
                bands = 4
                if is_flat(np.asarray(image.getchannel(3))):
                    bands, other_bands = (4, 3) if wanted == 4 else (3, 4)
        crs = transform = None
        if tag == 1:
            crs, transform = place_beside(self._path)
        placed = bool(crs or transform)
        self.info = ImageInfo(height, width, bands, dtype, placed, False, crs, transform, tag, other_bands)

    def read(self, window: Window | None = None, reduce: int = 1) -> Picture:
        if reduce > 1 and window is None:
            return self._decode(reduce)
        if self._picture is None:
            self._picture = self._decode(1)
        return self._picture.crop(window) if window else self._picture

    def read_mask(self, window: Window | None = None) -> RawMask:
        colours = None
        with self._open() as image:
            lossy = _is_lossy(image, self._path)
            if _is_inverted(image):
                values = stored_values(image)
            elif image.mode == "1":
                values = np.array(image.convert("L")) // 255
            elif image.mode in ("P", "PA"):
                values = np.array(image.getchannel(0))
            elif image.mode == "RGBA":
                values = np.array(image)
            else:
                values = pixels_of(image)
                if values.shape[2] == 1:
                    values = values[..., 0]
            if image.mode in ("P", "PA"):
                colours = image.getpalette()
        if self._deep:  # Pillow's high bytes are right for colours, but would turn small ids into 0
            deep = self._decode_deep()
            if (deep == deep[..., :1]).all():
                values = deep[..., 0]
        values = upright(values, self._orientation)
        if window:
            values = values[window.slices]
        palette = None
        if colours:
            palette = np.array(colours, np.uint8).reshape(-1, 3)
        return as_labels(self._path, RawMask(values, palette, lossy))

    def close(self) -> None:
        if self._unread:
            self._unread.close()
        self._picture = self._unread = None

    def _open(self) -> ImageFile.ImageFile:
        image, self._unread = self._unread, None
        return image or open_header(self._path)

    def _decode(self, reduce: int) -> Picture:
        with self._open() as image:
            if reduce > 1:
                image.draft(None, (-(-image.width // reduce), -(-image.height // reduce)))
            if self._deep:
                pixels = self._decode_deep()
            elif self.info.bands == 4:
                pixels = np.array(image)
            else:
                pixels = pixels_of(image)
        return with_validity(upright(pixels, self._orientation))

    def _decode_deep(self) -> NDArray[Any]:
        """Pillow keeps the high byte of a 16-bit colour PNG; told that it is little-endian, the low one."""

        def unpack(raw_mode: str) -> NDArray[np.uint16]:
            with self._open() as image:
                image.tile = [image.tile[0]._replace(args=raw_mode)]
                return np.array(image, np.uint16)

        if self._deep == "LA;16B":
            parts = unpack("RGBA")
            return parts[..., :1] << 8 | parts[..., 1:2]
        return unpack(f"{self._deep}")[..., :3] << 8 | unpack(f"{self._deep}"[:-1] + "L")[..., :3]


class PageReader:
    """One page of a TIFF, as a channel: its stored values, whatever colours a viewer gives them."""

    def __init__(self, path: Path, page: int) -> None:
        self._path, self._page = path, page
        self._picture: Picture | None = None
        with open_header(path) as image:
            image.seek(page)
            dtype = _GREY_TYPES.get(image.mode, "uint8")
            self.info = ImageInfo(image.height, image.width, len(image.getbands()), dtype)

    def read(self, window: Window | None = None, reduce: int = 1) -> Picture:
        if self._picture is None:
            with open_header(self._path) as image:
                image.seek(self._page)
                self._picture = with_validity(stored_values(image).astype(self.info.dtype)[..., None])
        return self._picture.crop(window) if window else self._picture

    def read_mask(self, window: Window | None = None) -> RawMask:
        return as_labels(self._path, RawMask(self.read(window).pixels[..., 0]))

    def close(self) -> None:
        self._picture = None


def stored_values(image: Any) -> NDArray[Any]:
    """(H, W) of a TIFF with one band. Under WhiteIsZero, Pillow inverts them and stretches them to 255."""
    bits = inverted_bits(image)
    if not bits:
        return np.array(image)
    return (255 - np.array(image.convert("L"))) // (255 // (2**bits - 1))


def inverted_bits(image: Any) -> int:
    """How many bits a pixel of a WhiteIsZero TIFF has. 0 for any other image."""
    if not _is_inverted(image):
        return 0
    return int(image.tag_v2.get(TiffImagePlugin.BITSPERSAMPLE, (1,))[0])


def _is_inverted(image: Any) -> bool:
    if image.format != "TIFF" or image.mode not in ("1", "L"):
        return False
    return not image.tag_v2.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION)


def pixels_of(image: Image.Image) -> NDArray[Any]:
    """(H, W, 1) for grey and (H, W, 3) for colour. Alpha is left out."""
    if image.mode in ("1", "LA"):
        image = image.convert("L")
    if image.mode in _GREY_TYPES:
        return np.array(image).astype(_GREY_TYPES[image.mode], copy=False)[..., None]
    if image.mode in ("P", "PA"):
        image = image.convert("RGBA")  # straight to RGB, Pillow warns about transparent entries
    if image.mode != "RGB":
        image = image.convert("RGB")
    return np.array(image)


def orientation_of(image: Image.Image) -> int:
    """The EXIF orientation still to be applied, 1 to 8. Pillow turns TIFFs itself."""
    if image.format != "TIFF":
        with suppress(SyntaxError, ValueError, OSError, struct.error):  # broken EXIF spoils no pixels
            # From a stand-in with no XMP and no pixels: a PNG's own method would decode the image.
            header = Image.Image()
            header.info = {key: value for key, value in image.info.items() if "exif" in str(key)}
            value = header.getexif().get(ExifTags.Base.Orientation)
            if isinstance(value, int) and 1 <= value <= 8:
                return value
    return 1


def upright(pixels: NDArray[Any], orientation: int) -> NDArray[Any]:
    if orientation == 1:
        return pixels
    if orientation >= 5:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    if orientation in (3, 4, 7, 8):
        pixels = pixels[::-1]
    return pixels.copy()


def _deep_mode(image: ImageFile.ImageFile) -> str | None:
    """The raw mode of a 16-bit PNG of which Pillow would keep 8 bits."""
    if image.format != "PNG" or not image.tile:
        return None
    raw_mode = str(image.tile[0].args)
    if raw_mode not in _DEEP_PNG_BANDS:
        return None
    return raw_mode


def _is_lossy(image: Image.Image, path: Path) -> bool:
    if image.format == "WEBP":
        return b"VP8L" not in path.read_bytes()  # the chunk that holds lossless pixels
    return image.format in ("JPEG", "MPO") or "jpeg" in str(image.info.get("compression"))
