import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import msnet
from msnet.cli import main
from msnet.export import runner, write_runner
from msnet.export.runner import Runner
from msnet.inference import planning

ALONE = """
import runpy, sys
sys.modules.update(dict.fromkeys({}))  # None there makes an import fail
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def run_alone(folder, *arguments, without=("rasterio",)):
    """Run a script where torch and this project cannot be imported."""
    code = ALONE.format(["torch", "msnet", "onnx", "scipy", *without])
    done = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode(errors="replace")


def predicted(toy, image):
    return msnet.load(toy.run, precision="fp32").predict(image).labels


def save_turned(pixels, path):
    """A file that viewers show as `pixels`, stored on its side."""
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(pixels)).save(path, exif=exif)


@given(st.integers(1, 3000), st.integers(1, 600))
@settings(derandomize=True, deadline=None, max_examples=60)
def test_tiles_are_those_of_predict(length, span):
    for ours, theirs in zip(runner.tiles_along(length, span), planning.tiles_along(length, span).items(), strict=True):
        assert ours[0] == theirs[0]
        np.testing.assert_array_equal(ours[1], theirs[1])


@pytest.mark.parametrize("size", [(1, 1), (80, 80), (81, 80), (5, 200), (151, 33), (230, 700)])
def test_tiled_labels_equal_predict(size, tiled, blobs, monkeypatch):
    monkeypatch.setattr(runner, "VALUES_AT_ONCE", 1)  # the widest image goes in three lanes
    image = blobs(tiled.config, *size)
    labels, expected = Runner(tiled.file).predict(image), predicted(tiled, image)
    assert labels.dtype == expected.dtype
    assert np.mean(labels == expected) >= 0.999


@pytest.mark.parametrize("kind", ["fitted", "paper"])
def test_a_huge_fitted_image_is_never_run_at_its_own_size(kind, request, blobs, monkeypatch):
    toy = request.getfixturevalue(kind)
    monkeypatch.setattr(runner, "VALUES_AT_ONCE", 100_000)
    image, model = blobs(toy.config, 40, 60).repeat(7, 0).repeat(7, 1), Runner(toy.file)
    shapes, run = [], model.session.run
    monkeypatch.setattr(
        model.session, "run", lambda names, x: shapes.append(x["image"].shape) or run(names, x)
    )
    assert np.mean(model.predict(image) == predicted(toy, image)) >= 0.995
    assert [shape[2] for shape in shapes] == [toy.config.preprocessing.size]


def test_grey_and_colour_convert_as_in_predict(fitted, paper, blobs):
    for toy, image in (
        (fitted, blobs(fitted.config, 40, 50)[..., 0]),
        (paper, np.dstack([blobs(paper.config, 40, 50, seed) for seed in range(3)])),
    ):
        assert np.mean(Runner(toy.file).predict(image) == predicted(toy, image)) >= 0.999


@pytest.mark.parametrize("name", ["photo.jpg", "photo.png", "photo.tif"])
def test_copied_runner_writes_predicts_mask_without_torch(name, fitted, blobs, tmp_path):
    save_turned(blobs(fitted.config, 90, 140), tmp_path / name)
    without = () if name.endswith("tif") else ("rasterio",)
    run_alone(tmp_path, write_runner(tmp_path), fitted.file, name, "mask.png", without=without)
    with Image.open(tmp_path / "mask.png") as mask:
        assert np.mean(np.asarray(mask) == predicted(fitted, tmp_path / name)) >= 0.999
        assert mask.getpalette()[21:24] == fitted.config.classes.colours[1].tolist()


def test_geotiff_keeps_its_place_and_its_no_data_without_torch(tiled, blobs, tmp_path):
    rasterio = pytest.importorskip("rasterio")
    image = blobs(tiled.config, 170, 260)
    image[:30, :50] = 0
    place = {"crs": "EPSG:32640", "transform": rasterio.Affine(2, 0, 1000, 0, -2, 9000)}
    shape = {"height": 170, "width": 260, "count": 5, "dtype": "uint16"}
    with rasterio.open(tmp_path / "map.tif", "w", nodata=0, **shape, **place) as file:
        file.write(image.transpose(2, 0, 1))
    run_alone(tmp_path, write_runner(tmp_path), tiled.file, "map.tif", "mask.tif", without=())
    main(
        [
            "predict",
            str(tiled.run),
            str(tmp_path / "map.tif"),
            "--out",
            str(tmp_path / "out"),
            "--precision",
            "fp32",
        ]
    )
    with rasterio.open(tmp_path / "mask.tif") as ours, rasterio.open(tmp_path / "out/map.tif") as theirs:
        assert (ours.crs, ours.transform, ours.nodata) == (place["crs"], place["transform"], theirs.nodata)
        assert np.mean(ours.read() == theirs.read()) >= 0.999
        assert (ours.read(1)[:30, :50] == ours.nodata).all()


def test_a_map_is_refused_without_rasterio(fitted, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rasterio", None)
    Image.new("RGB", (9, 9)).save(tmp_path / "map.tif", tiffinfo={33550: (2.0, 2.0, 0.0)})
    with pytest.raises(ValueError, match="pip install rasterio"):
        runner.segment_file(Runner(fitted.file), tmp_path / "map.tif", tmp_path / "mask.tif")


def test_bad_input_is_explained_and_nothing_is_replaced(fitted, tmp_path):
    deep, photo = tmp_path / "deep.png", shutil.copy(fitted.data / "images/val/val000.png", tmp_path)
    Image.fromarray(np.full((9, 9), 3000, np.uint16)).save(deep)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for arguments, message in (
        ((fitted.file, deep, tmp_path / "mask.png"), "learnt from 3 of uint8"),
        ((fitted.file, photo, photo), "exists"),
        ((fitted.file, photo, tmp_path / "mask.jpg"), ".png or .tif"),
        ((fitted.file, fitted.file, tmp_path / "mask.png"), "cannot identify"),
        ((photo, photo, tmp_path / "mask.png"), "cannot be loaded"),
    ):
        with pytest.raises(SystemExit, match=message):
            runner.main(list(map(str, arguments)))
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before


def test_the_ten_lines_in_the_docs(fitted, tmp_path):
    page = (Path(__file__).parents[2] / "docs/export.md").read_text(encoding="utf-8")
    code = re.search(r"```python\n(.*?)```", page, re.S)[1]
    assert len([line for line in code.splitlines() if line]) <= 10
    (tmp_path / "use.py").write_text(code, encoding="utf-8")
    shutil.copy(fitted.file, tmp_path / "model.onnx")
    save_turned(np.asarray(Image.open(fitted.data / "images/val/val000.png")), tmp_path / "photo.jpg")
    printed = run_alone(tmp_path, "use.py")
    assert (
        np.mean(np.asarray(Image.open(tmp_path / "mask.png")) == predicted(fitted, tmp_path / "photo.jpg"))
        >= 0.999
    )
    assert "floor" in printed
    assert "blue" in printed
