"""What both families have in common: any image size in, logits of that size out."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from msnet.models.links import LinkedNet, upsample
from msnet.models.specs import Spec


class Scores(NamedTuple):
    """Logits (B, C, h, w) that cover the whole input, each at the resolution that it was computed at."""

    master: Tensor
    slave: Tensor | None


class SegmentationModel(nn.Module):
    """A Master, an optional Slave, and links. Inputs are standardised images, (B, bands, H, W)."""

    spec: Spec
    multiple: int  # `scores` takes sides that are multiples of this
    mean: tuple[float, ...]  # the standardisation of red, green and blue that the pretrained weights expect
    std: tuple[float, ...]

    def scores(self, image: Tensor, *, slave: bool = True) -> Scores:
        """Coarse logits, as the loss takes them. Without `slave` its scores may be left out."""
        raise NotImplementedError

    def class_layers(self) -> list[nn.Conv2d]:
        """The layers whose output channels are classes, each class taking an equal run of them."""
        raise NotImplementedError

    def link_parameters(self) -> list[nn.Parameter]:
        """The trained parameters of every U and W."""
        nets = [module for module in self.modules() if isinstance(module, LinkedNet)]
        return [p for net in nets for p in (*net.U.parameters(), *net.W.parameters()) if p.requires_grad]

    def forward(self, image: Tensor) -> Tensor:
        """The Master's logits, (B, C, H, W), for images of any size."""
        padded = self.pad(image)
        return _restore(self.scores(padded, slave=False).master, padded, image)

    def both(self, image: Tensor) -> tuple[Tensor, Tensor | None]:
        """The Master's and the Slave's logits, both (B, C, H, W)."""
        padded = self.pad(image)
        master, slave = self.scores(padded)
        return _restore(master, padded, image), None if slave is None else _restore(slave, padded, image)

    def pad(self, image: Tensor) -> Tensor:
        """Grow the bottom and right with the mean colour, so that every pooling divides exactly."""
        m = self.multiple
        height, width = image.shape[-2:]
        return F.pad(image, (0, (width + m - 1) // m * m - width, 0, (height + m - 1) // m * m - height))

    def rgb(self, image: Tensor) -> Tensor:
        """The three bands that a pretrained Slave reads."""
        if (self.spec.bands, self.spec.rgb_bands) == (3, (0, 1, 2)):
            return image
        return image[:, list(self.spec.rgb_bands)]


def _restore(logits: Tensor, padded: Tensor, image: Tensor) -> Tensor:
    height, width = image.shape[-2:]
    # Negative padding crops, and unlike a slice it leaves the exporter no size to reason about.
    return F.pad(upsample(logits, like=padded), (0, width - padded.shape[-1], 0, height - padded.shape[-2]))


def read_all_bands(stem: nn.Module, spec: Spec) -> None:
    """Widen the first convolution of `stem` to the spec's bands. The other bands' weights start at zero."""
    conv = next(module for module in stem.modules() if isinstance(module, nn.Conv2d))
    old = conv.weight.detach()
    new = old.new_zeros(old.shape[0], spec.bands, *old.shape[2:])
    conv.weight = nn.Parameter(new.index_add_(1, torch.tensor(spec.rgb_bands), old))
    conv.in_channels = spec.bands
