"""Segmenting many files. The predictor decodes ahead and runs batches, and threads write behind it."""

import errno
import os
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from msnet.errors import MSNetError, SettingsError
from msnet.files import OutputFolder
from msnet.images import Picture, Window
from msnet.inference.files import resuming, videos
from msnet.inference.files.finished_masks import measure_mask
from msnet.inference.files.jobs import Job, VideoJob
from msnet.inference.files.outputs import Extras, ImageWriter
from msnet.inference.planning import Options
from msnet.inference.prediction import Prediction
from msnet.inference.predictor import ImageResult, Predictor
from msnet.inference.video.sources import require_video_libraries
from msnet.measure import MeasureOptions, ObjectClasses
from msnet.progress import Bar, bar, note

if TYPE_CHECKING:
    from msnet.data.reading.processes import Processes

_MOST_WRITERS = 6
_WAITING_PIXELS = 2**24  # of images that are predicted and not yet written
_WAITING_IMAGES = 128


@dataclass
class Outcome:
    """`done` gives each finished job's `pixels` per class and mean `confidence`, skipped jobs included."""

    out: OutputFolder
    classes: ObjectClasses
    extras: Extras
    done: dict[Job, dict[str, Any]] = field(default_factory=dict)
    videos: dict[VideoJob, dict[str, Any]] = field(default_factory=dict)  # those that have any frames
    failed: dict[Job | VideoJob, str] = field(default_factory=dict)
    written: int = 0  # masks, of frames too
    skipped: int = 0
    had_outputs: bool = False  # before this call, so some may be stale
    corrected: list[Path] = field(default_factory=list)  # files of skipped jobs that the user has changed
    model_seconds: float = 0.0
    crf_seconds: float = 0.0
    lock: threading.Lock = field(default_factory=threading.Lock)  # for adding to the seconds


def predict_files(
    predictor: Predictor,
    jobs: Sequence[Job | VideoJob],
    folder: Path,
    extras: Extras = Extras(),  # noqa: B008 (both are frozen)
    options: Options = Options(),  # noqa: B008
    *,
    tables: Sequence[Path] = (),
    key_every: int | None = None,
    overwrite: bool = False,
    one_model: bool = True,
    processes: "Processes | None" = None,
) -> Outcome:
    """Write every job's files into `folder`. A job that fails does not stop the others.

    A job is skipped if its files are there, from the same image, model and options. `tables` are files that
    the caller will write afterwards, so that a clash is refused now. With `one_model`, the folder never
    holds two models' outputs. `processes` decode the images, if there are many.
    """
    model = predictor.model_fingerprint() if one_model else None
    extras.require_libraries()
    classes = ObjectClasses(predictor.classes, extras.measure)
    outcome = Outcome(OutputFolder(folder, overwrite=overwrite, model=model), classes, extras)
    outcome.had_outputs = bool(outcome.out)
    recipe = f"{predictor.fingerprint()} {options.crf} {options.flip} {list(map(float, options.scales))}"
    if extras.measure != MeasureOptions():
        recipe += f" {extras.measure}"
    video_recipe = f"{recipe} {key_every}"
    if extras.rule:
        if key_every not in (None, 1):
            raise SettingsError(
                "The pass-or-fail rule was fitted on still images, and its miss rate would not hold between "
                "key frames. With --verdicts, leave out --key-every."
            )
        key_every, video_recipe = 1, f"{recipe} {extras.rule.digest()}"
    claimed: dict[Path, Path | None] = dict.fromkeys(tables)
    images = [job for job in jobs if isinstance(job, Job)]
    clips = [job for job in jobs if isinstance(job, VideoJob)]
    keys = _images_to_do(images, recipe, overwrite, claimed, outcome)
    video_keys = _videos_to_do(clips, video_recipe, overwrite, claimed, outcome)
    outcome.out.claim(claimed, inputs=[job.image for job in images] + [job.path for job in clips])
    outcome.skipped = len(outcome.done) + len(outcome.videos)
    replaced = {job.mask: key for job, key in keys.items()} | {
        job.frames: key for job, key in video_keys.items()
    }
    resuming.remove_stale_tables(replaced, tables, outcome.out)
    if extras.needs_objects and classes.background is not None and not extras.measure.background:
        name = predictor.classes.names[classes.background]
        note(f"The background is {name}, which gets no objects (or --background).")

    _measure_finished(predictor.preprocessing.bands, outcome)
    if processes and not processes.are_worth_it(len(keys)):
        processes = None
    if keys:
        _predict(predictor, keys, options, outcome, processes)
    for job, key in video_keys.items():
        _predict_video(predictor, job, key, options, key_every, outcome)
    outcome.done = {job: outcome.done[job] for job in images if job in outcome.done}
    outcome.videos = {job: outcome.videos[job] for job in clips if job in outcome.videos}
    outcome.failed = {job: outcome.failed[job] for job in jobs if job in outcome.failed}
    return outcome


def _images_to_do(
    jobs: Sequence[Job], recipe: str, overwrite: bool, claimed: dict[Path, Path | None], outcome: Outcome
) -> dict[Job, str]:
    """The jobs that are not finished, with their keys. Adds the files that they may replace to `claimed`."""
    out, keys = outcome.out, {}
    for job in jobs:
        paths = outcome.extras.paths(job)
        corrected = [] if overwrite else resuming.corrected_files(paths, out)
        for path in job.outputs if out else paths:
            if path not in corrected and (path in paths or out.find(path)):
                claimed[path] = job.image
        with _reporting(job, outcome):
            key = resuming.job_key(job.image, recipe)
            if job.mask in corrected:  # its objects are found anew
                paths = [path for path in paths if path not in outcome.extras.measured_paths(job)]
            facts = resuming.finished_facts(paths, corrected, key, out)
            if facts:
                outcome.done[job] = facts
                outcome.corrected += corrected
            else:
                keys[job] = key
    return keys


def _videos_to_do(
    jobs: Sequence[VideoJob], recipe: str, overwrite: bool, claimed: dict[Path, Path | None], outcome: Outcome
) -> dict[VideoJob, str]:
    keys = {}
    for job in jobs:
        require_video_libraries()
        if not overwrite:
            videos.require_no_recording(job)
        key = "live" if job.is_live else resuming.job_key(job.path, recipe)
        facts = None if job.is_live else videos.finished_video(job, outcome.extras, key, outcome.out)
        if facts:
            outcome.videos[job] = facts
        else:
            keys[job] = key
            claimed |= dict.fromkeys([job.frames, *videos.earlier_files(job)], job.path)
    return keys


def _measure_finished(bands: int, outcome: Outcome) -> None:
    """Make the tables and polygons of the skipped images true of their masks, as those are now."""
    extras, corrected = outcome.extras, set(outcome.corrected)
    for job, facts in list(outcome.done.items()):
        paths = []
        if job.mask in corrected:
            paths = [path for path in extras.measured_paths(job) if path not in corrected]
        if paths or (extras.totals and (job.mask in corrected or "counts" not in facts)):
            del outcome.done[job]
            with _reporting(job, outcome):
                outcome.done[job] = facts | measure_mask(
                    job, bands, outcome.classes, extras, paths, outcome.out
                )


def _predict(
    predictor: Predictor,
    keys: dict[Job, str],
    options: Options,
    outcome: Outcome,
    processes: "Processes | None",
) -> None:
    images = [job.image for job in keys]
    results = predictor.stream_many(
        images, processes, crf=options.crf, flip=options.flip, scales=options.scales
    )
    waiting: deque[tuple[Future[None], int]] = deque()
    waiting_pixels = 0
    with bar("Predicting", len(keys)) as progress, _writer_threads() as pool, closing(results):
        for number, (job, result) in enumerate(zip(keys, results, strict=True), start=1):
            if result.image is None:
                outcome.failed[job] = str(result.error)
                continue
            writer = ImageWriter(job, result.image, outcome.classes, outcome.extras)
            pixels = result.image.info.height * result.image.info.width
            if result.finished:
                waiting.append((pool.submit(_write, writer, iter(result), keys[job], outcome), pixels))
                waiting_pixels += pixels
            else:  # a mosaic: the model runs as its pieces are written
                _write(writer, _with_progress(result, pixels, progress), keys[job], outcome)
            while waiting and (
                waiting[0][0].done() or waiting_pixels > _WAITING_PIXELS or len(waiting) > _WAITING_IMAGES
            ):
                written, pixels = waiting.popleft()
                written.result()
                waiting_pixels -= pixels
            progress.update(number, f"{number}/{len(keys)}")
        for written, _ in waiting:
            written.result()


def _write(
    writer: ImageWriter, pieces: Iterator[tuple[Window, Picture, Prediction]], key: str, outcome: Outcome
) -> None:
    with _reporting(writer.job, outcome):
        if outcome.had_outputs:
            resuming.remove_stale_outputs(writer.job, key, outcome.out)
        outcome.done[writer.job] = writer.write(pieces, outcome.out, key)
    with outcome.lock:
        outcome.written += writer.job in outcome.done
        outcome.model_seconds += writer.model_seconds
        outcome.crf_seconds += writer.crf_seconds


def _predict_video(
    predictor: Predictor, job: VideoJob, key: str, options: Options, key_every: int | None, outcome: Outcome
) -> None:
    with _reporting(job, outcome), _writer_threads() as pool:
        writer = videos.FrameWriter(job, outcome.classes, outcome.extras, outcome.out, key, pool)
        with predictor.video(job.source, key_every=key_every, **vars(options)) as video:
            writer.write(video)
        outcome.videos[job] = writer.facts
        outcome.written += writer.facts["frames"]
        outcome.model_seconds += writer.model_seconds
        outcome.crf_seconds += writer.crf_seconds
        # Ctrl-C is how a camera's recording ends.
        if writer.stopped_by and not (job.is_live and isinstance(writer.stopped_by, KeyboardInterrupt)):
            raise writer.stopped_by


def _writer_threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(max(1, min((os.cpu_count() or 1) // 2, _MOST_WRITERS)))


def _with_progress(
    result: ImageResult, pixels: int, progress: Bar
) -> Iterator[tuple[Window, Picture, Prediction]]:
    for window, picture, prediction in result:
        yield window, picture, prediction
        progress.advance(window.height * window.width / pixels)


@contextmanager
def _reporting(job: Job | VideoJob, outcome: Outcome) -> Iterator[None]:
    name = job.image if isinstance(job, Job) else job.name
    try:
        yield
    except MSNetError as error:
        outcome.failed[job] = str(error)
    except MemoryError:
        outcome.failed[job] = f"{name} failed: out of memory."
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):  # every other job would fail too
            raise
        outcome.failed[job] = f"{name} failed: {error}"
