"""Points, as arrays (N, 2) of x and y in an image's pixels. Angles are radians, clockwise on the screen."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Points = NDArray[np.float64]


def points_in(numbers: Any) -> Points:
    """From pairs, or from x and y in turn. Raises ValueError for anything else."""
    points = np.asarray(numbers, np.float64)
    if not points.size or points.size % 2 or (points.ndim > 1 and points.shape[-1] != 2):
        raise ValueError("its coordinates do not come in pairs")
    if not np.isfinite(points).all():
        raise ValueError("one of its coordinates is not a number")
    return points.reshape(-1, 2)


def rectangle(corners: ArrayLike) -> Points:
    """The four corners, from two opposite ones in any order, or from all four."""
    points = points_in(corners)
    (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]])


def ellipse(centre: Any, radii: Any, angle: float = 0) -> Points:
    """An outline within a tenth of a pixel of the ellipse, up to a radius of 10,000."""
    centre, radii = points_in([centre, radii])
    count = int(np.clip(8 * np.sqrt(np.abs(radii).max()), 32, 800))
    steps = np.linspace(0, 2 * np.pi, count, endpoint=False)
    return turned(centre + radii * np.stack([np.cos(steps), np.sin(steps)], axis=1), centre, angle)


def turned(points: Points, pivot: Points, angle: float) -> Points:
    cos, sin = np.cos(angle), np.sin(angle)
    return points_in(pivot + (points - pivot) @ np.array([[cos, sin], [-sin, cos]]))


def area_of(points: Points) -> float:
    x, y = points.T
    return float(abs(x[:-1] @ y[1:] + x[-1] * y[0] - y[:-1] @ x[1:] - y[-1] * x[0]) / 2)
