"""Quantising a file to 8 bits, with the boldest scheme that keeps its accuracy on held-out images."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnxruntime import quantization

from msnet import metrics
from msnet.errors import DataError, ExportError
from msnet.evaluation import Subset, evaluate_samples, own_output
from msnet.export.check import drawn, open_file, run_file
from msnet.export.graph import quietly
from msnet.export.own_images import Labelled
from msnet.progress import note
from msnet.store import RunConfig

MAX_LOSS = 0.01  # of mIoU
_FOUND = 0.2  # a class with this IoU is lost if it keeps less than half of it
_SMALL = 1024  # weights; smaller tensors are not worth their rounding

# Weights that meet 8-bit activations take 7 bits: with 8, CPUs without VNNI overflow and give other labels
# than the ones measured here.
_SAFE_ANYWHERE: dict[str, Any] = {"per_channel": True, "reduce_range": True}


class Scheme(NamedTuple):
    """Which layers compute in integers. All other weights are stored in 8 bits and compute in float32."""

    name: str
    convolutions: bool  # with ranges fixed on the training images
    transformer: bool  # with ranges found at each run, since its activations have outliers


SCHEMES = (
    Scheme("integer arithmetic throughout", convolutions=True, transformer=True),
    Scheme("integer convolutions", convolutions=True, transformer=False),
    Scheme("8-bit weights, float arithmetic", convolutions=False, transformer=False),
)


@dataclass(frozen=True)
class Measured:
    scores: metrics.Scores
    bytes: int
    seconds: float  # per image


@dataclass(frozen=True)
class Comparison:
    fp32: Measured
    int8: Measured
    scheme: str
    description: str  # of the images


def quantise(source: Path, target: Path, config: RunConfig, images: Labelled) -> Comparison:
    """Write the first scheme that loses at most MAX_LOSS and no class. Raises ExportError if none does."""
    before = measure(source, config, images.held_out)
    if not before.scores.pixels:
        raise DataError("The held-out images have no labelled pixel to measure on. Give other --data.")
    description = images.description
    if images.held_out.images < images.held_out.offered:
        description = f"a random {images.held_out.images} of {description}"
    schemes = SCHEMES if _linear_layers(source) else SCHEMES[1:]
    for scheme in schemes:
        note(f"Quantising: {scheme.name}")
        with quietly():
            apply_scheme(scheme, source, target, images.calibration)
        after = measure(target, config, images.held_out)
        harm = _harm(before.scores, after.scores, config)
        if not harm:
            return Comparison(before, after, scheme.name, description)
        note(f"Rejected: {harm}.")
    raise ExportError(
        f"No int8 file was written, because even with {scheme.name} {harm}. Export without --int8."
    )


def measure(path: Path, config: RunConfig, images: Subset) -> Measured:
    """Score a file as `msnet evaluate` scores a run, through the predictor that the runner ships."""
    file = open_file(path)
    file.classes = config.classes  # the same classes, with the way to read their labels
    for batch in drawn(config.preprocessing):  # it must take every size, and its first run is slow
        run_file(file, batch)
    evaluation = evaluate_samples(file, images)
    if evaluation.own_output:
        raise own_output.refusal(evaluation.own_output, evaluation.images, "are this model's own output")
    return Measured(evaluation.scores, path.stat().st_size, evaluation.model_seconds / evaluation.images)


def _linear_layers(path: Path) -> list[str]:
    """The products with a matrix of weights. Resizing multiplies by constants too, which have more axes."""
    graph = onnx.load(path).graph
    weights = {tensor.name for tensor in graph.initializer if len(tensor.dims) == 2}
    return [node.name for node in graph.node if node.op_type == "MatMul" and node.input[1] in weights]


def apply_scheme(scheme: Scheme, source: Path, target: Path, pictures: Sequence[NDArray[Any]]) -> None:
    if scheme.convolutions:
        quantization.quantize_static(
            source,
            target,
            _Pictures(pictures),
            op_types_to_quantize=["Conv"],
            activation_type=quantization.QuantType.QUInt8,
            **_SAFE_ANYWHERE,
        )
        source = target
    if scheme.transformer:
        only: dict[str, Any] = {
            "op_types_to_quantize": ["MatMul"],
            "nodes_to_quantize": _linear_layers(source),
        }
        quantization.quantize_dynamic(source, target, **only, **_SAFE_ANYWHERE)
        source = target
    model = onnx.load(source)
    _store_in_8_bits(model.graph)
    onnx.save(model, target)


class _Pictures(quantization.CalibrationDataReader):
    def __init__(self, pictures: Sequence[NDArray[Any]]) -> None:
        self._feeds = ({"image": picture} for picture in pictures)

    def get_next(self) -> dict[str, Any] | None:
        return next(self._feeds, None)


def _store_in_8_bits(graph: onnx.GraphProto) -> None:
    """Round the remaining float weights, per output channel. A runtime widens them once, as it loads."""
    output_axes = {"Conv": 0, "MatMul": -1}
    axes = {node.input[1]: output_axes[node.op_type] for node in graph.node if node.op_type in output_axes}
    for tensor in list(graph.initializer):
        name = tensor.name
        if name not in axes or tensor.data_type != onnx.TensorProto.FLOAT or np.prod(tensor.dims) < _SMALL:
            continue
        weights = onnx.numpy_helper.to_array(tensor)
        others = tuple(axis for axis in range(weights.ndim) if axis != axes[name] % weights.ndim)
        scale = (np.abs(weights).max(axis=others, keepdims=True) / 127).clip(min=np.finfo(np.float32).tiny)
        tensor.CopyFrom(
            onnx.numpy_helper.from_array((weights / scale).round().astype(np.int8), f"{name}.int8")
        )
        graph.initializer.append(onnx.numpy_helper.from_array(scale, f"{name}.scale"))
        # Not DequantizeLinear, which onnxruntime would repeat at every run.
        cast = onnx.helper.make_node("Cast", [tensor.name], [f"{name}.float"], to=onnx.TensorProto.FLOAT)
        graph.node.insert(0, onnx.helper.make_node("Mul", [f"{name}.float", f"{name}.scale"], [name]))
        graph.node.insert(0, cast)


def _harm(before: metrics.Scores, after: metrics.Scores, config: RunConfig) -> str | None:
    if not before.miou - after.miou <= MAX_LOSS:
        return f"mIoU falls from {100 * before.miou:.2f} to {100 * after.miou:.2f}"
    for row in np.flatnonzero((before.iou >= _FOUND) & (after.iou < before.iou / 2)):
        name = config.classes.names[row]
        return f"the IoU of {name!r} falls from {100 * before.iou[row]:.1f} to {100 * after.iou[row]:.1f}"
    return None
