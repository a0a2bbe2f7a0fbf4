"""Whether a large image is one view in more pixels, which is fitted, or more ground, which is tiled.

A run that learnt from small images cannot know if they were photographs or chips cut from a map. Shrinking a
mosaic destroys its objects, and tiling a photograph shows the model only textures. So the file decides where
it can, then a trial of the model at both scales, and otherwise the user must.
"""

import math
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image

from msnet.errors import DataError
from msnet.images import MAX_PIXELS, Window
from msnet.images.pillow import open_header
from msnet.inference.inputs import InputImage
from msnet.preprocessing import Preprocessing, Scaling

if TYPE_CHECKING:
    from msnet.inference.predictor import Predictor

_FAR_LARGER = 1.75  # times the training images; short of it, models bear the shrinking
_CAMERA_ASPECTS = (5 / 4, 4 / 3, 3 / 2, 16 / 10, 16 / 9)
_LARGEST_CHIP = 320  # and the multiples of ...
_CHIP_STEP = 256  # ... this are the sizes that chips come in
_SPOTS = ((0.1, 0.1), (0.25, 0.85), (0.5, 0.45), (0.9, 0.2), (0.8, 0.9))  # down and across
_ZOOM = 0.7
_SOFT = 0.5  # enlarged pictures come to 0.3 at most, and sharp ones to 1 or more
_CLEAR_LEAD, _CLEAR_LOSS = 0.3, -0.05  # of tiles in a trial; they do well on photographs by chance
_SMALLEST_CLASS = 0.002  # of the pixels


class ScaleTrial(NamedTuple):
    """How the model fares at one scale."""

    doubt: float  # 1 - mean confidence
    steady_classes: float  # the sum of the classes' IoU between two zooms: 0 to the number of classes
    indices: list[NDArray[np.int16]]


def scaling_from_file(image: InputImage, run: Preprocessing) -> Scaling | None:
    """The scaling, where the run, the file or a glance at its pixels tells."""
    height, width = image.window[2:]
    if run.scaling == "tile" or max(height, width) <= max(_FAR_LARGER * run.span, run.longest or 0):
        return run.scaling
    if image.info.georeferenced or image.info.bands > 3 or height * width > MAX_PIXELS:
        return "tile"
    if run.span > _LARGEST_CHIP and _names_a_camera(image):
        return "fit"
    if run.span > _LARGEST_CHIP and run.span % _CHIP_STEP and _has_camera_shape(image, run):
        return "fit"
    if _is_soft(image, run):
        return "fit"
    return None


def scaling_from_trial(image: InputImage, run: Preprocessing, fitter: "Predictor") -> Scaling:
    """The scale at which the model is surer and steadier. `fitter` fits whatever it is given."""
    windows = _spots(image.window, run.span)
    shrunk = image.shrunk(image.window, _scaled(image.window, run.size / _ZOOM / max(image.window)))
    fitted = _try(fitter, [shrunk])
    tiled = _try(fitter, [image.pixels(image.read(window)) for window in windows])
    # Above 0 favours tiles. Confidence is the better sign, but is high where shrinking has erased every
    # object; the steady classes show that. The constants keep near-zero figures from counting.
    surer = math.log((fitted.doubt + 0.02) / (tiled.doubt + 0.02))
    steadier = math.log((tiled.steady_classes + 0.1) / (fitted.steady_classes + 0.1))
    lead = min(0.5, max(-0.5, surer)) + steadier / 2

    if lead > _CLEAR_LEAD:
        return "tile"
    if lead < _CLEAR_LOSS or _has_camera_shape(image, run) or _names_a_camera(image):
        return "fit"
    same_places = [_sampled(fitted.indices[0], image.window, window) for window in windows]
    agreement = _class_ious(same_places, tiled.indices)
    if len(agreement) > 1 and agreement.mean() > 0.7:  # either will do
        return "tile" if lead > 0 else "fit"
    raise DataError(
        f"{image.name} is {image.info.width}x{image.info.height}, and this run learnt from images about "
        f"{run.span} pixels long. If it shows more ground at the same scale, as a mosaic does, add --scaling "
        'tile. If it is one such view in more pixels, add --scaling fit. In Python: load(run, scaling="tile").'
    )


def _has_camera_shape(image: InputImage, run: Preprocessing) -> bool:
    short, long = sorted(image.window[2:])
    if short % run.span == 0 and long % run.span == 0:  # a whole number of chips each way
        return False
    return any(abs(long / short / aspect - 1) < 0.01 for aspect in _CAMERA_ASPECTS)


def _names_a_camera(image: InputImage) -> bool:
    if image.path is None or image.path.suffix.lower() not in (".jpg", ".jpeg"):
        return False
    try:
        with open_header(image.path) as file:
            return ExifTags.Base.Model in file.getexif()
    except (OSError, SyntaxError, ValueError):  # broken EXIF spoils no pixels
        return False


def _is_soft(image: InputImage, run: Preprocessing) -> bool:
    """Whether shrinking to the training images' size loses far less detail than halving once more would."""
    factor = run.span / max(image.window)
    lost = next_octave = 0.0
    for window in _spots(image.window, min(1024, round(48 / factor))):
        grey = Image.fromarray(image.rgb(image.read(window))).convert("L").convert("F")
        shrunk = grey.resize(_scaled(window, factor)[::-1], Image.Resampling.LANCZOS)
        halved = shrunk.resize(_scaled(window, factor / 2)[::-1], Image.Resampling.LANCZOS)
        lost += _detail(grey, shrunk)
        next_octave += _detail(shrunk, halved)
    return lost <= _SOFT * next_octave


def _detail(fine: Image.Image, coarse: Image.Image) -> float:
    enlarged = coarse.resize(fine.size, Image.Resampling.LANCZOS)
    return float(np.square(np.asarray(fine) - np.asarray(enlarged)).mean())


def _try(fitter: "Predictor", pictures: list[NDArray[Any]]) -> ScaleTrial:
    """Predict each picture, and its middle alone, which the model then sees enlarged."""
    dtype = np.dtype(fitter.preprocessing.dtype)
    if pictures[0].dtype != dtype and dtype.kind in "ui":
        limits = np.iinfo(dtype)
        pictures = [np.nan_to_num(picture).round().clip(limits.min, limits.max) for picture in pictures]
    pictures = [picture.astype(dtype) for picture in pictures]
    whole = Window(0, 0, *pictures[0].shape[:2])
    height, width = _scaled(whole, _ZOOM)
    middle = Window((whole.height - height) // 2, (whole.width - width) // 2, height, width).slices
    plain = list(fitter.predict_many(pictures))
    zoomed = fitter.predict_many(picture[middle] for picture in pictures)
    ious = _class_ious([each.indices[middle] for each in plain], [each.indices for each in zoomed])
    confidence = np.mean([each.mean_confidence or 1.0 for each in plain])
    return ScaleTrial(1 - float(confidence), float(ious.sum()), [each.indices for each in plain])


def _class_ious(first: list[NDArray[np.int16]], second: list[NDArray[np.int16]]) -> NDArray[np.float64]:
    """The IoU of each class that is more than a speck."""
    one, other = np.ravel(first), np.ravel(second)
    classes = max(one.max(), other.max()) + 1
    shared = np.bincount(one[one == other], minlength=classes)
    union = np.bincount(one, minlength=classes) + np.bincount(other, minlength=classes) - shared
    present = union > _SMALLEST_CLASS * len(one)
    return shared[present] / union[present]


def _sampled(indices: NDArray[np.int16], whole: Window, window: Window) -> NDArray[np.int16]:
    """`window` of the image, from `indices` that cover `whole` at a lower resolution."""
    rows, columns = np.ogrid[window.slices]
    return indices[rows * indices.shape[0] // whole.height, columns * indices.shape[1] // whole.width]


def _spots(whole: Window, side: int) -> list[Window]:
    height, width = min(side, whole.height), min(side, whole.width)
    spots = []
    for down, across in _SPOTS:
        spots.append(
            Window(int(down * (whole.height - height)), int(across * (whole.width - width)), height, width)
        )
    return spots


def _scaled(window: Window, factor: float) -> tuple[int, int]:
    return max(1, round(window.height * factor)), max(1, round(window.width * factor))
