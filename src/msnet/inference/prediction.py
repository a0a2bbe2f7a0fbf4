"""What a model says about an image. It holds the coarse logits, so nothing here runs the model."""

import os
import time
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Optional

import numpy as np
from numpy.typing import ArrayLike, NDArray

from msnet.classes import ClassTable
from msnet.errors import SettingsError
from msnet.images import ImageInfo, Window, mask_dtype, read_image
from msnet.inference.assembly import Assembler, Piece, contains, sample_grid
from msnet.inference.inspection import NO_RULE, Inspector
from msnet.inference.measuring import confidence_for_objects, feature_collection, mask_piece, objects_of
from msnet.inference.saving import save_mask
from msnet.measure import MeasuredObject, MeasureOptions
from msnet.measure.verdicts.rule import Verdict

if TYPE_CHECKING:
    from msnet.crf import CRFSettings


@dataclass(eq=False, repr=False)
class Prediction:
    """The result for an image, or for one piece of it.

    `indices` (H, W) are rows of the class table, and `labels` the same in the user's own values.
    `slave_indices` are the Slave's, where asked for. The rest is computed when it is first read.
    """

    indices: NDArray[np.int16]
    classes: ClassTable
    window: Window  # where it lies in its image
    valid: NDArray[np.bool_] | None  # None where every pixel holds data
    path: Path | None  # of its image
    info: ImageInfo
    pieces: list[Piece]
    assembler: Assembler
    temperature: float
    # A dataclass with a wholly quoted type needs its module in sys.modules, where the runner may not be.
    crf: Optional["CRFSettings"] = None
    slave_indices: NDArray[np.int16] | None = None
    sampled_confidence: NDArray[np.float32] | None = None
    pixels: NDArray[Any] | None = None  # of an image that has no file
    inspector: Inspector | None = None  # where the run has a pass-or-fail rule
    model_seconds: float = 0.0
    crf_seconds: float = 0.0

    @cached_property
    def labels(self) -> NDArray[np.integer[Any]]:
        """(H, W), in the values of the user's masks."""
        values = list(self.classes.values)
        dtype = mask_dtype(min(values), max(values))
        if values == list(range(len(values))):
            return self.indices.astype(dtype)
        return np.array(values, dtype)[self.indices]

    @cached_property
    def confidence(self) -> NDArray[np.float32]:
        """(H, W): the calibrated probability of each pixel's label. It is the model's, even after the CRF."""
        confidence = np.empty(self.indices.shape, np.float32)
        for piece in self.pieces:
            for part, chances in self.assembler.probabilities(piece, piece.window, self.temperature):
                where = part.within(self.window).slices
                confidence[where] = np.take_along_axis(chances, self.indices[where][None], axis=0)[0]
        return confidence

    @cached_property
    def mean_confidence(self) -> float | None:
        """The mean of `confidence` over a grid of about 2,300 pixels. None if none of them holds data."""
        grid = sample_grid(*self.indices.shape)
        sampled = self.sampled_confidence
        if sampled is None:
            rows, columns = np.mgrid[grid]
            sampled = self.confidence_at(rows.ravel(), columns.ravel()).reshape(rows.shape)
        if self.valid is not None:
            sampled = sampled[self.valid[grid]]
        return float(sampled.mean()) if sampled.size else None

    @cached_property
    def probabilities(self) -> NDArray[np.float32]:
        """(C, H, W), calibrated; after the CRF, the CRF's own. It takes 4 bytes per class and pixel."""
        whole = np.empty((len(self.classes), *self.indices.shape), np.float32)
        for piece in self.pieces:
            if self.crf:
                parts = self.assembler.refined(piece, self.crf, self.temperature, arg_max=False)
            else:
                parts = self.assembler.probabilities(piece, piece.window, self.temperature)
            for part, chances in parts:
                whole[:, *part.within(self.window).slices] = chances
        return whole

    @cached_property
    def verdict(self) -> Verdict:
        """Pass or fail by the rule from `tune-threshold`, with the score and the reason."""
        if self.inspector is None:
            raise SettingsError(NO_RULE)
        return self.inspector.verdict(self)

    def logits_at(self, rows: ArrayLike, columns: ArrayLike) -> NDArray[np.float32]:
        """The model's uncalibrated logits at n pixels, (n, C)."""
        height, width = self.indices.shape
        rows = np.arange(height)[np.asarray(rows, int)] + self.window.top
        columns = np.arange(width)[np.asarray(columns, int)] + self.window.left
        if len(self.pieces) == 1:
            return self.assembler.logits_at(self.pieces[0].tiles, rows, columns)
        logits = np.empty((len(rows), len(self.classes)), np.float32)
        for piece in self.pieces:
            inside = contains(piece.window, rows, columns)
            logits[inside] = self.assembler.logits_at(piece.tiles, rows[inside], columns[inside])
        return logits

    def confidence_at(self, rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[np.float32]:
        """`confidence` at n pixels, without computing the rest."""
        chances = self.assembler.softmax(self.logits_at(rows, columns), self.temperature)
        return chances[self.indices[rows, columns], np.arange(len(rows))]

    def objects(self, **options: Any) -> list[MeasuredObject]:
        """The rows of `--objects`. `options` are pixel_size, min_area, split_touching, together and background.

        A piece is measured as an image of its own. `Segmenter.objects` joins the objects of a mosaic's pieces.
        """
        pixels = self.pixels
        if self.path:
            pixels = read_image(self.path, self.window, bands=self.info.bands).pixels
        piece = mask_piece(self, pixels, confidence_for_objects(self))
        piece = piece._replace(window=self.window.within(self.window))
        return list(objects_of([piece], self.classes, MeasureOptions(**options), self._own_info(), self.path))

    def polygons(self, **options: Any) -> dict[str, Any]:
        """The GeoJSON of `--polygons`, as a dictionary. `options` are those of `objects`, and simplify."""
        objects = self.objects(**options)
        return feature_collection(
            objects, self.classes, MeasureOptions(**options), self._own_info(), self.path
        )

    def with_crf(self, settings: "CRFSettings") -> "Prediction":
        """The same logits under other CRF settings."""
        if self.pieces[0].guide is None:
            raise SettingsError("Only a prediction that the CRF refined can be refined with other settings.")
        started = time.perf_counter()
        indices = np.empty(self.window[2:], np.int16)
        for piece in self.pieces:
            if settings.changes_nothing:
                (found,) = self.assembler.labels([piece], self.temperature)
                indices[piece.window.within(self.window).slices] = found.indices
                continue
            for block, refined in self.assembler.refined(piece, settings, self.temperature, arg_max=True):
                indices[block.within(self.window).slices] = refined
        crf = None if settings.changes_nothing else settings
        seconds = time.perf_counter() - started
        return replace(self, indices=indices, crf=crf, sampled_confidence=None, crf_seconds=seconds)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the mask as `msnet predict` does, to a PNG or a TIFF. It replaces any file but the image."""
        save_mask(Path(path), mask_piece(self, None, None).indices, self.path, self._own_info(), self.classes)

    def _own_info(self) -> ImageInfo:
        """A piece is an image of its own, with the georeference moved to its corner."""
        if self.indices.shape == (self.info.height, self.info.width):
            return self.info
        top, left, height, width = self.window
        transform = self.info.transform
        if transform:
            a, b, c, d, e, f = transform
            transform = (a, b, c + a * left + b * top, d, e, f + d * left + e * top)
        return self.info._replace(height=height, width=width, windowed=False, transform=transform)

    @property
    def nbytes(self) -> int:
        """The size of the coarse logits behind it."""
        return sum(tile.values.nbytes for piece in self.pieces for tile in piece.tiles)
