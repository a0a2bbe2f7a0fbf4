"""Pictures for people: any image as 8-bit RGB, and classes as colours on it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from PIL import Image

IGNORED_COLOUR = (0, 0, 0)


def to_rgb(
    pixels: NDArray[Any],
    low: ArrayLike | None = None,
    high: ArrayLike | None = None,
    bands: Sequence[int] | None = None,
) -> NDArray[np.uint8]:
    """(H, W, bands) of any type -> (H, W, 3) uint8.

    `low` and `high`, one value or one per band, become 0 and 255. Without them 8-bit pixels stay as they
    are, and others are stretched over their own range. `bands` are the three to show, counted from 0.
    """
    pixels = np.atleast_3d(pixels)
    count = pixels.shape[2]
    shown = list(bands) if bands and max(bands) < count else [0, 1, 2] if count >= 3 else [0, 0, 0]
    if count != 3 or shown != [0, 1, 2]:
        pixels = pixels[..., shown]
    if low is None or high is None:
        finite = np.array([0, 255]) if pixels.dtype == np.uint8 else pixels[np.isfinite(pixels)]
        low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    lows, highs = (np.broadcast_to(np.asarray(end, np.float32), count)[shown] for end in (low, high))
    if pixels.dtype == np.uint8 and (lows == 0).all() and (highs == 255).all():
        return np.ascontiguousarray(pixels)
    with np.errstate(over="ignore"):  # no-data markers sit at the very end of float32
        scaled = (pixels.astype(np.float32) - lows) * (255 / np.where(highs > lows, highs - lows, 1))
    return np.nan_to_num(scaled, copy=False).clip(0, 255).round().astype(np.uint8, order="C")


def colourise(indices: NDArray[Any], colours: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """(H, W) rows of `colours` (C, 3) -> (H, W, 3) uint8. Negative indices, which are ignored, are black."""
    table = np.vstack([colours, IGNORED_COLOUR]).astype(np.uint8)
    return table.take(np.maximum(indices, -1) if indices.dtype.kind == "i" else indices, axis=0)


def overlay(
    rgb: NDArray[np.uint8], indices: NDArray[Any], colours: NDArray[np.uint8], opacity: float = 0.5
) -> NDArray[np.uint8]:
    """Tint `rgb` (H, W, 3) by class. Pixels with a negative index show the picture alone."""
    tint = Image.fromarray(colourise(indices, colours))
    blend = np.array(Image.blend(Image.fromarray(rgb), tint, opacity))
    if (ignored := indices < 0).any():
        blend[ignored] = rgb[ignored]
    return blend
