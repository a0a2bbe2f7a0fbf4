"""A fully connected CRF (Krähenbühl and Koltun, arXiv:1210.5644) for any model's probabilities.

    Q <- softmax(log p + sum(w * D^-1/2 K D^-1/2 Q for each kernel))

Each K is a Gaussian that includes the self term, and D holds its row sums. The appearance kernel (position
and colour) is applied on a permutohedral lattice, the smoothness kernel (position) as a separable filter.
"""

from msnet.crf.api import refine
from msnet.crf.parameters import NO_CHANGE, CRFSettings

__all__ = ["NO_CHANGE", "CRFSettings", "refine"]
