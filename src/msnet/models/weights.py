"""Finding pretrained weights: in a folder of the user's, in the download cache, or on Hugging Face."""

import difflib
import os
import time
from pathlib import Path
from typing import Any

import timm
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors import SafetensorError, safe_open
from torch import nn

from msnet.errors import SettingsError, WeightsError
from msnet.progress import note

FOLDER_VARIABLE = "MSNET_WEIGHTS"

download_seconds: list[float] = []  # of each download so far; a training budget leaves them out


def find_weights(name: str) -> Path:
    """The safetensors file of timm's `name`. Other formats are pickles, and are never read."""
    if folder := os.environ.get(FOLDER_VARIABLE):
        local = Path(folder) / f"{name}.safetensors"
        if local.is_file():
            return local
    cached = try_to_load_from_cache(f"timm/{name}", "model.safetensors")
    if isinstance(cached, str):
        return Path(cached)
    note(f"Downloading the pretrained weights {name}")
    start = time.monotonic()
    try:
        path = Path(hf_hub_download(f"timm/{name}", "model.safetensors"))
    except Exception as error:  # the hub's, its HTTP client's and the disk's errors share no base
        raise WeightsError(
            f"Could not download the pretrained weights {name} ({type(error).__name__}). Fetch "
            f"https://huggingface.co/timm/{name}/resolve/main/model.safetensors on any machine, save it as "
            f"{name}.safetensors in a folder, and set the environment variable {FOLDER_VARIABLE} to that folder."
        ) from error
    download_seconds.append(time.monotonic() - start)
    return path


def load_pretrained(net: nn.Module, name: str) -> None:
    """Fill `net`, which is timm's `name` or a part of it, with that model's weights."""
    path = find_weights(name)
    try:
        with safe_open(path, "pt") as file:
            net.load_state_dict({key: file.get_tensor(key) for key in net.state_dict() if key in file.keys()})  # noqa: SIM118
    except (SafetensorError, RuntimeError) as error:
        raise WeightsError(
            f"{path} is damaged, or does not hold weights that fit {name} as built here. "
            f"Delete it and try again. ({str(error).splitlines()[0]})"
        ) from error


def pretrained_name(net: Any) -> str:
    """The name, with its tag, under which timm publishes weights for `net`."""
    repository = net.pretrained_cfg.get("hf_hub_id") or ""
    if not repository.startswith("timm/"):
        architecture = net.pretrained_cfg.get("architecture")
        raise SettingsError(f"timm has no pretrained weights for {architecture}. Add --no-pretrained.")
    return repository.removeprefix("timm/")


def require_timm_model(name: str, example: str) -> None:
    """A name with a colon would have timm fetch a stranger's model, which a run folder must not ask for."""
    if ":" in name or not timm.is_model(name):
        close = difflib.get_close_matches(name, timm.list_models(), n=3)
        raise SettingsError(f"timm has no model {name!r}. Try {', '.join(close or [example])}.")
    try:
        timm.get_pretrained_cfg(name)
    except RuntimeError as error:  # an unknown tag after the dot
        raise SettingsError(f"timm has no model {name!r}: {error}") from None
