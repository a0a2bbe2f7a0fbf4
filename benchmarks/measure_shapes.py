"""Measurements of drawn shapes against their formulas, over random places and angles (docs/measure.md).

python benchmarks/measure_shapes.py [--placements 200]
"""

import argparse
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.integrate import quad
from scipy.special import ellipe

from msnet.classes import ClassTable
from msnet.images import Window
from msnet.measure import MaskPiece, MeasureOptions, ObjectClasses, ObjectFinder, PixelSize

MEASURES = ("area", "perimeter", "length", "width")


class Figure(NamedTuple):
    covers: Callable[[Any, Any], Any]  # whether the points x, y are inside
    reach: float  # from the origin
    area: float
    perimeter: float
    length: float
    width: float


def ellipse(length: float, width: float) -> Figure:
    a, b = length / 2, width / 2
    perimeter = 4 * a * ellipe(1 - (b / a) ** 2)
    return Figure(lambda x, y: np.hypot(x / a, y / b) < 1, a, math.pi * a * b, perimeter, length, width)


def rectangle(length: float, width: float) -> Figure:
    def covers(x: Any, y: Any) -> Any:
        return (np.abs(x) < length / 2) & (np.abs(y) < width / 2)

    return Figure(covers, math.hypot(length, width) / 2, length * width, 2 * (length + width), length, width)


def arc(radius: float, width: float, degrees: float) -> Figure:
    def covers(x: Any, y: Any) -> Any:
        along = np.abs(np.arctan2(y, x)) <= math.radians(degrees) / 2
        return along & (np.abs(np.hypot(x, y) - radius) < width / 2)

    length = radius * math.radians(degrees)
    ends = 0 if degrees == 360 else 2 * width
    return Figure(covers, radius + width, length * width, 2 * length + ends, length, width)


def wave(reach: float, height: float, period: float, width: float) -> Figure:
    """A sine wave between two crests, so that its ends are square."""
    from scipy.spatial import KDTree

    rate = 2 * math.pi / period
    along = np.linspace(-reach, reach, 4000)
    curve = KDTree(np.stack([along, height * np.cos(rate * along)], axis=1))

    def covers(x: Any, y: Any) -> Any:
        distance = curve.query(np.stack([x, y], axis=-1), distance_upper_bound=width)[0]
        return (distance < width / 2) & (np.abs(x) < reach)

    length = quad(lambda x: math.hypot(1, height * rate * math.sin(rate * x)), -reach, reach, limit=200)[0]
    return Figure(covers, reach + height, length * width, 2 * (length + width), length, width)


FIGURES = {
    "disc, 20 across": ellipse(20, 20),
    "disc, 100 across": ellipse(100, 100),
    "ellipse, 26 x 20": ellipse(26, 20),
    "ellipse, 80 x 20": ellipse(80, 20),
    "square, 20": rectangle(20, 20),
    "rectangle, 60 x 20": rectangle(60, 20),
    "line, 100 x 2": rectangle(100, 2),
    "quarter circle, radius 80, 20 wide": arc(80, 20, 90),
    "half circle, radius 40, 3 wide": arc(40, 3, 180),
    "ring, radius 30, 6 wide": arc(30, 6, 360),
    "wave, 120 x 24, 4 wide": wave(60, 12, 60, 4),
}


def mean_errors(figure: Figure, placements: int, pixel: tuple[float, float] = (1, 1)) -> dict[str, float]:
    """The mean relative error of each measure. A pixel is inside if its centre is; `pixel` is width, height."""
    random = np.random.default_rng(0)
    classes = ObjectClasses(ClassTable.from_names(["background", "figure"]), MeasureOptions())
    columns, rows = (np.arange(-figure.reach - 3, figure.reach + 3, side) for side in pixel)
    errors = []
    for _ in range(placements):
        points = columns + 1j * rows[:, None] + complex(*random.random(2))
        points = points * np.exp(2j * math.pi * random.random())
        mask = figure.covers(points.real, points.imag).astype(np.int16)
        finder = ObjectFinder(classes, mask.shape, PixelSize.of(*pixel, "um"))
        [found] = finder.add(MaskPiece(Window(0, 0, *mask.shape), mask))
        errors.append([getattr(found, name) / getattr(figure, name) - 1 for name in MEASURES])
    return dict(zip(MEASURES, np.mean(errors, axis=0), strict=True))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--placements", type=int, default=200)
    placements = parser.parse_args().placements
    print("| Shape, in pixels |", " | ".join(MEASURES), "|\n|---|--:|--:|--:|--:|")
    for name, figure in FIGURES.items():
        errors = mean_errors(figure, placements)
        print(f"| {name} |", " | ".join(f"{error:+.1%}" for error in errors.values()), "|")


if __name__ == "__main__":
    main()
