import json
import os
import subprocess
import sys
from dataclasses import asdict, replace

import numba
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist
from scipy.special import softmax

from msnet.crf import NO_CHANGE, CRFSettings, refine, simd, tensors
from msnet.errors import DataError, SettingsError
from tests.toys import scene

WIDE = CRFSettings(5, 8, 20, 2, 1.5, iterations=5)


def guesses(classes, size, seed=0):
    """Blobs that ignore the picture, with noise: much for a CRF to change."""
    rng = np.random.default_rng(seed)
    blobs = gaussian_filter(rng.normal(size=(classes, *size)), (0, 4, 4))
    return softmax(20 * blobs + rng.normal(size=blobs.shape), axis=0).astype(np.float32)


def case(classes=4, size=(32, 40), seed=0):
    return scene(np.random.default_rng(seed), size, range(4))[0], guesses(classes, size, seed)


def brute_force(image, probabilities, crf):
    """The equation itself, with N x N kernels."""
    position = np.indices(image.shape[:2]).reshape(2, -1).T
    appearance = np.c_[position / crf.appearance_xy, image.reshape(-1, 3) / crf.appearance_rgb]
    pairwise = 0
    for weight, features in (
        (crf.appearance_weight, appearance),
        (crf.smoothness_weight, position / crf.smoothness_xy),
    ):
        kernel = np.exp(-0.5 * cdist(features, features, "sqeuclidean"))
        scale = kernel.sum(1) ** -0.5
        pairwise = pairwise + weight * scale[:, None] * kernel * scale
    q = p = probabilities.reshape(len(probabilities), -1)
    for _ in range(crf.iterations):
        q = softmax(np.log(p) + q @ pairwise, axis=0)
    return q.reshape(probabilities.shape)


def peer(image, probabilities, crf):
    densecrf = pytest.importorskip("pydensecrf.densecrf")
    classes, height, width = probabilities.shape
    model = densecrf.DenseCRF2D(width, height, classes)
    model.setUnaryEnergy(-np.log(probabilities).reshape(classes, -1))
    model.addPairwiseGaussian(crf.smoothness_xy, crf.smoothness_weight)
    model.addPairwiseBilateral(crf.appearance_xy, crf.appearance_rgb, image, crf.appearance_weight)
    return np.array(model.inference(crf.iterations)).reshape(probabilities.shape)


def agreement(a, b):
    return np.mean(a.argmax(0) == b.argmax(0))


@pytest.mark.parametrize("classes", [2, 8, 21])
def test_matches_brute_force(classes):
    image, p = case(classes)
    ours, exact = refine(image, p, WIDE), brute_force(image, p, WIDE)
    assert agreement(exact, p) < 0.9
    assert agreement(ours, exact) > 0.97  # the lattice approximates the Gaussian
    assert np.abs(ours - exact).sum(0).mean() < 0.1 * np.abs(p - exact).sum(0).mean()


@pytest.mark.parametrize(("size", "sigma"), [((9, 300), 1), ((20, 31), 2.5), ((6, 5), 40)])
def test_smoothness_kernel_is_the_gaussian(size, sigma):
    image, p = case(11, size)
    crf = CRFSettings(appearance_weight=0, smoothness_xy=sigma, iterations=2)
    np.testing.assert_allclose(refine(image, p, crf), brute_force(image, p, crf), atol=3e-3)


def test_lattice_gives_pydensecrfs_probabilities():
    image, p = case(5, (60, 80))
    crf = replace(WIDE, smoothness_weight=0)
    np.testing.assert_allclose(refine(image, p, crf), peer(image, p, crf), atol=2e-3)


@pytest.mark.parametrize("crf", [CRFSettings(), CRFSettings(4, 65, 3, 2, 2), CRFSettings(10, 80, 13, 3, 3)])
def test_matches_pydensecrf_on_a_photograph(shared_data, crf):
    photo = min((shared_data / "benchmarks/voc/JPEGImages").iterdir())
    image = np.array(Image.open(photo))[100:260, 100:300].copy()
    p = guesses(21, image.shape[:2])
    theirs = peer(image, p, crf)
    assert agreement(theirs, p) < 0.85
    assert agreement(refine(image, p, crf), theirs) >= 0.99


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(
    classes=st.integers(1, 20),
    size=st.tuples(st.integers(1, 20), st.integers(1, 140)),
    widths=st.tuples(st.floats(0.01, 100), st.floats(0.01, 100), st.floats(0.01, 6)),
    threads=st.integers(2, 7),
)
def test_threads_and_torch_give_the_same_probabilities(classes, size, widths, threads):
    image, p = case(classes, size)
    crf = CRFSettings(3, *widths[:2], 2, widths[2], iterations=3)
    q = refine(image, p, crf, threads=1)
    np.testing.assert_array_equal(refine(image, p, crf, threads=threads), q)
    np.testing.assert_allclose(q.sum(0), 1, atol=1e-5)
    np.testing.assert_allclose(tensors.mean_field(torch.tensor(image), torch.tensor(p), crf), q, atol=2e-4)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_tensors_come_back_on_their_device(device):
    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs a GPU")
    image, p = case()
    q = refine(torch.tensor(image, device=device), torch.tensor(p, device=device, requires_grad=True), WIDE)
    assert q.device.type == device
    np.testing.assert_allclose(q.cpu(), refine(image, p, WIDE), atol=1e-3)


def test_zero_stays_zero_and_pixels_without_an_opinion_follow_their_neighbours():
    image, p = np.zeros((12, 12, 3), np.uint8), np.zeros((3, 12, 12), np.float32)
    p[1] = 1
    p[:, 3, 3], p[:, 8, 8] = (0, 0, 1), 0
    crf = CRFSettings(appearance_weight=1000)
    for q in refine(image, p, crf), tensors.mean_field(torch.tensor(image), torch.tensor(p), crf).numpy():
        np.testing.assert_allclose([q[:, 3, 3], q[:, 8, 8]], [(0, 0, 1), (0, 1, 0)], atol=1e-6)


def test_one_pixel_and_one_class():
    pixel, p = np.zeros((1, 1, 3), np.uint8), np.array([0.4, 0.6], np.float32).reshape(2, 1, 1)
    np.testing.assert_allclose(refine(pixel, p), brute_force(pixel, p, CRFSettings()), atol=1e-5)
    np.testing.assert_array_equal(refine(case()[0], np.ones((1, 32, 40))), 1)


def test_layout_and_type_of_the_input_do_not_matter():
    image, p = case()
    grey, kept = image[..., 0], p.copy()
    expected = refine(np.dstack([grey] * 3), p)
    np.testing.assert_array_equal(p, kept)
    backwards = p[:, ::-1].copy()[:, ::-1]
    backwards.flags.writeable = False
    for picture, chances in (
        (grey, np.asfortranarray(p)),
        (grey[..., None], backwards),
        (Image.fromarray(grey), p.astype(np.float64)),
    ):
        q = refine(picture, chances)
        assert q.dtype == np.float32 and q.flags.c_contiguous
        np.testing.assert_array_equal(q, expected)


@pytest.mark.parametrize("crf", [NO_CHANGE, CRFSettings(iterations=0), CRFSettings(0, 1, 1, 0, 1)])
def test_settings_that_change_nothing_give_a_copy(crf):
    image, p = case()
    q = refine(image, p, crf)
    assert np.array_equal(q, p) and not np.shares_memory(q, p)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda image, p: (image[1:], p), r"Resize them, to get \(classes, 31, 40\)"),
        (lambda image, p: (image, p.transpose(1, 2, 0)), "class axis first"),
        (lambda image, p: (image, p[None]), "for one image"),
        (lambda image, p: (image[:0], p[:, :0]), "for one image"),
        (lambda image, p: (image.transpose(2, 0, 1), p), r"\(height, width, 3\)"),
        (lambda image, p: (image / 255, p), "uint8"),
        (lambda image, p: (image, np.where(p == p.max(), np.nan, p)), "NaN"),
        (lambda image, p: (image, torch.tensor(p).log()), "logits"),
        (lambda image, p: (image, p * np.inf), "logits"),
        (lambda image, p: (image, p[:1]), "sigmoid"),
        (lambda image, p: (image, p.astype(str)), "float32"),
    ],
)
def test_bad_input_is_named(spoil, message):
    with pytest.raises(DataError, match=message):
        refine(*spoil(*case()))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("appearance_weight", -1),
        ("appearance_xy", 0),
        ("appearance_rgb", float("nan")),
        ("smoothness_weight", "3"),
        ("smoothness_xy", float("inf")),
        ("iterations", 2.5),
    ],
)
def test_settings_out_of_range_are_named(name, value):
    with pytest.raises(SettingsError, match=name):
        CRFSettings(**{name: value})


def test_settings_made_of_numpy_numbers_survive_json():
    crf = CRFSettings(appearance_xy=np.float32(20), iterations=np.int64(3))
    assert CRFSettings(**json.loads(json.dumps(asdict(crf)))) == crf


def test_kernels_run_where_no_cache_can_be_written(monkeypatch):
    monkeypatch.setattr(numba.core.caching.CacheImpl, "_locator_classes", [])
    assert simd.kernel(lambda x: x + 1)(1) == 2


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_new_process_compiles_nothing_needs_no_torch_and_may_fork():
    refine(*case())
    script = """
import os, sys, numpy as np, msnet.crf
arguments = np.zeros((9, 9, 3), np.uint8), np.full((2, 9, 9), 0.5)
msnet.crf.refine(*arguments, threads=2)
assert "torch" not in sys.modules and not msnet.crf.arrays._update.stats.cache_misses
if os.fork() == 0:
    os._exit(int(not np.allclose(msnet.crf.refine(*arguments, threads=2), 0.5)))
sys.exit(os.wait()[1] != 0)
"""
    subprocess.run([sys.executable, "-W", "error", "-c", script], check=True, timeout=60)
