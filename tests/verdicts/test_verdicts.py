import csv
import json
import shutil

import numpy as np
import onnx
import pytest
import torch
from PIL import Image, ImageFilter

import msnet
from msnet import store
from msnet.cli import main
from msnet.errors import DataError, RunError, SettingsError
from msnet.export import export_onnx, write_runner
from msnet.inference import planning
from tests.export.test_runner import run_alone
from tests.verdicts.parts import part


def command(*arguments):
    main([*map(str, arguments), "--precision", "fp32"])


def rows_of(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {row["image"].replace("\\", "/").split("/")[-1]: row for row in csv.DictReader(file)}


@pytest.fixture
def copy(line, tmp_path):
    return shutil.copytree(line.run, tmp_path / "run")


@pytest.fixture
def belt(line, tmp_path):
    """New parts, and what else a camera gives."""
    folder = shutil.copytree(line.new, tmp_path / "belt")
    good = Image.open(folder / "test00-good.png")
    good.filter(ImageFilter.GaussianBlur(2)).save(folder / "blur.png")
    Image.new("RGB", good.size).save(folder / "black.png")
    return folder


def test_the_rule_is_fitted_on_images_that_the_run_did_not_train_on(line, copy):
    rule = store.read_config(line.run).verdict
    assert (rule.defective, rule.good, rule.classes) == (20, 20, ["flaw"])
    segmenter = msnet.load(line.run, precision="fp32")
    scores = [segmenter.predict(path).verdict.score for path in line.data.glob("images/val/*bad.png")]
    good = [segmenter.predict(path).verdict.score for path in line.data.glob("images/val/*good.png")]
    assert rule.threshold == pytest.approx((min(scores) + max(good)) / 2, abs=1e-4)
    assert msnet.tune_threshold(copy, line.data, "FLAW", split="all").rule.defective == 23
    with pytest.raises(DataError, match="trained on all"):
        msnet.tune_threshold(copy, line.data, "flaw", 0.5, split="train")


def test_too_few_defective_images_store_nothing(line, copy, capsys):
    before = {path.name: path.read_bytes() for path in copy.iterdir()}
    with pytest.raises(SystemExit, match="1"):
        command("tune-threshold", copy, line.data, "--class", "flaw", "--miss-rate", 0.01)
    assert "at least 99 images with flaw" in capsys.readouterr().err
    assert before == {path.name: path.read_bytes() for path in copy.iterdir()}


def edit_rule(run, **changes):
    config = json.loads((run / "config.json").read_text())
    config["verdict"] |= changes
    (run / "config.json").write_text(json.dumps(config))


def test_an_edited_rule_is_replaced_only_with_overwrite(line, copy):
    edit_rule(copy, threshold=0.25)
    with pytest.raises(RunError, match="--overwrite"):
        msnet.tune_threshold(copy, line.data, "flaw")
    assert store.read_config(copy).verdict.threshold == 0.25
    command("tune-threshold", copy, line.data, "--class", "flaw", "--overwrite")
    assert store.read_config(copy).verdict == line.fitted.rule


@pytest.mark.parametrize(
    "change", [{"threshold": float("nan")}, {"threshold": "1"}, {"classes": ["rust"]}, {"limits": {}}]
)
def test_a_damaged_rule_is_refused(copy, change):
    edit_rule(copy, **change)
    with pytest.raises(RunError, match="damaged"):
        store.read_config(copy)


def test_nothing_passes_but_good_parts_and_skipped_images_keep_their_verdicts(line, belt, tmp_path):
    out, table = tmp_path / "out", tmp_path / "verdicts.csv"
    command("predict", line.run, belt, "--out", out)
    written = (out / "black.png").stat().st_mtime_ns
    (belt / "cut.png").write_bytes((belt / "blur.png").read_bytes()[:90])
    found = []
    for folder in (out, tmp_path / "new", tmp_path / "new"):  # run without the rule, afresh, and finished
        with pytest.raises(SystemExit, match="1"):
            command("predict", line.run, belt, "--out", folder, "--verdicts", table, "--overwrite")
        found.append(rows_of(table))
    assert found[1] == found[2] and (out / "black.png").stat().st_mtime_ns == written
    rows = found[0]
    assert rows.keys() == found[1].keys()
    for name, row in rows.items():  # a batch rounds otherwise than one image does
        other = found[1][name]
        assert (row["verdict"], row["reason"]) == (other["verdict"], other["reason"])
        assert float(row["score"] or 0) == pytest.approx(float(other["score"] or 0), abs=1e-5)
    assert len(rows) == 9
    assert {name for name in rows if rows[name]["verdict"] == "pass"} == {n for n in rows if "good" in n}
    assert "blurred" in rows["blur.png"]["reason"] and "blank" in rows["black.png"]["reason"]
    assert rows["cut.png"]["score"] == "" and rows["test01-bad.png"]["reason"] == "defect: flaw"


def test_the_runner_gives_the_verdicts_of_predict(line, belt, tmp_path):
    export_onnx(line.run, tmp_path / "model.onnx")
    write_runner(tmp_path)
    assert [output.name for output in onnx.load(tmp_path / "model.onnx").graph.output] == [
        "probabilities",
        "labels",
    ]
    run_alone(tmp_path, "msnet_runner.py", "model.onnx", belt, "out", "--verdicts", "theirs.csv")
    segmenter = msnet.load(line.run, precision="fp32")
    for name, row in rows_of(tmp_path / "theirs.csv").items():
        verdict = segmenter.predict(belt / name).verdict
        assert (row["verdict"], row["reason"]) == (verdict.verdict, verdict.reason)
        assert float(row["score"]) == pytest.approx(verdict.score, abs=2e-3)


def test_a_mosaic_gets_one_verdict_in_any_pieces(line, monkeypatch):
    segmenter, random = msnet.load(line.run, precision="fp32"), np.random.default_rng(3)
    mosaics = [part(random, flawed, (300, 400))[0] for flawed in (False, True)]
    whole = [segmenter.predict(mosaic).verdict for mosaic in mosaics]
    assert whole[1].score == pytest.approx(segmenter.predict(mosaics[1]).probabilities[1].max(), abs=1e-5)
    assert whole[0].passed and whole[1].score > 0.9
    monkeypatch.setattr(planning, "_ONE_PIECE_PIXELS", 1)
    monkeypatch.setattr(planning, "_PIECE_SIDE", 256)
    for mosaic, expected in zip(mosaics, whole, strict=True):
        assert segmenter.predict(mosaic).verdict.score == pytest.approx(expected.score, abs=1e-5)
    _, _, piece = next(segmenter.stream(mosaics[1]))
    with pytest.raises(SettingsError, match="whole image"):
        piece.verdict  # noqa: B018


def test_frames_get_the_verdicts_of_still_images(line, belt):
    segmenter = msnet.load(line.run, precision="fp32", backend="torch")
    frames = [np.asarray(Image.open(path)) for path in sorted(belt.iterdir())]
    stills = [segmenter.predict(frame).verdict for frame in frames]
    for key_every in (1, 4):
        assert [frame.verdict for frame in segmenter.video(frames, key_every=key_every)] == stills


def test_a_verdict_is_of_the_pixels_that_were_predicted(line):
    buffer = np.zeros((64, 64, 3), np.uint8)
    prediction = msnet.load(line.run).predict(buffer)
    buffer[:] = part(np.random.default_rng(0), flawed=False)[0]
    assert not prediction.verdict


def test_the_rule_is_not_applied_to_other_scores(line, copy):
    image, segmenter = line.new / "test00-good.png", msnet.load(copy, precision="fp32")
    assert segmenter.predict(image, crf=True).verdict == segmenter.predict(image).verdict
    others = [segmenter.predict(image, flip=True), segmenter.predict(image, scales=[0.5, 1])]
    others.append(msnet.load(copy, scaling="fit").predict(image))
    with torch.no_grad():
        segmenter.model.scorer.bias += 1
    others.append(segmenter.predict(image))
    for prediction in others:
        with pytest.raises(SettingsError, match="rule"):
            prediction.verdict  # noqa: B018
    assert store.save_model(copy, segmenter.model, segmenter.config).verdict is None
