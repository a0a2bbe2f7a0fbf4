"""The frozen Slave of the practical family: DINOv2 (arXiv:2304.07193), on any grid of tokens.

Layers are named as in timm's VisionTransformer, whose weight files they load.
"""

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from msnet.models.specs import PracticalSpec
from msnet.models.weights import reading_weights

# Attention scores worked on at once: about what a core's cache holds.
_SCORES_AT_ONCE = 1_100_000


class Layer(nn.Module):
    """One transformer layer, (B, tokens, width) in and out."""

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.cpu_kernels = False
        self.norm1, self.norm2 = nn.LayerNorm(width, eps=1e-6), nn.LayerNorm(width, eps=1e-6)
        self.attn = nn.ModuleDict({"qkv": nn.Linear(width, 3 * width), "proj": nn.Linear(width, width)})
        self.mlp = nn.ModuleDict({"fc1": nn.Linear(width, 4 * width), "fc2": nn.Linear(4 * width, width)})
        self.ls1 = nn.ParameterDict({"gamma": torch.full((width,), 0.1)})
        self.ls2 = nn.ParameterDict({"gamma": torch.full((width,), 0.1)})

    def forward(self, x: Tensor) -> Tensor:
        qkv = self._linear(self.attn["qkv"], self.norm1(x))
        attended = self._attend(*qkv.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4))
        x = x + self.ls1["gamma"] * self._linear(self.attn["proj"], attended.flatten(2))
        hidden = F.gelu(self._linear(self.mlp["fc1"], self.norm2(x)))
        return x + self.ls2["gamma"] * self._linear(self.mlp["fc2"], hidden)

    def _linear(self, layer: nn.Module, x: Tensor) -> Tensor:
        if not (self.cpu_kernels and x.dtype == torch.float32 and isinstance(layer, nn.Linear)):
            return layer(x)
        # On AMD processors oneDNN's 1x1 convolution is twice as fast as MKL's matrix product.
        maps = F.conv2d(x[:, None].permute(0, 3, 1, 2), layer.weight[:, :, None, None], layer.bias)
        return maps.permute(0, 2, 3, 1)[:, 0]

    def _attend(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """Three (B, heads, tokens, depth) -> (B, tokens, heads, depth)."""
        if not (self.cpu_kernels and q.dtype == torch.bfloat16):
            return F.scaled_dot_product_attention(q, k, v).transpose(1, 2)
        # The CPU's fused attention gains nothing from bf16; two plain products are twice as fast.
        at_once = max(1, _SCORES_AT_ONCE // q.shape[2] ** 2)
        groups = zip(*(t.split(at_once, dim=1) for t in (q * q.shape[3] ** -0.5, k, v)), strict=True)
        return torch.cat([((q @ k.mT).softmax(-1) @ v).transpose(1, 2) for q, k, v in groups], dim=2)


class FrozenViT(nn.Module):
    """(B, 3, H, W), sides multiples of `spec.token` -> (B, channels, H / token, W / token)."""

    def __init__(self, spec: PracticalSpec, *, pretrained: bool) -> None:
        super().__init__()
        width = spec.slave_width
        self.token, self.patch, self.grid = spec.token, spec.slave_patch, spec.slave_grid
        self.layers = spec.slave_layers
        self.channels = width * len(self.layers)
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, width, self.patch, self.patch)})
        self.cls_token = nn.Parameter(torch.zeros(1, 1, width))
        self.pos_embed = nn.Parameter(torch.randn(1, 1 + self.grid**2, width) * 0.02)
        self.blocks = nn.ModuleList(Layer(width, spec.slave_heads) for _ in range(max(self.layers)))
        self.norm = nn.LayerNorm(width, eps=1e-6)
        if pretrained:
            with reading_weights(spec.slave_weights) as path:
                weights = load_file(path)
                self.load_state_dict({key: weights[key] for key in self.state_dict()})
        self.requires_grad_(False)

    def forward(self, image: Tensor) -> Tensor:
        rows, columns = image.shape[-2] // self.token, image.shape[-1] // self.token
        if self.token > 2 * self.patch:  # bilinear sampling alone would step over pixels
            image = F.avg_pool2d(image, 2)
        image = F.interpolate(image, (rows * self.patch, columns * self.patch), mode="bilinear")
        table = self.pos_embed[:, 1:].unflatten(1, (self.grid, self.grid)).permute(0, 3, 1, 2)
        patches = self.patch_embed["proj"](image) + F.interpolate(table, (rows, columns), mode="bicubic")
        first = (self.cls_token + self.pos_embed[:, :1]).expand(image.shape[0], -1, -1)
        tokens = torch.cat([first, patches.flatten(2).transpose(1, 2)], dim=1)
        kept = []
        for number, block in enumerate(self.blocks, start=1):
            tokens = block(tokens)
            if number in self.layers:
                kept.append(self.norm(tokens[:, 1:]))
        return torch.cat(kept, dim=2).unflatten(1, (rows, columns)).permute(0, 3, 1, 2)


def use_cpu_kernels(model: nn.Module) -> None:
    """Switch any transformer in `model` to the operations that a CPU runs fastest. Not for export."""
    for layer in model.modules():
        if isinstance(layer, Layer):
            layer.cpu_kernels = True
