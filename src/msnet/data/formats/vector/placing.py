"""Bringing a layer's shapes into an image's pixels, from any CRS."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from msnet.data.formats.vector.layers import VectorLayer
from msnet.images import ImageInfo
from msnet.measure.units.ground import crs_of, to_map, transformer

_WGS_84 = "OGC:CRS84"
Shapes = NDArray[np.object_]


class Placer:
    """Finds the shapes of one layer that lie on each of many images."""

    def __init__(self, layer: VectorLayer) -> None:
        import shapely

        self._layer = layer
        self._indexes: dict[str | None, Any] = {}
        self._bounds = shapely.total_bounds(layer.shapes) if len(layer.shapes) else np.full(4, np.nan)
        self._crs = layer.crs
        is_geojson = layer.path.suffix.lower() in (".geojson", ".json") and not layer.is_qupath
        if not layer.crs and is_geojson and (np.abs(self._bounds) <= (360, 90, 360, 90)).all():
            self._crs = _WGS_84  # as RFC 7946 says. Larger numbers can only be the image's own.

    def is_on_map(self, info: ImageInfo) -> bool:
        """Whether the shapes are placed by the image's georeferencing, and not given in its pixels."""
        return info.transform is not None and not self._layer.is_qupath

    def on(self, info: ImageInfo) -> tuple[NDArray[np.intp], Shapes]:
        """The numbers of the shapes that reach into an image, and those shapes in its pixels."""
        import shapely

        transform = info.transform if self.is_on_map(info) else self._pixel_transform()
        if transform is None:
            return np.empty(0, np.intp), np.empty(0, object)
        index = self._index(info.crs if self.is_on_map(info) and self._crs else None)
        # A little less than the image, so that a neighbour's shape which ends on the border does not count.
        frame = shapely.box(0.25, 0.25, info.width - 0.25, info.height - 0.25)
        frame = shapely.transform(frame, lambda points: to_map(transform, points))
        numbers = np.sort(index.query(frame, predicate="intersects"))
        a, b, c, d, e, f = transform
        inverse = np.linalg.inv([[a, d], [b, e]])
        return numbers, shapely.transform(
            index.geometries[numbers], lambda points: (points - (c, f)) @ inverse
        )

    def place_of(self, numbers: NDArray[np.intp], info: ImageInfo) -> str:
        """For a message: where these shapes lie, in the image's CRS if they can be brought there."""
        import shapely

        crs = info.crs if self.is_on_map(info) and self._crs else None
        bounds = shapely.total_bounds(self._index(crs).geometries[numbers])
        if not np.isfinite(bounds).all():
            crs, bounds = None, shapely.total_bounds(self._layer.shapes[numbers])
        return describe_place(bounds, crs or self._layer.crs)

    def _pixel_transform(self) -> tuple[float, float, float, float, float, float] | None:
        """None for what must be map coordinates. QGIS shows an image with no georeferencing below the x axis."""
        left, top, right, bottom = self._bounds
        if 0 < max(right - left, bottom - top) < 1:
            return None
        if top + bottom < 0 and not self._layer.is_qupath:
            return 1, 0, 0, 0, -1, 0
        return None if self._layer.crs else (1, 0, 0, 0, 1, 0)

    def _index(self, crs: str | None) -> Any:
        """The shapes in `crs`, or as they are stored for None, ready to be searched."""
        import shapely

        if crs not in self._indexes:
            shapes = self._layer.shapes
            if crs and self._crs and crs != self._crs:
                convert = transformer(crs_of(self._crs, str(self._layer)), crs_of(crs, "an image")).transform
                shapes = shapely.transform(shapes, convert, interleaved=False)
                shapes[~np.isfinite(shapely.bounds(shapes)).all(axis=1)] = None  # beyond the projection
            self._indexes[crs] = shapely.STRtree(shapes)
        return self._indexes[crs]


def place_of_image(info: ImageInfo) -> str:
    corners = np.array([[0, 0], [info.width, 0], [0, info.height], [info.width, info.height]])
    if not info.transform:
        return f"x 0 to {info.width}, y 0 to {info.height} (pixels: it has no georeferencing)"
    corners = to_map(info.transform, corners)
    return describe_place([*corners.min(axis=0), *corners.max(axis=0)], info.crs)


def describe_place(bounds: Any, crs: str | None) -> str:
    left, bottom, right, top = bounds
    return f"x {left:.9g} to {right:.9g}, y {bottom:.9g} to {top:.9g} ({(crs or 'no CRS')[:40]})"
