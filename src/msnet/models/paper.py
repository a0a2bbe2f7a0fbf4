"""The seven models of arXiv:1707.05537: FCN-8s, alone or as a Master with a twin for its Slave."""

import copy
from collections.abc import Sequence
from typing import Any

from torch import Tensor, nn

from msnet.models.backbones import SCORED_STRIDES, load_backbone
from msnet.models.base import Context, Logits, SegmentationModel, read_all_bands
from msnet.models.links import LinkedNet, upsample, zero_conv
from msnet.models.specs import PaperSpec

_SCORER_RATES = {"16": 0.1, "8": 0.01}  # of the pool4 and pool3 scorers' weights, as in matconvnet-fcn


class FCN8s(nn.Module):
    """Scores the last maps at strides 32, 16 and 8 (in VGG: fc7, pool4, pool3) and sums them."""

    def __init__(self, net: LinkedNet, num_classes: int) -> None:
        super().__init__()
        self.net = net
        # A block's output, once pooled, has the stride of the next block's input.
        strides = [block.x.stride for block in net.blocks[1:]] + [SCORED_STRIDES[-1]]
        last_block = {stride: index for index, stride in enumerate(strides)}
        self.taps: dict[str, int] = {}
        self.scorers: Any = nn.ModuleDict()
        for stride in reversed(SCORED_STRIDES):
            index = self.taps[str(stride)] = last_block[stride]
            self.scorers[str(stride)] = zero_conv(net.blocks[index].y.channels, num_classes)

    def score(self, y: Sequence[Tensor]) -> Tensor:
        """Logits at stride 8, from every block's output."""
        total = None
        for stride, index in self.taps.items():
            scores = self.scorers[stride](self.net.blocks[index].after(y[index]))
            total = scores if total is None else upsample(total, like=scores) + scores
        assert total is not None
        return total


class PaperModel(SegmentationModel):
    spec: PaperSpec
    slave: FCN8s | None
    master: FCN8s
    multiple = 32
    neck = None

    def __init__(self, spec: PaperSpec, num_classes: int, *, pretrained: bool) -> None:
        super().__init__()
        backbone = load_backbone(spec.backbone, pretrained=pretrained)
        self.spec, self.mean, self.std = spec, backbone.mean, backbone.std
        blocks = backbone.blocks
        self.slave, self.context_shapes = None, []
        if spec.has_slave:
            self.slave = FCN8s(LinkedNet(copy.deepcopy(blocks)), num_classes)
            self.context_shapes = [block.y for block in blocks]
        read_all_bands(blocks[0], spec)
        offered = {index: block.y.channels for index, block in enumerate(blocks)}
        linked = LinkedNet(blocks, spec.forward_span, spec.backward_span, offered, spec.link)
        self.master = FCN8s(linked, num_classes)

    def look(self, images: Tensor) -> Context:
        if self.slave is None:
            return []
        return self.slave.net(self.rgb(self.pad(images)), {})

    def segment(self, images: Tensor, context: Context, *, slave: bool = True) -> Logits:
        slave_logits = None
        if self.slave is not None and (slave or self.spec.average_twins):
            slave_logits = self.slave.score(context)
        if self.spec.link_gradient == "stop":
            context = [features.detach() for features in context]
        logits = self.master.score(self.master.net(self.pad(images), dict(enumerate(context))))
        if self.spec.average_twins and slave_logits is not None and not self.training:
            logits = (logits + slave_logits) / 2
        return Logits(logits, slave_logits)

    def class_layers(self) -> list[nn.Conv2d]:
        layers = []
        for net in filter(None, (self.master, self.slave)):
            layers.extend(net.scorers.values())
        return layers

    def rate_factors(self) -> dict[nn.Parameter, float]:
        factors = {}
        for net in filter(None, (self.master, self.slave)):
            for stride, factor in _SCORER_RATES.items():
                factors[net.scorers[stride].weight] = factor
        return factors
