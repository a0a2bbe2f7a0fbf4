"""`predict --objects`, `--polygons` and `--areas`, and the same from Python."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import msnet
from msnet.inference import inputs, measuring, planning
from tests.data.builders import photo
from tests.inference.test_predict_command import CLASSES, listing, predict, save, watch
from tests.toys import toy_run

NAMES = {0: "'=1+1", 255: "road", 9: "sky"}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return toy_run(tmp_path_factory.mktemp("run"), classes=CLASSES, scaling="tile")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def table(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def objects_of(mask):
    """Each object's class and pixels, in the order of the table."""
    found = []
    for value, name in NAMES.items():
        numbers, count = ndimage.label(mask == value, np.ones((3, 3)))
        found += [(name, numbers == number) for number in range(1, count + 1)]
    return sorted(found, key=lambda pair: np.flatnonzero(pair[1])[-1])


def test_the_table_the_polygons_and_python_describe_the_written_mask(run, tmp_path):
    Path("in").mkdir()
    Image.fromarray(photo(0, (150, 200))).save("in/=a.png")
    options = "--pixel-size", "0.5um", "--min-area", "3um2", "--polygons", "--areas", "areas.csv"
    assert predict(run, "in/=a.png", "--out", "out", "--objects", "objects.csv", *options) == 0
    mask, pixels = np.array(Image.open("out/=a.png")), np.array(Image.open("in/=a.png"))
    prediction, rows = msnet.load(run).predict(pixels), table("objects.csv")
    assert len(rows) > 3 and (mask != prediction.labels).any()
    for row, (name, where) in zip(rows, objects_of(mask), strict=True):
        assert (row["image"], row["class"], row["unit"]) == ("in/=a.png", name, "um2")
        assert int(row["area_px"]) == 4 * float(row["area"]) == where.sum() >= 12
        assert float(row["mean_band_2"]) == pytest.approx(pixels[where][:, 1].mean(), rel=1e-5)
        assert float(row["confidence"]) == pytest.approx(prediction.confidence[where].mean(), abs=1e-3)
    [areas] = table("areas.csv")
    assert int(areas["road"]) == 4 * float(areas["road area"]) == (mask == 255).sum()
    assert float(areas["road share"]) == pytest.approx((mask == 255).mean(), abs=1e-6)
    assert int(areas["road count"]) == sum(row["class"] == "road" for row in rows)
    found = prediction.objects(pixel_size="0.5um", min_area=12)
    assert [one.area for one in found] == [float(row["area"]) for row in rows]
    assert prediction.polygons(pixel_size="0.5um", min_area=12) == json.loads(
        Path("out/=a.geojson").read_text()
    )


def test_skipped_images_keep_their_rows(run, tmp_path, monkeypatch):
    save(tmp_path, "in/a.jpg", "in/b.jpg")
    Image.open("in/b.jpg").convert("L").save("in/b.jpg")
    assert predict(run, "in", "--out", "fresh", "--objects", "fresh.csv", "--areas", "fresh-areas.csv") == 0
    assert {row["mean_band_3"] for row in table("fresh.csv") if row["image"] == "in/b.jpg"} == {""}
    predict(run, "in/a.jpg", "--out", "out", "--objects", "objects.csv")
    predict(run, "in/b.jpg", "--out", "out")
    seen = watch(monkeypatch, stop_at=[])
    assert predict(run, "in", "--out", "out", "--areas", "areas.csv") == 0 and not seen
    assert table("areas.csv") == table("fresh-areas.csv")
    assert predict(run, "in", "--out", "out", "--objects", "objects.csv") == 0 and seen == ["b"]
    assert table("objects.csv") == table("fresh.csv")


@pytest.mark.parametrize("in_colour", [False, True])
def test_a_corrected_mask_is_measured_as_it_now_is(run, tmp_path, capsys, in_colour):
    save(tmp_path, "a.jpg")
    command = run, "a.jpg", "--out", "out", "--objects", "objects.csv", "--areas", "areas.csv", "--polygons"
    assert predict(*command) == 0
    rows = np.ones((48, 64), int)
    rows[5:10, 5:15] = 2
    corrected = (CLASSES.colours if in_colour else np.array(CLASSES.values, np.uint8))[rows]
    Image.fromarray(corrected).save("out/a.png")
    assert predict(*command) == 0
    assert [(row["class"], row["area"]) for row in table("objects.csv")] == [("sky", "50"), ("road", "3022")]
    assert [(row["sky"], row["sky count"]) for row in table("areas.csv")] == [("50", "1")]
    assert json.loads(Path("out/a.geojson").read_text())["features"][0]["properties"]["area"] == 50
    corrected[0, 0] = 77
    Image.fromarray(corrected).save("out/a.png")
    assert predict(*command) == 1 and "which is no class" in capsys.readouterr().err


def test_polygons_follow_the_rule_for_files(run, tmp_path, capsys):
    save(tmp_path, "in/a.jpg", "in/a.tif", "in/b.jpg")
    assert predict(run, "in", "--out", "out", "--polygons") == 0
    assert [name for name in listing(tmp_path / "out") if "geo" in name] == [
        *("a.png.geojson", "a.tif.geojson", "b.geojson")
    ]
    assert predict(run, "in", "--out", "out", "--min-area", 9) == 0  # they would describe the old masks
    assert listing(tmp_path / "out") == ["a.png", "a.tif", "b.png"]
    Path("out/b.geojson").write_text("mine")
    assert predict(run, "in", "--out", "out", "--polygons") == 1
    assert Path("out/b.geojson").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--pixel-size", "0.25"), "with its unit"),
        (("--together", "road+sea"), "which is no class"),
        (("--objects", "a.xlsx"), ".csv"),
        (("--objects", "a.csv", "--areas", "a.csv"), "two tables"),
        (("--min-area", "4m2"), "--pixel-size"),
    ],
)
def test_bad_options_write_no_mask(run, tmp_path, capsys, options, cause):
    save(tmp_path, "a.jpg")
    assert predict(run, "a.jpg", "--out", "out", *options) == 1 and cause in capsys.readouterr().err
    assert listing(tmp_path) == ["a.jpg"]


def test_a_mosaic_in_pieces_gives_what_one_pass_gives(run, monkeypatch):
    rasterio = pytest.importorskip("rasterio")
    pixels = photo(1, (300, 290)).clip(1)
    pixels[:40, :70] = 0
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(2, 0, 400_000, 0, -2, 5e6), "nodata": 0}
    with rasterio.open("a.tif", "w", "GTiff", 290, 300, 3, dtype="uint8", **place) as file:
        file.write(pixels.transpose(2, 0, 1))
    options = "--min-area", 30, "--polygons", "--overlay"
    assert predict(run, "a.tif", "--out", "exact", "--objects", "exact.csv", *options) == 0
    monkeypatch.setattr(measuring, "_EXACT_PIXELS", 1)
    assert predict(run, "a.tif", "--out", "whole", "--objects", "whole.csv", *options) == 0
    monkeypatch.setattr(planning, "_ONE_PIECE_PIXELS", 1)
    monkeypatch.setattr(planning, "_PIECE_SIDE", 256)
    monkeypatch.setattr(inputs, "_HELD_PIXELS", 1)
    assert predict(run, "a.tif", "--out", "pieces", "--objects", "pieces.csv", *options) == 0
    rows = table("pieces.csv")
    assert rows == table("whole.csv") and rows[0]["unit"] == "m2" and len(rows) > 3
    assert Path("pieces/a.geojson").read_text() == Path("whole/a.geojson").read_text()
    assert sum(float(row["area"]) for row in rows) == 4 * (300 * 290 - 40 * 70)
    for row, exact in zip(rows, table("exact.csv"), strict=True):
        assert float(row["confidence"]) == pytest.approx(float(exact["confidence"]), abs=0.05)
    streamed = msnet.load(run).objects("a.tif", min_area=30)
    assert [one.area_px for one in streamed] == [int(row["area_px"]) for row in rows]
    with rasterio.open("pieces/a.tif") as mask:
        assert mask.tags(1) == {"CLASS_0": "=1+1", "CLASS_255": "road", "CLASS_9": "sky"}
