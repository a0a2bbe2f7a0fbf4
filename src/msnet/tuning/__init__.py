"""Finding the CRF settings that suit a run, and measuring what they gain."""

from msnet.tuning.tuner import LEAST_GAIN, Tuning, tune_crf

__all__ = ["LEAST_GAIN", "Tuning", "tune_crf"]
