"""The Slave and the Master as ONNX files of their own, which let the runner keep the Slave to key frames."""

from contextlib import ExitStack
from pathlib import Path

import onnx
import torch

from msnet import store
from msnet.errors import ExportError
from msnet.export.check import session_options
from msnet.export.graph import trace
from msnet.export.onnx_backend import OnnxHalves, file_digest, halves_paths
from msnet.files import OutputFolder
from msnet.inference.backends.halves import differs_from_model, example_image, split
from msnet.progress import note


def export_halves(run: Path, whole: Path, folder: OutputFolder) -> list[Path]:
    """Write the halves of `run` beside `whole`, its exported file. They appear only once they are checked."""
    model, _ = store.load_model(run)
    note("Tracing the Slave and the Master apart")
    slave, master = split(model)
    image = example_image(model)
    with torch.no_grad():
        context = slave(image)
    names = [f"context{number}" for number in range(len(context))]
    graphs = {"master": trace(master, (image, *context), ["image", *names], ["logits"], axes=(1, 2))}
    if context:
        graphs["slave"] = trace(slave, (image,), ["image"], names, axes=(1, 2))

    facts = {"whole": file_digest(whole), "multiple": str(model.multiple)}
    paths = halves_paths(whole)
    with ExitStack() as writing:
        scratch = {}
        for part, graph in graphs.items():
            scratch[part] = writing.enter_context(folder.writing(paths[part]))
            onnx.helper.set_model_props(graph, facts)
            onnx.save(graph, scratch[part])
        if differs_from_model(OnnxHalves(scratch, sess_options=session_options()), model):
            raise ExportError(
                f"{whole} was written, but not the Slave and the Master apart: their logits are not PyTorch's. "
                "Upgrade torch, onnxscript and onnxruntime."
            )
    return [paths[part] for part in graphs]
