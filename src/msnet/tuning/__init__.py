"""What is fitted to a trained run: the CRF's settings, and a pass-or-fail rule."""

from msnet.tuning.threshold import FittedRule, tune_threshold
from msnet.tuning.tuner import LEAST_GAIN, Tuning, tune_crf

__all__ = ["LEAST_GAIN", "FittedRule", "Tuning", "tune_crf", "tune_threshold"]
