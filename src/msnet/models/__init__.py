"""The paper's seven models and the practical family, behind one interface."""

from typing import Any

from msnet.errors import SettingsError
from msnet.models.base import Context, Logits, SegmentationModel, first_convolution
from msnet.models.kernels import use_cpu_kernels, use_cuda_kernels
from msnet.models.links import PAPER_LINK, BackwardLink, LinkedNet, link_design, upsample, zero_conv
from msnet.models.paper import PaperModel
from msnet.models.practical import PracticalModel
from msnet.models.specs import (
    DEFAULT_MODEL,
    MODELS,
    PAPER_MODELS,
    PaperSpec,
    Spec,
    change_spec,
    find_spec,
    for_thin_classes,
    parse_spec,
)

__all__ = [
    "DEFAULT_MODEL",
    "MODELS",
    "PAPER_LINK",
    "PAPER_MODELS",
    "BackwardLink",
    "Context",
    "LinkedNet",
    "Logits",
    "PaperSpec",
    "SegmentationModel",
    "Spec",
    "build_model",
    "change_spec",
    "create_model",
    "find_spec",
    "first_convolution",
    "for_thin_classes",
    "link_design",
    "parse_spec",
    "upsample",
    "use_cpu_kernels",
    "use_cuda_kernels",
    "zero_conv",
]


def create_model(
    name: str = DEFAULT_MODEL, num_classes: int = 21, pretrained: bool = True, **changes: Any
) -> SegmentationModel:
    """A model from the table, in eval mode: standardised (B, 3, H, W) -> logits (B, num_classes, H, W).

    `pretrained` loads the backbones' weights; the class scores are untrained either way. `changes` are
    fields of the model's spec, such as `backbone="resnet18"` or `backward_span=2`.
    """
    return build_model(find_spec(name, **changes), num_classes, pretrained=pretrained)


def build_model(spec: Spec, num_classes: int, *, pretrained: bool = False) -> SegmentationModel:
    if num_classes < 1:
        raise SettingsError(f"A model needs at least one class, not {num_classes}.")
    if isinstance(spec, PaperSpec):
        return PaperModel(spec, num_classes, pretrained=pretrained).eval()
    return PracticalModel(spec, num_classes, pretrained=pretrained).eval()
