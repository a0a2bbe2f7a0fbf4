"""Logistic regression on an image's features. Over a trained run, it learns a correction to that run's scores."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F

from msnet.training.live.encoder import Features, resized
from msnet.training.live.examples import Examples
from msnet.training.live.image_labels import UNLABELLED
from msnet.training.live.trained_run import scores_by_value

_DECAY = 1e-3
_COARSEST_GAIN, _STAGE_GAIN, _PIXEL_GAIN = 2.0, 1.0, 1.0  # the length of a map's standardised features
_ANYWHERE_WEIGHT = 0.5  # of the pixels from anywhere, against one class's examples
_MOST_ITERATIONS = 50
_ITERATIONS_FROM_A_START = 10
_TOLERANCE = 1e-5
_FOR_VARIANCES = 1024  # examples


@dataclass(frozen=True)
class Classifier:
    values: list[int]  # the class of each score. UNLABELLED stands for everything else
    run_values: list[int]  # the class of each of the run's scores
    weights: Tensor  # (classes, channels of all maps)
    bias: Tensor  # (classes,)

    def scores(self, features: Features) -> Tensor:
        """(classes, h, w) at the working size, less the run's. Each map is scored at its own size."""
        total = self.bias[:, None, None]
        parts = self.weights.split([len(found) for found in features.maps], dim=1)
        for found, weights in zip(features.maps, parts, strict=True):
            total = resized(total, found.shape[1:]) + _linear(weights, found)
        return resized(total, features.colours.shape[1:])

    def run_scores(self, features: Features) -> Tensor | None:
        if not self.run_values:
            return None
        return scores_by_value(features.run_scores, self.run_values, self.values)


def fit(
    groups: Sequence[tuple[int, Examples]],
    channels: Sequence[int],
    run_values: list[int],
    start: Classifier | None = None,
) -> Classifier:
    """Learn from each class's examples in each image. `channels` are the maps'.

    `start` is a fit to nearly the same examples, from which a few iterations are enough.
    Classes count alike, and so do a class's images. Pixels from anywhere stand for "everything else" while
    there is one class. With a run they hold on to its scores, as does every pixel but a stroke that it has wrong.
    """
    values = sorted({value for value, _ in groups if value != UNLABELLED} | set(run_values))
    if len(values) == 1 and not run_values:
        values.append(UNLABELLED)
    if not run_values:
        groups = [(value, examples) for value, examples in groups if value in values]
    nothing = Classifier(
        values, run_values, torch.zeros(len(values), sum(channels)), torch.zeros(len(values))
    )
    if not groups:
        return nothing

    labels = torch.cat([torch.full_like(examples.weights, value) for value, examples in groups])
    targets = (torch.tensor(values)[:, None] == labels).float()
    offsets = torch.zeros_like(targets)
    if run_values:
        run_scores = torch.cat([examples.run_scores for _, examples in groups])
        offsets = scores_by_value(run_scores.T, run_values, values)
        is_stroke = torch.cat([examples.is_stroke for _, examples in groups])
        is_new = ~torch.isin(labels, torch.tensor([*run_values, UNLABELLED]))
        corrects = is_new | (is_stroke & (offsets.argmax(dim=0) != targets.argmax(dim=0)))
        if not corrects.any():
            return nothing
        targets = torch.where(corrects, targets, offsets.softmax(dim=0))

    features = torch.cat([examples.features for _, examples in groups])
    shares = _shares(groups)
    mean = shares @ features
    features -= mean
    some = slice(None, None, 1 + len(shares) // _FOR_VARIANCES)
    scale = _scale(shares[some] @ features[some].square() / shares[some].sum(), channels)
    features *= scale

    weights, bias = nothing.weights, nothing.bias
    iterations = _MOST_ITERATIONS
    if start and start.weights.any() and (start.values, start.weights.shape) == (values, weights.shape):
        weights, bias = start.weights / scale, start.bias + start.weights @ mean
        iterations = _ITERATIONS_FROM_A_START
    weights, bias = minimise_loss(features, offsets, targets, shares, weights, bias, iterations=iterations)
    weights = weights * scale
    return Classifier(values, run_values, weights, bias - weights @ mean)


def minimise_loss(
    features: Tensor,
    offsets: Tensor,
    targets: Tensor,
    shares: Tensor,
    weights: Tensor,
    bias: Tensor,
    decay: float = _DECAY,
    iterations: int = _MOST_ITERATIONS,
) -> tuple[Tensor, Tensor]:
    """The weights and bias of least cross-entropy with weight decay, from the given ones.

    `features` are (n, channels), `offsets` and `targets` (classes, n), and `shares` (n,) sum to 1.
    """
    weights, bias = weights.clone(), bias.clone()
    optimiser = torch.optim.LBFGS(
        [weights, bias],
        max_iter=iterations,
        tolerance_change=_TOLERANCE,
        history_size=10,
        line_search_fn="strong_wolfe",
    )

    def loss() -> Tensor:
        log_chances = F.log_softmax(
            _linear(weights, features.T[:, None])[:, 0] + bias[:, None] + offsets, dim=0
        )
        errors = (log_chances.exp() - targets) * shares
        weights.grad = errors @ features + decay * weights
        bias.grad = errors.sum(dim=1)
        return decay / 2 * weights.square().sum() - (targets * log_chances).sum(dim=0) @ shares

    optimiser.step(loss)
    return weights.detach(), bias.detach()


def _linear(weights: Tensor, maps: Tensor) -> Tensor:
    """(classes, channels) times (channels, h, w). On AMD processors a convolution is the quicker product."""
    batch = maps.permute(1, 2, 0)[None].permute(0, 3, 1, 2)  # strides that torch takes for channels last
    return F.conv2d(batch, weights[:, :, None, None])[0].contiguous()


def _shares(groups: Sequence[tuple[int, Examples]]) -> Tensor:
    """Each example's share of the loss. An image with only accepted pixels counts for as little as they do."""
    by_class: dict[int, list[Tensor]] = {}
    for value, examples in groups:
        weights = examples.weights
        by_class.setdefault(value, []).append(weights * (weights.max() / weights.sum()))
    parts = []
    for value, found in by_class.items():
        joined = torch.cat(found)
        parts.append(joined / joined.sum() * (_ANYWHERE_WEIGHT if value == UNLABELLED else 1.0))
    shares = torch.cat(parts)
    return shares / shares.sum()


def _scale(variances: Tensor, channels: Sequence[int]) -> Tensor:
    """What each channel is multiplied by, so that a map counts the same whatever its width and its units."""
    gains = [_COARSEST_GAIN] + [_STAGE_GAIN] * (len(channels) - 2) + [_PIXEL_GAIN]
    parts = []
    for part, gain in zip(variances.split(list(channels)), gains, strict=True):
        # A channel that hardly varies among the examples may well vary elsewhere.
        softened = part + 0.1 * part.mean() + 1e-6
        parts.append(gain / (softened * len(part)).sqrt())
    return torch.cat(parts)
