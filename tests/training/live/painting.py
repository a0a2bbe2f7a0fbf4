import numpy as np
from scipy import ndimage

from msnet.training.live import UNLABELLED


def blank(like):
    return np.full(like.shape[:2], UNLABELLED, np.uint8)


def strokes_on(mask):
    """Every eighth row of each class, away from its outline."""
    drawn = blank(mask)
    for value in np.unique(mask):
        inside = ndimage.binary_erosion(mask == value, iterations=3)
        drawn[::8][inside[::8]] = value
    return drawn


def accuracy(learner, image, mask):
    return np.mean(learner.predict(image).labels == mask)
