"""`msnet predict` on videos."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import msnet
from msnet.inference.files import videos
from msnet.inference.video import frame_predictions
from msnet.inference.video.video_reader import open_video
from tests.inference.test_predict_command import CLASSES, predict
from tests.inference.test_predict_objects import objects_of, table
from tests.inference.video.clips import pan, write_clip
from tests.toys import toy_run


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return toy_run(tmp_path_factory.mktemp("run"), classes=CLASSES)


@pytest.fixture(autouse=True)
def clip(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    return write_clip(Path("in/clip.mp4"), pan(5))


def frames_in(folder):
    return sorted(path.name for path in Path(folder).glob("*.png"))


def stop_after(monkeypatch, count):
    advance = frame_predictions.VideoPredictions.__next__

    def interrupted(video):
        frame = advance(video)
        if frame.number == count:
            raise KeyboardInterrupt
        return frame

    monkeypatch.setattr(frame_predictions.VideoPredictions, "__next__", interrupted)


def test_each_frame_gets_its_mask_its_polygons_and_its_rows(run, clip, monkeypatch):
    options = "--key-every", 1, "--overlay", "--polygons", "--objects", "objects.csv", "--areas", "areas.csv"
    assert predict(run, "in", "--out", "out", *options) == 0
    rows, areas = table("objects.csv"), table("areas.csv")
    for frame, totals in zip(msnet.load(run).video(clip, key_every=1), areas, strict=True):
        mask = np.array(Image.open(f"out/clip/{frame.number:06d}.png"))
        assert np.array_equal(mask, frame.labels)
        own = [int(row["area_px"]) for row in rows if row["frame"] == str(frame.number)]
        assert own == [where.sum() for _, where in objects_of(mask)] == [one.area for one in frame.objects()]
        assert (totals["image"], int(totals["road"])) == ("in/clip.mp4", (mask == 255).sum())
        assert float(totals["time"]) == pytest.approx(frame.number / 25)
        assert Path(f"out/clip/{frame.number:06d}.geojson").exists()
    assert len(list(open_video("out/clip_overlay.mp4"))) == 5

    Path("objects.csv").unlink()
    monkeypatch.delattr(videos.FrameWriter, "write")
    assert predict(run, "in", "--out", "out", *options) == 0 and table("objects.csv") == rows


def test_a_shorter_video_leaves_no_old_frame_and_takes_no_file_of_the_users(run, clip):
    assert predict(run, clip, "--out", "out", "--overlay") == 0
    write_clip(clip, pan(2))
    assert predict(run, clip, "--out", "out") == 0
    assert frames_in("out/clip") == ["000000.png", "000001.png"] and not Path("out/clip_overlay.mp4").exists()
    Path("out/clip/000001.png").write_text("mine")
    assert predict(run, clip, "--out", "out", "--flip") == 1
    assert Path("out/clip/000001.png").read_text() == "mine"


def test_an_interrupted_video_keeps_its_overlay_and_is_not_finished(run, clip, monkeypatch):
    with monkeypatch.context() as patch:
        stop_after(patch, 3)
        assert predict(run, clip, "--out", "out", "--overlay") == 130
    assert len(frames_in("out/clip")) == len(list(open_video("out/clip_overlay.mp4"))) == 3
    assert predict(run, clip, "--out", "out", "--overlay") == 0 and len(frames_in("out/clip")) == 5


def test_a_recording_ends_with_ctrl_c_hides_its_password_and_is_not_replaced(run, clip, monkeypatch, capsys):
    monkeypatch.setattr(frame_predictions, "open_video", lambda _, **options: open_video(clip, **options))
    stop_after(monkeypatch, 3)
    address = "rtsp://me:secret@camera.invalid/door"
    assert predict(run, address, "--out", "out", "--areas", "out/areas.csv") == 0
    assert [row["image"] for row in table("out/areas.csv")] == ["rtsp://camera.invalid/door"] * 3
    assert predict(run, address, "--out", "out") == 1 and len(frames_in("out/door")) == 3
    stored = [path.read_bytes() for path in Path("out").rglob("*") if path.is_file()]
    assert b"secret" not in b"".join(stored) and "secret" not in "".join(capsys.readouterr())


def test_a_file_that_is_no_video_stops_nothing_else(run, clip, capsys):
    Path("in/bad.mp4").write_text("no video")
    assert predict(run, "in", "--out", "out") == 1 and "bad.mp4" in capsys.readouterr().err
    assert len(frames_in("out/clip")) == 5
