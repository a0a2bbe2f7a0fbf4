"""A run's model: saving it, loading it, and finding it on disk or on Hugging Face."""

import dataclasses
import re
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from torch import nn

from msnet.errors import RunError
from msnet.models import SegmentationModel, build_model
from msnet.store.config import CONFIG, RunConfig, read_config, write_config
from msnet.store.weights_file import read_tensors, write_tensors

WEIGHTS = "model.safetensors"


def save_model(run: Path, model: nn.Module, config: RunConfig) -> RunConfig:
    """Write the two files that are enough to predict. Gives `config` as stored, with the weights' checksum."""
    run = Path(run)
    run.mkdir(parents=True, exist_ok=True)
    checksum = write_tensors(run / WEIGHTS, model.state_dict())
    if config.checksum and checksum != config.checksum:  # a pass-or-fail rule holds for its own weights alone
        config = dataclasses.replace(config, verdict=None)
    config = dataclasses.replace(config, checksum=checksum)
    write_config(run, config)
    return config


def load_model(run: Path | str) -> tuple[SegmentationModel, RunConfig]:
    """A run's model, on the CPU and in eval mode. A local run needs no network."""
    folder = find_run(run)
    config = read_config(folder)
    if not (folder / WEIGHTS).is_file():
        raise RunError(f"{folder} has no {WEIGHTS}. If its training was stopped, go on with --resume.")
    weights, metadata = read_tensors(folder / WEIGHTS)
    if config.checksum and config.checksum != metadata.get("checksum"):
        raise RunError(
            f"{folder / WEIGHTS} does not match the checksum in {CONFIG}: it was changed, or is another run's. "
            "Take both files from the same run. If its training was stopped, go on with --resume."
        )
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
