"""Scores are against the labels that the run was given, and never against a model's own output."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import jaccard_score

import msnet
from msnet import store
from msnet.cli import main
from msnet.data import DataOptions, open_dataset
from msnet.errors import DataError, SettingsError
from msnet.evaluation import evaluate, evaluate_samples, score_masks, select_samples
from msnet.evaluation.own_output import CloseCalls, labelled_by_the_model
from msnet.inference.backends import Backend, TileBatch
from msnet.inference.predictor import Predictor
from tests.toys import toy_config, toy_run, write_scenes


@pytest.fixture
def run(tmp_path):
    return toy_run(tmp_path / "run")


@pytest.fixture
def data(tmp_path):
    """Blotches, on which the toy model draws long outlines."""
    folder = write_scenes(tmp_path / "data", {"": 6}, size=(360, 480))
    rng = np.random.default_rng(0)
    for path in sorted(folder.glob("images/*")):
        Image.fromarray(rng.integers(0, 256, (6, 8, 3), np.uint8)).resize((480, 360)).save(path)
    return folder


def trained_with(run, data, masks):
    """Leave in `run` what training on `data` with --masks leaves."""
    samples = open_dataset(data, DataOptions(masks=masks)).split("all")
    entries = [store.SeenImage(each.name, each.digest) for each in samples]
    store.write_split(run, "train", entries[:3])
    store.write_split(run, "val", entries[3:])
    source = {"data": str(data), "val": None, "request": {"masks": str(masks)}, "fingerprints": {}}
    (run / "source.json").write_text(json.dumps(source))


def label_folders(run, data, **options):
    return {
        each.labels.path.parent.name for each in select_samples(run, data, DataOptions(**options)).samples
    }


def test_evaluate_from_python(run, data):
    segmenter = msnet.load(run, precision="fp32")
    truth = np.ravel([Image.open(path) for path in sorted(data.glob("masks/*"))])
    said = np.ravel([segmenter.predict(path).labels for path in sorted(data.glob("images/*"))])
    for result in (evaluate(run, data, precision="fp32"), evaluate(segmenter, str(data), split="all")):
        assert result.miou == pytest.approx(jaccard_score(truth, said, average="macro"), abs=1e-3)
        assert result.iou["class 1"] == pytest.approx(jaccard_score(truth == 1, said == 1), abs=1e-3)
    assert evaluate(segmenter, data, ignore=2).pixels == np.count_nonzero(truth != 2)
    with pytest.raises(SettingsError, match="'ignore'"):
        evaluate(segmenter, data, ignor=2)
    with pytest.raises(SettingsError, match=r"msnet\.load"):
        evaluate(segmenter, data, scaling="tile")


@pytest.mark.parametrize("typed", ["second", "sec*", "data/second", "absolute"])
def test_the_runs_own_masks_are_used_from_anywhere_and_after_a_move(run, data, tmp_path, monkeypatch, typed):
    shutil.copytree(data / "masks", data / "second")
    monkeypatch.chdir(tmp_path)
    trained_with(run, data, data / "second" if typed == "absolute" else typed)
    monkeypatch.chdir(run)
    assert label_folders(run, data) == {"second"}
    assert label_folders(run, data, masks="masks") == {"masks"}
    assert label_folders(run, shutil.move(data, tmp_path / "moved")) == {"second"}
    assert label_folders(run, write_scenes(tmp_path / "new", seed=1)) == {"val"}


def test_the_runs_images_are_never_scored_against_other_labels(run, data, tmp_path):
    outside = shutil.copytree(data / "masks", tmp_path / "elsewhere")
    trained_with(run, data, outside)
    assert label_folders(run, data) == {"elsewhere"}
    assert evaluate(msnet.load(run), data).images == 3
    with pytest.raises(DataError, match="Say with --masks"):
        label_folders(run, shutil.copytree(data, tmp_path / "copy"))
    shutil.rmtree(outside)
    with pytest.raises(DataError, match="elsewhere"):
        label_folders(run, data)


def test_masks_that_predict_wrote_are_no_truth_until_they_are_changed(run, data, tmp_path):
    others = shutil.move(data / "masks", tmp_path / "others")
    main(["predict", str(run), str(data / "images"), "--out", str(data / "masks")])
    with pytest.raises(DataError, match=r"6 of the 6 .* written by `msnet predict`"):
        evaluate(run, data)
    with pytest.raises(DataError, match="written by `msnet predict`"):
        score_masks(others, data, DataOptions())
    for path in others.iterdir():
        shutil.copy(path, data / "masks")
    assert evaluate(run, data).miou < 0.9


@pytest.mark.parametrize(("copied", "precision"), [(6, "fp32"), (6, "bf16"), (1, "fp32")])
def test_predictions_copied_without_their_record_are_no_truth(run, data, tmp_path, copied, precision):
    out = tmp_path / "out"
    main(["predict", str(run), str(data / "images"), "--out", str(out), "--precision", "fp32"])
    for path in out.glob("004.png" if copied == 1 else "*.png"):
        shutil.copy(path, data / "masks")
    found = "[4-6]" if precision == "bf16" else copied  # rounding can move a random model's outline far
    with pytest.raises(DataError, match=f"{found} of the 6 .* own output"):
        evaluate(run, data, precision=precision)
    with pytest.raises(DataError, match=f"{copied} of the 6 .* copies"):
        score_masks(out, data, DataOptions(), run=run)


def test_small_images_with_few_ties_each_are_judged_together():
    equal = [CloseCalls(name, near=True, equal=True, ties=6) for name in "abc"]
    assert labelled_by_the_model(equal) == ["a", "b", "c"]
    assert not labelled_by_the_model([*equal, CloseCalls("d", near=True)])
    assert not labelled_by_the_model(equal[:2])


class NearestColour(Backend):
    """Solves the toy scenes, exactly or to within a coarse grid."""

    def __init__(self, stride):
        self.stride = stride

    def run(self, tiles, size, *, slave):
        coarse = np.stack([Image.fromarray(tile).reduce(self.stride) for tile in tiles]).astype(np.float32)
        colours = np.array([(40, 40, 40), (220, 50, 50), (50, 60, 220)], np.float32)
        logits = -np.linalg.norm(coarse[..., None, :] - colours, axis=-1) / 30
        return TileBatch(logits, None, logits.shape[1:3], logits.shape[1:3])


@pytest.mark.parametrize("stride", [1, 2, 4])
def test_a_model_that_is_simply_right_is_not_taken_for_the_labels_maker(tmp_path, stride):
    config = toy_config(size=128, span=128)
    predictor = Predictor(NearestColour(stride), config.classes, config.preprocessing)
    samples = open_dataset(write_scenes(tmp_path, {"": 60}, size=(96, 128))).split("all")
    evaluation = evaluate_samples(predictor, samples)
    assert evaluation.miou > 0.97 and not evaluation.own_output


def test_training_images_are_scored_only_when_asked_for(run, data):
    samples = open_dataset(data).split("all")
    store.write_split(run, "train", [store.SeenImage(each.name, each.digest) for each in samples])
    with pytest.raises(DataError, match="--split all"):
        evaluate(run, data)
    assert "trained on them" in evaluate(run, data, split="all").protocol()
