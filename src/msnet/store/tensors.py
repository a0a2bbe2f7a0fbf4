"""model.safetensors, and finding a run on disk or on Hugging Face."""

import re
from collections.abc import Mapping
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from msnet.errors import RunError
from msnet.files import replacing
from msnet.models import SegmentationModel, build_model
from msnet.store.config import CONFIG, RunConfig, read_config, write_config

WEIGHTS = "model.safetensors"


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> None:
    """Replace `path` in one step. A failure leaves the file that was there."""
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    try:
        with replacing(path) as scratch:
            scratch.touch()
            mode = scratch.stat().st_mode
            save_file(plain, scratch, metadata)
            scratch.chmod(mode)  # safetensors would leave it readable by its owner alone
    except (OSError, SafetensorError) as error:
        raise RunError(f"Could not write {path}: {error}. Free some space on that disk.") from error


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """A safetensors file's tensors and metadata. They are copies: Windows cannot replace a mapped file."""
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            return tensors, file.metadata() or {}
    except SafetensorError as error:
        raise RunError(f"{path} is cut short or damaged ({error}). Copy the run folder again.") from None


def save_model(run: Path, model: nn.Module, config: RunConfig) -> None:
    """Write the two files that are enough to predict."""
    run = Path(run)
    run.mkdir(parents=True, exist_ok=True)
    weights = model.state_dict()
    if not all(tensor.isfinite().all() for tensor in weights.values()):
        raise RunError(f"The weights are not finite, so {run} was left as it was. Lower --learning-rate.")
    write_tensors(run / WEIGHTS, weights)
    write_config(run, config)


def load_model(run: Path | str) -> tuple[SegmentationModel, RunConfig]:
    """A run's model, on the CPU and in eval mode. A local run needs no network."""
    folder = find_run(run)
    config = read_config(folder)
    if not (folder / WEIGHTS).is_file():
        raise RunError(f"{folder} has no {WEIGHTS}. If its training was stopped, go on with --resume.")
    weights, _ = read_tensors(folder / WEIGHTS)
    with torch.random.fork_rng(devices=[]):  # loading leaves the caller's random numbers alone
        model = build_model(config.architecture, len(config.classes))
    try:
        model.load_state_dict(weights)
    except RuntimeError:
        raise RunError(
            f"{folder / WEIGHTS} does not fit the model in {CONFIG}. Take both files from the same run."
        ) from None
    return model, config


def find_run(run: Path | str) -> Path:
    """The folder of a run, given as a path or as a Hugging Face repository id such as "owner/name"."""
    path = Path(run).expanduser()
    if path.is_dir():
        return path
    if path.is_file():
        if path.name in (CONFIG, WEIGHTS):
            return path.parent
        raise RunError(f"{run} is a file. Give the run's folder, which holds {CONFIG} and {WEIGHTS}.")
    # A mistyped `runs/frist` is a wrong path, and no reason to fetch a stranger's model.
    if not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", path.as_posix()) or path.parent.is_dir():
        raise RunError(f"There is no run folder {run}. Give the --out of `msnet train`.")
    try:
        folder = Path(hf_hub_download(path.as_posix(), CONFIG)).parent
        read_config(folder)  # before the large file
        hf_hub_download(path.as_posix(), WEIGHTS, revision=folder.name)
    except RunError:
        raise
    except Exception as error:  # the hub's, its HTTP client's and the disk's errors share no base
        raise RunError(
            f"{run} is not a folder here, and could not be fetched from Hugging Face "
            f"({type(error).__name__}). Check the name; a private repository needs `hf auth login`."
        ) from error
    return folder
