"""Shipping a run: an ONNX file that has been checked, or a folder that is safe to publish.

Only `export_onnx` needs the onnx extra, and it loads that when it is called.
"""

from msnet.export.onnx_file import RUNNER, Exported, claim_runner, export_onnx, write_runner
from msnet.export.publishing import publish

__all__ = ["RUNNER", "Exported", "claim_runner", "export_onnx", "publish", "write_runner"]
