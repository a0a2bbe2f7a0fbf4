"""Our recipe: Muon for hidden convolutions and AdamW for the rest, on many small crops."""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch

from msnet.data import class_images
from msnet.models import SegmentationModel, first_convolution
from msnet.settings import Settings
from msnet.training.optimisers import MOMENTUM, Muon, grouped
from msnet.training.plan.recipe import Recipe, Situation

_CPU_SIZE, _GPU_SIZE = 512, 768
# What each step up needs, in petaflop at the device's peak rate.
_TO_ENLARGE, _TO_TRAIN_THE_SLAVE, _FOR_THE_BASE_MODEL = 0.07, 5.0, 20.0
_ENLARGEMENT = 1.6
_SLAVE_RATE, _BASE_SLAVE_RATE = 0.02, 0.012
_NECK_CROP = 256
_FEW_PASSES = 400  # a budget that pays for no more predictions than this is short
_WARM_UP = 0.03
_RAREST_START = 1e-4


@dataclass(frozen=True, kw_only=True)
class PracticalRecipe(Recipe):
    keeps_best = True
    slave_loss_thinning = 2  # its scores are coarse, and fewer pixels teach it as much
    training_cost = 2.0
    cpu_micro_batch = None
    search_kernels = False
    huge_tensors = False

    recipe: str = "practical"
    slave_rate: float = 0.0

    @staticmethod
    def usual_size(*, on_cpu: bool) -> int:
        return _CPU_SIZE if on_cpu else _GPU_SIZE

    @staticmethod
    def usual_budget(images: int) -> dict[str, Any]:
        """A second per image, from 2 to 15 minutes."""
        return {"time": 60.0 * min(max(2, math.ceil(images / 60)), 15)}

    @staticmethod
    def spend(
        settings: Settings, petaflop: float, *, on_cpu: bool, new_model: bool
    ) -> tuple[Settings, float]:
        """First finer tokens, then a Slave that learns, then a larger one. More steps alone gain little."""
        unnamed = new_model and not (settings.model or settings.slave or settings.architecture)
        if unnamed and not on_cpu and petaflop >= _FOR_THE_BASE_MODEL:
            settings = dataclasses.replace(settings, model="msnet-base")
        undecided = settings.slave_rate is None and (settings.reuse or 1) == 1
        if undecided and not on_cpu and petaflop >= _TO_TRAIN_THE_SLAVE:
            large = settings.model in ("msnet-base", "msnet-large")
            settings = dataclasses.replace(settings, slave_rate=_BASE_SLAVE_RATE if large else _SLAVE_RATE)
        if petaflop < _TO_ENLARGE or settings.model == "msnet-tiny":  # which is chosen for its speed
            return settings, 1.0
        return settings, _ENLARGEMENT

    @staticmethod
    def defaults(situation: Situation) -> dict[str, Any]:
        crop, batch = _crop_and_batch(situation)
        return {
            "batch_size": batch,
            "crop": crop,
            "neck_crop": _NECK_CROP if _tokens_are_dear(situation) else 0,
            "learning_rate": 5e-3,
            "weight_decay": 0.05,
            "clip": 5.0,
            "slave_weight": 0.4,
            "dice_weight": 1.0,
            "flips": "horizontal" if situation.survey.upright else "all",
            "scale_jitter": 0.3,
            "colour_jitter": 0.25,
            "token_dropout": _token_dropout(situation),
            "rare_share": 0.5,
            "reuse": 100 if situation.on_cpu else 1,
            "freeze_norm": False,
            "loss_stride": _loss_stride(situation),
        }

    @classmethod
    def plan(cls, situation: Situation, multiple: int) -> Self:
        """With the shape that the neck sees, where that is more than the crop. Its loss then counts in full."""
        recipe = super().plan(situation, multiple)
        shape = situation.fitting(max(recipe.crop, recipe.neck_crop), multiple)
        if not recipe.pooled or shape == recipe.crop_shape:
            return recipe
        if situation.settings.slave_weight is None:
            recipe = dataclasses.replace(recipe, slave_weight=1.0)
        return dataclasses.replace(recipe, neck_shape=shape)

    @staticmethod
    def crops_per_epoch(situation: Situation, crop_pixels: int) -> float:
        return sum(max(1.0, height * width / crop_pixels) for height, width in situation.scaled_sizes())

    @staticmethod
    def initialise(model: SegmentationModel, class_pixels: Sequence[int]) -> None:
        """Answer with the classes' shares. From even odds, hundreds of steps go to learning that one is rare."""
        shares = torch.tensor(class_pixels, dtype=torch.float64) / max(sum(class_pixels), 1)
        model.class_layers()[0].bias = torch.nn.Parameter(shares.float().clamp(min=_RAREST_START).log())

    def rate(self, progress: float) -> float:
        warmed_up = min(0.1 + progress / _WARM_UP, 1.0)
        return self.learning_rate * warmed_up * (1 - progress)

    def optimisers(self, model: SegmentationModel, dtype: torch.dtype) -> list[torch.optim.Optimizer]:
        groups = model.parameter_groups()
        # The first layer reads pixels and the last ones write classes: neither is a map between features.
        # Nor is a depthwise convolution, which mixes no channels.
        hidden = set()
        for parameter in (*groups["neck"], *groups["master"], *groups["links"]):
            if parameter.dim() == 4 and parameter.shape[1] > 1:
                hidden.add(parameter)
        if model.master is not None:
            hidden.discard(first_convolution(model.master).weight)
        for_muon, for_adam = {}, {}
        for parameter, factor in self.rate_factors(model).items():
            if parameter in hidden:
                for_muon[parameter] = factor
            else:
                for_adam[parameter] = factor
        return [
            torch.optim.AdamW(grouped(for_adam, self.weight_decay), betas=(MOMENTUM, 0.99), fused=True),
            Muon(grouped(for_muon, self.weight_decay), dtype),
        ]


def _crop_and_batch(situation: Situation) -> tuple[int, int]:
    if situation.settings.slave_rate:  # it needs a wide view, having no kept one
        return (224, 2) if situation.on_cpu else (512, 8)
    if not situation.on_cpu:
        return 320, 16
    # On large images the Slave's looks are what costs, and smaller steps would save little.
    if situation.passes * max(1.0, situation.config.preprocessing.size / _CPU_SIZE) ** 2 < _FEW_PASSES:
        return 96, 6
    if situation.passes < 8000 or not situation.settings.time:
        return 128, 8
    return 160, 12


def _tokens_are_dear(situation: Situation) -> bool:
    """Whether the Slave's looks will take so much of the time that the crops would meet a token about once."""
    large = situation.config.preprocessing.size > _CPU_SIZE
    return situation.on_cpu and situation.passes < (4 if large else 2) * _FEW_PASSES


def _token_dropout(situation: Situation) -> float:
    """The more images lack a class, the more the neck is tempted to learn its pictures instead of its look."""
    images = [count for count in class_images(situation.samples, situation.config.classes) if count]
    lacking = 1 - sum(images) / (len(images) * len(situation.samples))
    return round(max(0.1, 0.7 * lacking), 2)


def _loss_stride(situation: Situation) -> int:
    classes, sizing = len(situation.config.classes), situation.config.preprocessing
    if classes > 32:
        return 4
    thinnest = situation.survey.thinnest * sizing.size / sizing.span
    return 1 if classes <= 4 and thinnest < 4 else 2
