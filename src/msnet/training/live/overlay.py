"""From a classifier's scores to what the user sees: outlines on the image's edges, and strokes that win."""

import functools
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

_EDGE_STRIDE = 4
_EDGE_RADIUS = 6  # in strides
_EDGE_VARIANCE = 1e-4  # a change of colour with less is no edge
_SMALLEST_CHANCE = 0.01
_STROKE_POINTS = 32  # of one class, among those where it loses
_STROKE_MARGIN = 2.0  # by which a stroke's class is made to lead
# How far a stroke reaches: as a share of the long side, in colour, and between unit vectors of the coarsest map.
_REACH, _COLOUR_REACH, _FEATURE_REACH = 0.15, 0.3, 1.0


class LivePrediction(NamedTuple):
    """Both are (h, w): the image's size, or less if that is above 4 megapixels."""

    labels: NDArray[np.uint8]  # class values; UNLABELLED where there is no data, or none of the classes
    uncertainty: NDArray[np.uint8]  # from 0 to 255, where the two likeliest classes tie


def image_scores(classifier: Classifier, features: Features, strokes: Plane | None = None) -> Tensor:
    """(classes, h, w) over the whole image."""
    scores = classifier.scores(features)
    run_scores = classifier.run_scores(features)
    if run_scores is None:
        chances = follow_edges(scores.softmax(dim=0), features.colours)
        scores = chances.clamp_(min=_SMALLEST_CHANCE / len(chances)).log_()
    else:  # a trained Master has found the edges already
        scores = run_scores + resized(scores, run_scores.shape[1:])
    if strokes is not None:
        _raise_near_strokes(scores, classifier.values, features, strokes)
    return scores


def make_overlay(classifier: Classifier, features: Features, strokes: Plane | None) -> LivePrediction:
    size = limited_size(features.size)
    scores = image_scores(classifier, features, strokes)
    uncertainty = resized(255 * uncertainty_of(scores)[None] + 0.5, size)[0].byte().numpy()

    # One class at a time, and only those that win somewhere, so that memory does not grow with their number.
    best = torch.full(size, -torch.inf)
    rows = np.zeros(size, np.uint8)
    wins = (scores - scores.amax(dim=0)).amax(dim=(1, 2)) == 0
    for row in wins.nonzero().flatten().tolist():
        enlarged = resized(scores[row : row + 1], size)[0]
        leads = enlarged.numpy() > best.numpy()
        np.maximum(rows, leads * np.uint8(row), out=rows)
        torch.maximum(best, enlarged, out=best)
    labels = np.array(classifier.values, np.uint8).take(rows)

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


def follow_edges(chances: Tensor, colours: Tensor) -> Tensor:
    """The guided filter of He, Sun and Tang: near each pixel, `chances` become a linear function of colour.

    `chances` are (classes, h, w) and `colours` (3, h, w). The functions are found on a coarser grid.
    """
    colour_means, chance_means = _mean_nearby(colours), _mean_nearby(chances)
    variance = torch.stack([_mean_nearby(colour * colours) for colour in colours])
    variance -= colour_means[:, None] * colour_means
    variance += _EDGE_VARIANCE * torch.eye(3)[:, :, None, None]
    covariance = torch.stack([_mean_nearby(colour * chances) for colour in colours])
    covariance -= colour_means[:, None] * chance_means

    # The inverse of a symmetric 3x3 matrix, from the cross products of its rows.
    variance = variance.double()
    adjugate = torch.linalg.cross(variance.roll(-1, 0), variance.roll(-2, 0), dim=1)
    inverse = (adjugate / (adjugate[0] * variance[0]).sum(dim=0)).float()
    slopes = torch.stack([(row[:, None] * covariance).sum(dim=0) for row in inverse])
    intercept = chance_means - (slopes * colour_means[:, None]).sum(dim=0)

    filtered = resized(_box_mean(intercept), colours.shape[1:])
    for slope, colour in zip(slopes, colours, strict=True):
        filtered.addcmul_(resized(_box_mean(slope), colours.shape[1:]), colour)
    return filtered


def _mean_nearby(maps: Tensor) -> Tensor:
    """The mean of (channels, h, w) round each position of the coarser grid."""
    rows = maps.unflatten(1, (-1, _EDGE_STRIDE)).mean(dim=2)
    return _box_mean(F.avg_pool2d(rows, (1, _EDGE_STRIDE)))


def _box_mean(maps: Tensor) -> Tensor:
    """As two matrix products, which are quicker than pooling."""
    _, height, width = maps.shape
    return _averaging(height) @ (maps @ _averaging(width).T)


@functools.lru_cache(maxsize=32)
def _averaging(length: int) -> Tensor:
    """The matrix in which each row averages the positions within the radius of one."""
    positions = torch.arange(length)
    near = ((positions[:, None] - positions).abs() <= _EDGE_RADIUS).float()
    return near / near.sum(dim=1, keepdim=True)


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
        points = points_of(own[:: 1 + len(own) // (32 * _STROKE_POINTS)], strokes.shape)
        found = values_at([scores], points)
        behind = found.amax(dim=1) - found[:, row]
        losing = behind.nonzero().flatten()
        losing = losing[:: 1 + len(losing) // _STROKE_POINTS]
        if not len(losing):
            continue
        if places is None:
            places = _places(features)
            lengths = places.square().sum(dim=0).flatten()
        centres = values_at([places], points[losing])
        # The greatest of their Gaussian bumps, in logarithms, with the squared distance multiplied out.
        heights = (behind[losing] + _STROKE_MARGIN).log() - centres.square().sum(dim=1)
        bumps = torch.addmm(heights[:, None], 2 * centres, places.flatten(1))
        lift = (bumps.amax(dim=0) - lengths).exp()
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
