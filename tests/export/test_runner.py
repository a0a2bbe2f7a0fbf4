import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image

import msnet
from msnet.cli import main
from msnet.export import onnx_backend, runner, write_runner
from msnet.export.runner import Runner
from msnet.inference import planning

ALONE = """
import runpy, sys
sys.modules.update(dict.fromkeys({}))  # None there makes an import fail
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def run_alone(folder, *arguments, without=("rasterio", "scipy", "shapely", "av", "cv2")):
    """Run a script where torch and this project cannot be imported."""
    code = ALONE.format(["torch", "msnet", "onnx", "rich", "pydantic", "numba", *without])
    done = subprocess.run([sys.executable, "-c", code, *map(str, arguments)], cwd=folder, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode(errors="replace")


def predicted(toy, image, scaling=None):
    return msnet.load(toy.run, precision="fp32", scaling=scaling).predict(image).labels


def save_turned(pixels, path):
    """A file that viewers show as `pixels`, stored on its side."""
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(pixels)).save(path, exif=exif)


@pytest.mark.parametrize("size", [(1, 1), (80, 80), (81, 80), (5, 200), (151, 33), (230, 700)])
def test_tiled_labels_equal_predict(size, tiled, blobs, monkeypatch):
    monkeypatch.setattr(planning, "_ONE_PIECE_PIXELS", 1)
    monkeypatch.setattr(planning, "_PIECE_SIDE", 256)  # the widest image goes in three pieces
    image = blobs(tiled.config, *size)
    labels, expected = Runner(tiled.file).predict(image), predicted(tiled, image)
    assert labels.dtype == expected.dtype
    assert np.mean(labels == expected) >= 0.999


@pytest.mark.parametrize("kind", ["fitted", "paper"])
def test_a_huge_fitted_image_is_never_run_at_its_own_size(kind, request, blobs, monkeypatch):
    toy = request.getfixturevalue(kind)
    monkeypatch.setattr(onnx_backend, "_VALUES_AT_ONCE", 100_000)
    image, model = blobs(toy.config, 40, 60).repeat(7, 0).repeat(7, 1), Runner(toy.file, scaling="fit")
    shapes, run = [], model.session.run
    monkeypatch.setattr(
        model.session, "run", lambda names, x: shapes.append(x["image"].shape) or run(names, x)
    )
    assert np.mean(model.predict(image) == predicted(toy, image, "fit")) >= 0.995
    assert shapes[-1][2] == toy.config.preprocessing.size  # any before it are the trial of both scales
    assert max(shape[2] for shape in shapes) < 1.5 * toy.config.preprocessing.size


@pytest.mark.parametrize(
    ("kind", "scaling", "size"),
    [("fitted", "tile", (150, 200)), ("fitted", "tile", (30, 40)), ("tiled", "fit", (120, 160))],
)
def test_scaling_overrides_the_files_rule_as_in_predict(kind, scaling, size, request, blobs):
    toy = request.getfixturevalue(kind)
    image = blobs(toy.config, *size)
    labels = Runner(toy.file, scaling=scaling).predict(image)
    same = np.mean(labels == predicted(toy, image, scaling))
    assert same > np.mean(labels == predicted(toy, image, toy.config.preprocessing.scaling))
    assert same > (0.999 if size == (150, 200) else 0.85)  # the others are padded or resized twice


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


def test_copied_runner_does_a_data_folder_as_predict_does(fitted, tmp_path):
    options = "--confidence", "--overlay", "--polygons", "--min-area", 20, "--areas"
    script = write_runner(tmp_path), fitted.file, fitted.data, "ours", "--objects", "ours.csv"
    run_alone(tmp_path, *script, *options, "ours/areas.csv", without=("rasterio", "skimage", "pyproj"))
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    arguments = (
        fitted.run,
        fitted.data,
        "--out",
        theirs,
        "--precision",
        "fp32",
        *options,
        theirs / "areas.csv",
    )
    main(["predict", *map(str, arguments), "--objects", str(tmp_path / "theirs.csv")])
    rows = [(tmp_path / name).read_text("utf-8-sig").splitlines() for name in ("ours.csv", "theirs.csv")]
    assert len(rows[0]) > 10 and [row.split(",")[:4] for row in rows[0]] == [
        row.split(",")[:4] for row in rows[1]
    ]
    names = [{path.relative_to(root) for path in root.rglob("[!.]*.*")} for root in (ours, theirs)]
    assert names[0] == names[1] and len(names[0]) == 5 * 10 + 1
    for name in names[0]:
        if name.suffix == ".png":
            first, second = (np.array(Image.open(root / name), int) for root in (ours, theirs))
            assert np.mean(np.abs(first - second) <= ("confidence" in name.stem)) >= 0.999


def test_copied_class_runs_a_file_of_the_first_release(tiled, blobs, tmp_path):
    model = onnx.load(tiled.file)
    stored = {each.key: json.loads(each.value) for each in model.metadata_props}
    fields = ["bands", "dtype", "low", "high", "mean", "std", "scaling", "size", "span"]
    stored["preprocessing"] = {name: stored["preprocessing"][name] for name in fields}
    first = {key: json.dumps(stored[key]) for key in ("classes", "max_side", "preprocessing")}
    onnx.helper.set_model_props(model, first)
    onnx.save(model, tmp_path / "model.onnx")
    image = blobs(tiled.config, 100, 190)
    np.save(tmp_path / "image.npy", image)
    write_runner(tmp_path)
    (tmp_path / "use.py").write_text(
        "import numpy as np; from msnet_runner import Runner\n"
        "np.save('labels.npy', Runner('model.onnx').predict(np.load('image.npy')))"
    )
    run_alone(tmp_path, "use.py")
    assert np.mean(np.load(tmp_path / "labels.npy") == predicted(tiled, image)) >= 0.999


def test_named_masks_of_two_models_may_lie_side_by_side(fitted, tmp_path):
    model = onnx.load(fitted.file)
    model.doc_string = "another file"
    onnx.save(model, tmp_path / "other.onnx")
    photo = fitted.data / "images/val/val000.png"
    for file, mask in ((fitted.file, "a.png"), (tmp_path / "other.onnx", "b.png"), (fitted.file, "a.png")):
        runner.main([str(file), str(photo), str(tmp_path / mask)])
    assert sorted(path.name for path in tmp_path.glob("*.png")) == ["a.png", "b.png"]
    with pytest.raises(SystemExit, match="was made from"):
        runner.main([str(fitted.file), str(photo.with_name("val001.png")), str(tmp_path / "a.png")])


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


def test_a_map_is_refused_without_rasterio(fitted, tmp_path):
    Image.new("RGB", (9, 9)).save(tmp_path / "map.tif", tiffinfo={33550: (2.0, 2.0, 0.0)})
    with pytest.raises(AssertionError, match=r"Error: .*pip install rasterio"):
        run_alone(tmp_path, write_runner(tmp_path), fitted.file, "map.tif", "mask.tif")


def test_bad_input_is_explained_and_nothing_is_replaced(fitted, tmp_path):
    deep, photo = tmp_path / "deep.png", shutil.copy(fitted.data / "images/val/val000.png", tmp_path)
    Image.fromarray(np.full((9, 9), 3000, np.uint16)).save(deep)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    for arguments, message in (
        ((fitted.file, deep, tmp_path / "mask.png"), "learnt from uint8"),
        ((fitted.file, photo, deep), "no record of writing it"),
        ((fitted.file, photo, photo), "is an input"),
        ((fitted.file, photo, tmp_path / "mask.jpg"), ".png or .tif"),
        ((fitted.file, fitted.file, tmp_path / "mask.png"), "cannot be read"),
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


def test_copied_runner_does_a_video(fitted, tmp_path):
    from tests.inference.video.clips import pan, write_clip

    clip = write_clip(tmp_path / "clip.mp4", pan(3))
    options = "--overlay", "--objects", "objects.csv", "--key-every", 1
    run_alone(tmp_path, write_runner(tmp_path), fitted.file, clip, "out", *options, without=())
    for frame in msnet.load(fitted.run, precision="fp32").video(clip, key_every=1):
        mask = np.array(Image.open(tmp_path / f"out/clip/{frame.number:06d}.png"))
        assert np.mean(mask == frame.labels) >= 0.999
    assert (tmp_path / "out/clip_overlay.mp4").exists()
    assert "clip.mp4,2,0.08,1," in (tmp_path / "objects.csv").read_text()
