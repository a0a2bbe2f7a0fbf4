"""Scoring consecutive frames as a video, and what each key-frame interval costs and saves."""

import re
import time
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from msnet import distributed
from msnet.data import Sample
from msnet.errors import DataError, SettingsError
from msnet.evaluation.result import Evaluation, require_labels
from msnet.evaluation.scoring import evaluate_samples
from msnet.images import Picture, read_image
from msnet.inference.inputs import ImagePart
from msnet.inference.predictor import ImageResult, Predictor
from msnet.metrics import Averaging
from msnet.progress import note

INTERVALS = (1, 3, 5, 10, None)  # None is the default: key frames chosen by the motion


def evaluate_video(
    predictor: Predictor, samples: Sequence[Sample], *, crf: bool, averaging: Averaging
) -> Evaluation:
    """The scores of `samples` as frames in the order of their names, with a row for each interval in `video`."""
    if distributed.world_size() > 1:
        raise SettingsError(
            "--video takes the frames in order, so it runs in one process. Leave torchrun out."
        )
    if any(sample.window for sample in samples):
        raise DataError("These are blocks of large images, and not the frames of a video. Leave --video out.")
    frames = sorted(samples, key=_frame_order)
    rows = []
    for key_every in INTERVALS:
        player = _AsVideo(predictor, key_every)
        evaluation = evaluate_samples(player, frames, crf=crf, averaging=averaging)
        require_labels(evaluation)
        row = {"key_every": key_every, "miou": evaluation.miou, "key_frames": player.key_frames}
        rows.append({**row, "seconds": player.seconds / len(frames)})
        if key_every == 1:
            own_output = evaluation.own_output
    if 2 * player.key_frames > len(frames) > 2:
        note("Most of these images are key frames. Are they consecutive frames, in the order of their names?")
    return replace(evaluation, video=rows, own_output=own_output)


class _AsVideo(Predictor):
    """Takes the images of `stream_many` for the frames of one video, and times all but their decoding."""

    def __init__(self, predictor: Predictor, key_every: int | None) -> None:
        super().__init__(
            predictor.backend, predictor.classes, predictor.preprocessing, temperature=predictor.temperature
        )
        self._predictor, self._key_every = predictor, key_every
        self.key_frames, self.seconds = 0, 0.0

    def stream_many(
        self, images: Iterable[Any], processes: Any = None, **options: Any
    ) -> Generator[ImageResult, None, None]:
        parts: list[ImagePart] = list(images)
        list(
            self._predictor.video([parts[0].image], key_every=self._key_every, **options)
        )  # compiles the nets
        started = time.perf_counter()
        for found in self._predictor.video(self._decoded(parts), key_every=self._key_every, **options):
            self.seconds += time.perf_counter() - started
            self.key_frames += found.key
            yield ImageResult(found.image, [(found.window, found.image.read(found.window), found)])
            started = time.perf_counter()

    def _decoded(self, parts: list[ImagePart]) -> Iterator[Picture]:
        for part in parts:
            started = time.perf_counter()
            picture = read_image(str(part.image), bands=self.preprocessing.bands)
            self.seconds -= time.perf_counter() - started
            yield picture


def _frame_order(sample: Sample) -> str:
    """So that frame 10 follows frame 9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), sample.name)
