"""The same mean field in torch operations, for tensors on a GPU."""

import torch
from torch import Tensor
from torch.nn import functional as F

from msnet.crf import geometry
from msnet.crf.parameters import CRFSettings


class _Lattice:
    """The permutohedral lattice around the pixels of an (H, W, 3) image; see `geometry`."""

    def __init__(self, image: Tensor, settings: CRFSettings) -> None:
        device = image.device
        y, x = torch.meshgrid(*(torch.arange(n, device=device) for n in image.shape[:2]), indexing="ij")
        features = torch.cat([x[..., None], y[..., None], image.long()], -1).flatten(0, 1)
        # Apple's GPUs have no float64. No matrix product either: autocast and TF32 would round it.
        precise = torch.float32 if device.type == "mps" else torch.float64
        matrix = torch.tensor(geometry.embedding(settings), dtype=precise, device=device)
        # Added in the order of the CPU's kernel. Many pixels lie just on a face between two simplices, where
        # the last bit decides which vertex exists, and so what the blur can reach.
        position = features[:, :1] * matrix[:, 0]
        for feature in range(1, geometry.FEATURES):
            position += features[:, feature, None] * matrix[:, feature]
        whole = position.floor()
        parts, axes = (position - whole).sort(dim=1, descending=True, stable=True)
        self.weights = (F.pad(parts, (1, 0), value=1.0) - F.pad(parts, (0, 1))).float()

        steps = torch.tensor(geometry.STEPS, device=device)
        origin = (whole.long() * steps[:-1]).sum(1, keepdim=True)
        keys, self.corners = torch.cat([origin, steps[axes]], 1).cumsum(1).unique(return_inverse=True)

        def find(wanted: Tensor) -> Tensor:
            """Absent vertices get the row past the last, which holds zeros."""
            found = torch.searchsorted(keys, wanted).clamp(max=len(keys) - 1)
            return F.pad(torch.where(keys[found] == wanted, found, len(keys)), (0, 1), value=len(keys))

        self.neighbours = [(find(keys + step), find(keys - step)) for step in steps]
        self.size = len(keys) + 1
        self.weights = self.weights * self.filter(self.weights.new_ones(len(features), 1)).rsqrt()

    def filter(self, q: Tensor) -> Tensor:
        """Splat, blur and slice `q`, (N, C)."""
        values = q.new_zeros(self.size, q.shape[1])
        for corners, weights in zip(self.corners.T, self.weights.T, strict=True):
            values.index_add_(0, corners, q * weights[:, None])
        for after, before in self.neighbours:
            values.add_(values[after].add_(values[before]), alpha=0.5)
        out = torch.zeros_like(q)
        for corners, weights in zip(self.corners.T, self.weights.T, strict=True):
            out.addcmul_(values[corners], weights[:, None])
        return out


def _smooth(q: Tensor, taps: Tensor) -> Tensor:
    """Filter the first axis of `q`, (A, B, C), with `geometry.taps`."""
    radius = taps.shape[1] // 2
    padded, out = F.pad(q, (0, 0, 0, 0, radius, radius)), torch.zeros_like(q)
    for offset, tap in enumerate(taps.T):
        out.addcmul_(padded[offset : offset + len(q)], tap[:, None, None])
    return out


@torch.no_grad()
def mean_field(image: Tensor, probabilities: Tensor, settings: CRFSettings) -> Tensor:
    """Refine checked float32 `probabilities` (C, H, W) with `image` (H, W, 3), on their device."""
    q = probabilities.permute(1, 2, 0).contiguous()
    q = torch.where(q.sum(-1, keepdim=True) == 0, 1 / q.shape[-1], q)
    unary, lattice = q.log(), _Lattice(image, settings)
    down, across = (q.new_tensor(geometry.taps(length, settings.smoothness_xy)) for length in q.shape[:2])
    for _ in range(settings.iterations):
        smoothed = _smooth(_smooth(q, down).transpose(0, 1), across).transpose(0, 1)
        logits = unary.add(lattice.filter(q.flatten(0, 1)).view_as(q), alpha=settings.appearance_weight)
        q = logits.add_(smoothed, alpha=settings.smoothness_weight).softmax(-1)
    return q.permute(2, 0, 1).contiguous()
