import json

import numpy as np
import pytest
import shapely
from shapely.geometry import mapping

from msnet.data import read_labels
from msnet.data.formats.vector.vector_source import VectorLabels
from msnet.images import Window
from tests.data.builders import look, photo, save

rasterio = pytest.importorskip("rasterio")
pyogrio = pytest.importorskip("pyogrio")
pyproj = pytest.importorskip("pyproj")

SIDE, EAST, NORTH = 64, 400_000, 5_000_000
POND = shapely.box(4, 4, 30, 30).difference(shapely.box(10, 10, 20, 20))
HOUSE = shapely.Polygon([(40.2, 35.1), (61.3, 41.7), (55.4, 61.2), (35.61, 55.83)])


def raster(path, number=0):
    """The nth of a row of tiles, with pixels of 2 m."""
    path.parent.mkdir(parents=True, exist_ok=True)
    transform = rasterio.Affine(2, 0, EAST + 2 * SIDE * number, 0, -2, NORTH)
    with rasterio.open(path, "w", "GTiff", SIDE, SIDE, 3, "EPSG:32633", transform, "uint8") as file:
        file.write(photo(number, (SIDE, SIDE)).transpose(2, 0, 1))


def on_tile(shape, number=0):
    return shapely.transform(shape, lambda points: points * (2, -2) + (EAST + 2 * SIDE * number, NORTH))


def layer(path, shapes, crs="EPSG:32633", name=None, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    convert = pyproj.Transformer.from_crs(32633, crs, always_xy=True).transform
    shapes = shapely.to_wkb(shapely.transform(shapes, convert, interleaved=False))
    cells = [np.array(cells, object if isinstance(cells[0], str) else None) for cells in columns.values()]
    pyogrio.raw.write(str(path), shapes, cells, list(columns), layer=name, crs=crs, geometry_type="Polygon")


def tiles(root, count=2):
    for number in range(count):
        raster(root / f"images/tile_{number}.tif", number)
    return [on_tile(shape, number) for number in range(count) for shape in (POND, HOUSE)]


def inside(shape):
    y, x = np.indices((SIDE, SIDE)) + 0.5
    return shapely.contains_xy(shape, x, y)


def names_of(dataset):
    """Each image's pixels as class names."""
    assert not [problem.message for problem in dataset.problems if problem.fatal]
    names = np.array([*dataset.classes.names, "ignored"])
    return [names[read_labels(sample, dataset.classes)] for sample in dataset.split("all")]


def expected(rest="background", water="water", house="house"):
    return np.where(inside(POND), water, np.where(inside(HOUSE), house, rest))


def refusal(dataset):
    return " ".join(problem.message for problem in dataset.problems if problem.fatal)


@pytest.mark.parametrize("seed", range(10))
def test_shapes_are_drawn_as_gdal_draws_them_in_any_window(seed):
    from rasterio.features import rasterize

    random = np.random.default_rng(seed)
    blobs = shapely.buffer(shapely.multipoints(random.uniform(-10, 74, (3, 9, 2))), random.uniform(5, 14, 3))
    source = VectorLabels.of(None, [1, 2, 3], blobs)
    window = Window(*random.integers(1, 30, 4).tolist())
    whole, part = source.read((SIDE, SIDE), [None, window], 1)
    assert np.array_equal(whole.codes, rasterize(zip(blobs, [1, 2, 3], strict=True), (SIDE, SIDE)))
    assert np.array_equal(part.codes, whole.codes[window.slices])


@pytest.mark.parametrize(
    ("name", "crs"),
    [
        ("a.geojson", "EPSG:4326"),
        ("a.geojson", "EPSG:32633"),
        ("a.gpkg", "EPSG:3857"),
        ("a.shp", "EPSG:3035"),
    ],
)
def test_one_file_for_many_rasters_in_any_crs(tmp_path, name, crs):
    layer(tmp_path / name, tiles(tmp_path), crs, id=[1, 2, 3, 4], landcover=["water", "house"] * 2)
    dataset = look(tmp_path)
    assert np.array_equal(names_of(dataset), [expected()] * 2)
    assert not dataset.unused


def test_a_file_for_each_raster_even_of_the_same_place(tmp_path):
    for year, shapes in (("2020", [POND]), ("2024", [POND, HOUSE])):
        raster(tmp_path / f"images/{year}.tif")
        features = []
        for shape, name in zip(shapes, ["water", "house"], strict=False):
            features.append(
                {"type": "Feature", "properties": {"class": name}, "geometry": mapping(on_tile(shape))}
            )
        save(tmp_path / f"labels/{year}.geojson", {"type": "FeatureCollection", "features": features})
    with rasterio.open(tmp_path / "images/2024.tif", "r+") as file:
        file.write(photo("later", (SIDE, SIDE)).transpose(2, 0, 1))
    assert np.array_equal(names_of(look(tmp_path)), [expected(house="background"), expected()])


def test_layers_without_a_class_column_are_classes(tmp_path):
    shapes = tiles(tmp_path)
    layer(tmp_path / "map.gpkg", shapes[::2], name="water", id=[1, 2])
    layer(tmp_path / "map.gpkg", shapes[1::2], name="house", id=[1, 2])
    assert np.array_equal(names_of(look(tmp_path)), [expected()] * 2)


def test_class_numbers_stay_the_label_values(tmp_path):
    shapes = tiles(tmp_path)
    layer(tmp_path / "a.gpkg", shapes, class_id=[80, 50] * 2)
    assert look(tmp_path).classes.values == [0, 50, 80]
    save(tmp_path / "classes.csv", "value,name\n0,background\n50,house\n80,water\n")
    assert np.array_equal(names_of(look(tmp_path)), [expected()] * 2)
    (tmp_path / "classes.csv").unlink()
    layer(tmp_path / "a.gpkg", shapes, class_id=[80, 50] * 2, class_name=["water", "house"] * 2)
    table = look(tmp_path).classes
    assert (table.names, table.values) == (["background", "house", "water"], [0, 50, 80])


def test_several_possible_class_columns_are_named(tmp_path):
    layer(tmp_path / "a.shp", tiles(tmp_path), kind=["water", "house"] * 2, owner=["Ana", "Ana", "Bo", "Bo"])
    assert "kind (water, house); owner (Ana, Bo). Give --class-attribute" in refusal(look(tmp_path))
    assert np.array_equal(names_of(look(tmp_path, class_attribute="Kind")), [expected()] * 2)


def test_the_shapes_own_names_are_not_taken_for_classes(tmp_path):
    layer(tmp_path / "houses.shp", tiles(tmp_path), name="houses", title=["Elm", "Oak", "Ash", "Yew"])
    assert "--class-attribute none" in refusal(look(tmp_path))
    assert look(tmp_path, class_attribute="none").classes.names == ["background", "houses"]


def test_labels_on_part_of_a_scene_do_not_make_the_rest_background(tmp_path):
    raster(tmp_path / "scene.tif")
    water, house = shapely.box(0, 0, 20, 30), shapely.box(0, 30, 20, 64)
    layer(tmp_path / "cover.gpkg", [on_tile(water), on_tile(house)], label=["water", "house"])
    assert "--undrawn ignore" in refusal(look(tmp_path))
    [names] = names_of(look(tmp_path, undrawn="ignore"))
    assert np.array_equal(names == "ignored", ~inside(water | house))
    layer(tmp_path / "aoi.gpkg", [on_tile(shapely.box(0, 0, 30, 64))], id=[1])
    [names] = names_of(look(tmp_path))
    assert set(names[:, 20:30].ravel()) == {"background"} and set(names[:, 30:].ravel()) == {"ignored"}


def test_labels_from_wall_to_wall_have_no_background(tmp_path):
    raster(tmp_path / "scene.tif")
    shapes = [on_tile(shapely.box(0, 0, 20, 64)), on_tile(shapely.box(20, 0, 64, 64))]
    layer(tmp_path / "cover.gpkg", shapes, label=["water", "land"])
    assert look(tmp_path).classes.names == ["land", "water"]


def test_shapes_off_every_raster_are_reported_with_both_places(tmp_path):
    shapes = tiles(tmp_path)
    layer(tmp_path / "a.gpkg", [*shapes, on_tile(POND, 10)], label=["water", "house"] * 2 + ["water"])
    [problem] = [problem for problem in look(tmp_path).problems if problem.kind == "shapes off the images"]
    assert not problem.fatal and "1 of the 5" in problem.message
    assert "x 401288 to 401340" in problem.message and "x 400000 to 400128" in problem.message
    layer(tmp_path / "a.gpkg", [on_tile(POND, 10)], label=["water"])
    assert "x 401288 to 401340" in refusal(look(tmp_path))


def test_two_versions_of_the_labels_are_refused(tmp_path):
    shapes = tiles(tmp_path)
    layer(tmp_path / "first.gpkg", shapes, label=["water", "house"] * 2)
    layer(tmp_path / "second.gpkg", shapely.buffer(shapes, 3), label=["water", "house"] * 2)
    assert "two versions" in refusal(look(tmp_path))
    assert np.array_equal(names_of(look(tmp_path, masks="first.gpkg")), [expected()] * 2)


@pytest.mark.parametrize("as_list", [False, True])
def test_qupaths_geojson_is_in_pixels(tmp_path, as_list):
    features = []
    for shape, name in ((HOUSE, "Tumor"), (POND, "Stroma"), (shapely.box(0, 60, 4, 64), "Ignore*")):
        properties = {"objectType": "annotation", "name": "mine", "classification": {"name": name}}
        features.append({"type": "Feature", "geometry": mapping(shape), "properties": properties})
    for number in range(2):
        save(tmp_path / f"slide {number}.png", photo(number, (SIDE, SIDE)))
        save(tmp_path / f"slide {number}.geojson", features if as_list else {"features": features})
    names = expected(water="Stroma", house="Tumor")
    names[60:, :4] = "ignored"
    assert np.array_equal(names_of(look(tmp_path)), [names] * 2)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.geojson", '{"features": [', "cannot be read"),
        (
            "a.geojson",
            json.dumps([{"geometry": {"type": "Polygon", "coordinates": [[[0, 0]]]}}]),
            "feature 1",
        ),
        ("a.gpkg", "not a database", "no .gpkg file"),
        ("a.shp", "\0\0\x27\x0a", "no .shx file"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, name, content, cause):
    tiles(tmp_path)
    save(tmp_path / name, content)
    assert cause in refusal(look(tmp_path))
