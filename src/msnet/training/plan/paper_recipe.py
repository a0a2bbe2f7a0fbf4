"""The paper's recipe: SGD, with what the paper leaves open taken from matconvnet-fcn."""

import math
from dataclasses import dataclass
from typing import Any

import torch

from msnet.models import SegmentationModel
from msnet.training.optimisers import MOMENTUM, grouped
from msnet.training.plan.recipe import Recipe, Situation

_SIZE = 384
_EPOCHS = 50
_BATCH = 20
_DECAYS = (10, 20, 30, 35, 40, 45)  # epochs after which the rate falls by 10%
_FEWEST_STEPS = 200


@dataclass(frozen=True, kw_only=True)
class PaperRecipe(Recipe):
    keeps_best = False
    fills_strokes = False
    slave_loss_thinning = 1
    training_cost = 3.5
    cpu_micro_batch = 4  # more at once only costs memory
    search_kernels = True
    huge_tensors = True

    recipe: str = "paper"
    slave_rate: float = 1.0

    @staticmethod
    def usual_size(*, on_cpu: bool) -> int:
        return _SIZE

    @staticmethod
    def usual_budget(images: int) -> dict[str, Any]:
        return {"epochs": _EPOCHS}

    @staticmethod
    def defaults(situation: Situation) -> dict[str, Any]:
        """A short budget shrinks the batch, then the crop, to keep enough steps."""
        settings = situation.settings
        affordable = situation.passes / PaperRecipe.training_cost / _FEWEST_STEPS
        batch = settings.batch_size or int(max(1, min(_BATCH, situation.tiles, affordable)))
        crop_share = min(1.0, max(0.5, math.sqrt(affordable)))
        return {
            "batch_size": batch,
            "crop": round(situation.config.preprocessing.size * crop_share),
            "learning_rate": 1e-2 * math.sqrt(min(1, batch / 4)),
            "weight_decay": 5e-4,
            "clip": 5.0,
            "slave_weight": 1.0,
            "dice_weight": 0.0,
            "flips": "horizontal",
            "scale_jitter": 0.1,
            "colour_jitter": 0.0,
            "token_dropout": 0.0,
            "rare_share": 0.0,
            "reuse": 1,
            "freeze_norm": batch < 4 and settings.pretrained is not False,
            "loss_stride": 1,
        }

    @staticmethod
    def crops_per_epoch(situation: Situation, crop_pixels: int) -> float:
        return situation.tiles

    def rate(self, progress: float) -> float:
        decays = sum(progress * _EPOCHS >= epoch for epoch in _DECAYS)
        return self.learning_rate * 0.9**decays

    def optimisers(self, model: SegmentationModel, dtype: torch.dtype) -> list[torch.optim.Optimizer]:
        factors = self.rate_factors(model)
        for name, parameter in model.named_parameters():
            if name.endswith(".bias") and parameter in factors:
                factors[parameter] *= 2
        return [torch.optim.SGD(grouped(factors, self.weight_decay), momentum=MOMENTUM, fused=True)]
