"""The practical family, which is ours and not the paper's.

A foundation model knows what things are, but sees in patches. A trained neck turns its tokens into the
Slave's scores, and feeds the Master's low layers through the paper's backward links. The Master, a shallow
CNN at full resolution, adds a correction that starts at zero. (A Master that replaces the Slave's scores,
in place of correcting them, does worse than the Slave alone.)
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from msnet.models.backbones import shallow_blocks
from msnet.models.base import Context, Logits, SegmentationModel, read_all_bands
from msnet.models.links import LinkedNet, Shape, upsample, zero_conv
from msnet.models.specs import PracticalSpec
from msnet.models.transformer import IMAGENET_MEAN, IMAGENET_STD, SlaveTransformer

# In Equation 5 the neck is the Slave's one output, a block above the Master's three. So a backward span
# of 3 reaches both stages, and 4 the image itself.
_NECK = 3
# The correction starts at zero, and must soon outweigh the Slave's scores to draw a line that the Slave blurs.
CORRECTION_RATE = 8.0


class Corrector(nn.Module):
    """The Master: linked blocks, top-down fusion, and a correction to the Slave's logits."""

    def __init__(self, spec: PracticalSpec, num_classes: int, *, pretrained: bool) -> None:
        super().__init__()
        half, quarter, eighth = blocks = shallow_blocks(spec, pretrained=pretrained)
        read_all_bands(half, spec)
        offered = {_NECK: spec.neck_width}
        self.net = LinkedNet(blocks, spec.forward_span, spec.backward_span, offered, spec.link)
        width = spec.fusion_width
        self.laterals = nn.ModuleList()
        for channels in (spec.neck_width, eighth.y.channels, quarter.y.channels):
            self.laterals.append(_conv_norm(channels, width, 1, relu=False))
        self.fusions = nn.ModuleList([_conv_norm(width, width, 3), _conv_norm(width, width, 3)])
        self.correction = zero_conv(width, num_classes)
        self.fine: Any = None
        if spec.fine_width:
            # It works at half size, and writes each position's 2x2 pixels as channels.
            self.fine = nn.ModuleDict()
            self.fine["above"] = nn.Conv2d(width, spec.fine_width, 1)
            self.fine["lateral"] = nn.Conv2d(half.y.channels, spec.fine_width, 1)
            self.fine["fusion"] = _conv_norm(spec.fine_width, spec.fine_width, 3)
            self.fine["correction"] = zero_conv(spec.fine_width, 4 * num_classes)

    def forward(self, images: Tensor, neck: Tensor, slave_logits: Tensor) -> Tensor:
        half, quarter, eighth = self.net(images, {_NECK: neck})
        fused = self.laterals[0](neck)
        for index, features in enumerate((eighth, quarter)):
            fused = self.fusions[index](upsample(fused, like=features) + self.laterals[index + 1](features))
        logits = upsample(slave_logits, like=fused) + self.correction(fused)
        if self.fine is None:
            return logits
        fused = upsample(self.fine["above"](fused), like=half) + self.fine["lateral"](half)
        correction = self.fine["correction"](self.fine["fusion"](fused))
        return upsample(logits, like=images) + F.pixel_shuffle(correction, 2)

    def corrections(self) -> list[nn.Conv2d]:
        if self.fine is None:
            return [self.correction]
        return [self.correction, self.fine["correction"]]


class PracticalModel(SegmentationModel):
    spec: PracticalSpec
    slave: SlaveTransformer
    neck: nn.Module
    master: Corrector | None
    mean, std = IMAGENET_MEAN, IMAGENET_STD

    def __init__(self, spec: PracticalSpec, num_classes: int, *, pretrained: bool) -> None:
        super().__init__()
        self.spec, self.multiple = spec, spec.token
        self.slave = SlaveTransformer(spec, pretrained=pretrained).requires_grad_(False)
        self.context_shapes = [Shape(self.slave.channels, spec.token)]
        width = spec.neck_width
        self.neck = nn.Sequential(_conv_norm(self.slave.channels, width, 1), _conv_norm(width, width, 3))
        self.scorer = nn.Conv2d(width, num_classes, 1)
        self.master = None if spec.slave_only else Corrector(spec, num_classes, pretrained=pretrained)

    def look(self, images: Tensor) -> Context:
        return [self.slave(self.rgb(self.pad(images)))]

    def segment(self, images: Tensor, context: Context, *, slave: bool = True) -> Logits:
        (tokens,) = context
        neck = self.neck(tokens)
        slave_logits = self.scorer(neck)
        if self.master is None:
            return Logits(slave_logits, None)
        return Logits(self._corrected(self.pad(images), neck, slave_logits), slave_logits)

    def segment_parts(self, images: Tensor, context: Context, corners: Tensor) -> Logits:
        (tokens,) = context
        neck = self.neck(tokens)
        slave_logits = self.scorer(neck)
        shape = images.shape[2] // self.multiple, images.shape[3] // self.multiple
        corrected = self._corrected(
            images, _parts(neck, corners, shape), _parts(slave_logits, corners, shape)
        )
        return Logits(corrected, slave_logits)

    def _corrected(self, images: Tensor, neck: Tensor, slave_logits: Tensor) -> Tensor:
        if self.master is None:
            return slave_logits
        if self.spec.link_gradient == "stop":
            neck, slave_logits = neck.detach(), slave_logits.detach()
        logits: Tensor = self.master(images, neck, slave_logits)
        return logits

    def class_layers(self) -> list[nn.Conv2d]:
        if self.master is None:
            return [self.scorer]
        return [self.scorer, *self.master.corrections()]

    def rate_factors(self) -> dict[nn.Parameter, float]:
        factors = self.slave.rate_factors()
        for correction in self.class_layers()[1:]:
            factors.update(dict.fromkeys(correction.parameters(), CORRECTION_RATE))
        return factors


def _parts(maps: Tensor, corners: Tensor, shape: tuple[int, int]) -> Tensor:
    """A part of each of `maps`, cut without reading `corners` back from the device."""
    rows = corners[:, 0, None] + torch.arange(shape[0], device=maps.device)
    columns = corners[:, 1, None] + torch.arange(shape[1], device=maps.device)
    slots = torch.arange(len(maps), device=maps.device)
    parts = maps.permute(0, 2, 3, 1)[slots[:, None, None], rows[:, :, None], columns[:, None]]
    return parts.permute(0, 3, 1, 2)


def _conv_norm(inputs: int, outputs: int, kernel: int, *, relu: bool = True) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    layers = nn.Sequential(conv, nn.BatchNorm2d(outputs))
    if relu:
        layers.append(nn.ReLU(inplace=True))
    return layers
