"""What is written for one image: its mask, and on request an overlay and a confidence map."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from msnet import images, render
from msnet.classes import IGNORE, ClassTable
from msnet.images import Picture, Window
from msnet.inference.inputs import InputImage as Source
from msnet.inference.jobs import Job
from msnet.inference.ledger import Ledger
from msnet.inference.prediction import Prediction

_SAMPLES_PER_SIDE = 48
_PART_SIDE = 1024


class Piece(NamedTuple):
    """What is left of a prediction once its logits are dropped."""

    window: Window
    picture: Picture
    indices: NDArray[np.int16]  # IGNORE on no-data
    confidence: NDArray[np.uint8] | None
    mean_confidence: float

    @classmethod
    def of(cls, window: Window, picture: Picture, prediction: Prediction, *, confidence: bool) -> "Piece":
        valid = picture.valid
        indices = (
            prediction.indices if valid is None else np.where(valid, prediction.indices, np.int16(IGNORE))
        )
        levels = None
        if confidence:
            chances = prediction.confidence if valid is None else prediction.confidence * valid
            levels = (chances * 255 + 0.5).astype(np.uint8)
            mean = chances.sum(dtype=float) / max(1, np.count_nonzero(indices != IGNORE))
        else:  # a grid of pixels gives the mean for a fraction of the work
            mean = prediction.mean_confidence or 1.0
        return cls(window, picture, indices, levels, float(mean))

    def parts(self) -> Iterator["Piece"]:
        """Smaller pieces, since numpy widens indices to 8 bytes a pixel to look them up or count them."""
        for part in images.windows(self.window.height, self.window.width, _PART_SIDE):
            levels = None if self.confidence is None else self.confidence[part.slices]
            window = part.shifted(self.window.top, self.window.left)
            yield Piece(
                window, self.picture.crop(part), self.indices[part.slices], levels, self.mean_confidence
            )


def write_outputs(
    job: Job,
    source: Source,
    pieces: Iterable[Piece],
    classes: ClassTable,
    ledger: Ledger,
    key: str,
    *,
    overlay: bool,
    confidence: bool,
) -> dict[str, Any]:
    """Write the job's files. Returns what the ledger holds of them: `key`, `pixels` and `confidence`."""
    values = _values_and_nodata(classes)
    palette = None
    if values.dtype == np.uint8:
        palette = np.zeros((256, 3), np.uint8)
        palette[classes.values] = classes.colours
    facts: dict[str, Any] = {"key": key}
    counts, certainty = np.zeros(len(classes), np.int64), 0.0
    with ExitStack() as stack:

        def start(path: Path, recorded: dict[str, Any], dtype: Any, **options: Any) -> images.Put:
            scratch = stack.enter_context(ledger.writing(path, recorded))
            return stack.enter_context(images.writing(scratch, job.image, source.info, dtype, **options))

        put_mask = start(job.mask, facts, values.dtype, palette=palette, nodata=int(values[IGNORE]))
        put_overlay = start(job.overlay, {"key": key}, np.uint8, bands=3) if overlay else None
        put_confidence = start(job.confidence, {"key": key}, np.uint8) if confidence else None
        for piece in (part for whole in pieces for part in whole.parts()):
            put_mask(piece.window, values.take(piece.indices))
            if put_overlay:
                put_overlay(
                    piece.window, render.overlay(source.rgb(piece.picture), piece.indices, classes.colours)
                )
            if put_confidence and piece.confidence is not None:
                put_confidence(piece.window, piece.confidence)
            found = np.bincount(piece.indices.ravel() - IGNORE, minlength=len(classes) + 1)[1:]
            counts += found
            certainty += piece.mean_confidence * found.sum()
        facts |= {
            "pixels": counts.tolist(),
            "confidence": float(certainty / counts.sum()) if counts.any() else None,
        }
    return facts


def _values_and_nodata(classes: ClassTable) -> NDArray[Any]:
    """The user's value for each index, and last, for IGNORE, the highest value that is no class."""
    lowest, highest = min(classes.values), max(*classes.values, len(classes))
    dtype = images.mask_dtype(lowest, highest)
    nodata = next(value for value in range(np.iinfo(dtype).max, -1, -1) if value not in classes.values)
    return np.array([*classes.values, nodata], dtype)
