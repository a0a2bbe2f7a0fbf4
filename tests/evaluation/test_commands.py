import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import jaccard_score

from msnet import store
from msnet.classes import ClassTable
from msnet.cli import main
from msnet.data import open_dataset
from tests.toys import toy_run, write_scenes

VALUES = (0, 7, 30)
FIGURES = ("miou", "pixel_accuracy", "class_accuracy", "boundary_iou", "images", "intervals")


@pytest.fixture
def msnet(capsys):
    """Runs a command, and gives its JSON, its text, or with `fails` its error."""

    def run(*arguments, fails=False):
        capsys.readouterr()
        if fails:
            with pytest.raises(SystemExit, match="1"):
                main([str(each) for each in arguments])
            return capsys.readouterr().err
        main([str(each) for each in arguments])
        text = capsys.readouterr().out
        return json.loads(text) if "--json" in arguments else text

    return run


@pytest.fixture
def run(tmp_path):
    return toy_run(tmp_path / "run", classes=ClassTable.from_names(["[red]sky", ":cat:", "c\x1b[2J"], VALUES))


@pytest.fixture
def data(tmp_path):
    return write_scenes(tmp_path / "data", {"train": 2, "val": 5, "test": 3}, values=VALUES)


def figures(result):
    return [result[key] for key in FIGURES]


@pytest.mark.parametrize("given", [".", "images", "images/val", ".."])
def test_scoring_the_written_masks_gives_the_figure_of_evaluate(msnet, run, data, tmp_path_factory, given):
    out = tmp_path_factory.mktemp("out")
    msnet("predict", run, data / given, "--out", out, "--overlay", "--confidence")
    expected = msnet("evaluate", run, data, "--json")
    assert 0 < expected["miou"] < 1
    assert [row["value"] for row in expected["classes"]] == list(VALUES)
    assert figures(msnet("score", out, data, "--json")) == figures(expected)

    # Where the labels were segmented too, those masks must not stand in for it.
    (mask,) = (path for path in out.rglob("val003.png") if "masks" not in path.parts)
    mask.unlink()
    assert "no mask for 1 of the 5 images to score: images/val/val003.png" in msnet(
        "score", out, data, fails=True
    )


def test_the_split_follows_from_the_masks(msnet, data):
    result = msnet("score", data / "masks/test", data, "--json")
    assert (result["miou"], result["images"]) == (1, 3)
    assert "test split" in result["protocol"]
    assert "no mask for 5 of the 5" in msnet("score", data / "masks/test", data, "--split", "val", fails=True)


def test_splits_that_repeat_names_need_a_choice(msnet, data):
    for path in list(data.rglob("*.png")):
        path.rename(path.with_stem(path.stem[-3:]))
    assert "--split" in msnet("score", data / "masks/test", data, fails=True)
    assert msnet("score", data / "masks/test", data, "--split", "test", "--json")["miou"] == 1
    assert msnet("score", data / "masks", data, "--json")["images"] == 5


def test_a_namesake_from_another_subfolder_is_never_used(msnet, tmp_path):
    for seed, tile in enumerate(("north", "south")):
        write_scenes(tmp_path / "data" / tile, {"": 2}, seed=seed)
        shutil.copytree(tmp_path / "data" / tile / "masks", tmp_path / "out" / tile)
    assert msnet("score", tmp_path / "out", tmp_path / "data", "--json")["miou"] == 1
    assert "no mask" in msnet("score", tmp_path / "out/north", tmp_path / "data", fails=True)


@pytest.mark.parametrize("name", ["{}.PNG", "{}_pred.png", "{}.png.png", "{}.bmp", "{}.tif"])
def test_other_tools_names(msnet, data, tmp_path, name):
    (tmp_path / "out").mkdir()
    for path in (data / "masks/val").iterdir():
        Image.open(path).save(tmp_path / "out" / name.format(path.stem.upper()))
    assert msnet("score", tmp_path / "out", data, "--json")["miou"] == 1


def test_the_run_supplies_the_held_out_images_and_the_classes(msnet, run, tmp_path):
    data = write_scenes(tmp_path / "data", {"": 4}, values=VALUES[:2])
    entries = [store.SeenImage(each.name, each.digest) for each in open_dataset(data).split("all")]
    store.write_split(run, "train", entries[:2])
    store.write_split(run, "val", entries[2:])
    msnet("predict", run, data / "images", "--out", tmp_path / "out")
    result = msnet("score", tmp_path / "out", data, "--run", run, "--json")
    assert (result["images"], len(result["classes"])) == (2, 3)
    assert figures(result) == figures(msnet("evaluate", run, data, "--json"))


def test_a_predicted_value_that_the_labels_lack_is_a_class_unless_it_means_ignore(msnet, data, tmp_path):
    out = shutil.copytree(data / "masks/val", tmp_path / "out")
    mask = np.array(Image.open(out / "val000.png"))
    mask[0, :3] = (99, 99, 255)
    Image.fromarray(mask).save(out / "val000.png")
    result = msnet("score", out, data, "--json")
    true, said = (
        np.ravel([Image.open(path) for path in sorted(each.iterdir())]) for each in (data / "masks/val", out)
    )
    assert result["miou"] == pytest.approx(jaccard_score(true, said, labels=[*VALUES, 99], average="macro"))
    assert result["pixel_accuracy"] == pytest.approx(1 - 3 / true.size)


def test_masks_that_cannot_be_scored_are_named(msnet, data, tmp_path):
    out = shutil.copytree(data / "masks/val", tmp_path / "out")
    Image.new("L", (10, 10)).save(out / "val001.png")
    assert "val001.png is 10x10" in msnet("score", out, data, fails=True)
    (out / "val001.png").write_text("no picture")
    assert "val001.png cannot be read" in msnet("score", out, data, fails=True)
    for path in out.iterdir():
        Image.fromarray(np.full((48, 64), 99, np.uint8)).save(path)
    assert "hold no class" in msnet("score", out, data, fails=True)
    assert "not a folder" in msnet("score", tmp_path / "nowhere", data, fails=True)
    assert "no mask" in msnet("score", data / "images", data, fails=True)


def test_scaling_is_overridden_as_in_predict(msnet, run, tmp_path):
    data = write_scenes(tmp_path / "data", {"": 1}, size=(90, 150), values=VALUES)
    msnet("predict", run, data / "images", "--out", tmp_path / "out", "--scaling", "tile")
    tiled = figures(msnet("evaluate", run, data, "--scaling", "tile", "--json"))
    assert tiled == figures(msnet("score", tmp_path / "out", data, "--json"))
    assert tiled != figures(msnet("evaluate", run, data, "--scaling", "fit", "--json"))


def test_the_table_shows_names_as_text(msnet, run, data):
    text, result = msnet("evaluate", run, data), msnet("evaluate", run, data, "--json")
    for part in ("[red]sky", ":cat:", f"{result['miou']:.2%}", "Calibration error", result["protocol"]):
        assert part in text
    assert "\x1b" not in text


def test_the_report_never_replaces_another_kind_of_file(msnet, run, data):
    assert "HTML" in msnet("evaluate", run, data, "--report", run / "config.json", fails=True)


def test_the_report_replaces_only_an_unchanged_report(msnet, run, data, tmp_path):
    report = tmp_path / "new" / "report.html"
    command = ("evaluate", run, data, "--report", report)
    msnet(*command)
    msnet(*command)
    report.write_text("my notes")
    assert "--overwrite" in msnet(*command, fails=True)
    assert report.read_text() == "my notes"
    msnet(*command, "--overwrite")
    assert "Can I use this model?" in report.read_text(encoding="utf-8")


def test_names_that_the_terminal_cannot_encode_do_not_stop_the_table(data, tmp_path, monkeypatch):
    run = toy_run(tmp_path / "run", classes=ClassTable.from_names(["道路", "sky", "w" * 200], VALUES))
    output = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", write_through=True)
    monkeypatch.setattr("sys.stdout", output)
    main(["evaluate", str(run), str(data.rename(tmp_path / "данные"))])
    assert b"Protocol" in output.buffer.getvalue()


def test_the_ade20k_devkits_sample(msnet, shared_data):
    folder = shared_data / "benchmarks/ade20k"
    command = ("score", folder / "sampleData/predictions", folder, "--json")
    devkit = msnet(*command, "--averaging", "ade20k")
    assert (devkit["miou"], devkit["pixel_accuracy"]) == (pytest.approx(0.1), 1)
    assert "devkit" in devkit["protocol"]
    assert msnet(*command)["miou"] == 1
