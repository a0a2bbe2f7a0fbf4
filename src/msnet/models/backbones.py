"""Cutting a timm CNN into the blocks that links attach to.

timm's `features_only` is not enough, since a backward link adds to a block's input.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import timm
import torch
from timm.models.resnet import BasicBlock, downsample_conv
from timm.models.vgg import VGG
from torch import nn

from msnet.errors import SettingsError
from msnet.models.links import Block, Shape
from msnet.models.specs import PracticalSpec
from msnet.models.weights import load_pretrained, pretrained_name, require_timm_model

SCORED_STRIDES = (8, 16, 32)


@dataclass(frozen=True)
class Backbone:
    blocks: list[Block]
    mean: tuple[float, ...]
    std: tuple[float, ...]


def load_backbone(name: str, *, pretrained: bool) -> Backbone:
    """The blocks of timm's `name`, ending at 1/32 of the image's size. Refuses before it downloads."""
    require_timm_model(name, "resnet18")
    net: Any = timm.create_model(name)
    blocks = _vgg_blocks(net) if isinstance(net, VGG) else _staged_blocks(net, name)
    if pretrained:
        load_pretrained(net, pretrained_name(net))
    return Backbone(blocks, tuple(net.pretrained_cfg["mean"]), tuple(net.pretrained_cfg["std"]))


def shallow_blocks(spec: PracticalSpec, *, pretrained: bool) -> list[Block]:
    """The practical family's Master: three blocks, whose outputs are at strides 2, 4 and 8."""
    if not spec.master:
        return _resnet_blocks(spec, pretrained=pretrained)
    blocks = load_backbone(spec.master, pretrained=pretrained).blocks[:3]
    if [block.y.stride for block in blocks] != [2, 4, 8]:
        raise SettingsError(
            f"{spec.master} cannot be the Master, whose stages begin at strides 2, 4 and 8. "
            "Use a CNN such as resnet34 or mobilenetv3_large_100."
        )
    return blocks


def _resnet_blocks(spec: PracticalSpec, *, pretrained: bool) -> list[Block]:
    """A ResNet's stem and first two stages, in the spec's sizes and under timm's names."""
    narrow, wide = spec.master_widths
    net = nn.Module()
    net.conv1 = nn.Conv2d(3, narrow, 7, 2, 3, bias=False)
    net.bn1 = nn.BatchNorm2d(narrow)
    net.layer1 = nn.Sequential()
    for _ in range(spec.master_depths[0]):
        net.layer1.append(BasicBlock(narrow, narrow))
    net.layer2 = nn.Sequential(BasicBlock(narrow, wide, 2, downsample_conv(narrow, wide, 1, 2)))
    for _ in range(1, spec.master_depths[1]):
        net.layer2.append(BasicBlock(wide, wide))
    if pretrained:
        load_pretrained(net, spec.master_weights)
    stem = nn.Sequential(net.conv1, net.bn1, nn.ReLU(inplace=True))
    return [
        Block(stem, Shape(3, 1), Shape(narrow, 2), nn.MaxPool2d(3, 2, 1)),
        Block(net.layer1, Shape(narrow, 4), Shape(narrow, 4)),
        Block(net.layer2, Shape(narrow, 4), Shape(wide, 8)),
    ]


def _vgg_blocks(net: Any) -> list[Block]:
    """The paper's seven: five groups of convolutions, fc6 and fc7."""
    blocks: list[Block] = []
    layers: list[nn.Module] = []
    x = Shape(3, 1)
    for layer in net.features:
        if isinstance(layer, nn.MaxPool2d):
            channels = [conv.out_channels for conv in layers if isinstance(conv, nn.Conv2d)][-1]
            blocks.append(Block(nn.Sequential(*layers), x, Shape(channels, x.stride), layer))
            layers, x = [], Shape(channels, x.stride * 2)
        else:
            layers.append(layer)
    net.pre_logits.fc1.padding = (3, 3)  # in place of FCN's 100-pixel border round the image
    for fc in (net.pre_logits.fc1, net.pre_logits.fc2):
        y = Shape(fc.out_channels, x.stride)
        blocks.append(Block(nn.Sequential(fc, nn.ReLU(inplace=True)), x, y, nn.Dropout(0.5)))
        x = y
    return blocks


def _staged_blocks(net: Any, name: str) -> list[Block]:
    """One block per feature level that timm lists. The cut is proved by running it beside the whole net."""
    try:
        levels = {info["module"]: Shape(info["num_chs"], info["reduction"]) for info in net.feature_info}
        blocks: list[Block] = []
        layers: list[nn.Module] = []
        x = Shape(3, 1)
        for path, layer in _layers(net, list(levels)):
            layers.append(layer)
            if path in levels:
                blocks.append(Block(nn.Sequential(*layers), x, levels[path]))
                layers, x = [], levels[path]
        strides = {block.y.stride for block in blocks}
        fits = x.stride == 32 and strides >= set(SCORED_STRIDES) and _same_features(net, blocks, list(levels))
    except Exception:  # whatever a model of another kind raises when it is run in pieces
        fits = False
    if not fits:
        raise SettingsError(
            f"The backbone {name} cannot be split into a chain of blocks at strides 8, 16 and 32. "
            "Use a staged CNN, such as resnet18, convnext_tiny or mobilenetv3_large_100."
        )
    return blocks


def _layers(module: nn.Module, cuts: list[str], prefix: str = "") -> Iterator[tuple[str, nn.Module]]:
    """Children in order, opening those that have a cut inside."""
    for name, child in module.named_children():
        if any(cut.startswith(f"{prefix}{name}.") for cut in cuts):
            yield from _layers(child, cuts, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}", child


@torch.no_grad()
def _same_features(net: Any, blocks: list[Block], cuts: list[str]) -> bool:
    if next(net.parameters()).is_meta:  # it is only being counted
        return True
    expected: list[torch.Tensor] = []
    hooks = [
        net.get_submodule(cut).register_forward_hook(lambda _, __, out: expected.append(out.clone()))
        for cut in cuts
    ]
    x = torch.randn(1, 3, 64, 96, generator=torch.Generator().manual_seed(0))
    net.eval().forward_features(x)
    for hook in hooks:
        hook.remove()
    for block, features in zip(blocks, expected, strict=True):
        x = block.body(x)
        shape = (1, block.y.channels, 64 // block.y.stride, 96 // block.y.stride)
        if x.shape != shape or not torch.allclose(x, features, atol=1e-6):
            return False
    net.train()
    return True
