"""One tile through a video: the Slave on key frames, its context moved along the motion, the Master on the rest."""

from collections import deque
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from msnet.inference.backends import Halves, Map
from msnet.inference.inputs import standardise
from msnet.inference.video import motion
from msnet.inference.video.key_frames import Change, KeyFrameRule
from msnet.inference.video.motion import Flow, Thumbnail
from msnet.inference.video.parts import find_part
from msnet.preprocessing import Preprocessing

LOOK_AHEAD = 12  # frames that may wait for the next key frame
_MATCH = 8.0  # grey levels of mismatch at which a moved map is trusted half as much
_PAST = 0.6  # the most that the last frame's logits count
_PAST_MATCH = 16.0  # as _MATCH, for those logits
_COARSE_STRIDE = 16
_SETTLING = 2  # frames that the Master still runs on after everything has stopped


class Answer(NamedTuple):
    logits: Map  # the very same array, for as long as nothing changes
    key: bool


class _Key(NamedTuple):
    thumbnail: Thumbnail
    context: list[Map]
    movable: list[motion.Movable]

    def moved(self, flow: Flow) -> list[Map]:
        return [features.along(flow) for features in self.movable]


@dataclass
class _Frame:
    pixels: NDArray[Any]
    thumbnail: Thumbnail
    change: Change | None  # None for the first of a scene
    age: int = 0  # frames since the key frame


class Tracker:
    """`add` takes frames at the working size, and gives the answers that are ready, in order.

    A frame waits for the next key frame, and takes its context from those on both sides. So it knows what
    has come into view, and the context never jumps.
    """

    budget = 1.0  # of the key-frame rule

    def __init__(
        self, halves: Halves, size: tuple[int, int], preprocessing: Preprocessing, key_every: int | None
    ) -> None:
        self._halves, self._preprocessing, self._key_every = halves, preprocessing, key_every
        self.padded = (size[0] + -size[0] % halves.multiple, size[1] + -size[1] % halves.multiple)
        self._filled = (size[0] / self.padded[0], size[1] / self.padded[1])
        self._rule: KeyFrameRule | None = None
        self._key: _Key
        self._logits: Map
        self._waiting: deque[_Frame] = deque()
        self._age = self._still_for = 0

    def add(self, pixels: NDArray[Any]) -> list[Answer]:
        frame = self._observe(pixels)
        if frame.change is None:
            return [*self.finish(), self._answer_key(frame, self._look(frame))]
        if frame.change.key_due:
            self._mark_key()
            key = self._look(frame)
            return [*self._answer_between(key, frame), self._answer_key(frame, key)]
        self._waiting.append(frame)
        at_rest = frame.change.still_for > 0 and len(self._waiting) == 1
        if at_rest or len(self._waiting) > LOOK_AHEAD:
            return [self._answer_from_past(self._waiting.popleft())]
        return []

    def finish(self) -> list[Answer]:
        """The answers for the frames that are still waiting."""
        answers = [self._answer_from_past(frame) for frame in self._waiting]
        self._waiting.clear()
        return answers

    def _observe(self, pixels: NDArray[Any]) -> _Frame:
        thumbnail = motion.thumbnail(pixels, self.padded, self._preprocessing)
        if self._rule is None:
            self._rule = KeyFrameRule(thumbnail, self._key_every, self.budget)
            return _Frame(pixels, thumbnail, None)
        change = self._rule.observe(thumbnail)
        if change is None:
            self._mark_key()
            return _Frame(pixels, thumbnail, None)
        self._age += 1
        return _Frame(pixels, thumbnail, change, self._age)

    def _mark_key(self) -> None:
        assert self._rule is not None
        self._rule.mark_key()
        self._age = 0

    def _look(self, frame: _Frame) -> _Key:
        context = self._halves.look(self._image(frame))
        movable = []
        for features in context:
            coarse = self.padded[0] >= _COARSE_STRIDE * len(features)
            movable.append(motion.Movable(features, self._filled, sharp=coarse))
        return _Key(frame.thumbnail, context, movable)

    def _answer_key(self, frame: _Frame, key: _Key) -> Answer:
        self._key, self._still_for = key, 0
        return Answer(self._segment(frame, key.context, whole=True), key=True)

    def _answer_from_past(self, frame: _Frame) -> Answer:
        assert frame.change is not None
        if self._has_settled(frame.change):
            return Answer(self._logits, key=False)
        return Answer(self._segment(frame, self._key.moved(frame.change.to_key)), key=False)

    def _answer_between(self, key: _Key, key_frame: _Frame) -> list[Answer]:
        flows: deque[Flow] = deque()  # from each waiting frame to `key`
        for later in reversed([*self._waiting, key_frame][1:]):
            assert later.change is not None
            step = motion.reverse(later.change.flow)
            flows.appendleft(motion.chain(step, flows[0]) if flows else step)
        answers = []
        for frame, flow in zip(self._waiting, flows, strict=True):
            assert frame.change is not None
            if self._has_settled(frame.change):
                answers.append(Answer(self._logits, key=False))
                continue
            mismatch = motion.mismatch(frame.thumbnail, key.thumbnail, flow)
            mismatch[motion.out_of_view(flow)] = 255
            ahead = _trust(mismatch, _MATCH) * frame.age
            behind = _trust(frame.change.key_mismatch, _MATCH) * (key_frame.age - frame.age)
            share = ahead / (ahead + behind)
            context = []
            for old, new in zip(self._key.moved(frame.change.to_key), key.moved(flow), strict=True):
                context.append(motion.mix(old, new, share))
            answers.append(Answer(self._segment(frame, context), key=False))
        self._waiting.clear()
        return answers

    def _has_settled(self, change: Change) -> bool:
        self._still_for = self._still_for + 1 if change.still_for else 0
        return self._still_for > _SETTLING

    def _segment(self, frame: _Frame, context: list[Map], *, whole: bool = False) -> Map:
        """The Master's logits, steadied by the last frame's wherever motion explains the change."""
        image, change = self._image(frame), frame.change
        part = None
        if change and not whole:
            part = find_part(change.active, self.padded, self._halves.multiple)
        if part is None:
            logits = self._halves.segment(image, context)
        else:
            seen = [part.seen(values) for values in context]
            logits = self._logits.copy()
            part.seen(logits)[...] = self._halves.for_any_shape().segment(part.seen(image), seen)
        if change:
            past = motion.Movable(self._logits, self._filled).along(change.flow)
            logits = motion.mix(logits, past, _PAST * _trust(change.mismatch, _PAST_MATCH))
        if part:
            steadied, logits = logits, self._logits.copy()
            part.kept(logits)[...] = part.kept(steadied)
        self._logits = logits
        return logits

    def _image(self, frame: _Frame) -> Map:
        return standardise(frame.pixels, self._preprocessing, self._halves.multiple)


class LiveTracker(Tracker):
    """Answers each frame at once. The Slave runs in `executor`, and only a new scene waits for it."""

    budget = 0.2  # these frames have no later key frame to draw on

    def __init__(self, executor: Executor, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._executor = executor
        self._coming: Future[_Key] | None = None
        self._to_key: Flow

    def add(self, pixels: NDArray[Any]) -> list[Answer]:
        frame = self._observe(pixels)
        change = frame.change
        if change is None:
            self._coming, self._to_key = None, motion.no_flow(frame.thumbnail)
            return [self._answer_key(frame, self._executor.submit(self._look, frame).result())]
        # The rule follows the newest key frame, even while the Slave is still at work on it.
        if self._coming is not None and self._coming.done():
            self._key, self._coming, self._still_for = self._coming.result(), None, 0
            change = change._replace(active=np.ones_like(change.active))  # the answer may change anywhere
        if self._coming is None:
            self._to_key = change.to_key
        else:
            self._to_key = motion.chain(change.flow, self._to_key)
        starts = change.key_due and self._coming is None
        if starts:
            self._mark_key()
            self._coming = self._executor.submit(self._look, frame)
        frame.change = change._replace(to_key=self._to_key)
        return [self._answer_from_past(frame)._replace(key=starts)]


def _trust(mismatch: Thumbnail, half: float) -> NDArray[np.float32]:
    """(h, w), from 1 where the neighbourhood matches towards 0."""
    error = cv2.blur(mismatch, (3, 3)).astype(np.float32) / half
    return 1 / (1 + error * error)
