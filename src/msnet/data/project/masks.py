"""A project's masks: their names, their values, and the labels that they make of an image."""

import hashlib
import io
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from msnet.classes import Reading
from msnet.data.discovery.tree import walk
from msnet.data.labels import LabelSource, Raw, Size, decode
from msnet.data.project.class_set import UNLABELLED
from msnet.errors import DataError
from msnet.images import Window
from msnet.images.pillow import open_header
from msnet.images.types import require_decodable

DRAWN, ACCEPTED = "masks", "accepted"
_LONGEST_NAME = 220  # bytes, which leaves room for an ending within the usual limit of 255
_TILE = re.compile(r"(.+)\.tiles-(\d{1,9})x(\d{1,9})/x(\d{1,9})_y(\d{1,9})\.png", re.DOTALL)

Plane = NDArray[np.uint8]  # (H, W) class values


class MaskName(NamedTuple):
    """Where a mask belongs. It keeps its image's suffix, so that a.jpg and a.tif never share one."""

    image: str  # from `stored_name`
    mosaic: Size | None = None  # the whole image's size, where this is a tile of it
    top: int = 0
    left: int = 0

    @classmethod
    def parse(cls, name: str) -> "MaskName":
        tile = _TILE.fullmatch(name)
        if tile is None:
            return cls(name.removesuffix(".png"))
        width, height, left, top = map(int, tile.groups()[1:])
        return cls(tile[1], (height, width), top, left)

    def __str__(self) -> str:
        if self.mosaic is None:
            return f"{self.image}.png"
        height, width = self.mosaic
        return f"{self.image}.tiles-{width}x{height}/x{self.left}_y{self.top}.png"


def stored_name(image: str) -> str:
    """An image's path below DATA, shortened where its mask's name would be too long for a disk."""
    folder, slash, name = image.rpartition("/")
    encoded = os.fsencode(name)
    if len(encoded) <= _LONGEST_NAME:
        return image
    return f"{folder}{slash}{name[:40]}~{hashlib.sha256(encoded).hexdigest()[:16]}"


def list_masks(folder: Path) -> dict[str, list[MaskName]]:
    """The masks in masks/ or accepted/, by their image."""
    masks = defaultdict(list)
    depth = len(folder.parts)
    for path in walk(folder):
        if path.suffix == ".png":
            name = MaskName.parse("/".join(path.parts[depth:]))
            masks[name.image].append(name)
    return dict(masks)


@dataclass(frozen=True, slots=True)
class StoredMask:
    """A mask as it was when it was read, still compressed. Later edits of its file do not reach it."""

    path: Path
    name: MaskName
    png: bytes = field(repr=False)
    window: Window  # its place in the image

    @classmethod
    def read(cls, folder: Path, name: MaskName) -> "StoredMask | None":
        """None if there is no such file."""
        path = folder / str(name)
        try:
            png = path.read_bytes()
            with open_header(io.BytesIO(png)) as image:
                is_plain = image.mode in ("P", "L")
                window = Window(name.top, name.left, image.height, image.width)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except (OSError, ValueError) as error:
            raise _damaged(path, error) from None
        if not is_plain:
            raise DataError(
                f"{path} holds no class values. Save it as an indexed or 8-bit grey PNG, or remove it."
            )
        require_decodable(path, window.height, window.width)
        return cls(path, name, png, window)

    def values(self) -> Plane:
        try:
            with open_header(io.BytesIO(self.png)) as image:
                return np.array(image)
        except (OSError, ValueError, SyntaxError) as error:
            raise _damaged(self.path, error) from None

    def require_fit(self, image: Path, size: Size) -> None:
        drawn_on = self.name.mosaic or self.window[2:]
        if drawn_on != size:
            raise changed_size(self.path, drawn_on, image, size)
        if self.window.overlap(Window(0, 0, *size)) != self.window:
            raise DataError(f"{self.path} reaches beyond {image}. Restore it from a copy, or remove it.")


def changed_size(mask: Path, drawn_on: Size, image: Path, size: Size) -> DataError:
    return DataError(
        f"{image} is {size[1]}x{size[0]}, but was {drawn_on[1]}x{drawn_on[0]} when it was labelled. "
        f"Put that image back, or remove {mask} and label it again."
    )


def _damaged(path: Path, error: Exception) -> DataError:
    return DataError(f"{path} cannot be read ({error}). Restore it from a copy, or remove it.")


@dataclass(frozen=True, slots=True)
class ProjectLabels:
    """An image's labels as class values: what was drawn, and else what was accepted.

    DATA's own lie under the drawn masks, or under the accepted ones if `msnet predict` wrote them.
    """

    path: Path
    image: Path
    lookup: bytes = field(repr=False)  # see ClassSet
    drawn: tuple[StoredMask, ...]
    brought: LabelSource | None = None
    brought_reading: Reading | None = field(default=None, repr=False, hash=False)
    accepted: tuple[StoredMask, ...] = ()
    predicted: LabelSource | None = None

    def read(self, size: Size, windows: Sequence[Window | None], line_width: int) -> Iterator[Raw]:
        for mask in self.drawn + self.accepted:
            mask.require_fit(self.image, size)
        lookup = np.frombuffer(self.lookup, np.uint8)
        drawn, accepted = _Painter(self.drawn), _Painter(self.accepted)
        brought = self._from_data(self.brought, size, windows)
        predicted = self._from_data(self.predicted, size, windows)
        for window in windows:
            window = window or Window(0, 0, *size)
            values = lookup[drawn.paint(next(brought), window)]
            if self.accepted or self.predicted:
                below = accepted.paint(next(predicted), window)
                values = np.where(values == UNLABELLED, lookup[below], values)
            yield Raw(values, "value")

    def _from_data(
        self, labels: LabelSource | None, size: Size, windows: Sequence[Window | None]
    ) -> Iterator[Plane]:
        if labels and self.brought_reading:
            for raw in labels.read(size, windows, self.brought_reading.line_width):
                yield brought_values(raw, self.brought_reading)
        else:
            for window in windows:
                yield np.full(window[2:] if window else size, UNLABELLED, np.uint8)


def brought_values(raw: Raw, reading: Reading) -> Plane:
    """DATA's labels as a project's values. IGNORE, which is -1, wraps round to UNLABELLED."""
    return decode(raw, reading).astype(np.uint8)


class _Painter:
    """Copies masks into windows. The last one stays decoded, since windows often share it."""

    def __init__(self, masks: Sequence[StoredMask]) -> None:
        self._masks = masks
        self._decoded: tuple[StoredMask, Plane] | None = None

    def paint(self, values: Plane, window: Window) -> Plane:
        for mask in self._masks:
            shared = mask.window.overlap(window)
            if shared is None:
                continue
            if self._decoded is None or self._decoded[0] is not mask:
                self._decoded = mask, mask.values()
            values[shared.within(window).slices] = self._decoded[1][shared.within(mask.window).slices]
        return values
