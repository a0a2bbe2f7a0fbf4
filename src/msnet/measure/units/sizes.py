"""A pixel's size, and lengths and areas as users type them."""

import math
import re
import unicodedata
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from msnet.errors import SettingsError

METRES = {
    "pm": 1e-12,
    "angstrom": 1e-10,
    "nm": 1e-9,
    "um": 1e-6,
    "mm": 1e-3,
    "cm": 1e-2,
    "m": 1.0,
    "km": 1e3,
    "in": 0.0254,
    "ft": 0.3048,
}
_SPELLINGS = {
    "å": "angstrom",
    "nanometer": "nm",
    "μm": "um",
    "micron": "um",
    "micrometer": "um",
    "millimeter": "mm",
    "centimeter": "cm",
    "meter": "m",
    "kilometer": "km",
    "inch": "in",
    "inche": "in",
    "foot": "ft",
    "feet": "ft",
}
_NUMBER = r"(\d*\.?\d+(?:e[-+]?\d+)?)"


@dataclass(frozen=True, eq=False)
class PixelSize:
    """What a step of one column, and of one row, is in `unit`: the two columns of a 2x2 matrix.

    `grid` (rows, columns, 2, 2) holds that matrix at evenly spaced places from corner to corner of an image
    of `shape`. Where all pixels are alike, it holds one.
    """

    unit: str
    grid: NDArray[np.float64]
    shape: tuple[int, int] = (1, 1)

    @classmethod
    def of(cls, width: float, height: float, unit: str) -> "PixelSize":
        return cls(unit, np.array([[[[width, 0.0], [0.0, height]]]]))

    @property
    def area_unit(self) -> str:
        return "px" if self.unit == "px" else f"{self.unit}2"

    @property
    def is_uniform(self) -> bool:
        return self.grid.shape[:2] == (1, 1)

    @property
    def typical_area(self) -> float:
        """Of the pixel in the middle of the image."""
        return float(self.areas(np.array([self.shape[::-1]]) / 2)[0])

    def matrices(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """(N, 2, 2) at `points` (N, 2), which are x, y in pixels."""
        if self.is_uniform:
            return np.broadcast_to(self.grid[0, 0], (len(points), 2, 2))
        from scipy.ndimage import map_coordinates

        places = (points[:, ::-1] / self.shape * (np.array(self.grid.shape[:2]) - 1)).T
        matrices = np.empty((len(points), 2, 2))
        for i, j in np.ndindex(2, 2):
            matrices[:, i, j] = map_coordinates(self.grid[:, :, i, j], places, order=1, mode="nearest")
        return matrices

    def areas(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """(N,): the area of the pixel at each of `points`."""
        matrices = self.matrices(points)
        return np.abs(matrices[:, 0, 0] * matrices[:, 1, 1] - matrices[:, 0, 1] * matrices[:, 1, 0])


PIXELS = PixelSize.of(1, 1, "px")


def unit_named(name: str) -> str | None:
    """The key of METRES for any usual spelling, such as µm, microns or Metres."""
    name = _plain(name).replace("metre", "meter").removesuffix("s")
    name = _SPELLINGS.get(name, name)
    return name if name in METRES else None


def parse_pixel_size(text: str) -> PixelSize:
    """Read `0.25um`, or a pixel's width and height as `0.25x0.5um`."""
    found = re.fullmatch(rf"{_NUMBER}(?:([^\dx]*)x{_NUMBER})?(\D+?)(?:/px|/pixel)?", _plain(text))
    if found:
        width, height, unit = float(found[1]), float(found[3] or found[1]), unit_named(found[4])
        if unit and unit_named(found[2] or unit) == unit and 0 < width * height < math.inf:
            return PixelSize.of(width, height, unit)
    raise SettingsError(
        f"--pixel-size is {text!r}. Give a pixel's side with its unit, such as 0.25um, or its width and height, "
        f"such as 0.25x0.5um. The units are {', '.join(METRES)}."
    )


def parse_area(text: str) -> tuple[float, str]:
    """Read `50`, `50px`, `12um2` or `0.5ha`, as a number and the unit of length of which it is the square."""
    found = re.fullmatch(rf"{_NUMBER}(?:(px|pixels|ha|)|(\D+?)\^?2)", _plain(text))
    if found and found[2] == "ha":
        return float(found[1]) * 10_000, "m"
    if found:
        unit = unit_named(found[3]) if found[3] else "px"
        if unit:
            return float(found[1]), unit
    raise SettingsError(
        f"--min-area is {text!r}. Give a number of pixels, such as 50, or an area, such as 12um2, 4m2 or 0.5ha."
    )


def _plain(text: str) -> str:
    """In lower case, with no spaces, one kind of mu, and 2 for a superscript."""
    return "".join(unicodedata.normalize("NFKC", text).lower().split())
