"""Tuning a run's CRF in a time budget: search on half of the validation images, measure on the rest."""

import json
import os
import time
import timeit
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msnet import inference, metrics, store
from msnet.classes import ClassTable
from msnet.crf import NO_CHANGE, CRFSettings, refine
from msnet.data import DataOptions, Sample, read_labels
from msnet.data.dataset import class_pixels
from msnet.errors import RunError
from msnet.evaluation.counting import PixelCounts, count_piece, without_nodata
from msnet.files import write_text
from msnet.images import Window
from msnet.inference import Prediction, Segmenter
from msnet.metrics import Scores
from msnet.progress import Bar, bar, note
from msnet.tuning.search import STARTS, Matrix, Search, Trial, labelled_iou
from msnet.tuning.search_images import halves, parts, validation_images

LEAST_GAIN = 0.001  # of mIoU; less is noise, and not worth the CRF's time
_SEARCH_SHARE = 0.7  # of the budget; more where measuring needs less
_ROUNDS = 20  # the search keeps as many images as it can refine this many times
_FEWEST_PARTS = 6  # where time is short, images are cut small enough for each half to get this many
_HELD_BYTES = 2**30  # of logits, pictures and labels that the search keeps
_SMALLEST_PART, _SEARCH_PART, _MEASURED_PART = 2**16, 400_000, 2**22  # pixels
_DEFAULTS = DataOptions()

Seen = tuple[Sample, ...]


@dataclass(frozen=True)
class Tuning:
    """The best settings found, and their scores on images that the search did not see."""

    classes: ClassTable
    best: CRFSettings
    tried: int  # how many settings
    offered: int  # how many images the two halves had
    searched: Seen
    measured: Seen
    before: PixelCounts
    after: PixelCounts
    crf_seconds: float  # for each megapixel

    @property
    def measured_whole(self) -> bool:
        """False where time allowed only parts of the measured images."""
        return Scores(self.before.matrix).pixels >= sum(class_pixels(self.measured, self.classes))

    @property
    def gain(self) -> float:
        return Scores(self.after.matrix).miou - Scores(self.before.matrix).miou

    @property
    def helps(self) -> bool:
        """Whether the labelled classes gain: mIoU alone also rises when an absent class leaves its mean."""
        labelled = labelled_iou(self.after.matrix) - labelled_iou(self.before.matrix)
        return min(self.gain, labelled) >= LEAST_GAIN

    @property
    def stored(self) -> CRFSettings:
        if self.helps:
            return self.best
        return NO_CHANGE


def tune_crf(
    run: str | os.PathLike[str],
    data: str | os.PathLike[str],
    options: DataOptions = _DEFAULTS,
    *,
    seconds: float = 120,
    split: str | None = None,
    device: str = "auto",
    precision: str = "auto",
    overwrite: bool = False,
) -> Tuning:
    """Search CRF settings for `run` on the validation images of `data`, and store them with the run.

    `seconds` covers everything, but one image of each half is always run. CRF settings that the user wrote
    into the run are replaced only with `overwrite`.
    """
    end = time.monotonic() + seconds
    folder = writable_run(run)
    _require_replaceable(folder, overwrite)
    segmenter = inference.load(folder, device=device, precision=precision)
    for_search, for_measuring = halves(validation_images(folder, Path(data), options, split))

    with bar("Tuning the CRF", max(end - time.monotonic(), 1)) as progress:
        tuner = _Tuner(segmenter, end, progress)
        pixels_to_measure = sum(sample.height * sample.width for sample in for_measuring)
        best, tried, searched = tuner.search(for_search, pixels_to_measure)
        measured = tuner.measure(for_measuring, best)
    tuning = Tuning(segmenter.classes, best, tried, len(for_search) + len(for_measuring), searched, *measured)
    _require_replaceable(folder, overwrite)  # the user may have edited them meanwhile
    _store(folder, tuning)
    return tuning


def writable_run(run: str | os.PathLike[str]) -> Path:
    if not Path(run).expanduser().exists():
        raise RunError(
            f"There is no run folder {run}. To tune a model from the hub, download it to a folder."
        )
    folder = store.find_run(os.fspath(run))
    if not os.access(folder, os.W_OK):
        raise RunError(f"{folder} is read-only, so the settings could not be stored. Tune a copy of it.")
    return folder


def _require_replaceable(folder: Path, overwrite: bool) -> None:
    settings = store.read_config(folder).crf
    if overwrite or not settings:
        return
    if (folder / store.CRF_TUNING).is_file():
        is_ours = _as_json(settings) in (folder / store.CRF_TUNING).read_text("ascii", "replace").splitlines()
    else:
        is_ours = "tuning" in store.read_splits(folder)  # the first release kept no more than that
    if not is_ours:
        raise RunError(
            f"The CRF settings in {folder / store.CONFIG} were not stored by tune-crf, or were changed since. "
            "Tune a copy of the run, or pass --overwrite to replace them."
        )


def _store(folder: Path, tuning: Tuning) -> None:
    # The records first, and with earlier ones: a crash must not leave settings whose images are unknown.
    seen = store.read_splits(folder).get("tuning", [])
    for sample in tuning.searched:
        seen.append(store.SeenImage(sample.name, sample.digest, sample.window))
    store.write_split(folder, "tuning", dict.fromkeys(seen))
    config, settings = store.read_config(folder), asdict(tuning.stored)
    lines = [_as_json(settings)]
    if config.crf:
        note(f"The CRF settings before were {_as_json(config.crf)}.")
        lines.insert(0, _as_json(config.crf))
    write_text(folder / store.CRF_TUNING, "\n".join(lines) + "\n")
    store.write_config(folder, replace(config, crf=settings))


def _as_json(settings: dict[str, Any]) -> str:
    return json.dumps(settings, sort_keys=True)


class _Tuner:
    """Both halves of the work. All refining goes through the Segmenter, just as --crf does."""

    def __init__(self, segmenter: Segmenter, end: float, progress: Bar) -> None:
        self._segmenter, self._end, self._progress = segmenter, end, progress
        self._started = time.monotonic()
        self._classes = segmenter.classes
        self._rate = _crf_seconds_per_pixel(len(self._classes))  # later, of the model and the CRF together

    def search(self, samples: Sequence[Sample], pixels_to_measure: int) -> tuple[CRFSettings, int, Seen]:
        """The best settings, how many were tried, and the samples that the search saw."""
        started = time.monotonic()
        seconds = _SEARCH_SHARE * (self._end - started)
        size = _clamp(seconds / (_ROUNDS * _FEWEST_PARTS * self._rate), _SEARCH_PART)
        trials: list[Trial] = []
        first, seen = [], {}
        held, pixels, round_seconds = 0, 0, 0.0
        for done, (sample, part) in enumerate(parts(samples, self._classes, size), 1):
            seen[sample] = True
            for _, labels, prediction in self._predict(part, STARTS[0]):
                trials.append(_Trial(labels, prediction, len(self._classes), self))
                first.append(metrics.confusion_matrix(labels, prediction.indices, len(self._classes)))
                picture = 2 * labels.size * part.bands * np.dtype(part.dtype).itemsize  # with its margin
                held += prediction.nbytes + picture + 2 * labels.nbytes + first[-1].nbytes
                pixels += labels.size
                round_seconds += prediction.crf_seconds
            spent = time.monotonic() - started
            if held > _HELD_BYTES or (spent + _ROUNDS * round_seconds) * (1 + 1 / done) > seconds:
                break
        self._rate = spent / pixels
        search = Search(trials, first, max(started + seconds, self._end - 2 * self._rate * pixels_to_measure))
        return search.run(), len(search.tried), tuple(seen)

    def measure(
        self, samples: Sequence[Sample], settings: CRFSettings
    ) -> tuple[Seen, PixelCounts, PixelCounts, float]:
        """The samples that time allowed, their counts before and after, and CRF seconds per megapixel."""
        started = time.monotonic()
        size = _clamp((self._end - started) / (_FEWEST_PARTS * self._rate), _MEASURED_PART)
        before, after = PixelCounts.zeros(len(self._classes)), PixelCounts.zeros(len(self._classes))
        seen, pixels, crf_seconds = {}, 0, 0.0
        for sample, part in parts(samples, self._classes, size):
            now = time.monotonic()
            if pixels and now + (now - started) * part.height * part.width / pixels > self._end:
                break
            seen[sample] = True
            for piece, labels, prediction in self._predict(part, settings):
                plain = prediction.with_crf(NO_CHANGE).indices
                before = before.plus(count_piece(part, piece, labels, plain, len(self._classes)))
                after = after.plus(count_piece(part, piece, labels, prediction.indices, len(self._classes)))
                pixels += labels.size
                crf_seconds += prediction.crf_seconds
        return tuple(seen), before, after, crf_seconds / pixels * 1e6

    def show_progress(self) -> None:
        self._progress.update(time.monotonic() - self._started)

    def _predict(
        self, part: Sample, settings: CRFSettings
    ) -> Iterator[tuple[Window, NDArray[np.int16], Prediction]]:
        """The pieces of `part`, each with its place in it, its labels and its refined prediction."""
        self._segmenter.config = replace(self._segmenter.config, crf=asdict(settings))
        top, left, _, _ = part.window or (0, 0, 0, 0)
        labels = read_labels(part, self._classes)
        for place, picture, prediction in self._segmenter.stream(part.image, part.window, crf=True):
            piece = place.shifted(-top, -left)
            yield piece, without_nodata(labels[piece.slices], picture.valid), prediction
            self.show_progress()


@dataclass(frozen=True)
class _Trial:
    """One image of the search, whose logits are refined again under each setting."""

    labels: NDArray[np.int16]
    prediction: Prediction
    num_classes: int
    tuner: _Tuner

    def __call__(self, settings: CRFSettings) -> Matrix:
        self.tuner.show_progress()
        return metrics.confusion_matrix(
            self.labels, self.prediction.with_crf(settings).indices, self.num_classes
        )


def _clamp(pixels: float, most: int) -> float:
    return min(max(pixels, _SMALLEST_PART), most)


def _crf_seconds_per_pixel(classes: int) -> float:
    """A rough figure, from noise. The first call also compiles the CRF, which must not count as its cost."""
    image = np.random.default_rng(0).integers(0, 64, (128, 128, 3), np.uint8)
    probabilities = np.full((classes, 128, 128), 1 / classes, np.float32)
    return min(timeit.repeat(lambda: refine(image, probabilities, STARTS[0]), number=1, repeat=2)) / 128**2
