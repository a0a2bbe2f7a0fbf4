"""Scoring a model, or masks made by any tool, against labelled images.

Names are imported when they are first used, so that a process that only counts never loads torch.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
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

_MODULES = {
    "Evaluation": "result",
    "Selection": "selection",
    "Subset": "subset",
    "draw_subset": "subset",
    "evaluate": "run_scores",
    "evaluate_samples": "scoring",
    "score_masks": "mask_scores",
    "select_samples": "selection",
}


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
