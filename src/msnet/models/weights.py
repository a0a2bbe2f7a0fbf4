"""Finding pretrained weights: in a folder of the user's, in the download cache, or on Hugging Face."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors import SafetensorError

from msnet.errors import WeightsError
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


@contextmanager
def reading_weights(name: str) -> Iterator[Path]:
    """Yield the file of `name`, and explain a failure to load it."""
    path = find_weights(name)
    try:
        yield path
    except (SafetensorError, RuntimeError, KeyError) as error:
        raise WeightsError(
            f"{path} is damaged, or does not hold weights that fit {name} as built here. "
            f"Delete it and try again. ({str(error).splitlines()[0]})"
        ) from error
