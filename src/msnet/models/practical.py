"""The practical family, which is ours and not the paper's.

A frozen foundation model knows what things are, but sees in patches. A trained neck turns its tokens into
the Slave's scores, and feeds the Master's low layers through the paper's backward links. The Master, a
shallow CNN at full resolution, adds a correction that starts at zero. (A Master that replaces the Slave's
scores, in place of correcting them, does worse than the Slave alone.)
"""

from torch import Tensor, nn
from torch.nn import functional as F

from msnet.models.base import Scores, SegmentationModel
from msnet.models.dinov2 import FrozenViT
from msnet.models.links import LinkedNet, upsample, zero_conv
from msnet.models.resnet import conv_norm, resnet_blocks
from msnet.models.specs import PracticalSpec

# In Equation 5 the neck is the Slave's one output, a block above the Master's three. So a backward span
# of 3 reaches both stages, and 4 the image itself.
_NECK = 3


class Corrector(nn.Module):
    """The Master: linked blocks, top-down fusion, and a correction to the Slave's logits."""

    def __init__(self, spec: PracticalSpec, num_classes: int, *, pretrained: bool) -> None:
        super().__init__()
        (narrow, wide), width, fine = spec.master_widths, spec.fusion_width, spec.fine_width
        blocks = resnet_blocks(spec, pretrained=pretrained)
        self.net = LinkedNet(
            blocks, spec.forward_span, spec.backward_span, {_NECK: spec.neck_width}, spec.link
        )
        laterals = [(spec.neck_width, width), (wide, width), (narrow, width)]
        self.laterals = nn.ModuleList(conv_norm(*sizes, 1, relu=False) for sizes in laterals)
        self.fusions = nn.ModuleList(conv_norm(width, width, 3) for _ in range(2))
        self.correction = zero_conv(width, num_classes)
        self.fine = None
        if fine:
            # It works at half size, and writes each position's 2x2 pixels as channels.
            self.fine = nn.ModuleDict(
                {
                    "above": nn.Conv2d(width, fine, 1),
                    "lateral": nn.Conv2d(narrow, fine, 1),
                    "fusion": conv_norm(fine, fine, 3),
                    "correction": zero_conv(fine, 4 * num_classes),
                }
            )

    def forward(self, image: Tensor, neck: Tensor, slave_scores: Tensor) -> Tensor:
        _, (half, quarter, eighth) = self.net(image, {_NECK: neck})
        fused = self.laterals[0](neck)
        for index, features in enumerate((eighth, quarter)):
            fused = self.fusions[index](upsample(fused, like=features) + self.laterals[index + 1](features))
        scores = upsample(slave_scores, like=fused) + self.correction(fused)
        if self.fine is None:
            return scores
        fused = self.fine["fusion"](
            upsample(self.fine["above"](fused), like=half) + self.fine["lateral"](half)
        )
        return upsample(scores, like=image) + F.pixel_shuffle(self.fine["correction"](fused), 2)


class PracticalModel(SegmentationModel):
    spec: PracticalSpec
    mean = (0.485, 0.456, 0.406)
    std = (0.229, 0.224, 0.225)

    def __init__(self, spec: PracticalSpec, num_classes: int, *, pretrained: bool) -> None:
        super().__init__()
        self.spec, self.multiple = spec, spec.token
        self.slave = FrozenViT(spec, pretrained=pretrained)
        width = spec.neck_width
        self.neck = nn.Sequential(conv_norm(self.slave.channels, width, 1), conv_norm(width, width, 3))
        self.scorer = nn.Conv2d(width, num_classes, 1)
        self.master = None if spec.slave_only else Corrector(spec, num_classes, pretrained=pretrained)

    def scores(self, image: Tensor, *, slave: bool = True) -> Scores:
        return self.scores_from_tokens(image, self.slave(self.rgb(image)))

    def scores_from_tokens(self, image: Tensor, tokens: Tensor) -> Scores:
        """The trained part alone. Training keeps the frozen Slave's `tokens`, and uses them many times."""
        neck = self.neck(tokens)
        slave_scores = self.scorer(neck)
        if self.master is None:
            return Scores(slave_scores, None)
        if self.spec.link_gradient == "stop":
            return Scores(self.master(image, neck.detach(), slave_scores.detach()), slave_scores)
        return Scores(self.master(image, neck, slave_scores), slave_scores)

    def class_layers(self) -> list[nn.Conv2d]:
        corrections = [layer for name, layer in self.named_modules() if name.endswith("correction")]
        return [self.scorer, *(layer for layer in corrections if isinstance(layer, nn.Conv2d))]
