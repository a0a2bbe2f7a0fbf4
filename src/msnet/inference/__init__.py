"""From a trained run to masks: resizing, tiling, confidence and the CRF."""

from msnet.inference.pipeline import Pipeline, fold_batchnorm, tuned
from msnet.inference.prediction import Prediction
from msnet.inference.segmenter import Segmenter, load

__all__ = ["Pipeline", "Prediction", "Segmenter", "fold_batchnorm", "load", "tuned"]
