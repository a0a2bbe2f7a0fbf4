"""From a PyTorch model to OpenVINO's graphs, through its PyTorch front end and not its converter."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from msnet.errors import ExportError
from msnet.inference.backends.halves import differs_from_model, example_image, split
from msnet.inference.backends.openvino.library import openvino
from msnet.inference.backends.openvino.running import MASTER, SLAVE, Graphs, OpenVinoHalves
from msnet.models import SegmentationModel

_SAMPLING = "coordinate_transformation_mode"


@torch.no_grad()
def convert(model: SegmentationModel, graphs: Graphs, folder: Path) -> None:
    """Write the halves to `folder`. Raises ExportError unless they give PyTorch's logits at another size."""
    slave, master = split(model, slave=True)
    image = example_image(model)
    context = slave(image)
    try:
        if context:
            _write_graph(slave, [image], folder / SLAVE)
        _write_graph(master, [image, *context], folder / MASTER)
        halves = OpenVinoHalves(replace(graphs, folder=folder, precision="f32"), fixed=False)
        differs = differs_from_model(halves, model)
    except OSError:
        raise
    except Exception as error:  # the tracer's and the front end's errors share no base
        raise ExportError(f"it cannot convert this model ({type(error).__name__})") from error
    if differs:
        raise ExportError("its results for this model differ from PyTorch's")


def _write_graph(module: nn.Module, example: Sequence[Tensor], path: Path) -> None:
    library = openvino()
    from openvino.frontend.pytorch.ts_decoder import TorchScriptPythonDecoder

    with warnings.catch_warnings(action="ignore"):  # the tracer's advice; its result is checked instead
        traced: Any = torch.jit.trace(module, tuple(example), check_trace=False)
        front_end = library.frontend.FrontEndManager().load_by_framework("pytorch")
        decoder = TorchScriptPythonDecoder(traced)  # the front end keeps no reference to it
        graph = front_end.convert(front_end.load(decoder))
    for parameter, tensor in zip(graph.get_parameters(), example, strict=True):
        parameter.set_element_type(library.Type.f32)
        parameter.set_partial_shape(library.PartialShape([-1, -1, -1, tensor.shape[3]]))
    for node in graph.get_ordered_ops():
        # The front end's own choice departs from PyTorch where a map is resized to one row or column.
        if node.get_type_name() == "Interpolate" and node.get_attributes()[_SAMPLING] == "pytorch_half_pixel":
            node.set_attribute(_SAMPLING, "half_pixel")
    graph.validate_nodes_and_infer_types()
    save_graph(graph, path)


def save_graph(graph: Any, path: Path) -> None:
    try:
        openvino().save_model(graph, path, compress_to_fp16=False)
    except RuntimeError as error:
        raise OSError(None, "its disk may be full") from error
