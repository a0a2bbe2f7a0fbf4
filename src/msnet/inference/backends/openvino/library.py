"""Importing OpenVINO without starting its telemetry.

`import openvino` also imports its converter, `openvino.tools.ovc`, which at once reports the import to Google
Analytics. Nothing else in the package starts the telemetry, and the package loads without the converter.
"""

import functools
import importlib
import importlib.util
import sys
from typing import Any

_CONVERTER = "openvino.tools.ovc"


def is_installed() -> bool:
    return importlib.util.find_spec("openvino") is not None


@functools.cache
def openvino() -> Any:
    if "openvino" in sys.modules:
        return sys.modules["openvino"]
    sys.modules[_CONVERTER] = None  # type: ignore[assignment]  # which makes importing it an ImportError
    try:
        module: Any = importlib.import_module("openvino")
    finally:
        del sys.modules[_CONVERTER]
    module.convert_model = _convert_model
    return module


def _convert_model(*arguments: Any, **options: Any) -> Any:
    """For a host program that calls the converter itself."""
    return importlib.import_module(_CONVERTER).convert_model(*arguments, **options)
