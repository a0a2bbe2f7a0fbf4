"""Speed, accuracy and flicker of video, as ratios from one run. See docs/video.md.

    python -m benchmarks.video SMALL_RUN TINY_RUN CAMVID [--release CHECKOUT RUN]

A time is from decoded 480x360 frames to labels: the median of several rounds, in which everything takes its
turn. `--release` is a checkout of commit ffa1d66, and an `msnet-small` that it trained. The rows for smp and
for Ultralytics' net appear where those are installed.
"""

import argparse
import functools
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import msnet
from benchmarks import video_peers
from benchmarks.video_footage import VOID, Flicker, Shot, cut_out_things, read_split, still_camera
from msnet import hardware, metrics

_STILL_CAMERA_FRAMES = 75  # of each of two scenes
_STILL_IMAGES = 8  # in one round

Masks = list[NDArray[np.uint8]]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for name in ("small", "tiny", "camvid"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--release", type=Path, nargs=2, metavar=("CHECKOUT", "RUN"))
    parser.add_argument("--rounds", type=int, default=3)
    given = parser.parse_args()
    hardware.limit_threads()
    hardware.keep_freed_memory()

    small, tiny = msnet.load(given.small, device="cpu"), msnet.load(given.tiny, device="cpu")
    test, drive = read_split(given.camvid, "test"), read_split(given.camvid, "val")
    things = cut_out_things(test[::4])
    fixed = still_camera(test[len(test) // 3], things, _STILL_CAMERA_FRAMES, 0)
    fixed += still_camera(test[len(test) * 3 // 4], things, _STILL_CAMERA_FRAMES, 1)
    stills = [shot.pixels for shot in drive[:: len(drive) // _STILL_IMAGES][:_STILL_IMAGES]]

    notes = {}
    turns: dict[str, Callable[[], float]] = {}
    flicker = Flicker(drive)
    for name, segmenter in (("small", small), ("tiny", tiny)):
        notes[name] = f"{miou(test, every_frame(segmenter, test)):.1f} test mIoU"
        notes[f"{name} video"], notes[f"{name} flicker"] = compare(segmenter, drive, flicker)
        turns[name] = functools.partial(video_peers.time_stills, segmenter, stills)
        turns[f"{name} video"] = functools.partial(time_video, segmenter, drive)
    notes["still camera"], _ = compare(small, fixed, None)
    turns["still camera"] = functools.partial(time_video, small, fixed)

    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        turns.update(video_peers.smp_turns(tiny.config, stills, scratch))
        if given.release:
            turns["release"] = stack.enter_context(video_peers.Release(*given.release, stills, scratch))
        turns.update(video_peers.yolo_turns(stills, scratch))  # last, since importing it sets OMP_NUM_THREADS
        times: dict[str, list[float]] = {name: [] for name in turns}
        for _ in range(given.rounds):
            for name, turn in turns.items():
                times[name].append(1000 * turn())
    show({name: statistics.median(each) for name, each in times.items()}, notes)


def every_frame(segmenter: msnet.Segmenter, clip: list[Shot]) -> Masks:
    return [prediction.labels for prediction in segmenter.predict_many(shot.pixels for shot in clip)]


def miou(clip: list[Shot], masks: Masks) -> float:
    matrix = 0
    for shot, mask in zip(clip, masks, strict=True):
        labels = np.where(shot.labels == VOID, -1, shot.labels.astype(np.int16))
        matrix += metrics.confusion_matrix(labels, mask.astype(np.int16), VOID)
    return 100 * metrics.Scores(matrix).miou


def compare(segmenter: msnet.Segmenter, clip: list[Shot], flicker: Flicker | None) -> tuple[str, str]:
    """Video with default options against every frame as a still image: accuracy and flicker, in words."""
    masks, keys = [], 0
    for prediction in segmenter.video([shot.pixels for shot in clip]):
        masks.append(prediction.labels)
        keys += prediction.key
    stills = every_frame(segmenter, clip)
    accuracy = (
        f"{miou(clip, masks):.1f} mIoU against {miou(clip, stills):.1f}; {keys} key frames in {len(clip)}"
    )
    if flicker is None:
        return accuracy, ""
    ours, theirs = flicker.rate(masks), flicker.rate(stills)
    return accuracy, f"{ours / theirs:.2f} times | {ours:.2%} of pixels against {theirs:.2%}"


def time_video(segmenter: msnet.Segmenter, clip: list[Shot]) -> float:
    frames = [shot.pixels for shot in clip]
    started = time.perf_counter()
    for prediction in segmenter.video(frames):
        _ = prediction.labels
    return (time.perf_counter() - started) / len(frames)


def show(ms: dict[str, float], notes: dict[str, str]) -> None:
    smp = [name for name in ms if name.startswith("smp")]
    fastest = min(smp, key=ms.__getitem__, default="smp")
    release = "release" if "release" in ms else "small"
    titles = {"release": "commit ffa1d66's `predict`", "small": "a still image"}
    rows = (
        ("`msnet-small`, a still image", "small", release),
        ("`msnet-small`, video", "small video", release),
        ("`msnet-small`, a still camera", "still camera", release),
        ("`msnet-tiny`, a still image", "tiny", fastest),
        ("`msnet-tiny`, video", "tiny video", video_peers.YOLO),
    )
    print("| | ms a frame | against | its ms | speed | accuracy |\n|---|--:|---|--:|--:|---|")
    for title, name, peer in rows:
        against = "| |"
        if peer in ms and peer != name:
            against = f"{titles.get(peer, peer)} | {ms[peer]:.1f} | {ms[peer] / ms[name]:.2f}x"
        print(f"| {title} | {ms[name]:.1f} | {against} | {notes[name]} |")
    print("\n| flicker | of the every-frame rate | |\n|---|--:|---|")
    for name in ("small", "tiny"):
        print(f"| `msnet-{name}` | {notes[f'{name} flicker']} |")
    for name in smp:
        print(f"\n{name}: {ms[name]:.1f} ms", end="")
    print()


if __name__ == "__main__":
    main()
