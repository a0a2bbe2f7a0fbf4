"""Keeping one model's exports from passing for another's, where both are written to one folder."""

import hashlib
from pathlib import Path

import torch

from msnet.files import OutputFolder
from msnet.models import SegmentationModel

EXPORTED_FROM = "exported from"  # the fact that is recorded with each export: its model's `weights_digest`


def weights_digest(model: SegmentationModel) -> str:
    digest = hashlib.sha256()
    for tensor in model.state_dict().values():
        digest.update(tensor.reshape(-1).view(torch.uint8).numpy())
    return digest.hexdigest()


def exports_of_others(folder: OutputFolder, digest: str) -> dict[Path, str]:
    """The unchanged files in `folder` that came from other models, each with its model's digest."""
    others = {}
    for path in folder.paths():
        origin = (folder.find(path) or {}).get(EXPORTED_FROM, digest)
        if origin != digest:
            others[folder.folder / path.name] = origin
    return others
