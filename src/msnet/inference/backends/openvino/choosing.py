"""Whether a run goes through OpenVINO, and fetching its conversion from the cache or making it."""

import dataclasses
import platform
import shutil
from pathlib import Path
from typing import Any

import torch

from msnet import hardware, store
from msnet.errors import ExportError, SettingsError
from msnet.inference.backends.openvino import cache, library
from msnet.inference.backends.openvino.converting import convert
from msnet.inference.backends.openvino.running import Graphs, OpenVinoBackend
from msnet.models import PAPER_LINK
from msnet.progress import note
from msnet.store import RunConfig

# Of the weights. A smaller model gains less than its start costs, and a larger one would flood the cache.
_WORTHWHILE_BYTES = range(8 * 2**20, 512 * 2**20)
_REFUSAL = "refused.txt"


def is_wanted(choice: str, run: Path | None, config: RunConfig, device: torch.device) -> bool:
    """Whether `choice` comes to OpenVINO. The answer rests on no timing, so it is the same each time."""
    if choice not in ("auto", "torch", "openvino"):
        raise SettingsError(f"Unknown back end {choice!r}. Use auto, torch or openvino.")
    # A link of the user's own is code, which can change while the weights stay.
    possible = device.type == "cpu" and config.architecture.link == PAPER_LINK and library.is_installed()
    if choice == "openvino" and not (possible and run):
        raise SettingsError(
            "The openvino back end runs a saved run with MSNet's own links, on a CPU, and needs "
            "`pip install openvino`. Leave the back end at auto."
        )
    if choice != "auto" or run is None or not possible:
        return choice == "openvino"
    x86 = platform.machine().lower() in ("x86_64", "amd64")
    return x86 and (run / store.WEIGHTS).stat().st_size in _WORTHWHILE_BYTES


class Conversion:
    """One run's place in the cache."""

    def __init__(self, config: RunConfig, weights: Any, multiple: int, dtype: torch.dtype) -> None:
        folder = cache.folder_for([weights, dataclasses.asdict(config.architecture)])
        precision = "bf16" if dtype == torch.bfloat16 else "f32"
        self._graphs = Graphs(folder, multiple, precision, min(torch.get_num_threads(), hardware.cpu_count()))
        self._preprocessing = config.preprocessing

    def find(self) -> OpenVinoBackend | None:
        """The back end, if the conversion is there already."""
        folder = self._graphs.folder
        if not cache.holds(folder) or (folder / _REFUSAL).exists():
            return None
        try:
            return OpenVinoBackend(self._graphs, self._preprocessing)
        except RuntimeError:  # its files were cut short or deleted
            shutil.rmtree(folder, ignore_errors=True)
            return None

    def make(self, run: Path) -> OpenVinoBackend | None:
        """The back end, converting `run` if need be. Where that fails, the user is told and there is none."""
        backend = self.find()
        if backend or cache.holds(self._graphs.folder):
            return backend
        try:
            with cache.filling(self._graphs.folder) as folder:
                note("Converting this model for OpenVINO, which is done once.")
                try:
                    convert(store.load_model(run)[0], dataclasses.replace(self._graphs, folder=folder))
                except ExportError as error:
                    note(f"PyTorch runs this model and not OpenVINO, since {error}.")
                    (folder / _REFUSAL).write_text(str(error), encoding="utf-8")
        except OSError as error:
            note(
                f"PyTorch runs this model, since OpenVINO's copy cannot be stored: {error}. Set XDG_CACHE_HOME."
            )
        return self.find()
