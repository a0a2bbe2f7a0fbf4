"""Scoring a model, or masks made by any tool, against labelled images."""

from msnet.evaluation.mask_scores import score_masks
from msnet.evaluation.result import Evaluation
from msnet.evaluation.run_scores import evaluate
from msnet.evaluation.scoring import evaluate_samples
from msnet.evaluation.selection import Selection, select_samples
from msnet.evaluation.subset import Subset, draw_subset

__all__ = [
    "Evaluation",
    "Selection",
    "Subset",
    "draw_subset",
    "evaluate",
    "evaluate_samples",
    "score_masks",
    "select_samples",
]
