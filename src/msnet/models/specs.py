"""The model table. A spec is the whole architecture as plain data, and a run folder stores it.

A field added here needs a default that rebuilds the models saved before it existed.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import NonNegativeInt, PositiveInt

from msnet.errors import SettingsError
from msnet.models.links import PAPER_LINK, link_design
from msnet.schema import parse


@dataclass(frozen=True, kw_only=True)
class _Common:
    forward_span: NonNegativeInt = 0  # the paper's N
    backward_span: NonNegativeInt = 0  # the paper's P
    link: str = PAPER_LINK  # the design of U
    link_gradient: Literal["stop", "flow"] = "stop"  # whether the Master's loss trains the Slave
    bands: PositiveInt = 3  # channels that the Master reads
    rgb_bands: tuple[int, int, int] = (0, 1, 2)  # which of them are red, green and blue, for the Slave


@dataclass(frozen=True, kw_only=True)
class PaperSpec(_Common):
    """FCN-8s on a timm CNN, with a twin as its Slave wherever there are backward links."""

    family: Literal["paper"] = "paper"
    backbone: str = "vgg16.tv_in1k"
    average_twins: bool = False  # a control: predict with the mean of both twins' scores

    @property
    def has_slave(self) -> bool:
        return self.backward_span > 0 or self.average_twins


@dataclass(frozen=True, kw_only=True)
class PracticalSpec(_Common):
    """A frozen vision transformer with a trained neck as the Slave, and a shallow ResNet as the Master."""

    family: Literal["practical"] = "practical"
    backward_span: NonNegativeInt = 3
    link_gradient: Literal["stop", "flow"] = "flow"
    slave_weights: str = "vit_small_patch14_dinov2.lvd142m"
    slave_width: PositiveInt = 384
    slave_heads: PositiveInt = 6
    slave_layers: tuple[PositiveInt, ...] = (9, 12)  # blocks that the neck reads; later ones are not built
    slave_patch: PositiveInt = 14
    slave_grid: PositiveInt = 37  # side of the pretrained position table
    token: Literal[16, 32] = 16  # pixels of the image per token
    neck_width: PositiveInt = 192
    master_weights: str = "resnet18.a1_in1k"
    master_widths: tuple[PositiveInt, PositiveInt] = (64, 128)
    master_depths: tuple[NonNegativeInt, NonNegativeInt] = (2, 2)
    fusion_width: PositiveInt = 64
    fine_width: NonNegativeInt = 0  # above 0, a last stage corrects at full resolution, not at a quarter
    slave_only: bool = False  # a control: no Master

    @property
    def has_slave(self) -> bool:
        """Whether a Slave stands beside the net that predicts."""
        return not self.slave_only


Spec = PaperSpec | PracticalSpec

DEFAULT_MODEL = "msnet-small"

MODELS: dict[str, Spec] = {
    "msnet-tiny": PracticalSpec(token=32),
    "msnet-small": PracticalSpec(),
    "msnet-base": PracticalSpec(
        slave_weights="vit_base_patch14_dinov2.lvd142m",
        slave_width=768,
        slave_heads=12,
        neck_width=256,
        fusion_width=96,
    ),
    "msnet-large": PracticalSpec(
        slave_weights="vit_large_patch14_dinov2.lvd142m",
        slave_width=1024,
        slave_heads=16,
        slave_layers=(18, 24),
        neck_width=384,
        fusion_width=128,
    ),
    "fcn8s": PaperSpec(),
    "fcn8s-f1": PaperSpec(forward_span=1),
    "fcn8s-f2": PaperSpec(forward_span=3),
    "msnet-b1": PaperSpec(backward_span=1),
    "msnet-b2": PaperSpec(backward_span=3),
    "msnet-fb1": PaperSpec(forward_span=1, backward_span=1),
    "msnet-fb2": PaperSpec(forward_span=3, backward_span=3),
}


def find_spec(name: str, **changes: Any) -> Spec:
    """The table's row `name`, with any of its fields changed. A change to None is no change."""
    if name.lower() not in MODELS:
        raise SettingsError(f"There is no model {name!r}. Choose one of: {', '.join(MODELS)}.")
    return change_spec(MODELS[name.lower()], **changes)


def change_spec(spec: Spec, **changes: Any) -> Spec:
    changes = {key: value for key, value in changes.items() if value is not None}
    if "backbone" in changes and isinstance(spec, PracticalSpec):
        raise SettingsError(
            "--backbone applies to the paper's models. Add one, such as --model msnet-fb2, "
            "or leave --backbone out."
        )
    changed: Spec = parse(type(spec), dataclasses.asdict(spec) | changes, "the architecture")
    link_design(changed.link)
    if not all(0 <= band < changed.bands for band in changed.rgb_bands):
        raise SettingsError(f"rgb_bands {changed.rgb_bands} names a band beyond the {changed.bands} given.")
    if isinstance(changed, PracticalSpec) and (
        changed.slave_width % changed.slave_heads or not changed.slave_layers
    ):
        raise SettingsError(
            "The Slave needs slave_heads that divide slave_width, and at least one of slave_layers."
        )
    return changed
