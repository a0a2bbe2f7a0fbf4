"""Semantic segmentation with Master-Slave networks (arXiv:1707.05537)."""

import importlib
from typing import TYPE_CHECKING, Any

from msnet.errors import MSNetError

if TYPE_CHECKING:
    from msnet import crf
    from msnet.inference import Segmenter, load
    from msnet.models import create_model
    from msnet.training import train

__all__ = ["MSNetError", "Segmenter", "create_model", "crf", "load", "train"]

# Loaded on first use, so that `msnet --help` and `msnet check` never wait for torch.
_HOMES = {"Segmenter": "inference", "load": "inference", "create_model": "models", "train": "training"}


def __getattr__(name: str) -> Any:
    if name == "crf":
        return importlib.import_module("msnet.crf")
    if name in _HOMES:
        return getattr(importlib.import_module(f"msnet.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'msnet' has no attribute {name!r}")
