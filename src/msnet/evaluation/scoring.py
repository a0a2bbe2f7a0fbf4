"""Running a model over labelled images, once, on one process or many.

The model runs in batches. Beside a GPU, threads decode the labels and count meanwhile.
"""

import functools
import time
import zlib
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from operator import attrgetter

import numpy as np
from numpy.typing import NDArray

from msnet import distributed, metrics
from msnet.data import Sample, read_labels
from msnet.data.labels import MaskFile
from msnet.data.reading.processes import Processes
from msnet.errors import DataError
from msnet.evaluation import own_output
from msnet.evaluation.answers import ImageObjects, ImageVerdict
from msnet.evaluation.counting import (
    PieceReader,
    PixelCounts,
    RunningCounts,
    count_piece,
    read_and_count,
    weighted,
    without_nodata,
)
from msnet.evaluation.gallery import FOUND_SHARE, Example, Gallery
from msnet.evaluation.probe import DrawnPixels, Probe
from msnet.evaluation.result import Evaluation
from msnet.evaluation.strokes import are_strokes
from msnet.evaluation.subset import Subset
from msnet.images import Picture, Window
from msnet.inference import Prediction
from msnet.inference.inputs import ImagePart, InputImage
from msnet.inference.inspection import Inspection
from msnet.inference.predictor import Predictor
from msnet.measure import background_of, match_objects
from msnet.measure.verdicts.rule import VerdictRule
from msnet.metrics import Averaging, Scores
from msnet.progress import bar

_MOST_THREADS = 6
_THREADS_WITH_PROCESSES = 8
_WAITING_PIXELS = 2**24  # of predictions that are not counted yet
_WAITING_IMAGES = 128


def evaluate_samples(
    predictor: Predictor,
    samples: Sequence[Sample] | Subset,
    *,
    crf: bool = False,
    details: bool = False,
    objects: bool = False,
    averaging: Averaging = "present",
    processes: Processes | None = None,
) -> Evaluation:
    """Score `predictor`, such as a Segmenter, on `samples`, at their own resolution.

    Ignored and no-data pixels are left out.
    Under torchrun every process must call this; each image is run by one, and all get the result.
    `details` also gathers the pictures for a report, the Slave's scores, and the verdicts.
    It or `objects` also matches predicted objects to true ones, unless the labels are strokes, which show none.
    `processes` read the files and count, if there are many.
    """
    subset = samples if isinstance(samples, Subset) else Subset.whole(samples)
    if not subset.samples:
        raise DataError("There are no images to score. Choose another split or folder.")
    started = time.perf_counter()
    strokes = are_strokes(subset.samples, predictor.classes)
    objects = (objects or details) and not strokes
    found = _Findings(subset, len(predictor.classes))
    with bar("Scoring", len(distributed.shard(subset.samples))) as progress:
        for image in _scored_images(
            predictor, subset, found.probe, processes, crf=crf, details=details, objects=objects
        ):
            found.add(image)
            progress.advance()
    total, *others = distributed.gather(found)
    for other in others:
        total.merge(other)

    slave_scores = None
    if total.slave_matrix.any():
        slave_scores = Scores(total.slave_matrix, averaging)
    return Evaluation(
        predictor.classes,
        Scores(total.counts.total.matrix, averaging),
        total.counts.total.boundary,
        total.counts.sorted_images(),
        images=subset.images,
        offered=subset.offered,
        strokes=strokes,
        seconds=time.perf_counter() - started,
        model_seconds=total.model_seconds,
        crf_seconds=total.crf_seconds,
        crf=crf,
        probe=total.probe.pixels(),
        slave_scores=slave_scores,
        gallery=total.gallery if details else None,
        objects=sorted(total.objects, key=attrgetter("name")),
        verdicts=sorted(total.verdicts, key=attrgetter("name")),
        run_temperature=predictor.temperature,
        own_output=own_output.labelled_by_the_model(total.close_calls),
    )


def _scored_images(
    predictor: Predictor,
    subset: Subset,
    probe: Probe,
    processes: Processes | None,
    *,
    crf: bool,
    details: bool,
    objects: bool,
) -> Iterator["_ImageScorer"]:
    """This process's share of the images, in order, each with all of its pieces counted."""
    samples, weights = distributed.shard(subset.samples), distributed.shard(subset.weights)
    parts = [ImagePart(sample.image, sample.window) for sample in samples]
    if processes and not processes.are_worth_it(len(samples)):
        processes = None
    results = predictor.stream_many(parts, processes, crf=crf, slave=details)
    waiting: deque[tuple[_ImageScorer, Future[None]]] = deque()
    waiting_pixels = 0
    threads = min(predictor.backend.reader_threads, _MOST_THREADS)
    if processes:
        threads = min(processes.count, _THREADS_WITH_PROCESSES)
    # A model on the CPU uses every core, and loses more to a thread beside it than the thread saves.
    most_waiting = _WAITING_IMAGES if threads > 1 else 0
    with ThreadPoolExecutor(threads) as pool:
        for sample, weight, result in zip(samples, weights, results, strict=True):
            image = _ImageScorer(sample, weight, predictor, probe, details, processes)
            if objects:
                image.matches = np.zeros((3, len(predictor.classes)), np.int64)
            if details and result.image:
                image.inspect(result.image, predictor)
            counting = None
            for piece in result:
                if counting:
                    counting.result()  # the pieces of a mosaic take turns
                counting = pool.submit(image.add, *piece)
            assert counting
            waiting.append((image, counting))
            waiting_pixels += image.pixels

            while waiting:
                image, counting = waiting[0]
                is_full = waiting_pixels > _WAITING_PIXELS or len(waiting) > most_waiting
                if not is_full and not counting.done():
                    break
                counting.result()
                waiting.popleft()
                waiting_pixels -= image.pixels
                yield image
        for image, counting in waiting:
            counting.result()
            yield image


class _ImageScorer:
    """Gathers all that is kept of one image, piece by piece."""

    def __init__(
        self,
        sample: Sample,
        weight: float,
        predictor: Predictor,
        probe: Probe,
        details: bool,
        processes: Processes | None,
    ) -> None:
        self.sample, self.weight = sample, weight
        self.pixels = sample.height * sample.width
        self.counts = PixelCounts.zeros(len(predictor.classes))
        self.slave_matrix = np.zeros_like(self.counts.matrix)
        self.drawn: list[DrawnPixels] = []
        self.close_calls: list[own_output.CloseCalls] = []
        self.example = Example(sample, predictor) if details else None
        self.matches: NDArray[np.int64] | None = None  # (3, C): objects found, missed and invented
        self._rule: VerdictRule | None = None
        self.model_seconds = self.crf_seconds = 0.0

        self._probe, self._temperature = probe, predictor.temperature
        whole = Window(0, 0, sample.height, sample.width)
        self._whole, self._corner = whole, sample.window or whole
        self._classes, self._processes = predictor.classes, processes
        read = functools.partial(read_labels, sample, predictor.classes)
        self._labels = PieceReader(sample.labels.path, whole, read)
        # Seeded by the image, so that the draws do not depend on which process has it.
        seed = [zlib.crc32(sample.name.encode(errors="replace")), self._corner.top, self._corner.left]
        self._probe_random = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[0]))
        if details:
            self._doubt_random = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=[1]))

    def inspect(self, image: InputImage, predictor: Predictor) -> None:
        """Also give a verdict, if the predictor has a rule for these scores."""
        rule = predictor.rule
        if rule and rule.scaling == predictor.preprocessing.scaling:
            self._rule, self._inspection = rule, Inspection(image, rule.classes)

    def verdict(self, name: str) -> ImageVerdict | None:
        if self._rule is None or not self.counts.matrix.any():
            return None
        return ImageVerdict(name, self._defect_pixels(self._rule) > 0, self._inspection.verdict(self._rule))

    def missed_pixels(self, verdict: ImageVerdict | None) -> int:
        """Of the defects in an image that passed. With no rule, of the classes that the mask lacks."""
        if self._rule and verdict:
            return self._defect_pixels(self._rule) if verdict.missed else 0
        scores = Scores(self.counts.matrix)
        return int(scores.labelled[scores.hits < FOUND_SHARE * scores.labelled].sum())

    def _defect_pixels(self, rule: VerdictRule) -> int:
        return int(self.counts.matrix[np.isin(self._classes.names, rule.classes)].sum())

    def add(self, place: Window, picture: Picture, prediction: Prediction) -> None:
        num_classes = len(self.counts.matrix)
        piece = place.shifted(-self._corner.top, -self._corner.left)
        if self._processes and piece == self._whole and isinstance(self.sample.labels, MaskFile):
            labels, counts = self._processes.call(
                read_and_count, self.sample, self._classes, prediction.indices, picture.valid
            )
        else:
            labels = without_nodata(self._labels(piece), picture.valid)
            counts = count_piece(self.sample, piece, labels, prediction.indices, num_classes)
        self.counts = self.counts.plus(counts)
        self.drawn.append(self._probe.draw(labels, prediction, self.weight, self._probe_random))
        calls = own_output.close_calls(self.sample.name, labels, prediction, counts, self._temperature)
        if calls:
            self.close_calls.append(calls)
        if self.example:
            self.example.add_piece(piece, picture, labels, prediction, self._doubt_random)
        if self.matches is not None:
            self.matches += match_objects(
                prediction.indices, labels, num_classes, background_of(self._classes)
            )
        if self._rule:
            self._inspection.add(prediction)
        if prediction.slave_indices is not None:
            self.slave_matrix += metrics.confusion_matrix(labels, prediction.slave_indices, num_classes)
        self.model_seconds += prediction.model_seconds
        self.crf_seconds += prediction.crf_seconds


class _Findings:
    """All that one process gathers."""

    def __init__(self, subset: Subset, num_classes: int) -> None:
        self.counts = RunningCounts(num_classes)
        self.slave_matrix = np.zeros_like(self.counts.total.matrix)
        self.probe = Probe(subset, num_classes)
        self.gallery = Gallery()
        self.objects: list[ImageObjects] = []
        self.verdicts: list[ImageVerdict] = []
        self.close_calls: list[own_output.CloseCalls] = []
        self.model_seconds = self.crf_seconds = 0.0

    def add(self, image: _ImageScorer) -> None:
        image_counts = self.counts.add_image(image.sample, image.counts, image.weight)
        self.slave_matrix += weighted(image.slave_matrix, image.weight)
        for drawn in image.drawn:
            self.probe.add(drawn)
        if image.matches is not None:
            self.objects.append(ImageObjects.of(image_counts.name, image.matches))
        verdict = image.verdict(image_counts.name)
        if verdict:
            self.verdicts.append(verdict)
        if image.example:
            image.example.counts, image.example.missed = image_counts, image.missed_pixels(verdict)
            self.gallery.add(image.example)
        self.close_calls += image.close_calls
        self.model_seconds += image.model_seconds
        self.crf_seconds += image.crf_seconds

    def merge(self, other: "_Findings") -> None:
        self.counts.merge(other.counts)
        self.slave_matrix += other.slave_matrix
        self.probe.add(other.probe.pixels())
        self.gallery.merge(other.gallery)
        self.objects += other.objects
        self.verdicts += other.verdicts
        self.close_calls += other.close_calls
        self.model_seconds += other.model_seconds
        self.crf_seconds += other.crf_seconds
