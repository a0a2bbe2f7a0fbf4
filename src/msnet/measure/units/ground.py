"""The size on the ground of a georeferenced image's pixels, in metres."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msnet.errors import DataError
from msnet.images import ImageInfo, Transform
from msnet.measure.needs import require
from msnet.measure.units.sizes import PixelSize

# A projection that is this true to scale, as UTM and national grids are, is taken at its word, as a GIS does.
_TRUE_TO_SCALE = 0.005
_PLACES = 65  # along each side, at which a pixel is measured where their sizes differ


def ground_size(info: ImageInfo, name: str) -> PixelSize:
    assert info.crs and info.transform
    crs = crs_of(info.crs, name)
    a, b, _, d, e, _ = info.transform
    on_map = np.array([[a, b], [d, e]]) * crs.axis_info[0].unit_conversion_factor
    as_stated = PixelSize("m", on_map[None, None])
    if crs.geodetic_crs is None:  # a local grid
        return as_stated
    if crs.is_projected and "Pseudo" not in crs.to_wkt():  # Web Mercator is true nowhere
        stretch = _measured(info, crs, 3) @ np.linalg.inv(on_map)
        if not np.isfinite(stretch).all() or np.abs(np.linalg.svdvals(stretch) - 1).max() < _TRUE_TO_SCALE:
            return as_stated
    grid = _measured(info, crs, _PLACES)
    if not np.isfinite(grid).all():
        raise DataError(
            f"{name} lies off the Earth in its CRS, {crs.name}. Set its true CRS, or give --pixel-size."
        )
    return PixelSize("m", grid, (info.height, info.width))


def crs_of(text: str, name: str) -> Any:
    """The horizontal part of a CRS, as pyproj's. `name` is the file that states it."""
    pyproj = require("pyproj", "Working with map coordinates")
    try:
        return pyproj.CRS.from_user_input(text).to_2d()
    except pyproj.exceptions.CRSError:
        raise DataError(f"The CRS of {name} cannot be understood. Set it again in your GIS.") from None


@functools.lru_cache(maxsize=32)
def transformer(source: Any, target: Any) -> Any:
    """From one CRS to another, with east before north in both."""
    import pyproj

    return pyproj.Transformer.from_crs(source, target, always_xy=True)


def to_map(transform: Transform, points: NDArray[Any]) -> NDArray[np.float64]:
    """`points` (N, 2) as x, y in pixels, in the image's CRS."""
    a, b, c, d, e, f = transform
    x, y = points.T
    return np.stack([a * x + b * y + c, d * x + e * y + f], axis=1)


def _measured(info: ImageInfo, crs: Any, places: int) -> NDArray[np.float64]:
    """(places, places, 2, 2): a step of a column and of a row as metres east and north, on the ellipsoid."""
    assert info.transform
    # Half a pixel in from the edges, which may be the poles.
    x, y = np.meshgrid(np.linspace(0, info.width, places), np.linspace(0, info.height, places))
    points = np.stack([x.ravel(), y.ravel()], axis=1).clip(0.5, (info.width - 0.5, info.height - 0.5))
    geographic = crs.geodetic_crs
    degrees = np.degrees(geographic.axis_info[0].unit_conversion_factor)
    convert = transformer(crs, geographic).transform
    start = np.array(convert(*to_map(info.transform, points).T)) * degrees
    grid = np.empty((len(points), 2, 2))
    for axis, step in enumerate(np.eye(2) / 4):
        end = np.array(convert(*to_map(info.transform, points + step).T)) * degrees
        bearing, _, metres = crs.get_geod().inv(*start, *end)
        grid[:, 0, axis] = 4 * metres * np.sin(np.radians(bearing))
        grid[:, 1, axis] = 4 * metres * np.cos(np.radians(bearing))
    # North turns from place to place, most of all near a pole. Turn it back, so that neighbours can be blended.
    upright = np.linalg.qr(np.nan_to_num(grid), mode="r")
    upright *= np.sign(np.diagonal(upright, axis1=1, axis2=2))[:, :, None]
    return np.where(np.isfinite(grid), upright, np.nan).reshape(places, places, 2, 2)
