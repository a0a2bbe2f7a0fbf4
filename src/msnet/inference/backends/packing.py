"""Convolutions for x86 processors, with weights laid out once and the ReLU fused.

`F.conv2d` lays its weights out anew at every call, which for VGG's fc6 takes longer than the arithmetic.
These are the two oneDNN operations that `torch.compile` would emit, without its need for a compiler.
"""

import itertools
from typing import Any

import torch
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


def pack_convolutions(model: nn.Module, dtype: torch.dtype) -> None:
    """Replace the plain convolutions of `model`, if this processor has the kernels for `dtype`."""
    x86 = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability().startswith("AVX")
    if not x86 or dtype not in (torch.float32, hardware.choose_precision(torch.device("cpu"))):
        return
    for parent in list(model.modules()):
        for name, conv in list(parent.named_children()):
            if type(conv) is nn.Conv2d and conv.padding_mode == "zeros" and isinstance(conv.padding, tuple):
                setattr(parent, name, PackedConv(conv))
        if type(parent) is nn.Sequential:
            steps = [(n, layer) for n, layer in enumerate(parent) if not isinstance(layer, nn.Identity)]
            for (_, first), (number, second) in itertools.pairwise(steps):
                if isinstance(first, PackedConv) and type(second) is nn.ReLU:
                    first.activation, parent[number] = "relu", nn.Identity()
