import re
import shutil

import numpy as np
import onnx
import pytest
from PIL import Image
from sklearn.metrics import jaccard_score

from msnet.cli import main
from msnet.data import DataOptions, block_of, open_dataset
from msnet.errors import ExportError
from msnet.export import export_onnx, int8, own_images
from msnet.export.runner import Runner
from msnet.files import RECORD
from msnet.images import Window
from msnet.metrics import Scores
from tests.toys import toy_config, write_scenes


def miou(file, data):
    runner, names = Runner(file), sorted(path.name for path in (data / "images/val").iterdir())
    predicted = [runner.predict(np.asarray(Image.open(data / "images/val" / name))) for name in names]
    labels = [np.asarray(Image.open(data / "masks/val" / name)) for name in names]
    return jaccard_score(np.ravel(labels), np.ravel(predicted), average="macro")


def spoil(monkeypatch, schemes):
    """Make the first `schemes` give a file that mixes two classes up."""
    apply = int8.apply_scheme

    def spoilt(scheme, source, target, pictures):
        if scheme not in int8.SCHEMES[:schemes]:
            return apply(scheme, source, target, pictures)
        model = onnx.load(source)
        (last,) = (node for node in model.graph.node if "probabilities" in node.output)
        last.output[0] = "true"
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.int64([0, 2, 1]), "order"))
        model.graph.node.append(onnx.helper.make_node("Gather", ["true", "order"], ["probabilities"], axis=1))
        onnx.save(model, target)

    monkeypatch.setattr(int8, "apply_scheme", spoilt)


def test_command_prints_the_true_scores_of_both_files(traced, tmp_path, capsys):
    out = tmp_path / "small.onnx"
    main(["export", str(traced.run), "--out", str(out), "--int8"])
    printed = dict(re.findall(r"^(fp32|int8) +([\d.]+) +[\d.]+ +\d+$", capsys.readouterr().out, re.M))
    before, after = miou(traced.file, traced.data), miou(out, traced.data)
    assert [float(printed["fp32"]), float(printed["int8"])] == pytest.approx(
        [100 * before, 100 * after], abs=0.01
    )
    assert before > 0.8
    assert after >= before - 0.01
    assert set(tmp_path.iterdir()) == {out, tmp_path / RECORD}
    assert b"secret" not in out.read_bytes()
    assert str(tmp_path).encode() not in out.read_bytes()
    assert Runner(out).classes == Runner(traced.file).classes


@pytest.mark.parametrize("scheme", int8.SCHEMES, ids=lambda scheme: scheme.name)
def test_every_scheme_stores_8_bits_and_stays_close(scheme, tiled, blobs, tmp_path):
    pictures = [blobs(tiled.config, 80, 80, seed)[None] for seed in range(4)]
    int8.apply_scheme(scheme, tiled.file, tmp_path / "int8.onnx", pictures[1:])
    before, after = (
        Runner(file).session.run(None, {"image": pictures[0]})[0]
        for file in (tiled.file, tmp_path / "int8.onnx")
    )
    assert 0 < np.abs(before - after).mean() < 0.02
    onnx.checker.check_model(tmp_path / "int8.onnx")
    weights = onnx.load(tmp_path / "int8.onnx").graph.initializer
    assert {each.data_type for each in weights if np.prod(each.dims) >= 2000} == {onnx.TensorProto.INT8}


def test_a_more_careful_scheme_is_tried(traced, tmp_path, monkeypatch):
    spoil(monkeypatch, len(int8.SCHEMES) - 1)
    result = export_onnx(traced.run, tmp_path / "small.onnx", int8=True)
    assert result.comparison.scheme == int8.SCHEMES[-1].name
    assert miou(tmp_path / "small.onnx", traced.data) > 0.8


def test_no_file_if_every_scheme_loses_too_much(traced, tmp_path, monkeypatch):
    spoil(monkeypatch, len(int8.SCHEMES))
    with pytest.raises(ExportError, match="mIoU falls from"):
        export_onnx(traced.run, tmp_path / "small.onnx", int8=True)
    assert not list(tmp_path.iterdir())


def test_one_lost_class_among_many_is_harm():
    before = np.eye(200, 201, dtype=np.int64) * 1000
    before[5, 5] = 10
    after = before.copy()
    after[5, [0, 5]] = 10, 0
    assert Scores(before).miou - Scores(after).miou < int8.MAX_LOSS
    assert "'class 5'" in int8._harm(Scores(before), Scores(after), toy_config(200))


@pytest.mark.parametrize("splits", [{"train": 3, "val": 2}, {"": 6}, {"val": 5}])
def test_no_image_both_calibrates_and_scores(splits, fitted, tmp_path):
    data = write_scenes(tmp_path, splits, values=fitted.config.classes.values, seed=5)
    found = own_images.find_labelled(fitted.run, fitted.config, data, DataOptions())
    calibrated = {picture.tobytes() for picture in found.calibration}
    scored = {np.asarray(Image.open(sample.image)).tobytes() for sample in found.held_out.samples}
    assert len(calibrated) == {"train": 3, "": 2, "val": 2}[next(iter(splits))]
    assert len(calibrated | scored) == len(calibrated) + len(scored) == sum(splits.values())


def test_held_out_blocks_of_a_huge_image_do_not_calibrate(tmp_path):
    config = toy_config(scaling="tile")
    (sample,) = open_dataset(write_scenes(tmp_path, {"": 1}, size=(128, 192))).split("all")
    block = block_of(sample, config.classes, Window(0, 100, 64, 92))
    corners = [window[:2] for _, window in own_images._outside([sample], [block], config)]
    assert corners == [(0, 0), (64, 0), (64, 64), (64, 128)]


def test_moved_data_stops_int8_alone(traced, tmp_path):
    run = shutil.copytree(traced.run, tmp_path / "run")
    (run / "source.json").write_text('{"data": "gone", "val": null}')
    with pytest.raises(ValueError, match="no longer at gone"):
        export_onnx(run, tmp_path / "model.onnx", int8=True)
    assert export_onnx(run, tmp_path / "model.onnx").agreement.own_images == 0
