"""Whether a run goes through OpenVINO, and fetching its conversion from the cache or making it."""

import dataclasses
import functools
import platform
from pathlib import Path

import torch

from msnet import hardware, store
from msnet.errors import SettingsError
from msnet.inference.backends import Halves
from msnet.inference.backends.openvino import cache, library
from msnet.inference.backends.openvino.converting import convert
from msnet.inference.backends.openvino.quantised_halves import quantise
from msnet.inference.backends.openvino.running import Graphs, OpenVinoBackend, OpenVinoHalves, core
from msnet.models import PAPER_LINK
from msnet.progress import note
from msnet.store import RunConfig

# Of the weights. A smaller model gains less than its start costs, and a larger one would flood the cache.
_WORTHWHILE_BYTES = range(8 * 2**20, 512 * 2**20)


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
    """One run's place in the cache. With `int8`, video may use 8-bit halves."""

    def __init__(
        self, config: RunConfig, weights: str, multiple: int, dtype: torch.dtype, int8: bool
    ) -> None:
        folder = cache.home() / cache.name_for([weights, dataclasses.asdict(config.architecture)])
        precision = "bf16" if dtype == torch.bfloat16 else "f32"
        self._graphs = Graphs(folder, multiple, precision, min(torch.get_num_threads(), hardware.cpu_count()))
        self._preprocessing, self._int8 = config.preprocessing, int8
        self._halves: Halves | None = None

    def find(self) -> OpenVinoBackend | None:
        """The back end, if the conversion is there already."""
        if not cache.is_ready(self._graphs.folder):
            return None
        return OpenVinoBackend(self._graphs, self._preprocessing)

    def make(self, run: Path | None) -> OpenVinoBackend | None:
        """The back end, converting `run` if need be. Where that fails, the user is told and there is none."""
        folder = self._graphs.folder
        if run and cache.is_missing(folder):
            note("Converting this model for OpenVINO, which is done once.")
            write = functools.partial(convert, store.load_model(run)[0], self._graphs)
            refusal = cache.fill(folder, write)
            if refusal:
                note(f"PyTorch runs this model and not OpenVINO, since {refusal}.")
            cache.forget_old()
        return self.find()

    def halves(self, run: Path | None) -> Halves | None:
        """For video, compiled for its one shape."""
        if self._halves is None and self.make(run):
            self._halves = OpenVinoHalves(self._graphs, fixed=True, preferred=self._int8_folder())
        return self._halves

    def _int8_folder(self) -> Path | None:
        if not self._int8:
            return None
        # Some processors overflow in 8 bits, so each makes and checks its own.
        processor = core().get_property("CPU", "FULL_DEVICE_NAME")
        folder = self._graphs.folder / cache.name_for([processor, self._graphs.precision])
        if cache.is_missing(folder):
            note("Preparing this model for video, which is done once.")
            cache.fill(folder, functools.partial(quantise, self._graphs))
        return folder if cache.is_ready(folder) else None
