"""The practical family's Master: the stem and first two stages of a ResNet, as three blocks."""

import re

from safetensors.torch import load_file
from torch import Tensor, nn

from msnet.models.base import read_all_bands
from msnet.models.links import Block, Shape
from msnet.models.specs import PracticalSpec
from msnet.models.weights import reading_weights


def conv_norm(inputs: int, outputs: int, kernel: int, stride: int = 1, *, relu: bool = True) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), *([nn.ReLU(inplace=True)] if relu else []))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        self.first = conv_norm(inputs, outputs, 3, stride)
        self.second = conv_norm(outputs, outputs, 3, relu=False)
        same = inputs == outputs and stride == 1
        self.downsample = nn.Identity() if same else conv_norm(inputs, outputs, 1, stride, relu=False)

    def forward(self, x: Tensor) -> Tensor:
        return (self.second(self.first(x)) + self.downsample(x)).relu_()


def resnet_blocks(spec: PracticalSpec, *, pretrained: bool) -> list[Block]:
    """Blocks whose outputs are at strides 2, 4 and 8."""
    (narrow, wide), (depth1, depth2) = spec.master_widths, spec.master_depths
    parts = nn.ModuleDict(
        {
            "stem": conv_norm(3, narrow, 7, 2),
            "layer1": nn.Sequential(*(Residual(narrow, narrow) for _ in range(depth1))),
            "layer2": nn.Sequential(
                Residual(narrow, wide, 2), *(Residual(wide, wide) for _ in range(1, depth2))
            ),
        }
    )
    if pretrained:
        with reading_weights(spec.master_weights) as path:
            weights = load_file(path)
            parts.load_state_dict({key: weights[_timm_name(key)] for key in parts.state_dict()})
    read_all_bands(parts["stem"], spec)
    return [
        Block(parts["stem"], Shape(spec.bands, 1), Shape(narrow, 2), nn.MaxPool2d(3, 2, 1)),
        Block(parts["layer1"], Shape(narrow, 4), Shape(narrow, 4)),
        Block(parts["layer2"], Shape(narrow, 4), Shape(wide, 8)),
    ]


def _timm_name(key: str) -> str:
    def rename(match: re.Match[str]) -> str:
        return ("conv" if match[2] == "0" else "bn") + ("2" if match[1] == "second" else "1")

    return re.sub(r"(stem|first|second)\.([01])", rename, key)
