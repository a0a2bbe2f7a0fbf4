"""One image's vector labels, drawn by pixel centres as GDAL draws them."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msnet.classes import Key
from msnet.data.formats.shapes import pack, unpack
from msnet.data.labels import Raw, Size
from msnet.images import Window


@dataclass(frozen=True, slots=True)
class VectorLabels:
    path: Path
    packed: bytes = field(repr=False)

    @classmethod
    def of(cls, path: Path, keys: Sequence[Key], shapes: Sequence[Any]) -> "VectorLabels":
        """`shapes` are in the image's pixels. Later ones cover earlier ones."""
        import shapely

        return cls(path, pack((list(keys), shapely.to_wkb(np.array(shapes, object)).tolist())))

    def read(self, size: Size, windows: Sequence[Window | None], line_width: int) -> Iterator[Raw]:
        import shapely

        legend, codes, index = _prepared(self.packed, line_width)
        for window in windows:
            place = window or Window(0, 0, *size)
            top, left, height, width = place
            canvas = np.zeros((height, width), np.int32)
            for at in np.sort(index.query(shapely.box(left, top, left + width, top + height))):
                _fill(canvas, place, index.geometries[at], int(codes[at]))
            yield Raw(canvas, "drawn", legend)


@functools.lru_cache(maxsize=4)  # training reads window after window of a mosaic
def _prepared(packed: bytes, line_width: int) -> tuple[list[Key], NDArray[np.int32], Any]:
    """The keys, and single polygons with the number of each one's key. Lines and points get their width."""
    import shapely

    keys, stored = unpack(packed)
    numbers = {key: number for number, key in enumerate(dict.fromkeys([None, *keys]))}
    codes = np.array([numbers[key] for key in keys], np.int32)
    shapes = shapely.from_wkb(np.array(stored, object))
    while (shapely.get_type_id(shapes) >= shapely.GeometryType.MULTIPOINT).any():
        shapes, whole = shapely.get_parts(shapes, return_index=True)
        codes = codes[whole]
    thin = shapely.get_dimensions(shapes) < 2
    shapes[thin] = shapely.buffer(shapes[thin], line_width / 2)
    return list(numbers), codes, shapely.STRtree(shapes)


def _fill(canvas: NDArray[np.int32], window: Window, polygon: Any, code: int) -> None:
    """A pixel is inside if an odd number of edges cross its row to the left of its centre."""
    import shapely

    points, ring = shapely.get_coordinates(shapely.get_rings(polygon), return_index=True)
    x, y = points.T
    row = np.clip(np.ceil(y - 0.5), window.top, window.top + window.height).astype(np.int64)
    counts = np.abs(np.diff(row)) * (np.diff(ring) == 0)
    edge = np.repeat(np.arange(len(counts)), counts)
    if not len(edge):
        return
    first = np.minimum(row[:-1], row[1:])
    rows = np.arange(len(edge)) + (first - (np.cumsum(counts) - counts))[edge]
    crossing = x[edge] + (rows + 0.5 - y[edge]) * (x[edge + 1] - x[edge]) / (y[edge + 1] - y[edge])
    columns = np.clip(np.floor(crossing + 0.5), window.left, window.left + window.width).astype(np.int64)
    top, left = rows.min(), columns.min()
    box = Window(top, left, rows.max() + 1 - top, columns.max() - left)
    crossed = np.zeros((box.height, box.width + 1), bool)
    np.logical_xor.at(crossed, (rows - top, columns - left), True)
    inside = np.logical_xor.accumulate(crossed, axis=1)[:, :-1]
    canvas[box.within(window).slices][inside] = code
