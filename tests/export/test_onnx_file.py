import dataclasses
import json
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
import torch

import msnet
from msnet import store
from msnet.cli import main
from msnet.errors import ExportError
from msnet.export import RUNNER, export_onnx, publish
from msnet.export.check import check_file
from msnet.export.onnx_backend import OnnxPredictor
from msnet.files import OverwriteError, writing_file
from tests.toys import toy_run


@pytest.mark.parametrize("kind", ["fitted", "tiled", "paper"])
def test_file_equals_predict_at_any_size_and_batch(kind, request, blobs):
    toy = request.getfixturevalue(kind)
    session, segmenter = (
        onnxruntime.InferenceSession(toy.file),
        msnet.load(toy.run, precision="fp32", scaling=toy.config.preprocessing.scaling),
    )
    random = np.random.default_rng(0)
    sizes = [(1, 1), (1, 2), (2, 80), (80, 80), *random.integers(3, 81, (6, 2))]
    if kind != "tiled":
        sizes.append((301, 173))
    seen = set()
    for number, (height, width) in enumerate(sizes):
        batch = np.stack([blobs(toy.config, height, width, seed) for seed in range(1 + number % 3)])
        probabilities, labels = session.run(None, {"image": batch})
        for index, image in enumerate(batch):
            expected = segmenter.predict(image)
            np.testing.assert_allclose(probabilities[index], expected.probabilities, atol=1e-3)
            assert labels[index].shape == (height, width)
            assert np.mean(labels[index] == expected.labels) >= 0.999
        seen |= set(labels.ravel().tolist())
    assert len(seen) > 1
    assert seen <= set(toy.config.classes.values)


def test_nan_counts_as_the_low_end(paper, blobs):
    image = blobs(paper.config, 30, 40)[None]
    low = image.copy()
    image[0, 5:9, 3:20], low[0, 5:9, 3:20] = np.nan, -1
    session = onnxruntime.InferenceSession(paper.file)
    np.testing.assert_array_equal(*(session.run(None, {"image": each})[0] for each in (image, low)))


def test_file_describes_itself(fitted, tiled):
    for toy, kind, bands, limit in ((fitted, "uint8", 3, None), (tiled, "uint16", 5, 80)):
        onnx.checker.check_model(toy.file, full_check=True)
        assert {node.domain for node in onnx.load(toy.file).graph.node} == {""}
        session, table = onnxruntime.InferenceSession(toy.file), toy.config.classes
        assert [
            (each.name, each.type, each.shape) for each in session.get_inputs() + session.get_outputs()
        ] == [
            ("image", f"tensor({kind})", ["batch", "height", "width", bands]),
            ("probabilities", "tensor(float)", ["batch", len(table), "height", "width"]),
            ("labels", "tensor(int32)", ["batch", "height", "width"]),
        ]
        metadata = session.get_modelmeta().custom_metadata_map
        classes = json.loads(metadata["classes"])
        assert [(each["name"], each["value"]) for each in classes] == list(
            zip(table.names, table.values, strict=True)
        )
        assert json.loads(metadata["max_side"]) == limit
    assert "80x80" in session.get_modelmeta().description


def test_file_holds_no_paths(fitted):
    content = fitted.file.read_bytes()
    for text in ("secret", "val000", sys.prefix, str(Path(msnet.__file__).parent), "site-packages", '.py"'):
        assert text.encode() not in content


def test_check_uses_the_users_images_where_it_finds_them(fitted, tiled):
    assert fitted.result.agreement.own_images == 4
    assert fitted.result.agreement.classes == 3
    assert fitted.result.agreement.with_predict >= 0.995
    assert (tiled.result.agreement.own_images, tiled.result.agreement.with_predict) == (0, None)


def test_failed_check_leaves_the_old_file_and_no_other(traced, tmp_path):
    run, out = shutil.copytree(traced.run, tmp_path / "run"), tmp_path / "out" / "model.onnx"
    model, config = store.load_model(run)
    with torch.no_grad():
        model.scorer.bias[1] += 0.5  # now the graph is another model's
    store.save_model(run, model, config)
    with pytest.raises(ExportError, match="failed its check"):
        export_onnx(run, out)
    assert not list(out.parent.iterdir())
    out.write_text("old")
    with pytest.raises(ExportError):
        export_onnx(run, out, overwrite=True)
    assert [file.read_text() for file in out.parent.iterdir()] == ["old"]


def test_check_catches_labels_in_other_values(fitted):
    table = dataclasses.replace(fitted.config.classes, values=[0, 200, 7])
    with pytest.raises(ExportError, match="of its labels"):
        check_file(
            OnnxPredictor(fitted.file), fitted.model, dataclasses.replace(fitted.config, classes=table), []
        )


def test_check_catches_a_lost_class_too_small_to_move_the_total(fitted, monkeypatch):
    image = np.full((1, 64, 64, 3), 40, np.uint8)
    marked = image.copy()
    marked[0, 24:36, 24:36] = (50, 60, 220)
    monkeypatch.setattr("msnet.export.check.drawn", lambda _: [image.repeat(80, axis=0), marked])
    runner = OnnxPredictor(fitted.file)
    run = runner.session.run

    def blind_to_blue(names, feed):
        probabilities, labels = run(names, feed)
        return probabilities, np.where(labels == 200, 0, labels)

    monkeypatch.setattr(runner.session, "run", blind_to_blue)
    with pytest.raises(ExportError, match=r"keeps 0 of the \d+ pixels of 'blue'"):
        check_file(runner, fitted.model, fitted.config, [])


def test_command_reports_its_check_and_writes_the_runner(traced, tmp_path, capsys):
    main(["export", str(traced.run), "--out", str(tmp_path / "new" / "Model.ONNX"), "--runner"])
    assert sorted(file.name for file in (tmp_path / "new").glob("[!.]*")) == ["Model.ONNX", "msnet_runner.py"]
    assert re.search(
        r"4 of your images.* agree with PyTorch.*Size limit: none", capsys.readouterr().out, re.S
    )


@pytest.mark.parametrize("name", ["model.onnx", "msnet_runner.py"])
def test_an_edited_file_needs_overwrite(traced, tmp_path, name):
    command = ["export", str(traced.run), "--out", str(tmp_path / "model.onnx"), "--runner"]
    main(command)
    main(command)
    written = (tmp_path / name).read_bytes()
    (tmp_path / name).write_text("mine")
    with pytest.raises(SystemExit):
        main(command)
    assert (tmp_path / name).read_text() == "mine"
    main([*command, "--overwrite"])
    assert (tmp_path / name).read_bytes() == written


def test_an_older_runner_of_ours_is_renewed(traced, tmp_path):
    with writing_file(tmp_path / RUNNER) as scratch:
        scratch.write_text("older")
    export_onnx(traced.run, tmp_path / "model.onnx")
    assert "class Runner" in (tmp_path / RUNNER).read_text(encoding="utf-8")


def test_a_published_folder_holds_one_model(traced, tmp_path):
    other, out = toy_run(tmp_path / "other"), tmp_path / "public"
    publish(traced.run, out)
    export_onnx(traced.run, out / "model.onnx")
    with pytest.raises(OverwriteError, match="another model's"):
        publish(other, out)
    publish(other, out, overwrite=True)
    assert not (out / "model.onnx").exists()
    with pytest.raises(OverwriteError, match="published from another model"):
        export_onnx(traced.run, out / "model.onnx")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--out", "model.pt"], "no .pt files"),
        (["--out", "folder", "--int8"], "FILE.onnx"),
        (["--out", "model.onnx", "--data", "nowhere"], "no data folder"),
        (["--out", "model.onnx", "--int8"], "--data FOLDER"),
    ],
)
def test_wrong_options_are_explained(tiled, arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit):
        main(["export", str(tiled.run), *arguments])
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxscript", None)
    with pytest.raises(ExportError, match="onnx extra: pip install onnxscript"):
        export_onnx(tmp_path, tmp_path / "model.onnx")
