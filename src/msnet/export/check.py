"""Running an ONNX file beside the PyTorch model, before anybody relies on it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray

from msnet.errors import ExportError
from msnet.export.graph import Labeller
from msnet.export.onnx_backend import OnnxPredictor
from msnet.inference import Segmenter
from msnet.models import SegmentationModel
from msnet.preprocessing import Preprocessing
from msnet.progress import bar
from msnet.store import RunConfig

MIN_AGREEMENT = 0.999
_MAX_PROBABILITY_ERROR = 0.01  # labels alone would pass a broken file on pictures that show one class
_MIN_CLASS_KEPT, _TIES = 0.9, 2  # of each class's pixels, less a couple that rounding may flip

Batch = NDArray[Any]  # (B, H, W, bands)


@dataclass(frozen=True)
class Agreement:
    labels: float  # the share of pixels with the PyTorch model's label
    sizes: int
    own_images: int
    classes: int  # that the pictures showed; none was lost
    with_predict: float | None  # the same against `msnet predict` on the user's images, if there are any


def check_file(
    file: OnnxPredictor, model: SegmentationModel, config: RunConfig, own: Sequence[Batch]
) -> Agreement:
    """Compare on drawn pictures and on `own` ones. Raises ExportError unless the file is the model."""
    reference, batches = Labeller(model, config).eval(), [*drawn(config.preprocessing), *own]
    values = np.array(config.classes.values)
    pixels, kept = np.zeros((2, len(values)), np.int64)
    given = []
    with bar("Checking", len(batches)) as progress, torch.inference_mode():
        for batch in batches:
            expected_chances, expected = (each.numpy() for each in reference(torch.from_numpy(batch)))
            chances, labels = run_file(file, batch)
            error = np.abs(chances - expected_chances).max()
            if not error <= _MAX_PROBABILITY_ERROR:
                raise _failure(f"{_on(batch)}, its probabilities are up to {error:.3f} from PyTorch's")
            for row, value in enumerate(values):
                pixels[row] += np.count_nonzero(expected == value)
                kept[row] += np.count_nonzero(labels[expected == value] == value)
            given.append(labels[0])
            progress.advance()
    agreement = float(kept.sum() / pixels.sum())
    if agreement < MIN_AGREEMENT:
        raise _failure(f"only {agreement:.2%} of its labels are PyTorch's, where {MIN_AGREEMENT:.1%} must be")
    for row in np.flatnonzero(kept + _TIES < _MIN_CLASS_KEPT * pixels).tolist():
        raise _failure(f"it keeps {kept[row]} of the {pixels[row]} pixels of {config.classes.names[row]!r}")
    with_predict = None
    if own:
        segmenter = Segmenter(model, config, scaling=config.preprocessing.scaling)
        same = []
        for batch, labels in zip(own, given[-len(own) :], strict=True):
            same.append((segmenter.predict(batch[0]).labels == labels).ravel())
        with_predict = float(np.concatenate(same).mean())
    sizes = len({batch.shape[1:3] for batch in batches})
    return Agreement(agreement, sizes, len(own), int(np.count_nonzero(pixels)), with_predict)


def open_file(path: Path) -> OnnxPredictor:
    return OnnxPredictor(path, sess_options=session_options())


def session_options() -> onnxruntime.SessionOptions:
    """With as many threads as torch has: onnxruntime would count the host's cores, not the container's."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # Left to spin after a call, its threads would slow the PyTorch call that comes next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return options


def run_file(file: OnnxPredictor, batch: Batch) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    """The file's probabilities and labels, which must have the batch's size."""
    try:
        chances, labels = file.session.run(["probabilities", "labels"], {"image": batch})
    except Exception as error:  # onnxruntime's errors share no base
        raise _failure(f"{_on(batch)}, onnxruntime stops with: {error}") from error
    count, height, width, _ = batch.shape
    if (chances.shape, labels.shape) != ((count, len(file.classes), height, width), (count, height, width)):
        raise _failure(f"{_on(batch)}, its outputs have the shapes {chances.shape} and {labels.shape}")
    return chances, labels


def drawn(settings: Preprocessing) -> Iterator[Batch]:
    """Seeded pictures of rectangles over the run's range of values, at sizes that break careless exports."""
    side = settings.span if settings.scaling == "tile" else settings.size
    shapes = [(1, side, side), (2, side // 2 | 1, side * 2 // 3 | 1), (3, 19, 13), (1, 3, side), (1, 1, 1)]
    if settings.scaling == "fit":  # here small pictures cost as much as large ones, and larger are allowed
        shapes[2] = (1, 19, 13)
        shapes.append((1, side * 3 // 2 | 1, side * 5 // 4 | 1))
    random = np.random.default_rng(0)
    low, high = np.array(settings.low), np.array(settings.high)
    for count, height, width in shapes:
        unit = np.full((count, height, width, settings.bands), 0.5, np.float32)
        for picture in unit:
            for number in range(1, 40):
                top, left = random.integers((height, width))
                rows, columns = 1 + random.integers((height, width)) // number**0.5
                picture[top : top + int(rows), left : left + int(columns)] = random.random(settings.bands)
        unit += 0.03 * random.standard_normal(unit.shape, np.float32)
        yield (low + unit.clip(0, 1) * (high - low)).astype(settings.dtype)


def _on(batch: Batch) -> str:
    return f"on {len(batch)} picture(s) of {batch.shape[2]}x{batch.shape[1]}"


def _failure(cause: str) -> ExportError:
    return ExportError(
        f"The ONNX file failed its check, so it was not written: {cause}. "
        "Upgrade torch, onnxscript and onnxruntime; `msnet predict` is not affected."
    )
