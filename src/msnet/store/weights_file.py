"""Named tensors in a safetensors file: a model's weights, or a checkpoint."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from msnet.errors import RunError
from msnet.files import replacing
from msnet.store.migrations import present_name


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> str:
    """Replace `path` in one step, and give the tensors' checksum. A failure leaves the file that was there."""
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    if not _all_finite(plain):
        raise RunError(f"The weights are not finite, so {path} was left as it was. Lower --learning-rate.")
    checksum = _checksum(plain)
    try:
        with replacing(path) as scratch:
            scratch.touch()
            mode = scratch.stat().st_mode
            save_file(plain, scratch, (metadata or {}) | {"checksum": checksum})
            scratch.chmod(mode)  # safetensors would leave it readable by its owner alone
    except (OSError, SafetensorError) as error:
        raise RunError(f"Could not write {path}: {error}. Free some space on that disk.") from error
    return checksum


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """A file's tensors and metadata. They are copies: Windows cannot replace a mapped file."""
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name).clone() for name in file.keys()}  # noqa: SIM118
            metadata = file.metadata() or {}
    except SafetensorError as error:
        raise RunError(f"{path} is cut short or damaged ({error}). Copy the run folder again.") from None
    if "checksum" in metadata and metadata["checksum"] != _checksum(tensors):  # format 1 has none
        raise RunError(f"{path} is damaged: it does not match its checksum. Copy the run folder again.")
    if "checksum" not in metadata and not _all_finite(tensors):
        raise RunError(f"{path} is damaged: it holds values that are not finite. Copy the run folder again.")
    return {present_name(name): tensor for name, tensor in tensors.items()}, metadata


def _checksum(tensors: Mapping[str, Tensor]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {list(tensor.shape)}".encode())
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def _all_finite(tensors: Mapping[str, Tensor]) -> bool:
    """A sum is finite only if all its terms are, and takes a fraction of the time to test."""
    return all(tensor.sum().isfinite() for tensor in tensors.values())
