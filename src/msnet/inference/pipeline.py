"""Prediction for one tile as a plain module, from raw pixels to logits. The export traces this."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from msnet.models import SegmentationModel
from msnet.models.normaliser import Normaliser, resize
from msnet.store import RunConfig


class Pipeline(nn.Module):
    """An image or a tile, (B, H, W, bands) in its own type -> uncalibrated logits, (B, C, H, W).

    `Segmenter` computes the same, but does the last two enlargements only at the pixels that need them.
    """

    def __init__(self, model: SegmentationModel, config: RunConfig) -> None:
        super().__init__()
        self.model, self.preprocessing = model, config.preprocessing
        self.normaliser = Normaliser(config.preprocessing)

    def forward(self, pixels: Tensor) -> Tensor:
        height, width = pixels.shape[1:3]
        size = self.preprocessing.working_size(height, width, maximum=torch.sym_max)
        unit = resize(self.normaliser.to_unit_range(pixels), size)
        logits = self.model(self.normaliser.standardise(unit))
        return F.interpolate(logits, (height, width), mode="bilinear", align_corners=False)
