"""A recipe: settings with nothing left open. The paper's and ours each fill in what differs."""

import dataclasses
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import torch
from torch import nn

from msnet import distributed
from msnet.data import Sample
from msnet.models import SegmentationModel
from msnet.schema import field_names
from msnet.settings import Settings
from msnet.store import RunConfig
from msnet.training.plan.survey import Survey, scale_of, tiles_in

_SIDED_NAME = re.compile(r"(?<![a-z])(left|right)(?![a-z])|^[lr][_-]|[_-][lr]$", re.IGNORECASE)


@dataclass(frozen=True)
class Situation:
    """What a recipe is fitted to."""

    settings: Settings
    config: RunConfig
    samples: Sequence[Sample]
    survey: Survey
    on_cpu: bool
    pass_seconds: float  # to predict one image or tile; it sizes a budget given in time

    @property
    def passes(self) -> float:
        """How many predictions the budget would pay for."""
        if not self.settings.time:
            return math.inf
        return float(self.settings.time) / self.pass_seconds * distributed.world_size()

    @property
    def tiles(self) -> float:
        """How many fitted images or tiles the training images make."""
        return sum(tiles_in(sample, self.config.preprocessing) for sample in self.samples)

    def scaled_sizes(self) -> list[tuple[float, float]]:
        sizes = []
        for sample in self.samples:
            scale = scale_of(sample, self.config.preprocessing)
            sizes.append((sample.height * scale, sample.width * scale))
        return sizes

    def fitting(self, side: int, multiple: int) -> tuple[int, int]:
        """A square of `side`, cut down to the tallest and the widest image, in multiples of `multiple`."""
        sides = []
        for lengths in zip(*self.scaled_sizes(), strict=True):
            # Two positions at the coarsest stride, so that BatchNorm has something to work with in a batch of one.
            sides.append(max(2, math.ceil(min(side, round(max(lengths))) / multiple)) * multiple)
        height, width = sides
        return height, width


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Fields that share a name with one of `Settings` are described there."""

    keeps_best: ClassVar[bool]  # may keep an earlier check's weights in place of the last
    fills_strokes: ClassVar[bool] = True  # the pixels between strokes are labelled before training
    slave_loss_thinning: ClassVar[int]  # the Slave's loss has this many times the Master's stride
    training_cost: ClassVar[float]  # of a pixel, over that of predicting it
    cpu_micro_batch: ClassVar[int | None]  # the most crops at once on a CPU
    search_kernels: ClassVar[bool]  # whether its runs are long enough for cuDNN's search to pay
    huge_tensors: ClassVar[bool]  # whether a step allocates blocks that the C library would not reuse

    recipe: str
    seed: int
    time: float | None  # exactly one of time and steps
    steps: int | None
    batch_size: int
    crop: int
    crop_shape: tuple[int, int]  # smaller than `crop` where no image is that tall or wide
    learning_rate: float
    link_rate: float
    slave_rate: float
    weight_decay: float
    clip: float
    slave_weight: float
    dice_weight: float
    flips: Literal["none", "horizontal", "all"]
    scale_jitter: float
    colour_jitter: float
    token_dropout: float
    rare_share: float
    reuse: int
    freeze_norm: bool
    loss_stride: int  # the loss reads one pixel in this many, each way
    neck_crop: int = 0
    neck_shape: tuple[int, int] | None = None  # None where the neck sees no more than the crop

    @staticmethod
    def usual_size(*, on_cpu: bool) -> int:
        """The long side of an image or a tile, where the data asks for no other."""
        raise NotImplementedError

    @staticmethod
    def usual_budget(images: int) -> dict[str, Any]:
        raise NotImplementedError

    @staticmethod
    def spend(
        settings: Settings, petaflop: float, *, on_cpu: bool, new_model: bool
    ) -> tuple[Settings, float]:
        """`settings` with what so much arithmetic affords, and the most by which it affords to enlarge images."""
        return settings, 1.0

    @staticmethod
    def defaults(situation: Situation) -> dict[str, Any]:
        raise NotImplementedError

    @staticmethod
    def crops_per_epoch(situation: Situation, crop_pixels: int) -> float:
        raise NotImplementedError

    @staticmethod
    def initialise(model: SegmentationModel, class_pixels: Sequence[int]) -> None:
        """Set the starting weights that depend on the data."""

    def rate(self, progress: float) -> float:
        """The learning rate when `progress` (0..1) of the budget is spent."""
        raise NotImplementedError

    def optimisers(self, model: SegmentationModel, dtype: torch.dtype) -> list[torch.optim.Optimizer]:
        """Each of their groups has a `factor`, by which the learning rate is multiplied."""
        raise NotImplementedError

    @classmethod
    def with_budget(cls, settings: Settings, images: int) -> Settings:
        if settings.time or settings.steps or settings.epochs:
            return settings
        return dataclasses.replace(settings, **cls.usual_budget(images))

    @classmethod
    def plan(cls, situation: Situation, multiple: int) -> Self:
        """The defaults, under whatever the user gave. Crops have sides that are multiples of `multiple`."""
        settings = situation.settings
        chosen: dict[str, Any] = {"seed": 0, "time": None, "steps": None, "link_rate": 1.0} | cls.defaults(
            situation
        )
        if any(map(_SIDED_NAME.search, situation.config.classes.names)):
            chosen["flips"] = "none"  # a mirrored left lung is a right lung
        chosen["batch_size"] = max(chosen["batch_size"], distributed.world_size())
        for name, value in settings.given().items():
            if name in field_names(cls):
                chosen[name] = value

        height, width = situation.fitting(chosen["crop"], multiple)
        if settings.epochs:
            crops = settings.epochs * cls.crops_per_epoch(situation, height * width)
            chosen["steps"] = math.ceil(crops / chosen["batch_size"])
        return cls(**chosen, crop_shape=(height, width))

    @property
    def pooled(self) -> bool:
        """Whether one look of the Slave serves several crops, for which it must be frozen."""
        return self.reuse > 1 and not self.slave_rate

    def views_made(self, step: int) -> int:
        """How many views each slot of the batch has had by `step`. Early on they come fast, for variety."""
        if not self.pooled:
            return 1 + step
        return 1 + min(step, int(math.sqrt(step) + step / self.reuse))

    def rate_factors(self, model: SegmentationModel) -> dict[nn.Parameter, float]:
        """Each trained parameter's learning rate, as a multiple of the schedule's."""
        by_role = {"slave": self.slave_rate, "links": self.link_rate}
        own = model.rate_factors()
        factors = {}
        for role, parameters in model.parameter_groups().items():
            for parameter in parameters:
                if parameter.requires_grad:
                    factors[parameter] = by_role.get(role, 1.0) * own.get(parameter, 1.0)
        return factors
