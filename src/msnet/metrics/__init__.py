"""Segmentation scores. Counts are summed over a whole set and divided once; a negative label is ignored."""

from msnet.metrics.boundary import (
    LEAST_MEETING_SHARE,
    boundary_counts,
    boundary_iou,
    boundary_width,
    erode,
    outlines,
)
from msnet.metrics.calibration import Reliability, fit_temperature, reliability, softmax
from msnet.metrics.confusion import Averaging, Scores, confusion_matrix, mean_of_defined, ratio
from msnet.metrics.intervals import FEWEST_TO_RESAMPLE, ImageCounts, bootstrap

__all__ = [
    "FEWEST_TO_RESAMPLE",
    "LEAST_MEETING_SHARE",
    "Averaging",
    "ImageCounts",
    "Reliability",
    "Scores",
    "bootstrap",
    "boundary_counts",
    "boundary_iou",
    "boundary_width",
    "confusion_matrix",
    "erode",
    "fit_temperature",
    "mean_of_defined",
    "outlines",
    "ratio",
    "reliability",
    "softmax",
]
