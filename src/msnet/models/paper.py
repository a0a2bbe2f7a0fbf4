"""The seven models of arXiv:1707.05537: FCN-8s, alone or as a Master with a twin for its Slave."""

import copy
from collections.abc import Mapping

from torch import Tensor, nn

from msnet.models.backbones import SCORED_STRIDES, load_backbone
from msnet.models.base import Scores, SegmentationModel, read_all_bands
from msnet.models.links import LinkedNet, Shape, upsample, zero_conv
from msnet.models.specs import PaperSpec


class FCN8s(nn.Module):
    """Scores the last maps at strides 32, 16 and 8 (in VGG: fc7, pool4, pool3) and sums them."""

    def __init__(self, net: LinkedNet, num_classes: int) -> None:
        super().__init__()
        self.net = net
        strides = [block.x.stride for block in net.blocks] + [SCORED_STRIDES[-1]]
        last = {stride: index for index, stride in enumerate(strides)}
        self.taps = {str(stride): last[stride] for stride in reversed(SCORED_STRIDES)}
        self.scorers = nn.ModuleDict(
            {
                stride: zero_conv(net.blocks[tap - 1].y.channels, num_classes)
                for stride, tap in self.taps.items()
            }
        )

    def score(self, x: list[Tensor]) -> Tensor:
        total, *finer = [self.scorers[stride](x[tap]) for stride, tap in self.taps.items()]
        for scores in finer:
            total = upsample(total, like=scores) + scores
        return total


class PaperModel(SegmentationModel):
    spec: PaperSpec
    multiple = 32

    def __init__(self, spec: PaperSpec, num_classes: int, *, pretrained: bool) -> None:
        super().__init__()
        backbone = load_backbone(spec.backbone, pretrained=pretrained)
        self.spec, self.mean, self.std = spec, backbone.mean, backbone.std
        blocks = backbone.blocks
        self.slave = FCN8s(LinkedNet(copy.deepcopy(blocks)), num_classes) if spec.has_slave else None
        read_all_bands(blocks[0], spec)
        blocks[0].x = Shape(spec.bands, 1)
        offered = {index: block.y.channels for index, block in enumerate(blocks)}
        self.master = FCN8s(
            LinkedNet(blocks, spec.forward_span, spec.backward_span, offered, spec.link), num_classes
        )

    def scores(self, image: Tensor, *, slave: bool = True) -> Scores:
        slave_y: Mapping[int, Tensor] = {}
        slave_scores = None
        if self.slave is not None:
            x, y = self.slave.net(self.rgb(image), {})
            stop = self.spec.link_gradient == "stop"
            slave_y = {index: features.detach() if stop else features for index, features in enumerate(y)}
            if slave or self.spec.average_twins:
                slave_scores = self.slave.score(x)
        scores = self.master.score(self.master.net(image, slave_y)[0])
        if self.spec.average_twins and slave_scores is not None and not self.training:
            scores = (scores + slave_scores) / 2
        return Scores(scores, slave_scores)

    def class_layers(self) -> list[nn.Conv2d]:
        nets = [net for net in (self.master, self.slave) if net is not None]
        return [layer for net in nets for layer in net.scorers.values() if isinstance(layer, nn.Conv2d)]
