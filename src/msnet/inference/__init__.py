"""From a trained run to masks: plan the tiles, run them in batches on a back end, and assemble.

`predictor.py` takes these steps in order. Only `segmenter.py`, `pipeline.py` and PyTorch's back end import
torch, so an exported runner ships the rest as it is.
"""

import importlib
from typing import TYPE_CHECKING, Any

from msnet.inference.prediction import Prediction

if TYPE_CHECKING:
    from msnet.inference.backends.optimise import fold_batchnorm, tuned
    from msnet.inference.pipeline import Pipeline
    from msnet.inference.segmenter import Segmenter, load

__all__ = ["Pipeline", "Prediction", "Segmenter", "fold_batchnorm", "load", "tuned"]

_NEED_TORCH = {
    "Pipeline": "pipeline",
    "Segmenter": "segmenter",
    "load": "segmenter",
    "fold_batchnorm": "backends.optimise",
    "tuned": "backends.optimise",
}


def __getattr__(name: str) -> Any:
    if name in _NEED_TORCH:
        return getattr(importlib.import_module(f"{__name__}.{_NEED_TORCH[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
