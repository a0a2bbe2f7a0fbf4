import itertools

import numpy as np
import pytest
import torch
from PIL import Image

import msnet
from msnet import hardware, store
from msnet.classes import ClassTable
from msnet.cli import main
from msnet.errors import DataError, RunError, SettingsError
from msnet.images import Window
from msnet.inference import inputs, planning
from msnet.inference.inputs import ImagePart
from tests.inference.helpers import build, count_batches, photo
from tests.toys import toy_config, toy_model, toy_run


@pytest.mark.parametrize("scaling", ["fit", "tile"])
def test_predict_many_gives_what_predict_does_in_order(tmp_path, monkeypatch, scaling):
    monkeypatch.setattr(planning, "_ONE_PIECE_PIXELS", 300 * 200)
    monkeypatch.setattr(planning, "_PIECE_SIDE", 256)
    _, segmenter = build(toy_config(5), scaling=scaling)
    shapes = [(48, 64), (30, 20), (48, 64), (270, 300), (48, 64), (70, 90)]
    images = [photo(*shape, seed) for seed, shape in enumerate(shapes)]
    Image.fromarray(images[2]).save(tmp_path / "a.png")
    given = [*images[:2], tmp_path / "a.png", images[3], Image.fromarray(images[4]), images[5] / 255]
    for found, image in zip(segmenter.predict_many(iter(given), flip=True), images, strict=True):
        expected = segmenter.predict(image, flip=True)
        assert (found.labels == expected.labels).mean() > 0.999
        np.testing.assert_allclose(found.probabilities, expected.probabilities, atol=1e-4)


def test_predict_many_is_batched_and_lazy_and_takes_a_reused_buffer(monkeypatch):
    _, segmenter = build(toy_config())
    expected = [segmenter.predict(photo(48, 64, seed)).confidence for seed in range(10)]
    segmenter.backend.batch_pixels = 4 * 48 * 64
    batches, taken = count_batches(segmenter, monkeypatch), []

    def camera():
        buffer = np.empty((48, 64, 3), np.uint8)
        for seed in itertools.count():
            taken.append(seed)
            buffer[:] = photo(48, 64, seed)
            yield buffer

    found = itertools.islice(segmenter.predict_many(camera()), 10)
    np.testing.assert_allclose([each.confidence for each in found], expected, atol=1e-4)
    assert batches == [4, 4, 4] and len(taken) <= 20


def test_a_bad_image_names_itself_in_its_turn(tmp_path):
    _, segmenter = build(toy_config())
    good = photo(48, 64)
    (tmp_path / "cut.png").write_bytes(b"\x89PNG")
    for bad, name in [(tmp_path / "cut.png", "cut.png"), (np.zeros((9, 9, 5)), "Image 1")]:
        predictions = segmenter.predict_many([good, bad, good])
        assert next(predictions).labels.shape == (48, 64)
        with pytest.raises(DataError, match=name):
            next(predictions)
    first, bad, part = segmenter.stream_many(
        [good, tmp_path / "cut.png", ImagePart(good, Window(3, 4, 5, 6))]
    )
    assert isinstance(bad.error, DataError) and first.finished
    [(_, _, whole)], [(window, _, cut)] = first, part
    assert np.array_equal(cut.indices, whole.indices[window.slices])
    with pytest.raises(SettingsError, match="many images"):
        next(segmenter.predict_many("photos"))


def test_a_huge_image_never_runs_the_model_again(monkeypatch):
    _, segmenter = build(toy_config(scaling="tile", span=128))
    pixels = photo(300, 560)
    expected = segmenter.predict(pixels, slave=True)
    monkeypatch.setattr(planning, "_ONE_PIECE_PIXELS", 1000)
    monkeypatch.setattr(planning, "_PIECE_SIDE", 256)
    found = segmenter.predict(pixels, slave=True)
    batches = count_batches(segmenter, monkeypatch)
    assert len(found.pieces) == 6 and np.array_equal(found.slave_indices, expected.slave_indices)
    np.testing.assert_allclose(found.confidence, expected.confidence, atol=1e-5)
    np.testing.assert_allclose(found.probabilities, expected.probabilities, atol=1e-5)
    assert found.mean_confidence == pytest.approx(expected.confidence.mean(), abs=0.01)
    assert batches == []


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_shrinking_while_reading_matches_the_models_own(monkeypatch, dtype):
    _, segmenter = build(toy_config(dtype=dtype), scaling="fit")
    pixels = photo(200, 310).astype(dtype)
    expected = segmenter.predict(pixels).probabilities
    monkeypatch.setattr(inputs, "_SHRUNK_PIXELS", 1)
    monkeypatch.setattr(inputs, "_STRIP_PIXELS", 5000)
    np.testing.assert_allclose(segmenter.predict(pixels).probabilities, expected, atol=0.01)


def test_save_writes_what_the_command_does(tmp_path):
    rasterio = pytest.importorskip("rasterio")
    run = toy_run(tmp_path / "run", classes=ClassTable.from_names(list("abc"), [7, 30, 2]))
    pixels = photo(48, 64).clip(1, None)
    pixels[:5] = 0
    Image.fromarray(pixels).save(tmp_path / "a.png")
    place = {"crs": "EPSG:32640", "transform": rasterio.Affine(2, 0, 320_000, 0, -2, 2_790_000)}
    shape = {"height": 48, "width": 64, "count": 3, "dtype": "uint8", "nodata": 0}
    with rasterio.open(tmp_path / "b.tif", "w", **shape, **place) as file:
        file.write(pixels.transpose(2, 0, 1))
    segmenter = msnet.load(run)
    for name in ("a.png", "b.tif"):
        main(["predict", str(run), str(tmp_path / name), "--out", str(tmp_path / "command")])
        segmenter.predict(tmp_path / name).save(tmp_path / "library" / name)
        assert (tmp_path / "library" / name).read_bytes() == (tmp_path / "command" / name).read_bytes()
    [(_, _, piece)] = segmenter.stream(tmp_path / "b.tif", Window(10, 20, 8, 8))
    piece.save(tmp_path / "piece.tif")
    with rasterio.open(tmp_path / "piece.tif") as file:
        assert (file.crs, file.transform) == (place["crs"], rasterio.Affine(2, 0, 320_040, 0, -2, 2_789_980))
    for name, cause in [("a.png", "the image itself"), ("a.jpg", "must end in")]:
        with pytest.raises(SettingsError, match=cause):
            segmenter.predict(tmp_path / "a.png").save(tmp_path / name)


def test_the_model_is_the_runs_own_and_trainable(tmp_path):
    run = toy_run(tmp_path / "run")
    segmenter, late = msnet.load(run, device="cpu"), msnet.load(run)
    torch.testing.assert_close(segmenter.model.state_dict(), store.load_model(run)[0].state_dict())
    segmenter.model.train()(torch.randn(2, 3, 32, 32)).sum().backward()
    assert segmenter.model.scorer.weight.grad is not None
    store.save_model(run, toy_model(late.config, seed=1), late.config)
    with pytest.raises(RunError, match="changed"):
        _ = late.model


def test_predictions_follow_changes_to_the_model(tmp_path):
    segmenter, pixels = msnet.load(toy_run(tmp_path / "run")), photo(48, 64)
    before = segmenter.fingerprint(), segmenter.model_fingerprint()
    assert segmenter.predict(pixels).indices.min() < 2
    with torch.no_grad():
        segmenter.model.scorer.bias[2] += 1000
    assert segmenter.predict(pixels).indices.min() == 2
    assert not {segmenter.fingerprint(), segmenter.model_fingerprint()} & set(before)


def test_loading_leaves_the_host_program_alone(tmp_path, monkeypatch):
    run = toy_run(tmp_path / "run")
    for name in ("keep_freed_memory", "limit_threads"):
        monkeypatch.setattr(hardware, name, None)
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    msnet.load(run).predict(photo(48, 64))
    assert torch.equal(torch.get_rng_state(), state) and torch.get_num_threads() == threads
    assert torch.is_grad_enabled()


def test_predictions_follow_an_edit_of_one_class(tmp_path):
    segmenter = msnet.load(toy_run(tmp_path / "run", num_classes=20))
    for layer in segmenter.model.class_layers():
        layer.bias.data[-1] += 1000
    assert (segmenter.predict(photo(48, 64)).labels == 19).mean() > 0.05
