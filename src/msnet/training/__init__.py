"""Training: the paper's recipe and ours, on one device or many."""

from msnet.training.run.launch import train
from msnet.training.run.own_model import save
from msnet.training.run.run_folder import REPORT
from msnet.training.trainer import StepEvent, Trainer

__all__ = ["REPORT", "StepEvent", "Trainer", "save", "train"]
