import copy
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

import msnet
from msnet.errors import SettingsError
from msnet.inference.backends import halves
from msnet.inference.backends.openvino import choosing, library, quantised_halves
from msnet.inference.backends.openvino.running import OpenVinoBackend
from msnet.models import build_model, find_spec
from msnet.store import save_model
from tests.inference.video.clips import pan, texture
from tests.toys import TOY_BACKBONE, toy_config, toy_spec, wake

pytestmark = pytest.mark.skipif(not library.is_installed(), reason="no OpenVINO")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr(choosing, "_WORTHWHILE_BYTES", range(2**30))
    monkeypatch.setattr(choosing.platform, "machine", lambda: "x86_64")
    return tmp_path / "cache" / "msnet" / "openvino"


def saved(folder, spec=None, seed=0):
    config = toy_config(spec=spec)
    torch.manual_seed(0)
    save_model(folder, wake(build_model(config.architecture, 3), seed), config)
    return folder


def load(run, **options):
    return msnet.load(run, device="cpu", precision="fp32", **options)


def uses_openvino(segmenter):
    return isinstance(segmenter.backend, OpenVinoBackend)


@pytest.mark.parametrize(
    "spec",
    [toy_spec(), find_spec("msnet-fb2", backbone=TOY_BACKBONE), find_spec("fcn8s", backbone=TOY_BACKBONE)],
    ids=["practical", "paper", "no slave"],
)
def test_it_gives_the_probabilities_of_pytorch(tmp_path, spec):
    run = saved(tmp_path / "run", spec)
    quick, plain = load(run, backend="openvino"), load(run, backend="torch")
    assert uses_openvino(quick) and not uses_openvino(plain)
    # An image that is resized is rounded to 8 bits again.
    for image, slack in ((texture(64, 37), 1e-3), (texture(9, 64), 1e-3), (texture(90, 130), 0.03)):
        found, expected = (segmenter.predict(image, slave=True) for segmenter in (quick, plain))
        assert found.probabilities == pytest.approx(expected.probabilities, abs=slack)
        assert np.mean(found.slave_indices == expected.slave_indices) > 0.98
    found, expected = (list(segmenter.video(pan(5, 48, 64), key_every=3)) for segmenter in (quick, plain))
    assert found[2].probabilities == pytest.approx(expected[2].probabilities, abs=0.01)


def test_only_many_images_pay_for_a_conversion_and_a_segmenter_keeps_its_masks(tmp_path, cache):
    run, frames = saved(tmp_path / "run"), pan(3)
    single = load(run)
    before = single.predict(frames[0])
    assert len(list(load(run).predict_many(frames[:1]))) == 1
    assert not cache.exists()

    many = load(run)
    first = next(many.predict_many(frames))
    assert uses_openvino(many) and uses_openvino(load(run))
    assert np.array_equal(copy.deepcopy(many).predict(frames[0]).probabilities, first.probabilities)
    assert np.array_equal(next(many.video(frames, key_every=1)).probabilities, first.probabilities)
    assert np.array_equal(next(single.video(frames, key_every=1)).probabilities, before.probabilities)

    assert not uses_openvino(load(saved(run, seed=1)))  # other weights in the same place


def test_a_damaged_cache_is_made_again(tmp_path, cache):
    run = saved(tmp_path / "run")
    load(run, backend="openvino")
    next(cache.glob("*/master.bin")).write_bytes(b"x")
    assert not uses_openvino(load(run))
    assert uses_openvino(load(run, backend="openvino"))


def test_a_conversion_that_differs_from_pytorch_is_refused_once(tmp_path, monkeypatch, capsys):
    run = saved(tmp_path / "run")
    monkeypatch.setattr(halves, "_MOST_ERROR", -1)
    for _ in range(2):
        segmenter = load(run)
        assert len(list(segmenter.predict_many(pan(2)))) == 2 and not uses_openvino(segmenter)
    assert capsys.readouterr().err.count("differ from PyTorch's") == 1


def test_an_unknown_back_end_is_refused(tmp_path):
    with pytest.raises(SettingsError, match="auto, torch or openvino"):
        load(saved(tmp_path / "run"), backend="tensorrt")


def test_its_telemetry_is_never_imported(tmp_path):
    # A stand-in comes first on the path, so that a failure here sends nothing either.
    (tmp_path / "openvino_telemetry.py").write_text("raise SystemExit('telemetry was imported')")
    script = (
        f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import msnet, numpy;"
        f"segmenter = msnet.load({str(saved(tmp_path / 'run'))!r}, device='cpu', backend='openvino');"
        "segmenter.predict(numpy.zeros((8, 8, 3), 'uint8'));"
        "assert 'openvino' in sys.modules and 'openvino.tools.ovc' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_video_takes_8_bit_halves_only_if_they_stay_close(tmp_path, monkeypatch, cache):
    frames, run = pan(1, 48, 64), saved(tmp_path / "run")
    monkeypatch.setattr(msnet.hardware, "choose_precision", lambda *choice: torch.float32)
    exact = next(load(run).video(frames)).probabilities
    assert not list(cache.glob("*/*/*.xml"))  # a precision that was asked for is kept to
    monkeypatch.setattr(quantised_halves, "_MOST_ERROR", {"slave.xml": 0, "master.xml": 0})
    assert np.array_equal(next(msnet.load(run, device="cpu").video(frames)).probabilities, exact)

    shutil.rmtree(cache)
    monkeypatch.setattr(quantised_halves, "_MOST_ERROR", {"slave.xml": 1, "master.xml": 1})
    assert 0 < np.abs(next(msnet.load(run, device="cpu").video(frames)).probabilities - exact).mean() < 0.02


def test_a_run_that_is_gone_or_a_cache_that_cannot_be_written_leaves_pytorch(tmp_path, capsys):
    run = saved(tmp_path / "run")
    first, second = load(run), load(run)
    (tmp_path / "cache").write_text("a file in the way")
    assert len(list(first.video(pan(2)))) == 2 and "XDG_CACHE_HOME" in capsys.readouterr().err
    shutil.rmtree(run)
    assert len(list(second.video(pan(2)))) == 2 and not uses_openvino(second)


def test_small_images_go_in_batches_and_keep_their_own_masks(tmp_path):
    segmenter, frames = load(saved(tmp_path / "run"), backend="openvino"), pan(5)
    assert segmenter.backend.batch_size((128, 128)) > 1 == segmenter.backend.batch_size((360, 480))
    for together, frame in zip(segmenter.predict_many(frames), frames, strict=True):
        assert together.probabilities == pytest.approx(segmenter.predict(frame).probabilities, abs=1e-4)
