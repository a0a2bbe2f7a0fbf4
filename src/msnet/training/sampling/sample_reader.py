"""Reading parts of training images, without decoding a file again for each part."""

import contextlib
import shutil
import threading
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from msnet.classes import IGNORE, ClassTable
from msnet.data import Sample, read_labels, read_pixels
from msnet.files import replacing
from msnet.images import Window, image_info, windows
from msnet.training.sampling.placement import Anchors, find_anchors

_LARGEST_DECODED = 2048  # side; a larger TIFF is read in windows
_SCRATCH_BYTES = 20 << 30

_parsing = threading.Lock()  # np.load parses its header with `ast`, which on Python 3.11 is not thread-safe

Decoded = tuple[NDArray[np.generic], NDArray[np.int16]]  # (h, w, bands) pixels and (h, w) class indices


class SampleReader:
    """Gives pixels and labels to several threads. Labels are IGNORE where the image has no data.

    Decoded samples stay in memory up to `memory` bytes. Past that, those of more than `large` pixels go to
    `scratch`, as far as they fit in 20 GiB and a quarter of the free disk.
    """

    def __init__(self, classes: ClassTable, *, memory: int, scratch: Path | None, large: float) -> None:
        self._classes, self._scratch, self._large = classes, scratch, large
        self._memory_left = memory
        self._disk_left = min(_SCRATCH_BYTES, shutil.disk_usage(scratch).free // 4) if scratch else 0
        self._held: dict[str, Decoded] = {}
        self._anchors: dict[str, Anchors] = {}

    def holds(self, sample: Sample) -> bool:
        return _key(sample) in self._held

    def read(self, sample: Sample, window: Window) -> Decoded:
        whole = self._whole(sample)
        if whole is None:
            return self._decode(sample, window)
        pixels, labels = whole
        return pixels[window.slices], labels[window.slices]

    def anchors(self, sample: Sample) -> Anchors:
        """`find_anchors` of the whole sample, scanned in windows."""
        if _key(sample) not in self._anchors:
            rng = np.random.default_rng(0)
            whole = self._whole(sample)
            found = []
            for window in windows(sample.height, sample.width, _LARGEST_DECODED):
                labels = self._decode(sample, window)[1] if whole is None else whole[1][window.slices]
                found.append(find_anchors(labels, rng) + np.array([window.top, window.left, 0, 0]))
            self._anchors[_key(sample)] = np.concatenate(found)
        return self._anchors[_key(sample)]

    def _whole(self, sample: Sample) -> Decoded | None:
        """None for a sample that is better read in windows."""
        if self.holds(sample):
            return self._held[_key(sample)]
        area = sample.height * sample.width
        if area > _LARGEST_DECODED**2 and image_info(sample.image).windowed:
            return None
        paths = []
        if self._scratch and area > self._large:
            paths = [self._scratch / f"{_key(sample)}-{kind}.npy" for kind in ("pixels", "labels")]
            with _parsing, contextlib.suppress(OSError, ValueError, EOFError):
                return np.load(paths[0], mmap_mode="r"), np.load(paths[1], mmap_mode="r")
        pixels, labels = self._decode(sample, None)
        size = pixels.nbytes + labels.nbytes
        if size <= self._memory_left:
            self._memory_left -= size
            self._held[_key(sample)] = pixels, labels
        elif paths and size <= self._disk_left:
            self._disk_left -= size
            for path, array in zip(paths, (pixels, labels), strict=True):
                with (
                    contextlib.suppress(OSError),
                    replacing(path, durable=False) as scratch,
                ):  # only saves time
                    np.save(scratch, array)
        return pixels, labels

    def _decode(self, sample: Sample, window: Window | None) -> Decoded:
        picture = read_pixels(sample, window)
        labels = read_labels(sample, self._classes, window)
        if picture.valid is not None:
            labels = np.where(picture.valid, labels, IGNORE)
        return picture.pixels, labels


def _key(sample: Sample) -> str:
    return f"{sample.digest}-{sample.label_digest}"
