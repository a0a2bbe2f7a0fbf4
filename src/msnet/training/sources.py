"""Reading parts of training images, without decoding a large file again for each part."""

import contextlib
import os
import shutil
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from msnet.classes import IGNORE, ClassTable
from msnet.data import Sample, read_labels, read_pixels
from msnet.images import Window, image_info, windows

ANCHORS_PER_CLASS = 32
_SCAN_SIDE = 2048
_SCRATCH_BYTES = 20 << 30

Part = tuple[NDArray[np.generic], NDArray[np.int16]]


class Source:
    """One sample's pixels and labels. Labels are IGNORE where the image has no data."""

    def __init__(self, sample: Sample, classes: ClassTable, scratch: Path | None) -> None:
        """With `scratch`, the decoded sample is kept there, for this and other processes to map."""
        self._sample, self._classes = sample, classes
        self._stem = scratch and scratch / f"{sample.digest}-{sample.label_digest}"
        self._whole: Part | None = None
        if not image_info(sample.image).windowed or sample.height * sample.width <= _SCAN_SIDE**2:
            pixels, labels = self._kept("pixels"), self._kept("labels")
            if pixels is None or labels is None:
                pixels, labels = self._decode(None)
                self._keep("pixels", pixels)
                self._keep("labels", labels)
            self._whole = pixels, labels

    def read(self, window: Window) -> Part:
        """(h, w, bands) pixels and (h, w) class indices."""
        if self._whole is None:
            return self._decode(window)
        area = np.s_[window.top : window.top + window.height, window.left : window.left + window.width]
        return np.array(self._whole[0][area]), np.array(self._whole[1][area])

    def anchors(self) -> NDArray[np.int64]:
        """`find_anchors` of the whole sample, scanned in windows."""
        anchors = self._kept("anchors")
        if anchors is None:
            rng = np.random.default_rng(0)
            parts = windows(self._sample.height, self._sample.width, _SCAN_SIDE)
            anchors = np.concatenate(
                [find_anchors(self.read(w)[1], rng) + np.array([w.top, w.left, 0, 0]) for w in parts]
            )
            self._keep("anchors", anchors)
        return anchors

    def _decode(self, window: Window | None) -> Part:
        picture = read_pixels(self._sample, window)
        labels = read_labels(self._sample, self._classes, window)
        return picture.pixels, labels if picture.valid is None else np.where(picture.valid, labels, IGNORE)

    def _kept(self, kind: str) -> NDArray | None:
        if self._stem is None:
            return None
        try:
            return np.load(f"{self._stem}-{kind}.npy", mmap_mode="r")
        except (OSError, ValueError, EOFError):
            return None

    def _keep(self, kind: str, array: NDArray[np.generic]) -> None:
        if self._stem is not None:
            own = Path(f"{self._stem}-{os.getpid()}.npy")
            with contextlib.suppress(OSError):  # it only saves time
                np.save(own, array)
                own.replace(f"{self._stem}-{kind}.npy")
            own.unlink(missing_ok=True)


def worth_keeping(samples: tuple[Sample, ...], span: int, scratch: Path) -> frozenset[int]:
    """The samples that are many tiles large, as far as they fit in a quarter of the free disk and 20 GiB."""
    room = min(_SCRATCH_BYTES, shutil.disk_usage(scratch).free // 4)
    kept = set()
    for index, sample in enumerate(samples):
        pixels = sample.height * sample.width
        if pixels > 2 * span**2:
            if pixels <= _SCAN_SIDE**2 or not image_info(sample.image).windowed:
                size = pixels * (sample.bands * np.dtype(sample.dtype).itemsize + 2)
                if size > room:
                    continue
                room -= size
            kept.add(index)
    return frozenset(kept)


def find_anchors(labels: NDArray[np.int16], rng: np.random.Generator) -> NDArray[np.int64]:
    """Random pixels of each class in `labels`, as rows of (row, column, class, the class's pixel count)."""
    flat = labels.ravel()
    order = np.argsort(flat, kind="stable")
    counts = np.bincount(flat + 1)  # ignored pixels come first
    present = np.flatnonzero(counts[1:]).repeat(ANCHORS_PER_CLASS)
    positions = order[counts.cumsum()[present] + rng.integers(counts[present + 1])]
    return np.stack([*np.divmod(positions, labels.shape[1]), present, counts[present + 1]], axis=1)


def place(
    shape: tuple[int, int],
    within: tuple[int, int],
    anchors: NDArray[np.int64] | None,
    rarity: NDArray[np.float64],
    rng: np.random.Generator,
) -> tuple[int, int]:
    """Top and left of a `shape` part: anywhere, or around one of `anchors`, drawn by its class's `rarity`."""
    size, room = np.array(shape), np.maximum(np.array(within) - shape, 0)
    if anchors is None or not len(anchors):
        # Drawn past the edges and pushed back, so that the border of an image is seen as often as its middle.
        corner = rng.integers(-(size // 2), room + size // 2 + 1)
    else:
        indices, counts = anchors[:, 2], anchors[:, 3]
        chance = rarity[indices] * counts / np.bincount(indices, counts)[indices]
        corner = anchors[rng.choice(len(anchors), p=chance / chance.sum()), :2] - size * rng.uniform(
            0.2, 0.8, 2
        )
    top, left = np.clip(corner, 0, room).astype(int)
    return int(top), int(left)
