"""What the user labels at one time: an image, or one tile of a mosaic. Listing them opens only a few files."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msnet.classes import printable
from msnet.data.labels import Size
from msnet.data.project.masks import MaskName, stored_name
from msnet.data.project.photos import Photo
from msnet.data.splitting.blocks import divided
from msnet.errors import DataError
from msnet.images import TIFF_SUFFIXES, ImageInfo, Window, image_info
from msnet.studio.project.durable import Stamp, stamp_of

TILE_SIDE = 1024  # at most. Format 1 fixes it, since the tiles' masks lie on this grid
_LARGEST_MAP, _LARGEST_WHOLE = 2048**2, 4096**2  # pixels of a TIFF that is one item
_TIFFS_TRIED = 32  # from the largest file down, until so many in a row are no mosaics
_NUMBER = re.compile(r"\d+")


@dataclass(frozen=True, slots=True)
class Item:
    key: str
    name: str  # for people
    path: Path = field(compare=False)
    window: Window | None
    mosaic: str | None  # what the tiles of one image share
    mask: MaskName = field(repr=False)
    photo: Photo = field(repr=False, compare=False)


class Headers:
    """Each image's header, until its file changes."""

    def __init__(self) -> None:
        self._known: dict[Path, tuple[Stamp | None, ImageInfo]] = {}

    def read(self, path: Path) -> ImageInfo:
        stamp = stamp_of(path)
        known = self._known.get(path)
        if known is None or known[0] != stamp:
            known = self._known[path] = stamp, image_info(path)
        return known[1]

    def known(self, path: Path) -> ImageInfo | None:
        if path in self._known:
            return self._known[path][1]
        return None


def is_mosaic(info: ImageInfo) -> bool:
    largest = _LARGEST_MAP if info.georeferenced else _LARGEST_WHOLE
    return info.windowed and info.height * info.width > largest


def list_items(photos: Sequence[Photo], masks: Mapping[str, MaskName], headers: Headers) -> tuple[Item, ...]:
    """`masks` has one mask of each labelled image, which stays whole or in tiles as it was labelled."""
    sizes = _mosaic_sizes(photos, headers)
    items = []
    for photo in sorted(photos, key=_natural_order):
        image = stored_name(photo.name)
        size = sizes.get(photo.name)
        if image in masks:
            size = masks[image].mosaic
        if size:
            items += _tiles(photo, size)
        else:
            items.append(
                Item(_key(image), _shown(photo.name), photo.path, None, None, MaskName(image), photo)
            )
    return tuple(items)


def _mosaic_sizes(photos: Sequence[Photo], headers: Headers) -> dict[str, Size]:
    """A mosaic whose file is smaller than many plain TIFFs' is only found once its header has been read."""
    tiffs = [photo for photo in photos if photo.name.lower().endswith(TIFF_SUFFIXES)]
    sizes = {}
    misses = 0
    for photo in sorted(tiffs, key=_file_size, reverse=True):
        info = headers.known(photo.path)
        if misses < _TIFFS_TRIED:
            try:
                info = headers.read(photo.path)
            except DataError:  # which its item will show
                info = None
        if info and is_mosaic(info):
            sizes[photo.name] = info.height, info.width
            misses = 0
        else:
            misses += 1
    return sizes


def _tiles(photo: Photo, size: Size) -> list[Item]:
    """Of nearly one size, so that none is a sliver."""
    image = stored_name(photo.name)
    rows, columns = (-(-side // TILE_SIDE) for side in size)
    mosaic, shown = _key(image), _shown(photo.name)
    tiles = []
    for window in divided(Window(0, 0, *size), rows, columns):
        mask = MaskName(image, size, window.top, window.left)
        name = f"{shown} (x {window.left}, y {window.top})"
        tiles.append(Item(_key(str(mask)), name, photo.path, window, mosaic, mask, photo))
    return tiles


def _key(name: str) -> str:
    return hashlib.sha256(os.fsencode(name)).hexdigest()[:20]


def _shown(name: str) -> str:
    if name.isprintable():
        return name
    return printable(name)


def _file_size(photo: Photo) -> int:
    stamp = stamp_of(photo.path)
    return stamp.size if stamp else 0


def _natural_order(photo: Photo) -> tuple[str, str]:
    """Puts IMG_9 before img_10."""
    return _NUMBER.sub(lambda number: number[0].zfill(20), photo.name.casefold()), photo.name
