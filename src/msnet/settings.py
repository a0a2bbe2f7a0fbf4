"""Every training setting. Each is a flag, a key of the TOML file, and a keyword of `msnet.train`."""

import ast
import contextlib
import dataclasses
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveInt

from msnet.errors import SettingsError

_UNITS = {"h": 3600, "m": 60, "s": 1}
_DEEPEST = 8
_DURATION_PART = r"(\d+(?:\.\d*)?|\.\d+)\s*(h(?:ours?|rs?)?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)\s*"


def parse_duration(value: str | float) -> float:
    """Seconds in "90s", "5m" or "1h30m". A bare number is seconds."""
    text = str(value).strip().lower()
    text += "s" if re.fullmatch(r"[\d.]+", text) else ""
    total = sum(float(number) * _UNITS[unit[0]] for number, unit in re.findall(_DURATION_PART, text))
    if total <= 0 or not re.fullmatch(f"(?:{_DURATION_PART})+", text):
        raise SettingsError(f"{value!r} is not a length of time. Write it like 90s, 5m or 1h30m.")
    return total


def format_duration(seconds: float) -> str:
    minutes, seconds = divmod(max(0, round(seconds)), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{seconds:02}s" if minutes else f"{seconds}s"


def require_shallow(value: Any, source: str, depth: int = 0) -> None:
    """Refuse tables and lists that lie deeper than any setting does, before anything walks them."""
    if depth > _DEEPEST:
        raise SettingsError(f"The settings in {source} are nested too deeply. No setting needs that.")
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for member in value:
            require_shallow(member, source, depth + 1)


def _typed_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """Flags arrive as text: "32" is a number, and "9,12" a pair."""
    typed = {}
    for key, value in fields.items():
        if isinstance(value, str):
            with contextlib.suppress(ValueError, SyntaxError, RecursionError, MemoryError):
                value = ast.literal_eval(value)
        typed[key.replace("-", "_")] = value
    require_shallow(typed, "the architecture")
    return typed


Duration = Annotated[str | float, BeforeValidator(parse_duration)]
Share = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]

BUDGETS = ("time", "steps", "epochs")
# These change how a run uses the machine and not what it learns, so a resumed run may differ in them.
MACHINE = ("device", "precision", "workers", "micro_batch", "checkpoint_every")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """What the user asked for. Whatever is None is chosen from the model, the data and the device."""

    model: str | None = None
    """One of `msnet models`. The default is msnet-small, or msnet-base where a GPU has the time."""
    backbone: str | None = None
    """A timm CNN for the paper's models, in place of VGG-16."""
    slave: str | None = None
    """A timm vision transformer for our models, in place of DINOv2."""
    forward_span: NonNegativeInt | None = None
    """The paper's N: how many blocks' inputs link forward to each block's output."""
    backward_span: NonNegativeInt | None = None
    """The paper's P: how many of the Slave's blocks link back to each block's input."""
    link: str | None = None
    """The design of the backward links: the paper's sum, or a BackwardLink of your own."""
    link_gradient: Literal["stop", "flow"] | None = None
    """Whether the Master's loss stops at the backward links, or flows on into the Slave."""
    architecture: Annotated[dict[str, Any], AfterValidator(_typed_fields)] | None = None
    """Other fields of the model's spec, such as --architecture.neck_width 256."""
    pretrained: bool | None = None
    """Start from pretrained backbones (the default)."""
    rgb_bands: tuple[PositiveInt, PositiveInt, PositiveInt] | None = None
    """The bands, from 1, that are red, green and blue. The Slave reads these; the Master reads all."""

    time: Duration | None = None
    """Budget in time, such as 90s, 5m or 2h, from the first image read to the saved model."""
    steps: PositiveInt | None = None
    """Budget in optimiser steps."""
    epochs: Positive | None = None
    """Budget in passes over the training images."""
    seed: Annotated[int, Field(ge=0, lt=2**63)] | None = None
    """Seed of the starting weights, the held-out images and the crops. The default is 0."""
    val_share: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Share of images to hold out where there is no validation split. The default is 0.15."""
    strokes: bool | None = None
    """Take the labels for strokes, and fill in the pixels between them. By default the labels decide."""

    scaling: Literal["fit", "tile"] | None = None
    """Fit each image to --size (photographs), or keep one --scale and tile (mosaics, fine defects)."""
    size: Annotated[int, Field(ge=32, le=4096)] | None = None
    """Long side of a fitted image, or side of a tile, in the pixels that the model sees."""
    scale: Annotated[float, Field(ge=0.01, le=16)] | None = None
    """Factor by which tiled images are resized. Implies --scaling tile."""
    crop: Annotated[int, Field(ge=32, le=4096)] | None = None
    """Side of a training crop."""
    neck_crop: Annotated[int, Field(ge=0, le=4096)] | None = None
    """Side of the part around each crop that the neck learns from, under --reuse. 0 is the crop alone."""
    batch_size: PositiveInt | None = None
    """Crops per step, over all processes."""
    learning_rate: Positive | None = None
    """The highest rate of the schedule."""
    link_rate: Weight | None = None
    """The links' learning rate, as a multiple of the rest's."""
    slave_rate: Weight | None = None
    """The Slave's learning rate, as a multiple of the rest's; 0 keeps it frozen."""
    weight_decay: Weight | None = None
    """Decay of weights; biases and norms have none."""
    clip: Weight | None = None
    """Largest norm of a step's gradient; 0 for no limit."""
    slave_weight: Weight | None = None
    """Weight of the Slave's own loss."""
    dice_weight: Weight | None = None
    """Weight of the Dice loss beside cross entropy."""
    flips: Literal["none", "horizontal", "all"] | None = None
    """Mirror images not at all, left to right, or in all eight ways."""
    scale_jitter: Share | None = None
    """Largest random change of scale, as a share."""
    colour_jitter: Share | None = None
    """Largest random change of brightness, contrast and saturation, as a share."""
    token_dropout: Annotated[float, Field(ge=0, le=0.9)] | None = None
    """Share of the Slave's channels that are hidden from each crop."""
    rare_share: Share | None = None
    """Share of crops that are placed on a class, favouring rare ones."""
    reuse: PositiveInt | None = None
    """Crops drawn from each pass of a frozen Slave, late in training. 1 makes a new pass for every crop."""
    freeze_norm: bool | None = None
    """Keep BatchNorm's statistics as they were at the start."""

    device: str | None = None
    """cpu, mps, cuda or cuda:N. The default is the best one here."""
    precision: Literal["auto", "fp32", "bf16"] | None = None
    """The default is bf16 where the hardware has it."""
    workers: NonNegativeInt | None = None
    """Threads that load images."""
    micro_batch: PositiveInt | None = None
    """Crops per forward pass; a larger batch is accumulated."""
    checkpoint_every: Duration | None = None
    """Time between checkpoints. The default is 2m."""

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in dataclasses.asdict(self).items() if value is not None}


def read_settings_file(path: Path) -> dict[str, Any]:
    """The keys of a TOML file, spelt as flags or as keywords. Paths in it start from its own folder."""
    try:
        values = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except RecursionError:
        raise SettingsError(f"The settings in {path} are nested too deeply. No setting needs that.") from None
    except (OSError, ValueError) as error:
        raise SettingsError(
            f'Cannot read the settings in {path}: {error}. It must be UTF-8 TOML, with lines like time = "5m".'
        ) from None
    require_shallow(values, str(path))
    values = {key.lower().replace("-", "_"): value for key, value in values.items()}
    for key in ("val", "init", "classes"):
        if isinstance(values.get(key), str) and (path.parent / values[key]).exists():
            values[key] = str(path.parent / values[key])
    return values


def overlay(base: Mapping[str, Any], top: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with what `top` says. A budget in `top` replaces any kind of budget in `base`."""
    top = {key: value for key, value in top.items() if value is not None and value != ()}
    if top.keys() & BUDGETS:
        base = {key: value for key, value in base.items() if key not in BUDGETS}
    if isinstance(base.get("architecture"), dict) and "architecture" in top:
        top["architecture"] = base["architecture"] | top["architecture"]
    return {**base, **top}
