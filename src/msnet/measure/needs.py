"""Libraries that are imported only when they are asked for, since the exported runner may lack them."""

import importlib
from typing import Any

from msnet.errors import SettingsError

_PACKAGES = {"skimage": "scikit-image"}


def require(module: str, purpose: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError:
        package = _PACKAGES.get(module, module)
        raise SettingsError(f"{purpose} needs {package}. Install it with: pip install {package}") from None
