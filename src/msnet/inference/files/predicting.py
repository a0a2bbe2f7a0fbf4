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
from typing import Any

from msnet.errors import MSNetError
from msnet.files import OutputFolder
from msnet.images import Picture, Window
from msnet.inference.files import resuming
from msnet.inference.files.jobs import Job
from msnet.inference.files.outputs import Extras, ImageWriter
from msnet.inference.planning import Options
from msnet.inference.prediction import Prediction
from msnet.inference.predictor import ImageResult, Predictor
from msnet.progress import Bar, bar

_MOST_WRITERS = 6
_WAITING_PIXELS = 2**24  # of images that are predicted and not yet written
_WAITING_IMAGES = 128


@dataclass
class Outcome:
    """`done` gives each finished job's `pixels` per class and mean `confidence`, skipped jobs included."""

    out: OutputFolder
    done: dict[Job, dict[str, Any]] = field(default_factory=dict)
    failed: dict[Job, str] = field(default_factory=dict)
    skipped: int = 0
    corrected: list[Path] = field(default_factory=list)  # files of skipped jobs that the user has changed
    model_seconds: float = 0.0
    crf_seconds: float = 0.0
    lock: threading.Lock = field(default_factory=threading.Lock)  # for adding to the seconds


def predict_files(
    predictor: Predictor,
    jobs: Sequence[Job],
    folder: Path,
    extras: Extras = Extras(),  # noqa: B008 (both are frozen)
    options: Options = Options(),  # noqa: B008
    *,
    tables: Sequence[Path] = (),
    overwrite: bool = False,
    one_model: bool = True,
) -> Outcome:
    """Write every job's files into `folder`. A job that fails does not stop the others.

    A job is skipped if its files are there, from the same image, model and options. `tables` are files that
    the caller will write afterwards, so that a clash is refused now. With `one_model`, the folder never
    holds two models' outputs.
    """
    model = predictor.model_fingerprint() if one_model else None
    outcome = Outcome(OutputFolder(folder, overwrite=overwrite, model=model))
    recipe = f"{predictor.fingerprint()} {options.crf} {options.flip} {list(map(float, options.scales))}"
    keys = _claim(jobs, extras, tables, recipe, overwrite, outcome)
    outcome.skipped = len(outcome.done)
    resuming.remove_stale_tables(list(keys), tables, outcome.out)
    _predict(predictor, keys, extras, options, outcome)
    outcome.done = {job: outcome.done[job] for job in jobs if job in outcome.done}
    outcome.failed = {job: outcome.failed[job] for job in jobs if job in outcome.failed}
    return outcome


def _claim(
    jobs: Sequence[Job],
    extras: Extras,
    tables: Sequence[Path],
    recipe: str,
    overwrite: bool,
    outcome: Outcome,
) -> dict[Job, str]:
    """The jobs that are left to do, with their keys. Raises OverwriteError if a file is in their way."""
    out, keys = outcome.out, {}
    claimed: dict[Path, Path | None] = dict.fromkeys(tables)
    for job in jobs:
        paths = extras.paths(job)
        corrected = [] if overwrite else resuming.corrected_files(paths, out)
        for path in job.outputs:
            if path not in corrected and (path in paths or out.find(path)):
                claimed[path] = job.image
        with _reporting(job, outcome):
            key = resuming.job_key(job, recipe)
            facts = resuming.finished_facts(paths, corrected, key, out)
            if facts:
                outcome.done[job] = facts
                outcome.corrected += corrected
            else:
                keys[job] = key
    out.claim(claimed, inputs=[job.image for job in jobs])
    return keys


def _predict(
    predictor: Predictor, keys: dict[Job, str], extras: Extras, options: Options, outcome: Outcome
) -> None:
    images = [job.image for job in keys]
    results = predictor.stream_many(images, crf=options.crf, flip=options.flip, scales=options.scales)
    writers = max(1, min((os.cpu_count() or 1) // 2, _MOST_WRITERS))
    waiting: deque[tuple[Future[None], int]] = deque()
    waiting_pixels = 0
    with bar("Predicting", len(keys)) as progress, ThreadPoolExecutor(writers) as pool, closing(results):
        for number, (job, result) in enumerate(zip(keys, results, strict=True), start=1):
            if result.image is None:
                outcome.failed[job] = str(result.error)
                continue
            writer = ImageWriter(job, result.image, predictor.classes, extras)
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
        resuming.remove_stale_outputs(writer.job, key, outcome.out)
        outcome.done[writer.job] = writer.write(pieces, outcome.out, key)
    with outcome.lock:
        outcome.model_seconds += writer.model_seconds
        outcome.crf_seconds += writer.crf_seconds


def _with_progress(
    result: ImageResult, pixels: int, progress: Bar
) -> Iterator[tuple[Window, Picture, Prediction]]:
    for window, picture, prediction in result:
        yield window, picture, prediction
        progress.advance(window.height * window.width / pixels)


@contextmanager
def _reporting(job: Job, outcome: Outcome) -> Iterator[None]:
    try:
        yield
    except MSNetError as error:
        outcome.failed[job] = str(error)
    except MemoryError:
        outcome.failed[job] = f"{job.image} failed: out of memory."
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):  # every other job would fail too
            raise
        outcome.failed[job] = f"{job.image} failed: {error}"
