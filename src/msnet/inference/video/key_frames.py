"""When the Slave must look again. The rule sees thumbnails alone, so a video gives the same key frames each time."""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from msnet.inference.video import motion
from msnet.inference.video.motion import Flow, Thumbnail

# Differences are in grey levels, out of 255.
_LEAST_CHANGE = 5  # a difference counts as a change from here ...
_NOISE_FACTOR = 7  # ... or from this many times the mean of the small ones, which are the camera's noise
_STALE = 16  # a moved key frame that is nearer than this still fits; in a dull picture it must be nearer
_CUT = 0.3  # what motion leaves unexplained, as a share of the frame's contrast
_JOLT = 0.25  # a share of the frame; if more goes stale in one step, a key frame is due at once
_STILL_CAMERA = 0.25  # a smaller share of the frame than this is changing
_LEAST_AREA = 0.3  # a smaller moving part is weighed as if it had this share of the frame
_REACH = 21  # the side of the square round a change, in thumbnail pixels, in which another is no surprise
_MEMORY = 12  # frames for which a place counts as busy
_LEAST_SURPRISE = 3  # thumbnail pixels
_REST = 3  # frames without a change, after which a scene has come to rest


class Change(NamedTuple):
    """How a frame relates to the one before it, and to the last key frame."""

    flow: Flow  # to the frame before
    mismatch: Thumbnail  # with that frame, after motion
    to_key: Flow
    key_mismatch: Thumbnail
    still_for: int  # frames since anything changed
    active: NDArray[np.bool_]  # where anything has changed in the last few frames
    key_due: bool


class KeyFrameRule:
    """Show it every frame with `observe`, and call `mark_key` after those that the Slave looks at.

    The share of the picture that no longer matches the moved key frame is summed over the frames, and a key
    frame is due when the sum passes `budget`. With a still camera one is also due when a quiet place changes,
    and when things have come to rest. `every` puts a fixed interval in place of all that.
    """

    def __init__(self, first: Thumbnail, every: int | None, budget: float) -> None:
        self._every, self._budget = every, budget
        self._finder = motion.FlowFinder()
        self._last = first  # it is replaced only by a frame that differs, so that a slow change adds up
        self._quiet_for: Thumbnail = np.full(first.shape[:2], 255, np.uint8)
        self._unchanged_for: Thumbnail = self._quiet_for.copy()
        self._still_for = 0
        self.mark_key()

    def mark_key(self) -> None:
        self._key, self._to_key = self._last, motion.no_flow(self._last)
        self._age, self._debt = 0, 0.0

    def observe(self, frame: Thumbnail) -> Change | None:
        """None for the first frame of a new scene, which must be a key frame."""
        self._age += 1
        self._still_for += 1
        contrast = float(cv2.meanStdDev(frame)[1].max())
        flow, mismatch = motion.no_flow(frame), motion.mismatch(frame, self._last)
        least = max(_LEAST_CHANGE, _NOISE_FACTOR * cv2.mean(cv2.min(mismatch, _LEAST_CHANGE))[0])
        changed = mismatch > min(least, _STALE)
        self._unchanged_for = cv2.add(self._unchanged_for, 1)
        self._unchanged_for[changed] = 0
        if changed.any():
            flow = self._finder.between(frame, self._last)
            mismatch = motion.mismatch(frame, self._last, flow)
            self._last, self._still_for = frame, 0
            if cv2.mean(mismatch)[0] > _CUT * contrast + 1:
                return None
            self._to_key = motion.chain(flow, self._to_key)
        key_mismatch = motion.mismatch(frame, self._key, self._to_key)
        key_mismatch[motion.out_of_view(self._to_key)] = 255
        stale = key_mismatch > min(_STALE, max(least, contrast / 3))
        due = self._is_due(changed, mismatch, np.count_nonzero(stale) / stale.size)
        return Change(
            flow, mismatch, self._to_key, key_mismatch, self._still_for, self._unchanged_for < _REST, due
        )

    def _is_due(self, changed: NDArray[np.bool_], mismatch: Thumbnail, stale_share: float) -> bool:
        if self._every:
            return self._age >= self._every
        near = cv2.dilate(changed.view(np.uint8), np.ones((_REACH, _REACH), np.uint8)).view(np.bool_)
        surprising = int(np.count_nonzero(changed & (self._quiet_for > _MEMORY)))
        self._quiet_for = cv2.add(self._quiet_for, 1)
        self._quiet_for[near] = 0
        if np.count_nonzero(changed) > _STILL_CAMERA * changed.size:
            self._debt += stale_share
            jolt = int(np.count_nonzero(mismatch > _STALE)) > _JOLT * mismatch.size
            return self._debt > self._budget or jolt
        self._debt += stale_share / max(_LEAST_AREA, np.count_nonzero(near) / near.size)
        came_to_rest = self._still_for == _REST and self._key is not self._last
        return self._debt > self._budget or surprising >= _LEAST_SURPRISE or came_to_rest
