"""The few operations that run faster in another form than torch's own."""

import torch
from timm.layers import Attention
from torch import Tensor, nn
from torch.nn import functional as F

_SCORES_AT_ONCE = 1_100_000  # attention scores: about what a core's cache holds


class _Linear(nn.Linear):
    """In fp32 on AMD processors, oneDNN's 1x1 convolution is twice as fast as MKL's matrix product."""

    def forward(self, x: Tensor) -> Tensor:
        if x.dtype != torch.float32 or x.dim() != 3 or torch.is_autocast_enabled("cpu"):
            return super().forward(x)
        maps = F.conv2d(x[:, None].permute(0, 3, 1, 2), self.weight[:, :, None, None], self.bias)
        return maps.permute(0, 2, 3, 1)[:, 0]


class _Attention(Attention):
    """The CPU's fused attention gains nothing from bf16; two plain products are twice as fast."""

    def forward(self, x: Tensor, *args: object, **kwargs: object) -> Tensor:
        q, k, v = self.qkv(x).unflatten(2, (3, self.num_heads, -1)).permute(2, 0, 3, 1, 4)
        if q.dtype != torch.bfloat16:
            return self.proj(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))
        heads_at_once = max(1, _SCORES_AT_ONCE // (len(x) * x.shape[1] ** 2))
        outputs = []
        for first in range(0, self.num_heads, heads_at_once):
            heads = slice(first, first + heads_at_once)
            weights = (q[:, heads] * self.scale @ k[:, heads].mT).softmax(dim=-1)
            outputs.append((weights @ v[:, heads]).transpose(1, 2))
        return self.proj(torch.cat(outputs, dim=2).flatten(2))


class _WideConv(nn.Conv2d):
    """VGG's fc6 as one matrix product. cuDNN runs a 7x7 kernel of that depth without the tensor cores."""

    def forward(self, x: Tensor) -> Tensor:
        if not x.is_cuda:
            return super().forward(x)
        return convolve_by_product(self, x)


def convolve_by_product(conv: nn.Conv2d, x: Tensor) -> Tensor:
    """What `conv`, which is square and keeps the size, makes of `x`."""
    side = conv.kernel_size[0]
    padded = F.pad(x, (side // 2,) * 4).permute(0, 2, 3, 1)
    windows = padded.unfold(1, side, 1).unfold(2, side, 1).permute(0, 1, 2, 4, 5, 3)
    weights = conv.weight.permute(0, 2, 3, 1).flatten(1)
    return F.linear(windows.flatten(3), weights, conv.bias).permute(0, 3, 1, 2)


def use_cuda_kernels(model: nn.Module) -> None:
    for module in model.modules():
        if type(module) is nn.Conv2d and module.weight.shape[1] >= 256:
            geometry = module.kernel_size, module.stride, module.padding, module.dilation
            if geometry == ((7, 7), (1, 1), (3, 3), (1, 1)) and module.groups == 1:
                module.__class__ = _WideConv


def use_cpu_kernels(model: nn.Module) -> None:
    """Switch any transformer in `model` to these operations. Not for export."""
    for module in model.modules():
        if type(module) is nn.Linear:
            module.__class__ = _Linear
        elif type(module) is Attention and _has_only_projections(module):
            module.__class__ = _Attention


def _has_only_projections(attention: nn.Module) -> bool:
    for name, layer in attention.named_children():
        if name not in ("qkv", "proj") and not isinstance(layer, nn.Identity | nn.Dropout):
            return False
    return True
