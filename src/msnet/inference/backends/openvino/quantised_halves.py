"""Halves whose heavy layers compute in 8 bits, for video. Still images never use them.

A layer's input has a fixed range, found on drawn pictures. A linear layer's loudest channels are first shifted
into its weights (SmoothQuant, arXiv:2211.10438). One that follows GELU has a range that no drawn picture
predicts, so there each token is scaled by its own peak.
"""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from msnet.inference.backends.halves import drawn_image, relative_error
from msnet.inference.backends.openvino.converting import save_graph
from msnet.inference.backends.openvino.library import openvino
from msnet.inference.backends.openvino.running import MASTER, SLAVE, Graphs, Net, OpenVinoHalves, core

_TOKENS = 14  # along each side of a drawn picture
_DISCS = (30, 100, 400, 1500, 200)  # one picture for each
_MARGIN = 1.5  # on the ranges that they show
_LEAST_GELU, _LEAST_PEAK = -0.17, 1.5
_MOST_ERROR = {SLAVE: 0.12, MASTER: 0.04}  # of a half's output, as a share of its size
_LEAST_CHANNELS = 8  # a convolution with fewer reads the image itself

Inputs = list[NDArray[np.float32]]


def quantise(graphs: Graphs, folder: Path) -> None:
    """Write to `folder` each half that stays close to the float one on this processor."""
    halves = OpenVinoHalves(graphs, fixed=False)
    side = _TOKENS * graphs.multiple
    channels = core().read_model(graphs.folder / MASTER).input(0).partial_shape[3].get_length()
    images, with_context = [], []
    for discs in _DISCS:
        image = drawn_image(side, side, channels, discs)
        images.append([image])
        with_context.append([image, *halves.look(image)])
    for name, examples in ((SLAVE, images), (MASTER, with_context)):
        if (graphs.folder / name).is_file():
            _quantise_half(name, examples, graphs, folder)


def _quantise_half(name: str, examples: list[Inputs], graphs: Graphs, folder: Path) -> None:
    """The last example is kept out of the ranges, for the check."""
    model = core().read_model(graphs.folder / name)
    layers = [node for node in model.get_ordered_ops() if _is_linear(node) or _is_heavy_convolution(node)]
    if not layers:
        return
    for layer, (low, high) in zip(layers, _input_ranges(model, layers, examples[:-1], graphs), strict=True):
        layer.output(0).replace(_in_integers(layer, low, high))
    model.validate_nodes_and_infer_types()
    save_graph(model, folder / name)
    expected = Net(graphs.folder / name, graphs, fixed=False)(*examples[-1])
    found = Net(folder / name, graphs, fixed=False)(*examples[-1])
    if not all(error <= _MOST_ERROR[name] for error in map(relative_error, found, expected)):
        (folder / name).unlink()


def _is_linear(node: Any) -> bool:
    if node.get_type_name() != "MatMul" or not node.get_attributes()["transpose_b"]:
        return False
    return _weights(node) is not None and len(node.input_value(0).get_partial_shape()) == 3


def _is_heavy_convolution(node: Any) -> bool:
    if node.get_type_name() != "Convolution":
        return False
    weights = _weights(node)
    return weights is not None and weights.shape[1] >= _LEAST_CHANNELS and weights.shape[2] > 1


def _weights(layer: Any) -> Any:
    source = layer.input_value(1).get_node()
    return source.data if source.get_type_name() == "Constant" else None


def _input_ranges(model: Any, layers: list[Any], examples: list[Inputs], graphs: Graphs) -> list[Any]:
    """For each layer, the least and the greatest value of each input channel."""
    library = openvino()
    ends = []
    for layer in layers:
        positions = [0, 1] if _is_linear(layer) else [0, 2, 3]
        ends.append(library.opset13.reduce_min(layer.input_value(0), positions))
        ends.append(library.opset13.reduce_max(layer.input_value(0), positions))
    probe = core().compile_model(library.Model(ends, model.get_parameters()), "CPU", graphs.settings())
    found = []
    for inputs in examples:
        found.append(probe([values[None] for values in inputs]).to_tuple())
    each_end = list(zip(*found, strict=True))
    ranges = []
    for lows, highs in zip(each_end[::2], each_end[1::2], strict=True):
        ranges.append((np.min(lows, axis=0), np.max(highs, axis=0)))
    return ranges


def _in_integers(layer: Any, low: NDArray[Any], high: NDArray[Any]) -> Any:
    """OpenVINO turns a layer whose two inputs are both rounded into integer arithmetic."""
    ops = openvino().opset13
    values, weights = layer.input_value(0), _weights(layer)
    if not _is_linear(layer):
        rounded = _rounded(values, _MARGIN * low, _MARGIN * high)
        return ops.convolution(rounded, _rounded_weights(weights), **layer.get_attributes()).output(0)
    if values.get_node().get_type_name() == "Gelu":
        peak = ops.maximum(ops.reduce_max(values, [2], True), _constant(_LEAST_PEAK))
        rounded = _rounded(ops.divide(values, peak), _LEAST_GELU / _LEAST_PEAK, 1.0)
        return ops.multiply(ops.matmul(rounded, _rounded_weights(weights), False, True), peak).output(0)
    loudness = np.sqrt(np.maximum(-low, high).clip(1e-3) / np.abs(weights).max(axis=0).clip(1e-5))
    evened = ops.multiply(values, _constant(1 / loudness[None, None]))
    rounded = _rounded(evened, _MARGIN * low / loudness, _MARGIN * high / loudness)
    return ops.matmul(rounded, _rounded_weights(weights * loudness), False, True).output(0)


def _rounded(values: Any, lows: ArrayLike, highs: ArrayLike) -> Any:
    low, high = np.min(lows, initial=0), np.max(highs, initial=1e-6)
    step = (high - low) / 255
    low = round(low / step) * step  # so that 0 is one of the levels
    ends = [_constant(low), _constant(low + 255 * step)]
    return openvino().opset13.fake_quantize(values, *ends, *ends, 256)


def _rounded_weights(weights: NDArray[Any]) -> Any:
    peaks = np.abs(weights).max(axis=tuple(range(1, weights.ndim)), keepdims=True).clip(1e-9)
    ends = [_constant(-peaks), _constant(peaks)]
    return openvino().opset13.fake_quantize(_constant(weights), *ends, *ends, 255)


def _constant(values: Any) -> Any:
    return openvino().opset13.constant(np.asarray(values, np.float32))
