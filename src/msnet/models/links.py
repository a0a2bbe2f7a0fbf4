"""Equation 5 of arXiv:1707.05537, which both model families use:

    y[L] = F(x[L] + sum(U[l,L] * slave_y[l] for l in L .. L+P-1)) + sum(W[l,L] * x[l] for l in L-N+1 .. L)

Our readings, where the paper is silent: U and W are 1x1 convolutions without bias that start at zero; sums
stop at the ends of the network; W reads x[l] before the Slave's features are added; and a link that
changes size convolves at the smaller one, upsampling bilinearly (U) or max-pooling (W).
"""

import functools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from torch import Tensor, nn
from torch.nn import functional as F

from msnet.errors import SettingsError

PAPER_LINK = "sum"
_DESIGNS: dict[str, type["BackwardLink"]] = {}


@dataclass(frozen=True)
class Shape:
    """A feature map: its channels, and the image's pixels per position."""

    channels: int
    stride: int


class Block(nn.Module):
    """`body` is F. `after` is the pooling or dropout that turns y[L] into x[L+1]."""

    def __init__(self, body: nn.Module, x: Shape, y: Shape, after: nn.Module | None = None) -> None:
        super().__init__()
        self.body, self.after = body, after or nn.Identity()
        self.x, self.y = x, y


class BackwardLink(nn.Module):
    """A design of one's own for U. `class Gate(BackwardLink, name="gate")` offers it as `--link gate`.

    It is built as `Gate(source, target)`, from the channels of slave_y[l] and of x[L].
    """

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name == PAPER_LINK:
            raise SettingsError(f"{name!r} is the paper's link. Give {cls.__name__} another name.")
        if name:
            _DESIGNS[name] = cls

    def forward(self, slave_y: Tensor, x: Tensor) -> Tensor:
        """What to add to `x`. `slave_y` is as large as `x`, or smaller."""
        raise NotImplementedError


def link_design(name: str) -> type[BackwardLink] | None:
    """None for the paper's. A name is only ever looked up, so a run folder cannot have code imported."""
    if name != PAPER_LINK and name not in _DESIGNS:
        raise SettingsError(
            f"There is no link design {name!r} here, only: {', '.join([PAPER_LINK, *_DESIGNS])}. Run the "
            "command through the script that defines it, or import that first."
        )
    return _DESIGNS.get(name)


class LinkedNet(nn.Module):
    """A chain of blocks with forward links W of span N, and backward links U of span P.

    `slave` gives the channels of slave_y[l], for each l that the Slave offers. Blocks count from 0.
    """

    def __init__(
        self,
        blocks: Iterable[Block],
        N: int = 0,
        P: int = 0,
        slave: Mapping[int, int] | None = None,
        link: str = PAPER_LINK,
    ) -> None:
        super().__init__()
        blocks = list(blocks)
        self.blocks: Any = nn.ModuleList(blocks)
        self.U: Any = nn.ModuleList()  # U[L][str(l)]
        self.W: Any = nn.ModuleList()
        slave, design = slave or {}, link_design(link)
        for L, block in enumerate(blocks):
            above = [l for l in slave if L <= l < L + P]
            below = range(max(L - N + 1, 0), L + 1)
            self.U.append(_links({l: slave[l] for l in above}, block.x, design))
            self.W.append(_links({l: blocks[l].x.channels for l in below}, block.y))

    def forward(self, image: Tensor, slave_y: Mapping[int, Tensor]) -> list[Tensor]:
        """Every y. The image's sides are multiples of the last stride, so sizes divide."""
        x = [image]
        y: list[Tensor] = []
        for L, block in enumerate(self.blocks):
            if L > 0:
                x.append(self.blocks[L - 1].after(y[-1]))
            fed = x[L]
            for l, U in self.U[L].items():
                if isinstance(U, BackwardLink):
                    fed = fed + U(slave_y[int(l)], x[L])
                else:
                    fed = fed + upsample(U(slave_y[int(l)]), like=x[L])
            out = block.body(fed)
            for l, W in self.W[L].items():
                out = out + W(_pool(x[int(l)], block.y.stride // self.blocks[int(l)].x.stride))
            y.append(out)
        return y


def upsample(features: Tensor, like: Tensor) -> Tensor:
    return F.interpolate(features, like.shape[-2:], mode="bilinear", align_corners=False)


def zero_conv(inputs: int, outputs: int, *, bias: bool = True) -> nn.Conv2d:
    """A 1x1 convolution that adds nothing until it is trained."""
    conv = nn.Conv2d(inputs, outputs, 1, bias=bias)
    for parameter in conv.parameters():
        nn.init.zeros_(parameter)
    return conv


def _links(
    sources: Mapping[int, int], target: Shape, design: type[BackwardLink] | None = None
) -> nn.ModuleDict:
    make = design or functools.partial(zero_conv, bias=False)
    return nn.ModuleDict({str(l): make(n, target.channels) for l, n in sources.items()})


def _pool(features: Tensor, factor: int) -> Tensor:
    return F.max_pool2d(features, factor) if factor > 1 else features
