"""An exported file behind the predictor that `msnet predict` uses. The runner ships this."""

import hashlib
import json
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from msnet.classes import ClassTable, Reading
from msnet.errors import DataError
from msnet.inference.backends import Backend, TileBatch
from msnet.inference.inputs import resize_pixels
from msnet.inference.predictor import Predictor
from msnet.preprocessing import Preprocessing, Scaling

_VALUES_AT_ONCE = 2**24  # pixels times classes: 64 MB of probabilities
_KEYS = ("classes", "preprocessing", "rgb_bands", "scaling_chosen")  # the first release wrote the first two


class OnnxBackend(Backend):
    """The file resizes and calibrates by itself, and gives probabilities at the size of its input."""

    batch_pixels = 1  # one tile at a time: in an int8 file, the tiles of a batch would change each other
    logit_bytes = 384 * 2**20  # at full size they need more room, or a mosaic's tiles would run twice

    def __init__(
        self, session: onnxruntime.InferenceSession, preprocessing: Preprocessing, classes: int
    ) -> None:
        self._session, self._preprocessing, self._classes = session, preprocessing, classes

    def run(self, tiles: Sequence[NDArray[Any]], size: tuple[int, int], *, slave: bool) -> TileBatch:
        batch = np.stack([self._file_input(tile, size) for tile in tiles])
        (probabilities,) = self._session.run(["probabilities"], {"image": batch})
        # These differ from the logits by a constant at each pixel and by the temperature, so they blend alike.
        # With the best at 0, half precision keeps close calls apart.
        probabilities /= probabilities.max(axis=1, keepdims=True)
        np.log(probabilities.clip(min=np.finfo(np.float32).tiny, out=probabilities), out=probabilities)
        scores = probabilities.transpose(0, 2, 3, 1).astype(np.float16, order="C")
        return TileBatch(scores, None, scores.shape[1:3], scores.shape[1:3])

    def _file_input(self, pixels: NDArray[Any], size: tuple[int, int]) -> NDArray[Any]:
        settings = self._preprocessing
        too_large = pixels.shape[0] * pixels.shape[1] * self._classes > _VALUES_AT_ONCE
        if settings.scaling == "fit" and too_large and max(pixels.shape[:2]) > settings.size:
            pixels = resize_pixels(pixels, size, settings)
        return as_type(pixels, settings.dtype)


class OnnxPredictor(Predictor):
    """A file from `msnet export`. `options` go to onnxruntime's InferenceSession."""

    def __init__(self, path: Path, **options: Any) -> None:
        self.path = path
        try:
            self.session = onnxruntime.InferenceSession(str(path), **options)
        except Exception as error:  # onnxruntime's errors share no base
            raise DataError(f"{path} cannot be loaded as an ONNX file: {error}") from error
        stored = self.session.get_modelmeta().custom_metadata_map
        try:
            self.metadata = {key: json.loads(stored[key]) for key in _KEYS if key in stored}
            classes = _class_table(self.metadata["classes"])
            preprocessing = Preprocessing(**self.metadata["preprocessing"])
        except (KeyError, TypeError, ValueError):
            raise DataError(f"{path} was not written by `msnet export`, or by a newer one.") from None
        scaling: Scaling | None = preprocessing.scaling if self.metadata.get("scaling_chosen") else None
        backend = OnnxBackend(self.session, preprocessing, len(classes))
        rgb_bands = self.metadata.get("rgb_bands", (0, 1, 2))
        super().__init__(backend, classes, preprocessing, rgb_bands=rgb_bands, scaling=scaling)

    def fingerprint(self) -> str:
        return self._digest

    def model_fingerprint(self) -> str:
        return self._digest

    @cached_property
    def _digest(self) -> str:
        with self.path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()


def as_type(pixels: NDArray[Any], name: str) -> NDArray[Any]:
    """The nearest values in the type that a file takes."""
    dtype = np.dtype(name)
    if pixels.dtype != dtype and dtype.kind != "f":
        pixels = np.nan_to_num(pixels).round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.ascontiguousarray(pixels, dtype)


def _class_table(classes: list[dict[str, Any]]) -> ClassTable:
    names = [each["name"] for each in classes]
    values = [each["value"] for each in classes]
    return ClassTable(names, values, [tuple(each["colour"]) for each in classes], Reading({}))
