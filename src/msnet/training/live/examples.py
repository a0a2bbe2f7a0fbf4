"""The labelled pixels that the live model learns from. Their number is bounded, however much is labelled."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from msnet.training.live.encoder import Features, points_of, values_at
from msnet.training.live.image_labels import UNLABELLED, ImageLabels, Plane
from msnet.training.live.live_images import LiveImage

_IN_ALL = 4096
_FROM_AN_IMAGE = 192  # of one class, at most
_FROM_THE_NEWEST = 64  # at least, while the others are thinned
_FEWEST = 4
_MOST_IMAGES = 64  # for each class
_ACCEPTED_WEIGHT = 0.25


class Examples(NamedTuple):
    """Pixels of one class in one image, in such an order that the first few stand for all."""

    features: Tensor  # (n, channels)
    run_scores: Tensor  # (n, the run's classes)
    weights: Tensor  # (n,)
    is_stroke: Tensor  # (n,)

    def first(self, count: int) -> "Examples":
        if len(self.weights) <= count:
            return self
        return Examples(*(column[:count].clone() for column in self))


class ExamplePool:
    """Examples by class value and image. Under UNLABELLED are pixels from anywhere, whatever their label."""

    def __init__(self) -> None:
        self._examples: dict[int, dict[LiveImage, Examples]] = {}  # the newest image last

    @property
    def classes(self) -> list[int]:
        return sorted(self._examples.keys() - {UNLABELLED})

    def has_enough(self, classes: Collection[int]) -> bool:
        return all(len(self._examples.get(value, ())) >= _MOST_IMAGES for value in classes)

    def groups(self) -> Iterator[tuple[int, LiveImage, Examples]]:
        for value in sorted(self._examples):
            for image, examples in self._examples[value].items():
                yield value, image, examples

    def replace(self, image: LiveImage, found: dict[int, Examples], *, newest: bool) -> None:
        """Hold `found` for `image`. Unless it is the `newest`, it pushes no other image out."""
        for value in {*self._examples, *found}:
            by_image = self._examples.pop(value, {})
            by_image.pop(image, None)
            if value in found and newest:
                by_image[image] = found[value]
            elif value in found:
                by_image = {image: found[value]} | by_image
            if by_image:
                self._examples[value] = by_image
        self._thin()

    def merge(self, source: int, into: int) -> None:
        for image, examples in self._examples.pop(source, {}).items():
            by_image = self._examples.setdefault(into, {})
            if image in by_image:
                examples = _interleaved(by_image[image], examples)
            by_image[image] = examples
        self._thin()

    def remove(self, value: int) -> None:
        self._examples.pop(value, None)

    def _thin(self) -> None:
        for by_image in self._examples.values():
            for image in list(by_image)[:-_MOST_IMAGES]:
                del by_image[image]
            share = max(_FEWEST, _IN_ALL // (len(self._examples) * len(by_image)))
            *older, newest = by_image
            for image in older:
                by_image[image] = by_image[image].first(share)
            by_image[newest] = by_image[newest].first(max(share, _FROM_THE_NEWEST))


def draw_examples(features: Features, labels: ImageLabels, latest: Plane) -> dict[int, Examples]:
    """Each class's examples. The latest stroke, the other drawn pixels and the accepted ones take turns."""
    rng = np.random.default_rng(0)
    valid = np.ones(latest.shape, bool) if features.valid is None else features.valid
    is_drawn = labels.drawn != UNLABELLED
    kinds = [
        (latest, valid),
        (labels.drawn, valid & (latest == UNLABELLED)),
        (labels.accepted, valid & ~is_drawn),
    ]
    turns: dict[int, list[NDArray[np.intp]]] = {}
    for plane, allowed in kinds:
        pixels = np.flatnonzero(allowed & (plane != UNLABELLED))
        values = plane.ravel()[pixels]
        for value in np.flatnonzero(np.bincount(values)).tolist():
            turns.setdefault(value, []).append(_some(pixels[values == value], rng))
    if not turns:
        return {}
    turns[UNLABELLED] = [_some(np.flatnonzero(valid), rng)]

    found = {}
    for value, parts in turns.items():
        pixels = np.concatenate(parts)[_in_turns([len(part) for part in parts])][:_FROM_AN_IMAGE]
        points = points_of(pixels, latest.shape)
        weights = torch.ones(len(pixels))
        is_stroke = torch.zeros(len(pixels), dtype=torch.bool)
        if value != UNLABELLED:
            weights[torch.from_numpy(~is_drawn.ravel()[pixels])] = _ACCEPTED_WEIGHT
            is_stroke = torch.from_numpy(labels.strokes.ravel()[pixels] == value)
        run_scores = values_at([features.run_scores], points)
        found[value] = Examples(values_at(features.maps, points), run_scores, weights, is_stroke)
    return found


def _some(pixels: NDArray[np.intp], rng: np.random.Generator) -> NDArray[np.intp]:
    return rng.choice(pixels, min(len(pixels), _FROM_AN_IMAGE), replace=False)


def _in_turns(lengths: list[int]) -> NDArray[np.intp]:
    """The order that takes one from each of several joined lists in turn."""
    return np.argsort(np.concatenate([np.arange(length) for length in lengths]), kind="stable")


def _interleaved(one: Examples, other: Examples) -> Examples:
    order = torch.from_numpy(_in_turns([len(one.weights), len(other.weights)]))
    return Examples(*(torch.cat(pair)[order] for pair in zip(one, other, strict=True)))
