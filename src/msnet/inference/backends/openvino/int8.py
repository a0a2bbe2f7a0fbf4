"""A Slave whose linear layers compute in 8 bits, for the key frames of a video. Still images never use it.

A layer that follows a norm or attention has a fixed range, found on drawn pictures, and its loudest channels
are first shifted into its weights (SmoothQuant, arXiv:2211.10438). One that follows GELU has a range that no
drawn picture predicts, so each token is scaled by its own peak.
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msnet.errors import ExportError
from msnet.inference.backends.openvino.converting import drawn_image, relative_error, save_graph
from msnet.inference.backends.openvino.library import openvino
from msnet.inference.backends.openvino.running import SLAVE, Graphs, Net, core

_TOKENS = 14  # along each side of a drawn picture
_DISCS = (30, 100, 400, 1500)  # one picture for each
_MARGIN = 1.5  # on the ranges that they show
_LEAST_GELU, _LEAST_PEAK = -0.17, 1.5
_MOST_ERROR = 0.12  # of the context, as a share of its size


def quantise(graphs: Graphs, folder: Path) -> None:
    """Write the Slave to `folder`. Raises ExportError unless it stays close to the float one on this CPU."""
    model = core().read_model(graphs.folder / SLAVE)
    layers = [node for node in model.get_ordered_ops() if _is_linear(node)]
    if not layers:
        raise ExportError("it has no linear layers")
    side, channels = _TOKENS * graphs.multiple, model.input().partial_shape[3].get_length()
    pictures = [drawn_image(side, side, channels, discs) for discs in _DISCS]
    for layer, (low, high) in zip(layers, _input_ranges(model, layers, pictures, graphs), strict=True):
        layer.output(0).replace(_in_integers(layer, low, high))
    model.validate_nodes_and_infer_types()
    save_graph(model, folder / SLAVE)

    other = drawn_image(side, side, channels, 200)
    expected = Net(graphs.folder / SLAVE, graphs, fixed=False)(other)
    for found, wanted in zip(Net(folder / SLAVE, graphs, fixed=False)(other), expected, strict=True):
        if not relative_error(found, wanted) <= _MOST_ERROR:
            raise ExportError(f"its features are {relative_error(found, wanted):.0%} off")


def _is_linear(node: Any) -> bool:
    if node.get_type_name() != "MatMul" or not node.get_attributes()["transpose_b"]:
        return False
    has_weights = node.input_value(1).get_node().get_type_name() == "Constant"
    return has_weights and len(node.input_value(0).get_partial_shape()) == 3


def _input_ranges(model: Any, layers: list[Any], pictures: list[NDArray[Any]], graphs: Graphs) -> list[Any]:
    """For each layer, the least and the greatest value of each input channel."""
    library = openvino()
    ends = []
    for layer in layers:
        ends.append(library.opset13.reduce_min(layer.input_value(0), [0, 1]))
        ends.append(library.opset13.reduce_max(layer.input_value(0), [0, 1]))
    probe = core().compile_model(library.Model(ends, model.get_parameters()), "CPU", graphs.settings())
    found = [probe(picture[None]).to_tuple() for picture in pictures]
    each_end = list(zip(*found, strict=True))
    ranges = []
    for lows, highs in zip(each_end[::2], each_end[1::2], strict=True):
        ranges.append((np.min(lows, axis=0), np.max(highs, axis=0)))
    return ranges


def _in_integers(layer: Any, low: NDArray[Any], high: NDArray[Any]) -> Any:
    ops = openvino().opset13
    tokens, weights = layer.input_value(0), layer.input_value(1).get_node().data
    if tokens.get_node().get_type_name() == "Gelu":
        peak = ops.maximum(ops.reduce_max(tokens, [2], True), _constant(_LEAST_PEAK))
        product = _product(ops.divide(tokens, peak), _LEAST_GELU / _LEAST_PEAK, 1.0, weights)
        return ops.multiply(product, peak).output(0)
    loudness = np.sqrt(np.maximum(-low, high).clip(1e-3) / np.abs(weights).max(axis=0).clip(1e-5))
    evened = ops.multiply(tokens, _constant(1 / loudness[None, None]))
    least, most = _MARGIN * (low / loudness).min(initial=0), _MARGIN * (high / loudness).max(initial=1e-6)
    return _product(evened, least, most, weights * loudness).output(0)


def _product(tokens: Any, low: float, high: float, weights: NDArray[Any]) -> Any:
    """OpenVINO turns a product of two rounded inputs into integer arithmetic."""
    ops = openvino().opset13
    step = (high - low) / 255
    low = round(low / step) * step  # so that 0 is one of the levels
    ends = [_constant(low), _constant(low + 255 * step)]
    peaks = np.abs(weights).max(axis=1, keepdims=True).clip(1e-9)
    weight_ends = [_constant(-peaks), _constant(peaks)]
    rounded = ops.fake_quantize(_constant(weights), *weight_ends, *weight_ends, 255)
    return ops.matmul(ops.fake_quantize(tokens, *ends, *ends, 256), rounded, False, True)


def _constant(values: Any) -> Any:
    return openvino().opset13.constant(np.asarray(values, np.float32))
