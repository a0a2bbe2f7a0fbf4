"""Applying a run's pass-or-fail rule to an image and its prediction."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from msnet.errors import SettingsError
from msnet.images import Window
from msnet.inference.inputs import InputImage
from msnet.inference.planning import Options, strips
from msnet.measure.verdicts.appearance import Appearance, appearance_of
from msnet.measure.verdicts.rule import Verdict, VerdictRule
from msnet.preprocessing import Preprocessing

if TYPE_CHECKING:
    from msnet.inference.prediction import Prediction
    from msnet.inference.predictor import Predictor

NO_RULE = (
    "This model has no pass-or-fail rule. Fit one with `msnet tune-threshold RUN DATA --class NAME`. "
    "An ONNX file has the rule that its run had when it was exported, unless it is in int8."
)
_VALUES_AT_ONCE = 2**21
_PART_SIDE = 2048  # at the model's scale; a larger image's appearance is the mean of its parts'


def require_rule(predictor: "Predictor", options: Options) -> VerdictRule:
    """The predictor's rule, if these are the scores that it was fitted on. The CRF does not change them."""
    rule = predictor.rule
    if rule is None:
        raise SettingsError(NO_RULE)
    if options.flip or list(options.scales) != [1]:
        raise SettingsError(
            "The pass-or-fail rule was fitted without --flip and --scales, and its miss rate would not hold "
            "with them. Leave them out."
        )
    if predictor.preprocessing.scaling != rule.scaling:
        raise SettingsError(
            f"The pass-or-fail rule was fitted with --scaling {rule.scaling}, and its miss rate would not "
            f"hold with {predictor.preprocessing.scaling}. Give the same to tune-threshold and to predict."
        )
    return rule


class Inspector:
    """What a prediction needs for its verdict. Nothing is computed, or refused, until that is asked for."""

    def __init__(self, predictor: "Predictor", image: InputImage, options: Options) -> None:
        self._image = image
        self._rule, self._refusal = None, ""
        try:
            self._rule = require_rule(predictor, options)
        except SettingsError as error:
            self._refusal = str(error)
        image.copy_pixels()

    def verdict(self, prediction: "Prediction") -> Verdict:
        if self._rule is None:
            raise SettingsError(self._refusal)
        if prediction.window != self._image.region:
            raise SettingsError("A verdict is for a whole image, and this is one piece of it. Use predict.")
        inspection = Inspection(self._image, self._rule.classes)
        inspection.add(prediction)
        return inspection.verdict(self._rule)


class Inspection:
    """The score and the appearance of one image, whose prediction may come in pieces."""

    def __init__(self, image: InputImage, defects: Sequence[str]) -> None:
        self._image, self._defects = image, defects
        self._highest: list[float] = []  # in each part
        self._scale = 1.0

    def add(self, prediction: "Prediction") -> None:
        self._scale = model_scale(prediction.pieces[0].tiles[0].window, self._image.preprocessing)
        is_defect = np.isin(prediction.classes.names, self._defects)
        for rows, columns in _sampled_pixels(prediction, max(1, int(1 / self._scale))):
            logits = prediction.logits_at(rows, columns)
            chances = prediction.assembler.softmax(logits, prediction.temperature)
            # In double precision, so that scores near 1 stay apart.
            defect = chances[is_defect].sum(axis=0, dtype=float)
            self._highest.append((defect / (defect + chances[~is_defect].sum(axis=0))).max())

    def add_all(self, streamed: Iterable[tuple[Window, object, "Prediction"]]) -> "Inspection":
        for _, _, prediction in streamed:
            self.add(prediction)
        return self

    @property
    def score(self) -> float:
        """The highest probability of a defect at any pixel, or 1 where there is none to go by."""
        if not self._highest or np.isnan(self._highest).any():
            return 1.0
        return float(max(self._highest))

    def appearance(self) -> Appearance:
        return appearance_at(self._image, self._scale)

    def verdict(self, rule: VerdictRule) -> Verdict:
        return rule.judge(self.score, self.appearance())


def model_scale(tile: Window, preprocessing: Preprocessing) -> float:
    """The factor by which `tile` is resized for the model."""
    if preprocessing.scaling == "tile":
        return preprocessing.size / preprocessing.span
    return preprocessing.size / max(tile.height, tile.width)


def appearance_at(image: InputImage, scale: float) -> Appearance:
    """The appearance of `image` as the model sees it, but never enlarged."""
    scale, preprocessing = min(scale, 1.0), image.preprocessing
    low, high = np.array(preprocessing.low, np.float32), np.array(preprocessing.high, np.float32)
    found = []
    with image.kept_open():
        for part in _equal_parts(image.region, _PART_SIDE / scale):
            size = (max(1, round(part.height * scale)), max(1, round(part.width * scale)))
            pixels = image.shrunk(part, size).astype(np.float32)
            found.append(appearance_of(((pixels - low) / (high - low)).clip(0, 1)))
    mean = {}
    for name in found[0]:
        mean[name] = sum(appearance[name] for appearance in found) / len(found)
    return mean


def _equal_parts(region: Window, side: float) -> Iterator[Window]:
    down, across = math.ceil(region.height / side), math.ceil(region.width / side)
    height, width = region.height // down, region.width // across
    for row in range(down):
        for column in range(across):
            yield Window(region.top + row * height, region.left + column * width, height, width)


def _sampled_pixels(prediction: "Prediction", step: int) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """Rows and columns in the prediction, where it holds data, of every `step`th pixel of its image."""
    window = prediction.window
    columns = np.arange(-window.left % step, window.width, step)
    pixels = step**2 * _VALUES_AT_ONCE // (len(prediction.classes) + 24)
    for strip in strips(window, pixels):
        rows = np.arange(-strip.top % step, strip.height, step) + strip.top - window.top
        down, across = np.repeat(rows, len(columns)), np.tile(columns, len(rows))
        if prediction.valid is not None:
            has_data = prediction.valid[down, across]
            down, across = down[has_data], across[has_data]
        if len(down):
            yield down, across
