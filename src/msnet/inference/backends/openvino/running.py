"""Running a converted model. Nothing here needs torch."""

import functools
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msnet.inference.backends import Backend, Halves, Map, TileBatch
from msnet.inference.backends.openvino.library import openvino
from msnet.inference.inputs import resize_pixels, standardise
from msnet.preprocessing import Preprocessing

SLAVE, MASTER = "slave.xml", "master.xml"
_BATCH_PIXELS = 2**17
_KEPT_SHAPES = 6  # each holds a copy of the weights


@dataclass(frozen=True)
class Graphs:
    """A folder of converted halves, and how to run them."""

    folder: Path
    multiple: int
    precision: str  # "bf16" or "f32"
    threads: int

    def settings(self) -> dict[str, Any]:
        return {
            "INFERENCE_PRECISION_HINT": self.precision,
            "INFERENCE_NUM_THREADS": self.threads,
            "ENABLE_CPU_PINNING": False,  # the host program has work for these cores too
        }


@functools.cache
def core() -> Any:
    return openvino().Core()


class Net:
    """One graph, compiled when it is first called. With `fixed`, once for each shape, which runs quicker."""

    def __init__(self, path: Path, graphs: Graphs, fixed: bool, outputs: int | None = None) -> None:
        self._path, self._graphs, self._fixed, self._outputs = path, graphs, fixed, outputs
        self._model = core().read_model(path)  # which maps the weights, and reads none
        self._requests: dict[Any, Any] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Net, (self._path, self._graphs, self._fixed, self._outputs)

    def __call__(self, *maps: Map) -> list[Map]:
        batches = [np.ascontiguousarray(values)[None] for values in maps]
        return [batch[0] for batch in self.run(*batches)]

    def run(self, *batches: Map) -> list[Map]:
        key = batches[0].shape if self._fixed else None
        with self._lock:
            if key not in self._requests:
                if len(self._requests) == _KEPT_SHAPES:
                    del self._requests[next(iter(self._requests))]
                self._requests[key] = self._compile(batches).create_infer_request()
            found = self._requests[key].infer(list(batches), share_inputs=True)
        return list(found.to_tuple())

    def _compile(self, batches: Sequence[Map]) -> Any:
        model = self._model.clone()
        model = openvino().Model(model.get_results()[: self._outputs], model.get_parameters())
        if self._fixed:
            model.reshape({number: list(batch.shape) for number, batch in enumerate(batches)})
        return core().compile_model(model, "CPU", self._graphs.settings())


class OpenVinoHalves(Halves):
    """A half in the folder `preferred` takes the place of the usual one."""

    def __init__(self, graphs: Graphs, *, fixed: bool, preferred: Path | None = None) -> None:
        self.multiple = graphs.multiple
        paths = {path.name: path for path in graphs.folder.glob("*.xml")}
        if preferred:
            paths.update({path.name: path for path in preferred.glob("*.xml")})
        self.slave = Net(paths[SLAVE], graphs, fixed) if SLAVE in paths else None
        self.master = Net(paths[MASTER], graphs, fixed, outputs=1)
        self._any_shape = OpenVinoHalves(graphs, fixed=False, preferred=preferred) if fixed else None

    def for_any_shape(self) -> Halves:
        return self._any_shape or self

    def look(self, image: Map) -> list[Map]:
        return self.slave(image) if self.slave else []

    def segment(self, image: Map, context: Sequence[Map]) -> Map:
        return self.master(image, *context)[0]


class OpenVinoBackend(Backend):
    """Runs graphs that take any shape. Only small tiles are batched: a larger one fills the cores by itself."""

    def __init__(self, graphs: Graphs, preprocessing: Preprocessing) -> None:
        self._preprocessing = preprocessing
        self._halves = OpenVinoHalves(graphs, fixed=False)
        self._both_logits = Net(graphs.folder / MASTER, graphs, fixed=False)

    def batch_size(self, size: tuple[int, int]) -> int:
        return max(1, _BATCH_PIXELS // (size[0] * size[1]))

    def run(self, tiles: Sequence[NDArray[Any]], size: tuple[int, int], *, slave: bool) -> TileBatch:
        standardised = []
        for pixels in tiles:
            if pixels.shape[:2] != size:
                pixels = resize_pixels(pixels, size, self._preprocessing)
            standardised.append(standardise(pixels, self._preprocessing, self._halves.multiple))
        images = np.stack(standardised)
        context = self._halves.slave.run(images) if self._halves.slave else []
        master = self._halves.master.run(images, *context)[0]
        slave_logits = None
        if slave:
            both = self._both_logits.run(images, *context)
            slave_logits = both[1] if len(both) > 1 else None
        return TileBatch(master, slave_logits, size, (images.shape[1], images.shape[2]))

    def halves(self) -> Halves:
        return self._halves
