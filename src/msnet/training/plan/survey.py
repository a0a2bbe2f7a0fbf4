"""Looking at the training images to decide how the model should see them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msnet.classes import IGNORE, ClassTable
from msnet.data import Sample, read_labels, read_pixels
from msnet.images import Window, windows
from msnet.preprocessing import Preprocessing
from msnet.settings import Settings

_SURVEYED_IMAGES = 24
_SURVEYED_SIDE = 4096
_CAMERA_ASPECTS = np.array([5 / 4, 4 / 3, 3 / 2, 16 / 10, 16 / 9, 2])
_SMALLEST_SIZE = 224  # below this a pretrained net has too few positions to work with
_LARGEST_ENLARGED = 768
_NARROW = 8.0  # pixels: half a token
_THINNEST_KEPT = 3.0  # pixels that the thinnest class keeps, unless it has fewer to begin with
_THINNEST_IN_TILES = 5.0
_THINNEST_UNDER_STROKES = 10.0  # is assumed in tiled images, which so keep at least half their size


@dataclass(frozen=True)
class Survey:
    long_side: int  # the median
    thinnest: float  # width of the thinnest class, in the images' own pixels
    thinnest_share: float  # the same as a share of the long side
    photographs: bool  # whole scenes, as opposed to cuts from a map or a slide
    upright: bool  # the top of a picture differs from its bottom
    widths: tuple[float, ...] = ()  # of each class that shows one, in the images' own pixels

    def for_strokes(self) -> "Survey":
        """Strokes show neither how thin a class is, nor whether it keeps to the top or the bottom."""
        if self.photographs:
            return self
        return replace(self, thinnest=min(self.thinnest, _THINNEST_UNDER_STROKES), upright=False)


def survey(samples: Sequence[Sample], classes: ClassTable) -> Survey:
    widths: dict[int, list[tuple[float, float]]] = defaultdict(list)
    halves = np.zeros((2, len(classes)))
    for sample in _representatives(samples):
        for window in windows(sample.height, sample.width, _SURVEYED_SIDE):
            labels = read_labels(sample, classes, window)
            for index, width in class_widths(labels, len(classes)).items():
                widths[index].append((width, width / max(sample.height, sample.width)))
            for half, part in zip(halves, np.array_split(labels[::4, ::4], 2), strict=True):
                half += np.bincount(part[part != IGNORE], minlength=len(classes))
    # The lower quartile over images, so that one speck in one mask does not set the scale.
    quartiles = [np.quantile(found, 0.25, axis=0) for found in widths.values()]
    thinnest, thinnest_share = np.min([*quartiles, np.full(2, np.inf)], axis=0)

    sides = np.sort([(sample.height, sample.width) for sample in samples], axis=1)
    long_side = int(np.median(sides[:, 1]))
    from_camera = np.abs(sides[:, 1:] / sides[:, :1] / _CAMERA_ASPECTS - 1).min(axis=1) < 0.01
    mapped = any(sample.georeferenced or sample.window or sample.bands > 3 for sample in samples)
    photographs = not mapped and (long_side <= 700 or from_camera.mean() > 0.5)
    upright = photographs or np.abs(halves[0] - halves[1]).sum() > 0.2 * halves.sum()
    each = tuple(float(width) for width, _ in quartiles)
    return Survey(long_side, float(thinnest), float(thinnest_share), bool(photographs), bool(upright), each)


def class_widths(labels: NDArray[np.int16], num_classes: int) -> dict[int, float]:
    """Each class's width as twice its area over its outline: exact for a strip, half the side of a square.

    Where most pixels have no label, a class that mostly borders on those was marked with strokes. Their
    width is the brush's, so it has none.
    """
    labels = labels + 1  # ignored pixels count as class 0, and are dropped below
    area = np.bincount(labels.ravel(), minlength=num_classes + 1)
    outline = np.zeros_like(area)
    between_classes = np.zeros_like(area)
    for first, second in ((labels[1:], labels[:-1]), (labels[:, 1:], labels[:, :-1])):
        edge = first != second
        sides = np.stack([first[edge], second[edge]])
        outline += np.bincount(sides.ravel(), minlength=num_classes + 1)
        between_classes += np.bincount(sides[:, sides.all(axis=0)].ravel(), minlength=num_classes + 1)
    if 2 * area[0] > labels.size:
        outline[2 * between_classes < outline] = 0
    return {int(index): 2 * area[index + 1] / outline[index + 1] for index in np.flatnonzero(outline[1:])}


def _representatives(samples: Sequence[Sample]) -> list[Sample]:
    """Evenly spaced images, and two more for each class that those miss."""
    chosen = list(samples[:: max(1, len(samples) // _SURVEYED_IMAGES)])
    seen = {index: 2 for sample in chosen for index in sample.counts}
    for sample in samples:
        if any(seen.get(index, 0) < 2 for index in sample.counts):
            chosen.append(sample)
            seen |= {index: seen.get(index, 0) + 1 for index in sample.counts}
    return chosen


def choose_scaling(found: Survey, settings: Settings, usual_size: int) -> dict[str, Any]:
    """`scaling`, `size` and `span` of the preprocessing: the coarsest that keeps the thinnest class."""
    native = max(found.long_side, _SMALLEST_SIZE)
    fitted = min(native, max(usual_size, round(_THINNEST_KEPT / found.thinnest_share)))
    fits = found.photographs and fitted <= 1.5 * usual_size
    scaling = settings.scaling or ("tile" if settings.scale or not fits else "fit")
    if scaling == "fit":
        return {
            "scaling": "fit",
            "size": settings.size or min(fitted, 2 * usual_size),
            "span": found.long_side,
        }
    lowest = max(0.25, min(usual_size, native) / found.long_side)
    scale = settings.scale or max(lowest, min(1.0, _THINNEST_IN_TILES / found.thinnest))
    size = settings.size or min(usual_size, -(-round(found.long_side * scale) // 32) * 32)
    return {"scaling": "tile", "size": size, "span": max(1, round(size / scale))}


def enlarged(scaling: dict[str, Any], found: Survey, settings: Settings, factor: float) -> dict[str, Any]:
    """`scaling` with up to `factor` times the size, unless the user has set that.

    Only narrow classes gain by it, so a third of the classes must be narrow. For the others it only costs.
    """
    size = scaling["size"]
    narrow = sum(width * size / scaling["span"] < _NARROW for width in found.widths)
    if settings.size or settings.scale or 3 * narrow < max(len(found.widths), 1):
        return scaling
    return scaling | {"size": max(size, min(round(factor * size), _LARGEST_ENLARGED))}


def value_range(samples: Sequence[Sample], bands: int) -> dict[str, Any]:
    """`dtype`, `low` and `high` of the preprocessing: 8-bit images as they are, others by their real range."""
    dtype = np.result_type(*{sample.dtype for sample in samples})
    if dtype == np.uint8:
        return {"dtype": "uint8", "low": (0.0,) * bands, "high": (255.0,) * bands}
    low = np.nanmin([np.broadcast_to(sample.low, bands) for sample in samples], axis=0)
    high = np.nanmax([np.broadcast_to(sample.high, bands) for sample in samples], axis=0)
    values = np.concatenate([_some_values(sample, bands) for sample in _representatives(samples)])
    if len(values):
        # A few hot or dead pixels must not squeeze all the others into a sliver of the range.
        bottom, top = np.quantile(values, (0.0001, 0.9999), axis=0)
        margin = np.where(top > bottom, (top - bottom) / 2, np.inf)
        low, high = np.maximum(low, bottom - margin), np.minimum(high, top + margin)
    if bands == 3:  # one range for red, green and blue keeps the colours
        low, high = np.full(3, low.min()), np.full(3, high.max())
    high = np.where(high > low, high, low + 1)
    return {"dtype": dtype.name, "low": tuple(map(float, low)), "high": tuple(map(float, high))}


def _some_values(sample: Sample, bands: int) -> NDArray[np.float64]:
    height, width = min(sample.height, _SURVEYED_SIDE), min(sample.width, _SURVEYED_SIDE)
    picture = read_pixels(
        sample, Window((sample.height - height) // 2, (sample.width - width) // 2, height, width)
    )
    pixels = (
        picture.pixels.reshape(-1, sample.bands) if picture.valid is None else picture.pixels[picture.valid]
    )
    pixels = pixels[:: max(1, len(pixels) // 50_000)].astype(np.float64)
    return np.broadcast_to(pixels, (len(pixels), bands))


def scale_of(sample: Sample, preprocessing: Preprocessing) -> float:
    """The factor by which the model sees `sample` resized."""
    span = max(sample.height, sample.width) if preprocessing.scaling == "fit" else preprocessing.span
    return preprocessing.size / span


def tiles_in(sample: Sample, preprocessing: Preprocessing) -> float:
    """How many tiles would cover `sample`. A fitted image is one."""
    return max(
        1.0, sample.height * sample.width * scale_of(sample, preprocessing) ** 2 / preprocessing.size**2
    )
