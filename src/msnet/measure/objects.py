"""From the pieces of one image's mask to its measured objects."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msnet.classes import IGNORE
from msnet.images import Window
from msnet.measure.measure_options import ObjectClasses
from msnet.measure.polygons.valid_polygons import polygons_of
from msnet.measure.regions import touching
from msnet.measure.regions.finder import RegionFinder, Regions
from msnet.measure.regions.outlines import trace
from msnet.measure.regions.pieces import MaskPiece, PieceQueue
from msnet.measure.regions.runs import Runs, box_of, concatenate, encode, group_starts, paint, stitch
from msnet.measure.shapes import dimensions
from msnet.measure.units import PixelSize

_STRIP_PIXELS = 2**18  # summed at once, which stays in the processor's cache


@dataclass(frozen=True, slots=True)
class MeasuredObject:
    """One object. Places are in pixels from the image's top left corner, so the first pixel's centre is 0.5."""

    number: int  # from 1 in each image
    class_name: str
    area_px: int
    area: float
    unit: str  # of the area: "px", "um2", "m2"...
    perimeter: float
    length: float
    width: float
    span: float
    length_unit: str
    x: float
    y: float
    box: Window
    touches_border: bool
    confidence: float | None
    intensity: tuple[float, ...]  # the mean of each band
    parts: dict[str, float]  # of classes measured together: each one's share of the pixels
    polygon: Any = None  # shapely's, in pixels, where it was asked for


class ObjectFinder:
    """Takes the pieces of a mask of `shape`, and gives each object as soon as it is complete."""

    def __init__(
        self,
        classes: ObjectClasses,
        shape: tuple[int, int],
        size: PixelSize,
        *,
        split_touching: bool = False,
        polygons: bool = False,
    ) -> None:
        self._classes, self._shape, self._size, self._polygons = classes, shape, size, polygons
        self._regions = RegionFinder(shape[0])
        self._kept = PieceQueue() if split_touching else None  # a parted object needs its pixels again
        self._bands, self._has_confidence = 0, False
        self._number = 0
        self.counts = np.zeros(len(classes.names), np.int64)  # of each kind, so far

    def add(self, piece: MaskPiece) -> Iterator[MeasuredObject]:
        """The objects that `piece` completes. Take them all before adding the next piece."""
        for regions in self._complete(piece):
            yield from self._measure(regions)

    def count(self, piece: MaskPiece) -> None:
        """In place of `add`, where only `counts` is wanted."""
        for _ in self._complete(MaskPiece(piece.window, piece.indices)):
            pass

    def _complete(self, piece: MaskPiece) -> Iterator[Regions]:
        self._bands = 0 if piece.pixels is None else piece.pixels.shape[2]
        self._has_confidence = piece.confidence is not None
        top, left, height, width = piece.window
        step = max(1, _STRIP_PIXELS // width)
        for row in range(0, height, step):
            strip = piece.crop(Window(top + row, left, min(step, height - row), width))
            runs = encode(strip.indices, strip.window, self._layers(strip))
            runs = replace(runs, value=self._classes.kind_of[runs.value])
            self._regions.add(runs[runs.value != IGNORE])
        if self._kept is not None:
            self._kept.append(piece)
        if not piece.ends_row(self._shape):
            return
        for regions in self._regions.complete(piece.bottom):
            if self._kept is not None:
                regions = self._parted(regions, self._kept)
            kinds = regions.runs.value[group_starts(regions.number)]
            self.counts += np.bincount(kinds, minlength=len(self.counts))
            yield regions
        if self._kept is not None:
            # A clump that began higher up than this is too large to be parted.
            needed = max(self._regions.first_open_row(piece.bottom), piece.bottom - touching.MOST_SIDE)
            for _ in self._kept.pop_above(needed):
                pass

    def _layers(self, piece: MaskPiece) -> list[NDArray[Any]]:
        """What is summed over each object: the bands, the confidence, and where each part is."""
        layers: list[NDArray[Any]] = []
        if piece.pixels is not None:
            layers.extend(piece.pixels.transpose(2, 0, 1))
        if piece.confidence is not None:
            layers.append(piece.confidence)
        for row in self._classes.parts:
            layers.append(piece.indices == row)
        return layers

    def _parted(self, regions: Regions, pieces: PieceQueue) -> Regions:
        starts = group_starts(regions.number).tolist()
        objects: list[Runs] = []
        for start, stop in zip(starts, [*starts[1:], len(regions.runs)], strict=True):
            objects.extend(self._part(regions.runs[start:stop], pieces))
        return Regions(concatenate(objects), np.repeat(np.arange(len(objects)), list(map(len, objects))))

    def _part(self, clump: Runs, pieces: PieceQueue) -> list[Runs]:
        box = box_of(clump)
        if not touching.can_part(box):
            return [clump]
        inside = np.zeros((box.height, box.width), bool)
        paint(inside, box, clump, True)
        matrix = self._size.matrices(np.array([[box.left, box.top]], float))[0]
        numbers = touching.part(inside, np.hypot(*matrix)[::-1])
        if numbers is None:
            return [clump]
        parts = []
        for piece in pieces.read(box):
            parts.append(encode(numbers[piece.window.within(box).slices], piece.window, self._layers(piece)))
        runs = stitch(parts)
        same_kind = replace(runs, value=np.full(len(runs), clump.value[0]))
        return [same_kind[runs.value == number] for number in range(1, numbers.max() + 1)]

    def _measure(self, regions: Regions) -> Iterator[MeasuredObject]:
        runs, classes, size = regions.runs, self._classes, self._size
        starts = group_starts(regions.number)
        length = runs.length.astype(np.int64)
        middles = runs.middle
        pixels = np.add.reduceat(length, starts)
        areas = np.add.reduceat(length * size.areas(middles), starts)
        centres = np.add.reduceat(middles * length[:, None], starts) / pixels[:, None]
        means = np.add.reduceat(runs.sums, starts) / pixels[:, None]
        top, left = runs.row[starts], np.minimum.reduceat(runs.start, starts)
        bottom, right = np.maximum.reduceat(runs.row, starts) + 1, np.maximum.reduceat(runs.stop, starts)
        boxes = np.stack([top, left, bottom - top, right - left], axis=1)
        on_border = (top == 0) | (left == 0) | (bottom == self._shape[0]) | (right == self._shape[1])
        sizes = np.stack(dimensions(trace(regions), areas, centres, size), axis=1)
        polygons = polygons_of(regions) if self._polygons else [None] * len(starts)

        for at, kind in enumerate(runs.value[starts].tolist()):
            mean = means[at].tolist()
            parts = {}
            for row, share in zip(classes.parts, mean[self._bands + self._has_confidence :], strict=True):
                if row in classes.groups[kind]:
                    parts[classes.table.names[row]] = share
            perimeter, along, across, span = sizes[at].tolist()
            self._number += 1
            yield MeasuredObject(
                number=self._number,
                class_name=classes.names[kind],
                area_px=int(pixels[at]),
                area=float(areas[at]),
                unit=size.area_unit,
                perimeter=perimeter,
                length=along,
                width=across,
                span=span,
                length_unit=size.unit,
                x=float(centres[at, 0]),
                y=float(centres[at, 1]),
                box=Window(*boxes[at].tolist()),
                touches_border=bool(on_border[at]),
                confidence=mean[self._bands] if self._has_confidence else None,
                intensity=tuple(mean[: self._bands]),
                parts=parts,
                polygon=polygons[at],
            )
