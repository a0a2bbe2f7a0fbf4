"""Any image that we read, as a file that a browser shows."""

import io
import math
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import BaseModel, Field, field_validator, model_validator

from msnet.errors import SettingsError
from msnet.images import ImageFile, Picture
from msnet.render import to_rgb
from msnet.studio.project import Item, Project

_THUMBNAIL_SIDE = 160
_OVERVIEW_SIDE = 1024
_SAMPLED_PIXELS = 250_000  # for percentiles
_LOSSLESS_PIXELS = 8_000_000
_DEFAULT_PERCENTILES = (1.0, 99.0)

Percentile = Annotated[float, Field(ge=0, le=100)]


class Contrast(BaseModel, extra="forbid", frozen=True):
    """Which bands to show, and which of their percentiles become black and white."""

    bands: tuple[Annotated[int, Field(ge=0)], ...] = ()
    low: Percentile | None = None
    high: Percentile | None = None
    gamma: Annotated[float, Field(ge=0.1, le=10)] = 1

    @field_validator("bands", mode="before")
    @classmethod
    def _split(cls, text: str) -> list[str]:
        bands = text.split(",")
        if len(bands) not in (1, 3):
            raise ValueError("give one band or three")
        return bands

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        low, high = self.percentiles
        if low >= high:
            raise ValueError("low must be less than high")
        return self

    @property
    def percentiles(self) -> tuple[float, float]:
        low, high = _DEFAULT_PERCENTILES
        if self.low is not None:
            low = self.low
        if self.high is not None:
            high = self.high
        return low, high


class Previews:
    """Thumbnails and mosaics' overviews. The latest are kept until their files change."""

    def __init__(self, project: Project) -> None:
        self._project = project
        self._thumbnail = lru_cache(4096)(self._make_thumbnail)
        self._reduced = lru_cache(4)(self._read_reduced)

    def thumbnail(self, item: Item) -> bytes:
        return self._thumbnail(item, _modified(item.path))

    def overview(self, path: Path, contrast: Contrast) -> bytes:
        return _small_jpeg(self._reduced(path, _modified(path)), contrast, _OVERVIEW_SIDE)

    def _make_thumbnail(self, item: Item, _modified: int) -> bytes:
        info = self._project.info(item)
        picture = self._project.pixels(item, reduce=max(1, max(info.height, info.width) // _THUMBNAIL_SIDE))
        return _small_jpeg(picture, Contrast(), _THUMBNAIL_SIDE)

    def _read_reduced(self, path: Path, _modified: int) -> Picture:
        with ImageFile(path) as file:
            picture = file.read(reduce=max(file.info.height, file.info.width) // _OVERVIEW_SIDE)
        pixels, valid = _every(max(1, max(picture.pixels.shape[:2]) // _OVERVIEW_SIDE), picture)
        return Picture(pixels.copy(), valid if valid is None else valid.copy())


def default_bands(count: int) -> tuple[int, ...]:
    if count == 1:
        return (0,)
    return (0, 1, min(2, count - 1))


def full_size(picture: Picture, contrast: Contrast) -> tuple[bytes, str]:
    """The file and its media type. It only crosses the loopback, so time counts for more than size."""
    image = Image.fromarray(visible(picture, contrast))
    if image.width * image.height <= _LOSSLESS_PIXELS:
        return _encoded(image, "BMP"), "image/bmp"
    return _encoded(image, "JPEG", quality=95, subsampling=0), "image/jpeg"


def _small_jpeg(picture: Picture, contrast: Contrast, side: int) -> bytes:
    """No longer than `side`."""
    step = max(1, max(picture.pixels.shape[:2]) // (3 * side))
    image = Image.fromarray(visible(_every(step, picture), contrast))
    image.thumbnail((side, side))
    return _encoded(image, "JPEG", quality=85)


def visible(picture: Picture, contrast: Contrast) -> NDArray[np.uint8]:
    """(H, W, 3). Pixels without data are black."""
    count = picture.pixels.shape[2]
    bands = contrast.bands or default_bands(count)
    if max(bands) >= count:
        raise SettingsError(f"This image has {count} band(s), counted from 0, and no band {max(bands)}.")
    if bands != tuple(range(count)):
        picture = Picture(picture.pixels[..., list(bands)], picture.valid)

    if picture.pixels.dtype == np.uint8 and contrast.low is None and contrast.high is None:
        rgb = to_rgb(picture.pixels)
    else:
        rgb = to_rgb(picture.pixels, *_limits(picture, contrast.percentiles))
    if contrast.gamma != 1:
        curve = 255 * np.linspace(0, 1, 256) ** (1 / contrast.gamma)
        rgb = curve.round().astype(np.uint8)[rgb]
    if picture.valid is not None:
        rgb = rgb * picture.valid[..., None]
    return rgb


def _limits(picture: Picture, percentiles: tuple[float, float]) -> tuple[Any, Any]:
    """Each band's values for black and white."""
    height, width, bands = picture.pixels.shape
    sample = _every(math.ceil(math.sqrt(height * width / _SAMPLED_PIXELS)), picture)
    values = sample.pixels.reshape(-1, bands)
    if sample.valid is not None:
        values = values[sample.valid.ravel()]
    if not len(values):
        return 0, 1
    low, high = np.percentile(values, percentiles, axis=0)
    return low, np.where(high > low, high, values.max(axis=0))  # a few bright spots on a flat ground


def _modified(path: Path) -> int:
    try:
        return path.stat().st_mtime_ns
    except OSError:  # reading it gives the message
        return 0


def _every(step: int, picture: Picture) -> Picture:
    valid = picture.valid
    if valid is not None:
        valid = valid[::step, ::step]
    return Picture(picture.pixels[::step, ::step], valid)


def _encoded(image: Image.Image, file_format: str, **options: int) -> bytes:
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()
