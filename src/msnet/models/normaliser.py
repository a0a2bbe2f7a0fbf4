"""A run's preprocessing as torch operations. Training, prediction and export share them."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from msnet.preprocessing import Preprocessing


class Normaliser(nn.Module):
    """Its constants live on its device, so a call copies nothing from the host."""

    low: Tensor
    high: Tensor
    mean: Tensor
    std: Tensor

    def __init__(self, preprocessing: Preprocessing) -> None:
        super().__init__()
        for name in ("low", "high", "mean", "std"):
            values = torch.tensor(getattr(preprocessing, name), dtype=torch.float32)
            self.register_buffer(name, values[:, None, None], persistent=False)

    def to_unit_range(self, pixels: Tensor) -> Tensor:
        """(B, H, W, bands) of any type -> (B, bands, H, W) float32 in 0..1. NaN becomes the band's low."""
        unit = (pixels.float().permute(0, 3, 1, 2) - self.low).div_(self.high - self.low)
        if pixels.is_floating_point():
            unit.masked_fill_(unit.isnan(), 0.0)
        return unit.clamp_(0, 1)

    def standardise(self, unit: Tensor) -> Tensor:
        """(B, bands, H, W) in 0..1 -> the model's input, (B, channels, H, W)."""
        return (unit - self.mean).div_(self.std)


def resize(unit: Tensor, size: tuple[int, int]) -> Tensor:
    """Resize (B, C, H, W) images. Antialiasing keeps lines that plain bilinear sampling would step over."""
    return F.interpolate(unit, size, mode="bilinear", antialias=True, align_corners=False)
