"""Tracing a run into one ONNX graph, from raw pixels to labels, in standard operators alone."""

import dataclasses
import json
import logging
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnxscript import opset20
from torch import Tensor, nn

from msnet.errors import ExportError
from msnet.inference import Pipeline, fold_batchnorm
from msnet.measure import background_of
from msnet.models import SegmentationModel
from msnet.store import RunConfig

op: Any = opset20  # its annotations describe tensors, and the exporter passes symbols
_MAX_BYTES = 2_000_000_000  # a protocol buffer holds 2 GiB
_PIXELS = ("batch", "height", "width")


class Labeller(nn.Module):
    """(B, H, W, bands) -> calibrated probabilities (B, C, H, W), and the user's label values (B, H, W)."""

    def __init__(self, model: SegmentationModel, config: RunConfig) -> None:
        super().__init__()
        self.pipeline, self.temperature = Pipeline(model, config), config.temperature
        self.values = nn.Buffer(torch.tensor(config.classes.values, dtype=torch.int32))

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        logits = self.pipeline(image)
        # Softmax, written out: onnxruntime's own is several times slower along any axis but the last.
        odds = ((logits - logits.amax(dim=1, keepdim=True)) * (1 / self.temperature)).exp()
        return odds / odds.sum(dim=1, keepdim=True), self.values[logits.argmax(dim=1)]


def write_graph(
    model: SegmentationModel, config: RunConfig, path: Path, *, scaling_chosen: bool = False
) -> None:
    """With `scaling_chosen` the runner keeps to the config's scaling, as `predict --scaling` does."""
    weight_bytes = sum(tensor.nbytes for tensor in model.state_dict().values())
    if weight_bytes > _MAX_BYTES:
        raise ExportError(
            f"This model has {weight_bytes / 1e9:.1f} GB of weights, and one ONNX file holds "
            f"{_MAX_BYTES / 1e9:.0f} GB. Train on a smaller --backbone, or export to a folder."
        )
    settings = config.preprocessing
    # The tracer takes a size of 1 for a constant, so the example leaves every feature map larger.
    side = max(64, math.ceil(96 * settings.span / settings.size))
    example = np.zeros((2, side + 1, side + 3, settings.bands), settings.dtype)
    labeller = Labeller(fold_batchnorm(model), config).eval()
    proto = trace(labeller, (torch.from_numpy(example),), ["image"], ["probabilities", "labels"], (0, 1, 2))
    _describe(proto, config, scaling_chosen)
    onnx.save(proto, path)


def trace(
    module: nn.Module, example: tuple[Tensor, ...], inputs: list[str], outputs: list[str], axes: Sequence[int]
) -> onnx.ModelProto:
    """A graph whose inputs may have any length along `axes`."""
    free = torch.export.ShapesCollection()
    for tensor in example:
        free[tensor] = dict.fromkeys(axes, torch.export.Dim.DYNAMIC)
    try:
        with quietly():
            program: Any = torch.onnx.export(
                module,
                example,
                input_names=inputs,
                output_names=outputs,
                dynamic_shapes=free.dynamic_shapes(module, example),
                opset_version=op.version,
                custom_translation_table={torch.ops.aten.upsample_bicubic2d.vec: _bicubic},
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().splitlines()[0]
        raise ExportError(
            f"PyTorch {torch.__version__} cannot export this model to ONNX: {cause} "
            "Upgrade torch and onnxscript, or train on another --backbone."
        ) from error
    proto = program.model_proto
    _forget_origins(proto.graph)
    return proto


@contextmanager
def quietly() -> Iterator[None]:
    """Hide the exporter's and the quantiser's advice to programmers. Their results are checked instead."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


def _bicubic(table: Any, size: Sequence[Any], align_corners: bool, scale_factors: Any = None) -> Any:
    """Bicubic resizing as two matrix products, whose factors are resized identity matrices.

    onnxruntime's own takes a fifth of the default model's time, on the position table's 384 channels.
    """
    factors = []
    for axis, length in zip((2, 3), size, strict=True):
        identity = np.eye(table.shape[axis], dtype=np.float32)[None, None]
        sizes = [op.Constant(value_ints=[n]) for n in identity.shape]
        sizes[axis] = op.Reshape(length, op.Constant(value_ints=[1]))
        source = op.Constant(value=onnx.numpy_helper.from_array(identity))
        factors.append(op.Resize(source, None, None, op.Concat(*sizes, axis=0), mode="cubic"))
    return op.MatMul(factors[0], op.MatMul(table, factors[1]))


def _forget_origins(graph: onnx.GraphProto) -> None:
    """The exporter notes a stack trace on every node, with the paths of the machine that ran it."""
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        part.ClearField("doc_string")
        part.ClearField("metadata_props")
    # The shapes of inner tensors hold for the example's size; a runtime works out its own.
    graph.ClearField("value_info")


def _describe(proto: onnx.ModelProto, config: RunConfig, scaling_chosen: bool) -> None:
    settings, table = config.preprocessing, config.classes
    probabilities, labels = proto.graph.output
    for tensor, axes in ((proto.graph.input[0], (0, 1, 2)), (probabilities, (0, 2, 3)), (labels, (0, 1, 2))):
        for axis, name in zip(axes, _PIXELS, strict=True):
            tensor.type.tensor_type.shape.dim[axis].dim_param = name
    classes = zip(table.names, table.values, table.colours.tolist(), strict=True)
    metadata = {
        "classes": [{"name": name, "value": value, "colour": colour} for name, value, colour in classes],
        "background": background_of(table),
        "max_side": max_side(config),
        "preprocessing": dataclasses.asdict(settings),
        "rgb_bands": config.architecture.rgb_bands,
        "scaling_chosen": scaling_chosen,
    }
    if config.verdict and config.verdict.temperature == config.temperature:
        metadata["verdict"] = dataclasses.asdict(config.verdict)
    onnx.helper.set_model_props(proto, {k: json.dumps(v, ensure_ascii=False) for k, v in metadata.items()})
    proto.producer_name, proto.producer_version = "msnet", version("msnet")
    proto.doc_string = (
        f"Semantic segmentation. Input: image, (batch, height, width, {settings.bands}), {settings.dtype}, "
        "not resized or normalised; colours in RGB order. Outputs: probabilities, (batch, classes, height, "
        f"width), and labels, (batch, height, width). {size_limit(config)}"
    )


def max_side(config: RunConfig) -> int | None:
    """The longest side that needs no tiling; None where the run fits every image to one size."""
    return config.preprocessing.span if config.preprocessing.scaling == "tile" else None


def size_limit(config: RunConfig) -> str:
    if side := max_side(config):
        return f"Size limit: {side}x{side} pixels. Larger images need tiles, which MSNet's runner cuts."
    return f"Size limit: none. Every image is fitted to a long side of {config.preprocessing.size} pixels."
