"""Step 2: running the model. A back end turns a batch of tiles into their logits."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from msnet.inference.assembly import Assembler

_LARGEST_BATCH = 64

Map = NDArray[np.float32]


class TileBatch(NamedTuple):
    """Logits or log-probabilities, (B, h, w, C), at any resolution.

    They lie over `padded` pixels, of which the first `seen` are the tile. With no padding both are (h, w).
    """

    master: NDArray[np.float32]
    slave: NDArray[np.float32] | None
    seen: tuple[int, int]
    padded: tuple[int, int]


class Halves:
    """The Slave and the Master apart, for one image. Maps are (h, w, C) float32, and are the caller's to keep.

    `image` is what `inputs.standardise` gives. `look` may run in one thread while `segment` runs in another.
    """

    multiple: int  # of the image's sides

    def look(self, image: Map) -> list[Map]:
        """The context: maps that lie over the whole image."""
        raise NotImplementedError

    def segment(self, image: Map, context: Sequence[Map]) -> Map:
        """The Master's logits."""
        raise NotImplementedError

    def for_any_shape(self) -> "Halves":
        """The same nets, for parts of the image, whose shapes keep changing."""
        return self


class Backend:
    """A subclass needs only `run`. The rest says what suits its hardware."""

    batch_pixels = 2**18  # in one batch, at the size that the model sees
    logit_bytes = 192 * 2**20  # of the tiles of one piece of a mosaic, and of those kept for later pieces
    reader_threads = 1  # that decode images beside it
    assembler_threads = 0  # that finish earlier batches while it runs the next; with none, they take turns
    assembler = Assembler()

    def run(self, tiles: Sequence[NDArray[Any]], size: tuple[int, int], *, slave: bool) -> TileBatch:
        """The logits of `tiles` when the model sees them at `size`, in arrays that nothing else writes to.

        Tiles are (H, W, bands), of one shape and type, with the run's bands and on its scale of values.
        """
        raise NotImplementedError

    def start(
        self, tiles: Sequence[NDArray[Any]], size: tuple[int, int], *, slave: bool
    ) -> Callable[[], TileBatch]:
        """Begin `run`. Calling the result, in any thread, waits for the logits."""
        found = self.run(tiles, size, slave=slave)
        return lambda: found

    def halves(self) -> Halves | None:
        """What video runs on. Without it, every frame is a key frame."""
        return None

    def batch_size(self, size: tuple[int, int]) -> int:
        """The most tiles of this size in a batch: a power of two, so that few shapes occur."""
        fitting = min(_LARGEST_BATCH, max(1, self.batch_pixels // (size[0] * size[1])))
        return 1 << (fitting.bit_length() - 1)
