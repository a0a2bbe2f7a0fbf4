"""Segmenting many files. One thread decodes the next image and one writes the last, while the model runs."""

import errno
import functools
import hashlib
import json
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msnet.errors import DataError, MSNetError, SettingsError
from msnet.inference.inputs import InputImage as Source
from msnet.inference.jobs import Job
from msnet.inference.ledger import Ledger
from msnet.inference.outputs import Piece, write_outputs
from msnet.inference.planning import Options
from msnet.inference.segmenter import Segmenter
from msnet.progress import bar


@dataclass(frozen=True)
class Request:
    """What to write for each image, and how to compute it."""

    overlay: bool = False
    confidence: bool = False
    crf: bool = False
    flip: bool = False
    scales: tuple[float, ...] = (1.0,)

    def __post_init__(self) -> None:
        Options(flip=self.flip, scales=self.scales)

    def paths(self, job: Job) -> list[Path]:
        return [job.mask, *[job.overlay] * self.overlay, *[job.confidence] * self.confidence]


@dataclass
class Outcome:
    """`done` gives each finished job's `pixels` per class and mean `confidence`, skipped jobs included."""

    done: dict[Job, dict[str, Any]] = field(default_factory=dict)
    failed: dict[Job, str] = field(default_factory=dict)
    skipped: int = 0
    model_seconds: float = 0.0
    crf_seconds: float = 0.0


def require_free(paths: Sequence[Path], jobs: Sequence[Job], ledger: Ledger) -> None:
    """Refuse to start where any of `paths` is an input, or a file that prediction did not write."""
    inputs = {job.image.resolve() for job in jobs}
    taken = [path for path in paths if path.exists() and (not ledger.knows(path) or path.resolve() in inputs)]
    if taken:
        more = f" and {len(taken) - 1} more file(s)" if len(taken) > 1 else ""
        raise SettingsError(
            f"This would overwrite {taken[0]}{more}: an input, or a file that `msnet predict` did not write "
            "for this --out. Nothing was written. Choose another --out or file name."
        )


def predict_files(segmenter: Segmenter, jobs: Sequence[Job], ledger: Ledger, request: Request) -> Outcome:
    """Write every job's files. A job that fails does not stop the others.

    A job is skipped if its files are there, from the same image, model and options.
    """
    require_free([path for job in jobs for path in request.paths(job)], jobs, ledger)
    outcome, keys = Outcome(), {}
    recipe = [segmenter.fingerprint(), request.crf, request.flip, request.scales]
    for job in jobs:
        with _reporting(job, outcome):
            status = job.image.stat()
            stamp = [*recipe, str(job.image.resolve()), status.st_size, status.st_mtime_ns]
            key = hashlib.sha256(json.dumps(stamp).encode()).hexdigest()[:24]
            if facts := _finished(request.paths(job), key, ledger):
                outcome.done[job] = facts
            else:
                keys[job] = key
    outcome.skipped = len(outcome.done)

    def write(job: Job, source: Source, pieces: Any) -> None:
        wanted = {"overlay": request.overlay, "confidence": request.confidence}
        with _reporting(job, outcome):
            outcome.done[job] = write_outputs(
                job, source, pieces, segmenter.classes, ledger, keys[job], **wanted
            )

    def pieces_of(source: Source, advance: Callable[[float], None]) -> Iterator[Piece]:
        options: dict[str, Any] = {"crf": request.crf, "flip": request.flip, "scales": request.scales}
        for window, picture, prediction in segmenter.stream(source.path, **options):
            outcome.model_seconds += prediction.model_seconds
            outcome.crf_seconds += prediction.crf_seconds
            yield Piece.of(window, picture, prediction, confidence=request.confidence)
            advance(window.height * window.width / (source.info.height * source.info.width))

    todo = list(keys)
    with (
        bar("Predicting", len(todo)) as progress,
        ThreadPoolExecutor(1) as reader,
        ThreadPoolExecutor(1) as writer,
    ):
        decode = functools.partial(_decoded, segmenter)
        upcoming = reader.submit(decode, todo[0]) if todo else None
        written: Future[None] | None = None
        for number, job in enumerate(todo, start=1):
            decoded, upcoming = upcoming, reader.submit(decode, todo[number]) if number < len(todo) else None
            with _reporting(job, outcome):
                source = decoded.result()
                if not source.in_windows:
                    pieces = list(pieces_of(source, progress.advance))
                    _wait(written)
                    written = writer.submit(write, job, source, pieces)
                else:
                    write(job, source, pieces_of(source, progress.advance))
            progress.update(number, f"{number}/{len(todo)}")
        _wait(written)
    outcome.done = {job: outcome.done[job] for job in jobs if job in outcome.done}
    return outcome


def _decoded(segmenter: Segmenter, job: Job) -> Source:
    return Source(job.image, segmenter.preprocessing, segmenter.rgb_bands)


def _finished(paths: list[Path], key: str, ledger: Ledger) -> dict[str, Any] | None:
    entries = [ledger.find(path) for path in paths]
    for path, entry in zip(paths, entries, strict=True):
        if entry is None and path.exists() and path.stat().st_size:  # perhaps corrected by hand, as a label
            raise DataError(
                f"{path} was changed after it was predicted, so it is kept. Move it to predict anew."
            )
    return entries[0] if all(entry and entry.get("key") == key for entry in entries) else None


def _wait(future: Future[None] | None) -> None:
    if future:
        future.result()


@contextmanager
def _reporting(job: Job, outcome: Outcome) -> Iterator[None]:
    try:
        yield
    except MSNetError as error:
        outcome.failed[job] = str(error)
    except (OSError, MemoryError) as error:
        if getattr(error, "errno", None) == errno.ENOSPC:  # every other job would fail too
            raise
        outcome.failed[job] = f"{job.image} failed: {error or 'out of memory'}"
