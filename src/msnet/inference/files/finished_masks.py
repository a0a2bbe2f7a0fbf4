"""Measuring a mask that is on disk already: one that the user has corrected, or whose areas are asked for late."""

import csv
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msnet.classes import IGNORE, ClassTable
from msnet.errors import DataError
from msnet.files import OutputFolder
from msnet.images import ImageFile, RawMask, windows
from msnet.inference.files.jobs import Job
from msnet.inference.files.outputs import Extras, count_classes
from msnet.inference.saving import values_and_nodata
from msnet.measure import ImageMeasurer, MaskPiece, ObjectClasses, PolygonWriter
from msnet.measure.table import object_row

_PIECE_SIDE = 2048
_FROM_MASK = {"key": "from the mask"}  # no job's key, so these files are never taken for finished


def measure_mask(
    job: Job, bands: int, classes: ObjectClasses, extras: Extras, paths: Sequence[Path], out: OutputFolder
) -> dict[str, Any]:
    """Write `paths`, which may be the job's rows and its polygons. Returns the mask's facts, as it is now."""
    pixels = np.zeros(len(classes.table), np.int64)
    with ExitStack() as stack:
        image = stack.enter_context(ImageFile(job.image, bands))
        table = polygons = None
        for path in paths:
            scratch = stack.enter_context(out.writing(path, job.image, _FROM_MASK))
            if path == job.objects:
                table = csv.writer(stack.enter_context(scratch.open("w", newline="", encoding="utf-8")))
            else:
                polygons = PolygonWriter(
                    scratch, classes, image.info, str(job.image), extras.measure.simplify
                )
        measurer = ImageMeasurer(classes, extras.measure, image.info, job.image, polygons=bool(polygons))
        for piece in _pieces(job.mask, image, classes.table, with_pixels=table is not None):
            pixels += count_classes(piece.indices, classes.table)
            if not paths:
                measurer.count(piece)
                continue
            for one in measurer.objects(piece):
                if table:
                    table.writerow(object_row(one, classes))
                if polygons:
                    polygons.add(one)
        if polygons:
            polygons.close()
    return measurer.totals() | {"pixels": pixels.tolist(), "bands": image.info.bands}


def _pieces(path: Path, image: ImageFile, classes: ClassTable, *, with_pixels: bool) -> Iterator[MaskPiece]:
    height, width = image.info[:2]
    with ImageFile(path) as mask:
        if mask.info[:2] != (height, width):
            raise DataError(
                f"{path} no longer has its image's size. Save it at {width}x{height}, or delete it."
            )
        side = _PIECE_SIDE if mask.info.windowed and image.info.windowed else max(height, width)
        for window in windows(height, width, side):
            pixels = image.read(window).pixels if with_pixels else None
            yield MaskPiece(window, _indices(mask.read_mask(window), classes, path), pixels)


def _indices(mask: RawMask, classes: ClassTable, path: Path) -> NDArray[np.int16]:
    """A paint program may save the classes' colours in place of their values, or renumber the palette."""
    values = mask.values
    if mask.palette is not None:
        own = mask.palette.take(classes.values, axis=0, mode="clip")
        if not np.array_equal(own, classes.colours):
            values = mask.palette.take(values, axis=0, mode="clip")
    indices = np.full(values.shape[:2], IGNORE, np.int16)
    if values.ndim == 2:
        for row, value in enumerate(classes.values):
            indices[values == value] = row
        unknown = (indices == IGNORE) & (values != values_and_nodata(classes)[IGNORE])
    else:
        for row, colour in enumerate(classes.colours):
            indices[(values[..., :3] == colour).all(axis=2)] = row
        unknown = indices == IGNORE
    if unknown.any():
        raise DataError(
            f"{path} holds {values[unknown][0]}, which is no class, so it cannot be measured. "
            "Paint with a hard brush in the classes' own colours, or delete it."
        )
    return indices
