"""The arithmetic against independent versions, and the limits on memory and disk."""

import errno

import numpy as np
import pytest
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression

from msnet.store import weights_file
from msnet.training.live import UNLABELLED, LiveImage, LiveLearner, classifier, encoder, examples, overlay
from msnet.training.live.feature_cache import FeatureCache, key_of
from msnet.training.live.image_labels import ImageLabels, PackedLabels
from tests.training.live.painting import accuracy, strokes_on


def test_the_fit_is_scikit_learns():
    rng = np.random.default_rng(0)
    labels = rng.integers(0, 3, 300)
    features = (rng.normal(size=(300, 8)) + np.eye(3, 8)[labels]).astype(np.float32)
    shares = rng.dirichlet(np.full(300, 5)).astype(np.float32)
    peer = LogisticRegression(C=1 / classifier._DECAY, tol=1e-8).fit(features, labels, sample_weight=shares)

    inputs, targets = torch.from_numpy(features), torch.eye(3)[labels].T
    weights, bias = classifier.minimise_loss(
        inputs, torch.zeros(3, 300), targets, torch.from_numpy(shares), torch.zeros(3, 8), torch.zeros(3)
    )
    chances = (inputs @ weights.T + bias).softmax(dim=1)
    np.testing.assert_allclose(chances, peer.predict_proba(features), atol=0.02)


def test_the_guided_filter_is_the_equations():
    generator = torch.Generator().manual_seed(0)
    colours, chances = torch.rand(3, 48, 64, generator=generator), torch.rand(2, 48, 64, generator=generator)
    chances += colours[:2]
    radius = overlay._EDGE_RADIUS

    def near(cell, length):
        return range(max(cell - radius, 0), min(cell + radius + 1, length // 4))

    def regression(y, x):
        rows, columns = near(y, 48), near(x, 64)
        box = np.s_[:, 4 * rows.start : 4 * rows.stop, 4 * columns.start : 4 * columns.stop]
        inputs, outputs = colours[box].flatten(1).numpy(), chances[box].flatten(1).numpy()
        moments = np.cov(inputs, outputs, bias=True)
        slopes = np.linalg.solve(moments[:3, :3] + overlay._EDGE_VARIANCE * np.eye(3), moments[:3, 3:])
        return np.vstack([slopes, outputs.mean(axis=1) - inputs.mean(axis=1) @ slopes])

    # Pixel (0, 30) lies an eighth of the way from cell (0, 7) to cell (0, 8).
    expected = np.zeros(2)
    for cell, share in ((7, 7 / 8), (8, 1 / 8)):
        line = np.mean([regression(y, x) for y in near(0, 48) for x in near(cell, 64)], axis=0)
        expected += share * (np.append(colours[:, 0, 30], 1) @ line)
    np.testing.assert_allclose(overlay.follow_edges(chances, colours)[:, 0, 30], expected, atol=1e-4)


def test_packed_labels_come_back():
    planes = np.random.default_rng(0).choice(np.array([0, 3, 254, UNLABELLED], np.uint8), (3, 7, 9))
    packed = PackedLabels(ImageLabels(*planes), (7, 9))
    np.testing.assert_array_equal(packed.unpack(), planes)
    packed.replace(3, 254)
    np.testing.assert_array_equal(packed.unpack(), np.where(planes == 3, 254, planes))
    assert packed.classes == {0, 254}


def test_examples_stay_few_and_keep_a_rare_class():
    some = examples.Examples(
        torch.zeros(192, 1), torch.zeros(192, 0), torch.ones(192), torch.ones(192).bool()
    )
    pool = examples.ExamplePool()
    pool.replace("rare", {9: some}, newest=True)
    for image in range(300):
        pool.replace(image, {0: some, 1: some}, newest=True)
    groups = list(pool.groups())
    assert pool.classes == [0, 1, 9] and pool.has_enough([0, 1]) and not pool.has_enough([0, 9])
    assert sum(len(found.weights) for _, _, found in groups) < 4096
    assert 299 in {image for _, image, _ in groups}


def _taught(scenes, model, **options):
    learner = LiveLearner(list(scenes), model=model, **options)
    first = next(iter(scenes))
    learner.set_labels(first, strokes_on(scenes[first]))
    return learner


def test_the_cache_spares_the_slave_and_survives_damage(scenes, model, tmp_path, monkeypatch):
    *_, image = scenes
    cache = tmp_path / "cache"
    expected = _taught(scenes, model, cache=cache).predict(image)
    with monkeypatch.context() as patch:
        patch.delattr(encoder.Encoder, "_context")
        np.testing.assert_array_equal(_taught(scenes, model, cache=cache).predict(image), expected)

    cut, flipped = cache.rglob("*.safetensors")
    cut.write_bytes(cut.read_bytes()[:500])
    flipped.write_bytes(flipped.read_bytes()[:-200] + b"\x7f" * 200)
    np.testing.assert_array_equal(_taught(scenes, model, cache=cache).predict(image), expected)


def test_a_full_disk_or_a_file_in_the_way_does_no_harm(scenes, model, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(weights_file, "save_file", full)
    *_, image = scenes
    for cache in (tmp_path / "cache", image.path):
        assert accuracy(_taught(scenes, model, cache=cache), image, scenes[image]) > 0.97
    assert not list((tmp_path / "cache" / "features").iterdir())


def test_a_changed_image_is_seen_anew(scenes, model, tmp_path):
    first, second, *_ = scenes
    learner = _taught(scenes, model, cache=tmp_path / "cache")
    for image in (first, second):
        learner.prepare(image)
        with Image.open(image.path) as file:
            turned = np.rot90(np.array(file))
        Image.fromarray(turned).save(image.path)
        assert accuracy(learner, image, np.rot90(scenes[image])) > 0.95


def test_the_disk_limit_holds_across_starts_and_spares_other_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    keys = [key_of(number) for number in range(8)]
    for key in keys:
        cache = FeatureCache(tmp_path, 3 * 8192)
        cache.put(key, [torch.ones(1500)])
        assert sum(path.stat().st_size for path in tmp_path.glob("*.safetensors")) <= 3 * 8192
    assert cache.get(keys[0]) is None and cache.get(keys[-1])[0].tolist() == [1] * 1500
    assert (tmp_path / "notes.txt").exists()


def test_background_work_leaves_the_open_image_in_memory(scenes, model):
    def made(limit):
        options = {"cache": None, "memory_bytes": limit, "disk_bytes": 0, "device": "cpu"}
        return encoder.Encoder(list(scenes), model, None, **options)

    first, *others = scenes
    limited = made(2 * made(0).features(first).nbytes)
    kept = limited.features(first)
    for image in others:
        limited.features(image, background=True)
    assert limited.features(first) is kept
    for image in others[:2]:
        limited.features(image)
    assert limited.features(first) is not kept


def test_a_window_outside_the_image_is_refused(scenes, model):
    first, *_ = scenes
    with pytest.raises(ValueError, match="too small"):
        LiveLearner([], model=model).prepare(LiveImage(first.path, (0, 100, 64, 64)))
