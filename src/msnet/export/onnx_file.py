"""From a run to an ONNX file, which appears under its name only after it has passed its checks."""

import dataclasses
import functools
import importlib.util
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msnet import store
from msnet.data import DataOptions
from msnet.errors import ExportError, SettingsError
from msnet.export.bundling import bundle
from msnet.export.earlier_exports import EXPORTED_FROM, exports_of_others, weights_digest
from msnet.files import OutputFolder, OverwriteError, writing_file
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
    halves: list[Path]  # the Slave's and the Master's own files


def export_onnx(
    run: str | Path,
    out: str | Path,
    *,
    int8: bool = False,
    video: bool = False,
    data: str | Path | None = None,
    options: DataOptions | None = None,
    scaling: Literal["fit", "tile"] | None = None,
    overwrite: bool = False,
) -> Exported:
    """Write `out`, or raise an error and leave it as it was.

    `data` is the labelled folder for `int8`, by default the one that the run trained on. `scaling`
    overrides the run's rule, as in `msnet.load`. `overwrite` allows replacing a file that is not ours.
    `video` also writes the Slave and the Master apart.
    """
    missing = [name for name in ("onnx", "onnxscript", "onnxruntime") if not importlib.util.find_spec(name)]
    if missing:
        raise ExportError(f"ONNX export needs the onnx extra: pip install {' '.join(missing)}")
    from msnet.export.check import check_file, open_file
    from msnet.export.graph import size_limit, write_graph
    from msnet.export.halves_files import export_halves
    from msnet.export.int8 import quantise
    from msnet.export.onnx_backend import halves_paths
    from msnet.export.own_images import find_labelled, pictures_to_check

    out, data = Path(out), Path(data) if data else None
    if out.is_dir():
        raise SettingsError(f"{out} is a folder. Give the name of a file, such as {out / 'model.onnx'}.")
    if data and not data.exists():
        raise SettingsError(f"There is no data folder {data}.")
    run_folder = store.find_run(run)
    model, config = store.load_model(run_folder)
    if scaling:
        config = dataclasses.replace(
            config, preprocessing=dataclasses.replace(config.preprocessing, scaling=scaling)
        )
    if int8 and config.verdict:
        note("An int8 file gets no pass-or-fail rule: its scores are not those that the rule was fitted on.")
        config = dataclasses.replace(config, verdict=None)
    folder, digest = OutputFolder(out.parent, overwrite=overwrite), weights_digest(model)
    outputs = [out, *halves_paths(out).values()] if video else [out]
    folder.claim(dict.fromkeys(outputs), inputs=[run_folder / store.WEIGHTS, run_folder / store.CONFIG])
    others = exports_of_others(folder, digest)
    if out.with_name(store.WEIGHTS) in others and not overwrite:
        raise OverwriteError(
            f"{out.parent} was published from another model, for which {out.name} would pass. "
            "Publish this run there first, write somewhere else, or pass --overwrite."
        )

    labelled = find_labelled(run_folder, config, data, options or DataOptions()) if int8 else None
    own = pictures_to_check(run_folder, config, data)
    with (
        folder.writing(out, facts={EXPORTED_FROM: digest}) as scratch,
        tempfile.TemporaryDirectory(prefix=".msnet-", dir=out.parent) as work,
    ):
        written = Path(work) / "fp32.onnx"
        note("Tracing the model")
        write_graph(model, config, written, scaling_chosen=bool(scaling))
        agreement = check_file(open_file(written), model, config, own)
        del model  # quantising needs the room
        comparison = None
        if labelled:
            comparison = quantise(written, Path(work) / "int8.onnx", config, labelled)
            written = Path(work) / "int8.onnx"
        written.replace(scratch)
    halves = export_halves(run_folder, out, folder) if video else []

    # They have names that the user chose, and may be all that is left of their model, so they stay.
    replaced = others.pop(out, None)
    for path, origin in others.items():
        if origin == replaced:
            note(f"{path} is still the model that {out.name} held before. Export it again, or delete it.")
    if folder.find(out.with_name(RUNNER)):
        write_runner(out.parent)
    return Exported(size_limit(config), agreement, comparison, halves)


def claim_runner(folder: Path, *, overwrite: bool = False) -> None:
    """Raise OverwriteError now if `write_runner` would."""
    if not _is_current(folder / RUNNER):
        OutputFolder(folder, overwrite=overwrite).claim({folder / RUNNER: None})


def write_runner(folder: str | Path, *, overwrite: bool = False) -> Path:
    """Write the torch-free runner into `folder`. One that the user has changed needs `overwrite`."""
    path = Path(folder) / RUNNER
    if not _is_current(path):
        with writing_file(path, overwrite=overwrite) as scratch:
            scratch.write_bytes(_runner_source())
    return path


def _is_current(runner: Path) -> bool:
    return runner.is_file() and runner.read_bytes() == _runner_source()


@functools.cache
def _runner_source() -> bytes:
    return bundle("msnet.export.runner", {"msnet.progress": "msnet.export.plain_progress"}).encode()
