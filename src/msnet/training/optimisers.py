"""Muon, and parameter groups that each learn at a multiple of the schedule's rate."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # the polynomial's published coefficients
_ADAM_RMS = 0.2  # typical size of an AdamW update; matching it lets both share one rate


class Muon(torch.optim.Optimizer):
    """Momentum whose update is made nearly orthogonal (Jordan and others, 2024). torch's takes no convolutions."""

    def __init__(self, groups: list[dict[str, Any]], dtype: torch.dtype) -> None:
        super().__init__(groups, {"lr": torch.zeros(())})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            decay = 1 - group["lr"] * group["weight_decay"]
            for weight in group["params"]:
                state = self.state[weight]
                if not state:
                    state["momentum"] = torch.zeros_like(weight)
                state["momentum"].lerp_(weight.grad, 1 - MOMENTUM)
                ahead = weight.grad.lerp(state["momentum"], MOMENTUM).permute(0, 2, 3, 1)
                update = orthogonalise(ahead.flatten(1).to(self._dtype))
                size = _ADAM_RMS * max(update.shape) ** 0.5
                update = update.reshape(ahead.shape).permute(0, 3, 1, 2)
                weight.mul_(decay).addcmul_(update, group["lr"], value=-size)


def orthogonalise(matrix: Tensor) -> Tensor:
    """Keep the singular vectors, and bring the singular values near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


def grouped(factors: dict[nn.Parameter, float], weight_decay: float) -> list[dict[str, Any]]:
    """An optimiser's groups, each with the `factor` of its learning rate. Biases and norms have no decay."""
    members = defaultdict(list)
    for parameter, factor in factors.items():
        decay = weight_decay if parameter.dim() > 1 else 0.0
        members[factor, decay].append(parameter)
    groups = []
    for (factor, decay), parameters in members.items():
        groups.append({"params": parameters, "factor": factor, "weight_decay": decay})
    return groups
