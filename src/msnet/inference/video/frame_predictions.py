"""From a video to a prediction for each of its frames."""

import copy
import os
import time
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Optional, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from msnet.errors import MSNetError, SettingsError
from msnet.images import ImageLike
from msnet.inference.assembly import TileLogits
from msnet.inference.backends import Halves
from msnet.inference.inputs import InputImage, resize_pixels
from msnet.inference.planning import Options, PiecePlan, Tile
from msnet.inference.prediction import Prediction
from msnet.inference.video.live import NewestFrames
from msnet.inference.video.sources import Frame, VideoSource
from msnet.inference.video.tracking import Answer, LiveTracker, Tracker
from msnet.inference.video.video_reader import open_video
from msnet.measure.verdicts.rule import Verdict

if TYPE_CHECKING:
    from msnet.inference.predictor import Predictor


@dataclass(eq=False, repr=False, kw_only=True)
class FramePrediction(Prediction):
    number: int  # from 0, counting dropped frames too
    time: float | None  # seconds since the first frame; None for frames that come from an iterable
    key: bool  # whether the Slave looked at this frame
    image: InputImage
    judge: Optional["Predictor"] = None  # where its scores are not those of a still image

    @cached_property
    def verdict(self) -> Verdict:
        """That of the frame as a still image, for which the rule was fitted. It may run the model again."""
        if self.judge is None:
            return super().verdict
        return self.judge.predict(self.image.read(self.window).pixels).verdict

    @property
    def rgb(self) -> NDArray[np.uint8]:
        """The frame, (H, W, 3)."""
        return self.image.rgb(self.image.read(self.window))


class VideoPredictions(Iterator[FramePrediction]):
    """Goes through a video once. `length` is about how many frames there are, where that is known."""

    def __init__(
        self,
        predictor: "Predictor",
        source: VideoSource | Iterable[ImageLike],
        key_every: int | None,
        live: bool | None,
        options: Options,
    ) -> None:
        if key_every is not None and (not isinstance(key_every, int | np.integer) or key_every < 1):
            raise SettingsError(f"--key-every is a number of frames, from 1 up, and not {key_every}.")
        if options.slave and key_every != 1:
            raise SettingsError("The Slave has labels of its own only where it runs. Add --key-every 1.")
        self._predictor, self._key_every, self._options = predictor, key_every, options
        frames: Iterable[Frame]
        if isinstance(source, np.ndarray) and source.ndim == 3 and source.shape[2] <= 4:
            raise SettingsError(f"An array of shape {source.shape} is one image. Use predict, or give many.")
        if isinstance(source, str | os.PathLike | int):
            frames = open_video(source, deep=predictor.preprocessing.dtype != "uint8")
            self.name, self.length, self.rate = frames.name, frames.length, frames.rate
            self.live = frames.live if live is None else live
        else:
            frames = _numbered(source)
            self.name, self.rate, self.live = "The frames", 25.0, bool(live)
            self.length = len(source) if isinstance(source, Sized) else None
        self._newest = NewestFrames(frames)
        self._predictions = self._predict(self._newest if self.live else frames)

    @property
    def dropped(self) -> int:
        """How many frames of a live source came too fast."""
        return self._newest.dropped

    def __next__(self) -> FramePrediction:
        return next(self._predictions)

    def close(self) -> None:
        """Let go of the file or the camera before its end."""
        self._predictions.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _predict(self, frames: Iterable[Frame]) -> Generator[FramePrediction, None, None]:
        self._predictor.prepare_for_many()
        halves = None if self._key_every == 1 else self._predictor.halves()
        predictor = copy.copy(self._predictor)
        predictor.scaling = predictor.preprocessing.scaling  # however large a frame is, it is no mosaic
        tiles: _Tiles | None = None
        with ThreadPoolExecutor(1) as beside:
            try:
                for frame in frames:
                    image = InputImage(frame.pixels, predictor.preprocessing, predictor.rgb_bands)
                    image.decode()
                    if tiles and tiles.plan.window != image.window:
                        yield from tiles.finish()
                        tiles = None
                    if halves and not tiles:
                        plan, *more = predictor.plan(image, self._options)
                        if not more:
                            executor = beside if self.live else None
                            tiles = _Tiles(predictor, halves, plan, self._options, self._key_every, executor)
                    if tiles:
                        yield from tiles.add(frame, image)
                    else:
                        still = predictor.predict(frame.pixels, **vars(self._options))
                        yield _of_frame(still, frame, image, key=True)
            except MSNetError:
                if tiles:  # the frames before the damage
                    yield from tiles.finish()
                raise
            if tiles:
                yield from tiles.finish()


class _Tiles:
    """Frames of one size. Each tile has key frames of its own, and a frame is ready when all its tiles are."""

    def __init__(
        self,
        predictor: "Predictor",
        halves: Halves,
        plan: PiecePlan,
        options: Options,
        key_every: int | None,
        executor: ThreadPoolExecutor | None,
    ) -> None:
        self.plan, self._predictor, self._options = plan, predictor, options
        self._trackers: list[Tracker] = []
        for tile in plan.tiles:
            arguments = (halves, tile.size, predictor.preprocessing, key_every)
            self._trackers.append(LiveTracker(executor, *arguments) if executor else Tracker(*arguments))
        self._answers: list[deque[Answer]] = [deque() for _ in plan.tiles]
        self._frames: deque[tuple[Frame, InputImage]] = deque()
        self._last: Prediction | None = None
        self._seconds = 0.0

    def add(self, frame: Frame, image: InputImage) -> Iterator[FramePrediction]:
        started = time.perf_counter()
        self._frames.append((frame, image))
        for tile, tracker, answers in zip(self.plan.tiles, self._trackers, self._answers, strict=True):
            answers.extend(tracker.add(self._working_pixels(image, tile)))
        self._seconds += time.perf_counter() - started
        return self._ready()

    def finish(self) -> Iterator[FramePrediction]:
        for tracker, answers in zip(self._trackers, self._answers, strict=True):
            answers.extend(tracker.finish())
        return self._ready()

    def _working_pixels(self, image: InputImage, tile: Tile) -> NDArray[Any]:
        pixels = image.tile_pixels(tile)
        if pixels.shape[:2] == tile.size:
            return pixels
        if pixels.dtype != np.uint8 or pixels.shape[2] != 3:
            return resize_pixels(pixels, tile.size, self._predictor.preprocessing)
        # Several times quicker than the filter of still images, and much like it.
        while len(pixels) >= 2 * tile.size[0] and pixels.shape[1] >= 2 * tile.size[1]:
            pixels = cv2.resize(pixels, (pixels.shape[1] // 2, len(pixels) // 2))
        method = cv2.INTER_AREA if len(pixels) > tile.size[0] else cv2.INTER_LINEAR
        return cv2.resize(pixels, tile.size[::-1], interpolation=method)

    def _ready(self) -> Iterator[FramePrediction]:
        while all(self._answers):
            frame, image = self._frames.popleft()
            answers = [waiting.popleft() for waiting in self._answers]
            prediction = self._assemble(image, answers)
            prediction.model_seconds, self._seconds = self._seconds, 0.0
            tracked = _of_frame(prediction, frame, image, key=any(answer.key for answer in answers))
            if self._predictor.rule:
                tracked.judge = self._predictor
            yield tracked

    def _assemble(self, image: InputImage, answers: list[Answer]) -> Prediction:
        if self._last is None or not self._is_repeat(self._last, answers):
            logits = []
            for tile, tracker, answer in zip(self.plan.tiles, self._trackers, answers, strict=True):
                logits.append(TileLogits.of(tile, answer.logits, tile.size, tracker.padded))
            self._last = self._predictor.assemble(image, self.plan, logits, self._options)
        pixels = image.read(image.window).pixels
        return replace(
            self._last, indices=self._last.indices.copy(), pixels=pixels, path=image.path, info=image.info
        )

    def _is_repeat(self, last: Prediction, answers: list[Answer]) -> bool:
        pairs = zip(last.pieces[0].tiles, answers, strict=True)
        return all(tile.values is answer.logits for tile, answer in pairs)


def _numbered(images: Iterable[Any]) -> Iterator[Frame]:
    for number, image in enumerate(images):
        if isinstance(image, np.ndarray):
            image = (
                image.copy()
            )  # it may have to wait, and a camera's driver fills one buffer again and again
        yield Frame(image, number, None)


def _of_frame(prediction: Prediction, frame: Frame, image: InputImage, *, key: bool) -> FramePrediction:
    found = {field.name: getattr(prediction, field.name) for field in fields(prediction)}
    return FramePrediction(**found, number=frame.number, time=frame.time, key=key, image=image)
