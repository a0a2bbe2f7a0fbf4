"""How a run turns the user's pixels into the model's input. Training, prediction and export share it.

An exported runner ships this file, so the torch operations are apart, in `models/normaliser.py`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

Scaling = Literal["fit", "tile"]


@dataclass(frozen=True)
class Preprocessing:
    """Value range and scale of a run's images.

    With `scaling="fit"` every image is resized to a long side of `size`. With `"tile"` every image is
    resized by `size / span`, and one longer than `span` of its own pixels is cut into tiles that long.
    """

    bands: int  # 1 for grey, 3 for colour, or any other count
    dtype: str  # the training images' numpy type, such as "uint8"
    low: tuple[float, ...]  # per band: the value that becomes 0 ...
    high: tuple[float, ...]  # ... and the value that becomes 1; values beyond are clipped
    mean: tuple[float, ...]  # per model channel, on that 0..1 scale; a grey band is repeated to three
    std: tuple[float, ...]
    scaling: Scaling
    size: int
    span: int  # in a fitted run: the training images' typical long side, for predicting with tiles
    longest: int | None = None  # the longest side among the training images; up to it, a fitted run just fits

    def working_size(
        self, height: int, width: int, maximum: Callable[[Any, Any], Any] = max
    ) -> tuple[int, int]:
        """The size at which the model sees an image or a tile. Symbolic sizes need their own `maximum`."""
        span = maximum(height, width) if self.scaling == "fit" else self.span
        return (
            maximum((height * self.size + span // 2) // span, 1),
            maximum((width * self.size + span // 2) // span, 1),
        )
