"""The Slave of the practical family: a timm vision transformer, on any grid of tokens."""

from typing import Any

import timm
import torch
from timm.data.constants import IMAGENET_DEFAULT_MEAN as IMAGENET_MEAN
from timm.data.constants import IMAGENET_DEFAULT_STD as IMAGENET_STD
from timm.models.vision_transformer import VisionTransformer
from torch import Tensor, nn
from torch.nn import functional as F

from msnet.errors import SettingsError
from msnet.models.specs import PracticalSpec
from msnet.models.weights import load_pretrained, pretrained_name, require_timm_model

__all__ = ["IMAGENET_MEAN", "IMAGENET_STD", "SlaveTransformer"]

_LAYER_DECAY = 0.8  # where the Slave is trained, each layer learns at this share of the rate of the one above


class SlaveTransformer(nn.Module):
    """(B, 3, H, W), sides multiples of `spec.token` -> (B, channels, H / token, W / token)."""

    def __init__(self, spec: PracticalSpec, *, pretrained: bool) -> None:
        super().__init__()
        self.vit: Any = _named_transformer(spec.slave) if spec.slave else _DINOv2(spec)
        depth = len(self.vit.blocks)
        layers = sorted(set(spec.slave_layers or (max(1, depth * 3 // 4), depth)))
        if layers[-1] > depth:
            raise SettingsError(f"{spec.slave} has {depth} layers, so slave_layers cannot hold {layers[-1]}.")
        self.indices = [number - 1 for number in layers]
        self.vit.prune_intermediate_layers(self.indices)
        self.token, self.patch = spec.token, self.vit.patch_embed.patch_size[0]
        self.channels = self.vit.embed_dim * len(layers)
        self._restandardise = _restandardising(getattr(self.vit, "pretrained_cfg", {}))
        if pretrained:
            load_pretrained(self.vit, pretrained_name(self.vit) if spec.slave else spec.slave_weights)

    def forward(self, images: Tensor) -> Tensor:
        rows, columns = images.shape[-2] // self.token, images.shape[-1] // self.token
        if self.token > 2 * self.patch:  # bilinear sampling alone would step over pixels
            images = F.avg_pool2d(images, 2)
        images = F.interpolate(images, (rows * self.patch, columns * self.patch), mode="bilinear")
        if self._restandardise:
            bands = zip(images.unbind(1), self._restandardise, strict=True)
            images = torch.stack([band * factor + offset for band, (factor, offset) in bands], dim=1)
        layers = self.vit.forward_intermediates(
            images, self.indices, norm=True, output_fmt="NLC", intermediates_only=True
        )
        return torch.cat(layers, dim=2).unflatten(1, (rows, columns)).permute(0, 3, 1, 2)

    def rate_factors(self) -> dict[nn.Parameter, float]:
        depth = len(self.vit.blocks)
        factors = dict.fromkeys(self.vit.parameters(), _LAYER_DECAY**depth)  # the embeddings lie lowest
        for below_top, block in enumerate(reversed(self.vit.blocks)):
            factors.update(dict.fromkeys(block.parameters(), _LAYER_DECAY**below_top))
        factors.update(dict.fromkeys(self.vit.norm.parameters(), 1.0))
        return factors


class _DINOv2(VisionTransformer):
    """DINOv2 (arXiv:2304.07193) in the spec's sizes.

    Its position table is resized as its authors resize it. timm's own way antialiases, and gives other tokens.
    """

    cls_token: nn.Parameter
    pos_embed: nn.Parameter

    def __init__(self, spec: PracticalSpec) -> None:
        super().__init__(
            img_size=spec.slave_grid * spec.slave_patch,
            patch_size=spec.slave_patch,
            embed_dim=spec.slave_width,
            depth=max(spec.slave_layers),
            num_heads=spec.slave_heads,
            init_values=0.1,
            num_classes=0,
            dynamic_img_size=True,
            weight_init="skip",  # which keeps torch's own, and halves the time to load a run
        )
        self.grid = spec.slave_grid
        nn.init.zeros_(self.cls_token)
        nn.init.normal_(self.pos_embed, std=0.02)

    def _pos_embed(self, x: Tensor) -> Tensor:
        """Patches (B, rows, columns, width) -> tokens (B, 1 + rows * columns, width)."""
        table = self.pos_embed[0, 1:].unflatten(0, (self.grid, self.grid))
        # As two products, since a GPU's bicubic kernel takes milliseconds over so many channels.
        table = torch.einsum("ry,yxc->rxc", self._bicubic(x.shape[1]), table)
        table = torch.einsum("sx,rxc->rsc", self._bicubic(x.shape[2]), table).to(self.pos_embed.dtype)
        first = (self.cls_token + self.pos_embed[:, :1]).expand(x.shape[0], -1, -1)
        return torch.cat([first, (x + table).flatten(1, 2)], dim=1)

    def _bicubic(self, length: int) -> Tensor:
        """The (length, grid) matrix that resizes one axis of the position table."""
        identity = torch.eye(self.grid, device=self.pos_embed.device)[None, None]
        return F.interpolate(identity, (length, self.grid), mode="bicubic")[0, 0].to(self.pos_embed.dtype)


def _named_transformer(name: str) -> Any:
    """timm's `name`, with random weights. It is refused before any download unless it takes any grid."""
    require_timm_model(name, "vit_small_patch14_reg4_dinov2")
    try:
        with torch.device("meta"):
            probe: Any = timm.create_model(name, dynamic_img_size=True, num_classes=0).eval()
            patch = probe.patch_embed.patch_size[0]
            images = torch.empty(1, 3, 2 * patch, 3 * patch)
            (tokens,) = probe.forward_intermediates(images, 1, output_fmt="NLC", intermediates_only=True)
        fits = tokens.shape == (1, 6, probe.embed_dim)
    except Exception:  # whatever a model of another kind raises
        fits = False
    if not fits:
        raise SettingsError(
            f"{name} cannot be the Slave, which is a vision transformer with one grid of patches, of any size. "
            "Use one of timm's vit_, deit_ or eva models, such as vit_small_patch14_reg4_dinov2."
        )
    return timm.create_model(name, dynamic_img_size=True, num_classes=0)


def _restandardising(config: dict[str, Any]) -> list[tuple[float, float]]:
    """Per band, the factor and offset from ImageNet's standardisation, which the Master has, to a Slave's own."""
    means = tuple(config.get("mean", IMAGENET_MEAN))
    deviations = tuple(config.get("std", IMAGENET_STD))
    if (means, deviations) == (IMAGENET_MEAN, IMAGENET_STD):
        return []
    pairs = []
    for band, (mean, std) in enumerate(zip(means, deviations, strict=True)):
        pairs.append((IMAGENET_STD[band] / std, (IMAGENET_MEAN[band] - mean) / std))
    return pairs
