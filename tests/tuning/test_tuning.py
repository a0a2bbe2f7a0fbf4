import json
import math
import shutil
import time
from dataclasses import asdict, replace

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import jaccard_score

import msnet
from msnet import store
from msnet.cli import main
from msnet.crf import NO_CHANGE, CRFSettings
from msnet.data import open_dataset
from msnet.errors import DataError, RunError
from msnet.metrics import Scores
from msnet.tuning import tune_crf
from msnet.tuning import tuner as tuning_module
from msnet.tuning.search import STARTS, Search
from msnet.tuning.search_images import halves, parts
from tests.toys import toy_run, write_scenes

TRUTH = CRFSettings(6, 20, 15, 1, 1, iterations=5)


def labelled_by_the_model(folder, crf, splits=None):
    """A run, and scenes whose masks are its own output: after this CRF, or with None as it is."""
    run, data = toy_run(folder / "run"), write_scenes(folder / "data", splits or {"train": 2, "val": 6})
    segmenter = msnet.load(run, precision="fp32")
    segmenter.config = replace(segmenter.config, crf=asdict(crf or NO_CHANGE))
    for image in data.glob("images/**/*.png"):
        mask = data / "masks" / image.relative_to(data / "images")
        Image.fromarray(segmenter.predict(image, crf=True).labels).save(mask)
    (data / "classes.txt").write_text("\n".join(segmenter.classes.names))
    return run, data


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    run, data = labelled_by_the_model(tmp_path_factory.mktemp("tuned"), TRUTH)
    return run, data, tune_crf(run, data, seconds=600, precision="fp32")


def test_a_crf_that_helps_is_found_and_stored(tuned):
    run, _, result = tuned
    assert result.helps and Scores(result.after.matrix).pixel_accuracy > 0.97
    assert CRFSettings(**store.read_config(run).crf) == result.best != NO_CHANGE


@pytest.mark.parametrize("crf", [False, True])
def test_the_scores_are_those_of_predict(tuned, crf):
    run, data, result = tuned
    segmenter = msnet.load(run, precision="fp32")
    found = [segmenter.predict(sample.image, crf=crf).labels for sample in result.measured]
    truth = [np.array(Image.open(data / "masks/val" / sample.image.name)) for sample in result.measured]
    expected = jaccard_score(np.ravel(truth), np.ravel(found), average="macro")
    assert Scores((result.after if crf else result.before).matrix).miou == pytest.approx(expected)


def test_no_score_rests_on_what_the_search_saw(tuned, capsys):
    run, data, result = tuned
    searched = {sample.digest for sample in result.searched}
    assert len(searched) == 3 and searched.isdisjoint(sample.digest for sample in result.measured)
    assert {entry.digest for entry in store.read_splits(run)["tuning"]} == searched
    main(["evaluate", str(run), str(data), "--crf", "--json", "--precision", "fp32"])
    scored = json.loads(capsys.readouterr().out)
    assert scored["images"] == 3 and scored["miou"] == pytest.approx(Scores(result.after.matrix).miou)


def test_a_crf_that_does_not_help_is_switched_off(tmp_path, capsys):
    run, data = labelled_by_the_model(tmp_path, None, {"train": 1, "val": 2})
    main(["tune-crf", str(run), str(data), "--precision", "fp32"])
    out = capsys.readouterr().out
    assert "does not help" in out and "Boundary" in out and "Mean" in out
    segmenter, image = msnet.load(run), data / "images/val/val000.png"
    np.testing.assert_array_equal(segmenter.predict(image, crf=True).labels, segmenter.predict(image).labels)


@pytest.mark.parametrize("limit", ["time", "memory"])
def test_limits_cut_the_work_short(tuned, tmp_path, monkeypatch, limit):
    run = shutil.copytree(tuned[0], tmp_path / "run")
    monkeypatch.setattr(tuning_module, "_HELD_BYTES", 1 if limit == "memory" else 2**30)
    result = tune_crf(run, tuned[1], seconds=0 if limit == "time" else 600)
    assert len(result.searched) == 1
    assert (len(result.measured), result.tried == 1) == ((1, True) if limit == "time" else (3, False))
    assert len(store.read_splits(run)["tuning"]) == 3  # the earlier search is not forgotten


def test_parts_of_large_images_are_scored_against_their_own_labels(tmp_path, monkeypatch):
    run, data = labelled_by_the_model(tmp_path, None, {"train": 1, "val": 2})
    monkeypatch.setattr(tuning_module, "_MEASURED_PART", 900)
    result = tune_crf(run, data, seconds=600, precision="fp32")
    before = Scores(result.before.matrix)
    assert before.pixels == 48 * 64 and before.pixel_accuracy == 1


@pytest.mark.parametrize(
    ("splits", "split", "message"),
    [
        ({"train": 2, "test": 4}, None, "spoil its test split"),
        ({"train": 2, "val": 4}, "train", "trained on 2"),
        ({"train": 2, "val": 1}, None, "two different"),
    ],
)
def test_unfit_images_are_refused(tmp_path, splits, split, message):
    run, data = labelled_by_the_model(tmp_path, None, splits)
    trained = open_dataset(data).split("train")
    store.write_split(run, "train", [store.SeenImage(sample.name, sample.digest) for sample in trained])
    with pytest.raises(DataError, match=message):
        tune_crf(run, data, split=split)
    assert store.read_config(run).crf is None and "tuning" not in store.read_splits(run)


def test_settings_that_the_user_wrote_are_kept(tuned, tmp_path):
    run = shutil.copytree(tuned[0], tmp_path / "run")
    own = asdict(CRFSettings(3, 3, 30, 3, 3))
    store.write_config(run, replace(store.read_config(run), crf=own))
    with pytest.raises(RunError, match="--overwrite"):
        tune_crf(run, tuned[1], seconds=0)
    assert store.read_config(run).crf == own
    tune_crf(run, tuned[1], seconds=0, overwrite=True)
    assert store.read_config(run).crf != own


def test_a_hub_model_is_not_tuned_in_its_cache(tmp_path):
    with pytest.raises(RunError, match="download it to a folder"):
        tune_crf("owner/name", tmp_path)


def test_copies_stay_on_one_side(tmp_path):
    data = write_scenes(tmp_path, {"": 6})
    for path in list(data.glob("*/*.png")):
        Image.open(path).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(path.with_stem(f"{path.stem}_flip"))
    first, second = ({s.image.stem[:3] for s in side} for side in halves(open_dataset(data).split("all")))
    assert len(first) == len(second) == 3 and first.isdisjoint(second)


@pytest.mark.parametrize("size", [(90, 70), (7, 400), (400, 7)])
def test_parts_cover_each_image_once_and_take_turns(tmp_path, size):
    dataset = open_dataset(write_scenes(tmp_path, {"": 2}, size=size))
    samples = dataset.split("all")
    found = list(parts(samples, dataset.classes, 1000))
    covered = np.zeros((2, *size), int)
    for sample, part in found:
        assert part.height * part.width <= 1000
        covered[samples.index(sample)][part.window.slices] += 1
    assert (covered == 1).all() and [sample for sample, _ in found[:4]] == [*samples, *samples]


def bowl(settings):
    """A confusion matrix whose errors grow with the distance from TRUTH."""
    pairs = zip(asdict(settings).values(), asdict(TRUTH).values(), strict=True)
    errors = round(1e4 * sum(math.log(a / b) ** 2 for a, b in pairs))
    return np.array([[10**5, errors, 0], [errors, 10**5, 0]])


def test_the_search_finds_a_known_best():
    best = Search([bowl] * 6, [bowl(STARTS[0])] * 6, math.inf).run()
    assert asdict(best) == pytest.approx(asdict(TRUTH), rel=0.12)


def test_the_search_stops_at_its_deadline(monkeypatch):
    calls = []
    monkeypatch.setattr(time, "monotonic", lambda: len(calls))
    Search([lambda s: calls.append(s) or bowl(s)] * 6, [bowl(STARTS[0])] * 6, 20.5).run()
    assert len(calls) == 21
