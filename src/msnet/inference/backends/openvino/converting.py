"""From a PyTorch model to OpenVINO's graphs, through its PyTorch front end and not its converter."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from msnet.errors import ExportError
from msnet.inference.backends import Map
from msnet.inference.backends.halves import split
from msnet.inference.backends.openvino.library import openvino
from msnet.inference.backends.openvino.running import MASTER, SLAVE, Graphs, OpenVinoHalves
from msnet.models import SegmentationModel

_MOST_ERROR = 1e-3  # of the logits in float32, as a share of their size


@torch.no_grad()
def convert(model: SegmentationModel, graphs: Graphs, folder: Path) -> None:
    """Write the halves to `folder`. Raises ExportError unless they give PyTorch's logits at another size."""
    slave, master = split(model, slave=True)
    image = torch.from_numpy(drawn_image(3 * model.multiple, 4 * model.multiple, model.spec.bands))[None]
    context = slave(image)
    try:
        if context:
            _write_graph(slave, [image], folder / SLAVE)
        _write_graph(master, [image, *context], folder / MASTER)
        halves = OpenVinoHalves(replace(graphs, folder=folder, precision="f32"), fixed=False)
        other = drawn_image(7 * model.multiple, 5 * model.multiple, model.spec.bands)
        found = halves.segment(other, halves.look(other))
    except OSError:
        raise
    except Exception as error:  # the tracer's and the front end's errors share no base
        raise ExportError(f"it cannot convert this model ({type(error).__name__})") from error
    logits = model.scores(torch.from_numpy(other).permute(2, 0, 1)[None], slave=False).master
    expected = logits[0].permute(1, 2, 0).numpy()
    if found.shape != expected.shape or not relative_error(found, expected) <= _MOST_ERROR:
        raise ExportError("its results for this model differ from PyTorch's")


def relative_error(found: Map, expected: Map) -> float:
    return float(np.linalg.norm(found - expected) / (np.linalg.norm(expected) + 1e-9))


def drawn_image(height: int, width: int, channels: int, discs: int = 100) -> Map:
    """A standardised picture of overlapping discs, whose sizes are spread as those of things in photographs."""
    random = np.random.default_rng(discs)
    image = np.zeros((height, width, channels), np.float32)
    rows, columns = np.ogrid[:height, :width]
    for number in range(1, discs + 1):
        row, column = random.random(2) * (height, width)
        inside = (rows - row) ** 2 + (columns - column) ** 2 < height * width / (4 * number)
        image[inside] = random.uniform(-1.3, 1.3) + random.uniform(-0.8, 0.8, channels)
    return image + random.normal(0, 0.05, image.shape).astype(np.float32)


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
        parameter.set_partial_shape(library.PartialShape([1, -1, -1, tensor.shape[3]]))
    graph.validate_nodes_and_infer_types()
    save_graph(graph, path)


def save_graph(graph: Any, path: Path) -> None:
    try:
        openvino().save_model(graph, path, compress_to_fp16=False)
    except RuntimeError as error:
        raise OSError(None, "its disk may be full") from error
