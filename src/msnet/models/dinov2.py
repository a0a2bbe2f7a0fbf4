"""The frozen Slave of the practical family: DINOv2 (arXiv:2304.07193), on any grid of tokens."""

from functools import partial

import torch
from safetensors.torch import load_file
from timm.models.vision_transformer import Block
from torch import Tensor, nn
from torch.nn import functional as F

from msnet.models.specs import PracticalSpec
from msnet.models.weights import reading_weights


class FrozenViT(nn.Module):
    """(B, 3, H, W), sides multiples of `spec.token` -> (B, channels, H / token, W / token)."""

    def __init__(self, spec: PracticalSpec, *, pretrained: bool) -> None:
        super().__init__()
        width, norm = spec.slave_width, partial(nn.LayerNorm, eps=1e-6)
        self.token, self.patch, self.grid = spec.token, spec.slave_patch, spec.slave_grid
        self.layers = spec.slave_layers
        self.channels = width * len(self.layers)
        # Named as in timm's VisionTransformer, whose files these load.
        self.patch_embed = nn.ModuleDict({"proj": nn.Conv2d(3, width, self.patch, self.patch)})
        self.cls_token = nn.Parameter(torch.zeros(1, 1, width))
        self.pos_embed = nn.Parameter(torch.randn(1, 1 + self.grid**2, width) * 0.02)
        self.blocks = nn.ModuleList(
            Block(width, spec.slave_heads, qkv_bias=True, init_values=0.1, norm_layer=norm)  # type: ignore[arg-type]
            for _ in range(max(self.layers))
        )
        self.norm = norm(width)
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
