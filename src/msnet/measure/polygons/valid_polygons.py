"""Regions as valid polygons, simplified together, and put on the map."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from msnet.errors import DataError
from msnet.images import ImageInfo
from msnet.measure.regions.finder import Regions
from msnet.measure.regions.outlines import trace
from msnet.measure.regions.runs import Integers, Runs, group_starts, regions_of
from msnet.measure.units.ground import crs_of, to_map, transformer

Polygons = NDArray[np.object_]  # of shapely's Polygon or MultiPolygon
_LONGEST_EDGE = 64  # pixels. An edge that is straight on the map is a curve in longitude and latitude.
_DECIMALS = 9  # of a degree: a tenth of a millimetre


def polygons_of(regions: Regions) -> Polygons:
    """Each region, along the edges of its pixels. Parts that meet only at a corner make a MultiPolygon."""
    import shapely

    runs = regions.runs
    reading_order = np.lexsort((runs.start, runs.row))
    numbered = Runs(runs.row, runs.start, runs.stop, regions.number, runs.sums[:, :0])
    part = np.empty(len(runs), np.int64)
    part[reading_order] = regions_of(numbered[reading_order], corners=False)
    order = np.lexsort((part, regions.number))
    part = np.cumsum(np.diff(part[order], prepend=part[order[0]]) != 0)
    outlines = trace(Regions(numbered[order], part))
    rings = shapely.linearrings(outlines.corners, indices=outlines.ring)
    parts = shapely.polygons(rings, indices=outlines.region)

    return _gathered(parts, regions.number[order][group_starts(part)])


def _gathered(parts: Polygons, whole: Integers) -> Polygons:
    """One polygon for each number in `whole`, which says in rising order what each of `parts` belongs to."""
    import shapely

    polygons = parts[group_starts(whole)]
    several = np.bincount(whole)[whole] > 1
    if several.any():
        shapely.multipolygons(parts[several], indices=whole[several], out=polygons)
    return polygons


def _with_short_edges(polygons: Polygons, longest: float) -> Polygons:
    """Ring by ring: given a polygon, GEOS would spend most of its time on checking the result."""
    import shapely

    if not len(polygons):
        return polygons
    parts, whole = shapely.get_parts(polygons, return_index=True)
    rings, part = shapely.get_rings(parts, return_index=True)
    return _gathered(shapely.polygons(shapely.segmentize(rings, longest), indices=part), whole)


def simplified(polygons: Polygons, info: ImageInfo, tolerance: float) -> Polygons:
    """All the polygons of one image with fewer corners. A border that two share stays shared."""
    import shapely

    # Neighbours along all four sides keep the image's corners from being cut off.
    right, bottom = info.width, info.height
    frame = shapely.box(
        [0, 0, -1, right], [-1, bottom, 0, 0], [right, right, 0, right + 1], [0, bottom + 1, bottom, bottom]
    )
    # Neighbours must have the same points along a shared border, so give them one at every pixel.
    dense = shapely.transform(_with_short_edges(np.append(frame, polygons), 1), np.rint)
    return shapely.coverage_simplify(dense, tolerance)[len(frame) :]


def on_map(polygons: Polygons, info: ImageInfo) -> Polygons:
    """From pixels to the image's own CRS."""
    import shapely

    transform = info.transform
    assert transform
    return shapely.orient_polygons(shapely.transform(polygons, lambda points: to_map(transform, points)))


class ToLongitudeLatitude:
    """From an image's pixels to what RFC 7946 asks for: WGS 84, outsides anticlockwise, cut at the antimeridian."""

    def __init__(self, info: ImageInfo, name: str) -> None:
        assert info.crs and info.transform
        self._transform, self._name = info.transform, name
        try:
            self._transformer = transformer(crs_of(info.crs, name), "OGC:CRS84")
        except RuntimeError:
            raise self._refusal("has a CRS with no way to longitude and latitude") from None
        middle = to_map(self._transform, np.array([[info.width / 2, info.height / 2]]))
        self._meridian = self._transformer.transform(*middle[0])[0]
        a, b, c, d, e, f = self._transform
        for latitude in (90, -90):
            x, y = self._transformer.transform(0, latitude, direction="INVERSE")
            column, row = np.linalg.solve([[a, b], [d, e]], [x - c, y - f])
            if 0.5 < column < info.width - 0.5 and 0.5 < row < info.height - 0.5:
                raise self._refusal("covers a pole, round which GeoJSON cannot draw")

    def __call__(self, polygons: Polygons) -> Polygons:
        import shapely

        polygons = shapely.transform(_with_short_edges(polygons, _LONGEST_EDGE), self._convert)
        west, _, east, _ = shapely.bounds(polygons).T
        for at in np.flatnonzero((west < -180) | (east > 180)):
            polygons[at] = _cut_at_antimeridian(polygons[at])
        return shapely.orient_polygons(polygons)

    def _convert(self, points: NDArray[np.float64]) -> NDArray[np.float64]:
        """Longitudes run on past 180 degrees, so that no polygon is torn."""
        longitude, latitude = self._transformer.transform(*to_map(self._transform, points).T)
        if not (np.abs(latitude) <= 90.000001).all():
            raise self._refusal("lies off the Earth in its CRS")
        longitude = longitude - 360 * np.round(np.round((longitude - self._meridian) / 360, _DECIMALS))
        return np.stack([longitude, latitude], axis=1).round(_DECIMALS)

    def _refusal(self, reason: str) -> DataError:
        return DataError(
            f"{self._name} {reason}. Add --polygon-format gpkg, which keeps the image's own CRS."
        )


def _cut_at_antimeridian(polygon: Any) -> Any:
    import shapely
    from shapely.affinity import translate

    parts = []
    for shift in (-360, 0, 360):
        side = shapely.intersection(translate(polygon, shift), shapely.box(-180, -91, 180, 91))
        for part in shapely.get_parts(side):
            if part.area > 0:
                parts.append(part)
    return shapely.union_all(parts)
