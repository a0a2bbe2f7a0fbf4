"""What a model says about an image, and the dense CRF on top of it."""

import itertools
import math
import time
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray

from msnet import crf
from msnet.errors import SettingsError
from msnet.images import Window, mask_dtype
from msnet.inference.layers import Blend, contains
from msnet.inference.sheet import Pieces, grown
from msnet.inference.source import Source
from msnet.store import RunConfig

CRF_MARGIN = 64  # pixels of context round each block of a large image
_CRF_VALUES = 2**26  # pixels times classes in one block, where ...
_LATTICE_VALUES = 32  # ... the lattice counts as this many classes


class Refiner(NamedTuple):
    """The CRF's settings, and the image whose edges it follows."""

    settings: crf.CRFSettings
    source: Source


class Prediction:
    """The result for an image, or for one piece of it.

    `indices` (H, W) are rows of the class table, and `labels` the same in the user's own values.
    `slave_indices` are the Slave's, where asked for. The rest is computed when it is first read.
    """

    def __init__(self, config: RunConfig, window: Window, pieces: Pieces, refiner: Refiner | None) -> None:
        self._config, self._window, self._pieces, self._refiner = config, window, pieces, refiner
        self.model_seconds = self.crf_seconds = 0.0
        self.indices: NDArray[np.int16] = np.empty(window[2:], np.int16)
        self.slave_indices: NDArray[np.int16] | None = None
        for piece, master, slave in pieces():
            if refiner is None:
                self.indices[self._at(piece)] = master.labels(piece)
            else:
                started = time.perf_counter()
                for part, refined in self._refined(piece, master, refiner):
                    self.indices[self._at(part)] = refined.argmax(axis=0)
                self.crf_seconds += time.perf_counter() - started
            if slave is not None:
                if self.slave_indices is None:
                    self.slave_indices = np.empty_like(self.indices)
                self.slave_indices[self._at(piece)] = slave.labels(piece)

    @cached_property
    def labels(self) -> NDArray[np.integer[Any]]:
        """(H, W), in the values of the user's masks."""
        values = self._config.classes.values
        return np.array(values, mask_dtype(min(values), max(values)))[self.indices]

    @cached_property
    def confidence(self) -> NDArray[np.float32]:
        """(H, W): the calibrated probability of each pixel's label. It is the model's, even after the CRF."""
        confidence = np.empty(self.indices.shape, np.float32)
        for piece, master, _ in self._pieces():
            for part, chances in master.probabilities(piece, self._config.temperature):
                where = self._at(part)
                confidence[where] = np.take_along_axis(chances, self.indices[where][None], axis=0)[0]
        return confidence

    @cached_property
    def probabilities(self) -> NDArray[np.float32]:
        """(C, H, W), calibrated; after the CRF, the CRF's own. It takes 4 bytes per class and pixel."""
        return self._gathered(
            self._window,
            itertools.chain.from_iterable(
                self._refined(piece, master, self._refiner)
                if self._refiner
                else master.probabilities(piece, self._config.temperature)
                for piece, master, _ in self._pieces()
            ),
        )

    def logits_at(self, rows: ArrayLike, columns: ArrayLike) -> NDArray[np.float32]:
        """The model's uncalibrated logits at n pixels, (n, C)."""
        height, width = self.indices.shape
        rows = np.arange(height)[np.asarray(rows, int)] + self._window.top
        columns = np.arange(width)[np.asarray(columns, int)] + self._window.left
        logits = np.empty((len(rows), len(self._config.classes)), np.float32)
        for piece, master, _ in self._pieces():
            inside = contains(piece, rows, columns)
            logits[inside] = master.at(rows[inside], columns[inside])
        return logits

    def confidence_at(self, rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[np.float32]:
        """`confidence` at n pixels, without computing the rest."""
        chances = torch.from_numpy(self.logits_at(rows, columns) / self._config.temperature).softmax(dim=1)
        return chances.numpy()[np.arange(len(rows)), self.indices[rows, columns]]

    def with_crf(self, settings: crf.CRFSettings) -> "Prediction":
        """The same logits under other CRF settings, without running the model again."""
        if self._refiner is None:
            raise SettingsError("Only a prediction that the CRF refined can be refined with other settings.")
        refiner = None if settings.changes_nothing else self._refiner._replace(settings=settings)
        return Prediction(self._config, self._window, self._pieces, refiner)

    @property
    def nbytes(self) -> int:
        """The size of the coarse logits behind it."""
        return sum(master.nbytes for _, master, _ in self._pieces())

    def _at(self, part: Window) -> tuple[slice, slice]:
        return part.within(self._window).slices

    def _gathered(self, window: Window, parts: Iterable[tuple[Window, NDArray[Any]]]) -> NDArray[np.float32]:
        whole = np.empty((len(self._config.classes), *window[2:]), np.float32)
        for part, values in parts:
            whole[:, *part.within(window).slices] = values
        return whole

    def _refined(
        self, piece: Window, master: Blend, refiner: Refiner
    ) -> Iterator[tuple[Window, NDArray[np.float32]]]:
        """Parts that cover `piece` once, each with the CRF's probabilities."""
        for part in _crf_blocks(piece, master.classes):
            seen = grown(part, CRF_MARGIN).overlap(refiner.source.window) or part
            chances = self._gathered(seen, master.probabilities(seen, self._config.temperature))
            picture = refiner.source.read(seen)
            if picture.valid is not None:
                chances[:, ~picture.valid] = 1 / master.classes  # no-data has no opinion to spread
            refined = crf.refine(refiner.source.rgb(picture), chances, refiner.settings)
            yield part, refined[:, *part.within(seen).slices]


def _crf_blocks(piece: Window, classes: int) -> list[Window]:
    pixels = _CRF_VALUES // (classes + _LATTICE_VALUES)
    if piece.height * piece.width <= pixels:
        return [piece]
    side = max(CRF_MARGIN, math.isqrt(pixels) - 2 * CRF_MARGIN)
    down, across = (np.linspace(0, n, -(-n // side) + 1, dtype=int).tolist() for n in piece[2:])
    return [
        Window(piece.top + top, piece.left + left, bottom - top, right - left)
        for top, bottom in itertools.pairwise(down)
        for left, right in itertools.pairwise(across)
    ]
