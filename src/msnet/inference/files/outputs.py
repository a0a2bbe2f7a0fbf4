"""What is written for one image: its mask, and on request an overlay, a confidence map, objects and polygons."""

import csv
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from msnet import images, render
from msnet.classes import IGNORE, ClassTable
from msnet.files import OutputFolder
from msnet.images import Picture, Window
from msnet.inference.files.jobs import Job
from msnet.inference.inputs import InputImage
from msnet.inference.inspection import Inspection
from msnet.inference.measuring import confidence_for_objects, mask_piece
from msnet.inference.prediction import Prediction
from msnet.inference.saving import mask_writer
from msnet.measure import ImageMeasurer, MaskPiece, MeasureOptions, ObjectClasses, PolygonWriter
from msnet.measure.needs import require
from msnet.measure.table import object_row
from msnet.measure.verdicts.rule import VerdictRule

_PART_SIDE = 1024  # numpy widens indices to 8 bytes a pixel to look them up, so they go part by part

Streamed = Iterable[tuple[Window, Picture, Prediction]]
PutRow = Callable[[list[Any]], Any]


@dataclass(frozen=True)
class Extras:
    """What to write beside each mask, and how to measure it."""

    overlay: bool = False
    confidence: bool = False
    polygons: Literal["geojson", "gpkg"] | None = None
    objects: bool = False  # keep a row for each object
    totals: bool = False  # record each class's area and number of objects
    measure: MeasureOptions = field(default_factory=MeasureOptions)
    rule: VerdictRule | None = None  # record each image's verdict

    def paths(self, job: Job) -> list[Path]:
        """The job's mask, and then its extras."""
        paths = [job.mask]
        if self.overlay:
            paths.append(job.overlay)
        if self.confidence:
            paths.append(job.confidence)
        return paths + self.measured_paths(job)

    def measured_paths(self, job: Job) -> list[Path]:
        """The extras that describe the mask's objects."""
        paths = []
        if self.polygons:
            paths.append(job.polygons(self.polygons))
        if self.objects:
            paths.append(job.objects)
        return paths

    @property
    def needs_objects(self) -> bool:
        return self.objects or self.polygons is not None

    def require_libraries(self) -> None:
        """Before any work, since the runner may lack them."""
        if self.needs_objects or self.totals or self.measure.min_area:
            require("scipy", "Finding objects")
        if self.needs_objects:
            require("shapely", "Measuring objects")
        if self.measure.split_touching:
            require("skimage", "--split-touching")
        if self.polygons == "gpkg":
            require("pyogrio", "Writing a GeoPackage")


class ImageWriter:
    """Fills one image's files piece by piece. They get their names only once all pieces are there.

    A video has one table and one overlay for all its frames, which it takes through `put_row` and `put_overlay`.
    """

    def __init__(
        self,
        job: Job,
        image: InputImage,
        classes: ObjectClasses,
        extras: Extras,
        put_row: PutRow | None = None,
        put_overlay: images.Put | None = None,
    ) -> None:
        self.job, self._image, self._classes, self._extras = job, image, classes, extras
        self._put_row, self._put_overlay = put_row, put_overlay
        self._put_confidence: images.Put | None = None
        self._polygons: PolygonWriter | None = None
        self._measurer = ImageMeasurer(
            classes, extras.measure, image.info, image.path, polygons=extras.polygons is not None
        )
        self._counts = np.zeros(len(classes.table), np.int64)
        self._confidence_sum = 0.0
        self._inspection = Inspection(image, extras.rule.classes) if extras.rule else None
        self.model_seconds = self.crf_seconds = 0.0

    def write(self, streamed: Streamed, out: OutputFolder, key: str) -> dict[str, Any]:
        """Returns what is recorded with the mask: `key`, `pixels` per class, mean `confidence` and any totals."""
        job, info = self.job, self._image.info
        facts: dict[Path, dict[str, Any]] = {}
        with ExitStack() as stack:
            scratch = {}
            for path in self._extras.paths(job):
                facts[path] = {"key": key}
                scratch[path] = stack.enter_context(out.writing(path, job.image, facts[path]))
            put_mask = stack.enter_context(
                mask_writer(scratch[job.mask], job.image, info, self._classes.table)
            )
            self._open_extras(scratch, stack)

            for piece in self._measurer.without_specks(self._pieces(streamed)):
                self._draw(piece, put_mask)
                self._measure(piece)
            if self._polygons:
                self._polygons.close()

            for path in scratch.keys() & {job.mask, job.overlay, job.confidence}:
                for sidecar, text in images.sidecars(path, job.image, info).items():
                    with out.writing(sidecar, job.image, {"key": key}) as sidecar_scratch:
                        sidecar_scratch.write_text(text, encoding="utf-8")
                    facts[path].setdefault("sidecars", []).append(sidecar.name)
            pixels = int(self._counts.sum())
            facts[job.mask]["pixels"] = self._counts.tolist()
            facts[job.mask]["confidence"] = self._confidence_sum / pixels if pixels else None
            if self._inspection and self._extras.rule:
                facts[job.mask]["verdict"] = list(self._inspection.verdict(self._extras.rule))
                facts[job.mask]["rule"] = self._extras.rule.digest()
            if self._extras.totals or self._measures_objects:
                facts[job.mask] |= self._measurer.totals() | {"bands": info.bands}
        return facts[job.mask]

    @property
    def _measures_objects(self) -> bool:
        return self._put_row is not None or self._polygons is not None

    def _open_extras(self, scratch: dict[Path, Path], stack: ExitStack) -> None:
        job, info, extras = self.job, self._image.info, self._extras
        if extras.overlay:
            raster = images.writing(scratch[job.overlay], job.image, info, np.uint8, bands=3)
            self._put_overlay = stack.enter_context(raster)
        if extras.confidence:
            raster = images.writing(scratch[job.confidence], job.image, info, np.uint8)
            self._put_confidence = stack.enter_context(raster)
        if extras.objects:
            file = stack.enter_context(scratch[job.objects].open("w", newline="", encoding="utf-8"))
            self._put_row = csv.writer(file).writerow
        if extras.polygons:
            path = scratch[job.polygons(extras.polygons)]
            self._polygons = PolygonWriter(path, self._classes, info, str(job.image), extras.measure.simplify)

    def _pieces(self, streamed: Streamed) -> Iterator[MaskPiece]:
        """With only the arrays that are needed, since a piece may have to wait on disk."""
        needs_pixels = self._put_row is not None or self._put_overlay is not None
        for _, picture, prediction in streamed:
            self.model_seconds += prediction.model_seconds
            self.crf_seconds += prediction.crf_seconds
            if self._inspection:
                self._inspection.add(prediction)
            confidence = None
            if self._put_confidence:
                confidence = prediction.confidence
                if picture.valid is not None:
                    confidence = confidence * picture.valid
                self._confidence_sum += float(confidence.sum(dtype=float))
            else:
                pixels = prediction.indices.size if picture.valid is None else int(picture.valid.sum())
                self._confidence_sum += (prediction.mean_confidence or 1.0) * pixels
                if self._measures_objects:
                    confidence = confidence_for_objects(prediction)
            yield mask_piece(prediction, picture.pixels if needs_pixels else None, confidence)

    def _draw(self, piece: MaskPiece, put_mask: images.Put) -> None:
        top, left, height, width = piece.window
        for window in images.windows(height, width, _PART_SIDE):
            part = piece.crop(window.shifted(top, left))
            put_mask(part.window, part.indices)
            self._counts += count_classes(part.indices, self._classes.table)
            if self._put_overlay and part.pixels is not None:
                rgb = self._image.rgb(Picture(part.pixels))
                self._put_overlay(part.window, render.overlay(rgb, part.indices, self._classes.table.colours))
            if self._put_confidence and part.confidence is not None:
                self._put_confidence(part.window, (part.confidence * 255 + 0.5).astype(np.uint8))

    def _measure(self, piece: MaskPiece) -> None:
        if self._measures_objects:
            for one in self._measurer.objects(piece):
                if self._put_row:
                    self._put_row(object_row(one, self._classes))
                if self._polygons:
                    self._polygons.add(one)
        elif self._extras.totals:
            self._measurer.count(piece)


def count_classes(indices: NDArray[np.int16], classes: ClassTable) -> NDArray[np.int64]:
    """Pixels of each class, without the ignored ones."""
    if len(classes) > 255:
        return np.bincount(indices.ravel() - IGNORE, minlength=len(classes) + 1)[1:]
    # Pillow counts bytes as they are, and lets other threads run meanwhile. IGNORE becomes 255.
    return np.array(Image.fromarray(indices.astype(np.uint8)).histogram()[: len(classes)])
