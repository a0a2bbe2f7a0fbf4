"""The paper's SGD, and our pair: Muon for hidden convolutions, AdamW for the rest."""

from collections import defaultdict
from typing import Any

import torch
from torch import Tensor, nn

from msnet.models import SegmentationModel
from msnet.training.recipe import Recipe

_PAPER_SCORER_RATES = {"scorers.16.": 0.1, "scorers.8.": 0.01}  # pool4 and pool3
# The correction starts at zero, and must soon outweigh the Slave's scores to draw a line that the Slave blurs.
CORRECTION_RATE = 8.0
_MOMENTUM = 0.9
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)  # the polynomial's published coefficients
_ADAM_RMS = 0.2  # typical size of an AdamW update; matching it lets both share one rate


class Muon(torch.optim.Optimizer):
    """Momentum whose update is made nearly orthogonal (Jordan and others, 2024). torch's takes no convolutions."""

    def __init__(self, groups: list[dict[str, Any]], lr: float, dtype: torch.dtype) -> None:
        super().__init__(groups, {"lr": lr})
        self._dtype = dtype

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                state = self.state[weight]
                if not state:
                    state["momentum"] = torch.zeros_like(weight)
                state["momentum"].lerp_(weight.grad, 1 - _MOMENTUM)
                ahead = weight.grad.lerp(state["momentum"], _MOMENTUM).permute(0, 2, 3, 1)
                update = orthogonalise(ahead.flatten(1).to(self._dtype))
                rate = group["lr"] * _ADAM_RMS * max(update.shape) ** 0.5
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.add_(update.reshape(ahead.shape).permute(0, 3, 1, 2), alpha=-rate)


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


def make_optimisers(
    model: SegmentationModel, recipe: Recipe, dtype: torch.dtype
) -> list[torch.optim.Optimizer]:
    """Each group has a `factor`, by which the schedule's rate is multiplied."""
    trained = {name: parameter for name, parameter in model.named_parameters() if parameter.requires_grad}
    rate = recipe.learning_rate
    if recipe.recipe == "paper":
        factors = {parameter: _paper_factor(name) for name, parameter in trained.items()}
        return [torch.optim.SGD(_groups(factors, recipe), rate, _MOMENTUM, fused=True)]
    # The first layer reads pixels and the last ones write classes: neither is a map between features.
    outer = {layer.weight for layer in model.class_layers()}
    hidden = {
        p: 1.0 for name, p in trained.items() if p.dim() == 4 and p not in outer and ".blocks.0." not in name
    }
    others = {
        p: CORRECTION_RATE if "correction" in name else 1.0 for name, p in trained.items() if p not in hidden
    }
    for parameter in model.parameter_groups()["links"]:  # both normalise the gradient, so scaling that would do nothing
        (hidden if parameter in hidden else others)[parameter] *= recipe.link_rate
    return [
        torch.optim.AdamW(_groups(others, recipe), rate, (_MOMENTUM, 0.99), fused=True),
        Muon(_groups(hidden, recipe), rate, dtype),
    ]


def _paper_factor(name: str) -> float:
    scorer = next((rate for part, rate in _PAPER_SCORER_RATES.items() if part in name), 1.0)
    return scorer * (2 if name.endswith(".bias") else 1)


def _groups(factors: dict[nn.Parameter, float], recipe: Recipe) -> list[dict[str, Any]]:
    groups = defaultdict(list)
    for parameter, factor in factors.items():
        groups[factor, recipe.weight_decay if parameter.dim() > 1 else 0.0].append(parameter)
    return [
        {"params": each, "factor": factor, "weight_decay": decay} for (factor, decay), each in groups.items()
    ]
