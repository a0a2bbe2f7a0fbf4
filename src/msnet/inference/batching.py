"""Step 2 for a group of pieces: their tiles share batches, which a GPU runs while the host goes on."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from msnet.inference.assembly import TileLogits
from msnet.inference.backends import Backend, TileBatch
from msnet.inference.inputs import InputImage
from msnet.inference.planning import PiecePlan, Tile


class TileResult(NamedTuple):
    master: TileLogits
    slave: TileLogits | None


class PieceWork:
    """One piece of one image on its way through the steps."""

    def __init__(self, image: InputImage, plan: PiecePlan, results: dict[Tile, TileResult]) -> None:
        self.image, self.plan, self.results = image, plan, results
        self.seconds = 0.0


class _Started(NamedTuple):
    works: Sequence[PieceWork]
    tiles: Sequence[Tile]
    wait: Callable[[], TileBatch]
    seconds: float


class RunningBatches:
    """Starts every tile that the pieces lack. Tiles of one shape share batches."""

    def __init__(self, backend: Backend, group: Sequence[PieceWork], slave: bool) -> None:
        self._backend, self._slave = backend, slave
        self._started: deque[_Started] = deque()
        filling: dict[Any, list[tuple[PieceWork, Tile, NDArray[Any]]]] = {}
        for work in group:
            for tile in work.plan.tiles:
                if tile in work.results:
                    continue
                pixels = work.image.tile_pixels(tile)
                shape = (pixels.shape, pixels.dtype, tile.size)
                filling.setdefault(shape, []).append((work, tile, pixels))
                if len(filling[shape]) == backend.batch_size(tile.size):
                    self._start(filling.pop(shape))
        for batch in filling.values():
            self._start(batch)

    def wait(self) -> None:
        """Add the logits to the pieces. Any one thread may call it."""
        while self._started:
            self._collect(self._started.popleft())

    def _start(self, batch: list[tuple[PieceWork, Tile, NDArray[Any]]]) -> None:
        works, tiles, pixels = zip(*batch, strict=True)
        started = time.perf_counter()
        wait = self._backend.start(pixels, tiles[0].size, slave=self._slave)
        self._started.append(_Started(works, tiles, wait, time.perf_counter() - started))
        if len(self._started) > 1:  # one batch keeps the device busy, and more would only hold memory
            self._collect(self._started.popleft())

    def _collect(self, batch: _Started) -> None:
        started = time.perf_counter()
        found = batch.wait()
        seconds = (batch.seconds + time.perf_counter() - started) / len(batch.tiles)
        for number, (work, tile) in enumerate(zip(batch.works, batch.tiles, strict=True)):
            master = TileLogits.of(tile, _own(found.master, number), found.seen, found.padded)
            slave = None
            if found.slave is not None:
                slave = TileLogits.of(tile, _own(found.slave, number), found.seen, found.padded)
            work.results[tile] = TileResult(master, slave)
            work.seconds += seconds


def _own(batch: NDArray[np.float32], number: int) -> NDArray[np.float32]:
    """One tile's logits, which must not keep the rest of their batch alive."""
    return batch[0] if len(batch) == 1 else batch[number].copy()
