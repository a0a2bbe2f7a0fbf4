"""From a classifier's scores to what the user sees: outlines on the image's edges, and strokes that win."""

from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional as F

from msnet.training.live.classifier import Classifier
from msnet.training.live.encoder import Features, points_of, resized, values_at
from msnet.training.live.image_labels import UNLABELLED, Plane
from msnet.training.live.live_images import limited_size

_EDGE_RADIUS = 2  # at half the working size
_EDGE_VARIANCE = 1e-3  # a change of colour with less is no edge
_STROKE_POINTS = 128  # of one class
_STROKE_MARGIN = 2.0  # by which a stroke's class is made to lead
# How far a stroke reaches: as a share of the long side, in colour, and between unit vectors of the coarsest map.
_REACH, _COLOUR_REACH, _FEATURE_REACH = 0.15, 0.3, 1.0


class LivePrediction(NamedTuple):
    """Both are (h, w): the image's size, or less if that is above 4 megapixels."""

    labels: NDArray[np.uint8]  # class values; UNLABELLED where there is no data, or none of the classes
    uncertainty: NDArray[np.uint8]  # from 0 to 255, where the two likeliest classes tie


def image_scores(classifier: Classifier, features: Features, strokes: Plane | None = None) -> Tensor:
    """(classes, h, w) over the whole image."""
    run_scores = classifier.run_scores(features)
    scores = follow_edges(classifier.scores(features), features.colours)
    if run_scores is not None:
        scores = run_scores + resized(scores, run_scores.shape[1:])
    if strokes is not None:
        _raise_near_strokes(scores, classifier.values, features, strokes)
    return scores


def make_overlay(classifier: Classifier, features: Features, strokes: Plane | None) -> LivePrediction:
    size = limited_size(features.size)
    scores = image_scores(classifier, features, strokes)
    unsure = resized(uncertainty_of(scores)[None], size)[0]
    uncertainty = (unsure * 255).round().byte().numpy()

    # One class at a time, and only those that win somewhere, so that memory does not grow with their number.
    best = torch.full(size, -torch.inf)
    labels = np.full(size, UNLABELLED, np.uint8)
    wins = (scores == scores.amax(dim=0)).flatten(1).any(dim=1)
    for row in wins.nonzero().flatten().tolist():
        enlarged = resized(scores[row : row + 1], size)[0]
        np.putmask(labels, enlarged.numpy() > best.numpy(), classifier.values[row])
        torch.maximum(best, enlarged, out=best)

    if strokes is not None:
        is_stroke = strokes != UNLABELLED
        labels[is_stroke], uncertainty[is_stroke] = strokes[is_stroke], 0
    if features.valid is not None:
        labels[~features.valid], uncertainty[~features.valid] = UNLABELLED, 0
    return LivePrediction(labels, uncertainty)


def uncertainty_of(scores: Tensor) -> Tensor:
    """(classes, h, w) -> (h, w): the second likeliest class's probability, over the likeliest's."""
    first = scores[0]
    second = torch.full_like(first, -torch.inf)
    for plane in scores[1:]:
        second = torch.maximum(second, torch.minimum(first, plane))
        first = torch.maximum(first, plane)
    return (second - first).exp()


def follow_edges(scores: Tensor, colours: Tensor) -> Tensor:
    """The guided filter of He, Sun and Tang: near each pixel, the scores become a linear function of colour.

    `scores` are (classes, h, w) and `colours` (3, h, w). The functions are found at half that size.
    """
    guide, small = F.avg_pool2d(colours, 2), F.avg_pool2d(scores, 2)
    guide_mean, score_mean = _box_mean(guide), _box_mean(small)
    variance = _box_mean(guide[:, None] * guide) - guide_mean[:, None] * guide_mean
    variance += _EDGE_VARIANCE * torch.eye(3)[:, :, None, None]
    covariance = _box_mean(guide[:, None] * small) - guide_mean[:, None] * score_mean

    # The inverse of a symmetric 3x3 matrix, from the cross products of its rows.
    adjugate = torch.linalg.cross(variance.roll(-1, 0), variance.roll(-2, 0), dim=1)
    inverse = adjugate / (adjugate[0] * variance[0]).sum(dim=0)
    slopes = [(row[:, None] * covariance).sum(dim=0) for row in inverse]
    intercept = score_mean
    for slope, mean in zip(slopes, guide_mean, strict=True):
        intercept = intercept - slope * mean

    filtered = resized(_box_mean(intercept), colours.shape[1:])
    for slope, colour in zip(slopes, colours, strict=True):
        filtered.addcmul_(resized(_box_mean(slope), colours.shape[1:]), colour)
    return filtered


def _box_mean(maps: Tensor) -> Tensor:
    """The mean round each position of (..., h, w)."""
    height, width = maps.shape[-2:]
    side = 2 * _EDGE_RADIUS + 1
    padded = F.pad(maps.reshape(-1, height, width), (_EDGE_RADIUS,) * 4, mode="replicate")
    rows = padded[:, :height].clone()
    for shift in range(1, side):
        rows += padded[:, shift : shift + height]
    total = rows[:, :, :width].clone()
    for shift in range(1, side):
        total += rows[:, :, shift : shift + width]
    return total.div_(side**2).reshape(maps.shape)


def _raise_near_strokes(scores: Tensor, values: list[int], features: Features, strokes: Plane) -> None:
    """Where a stroke's class loses, raise it until it leads; and nearly as much at like pixels close by."""
    pixels = np.flatnonzero(strokes != UNLABELLED)
    drawn = strokes.ravel()[pixels]
    places = None
    lifts = {}
    for row, value in enumerate(values):
        own = pixels[drawn == value]
        if not len(own):
            continue
        points = points_of(own[:: 1 + len(own) // (16 * _STROKE_POINTS)], strokes.shape)
        found = values_at([scores], points)
        behind = found.amax(dim=1) - found[:, row]
        losing = behind.nonzero().flatten()
        losing = losing[:: 1 + len(losing) // _STROKE_POINTS]
        if not len(losing):
            continue
        if places is None:
            places = _places(features)
        distances = torch.cdist(values_at([places], points[losing]), places.flatten(1).T)
        lift = distances.square_().neg_().exp_().mul_(behind[losing, None] + _STROKE_MARGIN).amax(dim=0)
        lifts[row] = lift.reshape(1, *places.shape[1:])
    for row, lift in lifts.items():
        scores[row] += resized(lift, scores.shape[1:])[0]


def _places(features: Features) -> Tensor:
    """(channels, h, w) at a quarter of the working size, in which pixels that are near and alike lie close."""
    colours = F.avg_pool2d(features.colours, 4)
    _, height, width = colours.shape
    grid = torch.stack(torch.meshgrid(torch.arange(height), torch.arange(width), indexing="ij"))
    coarsest = features.maps[0]
    # A random projection keeps distances, in few channels.
    projection = torch.randn(48, len(coarsest), generator=torch.Generator().manual_seed(0))
    projected = projection @ coarsest.flatten(1)
    projected = F.normalize(projected - projected.mean(dim=1, keepdim=True), dim=0)
    directions = resized(projected.unflatten(1, coarsest.shape[1:]), (height, width))
    return torch.cat(
        [grid / (_REACH * max(height, width)), colours / _COLOUR_REACH, directions / _FEATURE_REACH]
    )
