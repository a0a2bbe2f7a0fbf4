"""Guessing the class of the pixels between strokes.

Strokes are far from the outlines, so one classifier on all features would lean on the Slave's tokens alone, and
draw blobs. So two are fitted apart, and their probabilities multiplied: the tokens say what a thing is, and
colour and fine contrast say where it ends. Nor do strokes show how rare a class is, so each image's shares are
estimated by expectation maximisation. The dense CRF then carries the result along the image's edges.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import ndimage
from torch import Tensor

from msnet.classes import IGNORE
from msnet.crf import CRFSettings, refine
from msnet.training.live.classifier import minimise_loss
from msnet.training.live.encoder import points_of, resized, values_at

_PIXELS_OF_A_CLASS = 150  # that each image gives to the fit
_TOKEN_DECAY, _COLOUR_DECAY = 2e-2, 2e-3
_COLOUR_UNITS = 64
_COLOUR_WEIGHT = 0.6
# Neither classifier may rule a class out: a token covers both sides of an edge, and strokes miss some colours.
_TOKEN_DOUBT, _COLOUR_DOUBT = 0.07, 0.02
_SMALLEST_SHARE = 0.003
_SHARE_ROUNDS = 4
_SPARE_LEAD = 1.0  # in logits: what a thin class needs to survive the CRF
_NOT_DRAWN = -30.0  # the logit of a class that nothing speaks for
_CRF = CRFSettings(
    appearance_weight=4, appearance_xy=30, appearance_rgb=10, smoothness_weight=2, iterations=5
)
_SURE = 0.7
_CLEAR_COLOUR = 0.3  # the lead in colour logits that may overrule the tokens


@dataclass(frozen=True)
class StrokedImage:
    """An image at the scale at which the model sees it."""

    rgb: NDArray[np.uint8]  # (H, W, 3)
    bands: NDArray[np.float32]  # (bands, H, W)
    drawn: NDArray[np.int16]  # (H, W)
    tokens: Tensor  # (channels, h, w)
    known: Tensor | None  # (C, h, w): the logits of a model that is already trained


class LinearClassifier:
    """Logistic regression on standardised features, in which every class of `labels` counts alike."""

    def __init__(self, features: Tensor, labels: Tensor, offsets: Tensor, decay: float) -> None:
        """`features` are (N, D), `labels` (N,), and `offsets` (C, N) logits to which its own are added."""
        mean = features.mean(0)
        std = features.std(0, correction=0).clamp(min=1e-3)
        targets = (torch.arange(len(offsets))[:, None] == labels).float()
        shares = 1 / labels.bincount()[labels]
        start = torch.zeros(len(offsets), len(mean)), torch.zeros(len(offsets))
        weights, bias = minimise_loss(
            (features - mean) / std, offsets, targets, shares / shares.sum(), *start, decay=decay
        )
        self._weights = weights / std
        self._bias = bias - self._weights @ mean

    def logits(self, maps: Tensor) -> Tensor:
        """(D, H, W) -> (C, H, W)."""
        return torch.einsum("cd,dhw->chw", self._weights, maps) + self._bias[:, None, None]


class Guesser:
    """Learns from the drawn pixels of some images, to label the other pixels of the same images."""

    def __init__(self, images: Sequence[StrokedImage], num_classes: int) -> None:
        rng = np.random.default_rng(0)
        examples = [_examples(image, num_classes, rng) for image in images]
        labels, tokens, colours, known = map(torch.cat, zip(*examples, strict=True))
        self._drawn = labels.bincount(minlength=num_classes) > 0
        not_drawn = _NOT_DRAWN * ~self._drawn[:, None]
        self._barred = not_drawn * (images[0].known is None)  # a trained model knows the others too
        self._by_tokens = LinearClassifier(tokens, labels, known.T + self._barred, _TOKEN_DECAY)

        # A random hidden layer lets a linear classifier give each class several colours.
        generator = torch.Generator().manual_seed(0)
        spread = colours.std(0, correction=0).clamp(min=1e-3) * math.sqrt(colours.shape[1])
        self._directions = torch.randn(colours.shape[1], _COLOUR_UNITS, generator=generator) / spread[:, None]
        centres = colours[torch.randint(len(colours), (_COLOUR_UNITS,), generator=generator)]
        self._thresholds = (centres * self._directions.T).sum(1)
        self._by_colour = LinearClassifier(self._hidden(colours), labels, not_drawn, _COLOUR_DECAY)

        by_tokens = self._token_evidence(self._by_tokens.logits(tokens.T[:, None]) + known.T[:, None])
        logits = by_tokens + _COLOUR_WEIGHT * self._colour_evidence(colours[None])
        self._leads = _leads(logits[:, 0], labels)
        if images[0].known is not None:  # it already allows for the rarity of the classes that it finds
            found = labels[known.argmax(1) == labels].bincount(minlength=num_classes)
            self._leads *= 2 * found < labels.bincount(minlength=num_classes)

    def labels(self, image: StrokedImage) -> NDArray[np.int16]:
        """(H, W): the drawn labels, the guess where it is sure, and IGNORE elsewhere."""
        logits = resized(self._by_tokens.logits(image.tokens.float()), image.drawn.shape)
        if image.known is not None:
            logits = logits + resized(image.known, image.drawn.shape)
        by_tokens = self._token_evidence(logits)
        by_colour = self._colour_evidence(_colour_features(image.bands))
        logits = by_tokens + _COLOUR_WEIGHT * by_colour
        chances = (logits - _rarity(logits, self._leads)).softmax(0).numpy()
        is_drawn = image.drawn != IGNORE
        chances[:, is_drawn] = np.arange(len(chances))[:, None] == image.drawn[is_drawn]
        confidence, guess = torch.from_numpy(refine(image.rgb, chances, _CRF)).max(0)

        # A rare class that only the tokens can tell must not be painted over for being rare.
        favourite = by_tokens.max(0).indices
        colour_lead = by_colour.gather(0, guess[None])[0] - by_colour.gather(0, favourite[None])[0]
        is_sure = (confidence >= _SURE) & ((guess == favourite) | (colour_lead > _CLEAR_COLOUR))
        return np.where(is_sure.numpy() & ~is_drawn, guess.numpy(), image.drawn).astype(np.int16)

    def _token_evidence(self, logits: Tensor) -> Tensor:
        """(C, H, W) logits -> log probabilities that rule out only the classes that nothing speaks for."""
        chances = (logits + self._barred[:, None]).softmax(0)
        return (chances + _TOKEN_DOUBT / len(chances)).log() + self._barred[:, None]

    def _colour_evidence(self, colours: Tensor) -> Tensor:
        """(H, W, D) -> (C, H, W): the log of how much likelier than by chance each drawn class is."""
        hidden = self._hidden(colours).permute(2, 0, 1)
        logits = self._by_colour.logits(hidden)
        ratios = torch.ones_like(logits)
        ratios[self._drawn] = logits[self._drawn].softmax(0) * self._drawn.sum()
        return (ratios + _COLOUR_DOUBT).log()

    def _hidden(self, colours: Tensor) -> Tensor:
        return (colours @ self._directions - self._thresholds).relu_()


def _examples(
    image: StrokedImage, num_classes: int, rng: np.random.Generator
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Some drawn pixels of each class: their labels, tokens, colour features and known logits."""
    chosen = []
    for row in np.unique(image.drawn[image.drawn != IGNORE]):
        chosen.append(rng.permutation(np.flatnonzero(image.drawn == row))[:_PIXELS_OF_A_CLASS])
    pixels = np.concatenate(chosen)
    points = points_of(pixels, image.drawn.shape)
    known = torch.zeros(len(pixels), num_classes)
    if image.known is not None:
        known = values_at([image.known], points)
    labels = torch.from_numpy(image.drawn.take(pixels)).long()
    colours = _colour_features(image.bands).flatten(0, 1)[pixels]
    return labels, values_at([image.tokens.float()], points), colours, known


def _colour_features(bands: NDArray[np.float32]) -> Tensor:
    """(H, W, D): a pixel's colour and brightness, and how much brighter it is than its surroundings."""
    smooth = ndimage.gaussian_filter(bands, 0.7, axes=(1, 2))
    grey = smooth.mean(0)
    features = [*(smooth - grey), grey]
    for sigma in (2, 6):
        features.append(grey - ndimage.gaussian_filter(grey, sigma))
    return torch.from_numpy(np.stack(features, axis=2))


def _leads(logits: Tensor, labels: Tensor) -> Tensor:
    """(C,): the lead that each class can spare at three quarters of its drawn pixels, from their (C, N) logits."""
    leads = torch.zeros(len(logits))
    (first, second), (winner, _) = logits.topk(2, dim=0)
    for row in labels[winner == labels].unique():
        leads[row] = (first - second)[(labels == row) & (winner == row)].quantile(0.25)
    return (leads - _SPARE_LEAD).clamp(min=0)


def _rarity(logits: Tensor, leads: Tensor) -> Tensor:
    """(C, 1, 1): what to take off (C, H, W) logits, which treat all classes as equally common.

    It is the log of how much rarer than the commonest each class is, but no more than its lead. Corrective
    strokes lie on hard pixels and give small leads, and a rare class would otherwise vanish.
    """
    logits = logits[:, ::4, ::4].contiguous()
    rarity = torch.zeros(len(logits), 1, 1)
    for _ in range(_SHARE_ROUNDS):
        shares = (logits - rarity).softmax(0).mean((1, 2), keepdim=True) + _SMALLEST_SHARE
        rarity = torch.minimum((shares.max() / shares).log(), leads[:, None, None])
    return rarity
