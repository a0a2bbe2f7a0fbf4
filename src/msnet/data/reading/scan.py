"""The one pass over every image and label file. It keeps a few hundred bytes of facts about each."""

import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from msnet.classes import Key
from msnet.data.labels import Kind, LabelSource, Raw, Size, SizeError, keys_of, runs
from msnet.data.problems import Problem
from msnet.data.reading.mask_copies import LabelColours, MaskComparison
from msnet.data.sample import pieces_of
from msnet.errors import DataError
from msnet.images import ImageFile, ImageInfo, Picture, Window
from msnet.progress import bar

THUMBNAIL_SIDE = 16
_MOST_COLOURS, _MOST_VALUES = 256, 4096  # kept for one mask; a JPEG or a photo has many more
_JPEG_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif")

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True, slots=True)
class Census:
    """Which codes a label file holds."""

    kind: Kind
    table: NDArray[np.int64]  # (3, N): code, pixels, and those of them that lie in patches, not on edges
    legend: Any
    lossy: bool
    nodata: int | None
    complete: bool  # False: only the commonest codes are in the table

    def keys(self, by_colour: bool) -> list[Key]:
        return keys_of(self.table[0], self.kind, self.legend, by_colour)


@dataclass(frozen=True, slots=True)
class Facts:
    """What one pair of files holds. `census` is empty where only the picture was looked at."""

    image: Path
    labels: LabelSource | None
    info: ImageInfo
    digest: str
    label_digest: str
    low: tuple[float, ...]
    high: tuple[float, ...]
    thumbnail: bytes
    census: tuple[Census, ...]  # one for each piece of the image
    unused: tuple[tuple[str, str], ...] = ()  # see Raw
    mask_info: ImageInfo | None = None  # where the labels are an image with a place or an EXIF tag
    equals_mask: bool = False  # the supposed photo is its own mask again
    label_colours: LabelColours | None = None  # where the photo shows each label as one flat colour


class Misfit(NamedTuple):
    """Labels that were made for another size than their image's."""

    problem: Problem
    info: ImageInfo
    found: Size


def in_threads(
    title: str, work: Callable[[Item], Result], items: Sequence[Item], threads: int | None = None
) -> Iterator[Result]:
    """`work` on each item, in order, under a progress bar. Decoders release the GIL."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    pool = ThreadPoolExecutor(threads or min(cores, 8))
    try:
        with bar(title, len(items)) as progress:
            for start in range(0, len(items), 512):  # in batches, so that waiting jobs take no memory
                for result in pool.map(work, items[start : start + 512]):
                    yield result
                    progress.advance()
    finally:
        pool.shutdown(cancel_futures=True)


def survey(
    image: Path, labels: LabelSource | None, line_width: int, bands: int | None = None
) -> Facts | Misfit | Problem:
    """Decode an image and its labels, and sum them up."""
    at_fault = image
    census, label_hash = [], hashlib.sha256()
    unused: dict[tuple[str, str], None] = {}
    mask_info = None
    try:
        with ImageFile(image, bands) as file:
            info, pieces = file.info, pieces_of(file.info)
            # An eighth of a JPEG's size is far quicker to decode, and still shows any damage.
            is_jpeg = image.suffix.lower() in _JPEG_SUFFIXES and not info.windowed
            reduce = min(8, min(info[:2]) // (2 * THUMBNAIL_SIDE)) if is_jpeg else 1
            raws = labels.read(info[:2], pieces, line_width) if labels else None
            looks = _Looks(info)
            comparison = MaskComparison(file, is_jpeg)
            for piece in pieces:
                at_fault = image
                picture = file.read(piece, reduce=reduce)
                looks.add(picture, piece or Window(0, 0, *info[:2]))
                if not (labels and raws):
                    continue
                at_fault = labels.path
                raw = next(raws)
                census.append(_count(raw, picture.valid, label_hash))
                unused |= dict.fromkeys(raw.unused)
                if raw.info and (raw.info.transform or raw.info.orientation != 1):
                    mask_info = raw.info
                comparison.add(piece, picture, raw, labels=census[-1].table.shape[1])
    except SizeError as error:
        problem = Problem("size mismatch", str(at_fault), str(error))
        if error.found:
            return Misfit(problem, info, error.found)
        return problem
    except DataError as error:
        return Problem("unreadable file", str(at_fault), str(error))
    low, high = looks.range()
    return Facts(
        image=image,
        labels=labels,
        info=info,
        digest=looks.hash.hexdigest()[:24],
        label_digest=label_hash.hexdigest()[:24],
        low=low,
        high=high,
        thumbnail=looks.thumbnail(),
        census=tuple(census),
        unused=tuple(unused),
        mask_info=mask_info,
        equals_mask=comparison.is_equal(),
        label_colours=comparison.label_colours(),
    )


class _Looks:
    """A picture's digest, range and thumbnail, gathered piece by piece."""

    def __init__(self, info: ImageInfo) -> None:
        self.hash = hashlib.sha256(repr(info[:3]).encode())
        self._info = info
        self._low, self._high = np.full(info.bands, np.inf), np.full(info.bands, -np.inf)
        self._small = np.zeros((THUMBNAIL_SIDE, THUMBNAIL_SIDE), np.float32)

    def add(self, picture: Picture, where: Window) -> None:
        pixels, valid = picture
        self.hash.update(np.ascontiguousarray(pixels).data)
        band = pixels[..., min(1, pixels.shape[2] - 1)]
        if valid is not None:
            if not valid.any():
                return
            band = np.where(valid, band, 0)
            pixels = np.where(valid[..., None], pixels, pixels[_first(valid)])
        # Down the columns first: numpy is many times slower along a short last axis.
        self._low = np.minimum(self._low, pixels.min(axis=0).min(axis=0))
        self._high = np.maximum(self._high, pixels.max(axis=0).max(axis=0))
        top = where.top * THUMBNAIL_SIDE // self._info.height
        bottom = (where.top + where.height) * THUMBNAIL_SIDE // self._info.height
        left = where.left * THUMBNAIL_SIDE // self._info.width
        right = (where.left + where.width) * THUMBNAIL_SIDE // self._info.width
        if bottom > top and right > left:
            grey = Image.fromarray(band.astype(np.float32))
            small = grey.resize((right - left, bottom - top), Image.Resampling.BILINEAR)
            self._small[top:bottom, left:right] = np.asarray(small)

    def range(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """Each band's lowest and highest value; infinite, the wrong way round, where there is no data."""
        return tuple(self._low.tolist()), tuple(self._high.tolist())

    def thumbnail(self) -> bytes:
        return stretched(self._small).tobytes()


def stretched(grey: NDArray[np.float32]) -> NDArray[np.uint8]:
    """With its lowest value at 0 and its highest at 255."""
    grey = np.nan_to_num(grey - grey.min())
    return (grey * (255 / max(float(grey.max()), 1e-30))).round().astype(np.uint8)


def _first(valid: NDArray[np.bool_]) -> tuple[Any, ...]:
    return np.unravel_index(valid.argmax(), valid.shape)


def _count(raw: Raw, valid: NDArray[np.bool_] | None, digest: "hashlib._Hash") -> Census:
    height, width = raw.codes.shape
    flat = raw.codes.ravel()
    starts, lengths = runs(flat)
    values = flat[starts].astype(np.int64)
    digest.update(values.tobytes() + lengths.astype(np.int64).tobytes())
    # A run lies in a patch if it is a few pixels long, with the same code above and below its middle.
    middles = starts + lengths // 2
    above, below = flat.take(middles - width, mode="clip"), flat.take(middles + width, mode="clip")
    solid = (lengths >= 3) & (above == values) & (below == values)
    if height <= 2:
        solid[:] = True
    if valid is not None:
        lengths = np.add.reduceat(valid.ravel(), starts, dtype=np.int64)
    codes, inverse = np.unique(values, return_inverse=True)
    table = np.stack([codes, np.bincount(inverse, lengths), np.bincount(inverse, lengths * solid)])
    table = table[:, table[1] > 0].astype(np.int64)
    most = _MOST_COLOURS if raw.kind == "colour" else _MOST_VALUES
    complete = table.shape[1] <= most
    if not complete:
        table = table[:, np.argsort(-table[1])[:most]]
    legend = raw.legend
    if raw.kind == "palette":
        legend = legend[: codes[-1] + 1].copy()
    if legend is not None:
        digest.update(repr(keys_of(codes, raw.kind, legend, by_colour=True)).encode())
    return Census(raw.kind, table, legend, raw.lossy, raw.nodata, complete)
