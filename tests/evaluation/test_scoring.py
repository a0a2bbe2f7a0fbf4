import dataclasses
import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics as sk

from msnet import inference, metrics
from msnet.data import DataOptions, block_of, open_dataset
from msnet.data.reading.processes import Processes
from msnet.errors import DataError
from msnet.evaluation import draw_subset, evaluate_samples, score_masks
from msnet.images import Window, write_mask
from tests.toys import scene, toy_config, toy_model, toy_run, write_scenes


def segmenter_of(config):
    return inference.Segmenter(toy_model(config), config, precision="fp32")


@pytest.fixture(scope="module")
def segmenter():
    return segmenter_of(toy_config())


@pytest.fixture(scope="module")
def samples(segmenter, tmp_path_factory):
    folder = write_scenes(tmp_path_factory.mktemp("scenes"), {"": 7}, size=(70, 93))
    for path in (folder / "masks").iterdir():
        mask = np.array(Image.open(path))
        mask[:9] = 255
        Image.fromarray(mask).save(path)
    return open_dataset(folder, classes=segmenter.classes).split("all")


def truth_and_predictions(segmenter, samples):
    true = np.stack([np.array(Image.open(sample.labels.path)) for sample in samples])
    return true, [segmenter.predict(sample.image, slave=True) for sample in samples]


def test_scores_equal_scikit_learns_on_the_predicted_labels(segmenter, samples):
    evaluation = evaluate_samples(segmenter, samples, details=True)
    true, predictions = truth_and_predictions(segmenter, samples)
    for scores, field in ((evaluation.scores, "indices"), (evaluation.slave_scores, "slave_indices")):
        said = np.stack([getattr(prediction, field) for prediction in predictions])[true != 255]
        assert scores.miou == pytest.approx(sk.jaccard_score(true[true != 255], said, average="macro"))
    assert evaluation.images == 7
    assert (evaluate_samples(segmenter, samples).scores.matrix == evaluation.scores.matrix).all()


def test_the_sampled_calibration_error_is_that_of_all_pixels(segmenter, samples):
    true, predictions = truth_and_predictions(segmenter, samples)
    chances = np.stack([prediction.probabilities for prediction in predictions]).transpose(0, 2, 3, 1)
    whole = metrics.reliability(np.log(chances[true != 255]), true[true != 255])
    assert evaluate_samples(segmenter, samples).reliability(1.0).error == pytest.approx(whole.error, abs=0.01)


def test_a_random_part_says_how_many_of_how_many_were_scored(segmenter, samples):
    subset = draw_subset(samples, segmenter.classes, 5, fewest=5)
    evaluation = evaluate_samples(segmenter, subset)
    result = evaluation.to_json()
    assert (result["images"], result["images_offered"], result["pixels"]) == (5, 7, 5 * 61 * 93)
    assert evaluation.scores.pixels == pytest.approx(7 * 61 * 93, rel=0.001)
    assert "a random 5 of 7 images" in result["protocol"]
    assert "95% interval" in evaluation.caption() and "a random 5 of 7 images" in evaluation.caption()


def test_threads_and_batches_change_no_figure(segmenter, samples, monkeypatch):
    plain = evaluate_samples(segmenter, samples, details=True)
    monkeypatch.setattr(segmenter.backend, "reader_threads", 4)
    threaded = evaluate_samples(segmenter, samples, details=True)
    assert (threaded.scores.matrix == plain.scores.matrix).all() and (
        threaded.boundary == plain.boundary
    ).all()
    assert (threaded.intervals, threaded.temperature) == (plain.intervals, plain.temperature)


def test_other_processes_change_no_figure_and_load_no_torch(segmenter, samples, monkeypatch):
    monkeypatch.setattr("msnet.data.reading.processes._FEWEST_JOBS", 1)
    plain = evaluate_samples(segmenter, samples, details=True)
    with Processes(3) as processes:
        shared = evaluate_samples(segmenter, samples, details=True, processes=processes)
        loaded = processes.call(eval, "list(__import__('sys').modules)")
    assert "msnet.evaluation.counting" in loaded and "torch" not in loaded
    np.testing.assert_array_equal(shared.scores.matrix, plain.scores.matrix)
    np.testing.assert_array_equal(shared.boundary, plain.boundary)
    assert (shared.intervals, shared.temperature) == (plain.intervals, plain.temperature)


def test_an_unreadable_label_file_stops_the_threads_and_is_named(segmenter, tmp_path, monkeypatch):
    samples = open_dataset(write_scenes(tmp_path, {"": 5}), classes=segmenter.classes).split("all")
    samples[2].labels.path.write_text("no picture")
    monkeypatch.setattr(segmenter.backend, "reader_threads", 4)
    with pytest.raises(DataError, match=r"002\.png"):
        evaluate_samples(segmenter, samples)


def test_no_images_is_an_error(segmenter):
    with pytest.raises(DataError, match="no images"):
        evaluate_samples(segmenter, [])


def test_blocks_add_up_to_their_image(segmenter, samples):
    parts = [Window(0, 0, 70, 40), Window(0, 40, 30, 53), Window(30, 40, 40, 53)]
    blocks = [block_of(samples[0], segmenter.classes, part) for part in parts]
    whole = evaluate_samples(segmenter, samples[:1]).scores.matrix
    assert (evaluate_samples(segmenter, blocks, details=True).scores.matrix == whole).all()


def test_a_huge_tiff_is_scored_in_pieces_without_its_nodata(tmp_path, monkeypatch):
    rasterio = pytest.importorskip("rasterio")
    image, mask = scene(np.random.default_rng(0), (300, 530))
    image = image.clip(1)
    image[:, 200:290] = 0
    for kind in ("images", "masks", "out"):
        (tmp_path / "data" / kind if kind != "out" else tmp_path / kind).mkdir(parents=True)
    shape = {"height": 300, "width": 530, "count": 3, "dtype": "uint8", "nodata": 0}
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(2, 0, 500, 0, -2, 900)}
    with rasterio.open(tmp_path / "data/images/a.tif", "w", **shape, **place) as file:
        file.write(image.transpose(2, 0, 1))
    Image.fromarray(mask).save(tmp_path / "data/masks/a.png")
    segmenter = segmenter_of(toy_config(scaling="tile", size=128, span=128))
    samples = open_dataset(tmp_path / "data", classes=segmenter.classes).split("all")
    said = segmenter.predict(samples[0].image).indices
    valid = image.any(axis=2)
    expected = sk.confusion_matrix(mask[valid], said[valid])

    monkeypatch.setattr("msnet.inference.planning._ONE_PIECE_PIXELS", 1000)
    monkeypatch.setattr("msnet.inference.planning._PIECE_SIDE", 256)
    monkeypatch.setattr("msnet.evaluation.mask_scores._ONE_PIECE_PIXELS", 1000)
    monkeypatch.setattr("msnet.evaluation.mask_scores._PIECE_SIDE", 200)
    assert len(list(segmenter.stream(samples[0].image))) == 6
    evaluation = evaluate_samples(segmenter, samples, details=True)
    assert (evaluation.scores.matrix[:, :3] == expected).all()
    write_mask(tmp_path / "out/a.tif", said)
    assert (
        score_masks(tmp_path / "out", tmp_path / "data", DataOptions()).scores.matrix[:, :3] == expected
    ).all()

    (example,) = evaluation.gallery.showcase(0.5).typical
    small = Image.fromarray(np.where(valid, mask, np.int32(-1))).resize((480, 272), Image.Resampling.NEAREST)
    assert (example.labels == np.array(small)).mean() > 0.995


def test_the_crf_is_timed_apart_from_the_model(segmenter, samples):
    plain, refined = (evaluate_samples(segmenter, samples[:1], crf=crf) for crf in (False, True))
    said = segmenter.predict(samples[0].image, crf=True).indices[9:]
    assert refined.scores.predicted.tolist() == np.bincount(said.ravel(), minlength=3).tolist()
    assert plain.crf_seconds == 0 < refined.crf_seconds
    assert refined.model_seconds + refined.crf_seconds <= refined.seconds
    assert "CRF" in refined.protocol()


def test_a_mislabelled_area_is_found_where_the_model_is_sure(segmenter, tmp_path):
    config = dataclasses.replace(segmenter.config, temperature=1e-4)
    sure, unsure = segmenter_of(config), segmenter_of(dataclasses.replace(config, temperature=1e4))
    write_scenes(tmp_path, {"": 4})
    for image in (tmp_path / "images").iterdir():
        labels = sure.predict(image).labels
        if image.stem == "002":
            labels[:30, :30] = (labels[:30, :30] + 1) % 3
        Image.fromarray(labels).save(tmp_path / "masks" / image.name)
    samples = open_dataset(tmp_path, classes=sure.classes).split("all")

    shown = evaluate_samples(sure, samples, details=True).gallery.showcase(1.0, ["images/002.png"])
    assert [example.counts.name for example in shown.suspects + shown.worst] == ["images/002.png"] * 2
    assert shown.suspects[0].doubt.share == pytest.approx(26 * 26 / (48 * 64), rel=0.03)
    assert evaluate_samples(unsure, samples, details=True).gallery.doubts == {}


def test_each_image_counts_once_under_torchrun(tmp_path):
    run, data = toy_run(tmp_path / "run"), write_scenes(tmp_path / "data", {"": 7})
    launch = [sys.executable, "-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    command = ["-m", "msnet", "evaluate", run, data, "--json", "--device", "cpu", "--precision", "fp32"]
    done = subprocess.run(
        [*launch, "--nproc-per-node", "2", *command, "--report", tmp_path / "report.html"],
        capture_output=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr.decode()
    segmenter = inference.load(run, device="cpu", precision="fp32")
    alone = evaluate_samples(segmenter, open_dataset(data, classes=segmenter.classes).split("all"))
    result, expected = json.loads(done.stdout), alone.to_json()
    assert (result["images"], result["pixels"]) == (7, 7 * 48 * 64)
    for key in ("miou", "boundary_iou", "calibration_error"):
        assert result[key] == pytest.approx(expected[key], abs=1e-4)
    assert result["intervals"]["miou"] == pytest.approx(expected["intervals"]["miou"], abs=1e-4)
    assert (tmp_path / "report.html").read_text(encoding="utf-8").count("images/00") >= 7
