"""When the Slave must look again. The rule sees thumbnails alone, so a video gives the same key frames each time."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from msnet.inference.video import motion
from msnet.inference.video.motion import Flow, Thumbnail

# Differences are in grey levels, out of 255.
LEAST_CHANGE = 5  # a difference counts as a change from here ...
NOISE_FACTOR = 4  # ... or from this many times the camera's noise
STALE = 16  # motion explains a smaller difference well enough
CUT = 0.45  # what motion leaves unexplained, as a share of the frame's contrast
BUDGET = 0.5
LEAST_AREA = 0.15  # a smaller moving part is weighed as if it had this share of the frame
STILL_CAMERA = 0.25  # less of the frame than this is changing
REACH = 9  # thumbnail pixels round a moving thing, in which a change is no surprise
MEMORY = 12  # frames for which a place counts as busy


class Change(NamedTuple):
    """How a frame relates to the one before it, and to the last key frame."""

    flow: Flow | None  # to the frame before; None for a new scene
    mismatch: Thumbnail  # with the frame before, after motion
    to_key: Flow
    key_mismatch: Thumbnail
    moving: bool
    key_due: bool


class KeyFrameRule:
    """Show it every frame with `observe`, and call `mark_key` after those that the Slave looks at.

    The share of the picture that no longer matches the moved key frame is summed over the frames, and a key
    frame is due when the sum passes a budget. It is due at once on a cut, and when a quiet place changes.
    """

    def __init__(self, first: Thumbnail, every: int | None) -> None:
        self._every = every
        self._finder = motion.FlowFinder()
        self._last = first
        self._quiet_for = np.full(first.shape[:2], 255, np.uint8)
        self.mark_key()

    def mark_key(self) -> None:
        self._key, self._to_key = self._last, motion.no_flow(self._last)
        self._age, self._debt = 0, 0.0

    def observe(self, frame: Thumbnail) -> Change:
        self._age += 1
        # Until something changes, `_last` stays as it is, so that a slow change adds up.
        plain = motion.mismatch(frame, self._last)
        noise = float(np.median(plain[::4, ::4]))
        least = min(STALE, max(LEAST_CHANGE, NOISE_FACTOR * noise))
        changed = plain > least
        moving = bool(changed.any())
        flow, mismatch, cut = motion.no_flow(frame), plain, False
        still_camera = changed.mean() < STILL_CAMERA and least < STALE
        near = cv2.dilate(changed.view(np.uint8), np.ones((REACH, REACH), np.uint8))
        if moving:
            flow = self._finder.between(frame, self._last)
            mismatch = motion.mismatch(frame, self._last, flow)
            cut = mismatch.mean() > CUT * _contrast(frame) + 1
            self._to_key = motion.chain(flow, self._to_key)
            self._last = frame
        key_mismatch = motion.mismatch(frame, self._key, self._to_key)
        key_mismatch[motion.out_of_view(self._to_key)] = 255
        stale = key_mismatch > STALE
        area = max(LEAST_AREA, float(near.mean())) if still_camera else 1.0
        self._debt += float(stale.mean()) / area
        self._quiet_for = cv2.add(self._quiet_for, 1)
        surprise = still_camera and self._is_surprise(changed)
        self._quiet_for[near > 0] = 0

        due = self._debt > BUDGET or surprise
        if self._every:
            due = self._age >= self._every
        return Change(None if cut else flow, mismatch, self._to_key, key_mismatch, moving, cut or due)

    def _is_surprise(self, changed: NDArray[np.bool_]) -> bool:
        return np.count_nonzero(changed & (self._quiet_for > MEMORY)) >= 3


def _contrast(frame: Thumbnail) -> float:
    return float(cv2.meanStdDev(frame)[1].max())
