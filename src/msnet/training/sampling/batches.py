"""Batches of crops. What a slot of the batch holds follows from the seed, the step and the slot alone.

So a resumed run, or one with other processes, sees the same crops.
"""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from msnet.models import Context, SegmentationModel
from msnet.training.sampling.views import Views, to_device

_DROPOUT = 5  # the stream of random numbers
STEPS_AHEAD = 3  # that the loader threads work on


class Surroundings(NamedTuple):
    """Larger parts of the views, each of which holds its crop. The batch's context covers these."""

    labels: Tensor  # (B, H, W)
    corners: Tensor  # (B, 2): each crop's top and left, in tokens


class Batch(NamedTuple):
    pixels: Tensor  # (B, channels, H, W)
    labels: Tensor  # (B, H, W)
    context: Context | None = None  # where a frozen Slave has already looked
    dropout: Tensor | None = None  # (B, channels, 1, 1), by which the Slave's last map is multiplied
    around: Surroundings | None = None

    def part(self, start: int, stop: int) -> "Batch":
        context = self.context and [features[start:stop] for features in self.context]
        dropout = None if self.dropout is None else self.dropout[start:stop]
        around = self.around and Surroundings(*(each[start:stop] for each in self.around))
        return Batch(self.pixels[start:stop], self.labels[start:stop], context, dropout, around)

    def tensors(self) -> list[Tensor]:
        tensors = [self.pixels, self.labels, *(self.context or ()), *(self.around or ())]
        if self.dropout is not None:
            tensors.append(self.dropout)
        return tensors


class CropBatches:
    """The crops of some `slots` of the global batch. Each is a new view, at which the Slave has yet to look."""

    def __init__(
        self,
        views: Views,
        model: SegmentationModel,
        slots: list[int],
        device: torch.device,
        dtype: torch.dtype,
    ) -> None:
        self.views, self.recipe, self.slots = views, views.recipe, slots
        self.device, self.dtype = device, dtype
        self.dropout_channels = model.context_shapes[-1].channels if model.context_shapes else 0

    def batch(self, step: int) -> Batch:
        for later in range(step, step + STEPS_AHEAD):
            self.views.load_ahead(self.view_numbers(later))
        views = self.views.make(self.view_numbers(step))
        rng = np.random.default_rng([self.recipe.seed, _DROPOUT, step])
        draws = rng.random((self.recipe.batch_size, self.dropout_channels))
        return Batch(
            views.pixels.to(self.dtype), views.labels.long(), dropout=self.dropout(draws[self.slots])
        )

    def view_numbers(self, step: int) -> list[int]:
        return [step * self.recipe.batch_size + slot for slot in self.slots]

    def dropout(self, draws: NDArray[np.float64]) -> Tensor | None:
        """The factor for each crop and channel, from draws in 0..1."""
        share = self.recipe.token_dropout
        if not share or not self.dropout_channels:
            return None
        factors = (draws >= share).astype(np.float32) / (1 - share)
        return to_device(factors[:, :, None, None], self.device).to(self.dtype)
