"""Training from strokes, and what is said of scores on them."""

import json
import shutil

import numpy as np
import pytest
import torch
from PIL import Image

import msnet
from benchmarks.strokes.scripted import corrective_strokes, first_strokes
from msnet import store
from msnet.classes import IGNORE
from msnet.data import DataOptions, open_dataset, read_labels
from msnet.errors import DataError
from msnet.evaluation import score_masks
from msnet.evaluation.strokes import are_strokes
from msnet.images import Window
from msnet.settings import Settings
from msnet.studio.project import Accept, Brush, Project
from msnet.training.plan.splits import split_dataset
from msnet.training.plan.survey import Survey, choose_scaling
from msnet.training.strokes.filling import Filler, scaled_strokes
from msnet.tuning import tune_crf
from tests.toys import scene, toy_config, toy_model, write_scenes
from tests.training.helpers import assert_same_weights, train
from tests.training.test_faults import interrupt_at

SIZE = (96, 128)


def to_strokes(masks):
    """Replace these masks by strokes, and give the full ones."""
    truths = {}
    for number, path in enumerate(sorted(masks)):
        truths[path.stem] = np.array(Image.open(path)).astype(np.int16)
        Image.fromarray(first_strokes(truths[path.stem], number).astype(np.uint8)).save(path)
    return truths


def stroked(folder, count=4, size=SIZE):
    write_scenes(folder, {"": count}, size=size)
    return folder, to_strokes(folder.glob("masks/*"))


def filled(folder, scratch, most=99, **preprocessing):
    dataset = open_dataset(folder)
    config = toy_config(classes=dataset.classes, **preprocessing)
    filler = Filler(toy_model(config), config, scratch, torch.device("cpu"), torch.float32, trained=False)
    return filler.fill(dataset.split("all"), most), dataset.classes


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("strokes")
    data, _ = stroked(root / "data")
    train(data, root / "run", steps=60)
    return data, root / "run"


def test_scripted_strokes_are_few_true_and_in_every_class():
    _, truth = scene(np.random.default_rng(0), (240, 320))
    truth = truth.astype(np.int16)
    truth[230, 20:300] = 3
    strokes = first_strokes(truth, 0)
    drawn = strokes != IGNORE
    assert 0.005 < drawn.mean() < 0.02
    assert (strokes[drawn] == truth[drawn]).all() and set(strokes[drawn]) == {0, 1, 2, 3}
    np.testing.assert_array_equal(strokes, first_strokes(truth, 0))

    predicted = np.where(np.isin(truth, (2, 3)), 0, truth)
    assert set(corrective_strokes(truth, predicted, 0, most=1).flat) == {IGNORE, 2}
    assert set(corrective_strokes(truth, truth, 0).flat) == {IGNORE}


def test_strokes_are_told_from_full_masks_and_from_patches(tmp_path):
    data = write_scenes(tmp_path, {"": 4}, size=SIZE)
    masks = sorted(data.glob("masks/*"))

    def verdict():
        dataset = open_dataset(data, DataOptions(ignore=(255,)))
        return are_strokes(dataset.split("all"), dataset.classes)

    to_strokes(masks[:1])
    assert not verdict()
    to_strokes(masks[1:2])
    assert verdict()
    patch = np.full(SIZE, 255, np.uint8)
    patch[10:50, 10:50] = np.arange(40) // 8 % 3
    for path in masks:
        Image.fromarray(patch).save(path)
    assert not verdict()


def test_objects_on_ignored_ground_are_not_strokes(tmp_path):
    data = write_scenes(tmp_path, {"": 8}, size=SIZE)
    for number, path in enumerate(sorted(data.glob("masks/*"))):
        side = 80 if number < 3 else 40
        mask = np.full(SIZE, 255, np.uint8)
        mask[5 : 5 + side, 5 : 5 + side] = number % 3
        Image.fromarray(mask).save(path)
    dataset = open_dataset(data, DataOptions(ignore=(255,)))
    assert not are_strokes(dataset.split("all"), dataset.classes)


def test_shrinking_loses_no_stroke_and_enlarging_leaves_no_hole():
    labels = np.full((400, 400), IGNORE, np.int16)
    labels[100, 40:80], labels[200:240, 301] = 0, 1
    expected = np.full((100, 100), IGNORE)
    expected[25, 10:20], expected[50:60, 75] = 0, 1
    np.testing.assert_array_equal(scaled_strokes(labels, (100, 100)), expected)
    np.testing.assert_array_equal(scaled_strokes(labels, (800, 800)), labels.repeat(2, 0).repeat(2, 1))


def test_the_filled_labels_follow_the_edges(tmp_path):
    data, truths = stroked(tmp_path / "data")
    samples, classes = filled(data, tmp_path, size=128, span=128)
    for sample in samples:
        labels = read_labels(sample, classes)
        assert (labels == truths[sample.image.stem]).mean() > 0.97
        assert sample.counts == {row: (labels == row).sum() for row in range(3)}
        window = Window(10, 20, 30, 40)
        np.testing.assert_array_equal(read_labels(sample, classes, window), labels[window.slices])


def test_of_a_mosaic_only_the_blocks_with_strokes_are_used(tmp_path):
    data, truths = stroked(tmp_path / "data", 1, (400, 400))
    (truth,) = truths.values()
    samples, classes = filled(data, tmp_path, scaling="tile", size=32, span=48)
    strokes = np.array(Image.open(data / "masks" / "000.png"))
    covered = np.zeros(truth.shape, bool)
    right = 0
    for block in samples:
        assert (strokes[block.window.slices] != 255).any()
        covered[block.window.slices] = True
        right += (read_labels(block, classes) == truth[block.window.slices]).sum()
    assert covered[strokes != 255].all() and not covered.all()
    assert right > 0.9 * covered.sum()


def test_full_masks_among_strokes_stay_as_they_are_and_empty_ones_are_left_out(tmp_path):
    data = write_scenes(tmp_path / "data", {"": 5}, size=SIZE)
    masks = sorted(data.glob("masks/*"))
    to_strokes(masks[:3])
    Image.fromarray(np.full(SIZE, 255, np.uint8)).save(masks[4])
    splits = split_dataset(open_dataset(data), None, DataOptions())
    assert splits.strokes and not splits.val
    assert [sample.image.stem for sample in splits.train] == ["000", "001", "002", "003"]
    assert split_dataset(open_dataset(data), None, DataOptions(), val_share=0.3).val

    masks[4].unlink()
    (data / "images" / masks[4].name).unlink()
    samples, _ = filled(data, tmp_path)
    assert [sample.labels.path.parent == masks[0].parent for sample in samples] == [False] * 3 + [True]


def test_a_model_from_strokes_draws_whole_regions(trained):
    image, truth = scene(np.random.default_rng(99), SIZE)
    assert (msnet.load(trained[1]).predict(image).labels == truth).mean() > 0.93


def test_no_image_is_held_out_and_the_report_says_so(trained):
    _, run = trained
    assert {name: len(images) for name, images in store.read_splits(run).items()} == {"train": 4, "val": 0}
    config = store.read_config(run)
    assert config.settings["strokes"] and not config.scores
    report = (run / "report.html").read_text()
    assert "no held-out score" in report and "on strokes, which lean high" in report
    assert 'id="objects"' not in report


def test_every_score_on_strokes_says_that_it_leans_high(trained, tmp_path):
    _, run = trained
    data = write_scenes(tmp_path / "data", {"": 3}, size=SIZE, seed=5)
    predictions = shutil.copytree(data / "masks", tmp_path / "predictions")
    full = msnet.evaluate(run, data)
    assert not full.to_json()["strokes"] and "strokes" not in full.protocol() + full.caption()
    to_strokes(data.glob("masks/*"))
    for evaluation in (msnet.evaluate(run, data), score_masks(predictions, data, DataOptions())):
        result = json.loads(json.dumps(evaluation.to_json()))
        assert result["strokes"] and "lean high" in result["protocol"]
        assert "leans high" in evaluation.caption()
    with pytest.raises(DataError, match="strokes"):
        tune_crf(run, data, seconds=1)


def test_strokes_that_validate_fit_no_temperature(tmp_path):
    data = write_scenes(tmp_path / "data", {"train": 3, "val": 2}, size=SIZE)
    to_strokes(data.glob("masks/*/*"))
    config = train(data, tmp_path / "run").config
    assert config.scores["strokes"] and config.temperature == 1


@pytest.mark.parametrize("scratch_lost", [False, True])
def test_a_resumed_run_ends_as_an_unbroken_one(trained, tmp_path, monkeypatch, scratch_lost):
    data, _ = trained
    train(data, tmp_path / "whole", steps=6)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, 2)
        train(data, tmp_path / "run", steps=6)
    if scratch_lost:
        shutil.rmtree(tmp_path / "run" / ".scratch")
    train(data, tmp_path / "run", steps=6, resume=True)
    assert_same_weights(tmp_path / "whole", tmp_path / "run")


def test_accepted_predictions_teach_but_are_never_scored(tmp_path):
    images = write_scenes(tmp_path / "data", {"": 4}, size=SIZE) / "images"
    shutil.move(images.with_name("masks"), tmp_path / "masks")
    drawn = 0
    with Project.open(images, tmp_path / "project") as project:
        values = np.array([project.add_class(name).value for name in "abc"], np.uint8)
        for number, item in enumerate(project.items()):
            edits = []
            if number < 2:
                edits += [
                    Brush(int(values[row]), 2, [(9, 9 + 20 * row), (60, 9 + 20 * row)]) for row in (0, 1)
                ]
            if number > 0:
                edits.append(Accept(values[np.array(Image.open(tmp_path / "masks" / item.name))]))
            for edit in edits:
                project.edit(item, edit, project.labels(item).revision)
            drawn += (project.labels(item).drawn != 255).sum()

    splits = split_dataset(open_dataset(tmp_path / "project"), None, DataOptions())
    whole = [sum(sample.counts.values()) == 96 * 128 for sample in splits.train]
    assert sum(whole) == 3 and len(whole) == 4 and not splits.val
    assert sum(sum(sample.counts.values()) for sample in splits.scored) == drawn
    train(tmp_path / "project", tmp_path / "run")
    assert "no held-out score" in (tmp_path / "run" / "report.html").read_text()
    assert msnet.evaluate(tmp_path / "run", tmp_path / "project", "all").pixels == drawn


def test_a_mosaic_with_strokes_keeps_half_its_size():
    found = Survey(20_000, np.inf, np.inf, photographs=False, upright=True).for_strokes()
    assert choose_scaling(found, Settings(), 512) == {"scaling": "tile", "size": 512, "span": 1024}


def test_a_thin_class_neither_spreads_nor_vanishes_under_corrective_strokes(tmp_path):
    rng = np.random.default_rng(0)
    truth = np.zeros(SIZE, np.int16)
    truth[20:23, 8:120] = truth[70:73, 8:120] = 1
    strokes = np.full(SIZE, 255, np.uint8)
    strokes[21, 20:60], strokes[25, 20:60], strokes[17, 20:60] = 1, 0, 0
    for kind in ("images", "masks"):
        (tmp_path / "data" / kind).mkdir(parents=True)
    for number in range(2):
        image = rng.normal(150 - 50 * truth[..., None], 12, (*SIZE, 3))
        Image.fromarray(image.astype(np.uint8)).save(tmp_path / "data" / "images" / f"{number}.png")
        Image.fromarray(strokes).save(tmp_path / "data" / "masks" / f"{number}.png")
    samples, classes = filled(tmp_path / "data", tmp_path, size=128, span=128)
    found = read_labels(samples[0], classes) == 1
    assert found[(21, 71), 8:120].mean() > 0.7
    assert truth[found].mean() > 0.9


def test_with_an_earlier_run_a_class_that_nobody_drew_is_kept(trained, tmp_path):
    data, truths = stroked(tmp_path / "data")
    for path in data.glob("masks/*"):
        strokes = np.array(Image.open(path))
        Image.fromarray(np.where(strokes == 2, 255, strokes)).save(path)
    model, config = store.load_model(trained[1])
    filler = Filler(model, config, tmp_path, torch.device("cpu"), torch.float32, trained=True)
    for sample in filler.fill(open_dataset(data, classes=config.classes).split("all"), 99):
        assert (read_labels(sample, config.classes)[truths[sample.image.stem] == 2] == 2).mean() > 0.7
