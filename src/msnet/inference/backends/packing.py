"""Convolutions for x86 processors, with weights laid out once and the ReLU fused.

`F.conv2d` lays its weights out anew at every call, which for VGG's fc6 takes longer than the arithmetic.
These are the two oneDNN operations that `torch.compile` would emit, without its need for a compiler.
They are private to PyTorch, so they are tried first, and where they fail the convolutions stay as they are.
"""

import functools
import itertools
from typing import Any

import torch
from timm.models.resnet import BasicBlock, Bottleneck
from torch import Tensor, nn

from msnet import hardware


class PackedConv(nn.Module):
    """Stands in for `conv`, in inference only."""

    def __init__(self, conv: nn.Conv2d) -> None:
        super().__init__()
        self.conv, self.activation = conv, "none"
        self._packed: Tensor | None = None

    def forward(self, x: Tensor) -> Tensor:
        conv, ops = self.conv, torch.ops.mkldnn
        x = x.to(conv.weight.dtype).contiguous(memory_format=torch.channels_last)
        geometry = conv.padding, conv.stride, conv.dilation, conv.groups
        if self._packed is None:
            self._packed = ops._reorder_convolution_weight(conv.weight, *geometry, x.shape)
        return ops._convolution_pointwise(x, self._packed, conv.bias, *geometry, self.activation, [], "")

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_packed": None}  # oneDNN's layout cannot be copied or pickled


@functools.cache
def packing_works() -> bool:
    """Whether this is an x86 processor, and this PyTorch has the operations as they are called here."""
    if not (
        torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    ):
        return False
    with torch.random.fork_rng(devices=[]), torch.no_grad(), torch.autocast("cpu", enabled=False):
        conv, x = nn.Conv2d(2, 2, 3, padding=1), torch.randn(1, 2, 4, 4)
        try:
            return torch.allclose(PackedConv(conv)(x), conv(x), atol=1e-4)
        except (AttributeError, RuntimeError, TypeError):
            return False


def pack_convolutions(model: nn.Module, dtype: torch.dtype) -> None:
    """Replace the plain convolutions of `model`, if this processor has the kernels for `dtype`."""
    if dtype not in (torch.float32, hardware.choose_precision(torch.device("cpu"))) or not packing_works():
        return
    for parent in list(model.modules()):
        for name, conv in list(parent.named_children()):
            if type(conv) is nn.Conv2d and conv.padding_mode == "zeros" and isinstance(conv.padding, tuple):
                setattr(parent, name, PackedConv(conv))
        if type(parent) is nn.Sequential:
            _fuse_relus(parent, list(parent._modules))
        elif type(parent) in (BasicBlock, Bottleneck):
            _fuse_relus(parent, ["conv1", "bn1", "act1"])


def _fuse_relus(parent: nn.Module, names: list[str]) -> None:
    """`names` are layers of `parent` that run one after the other."""
    working = [name for name in names if not isinstance(getattr(parent, name), nn.Identity)]
    for first, second in itertools.pairwise(working):
        conv = getattr(parent, first)
        if isinstance(conv, PackedConv) and type(getattr(parent, second)) is nn.ReLU:
            conv.activation = "relu"
            setattr(parent, second, nn.Identity())
