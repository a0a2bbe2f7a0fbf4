"""The one interface of every model: the Slave looks, then the Master segments.

context = model.look(images)
logits = model.segment(images, context)
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from msnet.models.links import Block, LinkedNet, Shape, upsample
from msnet.models.specs import Spec

# The Slave's maps, each (B, channels, H / stride, W / stride). They can be stored, cropped and moved.
Context = list[Tensor]


class Logits(NamedTuple):
    """(B, C, h, w) over the whole padded input, each at the resolution that it was computed at."""

    master: Tensor
    slave: Tensor | None


class SegmentationModel(nn.Module):
    """A Master, an optional Slave, and links. Inputs are standardised images, (B, bands, H, W)."""

    spec: Spec
    multiple: int  # images are padded to sides that are multiples of this
    mean: tuple[float, ...]  # the standardisation of red, green and blue that the pretrained weights expect
    std: tuple[float, ...]
    context_shapes: list[Shape]
    slave: nn.Module | None
    neck: nn.Module | None
    master: nn.Module | None

    def look(self, images: Tensor) -> Context:
        """The Slave's part. It is empty for a model with no Slave."""
        raise NotImplementedError

    def segment(self, images: Tensor, context: Context, *, slave: bool = True) -> Logits:
        """The Master's part. Without `slave`, the Slave's own logits may be left out."""
        raise NotImplementedError

    def segment_parts(self, images: Tensor, context: Context, corners: Tensor) -> Logits:
        """For training: `images` are parts of what `context` covers, with their top and left at `corners`.

        Those are (B, 2), in tokens. The Slave's logits cover the whole context.
        """
        raise NotImplementedError

    def class_layers(self) -> list[nn.Conv2d]:
        """The layers whose output channels are classes, each class taking an equal run of them."""
        raise NotImplementedError

    def rate_factors(self) -> dict[nn.Parameter, float]:
        """The parameters that should learn at a multiple of their group's learning rate."""
        return {}

    def parameter_groups(self) -> dict[str, list[nn.Parameter]]:
        """Every parameter once, by role: slave, neck, master, links, scorers. Frozen ones are included."""
        roles = {}
        for role, part in (("slave", self.slave), ("neck", self.neck), ("master", self.master)):
            if part is not None:
                roles.update(dict.fromkeys(part.parameters(), role))
        for module in self.modules():
            if isinstance(module, LinkedNet):
                roles.update(dict.fromkeys([*module.U.parameters(), *module.W.parameters()], "links"))
        for layer in self.class_layers():
            roles.update(dict.fromkeys(layer.parameters(), "scorers"))
        groups: dict[str, list[nn.Parameter]] = {
            role: [] for role in ("slave", "neck", "master", "links", "scorers")
        }
        for parameter, role in roles.items():
            groups[role].append(parameter)
        return groups

    def scores(self, images: Tensor, *, slave: bool = True) -> Logits:
        """Both parts in turn."""
        return self.segment(images, self.look(images), slave=slave)

    def forward(self, images: Tensor) -> Tensor:
        """The Master's logits, (B, C, H, W), for images of any size."""
        padded = self.pad(images)
        return _restore(self.scores(padded, slave=False).master, padded, images)

    def both(self, images: Tensor) -> tuple[Tensor, Tensor | None]:
        """The Master's and the Slave's logits, both (B, C, H, W)."""
        padded = self.pad(images)
        master, slave = self.scores(padded)
        if slave is not None:
            slave = _restore(slave, padded, images)
        return _restore(master, padded, images), slave

    def pad(self, images: Tensor) -> Tensor:
        """Grow the bottom and right with the mean colour, so that every pooling divides exactly."""
        height, width = images.shape[-2:]
        m = self.multiple
        below = (height + m - 1) // m * m - height
        beside = (width + m - 1) // m * m - width
        if isinstance(below + beside, int) and below + beside == 0:  # an exporter's sizes are symbols
            return images
        return F.pad(images, (0, beside, 0, below))

    def rgb(self, images: Tensor) -> Tensor:
        """The three bands that a pretrained Slave reads."""
        if (self.spec.bands, self.spec.rgb_bands) == (3, (0, 1, 2)):
            return images
        # Slices, since indexing by a list would copy it to the device at every call.
        return torch.cat([images[:, band : band + 1] for band in self.spec.rgb_bands], dim=1)


def _restore(logits: Tensor, padded: Tensor, images: Tensor) -> Tensor:
    height, width = images.shape[-2:]
    # Negative padding crops, and unlike a slice it leaves the exporter no size to reason about.
    return F.pad(upsample(logits, like=padded), (0, width - padded.shape[-1], 0, height - padded.shape[-2]))


def first_convolution(net: nn.Module) -> nn.Conv2d:
    """The layer of `net` that reads pixels."""
    return next(module for module in net.modules() if isinstance(module, nn.Conv2d))


def read_all_bands(stem: Block, spec: Spec) -> None:
    """Widen the first convolution of `stem` to the spec's bands. The other bands' weights start at zero."""
    conv = first_convolution(stem)
    old = conv.weight.detach()
    new = old.new_zeros(old.shape[0], spec.bands, *old.shape[2:])
    conv.weight = nn.Parameter(new.index_add_(1, torch.tensor(spec.rgb_bands), old))
    conv.in_channels = spec.bands
    stem.x = Shape(spec.bands, 1)
