"""Everything that is measured in one image, as the pieces of its mask go by."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from msnet.classes import IGNORE
from msnet.images import ImageInfo
from msnet.measure.measure_options import MeasureOptions, ObjectClasses
from msnet.measure.objects import MeasuredObject, ObjectFinder
from msnet.measure.regions.pieces import MaskPiece
from msnet.measure.regions.runs import encode
from msnet.measure.regions.specks import remove_specks
from msnet.measure.units import PixelSize, parse_pixel_size, pixel_size_of


class ImageMeasurer:
    """Pass the pieces through `without_specks`, and give each to `objects` or to `count`. Then read `totals`.

    `path` is the image's file, if it has one.
    """

    def __init__(
        self,
        classes: ObjectClasses,
        options: MeasureOptions,
        info: ImageInfo,
        path: Path | None,
        *,
        polygons: bool = False,
    ) -> None:
        self._classes, self._options, self._info, self._path = classes, options, info, path
        self._polygons = polygons
        self._shape = info.height, info.width
        self._areas = np.zeros(len(classes.table))

    @cached_property
    def size(self) -> PixelSize:
        if self._options.pixel_size:
            return parse_pixel_size(self._options.pixel_size)
        return pixel_size_of(self._path, self._info)

    @cached_property
    def _finder(self) -> ObjectFinder:
        split = self._options.split_touching
        return ObjectFinder(
            self._classes, self._shape, self.size, split_touching=split, polygons=self._polygons
        )

    def without_specks(self, pieces: Iterable[MaskPiece]) -> Iterable[MaskPiece]:
        if not self._options.min_area:
            return pieces
        pixels = self._options.min_pixels(self.size, str(self._path or "the image"))
        return remove_specks(pieces, self._shape, pixels, self._classes.background)

    def objects(self, piece: MaskPiece) -> Iterator[MeasuredObject]:
        """Those that `piece` completes."""
        self._add_areas(piece)
        return self._finder.add(piece)

    def count(self, piece: MaskPiece) -> None:
        """In place of `objects`, where only the totals are wanted."""
        self._add_areas(piece)
        self._finder.count(piece)

    def totals(self) -> dict[str, Any]:
        """As plain JSON: each class's area, its unit, and the number of objects of each kind."""
        return {
            "areas": self._areas.tolist(),
            "unit": self.size.area_unit,
            "counts": dict(zip(self._classes.names, self._finder.counts.tolist(), strict=True)),
        }

    def _add_areas(self, piece: MaskPiece) -> None:
        runs = encode(piece.indices, piece.window)
        runs = runs[runs.value != IGNORE]
        self._areas += np.bincount(runs.value, runs.length * self.size.areas(runs.middle), len(self._areas))
