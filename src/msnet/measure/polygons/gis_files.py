"""Writing one image's polygons as they come: GeoJSON, or a GeoPackage."""

import json
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from msnet.images import ImageInfo
from msnet.measure.measure_options import ObjectClasses
from msnet.measure.objects import MeasuredObject
from msnet.measure.polygons.valid_polygons import Polygons, ToLongitudeLatitude, on_map, simplified
from msnet.measure.table import rounded

_BATCH = 2000
_COLUMN_TYPES = {
    "object": np.int64,
    "class": object,
    "value": np.int64,
    "area": np.float64,
    "unit": object,
    "area_px": np.int64,
    "confidence": np.float64,
}


class Features:
    """Objects of the image called `name` as GeoJSON features: in WGS 84, or in pixels, as QuPath reads them."""

    def __init__(self, classes: ObjectClasses, info: ImageInfo, name: str) -> None:
        self._classes = classes
        self._to_earth = ToLongitudeLatitude(info, name) if info.crs and info.transform else None

    def texts(self, objects: Sequence[MeasuredObject], polygons: Polygons) -> Iterator[str]:
        import shapely

        polygons = self._to_earth(polygons) if self._to_earth else shapely.orient_polygons(polygons)
        for one, polygon in zip(objects, polygons, strict=True):
            properties = _properties(one, self._classes)
            if self._to_earth is None:
                colour = self._classes.table.palette[self._classes.first_row(one.class_name)]
                properties["objectType"] = "annotation"
                properties["classification"] = {"name": one.class_name, "color": list(colour)}
            text = json.dumps(properties, separators=(",", ":"))
            yield f'{{"type":"Feature","properties":{text},"geometry":{shapely.to_geojson(polygon)}}}'


class PolygonWriter:
    """Fills `path`, a .geojson or a .gpkg. `simplify` is a tolerance in pixels; all objects then wait for `close`."""

    def __init__(
        self, path: Path, classes: ObjectClasses, info: ImageInfo, name: str, simplify: float = 0
    ) -> None:
        self._path, self._classes, self._info, self._simplify = path, classes, info, simplify
        self._layer = Path(name).stem
        self._features = None if path.suffix == ".gpkg" else Features(classes, info, name)
        self._waiting: list[MeasuredObject] = []
        self._started = False

    def add(self, one: MeasuredObject) -> None:
        if len(self._waiting) >= _BATCH and not self._simplify:
            self._write()
        self._waiting.append(one)

    def close(self) -> None:
        self._write()
        if self._features:
            with self._path.open("a", encoding="utf-8") as file:
                file.write("\n]}\n")

    def _write(self) -> None:
        objects, self._waiting = self._waiting, []
        polygons = polygons_in(objects, self._info, self._simplify)
        if self._features:
            self._append_geojson(self._features.texts(objects, polygons))
        else:
            self._append_geopackage(objects, polygons)
        self._started = True

    def _append_geojson(self, features: Iterator[str]) -> None:
        with self._path.open("a" if self._started else "w", encoding="utf-8") as file:
            separator = ",\n"
            if not self._started:
                file.write('{"type":"FeatureCollection","features":[')
                separator = "\n"
            for feature in features:
                file.write(separator)
                file.write(feature)
                separator = ",\n"

    def _append_geopackage(self, objects: Sequence[MeasuredObject], polygons: Polygons) -> None:
        import pyogrio.raw
        import shapely

        if self._info.transform:
            polygons = on_map(polygons, self._info)
        rows = [_properties(one, self._classes) for one in objects]
        columns = []
        for name, dtype in _COLUMN_TYPES.items():
            columns.append(np.array([row[name] for row in rows], dtype))
        if not self._started:
            self._path.unlink(missing_ok=True)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            try:
                pyogrio.raw.write(
                    str(self._path.absolute()),
                    shapely.to_wkb(polygons),
                    columns,
                    list(_COLUMN_TYPES),
                    layer=f"{self._layer}_objects".removeprefix("gpkg"),  # the format keeps that prefix
                    driver="GPKG",
                    geometry_type="MultiPolygon",
                    promote_to_multi=True,
                    crs=self._info.crs if self._info.transform else None,
                    append=self._started,
                    dataset_options={"VERSION": "1.2"},  # GDAL before 3.7 warns of any later one
                )
            except (pyogrio.errors.DataSourceError, pyogrio.errors.DataLayerError) as error:
                raise OSError(f"Could not write a GeoPackage in {self._path.parent}: {error}") from error


def polygons_in(objects: Sequence[MeasuredObject], info: ImageInfo, simplify: float = 0) -> Polygons:
    polygons = np.array([one.polygon for one in objects], object)
    return simplified(polygons, info, simplify) if simplify else polygons


def _properties(one: MeasuredObject, classes: ObjectClasses) -> dict[str, Any]:
    return {
        "object": one.number,
        "class": one.class_name,
        "value": classes.table.values[classes.first_row(one.class_name)],
        "area": float(rounded(one.area)),
        "unit": one.unit,
        "area_px": one.area_px,
        "confidence": None if one.confidence is None else round(one.confidence, 4),
    }
