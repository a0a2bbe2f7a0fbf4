"""Along one axis, which coarse logits each pixel of a tile reads, and with what weights.

The logits are enlarged to the padded input, cropped, resized to the image, flipped back, and faded towards
the neighbouring tiles. All of that is linear, so it comes to at most three weights for a pixel.
"""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from msnet.inference.planning import tiles_along


class Axis(NamedTuple):
    length: int  # of the image
    start: int  # of the tile ...
    side: int  # ... and its length
    seen: int  # the tile's length as the model saw it ...
    padded: int  # ... and with the padding
    coarse: int  # the number of logits
    flip: bool = False
    share: float = 1.0


class Taps(NamedTuple):
    """Both are (1 to 3, pixels): numpy is slow along a short last axis."""

    positions: NDArray[np.int32]
    weights: NDArray[np.float32]


@functools.lru_cache(maxsize=256)
def taps(axis: Axis) -> Taps:
    positions, weights = _two_resizes(axis.side, axis.seen, axis.padded, axis.coarse)
    if axis.flip:
        positions, weights = positions[:, ::-1].copy(), weights[:, ::-1]
    fade = tiles_along(axis.length, axis.side)[axis.start]
    return Taps(positions, weights * (fade * np.float32(axis.share)))


@functools.lru_cache(maxsize=64)
def _two_resizes(pixels: int, seen: int, padded: int, coarse: int) -> Taps:
    near, near_weights = _bilinear(seen, pixels)
    far, far_weights = _bilinear(coarse, padded)
    positions = far[:, near].reshape(4, pixels)
    weights = (far_weights[:, near] * near_weights).reshape(4, pixels)
    # The four taps fall on at most three neighbouring logits.
    first = positions[0]
    merged = np.stack([(weights * (positions == first + step)).sum(axis=0) for step in range(3)])
    count = np.flatnonzero(merged.any(axis=1)).max() + 1
    merged = merged[:count]
    positions = np.where(merged > 0, first + np.arange(count)[:, None], first)
    return Taps(positions.astype(np.int32), merged.astype(np.float32))


def _bilinear(source: int, target: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The two source positions of each target position, and their weights, both (2, target)."""
    position = ((np.arange(target) + 0.5) * source / target - 0.5).clip(0, source - 1)
    before = position.astype(int)
    after = np.minimum(before + 1, source - 1)
    share = position - before
    return np.stack([before, after]), np.stack([1 - share, share])
