"""Whether an image looks like those that a model knows: its light, colour, sharpness, texture and layout.

The measures come from the pixels alone, so every back end and an exported file give the same answer.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

Appearance = dict[str, float]
Limits = dict[str, list[float]]  # each measure's lowest and highest value

_OCTAVES = 5
_GRID, _FINE_GRID = 3, 12
_DARK = 0.04  # added to a brightness before its logarithm
_FLAT = 0.0005  # and to a contrast: an eighth of one level in 8 bits
_TAIL = 0.02  # share of the known images that is left out at each end, lest a stray one widen the limits
_WIDENING = 0.8  # of the range between those ends, on each side
_LEAST_MARGIN = 0.1  # a change of 10% is always allowed

# What a value below and above its limits means, the most telling first.
_REASONS = {
    "brightness": ("too dark", "too bright"),
    "contrast": ("too little contrast", "too much contrast"),
    "sharpness": ("blurred", "too noisy or sharp"),
    "colour": ("other colours", "other colours"),
    "detail": ("too little detail", "too much detail"),
    "grain": ("another texture", "another texture"),
    "cell": ("another layout", "another layout"),
    "spot": ("another layout", "another layout"),
}


def measure_names(bands: int) -> list[str]:
    return list(appearance_of(np.zeros((1, 1, bands), np.float32)))


def appearance_of(unit: NDArray[np.float32]) -> Appearance:
    """The measures of (H, W, bands) pixels from 0 to 1. Each is a logarithm."""
    grey = unit @ np.full(unit.shape[2], 1 / unit.shape[2], np.float32)
    brightness = math.log(grey.mean() + _DARK)
    measures = {"brightness": brightness, "contrast": math.log(grey.std() + _FLAT)}
    details = _details(grey)
    for octave in (0, 1):
        measures[f"sharpness {octave + 1}"] = details[octave] - details[octave + 2]
    for band in range(unit.shape[2]):
        measures[f"colour {band + 1}"] = math.log(unit[..., band].mean() + _DARK) - brightness
    for octave, detail in enumerate(details):
        measures[f"detail {octave + 1}"] = detail
    measures["grain"] = _change(grey) - _change(grey.T)
    for number, cell in enumerate(_cells(grey, _GRID)):
        measures[f"cell {number + 1}"] = math.log(cell + _DARK) - brightness
    spots = _cells(grey, _FINE_GRID)  # they show that a part is missing, wherever it usually lies
    measures["spot darkest"] = math.log(spots.min() + _DARK) - brightness
    measures["spot brightest"] = math.log(spots.max() + _DARK) - brightness
    return measures


def _cells(grey: NDArray[np.float32], side: int) -> NDArray[np.float32]:
    return np.asarray(Image.fromarray(grey).resize((side, side), Image.Resampling.BOX)).ravel()


def _details(grey: NDArray[np.float32]) -> list[float]:
    """How much is lost each time that the image is halved: the levels of a Laplacian pyramid."""
    image, details = Image.fromarray(grey), []
    for _ in range(_OCTAVES):
        half = image.reduce(2)
        restored = half.resize(image.size, Image.Resampling.BILINEAR)
        lost = np.abs(np.asarray(image) - np.asarray(restored)).mean()
        details.append(math.log(lost + _FLAT))
        image = half
    return details


def _change(grey: NDArray[np.float32]) -> float:
    """From one row to the next."""
    return math.log(np.abs(np.diff(grey, axis=0)).sum() / grey.size + _FLAT)


def is_blank(appearance: Appearance) -> bool:
    return appearance["contrast"] < math.log(2 * _FLAT)


def fit_limits(known: Sequence[Appearance]) -> Limits:
    """Limits that nearly all images of the `known` kind stay within."""
    shown = [appearance for appearance in known if not is_blank(appearance)] or known
    ranges = {}
    for name in shown[0]:
        values = [appearance[name] for appearance in shown]
        ranges[name] = np.quantile(values, (_TAIL, 1 - _TAIL)).tolist()
    # A part that moves may have been seen in some cells only, so all get the margin of the most varied.
    cell_range = max(high - low for name, (low, high) in ranges.items() if name.startswith("cell"))
    limits = {}
    for name, (low, high) in ranges.items():
        width = cell_range if name.startswith("cell") else high - low
        margin = max(_WIDENING * width, _LEAST_MARGIN)
        limits[name] = [round(low - margin, 4), round(high + margin, 4)]
    return limits


def how_unlike(appearance: Appearance, limits: Limits) -> str:
    """A few words, or none for an image within the limits."""
    if is_blank(appearance):
        return "blank"
    reasons = []
    for name, value in appearance.items():
        low, high = limits[name]
        if not low <= value <= high:
            below, above = _REASONS[name.split()[0]]
            reasons.append(below if value < low else above)
    return ", ".join(list(dict.fromkeys(reasons))[:3])
