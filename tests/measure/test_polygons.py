import json

import numpy as np
import pytest
import shapely
from shapely.geometry import shape

from msnet.errors import DataError
from msnet.images import ImageInfo
from msnet.measure import MeasureOptions, ObjectClasses, PolygonWriter
from msnet.measure.polygons import gis_files
from tests.measure.helpers import TABLE, discs, objects_in, random_mask


def write(path, mask, crs=None, transform=None, simplify=0):
    info = ImageInfo(*mask.shape, 3, "uint8", bool(crs), False, crs, transform)
    writer = PolygonWriter(path, ObjectClasses(TABLE, MeasureOptions()), info, "a.tif", simplify)
    for one in objects_in(mask, 9):
        writer.add(one)
    writer.close()
    return path


def read(path):
    features = json.loads(path.read_text())["features"]
    return [shape(feature["geometry"]) for feature in features], [
        feature["properties"] for feature in features
    ]


def drawn(polygons, values, x, y):
    mask = np.zeros(x.shape, int)
    for polygon, value in zip(polygons, values, strict=True):
        assert polygon.is_valid, shapely.is_valid_reason(polygon)
        mask += value * shapely.contains_xy(polygon, x, y)
    return mask


@pytest.mark.parametrize("seed", range(40))
def test_polygons_are_valid_and_give_the_mask_back(tmp_path, seed, monkeypatch):
    monkeypatch.setattr(gis_files, "_BATCH", 5)
    mask = random_mask(seed)
    polygons, properties = read(write(tmp_path / "a.geojson", mask))
    y, x = np.indices(mask.shape) + 0.5
    assert np.array_equal(drawn(polygons, [each["value"] for each in properties], x, y), mask.clip(0))
    for polygon, each in zip(polygons, properties, strict=True):
        assert polygon.area == each["area"]
        assert each["class"] == each["classification"]["name"] == TABLE.names[each["value"]]


@pytest.mark.parametrize("seed", [1, 2, 7, 11, 14])
def test_simplified_neighbours_leave_no_gap(tmp_path, seed):
    mask = random_mask(seed, 70).clip(1)
    exact = read(write(tmp_path / "a.geojson", mask))[0]
    simple = read(write(tmp_path / "b.geojson", mask, simplify=2))[0]
    assert shapely.is_valid(simple).all()
    assert shapely.get_num_coordinates(simple).sum() < 0.8 * shapely.get_num_coordinates(exact).sum()
    union = shapely.union_all(simple)
    assert union.area == pytest.approx(shapely.area(simple).sum())
    assert union.equals(shapely.box(0, 0, *mask.shape[::-1]))


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32633", (0.5, 0, 400_000, 0, -0.5, 5e6)),
        ("EPSG:32633", (0.4, 0.3, 400_000, -0.3, 0.4, 5e6)),
        ("EPSG:4326", (1e-4, 0, 10, 0, -1e-4, 60)),
        ("EPSG:4326", (0.1, 0, 179.03, 0, -0.1, 10)),
        ("EPSG:32760", (100, 0, 818_000, 0, -100, 8_120_000)),  # across the antimeridian, in Fiji
    ],
)
def test_geojson_of_a_map_follows_rfc_7946(tmp_path, crs, transform):
    pyproj = pytest.importorskip("pyproj")
    mask = np.pad(random_mask(2), 2, constant_values=1)
    path = write(tmp_path / "a.geojson", mask, crs, transform)
    assert "crs" not in json.loads(path.read_text())
    polygons, properties = read(path)
    a, b, c, d, e, f = transform
    y, x = np.indices(mask.shape) + 0.5
    east, north = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(
        a * x + b * y + c, d * x + e * y + f
    )
    values = [each["value"] for each in properties]
    assert np.array_equal(drawn(polygons, values, (east + 180) % 360 - 180, north), mask.clip(0))
    for part in shapely.get_parts(polygons):
        assert part.exterior.is_ccw and not any(hole.is_ccw for hole in part.interiors)
        assert -180 <= part.bounds[0] < part.bounds[2] <= min(180, part.bounds[0] + 10)


def test_a_map_of_a_pole_is_sent_to_geopackage(tmp_path):
    pytest.importorskip("pyproj")
    with pytest.raises(DataError, match="--polygon-format gpkg"):
        write(tmp_path / "a.geojson", discs((20, 20), (10, 10, 5)), "EPSG:3031", (10, 0, -100, 0, -10, 100))


@pytest.mark.parametrize("mask", [random_mask(1), np.zeros((4, 4), np.int16)])
def test_a_geopackage_is_in_the_rasters_own_crs(tmp_path, mask, monkeypatch):
    pyogrio = pytest.importorskip("pyogrio")
    monkeypatch.setattr(gis_files, "_BATCH", 50)
    path = write(tmp_path / "a.gpkg", mask, "EPSG:32633", (2, 0, 400_000, 0, -2, 5e6))
    meta, _, polygons, columns = pyogrio.raw.read(path)
    values = columns[list(meta["fields"]).index("value")]
    y, x = np.indices(mask.shape) + 0.5
    assert meta["crs"] == "EPSG:32633"
    assert np.array_equal(
        drawn(shapely.from_wkb(polygons), values, 400_000 + 2 * x, 5e6 - 2 * y), mask.clip(0)
    )
