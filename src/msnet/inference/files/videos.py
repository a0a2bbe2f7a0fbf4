"""What is written for a video: each frame's files, one overlay, and the rows of all frames for the tables."""

import csv
import json
import re
import time
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Executor, Future
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from msnet.errors import MSNetError
from msnet.files import OutputFolder, OverwriteError
from msnet.images import Window
from msnet.inference.files import resuming
from msnet.inference.files.jobs import VideoJob
from msnet.inference.files.outputs import Extras, ImageWriter
from msnet.measure import ObjectClasses
from msnet.progress import bar, note

if TYPE_CHECKING:
    from msnet.inference.video.frame_predictions import FramePrediction, VideoPredictions

_FRAME_FILE = re.compile(r"\d{6,}(\.png|_confidence\.png|\.geojson|\.gpkg)")
_WAITING_FRAMES = 8


def frame_facts(job: VideoJob) -> Iterator[dict[str, Any]]:
    """What is recorded with each frame's mask, with its `frame` number and its `time`."""
    with job.frames.open(encoding="ascii") as file:
        yield from map(json.loads, file)


def earlier_files(job: VideoJob) -> list[Path]:
    """The files, ours or not, that have the names of this video's outputs."""
    paths = [path for path in (job.frames, job.objects, job.overlay) if path.exists()]
    if job.folder.is_dir():
        paths += [path for path in job.folder.iterdir() if _FRAME_FILE.fullmatch(path.name)]
    return paths


def finished_video(job: VideoJob, extras: Extras, key: str, out: OutputFolder) -> dict[str, Any] | None:
    """The video's facts, if all its files are there and were made under `key`. Corrected frames count."""
    facts = resuming.finished_facts(_own_paths(job, extras), [], key, out)
    if not facts or not facts["complete"] or (extras.totals and not facts["totals"]):
        return None
    of_frames = _of_frames(extras)
    for number in range(facts["frames"]):
        for path in of_frames.paths(job.frame(number)):
            if not path.exists() or resuming.recorded(path, out).get("key") != key:
                return None
    return facts


def require_no_recording(job: VideoJob) -> None:
    """A camera's frames cannot be predicted again, so its earlier results are not ours to replace."""
    if job.is_live and earlier_files(job):
        raise OverwriteError(
            f"{job.folder} holds an earlier recording of {job.name}. Nothing was written. "
            "Write somewhere else, or pass --overwrite."
        )


@dataclass
class _WrittenFrame:
    facts: dict[str, Any] = field(default_factory=dict)
    rows: list[list[Any]] = field(default_factory=list)
    overlay: NDArray[np.uint8] | None = None

    def put_overlay(self, window: Window, rgb: NDArray[np.uint8]) -> None:
        assert self.overlay is not None
        self.overlay[window.slices] = rgb


class FrameWriter:
    """Writes one video's frames in the threads of `pool`, and what they share in order.

    Damage, and Ctrl-C, end the video where it is: what was predicted is kept, and `stopped_by` says why.
    """

    def __init__(
        self,
        job: VideoJob,
        classes: ObjectClasses,
        extras: Extras,
        out: OutputFolder,
        key: str,
        pool: Executor,
    ) -> None:
        self._job, self._classes, self._extras = job, classes, extras
        self._out, self._key, self._pool = out, key, pool
        self._waiting: deque[Future[_WrittenFrame]] = deque()
        self.stopped_by: BaseException | None = None
        self.model_seconds = self.crf_seconds = 0.0
        self.facts: dict[str, Any] = {"key": key, "frames": 0, "totals": extras.totals}

    def write(self, video: "VideoPredictions") -> None:
        job, out = self._job, self._out
        first = next(video, None)  # before anything earlier is deleted
        if first is None:
            raise MSNetError(f"{job.name} gave no frame.")
        for path in earlier_files(job):
            out.remove(path)
        self.facts["bands"] = first.info.bands
        with ExitStack() as stack:
            scratch = {}
            for path in _own_paths(job, self._extras):
                scratch[path] = stack.enter_context(out.writing(path, job.path, self.facts))
            self._frames = stack.enter_context(scratch[job.frames].open("w", encoding="ascii"))
            if self._extras.objects:
                file = stack.enter_context(scratch[job.objects].open("w", newline="", encoding="utf-8"))
                self._table = csv.writer(file)
            if self._extras.overlay:
                from msnet.inference.video.mp4 import VideoWriter

                self._overlay = stack.enter_context(VideoWriter(scratch[job.overlay], video.rate))
            try:
                self._submit(first)
                self._submit_rest(video)
            except (MSNetError, KeyboardInterrupt) as reason:
                self.stopped_by = reason
            while self._waiting:
                self._collect()
            self.facts["complete"] = self.stopped_by is None
        if video.dropped:
            note(
                f"Dropped {video.dropped} frame(s) of {job.name}, which came faster than they were predicted."
            )

    def _submit_rest(self, video: "VideoPredictions") -> None:
        started = time.perf_counter()
        with bar(f"Predicting {self._job.name}", video.length or 1, eta=bool(video.length)) as progress:
            for count, frame in enumerate(video, start=1):
                self._submit(frame)
                rate = count / (time.perf_counter() - started)
                progress.update(count if video.length else 0, f"frame {frame.number}, {rate:.1f} a second")

    def _submit(self, frame: "FramePrediction") -> None:
        self.model_seconds += frame.model_seconds
        self.crf_seconds += frame.crf_seconds
        self._waiting.append(self._pool.submit(self._write_frame, frame))
        while self._waiting and (self._waiting[0].done() or len(self._waiting) > _WAITING_FRAMES):
            self._collect()

    def _write_frame(self, frame: "FramePrediction") -> _WrittenFrame:
        written, extras = _WrittenFrame(), self._extras
        if extras.overlay:
            written.overlay = np.empty((*frame.indices.shape, 3), np.uint8)
        writer = ImageWriter(
            self._job.frame(frame.number),
            frame.image,
            self._classes,
            _of_frames(extras),
            put_row=written.rows.append if extras.objects else None,
            put_overlay=written.put_overlay if extras.overlay else None,
        )
        facts = writer.write([(frame.window, frame.image.read(frame.window), frame)], self._out, self._key)
        seconds = None if frame.time is None else round(frame.time, 4)
        written.facts = facts | {"frame": frame.number, "time": seconds}
        return written

    def _collect(self) -> None:
        self._waiting[0].exception()  # Ctrl-C comes while waiting, and must not lose the frame
        written = self._waiting.popleft().result()
        self._frames.write(json.dumps(written.facts) + "\n")
        for row in written.rows:
            self._table.writerow([written.facts["frame"], written.facts["time"], *row])
        if written.overlay is not None:
            self._overlay.write(written.overlay, written.facts["time"])
        self.facts["frames"] += 1


def _own_paths(job: VideoJob, extras: Extras) -> list[Path]:
    paths = [job.frames]
    if extras.overlay:
        paths.append(job.overlay)
    if extras.objects:
        paths.append(job.objects)
    return paths


def _of_frames(extras: Extras) -> Extras:
    return replace(extras, overlay=False, objects=False)
