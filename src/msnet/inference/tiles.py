"""Where tiles lie and how they blend, along one axis. Numpy only, so that it can be copied anywhere.

A tile's weight at a pixel is its row weight times its column weight, and a pixel's label is the argmax of
the weighted sum of its tiles' logits. Log-probabilities in place of logits give the same label.
"""

import numpy as np
from numpy.typing import NDArray


def tiles_along(length: int, span: int) -> list[tuple[int, NDArray[np.float32]]]:
    """Each tile's first pixel, and its weight at each of its min(length, span) pixels.

    The fewest tiles that overlap by an eighth, spread evenly. A tile counts for less towards its ends, where
    it sees least, and the weights at a pixel sum to 1.
    """
    span = min(span, length)
    gaps = -(-(length - span) // (span - span // 8))
    starts = [(length - span) * number // max(gaps, 1) for number in range(gaps + 1)]
    tent = np.minimum(np.arange(1, span + 1), np.arange(span, 0, -1)).astype(np.float32)
    total = np.zeros(length, np.float32)
    for start in starts:
        total[start : start + span] += tent
    return [(start, tent / total[start : start + span]) for start in starts]
