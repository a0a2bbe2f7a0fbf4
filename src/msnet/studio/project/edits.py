"""What the user can do to an item's labels. (0, 0) is the top left corner of its first pixel."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from msnet.data.project.class_set import UNLABELLED
from msnet.errors import MSNetError
from msnet.images import Window
from msnet.studio.project.rasterise import Points, bounds, brush_pixels, polygon_pixels

_MOST_POINTS = 20_000
_LARGEST_RADIUS = 2000
_FARTHEST = 1e7  # pixels from the image

Layers = NDArray[np.uint8]  # (2, H, W): the values in the drawn mask, and those in the accepted one


class EditError(MSNetError, ValueError):
    """An edit, or a change of classes, makes no sense. Nothing was changed."""


@dataclass(frozen=True)
class Brush:
    value: int
    radius: float
    points: Sequence[Sequence[float]]


@dataclass(frozen=True)
class Erase:
    radius: float
    points: Sequence[Sequence[float]]


@dataclass(frozen=True)
class Polygon:
    value: int
    points: Sequence[Sequence[float]]


@dataclass(frozen=True)
class Accept:
    """The region of a prediction under `point`, or all of it. It is stretched if it is smaller than the item.

    Only a region, which the page outlines first, takes the place of pixels that were accepted earlier.
    """

    prediction: NDArray[np.uint8]
    point: Sequence[float] | None = None


@dataclass(frozen=True)
class Undo:
    pass


@dataclass(frozen=True)
class Redo:
    pass


Drawing = Brush | Erase | Polygon | Accept
Edit = Drawing | Undo | Redo


class Change(NamedTuple):
    """The bits that an edit flips in a window. Flipping them again takes it back."""

    window: Window
    flips: Layers

    def applied_to(self, layers: Layers) -> Layers:
        changed = layers.copy()
        changed[:, *self.window.slices] ^= self.flips
        return changed


def change_of(edit: Drawing, layers: Layers, lookup: NDArray[np.uint8]) -> Change | None:
    """None if the edit would change no pixel. `lookup` gives the class of each value."""
    height, width = layers.shape[1:]
    if isinstance(edit, Accept):
        window = Window(0, 0, height, width)
        after = _accepted(edit, layers, lookup)
    else:
        value = UNLABELLED
        if not isinstance(edit, Erase):
            value = _checked_value(edit.value, lookup)
        covering = _covered(edit, height, width)
        if covering is None:
            return None
        window, covered = covering
        after = layers[:, *window.slices].copy()
        after[0][covered] = value
        after[1][covered] = UNLABELLED
    flips = after ^ layers[:, *window.slices]
    if not flips.any():
        return None
    return Change(window, flips)


def _covered(
    edit: Brush | Erase | Polygon, height: int, width: int
) -> tuple[Window, NDArray[np.bool_]] | None:
    if isinstance(edit, Polygon):
        points = _checked_points(edit.points, fewest=3)
        window = bounds(points, 0, height, width)
        if window is None:
            return None
        return window, polygon_pixels(points, window)
    if not 0 < edit.radius <= _LARGEST_RADIUS:
        raise EditError(
            f"A brush's radius is above 0 and at most {_LARGEST_RADIUS} pixels, not {edit.radius}."
        )
    points = _checked_points(edit.points, fewest=1)
    window = bounds(points, edit.radius, height, width)
    if window is None:
        return None
    return window, brush_pixels(points, edit.radius, window)


def _accepted(edit: Accept, layers: Layers, lookup: NDArray[np.uint8]) -> Layers:
    height, width = layers.shape[1:]
    prediction = edit.prediction
    if prediction.ndim != 2 or prediction.dtype != np.uint8 or not prediction.size:
        raise EditError("A prediction is a plane of 8-bit class values.")
    prediction = lookup[prediction]
    if prediction.shape != (height, width):
        rows = _nearest(height, prediction.shape[0])
        columns = _nearest(width, prediction.shape[1])
        prediction = prediction[rows][:, columns]
    taken = (prediction != UNLABELLED) & (lookup[layers[0]] == UNLABELLED)
    if edit.point is None:
        taken &= lookup[layers[1]] == UNLABELLED
    else:
        taken &= _region(prediction, _checked_points([edit.point], fewest=1)[0])
    after = layers.copy()
    np.copyto(after[1], prediction, where=taken)
    return after


def _region(prediction: NDArray[np.uint8], point: Points) -> NDArray[np.bool_]:
    """The pixels of one class that hang together with the one under `point`, even at a corner."""
    from scipy import ndimage

    column, row = np.floor(point).astype(int)
    if not (0 <= row < prediction.shape[0] and 0 <= column < prediction.shape[1]):
        return np.zeros(prediction.shape, bool)
    regions, _ = ndimage.label(prediction == prediction[row, column], np.ones((3, 3)))
    return regions == regions[row, column]


def _nearest(length: int, own_length: int) -> NDArray[np.intp]:
    return ((np.arange(length) + 0.5) * own_length / length).astype(np.intp)


def _checked_value(value: int, lookup: NDArray[np.uint8]) -> int:
    if not 0 <= value < UNLABELLED or lookup[value] != value:
        raise EditError(f"There is no class with the value {value}. It may have been merged or deleted.")
    return value


def _checked_points(given: Sequence[Sequence[float]], fewest: int) -> Points:
    message = f"This takes {fewest} to {_MOST_POINTS} points, each an x and a y near the image."
    try:
        points = np.array(given, np.float64)
    except (ValueError, TypeError, OverflowError):
        raise EditError(message) from None
    has_shape = points.shape[1:] == (2,) and fewest <= len(points) <= _MOST_POINTS
    if not has_shape or not (np.abs(points) <= _FARTHEST).all():
        raise EditError(message)
    return points
