"""Reading GeoJSON, GeoPackage and Shapefile into layers of shapes with attributes."""

import json
import math
import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msnet.data.classes.class_files import clean_name
from msnet.data.formats.shapes import FAULTS, cause_of
from msnet.data.text import read_text
from msnet.errors import DataError

Attributes = dict[str, str | int]
QUPATH_CLASS = "classification"
# GDAL goes by a file's content, and some of its formats name other files or addresses.
_SIGNATURES = {".gpkg": b"SQLite format 3\0", ".shp": b"\0\0\x27\x0a"}


@dataclass(eq=False)
class VectorLayer:
    path: Path
    name: str
    shapes: NDArray[np.object_]  # shapely's; None where a feature has no geometry
    attributes: list[Attributes]  # each shape's texts and whole numbers, without the empty ones
    crs: str | None = None  # where the file states one
    is_qupath: bool = False

    def __str__(self) -> str:
        if self.name == self.path.stem:
            return str(self.path)
        return f"the layer {self.name} of {self.path}"


def read_layers(path: Path) -> list[VectorLayer]:
    import shapely

    try:
        layers = _read_any(path)
        for layer in layers:
            if not np.isfinite(shapely.get_coordinates(layer.shapes)).all():
                raise ValueError("one of its coordinates is not a number")
        return layers
    except DataError:
        raise
    except (*FAULTS, RuntimeError, shapely.errors.ShapelyError) as error:
        raise DataError(f"{path} cannot be read: {cause_of(error)}. Export it again.") from error


def _read_any(path: Path) -> list[VectorLayer]:
    if path.suffix.lower() in _SIGNATURES:
        return _read_with_gdal(path)
    return [_read_geojson(path)]


def _read_geojson(path: Path) -> VectorLayer:
    """A collection, one feature, or a list of features as QuPath's scripts write."""
    from shapely.geometry import shape

    content = json.loads(read_text(path))
    features, crs = content, None
    if isinstance(content, Mapping):
        features = content.get("features", [content])
        if content.get("crs"):
            crs = str(content["crs"]["properties"]["name"])
    shapes, attributes, is_qupath = [], [], False
    for number, feature in enumerate(features, start=1):
        properties = dict(feature.get("properties") or {})
        named = properties.get(QUPATH_CLASS)
        if isinstance(named, Mapping):
            properties[QUPATH_CLASS] = named.get("name") or ": ".join(named.get("names", ()))
        if isinstance(named, Mapping) or properties.keys() & {"objectType", "object_type", "isLocked"}:
            is_qupath = True
        geometry = feature if "coordinates" in feature else feature["geometry"]
        try:
            shapes.append(shape(geometry) if geometry else None)
        except FAULTS as error:
            raise ValueError(f"feature {number} has no proper geometry ({cause_of(error)})") from None
        attributes.append(_filled(properties))
    return VectorLayer(path, path.stem, np.array(shapes, object), attributes, crs, is_qupath)


def _read_with_gdal(path: Path) -> list[VectorLayer]:
    import shapely

    try:
        import pyogrio.raw
    except ImportError:
        raise DataError(f"{path} needs the geo extra: pip install pyogrio pyproj") from None
    signature = _SIGNATURES[path.suffix.lower()]
    with path.open("rb") as file:
        if file.read(len(signature)) != signature:
            raise ValueError(f"it is no {path.suffix} file")
    if path.suffix.lower() == ".shp":
        for suffix in (".shx", ".dbf"):
            if not path.with_suffix(suffix).exists() and not path.with_suffix(suffix.upper()).exists():
                raise DataError(f"{path} has no {suffix} file beside it. Copy all the Shapefile's files.")
    layers = []
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of heights, measures and newer versions, none of which matter here
        for name, kind in pyogrio.list_layers(path):
            if kind is None:  # a plain table, such as QGIS's styles
                continue
            meta, _, shapes, columns = pyogrio.raw.read(path, layer=name, force_2d=True)
            attributes: list[Attributes] = [{} for _ in shapes]
            for field, column in zip(meta["fields"], columns, strict=True):
                for row, value in zip(attributes, column.tolist(), strict=True):
                    row[field] = value
            attributes = list(map(_filled, attributes))
            crs = meta["crs"]
            if "undefined" in str(crs).casefold():
                crs = None
            shapes = shapely.from_wkb(shapes, on_invalid="fix")
            layers.append(VectorLayer(path, name, shapes, attributes, crs))
    return layers


def _filled(properties: Mapping[str, Any]) -> Attributes:
    """A column of whole numbers comes as floats once it has an empty cell, and often as text."""
    filled: Attributes = {}
    for name, value in properties.items():
        if isinstance(value, str):
            text = clean_name(value)
            if text:
                filled[name] = int(text) if text.isdecimal() and len(text) < 10 else text
        elif isinstance(value, int | float) and math.isfinite(value) and value == int(value):
            filled[name] = int(value)
    return filled
