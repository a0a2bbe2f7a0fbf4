import copy
import dataclasses
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from msnet.inference import Segmenter
from msnet.inference.assembly import Assembler
from msnet.inference.backends import packing, torch_assembly
from msnet.inference.backends.torch_assembly import DeviceAssembler
from tests.inference.helpers import build, photo
from tests.toys import toy_config, toy_model

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")

CASES = [
    ({}, {}),
    ({}, {"flip": True, "scales": (0.5, 1), "slave": True}),
    ({"scaling": "tile", "size": 48, "span": 40}, {"flip": True}),
    ({"scaling": "tile"}, {"crf": True}),
]
IMAGES = [
    photo(*shape, seed) for seed, shape in enumerate([(48, 64), (101, 110), (48, 64), (1, 9), (48, 64)])
]


def assert_alike(found, expected, tolerance):
    assert (found.indices == expected.indices).mean() > 1 - 10 * tolerance
    same = found.indices == expected.indices
    np.testing.assert_allclose(found.confidence[same], expected.confidence[same], atol=tolerance)
    assert np.abs(found.probabilities - expected.probabilities).mean() < tolerance
    assert found.mean_confidence == pytest.approx(expected.mean_confidence, abs=tolerance)
    if expected.slave_indices is not None:
        assert (found.slave_indices == expected.slave_indices).mean() > 1 - 10 * tolerance


@pytest.mark.parametrize(("rule", "options"), CASES)
@pytest.mark.parametrize("assembler", [Assembler(), DeviceAssembler(torch.device("cpu"))])
def test_every_assembler_gives_the_same(assembler, rule, options, monkeypatch):
    monkeypatch.setattr(torch_assembly, "_VALUES_AT_ONCE", 20_000)  # several strips
    _, segmenter = build(dataclasses.replace(toy_config(5, **rule), temperature=1.7))
    expected = [segmenter.predict(image, **options) for image in IMAGES]
    segmenter.backend.assembler = assembler
    for found, wanted in zip(segmenter.predict_many(IMAGES, **options), expected, strict=True):
        assert_alike(found, wanted, 1e-4)


def test_without_the_private_operators_the_public_ones_run(monkeypatch):
    expected = build(toy_config())[1].predict(IMAGES[0])
    monkeypatch.setattr(torch.ops.mkldnn, "_convolution_pointwise", None)
    packing.packing_works.cache_clear()
    _, segmenter = build(toy_config())
    packing.packing_works.cache_clear()
    assert not any(isinstance(module, packing.PackedConv) for module in segmenter.backend.model.modules())
    assert_alike(segmenter.predict(IMAGES[0]), expected, 1e-4)


def test_planning_and_assembling_import_nothing_heavy():
    code = "import sys, msnet.inference.predictor; print(*{'torch', 'numba', 'scipy', 'pydantic'} & {*sys.modules})"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


@needs_cuda
@pytest.mark.parametrize(("rule", "options"), CASES)
def test_cuda_gives_what_the_cpu_does(rule, options, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    config = toy_config(5, **rule)
    (_, cpu), (_, gpu) = build(config), build(config, "cuda")
    expected = [cpu.predict(image, **options) for image in IMAGES]
    for _ in range(4):  # eagerly, then as graphs
        for found, wanted in zip(gpu.predict_many(IMAGES, **options), expected, strict=True):
            assert_alike(found, wanted, 3e-3)
    assert gpu.backend.graphs.graphs


@needs_cuda
def test_a_graph_serves_many_threads_and_leaves_earlier_predictions_alone():
    config = toy_config(5)
    segmenter = Segmenter(toy_model(config), config, device="cuda")
    images = [photo(48, 64, seed) for seed in range(12)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(segmenter.predict, images))
    assert len(segmenter.backend.graphs.graphs) == 1
    for image, prediction in zip(images, found, strict=True):
        assert_alike(prediction, copy.deepcopy(segmenter).predict(image), 1e-2)


@needs_cuda
def test_a_model_that_cannot_be_captured_runs_eagerly():
    _, segmenter = build(toy_config(), "cuda")
    expected = segmenter.predict(IMAGES[0])

    def refuse(*_):
        if torch.cuda.is_current_stream_capturing():
            raise RuntimeError("not in a graph")

    segmenter.backend.network.register_forward_hook(refuse)
    for _ in range(4):
        assert_alike(segmenter.predict(IMAGES[0]), expected, 1e-4)
    assert not segmenter.backend.graphs.graphs


@pytest.mark.parametrize(("rule", "options"), CASES[:3])
def test_threads_that_assemble_keep_the_order_and_the_results(rule, options, tmp_path):
    _, segmenter = build(toy_config(5, **rule))
    segmenter.backend.assembler = DeviceAssembler(torch.device("cpu"))
    segmenter.backend.batch_pixels = 2 * 48 * 64
    images = [*IMAGES, *IMAGES, tmp_path / "missing.png", *IMAGES]
    expected = list(segmenter.stream_many(images, **options))
    segmenter.backend.assembler_threads = 2
    for found, wanted in zip(segmenter.stream_many(images, **options), expected, strict=True):
        assert str(found.error) == str(wanted.error)
        for (_, _, prediction), (_, _, same) in zip(found.pieces, wanted.pieces, strict=True):
            np.testing.assert_array_equal(prediction.indices, same.indices)
            np.testing.assert_array_equal(prediction.sampled_confidence, same.sampled_confidence)
