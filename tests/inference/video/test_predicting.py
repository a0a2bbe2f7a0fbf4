import itertools
import threading
import time

import cv2
import numpy as np
import pytest

from msnet.classes import ClassTable
from msnet.errors import DataError, SettingsError
from msnet.inference import Segmenter
from msnet.inference.backends import Backend, Halves
from msnet.inference.inputs import standardise
from msnet.inference.predictor import Predictor
from msnet.inference.video import parts, tracking
from msnet.inference.video.video_reader import Video
from msnet.models import build_model
from msnet.models.normaliser import Normaliser
from tests.inference.video.clips import pan, texture, write_clip
from tests.toys import toy_config, wake

SIZE = (96, 128)


class RedFinder(Backend, Halves):
    """A Slave that finds what is more red than blue, and a Master that only repeats it."""

    multiple = 4

    def __init__(self):
        self.looks = self.segments = 0
        self.may_look = threading.Event()
        self.may_look.set()

    def halves(self):
        return self

    def look(self, image):
        assert self.may_look.wait(20)
        self.looks += 1
        return [cv2.resize(image[..., [2, 0]], None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA)]

    def segment(self, image, context):
        self.segments += 1
        return context[0].copy()


@pytest.fixture
def finder():
    return Predictor(RedFinder(), ClassTable.from_names(["blue", "red"]), toy_config(size=128).preprocessing)


def patches(width, seed=0):
    return cv2.resize(texture(48, width // 2, seed), (width, SIZE[0]), interpolation=cv2.INTER_CUBIC)


def moving(count, step=3, seed=0):
    scene = patches(SIZE[1] + count * step, seed)
    return [scene[:, n * step : n * step + SIZE[1]] for n in range(count)]


def agreement(prediction, frame):
    return np.mean(prediction.labels == (frame[..., 0] > frame[..., 2]))


def still(count):
    scene = patches(SIZE[1]) * np.array([0.1, 0.8, 0.5]) + (5, 5, 100)
    noise = np.random.default_rng(0).normal(0, 2, (count, *scene.shape))
    return list((scene + noise).clip(0, 255).astype(np.uint8))


def toy_segmenter(**preprocessing):
    config = toy_config(**preprocessing)
    return Segmenter(wake(build_model(config.architecture, 3)).eval(), config, device="cpu", precision="fp32")


def test_the_context_follows_a_pan(finder):
    frames = moving(25)
    found = list(finder.video(frames, key_every=6))
    assert [p.number for p in found if p.key] == [0, 6, 12, 18, 24]
    assert finder.backend.looks == 5
    assert agreement(found[0], frames[3]) < 0.75  # what holding the key frame's mask would give
    assert min(map(agreement, found, frames)) > 0.9


def test_faster_motion_takes_more_key_frames(finder):
    slow, fast = (sum(p.key for p in finder.video(moving(40, step))) for step in (1, 5))
    assert 1 < slow < fast < 20


@pytest.mark.parametrize("key_every", [None, 50])
def test_a_new_scene_is_never_shown_an_old_answer(finder, key_every):
    frames = moving(4) + moving(4, seed=1)
    found = list(finder.video(frames, key_every=key_every))
    assert found[4].key
    assert np.array_equal(found[4].labels, next(finder.video(frames[4:])).labels)
    assert agreement(found[3], frames[3]) > 0.85


def test_a_still_camera_runs_neither_net(finder):
    assert len(list(finder.video(still(60)))) == 60
    assert finder.backend.looks == 1 and finder.backend.segments <= 4


@pytest.mark.parametrize("side", [8, 30])
def test_what_enters_a_still_scene_is_found_at_once_and_forgotten(finder, side):
    frames = still(45)
    for frame in frames[20:30]:
        frame[40 : 40 + side, 60 : 60 + side] = (250, 60, 20)
    red = [p.labels.sum() for p in finder.video(frames)]
    assert min(red[20:30]) > side**2 / 2
    assert not any(red[:20] + red[30:])


def test_a_slow_change_is_not_missed(finder):
    frames = [np.full((*SIZE, 3), (60 + n, 100, 120), np.uint8) for n in range(120)]
    assert list(finder.video(frames))[-1].labels.all()


def test_frames_are_taken_lazily_and_may_share_a_buffer(finder):
    frames, taken = moving(60, step=1), []

    def camera():
        buffer = frames[0].copy()
        for frame in frames:
            taken.append(frame)
            buffer[...] = frame
            yield buffer

    for found, expected in zip(
        finder.video(camera(), key_every=40), finder.video(frames, key_every=40), strict=True
    ):
        assert len(taken) - found.number <= tracking.LOOK_AHEAD + 1
        assert np.array_equal(found.labels, expected.labels)


def test_no_live_frame_waits_for_the_slave_and_late_ones_are_counted(finder):
    frames, answered = moving(30, step=1), threading.Semaphore(0)

    def camera():
        for frame in frames[:20]:
            yield frame
            assert answered.acquire(timeout=20)
        yield from frames[20:]

    video = finder.video(camera(), live=True, key_every=3)
    numbers = []
    for prediction in video:
        numbers.append(prediction.number)
        finder.backend.may_look.clear()  # from now on the Slave never finishes
        if prediction.number < 10:
            assert agreement(prediction, frames[prediction.number]) > 0.85
        answered.release()
        if prediction.number == 19:
            while video.dropped < 9:
                time.sleep(0.01)
        if prediction.number == 29:
            assert finder.backend.looks == 1
            finder.backend.may_look.set()
    assert numbers == [*range(20), 29] and video.dropped == 9


def test_a_key_frame_every_frame_gives_the_masks_of_still_images(tmp_path):
    segmenter, path = toy_segmenter(), write_clip(tmp_path / "a.mp4", pan(5))
    for found, frame in zip(segmenter.video(path, key_every=1), Video(path), strict=True):
        assert np.array_equal(found.labels, segmenter.predict(frame.pixels).labels)
        assert (found.number, found.time) == (frame.number, frame.time)


@pytest.mark.parametrize("options", [{}, {"flip": True}])
@pytest.mark.parametrize("run", [{}, {"scaling": "tile", "span": 48}, {"bands": 1}])
def test_any_run_takes_frames_of_any_size(run, options):
    segmenter = toy_segmenter(**run)
    frames = [*pan(6, 45, 67), *pan(3, 3, 200), *pan(3, 64, 9)]
    found = list(segmenter.video(frames, **options))
    assert [p.labels.shape for p in found] == [frame.shape[:2] for frame in frames]
    assert np.mean(found[0].labels == segmenter.predict(frames[0], **options).labels) > 0.95
    for first, again in zip(found, segmenter.video(frames, **options), strict=True):
        assert np.array_equal(first.labels, again.labels)


def test_every_frame_before_the_damage_is_given(tmp_path, finder):
    path = write_clip(tmp_path / "a.mp4", pan(20) + pan(20, seed=1), movflags="+faststart")
    path.write_bytes(path.read_bytes()[:-1200])
    numbers = []
    with pytest.raises(DataError) as caught:
        numbers.extend(p.number for p in finder.video(path, key_every=15))
    assert f"at frame {len(numbers)}," in str(caught.value) and len(numbers) >= 20


@pytest.mark.parametrize("options", [{"key_every": 0}, {"key_every": 2.5}, {"slave": True}])
def test_bad_options_are_refused_at_once(finder, options):
    with pytest.raises(SettingsError, match="key-every"):
        finder.video(itertools.repeat(still(1)[0]), **options)


@pytest.mark.parametrize(
    ("dtype", "bands", "low", "high"),
    [("uint8", 3, 0, 255), ("uint16", 1, 30000, 30100), ("float32", 5, -1, 2)],
)
def test_numpy_standardises_as_training_does(dtype, bands, low, high):
    torch = pytest.importorskip("torch")
    run = toy_config(bands=bands, dtype=dtype, low=(low,) * bands, high=(high,) * bands).preprocessing
    pixels = np.random.default_rng(0).uniform(low - (low != 0), high + 0.9, (7, 9, bands)).astype(dtype)
    if dtype == "float32":
        pixels[0, 0] = np.nan
    normaliser = Normaliser(run)
    expected = normaliser.standardise(normaliser.to_unit_range(torch.from_numpy(pixels.astype("f4"))[None]))
    found = standardise(pixels, run, 4)
    assert found[:7, :9] == pytest.approx(expected[0].permute(1, 2, 0).numpy(), abs=1e-4)
    assert found.shape[:2] == (8, 12) and not found[7:].any() and not found[:, 9:].any()


def test_with_a_still_camera_the_master_runs_only_where_something_moves(finder, monkeypatch):
    finder.preprocessing = toy_config(size=384).preprocessing
    frames = [cv2.resize(still(1)[0], (384, 288)) for _ in range(24)]
    for number, frame in enumerate(frames):
        frame[120:168, 40 + 4 * number : 88 + 4 * number] = patches(48)[:48] // 4 + (190, 40, 0)
    areas, segment = [], finder.backend.segment

    def measured(image, context):
        areas.append(image.size / frames[0].size)
        return segment(image, context)

    monkeypatch.setattr(finder.backend, "segment", measured)
    in_parts = list(finder.video(frames))
    assert np.median(areas) < 0.4
    monkeypatch.setattr(parts, "_LARGEST", 0)
    for found, whole in zip(in_parts, finder.video(frames), strict=True):
        assert np.count_nonzero(found.labels != whole.labels) < 0.02 * whole.labels.sum()
