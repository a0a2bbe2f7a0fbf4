"""Opening any image file with the reader that suits it. Safe in threads and forked workers."""

import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from msnet.errors import DataError, MSNetError
from msnet.images.channels import ChannelReader, channel_files
from msnet.images.pillow import orientation_of, pixels_of, upright
from msnet.images.tiff import open_reader
from msnet.images.types import ImageInfo, Picture, RawMask, Reader, Window, too_large, with_validity

ImageLike = str | os.PathLike[str] | Image.Image | NDArray[Any] | Picture


class ImageFile:
    """An image that stays open, for reading many windows. Every failure is a DataError that names it.

    `bands` is how many its data set or its model has. That settles whether a TIFF's flat last band is alpha
    or a measurement, which the file alone cannot tell, and changes nothing else.
    """

    def __init__(self, path: str | os.PathLike[str], bands: int | None = None) -> None:
        self.path = Path(path)
        with self._explained():
            files = channel_files(self.path)
            if len(files) > 1:
                self._reader: Reader = ChannelReader(self.path, [open_reader(file) for file in files])
            else:
                self._reader = open_reader(self.path, bands)
        self.info = self._reader.info

    def read(self, window: Window | None = None, *, reduce: int = 1) -> Picture:
        with self._explained():
            return self._reader.read(window and Window(*window), max(1, reduce))

    def read_mask(self, window: Window | None = None) -> RawMask:
        with self._explained():
            return self._reader.read_mask(window and Window(*window))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._reader.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except MSNetError:
            raise
        except FileNotFoundError as error:
            raise DataError(f"{error.filename or self.path} does not exist.") from None
        except Image.DecompressionBombError:
            raise too_large(self.path, "is huge") from None
        except Image.UnidentifiedImageError:
            raise DataError(
                f"{self.path} cannot be read: it is not a JPEG, PNG, TIFF, BMP or WebP image, "
                "or it is damaged. Save it again, or remove it."
            ) from None
        except (OSError, SyntaxError, ValueError, EOFError, LookupError, TypeError, struct.error) as error:
            reason = error.__cause__ or error  # rasterio keeps GDAL's own words there
            raise DataError(f"{self.path} cannot be read ({reason}). Save it again, or remove it.") from error


def image_info(path: str | os.PathLike[str], bands: int | None = None) -> ImageInfo:
    """What `read_image` would give, from the header."""
    with ImageFile(path, bands) as file:
        return file.info


def read_image(
    path: str | os.PathLike[str], window: Window | None = None, *, reduce: int = 1, bands: int | None = None
) -> Picture:
    """An image or a window of it, upright. Grey has one band; palette, CMYK and RGBA become RGB.

    `reduce` allows a picture up to that many times smaller, where that is quicker to decode. `bands` is as for
    `ImageFile`.
    """
    with ImageFile(path, bands) as file:
        return file.read(window, reduce=reduce)


def read_mask(path: str | os.PathLike[str], window: Window | None = None) -> RawMask:
    """A label image or a window of it, upright, with its values as they are stored."""
    with ImageFile(path) as file:
        return file.read_mask(window)


def as_picture(image: ImageLike, bands: int | None = None) -> Picture:
    """A path, a PIL image, or an array of shape (H, W) or (H, W, bands), as a Picture."""
    if isinstance(image, Picture):
        return image
    if isinstance(image, str | os.PathLike):
        return read_image(image, bands=bands)
    if isinstance(image, Image.Image):
        orientation = orientation_of(image)
        return with_validity(upright(pixels_of(image), orientation))
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3) or not pixels.size or pixels.dtype.kind not in "buif":
        raise DataError(
            "An image is a path, a PIL image, or an array of numbers with shape (H, W) or (H, W, bands). "
            f"This is a {type(image).__name__} of {pixels.dtype} with shape {pixels.shape}."
        )
    if pixels.dtype == np.bool_:
        pixels = pixels.astype(np.uint8) * 255
    valid: Any = ~np.atleast_3d(np.ma.getmaskarray(image)).all(axis=2) if np.ma.isMaskedArray(image) else None
    return with_validity(np.atleast_3d(pixels).astype(pixels.dtype.newbyteorder("="), copy=False), valid)
