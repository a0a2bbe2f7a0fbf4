import shutil

import numpy as np
import pytest
from PIL import Image

import msnet
from msnet.errors import DataError
from msnet.export import write_runner
from msnet.export.halves_files import export_halves
from msnet.export.runner import Runner
from msnet.files import OutputFolder
from tests.export.test_runner import run_alone
from tests.inference.video.clips import pan, write_clip


@pytest.fixture(scope="module")
def shipped(fitted, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shipped")
    written = export_halves(fitted.run, shutil.copy(fitted.file, folder / "model.onnx"), OutputFolder(folder))
    assert [path.name for path in written] == ["model.master.onnx", "model.slave.onnx"]
    return folder


def test_the_runner_gives_the_masks_of_the_library_without_torch(fitted, shipped):
    clip = write_clip(shipped / "clip.mp4", pan(9))
    runner = write_runner(shipped)
    run_alone(shipped, runner, "model.onnx", clip, "out", "--overlay", without=())
    assert (shipped / "out/clip_overlay.mp4").is_file()
    for expected in msnet.load(fitted.run, precision="fp32").video(clip):
        found = np.array(Image.open(shipped / f"out/clip/{expected.number:06d}.png"))
        assert np.mean(found == expected.labels) > 0.999
    assert not all(found.key for found in Runner(shipped / "model.onnx").predictor.video(clip))


def test_without_its_halves_a_file_runs_whole_and_with_anothers_it_refuses(shipped, fitted, tmp_path):
    whole = shutil.copy(fitted.file, tmp_path / "model.onnx")
    assert all(found.key for found in Runner(whole).predictor.video(pan(3)))
    for part in ("slave", "master"):
        shutil.copy(shipped / f"model.{part}.onnx", tmp_path)
    whole.write_bytes(whole.read_bytes().replace(b"floor", b"other"))
    with pytest.raises(DataError, match="Export again"):
        list(Runner(whole).predictor.video(pan(3)))
