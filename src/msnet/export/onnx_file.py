"""From a run to an ONNX file, which appears under its name only after it has passed its checks."""

import dataclasses
import importlib.util
import tempfile
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msnet import hardware, store
from msnet.data import DataOptions
from msnet.errors import ExportError, SettingsError
from msnet.export.own_images import find_labelled, pictures_to_check
from msnet.files import replacing, write_text
from msnet.progress import note

if TYPE_CHECKING:
    from msnet.export.check import Agreement
    from msnet.export.int8 import Comparison

RUNNER = "msnet_runner.py"


@dataclass(frozen=True)
class Exported:
    size_limit: str  # in words, as the file states it
    agreement: "Agreement"  # of the float32 file with PyTorch
    comparison: "Comparison | None"  # of the int8 file with the float32 one


def export_onnx(
    run: str | Path,
    out: str | Path,
    *,
    int8: bool = False,
    data: str | Path | None = None,
    options: DataOptions | None = None,
    scaling: Literal["fit", "tile"] | None = None,
) -> Exported:
    """Write `out`, or raise ExportError and leave it as it was.

    `data` is the labelled folder for `int8`, by default the one that the run trained on. `scaling`
    overrides the run's rule, as in `msnet.load`.
    """
    if missing := [
        name for name in ("onnx", "onnxscript", "onnxruntime") if not importlib.util.find_spec(name)
    ]:
        raise ExportError(f"ONNX export needs the onnx extra: pip install {' '.join(missing)}")
    from msnet.export.check import check_file, open_file
    from msnet.export.graph import size_limit, write_graph
    from msnet.export.int8 import quantise

    out, data = Path(out), Path(data) if data else None
    if out.is_dir():
        raise SettingsError(f"{out} is a folder. Give the name of a file, such as {out / 'model.onnx'}.")
    if data and not data.exists():
        raise SettingsError(f"There is no data folder {data}.")
    hardware.limit_threads()
    folder = store.find_run(run)
    model, config = store.load_model(folder)
    if scaling:
        config = dataclasses.replace(
            config, preprocessing=dataclasses.replace(config.preprocessing, scaling=scaling)
        )
    labelled = find_labelled(folder, config, data, options or DataOptions()) if int8 else None
    own = pictures_to_check(folder, config, data)
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as scratch, tempfile.TemporaryDirectory(prefix=".msnet-", dir=out.parent) as work:
        plain = Path(work) / "fp32.onnx"
        note("Tracing the model")
        write_graph(model, config, plain)
        agreement = check_file(open_file(plain), model, config, own)
        del model  # quantising needs the room
        small = plain.with_name("int8.onnx")
        comparison = quantise(plain, small, config, labelled) if labelled else None
        (small if comparison else plain).replace(scratch)
    return Exported(size_limit(config), agreement, comparison)


def write_runner(folder: str | Path) -> Path:
    """Copy the torch-free runner into `folder`. A copy that differs may hold edits, so it stays."""
    path, text = Path(folder) / RUNNER, (files("msnet.export") / "runner.py").read_text(encoding="utf-8")
    if path.exists() and path.read_text(encoding="utf-8", errors="replace") != text:
        raise ExportError(f"{path} exists and differs from this version's runner. Move it away first.")
    write_text(path, text)
    return path
