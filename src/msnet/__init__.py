"""Semantic segmentation with Master-Slave networks (arXiv:1707.05537)."""

import importlib
import random
import sys
from typing import TYPE_CHECKING, Any

from msnet.errors import MSNetError

if TYPE_CHECKING:
    from msnet import crf
    from msnet.ablation.link_pictures import draw_links
    from msnet.data.torch_dataset import SegmentationDataset
    from msnet.evaluation import evaluate
    from msnet.inference import Segmenter, load
    from msnet.models import create_model
    from msnet.training import save, train
    from msnet.tuning import tune_threshold

__all__ = [
    "MSNetError",
    "SegmentationDataset",
    "Segmenter",
    "create_model",
    "crf",
    "draw_links",
    "evaluate",
    "load",
    "save",
    "train",
    "tune_threshold",
]

# Loaded on first use, so that `msnet --help` and `msnet check` never wait for torch.
_HOMES = {
    "SegmentationDataset": "data.torch_dataset",
    "Segmenter": "inference",
    "create_model": "models",
    "draw_links": "ablation.link_pictures",
    "evaluate": "evaluation",
    "load": "inference",
    "save": "training",
    "train": "training",
    "tune_threshold": "tuning",
}


def __getattr__(name: str) -> Any:
    if name == "crf":
        return _import("crf")
    if name in _HOMES:
        return getattr(_import(_HOMES[name]), name)
    raise AttributeError(f"module 'msnet' has no attribute {name!r}")


def _import(name: str) -> Any:
    """Leaves a seeded program's random numbers alone: rich draws one as it is imported."""
    if f"msnet.{name}" in sys.modules:
        return importlib.import_module(f"msnet.{name}")
    state = random.getstate()
    module = importlib.import_module(f"msnet.{name}")
    random.setstate(state)
    return module
