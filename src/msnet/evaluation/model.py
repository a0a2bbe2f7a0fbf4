"""Running a model over labelled images, once, on one process or many."""

import functools
import time
import zlib
from collections.abc import Sequence

import numpy as np

from msnet import distributed, metrics
from msnet.data import Sample, read_labels
from msnet.errors import DataError
from msnet.evaluation.gallery import Example, Gallery
from msnet.evaluation.probe import Probe
from msnet.evaluation.result import Evaluation
from msnet.evaluation.tally import PieceReader, Tally, without_nodata
from msnet.images import Window
from msnet.inference import Segmenter
from msnet.metrics import Averaging, Scores
from msnet.progress import bar


def evaluate_samples(
    segmenter: Segmenter,
    samples: Sequence[Sample],
    *,
    crf: bool = False,
    details: bool = False,
    seconds: float | None = None,
    averaging: Averaging = "present",
) -> Evaluation:
    """Score `segmenter` on `samples`, at their own resolution. Ignored and no-data pixels are left out.

    Under torchrun every process must call this; each image is run by one, and all get the result.
    `details` also gathers the pictures for a report, and the Slave's scores. With `seconds`, no image
    is begun that would end past that time, except the first.
    """
    if not samples:
        raise DataError("There are no images to score. Choose another split or folder.")
    started = time.perf_counter()
    own = distributed.shard(samples)
    found = _Findings(samples, len(segmenter.classes))
    with bar("Scoring", len(own)) as progress:
        for done, sample in enumerate(own):
            if seconds is not None and done and (time.perf_counter() - started) * (1 + 1 / done) > seconds:
                break
            found.add(segmenter, sample, crf=crf, details=details)
            progress.advance()
    total, *others = distributed.gather(found)
    for other in others:
        total.merge(other)
    return Evaluation(
        segmenter.classes,
        Scores(total.tally.matrix, averaging),
        total.tally.boundary,
        total.tally.sorted_images(),
        offered=len(samples),
        seconds=time.perf_counter() - started,
        model_seconds=total.model_seconds,
        crf_seconds=total.crf_seconds,
        crf=crf,
        probe=total.probe,
        slave_scores=Scores(total.slave_matrix, averaging) if total.slave_matrix.any() else None,
        gallery=total.gallery if details else None,
    )


class _Findings:
    """All that one process gathers."""

    def __init__(self, samples: Sequence[Sample], num_classes: int) -> None:
        self.tally = Tally(num_classes)
        self.slave_matrix = np.zeros_like(self.tally.matrix)
        self.probe = Probe(samples, num_classes)
        self.gallery = Gallery()
        self.model_seconds = self.crf_seconds = 0.0

    def add(self, segmenter: Segmenter, sample: Sample, *, crf: bool, details: bool) -> None:
        classes, whole = segmenter.classes, Window(0, 0, sample.height, sample.width)
        labels_of = PieceReader(sample.labels.path, whole, functools.partial(read_labels, sample, classes))
        example = Example(sample, segmenter.config) if details else None
        top, left = sample.window[:2] if sample.window else (0, 0)
        # Seeded by the image, so that the draws do not depend on which process has it.
        seed = [zlib.crc32(sample.name.encode(errors="replace")), top, left]
        probe_random, doubt_random = np.random.default_rng(seed).spawn(2)
        for place, picture, prediction in segmenter.stream(
            sample.image, sample.window, crf=crf, slave=details
        ):
            piece = place.shifted(-top, -left)
            labels = without_nodata(labels_of(piece), picture.valid)
            self.tally.add_piece(sample, piece, labels, prediction.indices)
            self.probe.add(labels, prediction, probe_random)
            if example:
                example.add_piece(piece, picture, labels, prediction, doubt_random)
            if prediction.slave_indices is not None:
                self.slave_matrix += metrics.confusion_matrix(labels, prediction.slave_indices, len(classes))
            self.model_seconds += prediction.model_seconds
            self.crf_seconds += prediction.crf_seconds
        counts = self.tally.end_image(sample)
        if example:
            example.counts = counts
            self.gallery.add(example)

    def merge(self, other: "_Findings") -> None:
        self.tally.merge(other.tally)
        self.probe.merge(other.probe)
        self.gallery.merge(other.gallery)
        self.slave_matrix += other.slave_matrix
        self.model_seconds += other.model_seconds
        self.crf_seconds += other.crf_seconds
