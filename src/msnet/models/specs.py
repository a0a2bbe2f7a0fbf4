"""The model table. A spec is the whole architecture as plain data, and a run folder stores it.

A field added here needs a default that rebuilds the models saved before it existed.
"""

import dataclasses
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, NamedTuple

from pydantic import NonNegativeInt, PositiveInt

from msnet.errors import SettingsError
from msnet.models.links import PAPER_LINK, link_design
from msnet.schema import parse


class Control(NamedTuple):
    """A variant without backward links, which tells what they are worth from what the pair is."""

    title: str
    changes: dict[str, Any] | None  # to the spec; None scores the trained pair's own Slave
    equal_time: bool = False  # train it for as long as the pair took


@dataclass(frozen=True, kw_only=True)
class _Common:
    recipe: ClassVar[str]  # the way of training that suits the family
    controls: ClassVar[tuple[Control, ...]]

    forward_span: NonNegativeInt = 0  # the paper's N
    backward_span: NonNegativeInt = 0  # the paper's P
    link: str = PAPER_LINK  # the design of U
    link_gradient: Literal["stop", "flow"] = "stop"  # whether the Master's loss trains the Slave
    bands: PositiveInt = 3  # channels that the Master reads
    rgb_bands: tuple[int, int, int] = (0, 1, 2)  # which of them are red, green and blue, for the Slave


@dataclass(frozen=True, kw_only=True)
class PaperSpec(_Common):
    """FCN-8s on a timm CNN, with a twin as its Slave wherever there are backward links."""

    recipe = "paper"
    controls = (
        Control("single net, equal time", {}, equal_time=True),
        Control("links cut, twins averaged", {"average_twins": True}),
        Control("Slave alone", None),
    )

    family: Literal["paper"] = "paper"
    backbone: str = "vgg16.tv_in1k"
    average_twins: bool = False  # a control: predict with the mean of both twins' scores

    @property
    def has_slave(self) -> bool:
        return self.backward_span > 0 or self.average_twins

    def describe(self) -> str:
        twin = ", with a twin as its Slave" if self.has_slave else ""
        return f"FCN-8s on {self.backbone}{twin}"


@dataclass(frozen=True, kw_only=True)
class PracticalSpec(_Common):
    """A vision transformer with a trained neck as the Slave, and the first stages of a CNN as the Master."""

    recipe = "practical"
    controls = (Control("links cut", {}), Control("Slave alone", {"slave_only": True}))

    family: Literal["practical"] = "practical"
    backward_span: NonNegativeInt = 3
    link_gradient: Literal["stop", "flow"] = "flow"
    slave: str | None = None  # a timm vision transformer, in place of a DINOv2 of the next five fields
    slave_weights: str = "vit_small_patch14_dinov2.lvd142m"
    slave_width: PositiveInt = 384
    slave_heads: PositiveInt = 6
    slave_patch: PositiveInt = 14
    slave_grid: PositiveInt = 37  # side of the pretrained position table
    # The layers that the neck reads; later ones are not built. With none: the last, and the one at 3/4.
    slave_layers: tuple[PositiveInt, ...] = (9, 12)
    token: Literal[16, 32] = 16  # pixels of the image per token
    neck_width: PositiveInt = 192
    master: str | None = None  # a timm CNN, in place of a ResNet of the next three fields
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

    def describe(self) -> str:
        slave = f"{self.slave or self.slave_weights} at {self.token} pixels a token"
        if self.slave_only:
            return f"{slave}, with no Master"
        return f"{slave}, and {self.master or self.master_weights} as the Master"


Spec = PaperSpec | PracticalSpec

DEFAULT_MODEL = "msnet-small"

MODELS: dict[str, Spec] = {
    "msnet-tiny": PracticalSpec(
        token=32, master="mobilenetv3_large_100.ra_in1k", neck_width=96, fusion_width=48
    ),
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
PAPER_MODELS = tuple(name for name, spec in MODELS.items() if isinstance(spec, PaperSpec))
_FAMILIES: dict[str, Any] = {"paper": PaperSpec, "practical": PracticalSpec}
_FINE_WIDTH = 32


def parse_spec(stored: dict[str, Any], source: str) -> Spec:
    """The reverse of `dataclasses.asdict`."""
    spec: Spec = parse(_FAMILIES[stored["family"]], stored, source)
    if not all(0 <= band < spec.bands for band in spec.rgb_bands):
        raise SettingsError(f"rgb_bands {spec.rgb_bands} names a band beyond the {spec.bands} given.")
    if not isinstance(spec, PracticalSpec) or spec.slave:
        return spec
    if spec.slave_width % spec.slave_heads or not spec.slave_layers:
        raise SettingsError(
            "The Slave needs slave_heads that divide slave_width, and at least one of slave_layers."
        )
    return spec


def for_thin_classes(spec: Spec) -> Spec:
    """`spec` with a last stage at full resolution, where its family has one."""
    if isinstance(spec, PracticalSpec):
        return dataclasses.replace(spec, fine_width=_FINE_WIDTH)
    return spec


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
    if "slave" in changes and isinstance(spec, PaperSpec):
        raise SettingsError(
            "The Slave of the paper's models is the Master's twin, which --backbone sets. Leave --slave out, "
            "or use --model msnet-small."
        )
    if "slave" in changes:
        changes.setdefault("slave_layers", ())
    if changes.get("family", spec.family) != spec.family:
        raise SettingsError("A model's family cannot be changed. Choose another --model.")
    changed = parse_spec(dataclasses.asdict(spec) | changes, "the architecture")
    link_design(changed.link)
    return changed
