"""Training: the paper's recipe and ours, on one device or many."""

from msnet.training.folder import REPORT
from msnet.training.run import train

__all__ = ["REPORT", "train"]
