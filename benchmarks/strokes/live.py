"""MSNet's live learner and chooser, in the terms of a benchmark's case."""

from collections.abc import Sequence

import numpy as np

from benchmarks.strokes.cases import Case
from benchmarks.strokes.scripted import Labels
from msnet.classes import IGNORE
from msnet.data import Sample
from msnet.training.live import UNLABELLED, Chooser, LiveImage, LiveLearner


class LiveModel:
    def __init__(self, case: Case) -> None:
        self._case = case
        images = [_image(sample) for sample in case.pool]
        self._learner = LiveLearner(images, cache=case.cache, memory_bytes=2**31, device="cpu")
        self.forget()

    def forget(self, pool: Sequence[Sample] | None = None) -> None:
        """Drop all strokes, and from now on choose within `pool`. The features are kept."""
        self._learner.set_classes({})
        self._learner.set_classes(dict(enumerate(self._case.classes.names)))
        self._samples = {_image(sample): sample for sample in pool or self._case.pool}
        self._chooser = Chooser(self._learner, list(self._samples))

    def fit(self, drawn: Sequence[tuple[Sample, Labels]]) -> None:
        self.forget()
        for sample, strokes in drawn:
            self.teach(sample, strokes)

    def teach(self, sample: Sample, strokes: Labels) -> None:
        self._learner.set_labels(_image(sample), np.where(strokes < 0, UNLABELLED, strokes).astype(np.uint8))

    def predict(self, sample: Sample) -> Labels:
        prediction = self._learner.predict(_image(sample))
        if prediction is None:
            return np.full((sample.height, sample.width), IGNORE, np.int16)
        return np.where(prediction.labels == UNLABELLED, IGNORE, prediction.labels.astype(np.int16))

    def miou(self) -> float:
        return self._case.miou(self._case.test, map(self.predict, self._case.test))

    def next_sample(self) -> Sample:
        while self._chooser.step():
            pass
        [suggestion] = self._chooser.suggest()
        return self._samples[suggestion.image]


def _image(sample: Sample) -> LiveImage:
    return LiveImage(sample.image, sample.window)
