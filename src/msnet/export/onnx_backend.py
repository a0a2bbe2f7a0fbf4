"""An exported file behind the predictor that `msnet predict` uses. The runner ships this."""

import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray

from msnet.classes import ClassTable, Reading
from msnet.errors import DataError
from msnet.inference.backends import Backend, Halves, Map, TileBatch
from msnet.inference.inputs import note_once, resize_pixels
from msnet.inference.predictor import Predictor
from msnet.measure.verdicts.rule import VerdictRule, parse_rule
from msnet.preprocessing import Preprocessing, Scaling

_VALUES_AT_ONCE = 2**24  # pixels times classes: 64 MB of probabilities
# The first release wrote the first two.
_KEYS = ("classes", "preprocessing", "rgb_bands", "scaling_chosen", "background", "verdict")


class OnnxBackend(Backend):
    """The file resizes and calibrates by itself, and gives probabilities at the size of its input."""

    batch_pixels = 1  # one tile at a time: in an int8 file, the tiles of a batch would change each other
    logit_bytes = 384 * 2**20  # at full size they need more room, or a mosaic's tiles would run twice

    def __init__(
        self, session: onnxruntime.InferenceSession, preprocessing: Preprocessing, classes: int
    ) -> None:
        self._session, self._preprocessing, self._classes = session, preprocessing, classes

    def run(self, tiles: Sequence[NDArray[Any]], size: tuple[int, int], *, slave: bool) -> TileBatch:
        settings = self._preprocessing
        batch = np.stack([as_type(self._resized(tile, size), settings.dtype) for tile in tiles])
        _, height, width, _ = batch.shape
        if settings.scaling == "fit" and max(size) < settings.size:  # a short tile, which it would enlarge
            length = round(max(height, width) * settings.size / max(size))
            padding = [(0, 0)] * 4
            padding[1 if height > width else 2] = (0, length - max(height, width))
            batch = np.pad(batch, padding, mode="reflect")
        (probabilities,) = self._session.run(["probabilities"], {"image": batch})

        # Their logarithms are the logits over the temperature, less a constant at each pixel: they blend alike.
        odds = probabilities[:, :, :height, :width]
        odds /= odds.max(axis=1, keepdims=True)  # with the best score at 0, float16 keeps close calls apart
        odds.clip(min=np.finfo(np.float32).tiny, out=odds)
        scores = np.log(odds, out=odds).transpose(0, 2, 3, 1).astype(np.float16, order="C")
        return TileBatch(scores, None, (height, width), (height, width))

    def _resized(self, pixels: NDArray[Any], size: tuple[int, int]) -> NDArray[Any]:
        """Resized only where the file's own rule would not bring it to `size`, or would take too much memory."""
        settings = self._preprocessing
        height, width, _ = pixels.shape
        if settings.scaling == "tile" and settings.working_size(height, width) != size:
            factor = settings.span / settings.size
            return resize_pixels(pixels, (math.ceil(size[0] * factor), math.ceil(size[1] * factor)), settings)
        too_large = height * width * self._classes > _VALUES_AT_ONCE
        if settings.scaling == "fit" and too_large and max(height, width) > settings.size:
            return resize_pixels(pixels, size, settings)
        return pixels


class OnnxHalves(Halves):
    """`wholes` are the checksums of the files that they were exported with."""

    def __init__(self, paths: Mapping[str, Path], **options: Any) -> None:
        if "sess_options" not in options:  # or each session's idle threads would spin while the other works
            options["sess_options"] = onnxruntime.SessionOptions()
            options["sess_options"].add_session_config_entry("session.force_spinning_stop", "1")
        self._master = _open_session(paths["master"], options)
        self._inputs = [each.name for each in self._master.get_inputs()]
        facts = self._master.get_modelmeta().custom_metadata_map
        self.multiple, self.wholes = int(facts.get("multiple", 1)), {facts.get("whole")}
        self._slave = None
        if len(self._inputs) > 1:
            self._slave = _open_session(paths["slave"], options)
            self.wholes.add(self._slave.get_modelmeta().custom_metadata_map.get("whole"))

    def look(self, image: Map) -> list[Map]:
        if self._slave is None:
            return []
        return [batch[0] for batch in self._slave.run(None, {"image": image[None]})]

    def segment(self, image: Map, context: Sequence[Map]) -> Map:
        batches = [values[None] for values in (image, *context)]
        return self._master.run(None, dict(zip(self._inputs, batches, strict=True)))[0][0]


class OnnxPredictor(Predictor):
    """A file from `msnet export`. `options` go to onnxruntime's InferenceSession."""

    def __init__(self, path: Path, *, scaling: Scaling | None = None, **options: Any) -> None:
        self.path, self._options = path, options
        self.session = _open_session(path, options)
        stored = self.session.get_modelmeta().custom_metadata_map
        try:
            self.metadata = {key: json.loads(stored[key]) for key in _KEYS if key in stored}
            classes = _class_table(self.metadata["classes"], self.metadata.get("background"))
            preprocessing = Preprocessing(**self.metadata["preprocessing"])
            self._rule = None
            if "verdict" in self.metadata:
                self._rule = parse_rule(self.metadata["verdict"], classes.names, preprocessing.bands)
        except (KeyError, TypeError, ValueError):
            raise DataError(f"{path} was not written by `msnet export`, or by a newer one.") from None
        if scaling is None and self.metadata.get("scaling_chosen"):
            scaling = preprocessing.scaling
        backend = OnnxBackend(self.session, preprocessing, len(classes))
        rgb_bands = self.metadata.get("rgb_bands", (0, 1, 2))
        super().__init__(backend, classes, preprocessing, rgb_bands=rgb_bands, scaling=scaling)

    def halves(self) -> Halves | None:
        """The files that `msnet export --video` wrote beside this one."""
        paths = halves_paths(self.path)
        if not paths["master"].is_file():
            note_once("The Slave runs on every frame. For several times the speed, export with --video.")
            return None
        halves = OnnxHalves(paths, **self._options)
        if halves.wholes != {self._digest}:
            raise DataError(
                f"{paths['master']} or its Slave was exported with another file than {self.path}. "
                "Export again with --video."
            )
        return halves

    @property
    def rule(self) -> VerdictRule | None:
        return self._rule

    def fingerprint(self) -> str:
        return self._digest

    def model_fingerprint(self) -> str:
        return self._digest

    @cached_property
    def _digest(self) -> str:
        return file_digest(self.path)


def halves_paths(whole: Path) -> dict[str, Path]:
    return {"slave": whole.with_suffix(".slave.onnx"), "master": whole.with_suffix(".master.onnx")}


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _open_session(path: Path, options: Mapping[str, Any]) -> onnxruntime.InferenceSession:
    try:
        return onnxruntime.InferenceSession(str(path), **options)
    except Exception as error:  # onnxruntime's errors share no base
        raise DataError(f"{path} cannot be loaded as an ONNX file: {error}") from error


def as_type(pixels: NDArray[Any], name: str) -> NDArray[Any]:
    """The nearest values in the type that a file takes."""
    dtype = np.dtype(name)
    if pixels.dtype != dtype and dtype.kind != "f":
        pixels = np.nan_to_num(pixels).round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return np.ascontiguousarray(pixels, dtype)


def _class_table(classes: list[dict[str, Any]], background: int | None) -> ClassTable:
    names = [each["name"] for each in classes]
    values = [each["value"] for each in classes]
    return ClassTable(
        names, values, [tuple(each["colour"]) for each in classes], Reading({}), background=background
    )
