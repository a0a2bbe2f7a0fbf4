"""What a model says about an image. It holds the coarse logits, so nothing here runs the model."""

import os
import time
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from msnet.classes import IGNORE, ClassTable
from msnet.errors import SettingsError
from msnet.images import ImageInfo, Window, mask_dtype
from msnet.inference.assembly import Assembler, Piece, contains, sample_grid
from msnet.inference.saving import save_mask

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
    crf: "CRFSettings | None" = None
    slave_indices: NDArray[np.int16] | None = None
    sampled_confidence: NDArray[np.float32] | None = None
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
            chances = self.assembler.softmax(self.logits_at(rows.ravel(), columns.ravel()), self.temperature)
            sampled = chances[self.indices[grid].ravel(), np.arange(rows.size)].reshape(rows.shape)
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
        like, info = self.path, self.info
        if self.indices.shape != (info.height, info.width):
            like, info = self._piece_place()
        indices = self.indices
        if self.valid is not None:
            indices = np.where(self.valid, indices, np.int16(IGNORE))
        save_mask(Path(path), indices, like, info, self.classes)

    def _piece_place(self) -> tuple[Path | None, ImageInfo]:
        """A piece is saved as an image of its own, with the georeference moved to its corner."""
        top, left, height, width = self.window
        transform = self.info.transform
        if transform:
            a, b, c, d, e, f = transform
            transform = (a, b, c + a * left + b * top, d, e, f + d * left + e * top)
        return self.path, self.info._replace(height=height, width=width, windowed=False, transform=transform)

    @property
    def nbytes(self) -> int:
        """The size of the coarse logits behind it."""
        return sum(tile.values.nbytes for piece in self.pieces for tile in piece.tiles)
