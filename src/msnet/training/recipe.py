"""The two recipes, the paper's and ours, fitted to the data, the device and the budget."""

import dataclasses
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from msnet import distributed
from msnet.classes import ClassTable
from msnet.data import Sample, class_images
from msnet.models import PaperModel, SegmentationModel
from msnet.preprocessing import Preprocessing
from msnet.schema import field_names
from msnet.settings import Settings
from msnet.training.survey import Survey, scale_of

PAPER_SIZE = 384
_PAPER_EPOCHS = 50
_PAPER_BATCH = 20
_PAPER_DECAYS = (10, 20, 30, 35, 40, 45)  # epochs after which the rate falls by 10%
_WARM_UP = 0.03
_SIDED_NAME = re.compile(r"(?<![a-z])(left|right)(?![a-z])|^[lr][_-]|[_-][lr]$", re.IGNORECASE)


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Settings with nothing left open. Those that share a name with a field of `Settings` are described there."""

    recipe: Literal["paper", "practical"]
    seed: int
    time: float | None  # exactly one of time and steps
    steps: int | None
    batch_size: int
    crop: int
    crop_shape: tuple[int, int]  # smaller than `crop` where no image is that tall or wide
    learning_rate: float
    link_rate: float = 1.0  # as in checkpoints that do not name it
    weight_decay: float
    clip: float
    slave_weight: float
    dice_weight: float
    flips: Literal["none", "horizontal", "all"]
    scale_jitter: float
    colour_jitter: float
    token_dropout: float = 0.1  # as in checkpoints that do not name it
    rare_share: float
    reuse: int
    freeze_norm: bool
    loss_stride: int  # the loss reads one pixel in this many, each way

    def views_made(self, step: int) -> int:
        """How many views each slot of the batch has had by `step`. Early on they come fast, for variety."""
        return 1 + min(step, int(math.sqrt(step) + step / self.reuse))

    def rate(self, progress: float) -> float:
        """The learning rate when `progress` (0..1) of the budget is spent."""
        if self.recipe == "paper":
            return self.learning_rate * 0.9 ** sum(progress * _PAPER_EPOCHS >= e for e in _PAPER_DECAYS)
        return self.learning_rate * min(0.1 + progress / _WARM_UP, 1.0) * (1 - progress)


def choose_budget(settings: Settings, paper: bool, images: int) -> Settings:
    """`settings` with a budget: the paper's 50 epochs, or for our recipe a second per image, in 2 to 15 minutes."""
    if settings.time or settings.steps or settings.epochs:
        return settings
    if paper:
        return dataclasses.replace(settings, epochs=_PAPER_EPOCHS)
    return dataclasses.replace(settings, time=60.0 * min(max(2, math.ceil(images / 60)), 15))


def plan_recipe(
    settings: Settings,
    model: SegmentationModel,
    preprocessing: Preprocessing,
    samples: Sequence[Sample],
    classes: ClassTable,
    found: Survey,
    *,
    on_cpu: bool,
    pass_seconds: float,
) -> Recipe:
    """`pass_seconds` is the time to predict one image or tile, which sizes a budget given in time."""
    paper = isinstance(model, PaperModel)
    passes = float(settings.time) / pass_seconds * distributed.world_size() if settings.time else math.inf
    sizes = [(s.height * scale_of(s, preprocessing), s.width * scale_of(s, preprocessing)) for s in samples]
    views = sum(max(1.0, height * width / preprocessing.size**2) for height, width in sizes)
    if paper:
        chosen = _paper(settings, passes, views, preprocessing.size)
    else:
        chosen = _practical(
            settings, passes, on_cpu, len(classes), found.thinnest * preprocessing.size / preprocessing.span
        )
    chosen["token_dropout"] = 0.0 if paper else _token_dropout(samples, classes)
    if any(_SIDED_NAME.search(name) for name in classes.names):
        chosen["flips"] = "none"  # a mirrored left lung is a right lung
    else:
        chosen["flips"] = "horizontal" if paper or found.upright else "all"
    chosen["batch_size"] = max(chosen["batch_size"], distributed.world_size())
    chosen |= {"seed": 0, "time": None, "steps": None}
    chosen |= {name: value for name, value in settings.given().items() if name in field_names(Recipe)}

    def side(longest: float) -> int:
        # Two positions at the coarsest stride, so that BatchNorm has something to work with in a batch of one.
        return max(2, math.ceil(min(chosen["crop"], round(longest)) / model.multiple)) * model.multiple

    height, width = (side(max(each)) for each in zip(*sizes, strict=True))
    if settings.epochs:
        crops = views if paper else sum(max(1.0, h * w / (height * width)) for h, w in sizes)
        chosen["steps"] = math.ceil(settings.epochs * crops / chosen["batch_size"])
    return Recipe(**chosen, crop_shape=(height, width))


def _token_dropout(samples: Sequence[Sample], classes: ClassTable) -> float:
    """The more images lack a class, the more the neck is tempted to learn its pictures instead of its look."""
    images = [count for count in class_images(samples, classes) if count]
    lacking = 1 - sum(images) / (len(images) * len(samples)) if images else 0.0
    return round(max(0.1, 0.7 * lacking), 2)


def _paper(settings: Settings, passes: float, views: float, size: int) -> dict[str, Any]:
    """SGD as in the paper and matconvnet-fcn. A short budget shrinks the batch, then the crop, to keep 200 steps."""
    affordable = passes / 3.5 / 200  # a training pass costs about 3.5 predictions
    batch = settings.batch_size or int(max(1, min(_PAPER_BATCH, views, affordable)))
    return {
        "recipe": "paper",
        "batch_size": batch,
        "crop": round(size * min(1.0, max(0.5, math.sqrt(affordable)))),
        "learning_rate": 1e-2 * math.sqrt(min(1, batch / 4)),
        "link_rate": 0.01,
        "weight_decay": 5e-4,
        "clip": 5.0,
        "slave_weight": 1.0,
        "dice_weight": 0.0,
        "scale_jitter": 0.1,
        "colour_jitter": 0.0,
        "rare_share": 0.0,
        "reuse": 1,
        "freeze_norm": batch < 4 and settings.pretrained is not False,
        "loss_stride": 1,
    }


def _practical(
    settings: Settings, passes: float, on_cpu: bool, num_classes: int, thinnest: float
) -> dict[str, Any]:
    """Many small crops, each with the tokens that the frozen Slave made from the whole view."""
    if not on_cpu:
        crop, batch = 320, 16
    elif passes < 400:
        crop, batch = 96, 6
    elif passes < 8000 or not settings.time:
        crop, batch = 128, 8
    else:
        crop, batch = 160, 12
    return {
        "recipe": "practical",
        "batch_size": batch,
        "crop": crop,
        "learning_rate": 5e-3,
        "weight_decay": 0.05,
        "clip": 5.0,
        "slave_weight": 0.4,
        "dice_weight": 1.0,
        "scale_jitter": 0.3,
        "colour_jitter": 0.25,
        "rare_share": 0.5,
        "reuse": 100 if on_cpu else 4,
        "freeze_norm": False,
        "loss_stride": 4 if num_classes > 32 else 1 if num_classes <= 4 and thinnest < 4 else 2,
    }
