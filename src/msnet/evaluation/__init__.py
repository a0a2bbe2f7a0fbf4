"""Scoring a model, or masks made by any tool, against labelled images."""

from msnet.evaluation.masks import score_masks
from msnet.evaluation.model import evaluate_samples
from msnet.evaluation.result import Evaluation, require_labels
from msnet.evaluation.selection import Selection, select_samples

__all__ = ["Evaluation", "Selection", "evaluate_samples", "require_labels", "score_masks", "select_samples"]
