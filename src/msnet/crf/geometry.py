"""The shape of the two kernels, shared by the numba and the torch implementation.

The permutohedral lattice (Adams, Baek and Davis, 2010) is the integer grid of d + 1 dimensions, seen along
its diagonal. Written in the basis of its own steps it is therefore the plain grid of d dimensions, with each
cube cut into d! simplices. To find a point's simplex, round it down and step along the axes in the order of
its fractional parts, largest first; the differences of those parts are its barycentric weights.
"""

import math

import numpy as np
from numpy.typing import NDArray

from msnet.crf.parameters import CRFSettings

FEATURES = 5  # x, y, red, green, blue
CORNERS = FEATURES + 1

# A vertex is named by the sum of its coordinates times these arbitrary odd numbers, modulo 2^64. The name is
# linear, so a neighbour's is one addition away, and no coordinate is too large for it. Among ten million
# vertices, two share a name with a chance of a few in a million, and would then merely share their values.
_AXES = [0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB, 0xD6E8FEB86659FD93, 0x2545F4914F6CDD1D]
STEPS = np.array([*_AXES, -sum(_AXES) % 2**64], np.uint64).view(np.int64)  # the last is the diagonal


def embedding(settings: CRFSettings) -> NDArray[np.float64]:
    """The (5, 5) matrix that takes (x, y, red, green, blue) to lattice coordinates."""
    # Adams's orthonormal basis of the plane on which coordinates sum to zero.
    rank = np.arange(1, CORNERS)
    basis = np.triu(np.ones((CORNERS, FEATURES))) - np.eye(CORNERS, FEATURES, -1) * rank
    basis /= np.sqrt(rank * (rank + 1))
    # With this factor, splatting, blurring and slicing together have the variance that was asked for.
    basis *= math.sqrt(2 / 3) / np.array([settings.appearance_xy] * 2 + [settings.appearance_rgb] * 3)
    return basis[:-1] - basis[-1]


def taps(length: int, sigma: float) -> NDArray[np.float32]:
    """The smoothness kernel D^-1/2 K D^-1/2 along one axis; both K and D are products of their two axes.

    Returns (length, 2 * radius + 1): row i weighs positions i - radius .. i + radius, by 0 where outside.
    """
    radius = min(math.ceil(3 * sigma), length - 1)
    offsets = np.arange(-radius, radius + 1)
    others = np.arange(length)[:, None] + offsets
    kernel = np.exp(-0.5 * (offsets / sigma) ** 2) * ((others >= 0) & (others < length))
    scale = kernel.sum(1) ** -0.5
    return (scale[:, None] * kernel * scale[others.clip(0, length - 1)]).astype(np.float32)
