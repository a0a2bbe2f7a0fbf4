import dataclasses
from collections import Counter

import numpy as np
import pytest

from msnet.data import open_dataset
from msnet.evaluation import draw_subset
from tests.toys import write_scenes


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return open_dataset(write_scenes(tmp_path_factory.mktemp("scenes"), {"": 3}, size=(120, 160)))


def long_tail(dataset, seed, images=200, classes=12):
    """Samples whose class n is in about 1 in 1.6**n of the images."""
    rng = np.random.default_rng(seed)
    samples = []
    for number in range(images):
        present = np.flatnonzero(rng.random(classes) < 1.6 ** -np.arange(classes) * 0.95)
        counts = {int(row): int(rng.integers(100, 1000)) for row in present}
        samples.append(dataclasses.replace(dataset.split("all")[0], name=str(number), counts=counts))
    return samples


def pixels(samples, weights, classes):
    return [
        sum(w * s.counts.get(row, 0) for s, w in zip(samples, weights, strict=True)) for row in range(classes)
    ]


@pytest.mark.parametrize("seed", range(20))
def test_every_class_is_held_in_enough_images_whatever_the_budget(dataset, seed):
    samples = long_tail(dataset, seed)
    subset = draw_subset(samples, dataset.classes, 1 + 3 * seed, seed=seed)
    held, there = (
        Counter(row for each in group for row in each.counts) for group in (subset.samples, samples)
    )
    assert all(held[row] >= min(5, there[row]) for row in there)
    assert 30 <= subset.images == len({each.name for each in subset.samples}) < 100
    assert sum(subset.weights) == pytest.approx(subset.offered) and subset.offered == 200
    assert subset == draw_subset(samples, dataset.classes, 1 + 3 * seed, seed=seed)


def test_the_weighted_counts_are_unbiased(dataset):
    samples = long_tail(dataset, 0)
    draws = [draw_subset(samples, dataset.classes, 30, seed=seed) for seed in range(400)]
    mean = np.mean([pixels(draw.samples, draw.weights, 12) for draw in draws], axis=0)
    assert mean == pytest.approx(pixels(samples, [1] * 200, 12), rel=0.05)


def test_a_budget_that_pays_for_all_takes_all(dataset):
    subset = draw_subset(dataset.split("all"), dataset.classes, 3)
    assert (subset.samples, subset.weights) == (dataset.split("all"), (1, 1, 1))


def test_large_images_give_random_blocks_from_all_over(dataset):
    samples = dataset.split("all")
    draws = [draw_subset(samples, dataset.classes, 60, [100] * 3, seed=seed) for seed in range(60)]
    assert all(draw.images == 3 and draw.cost < 120 for draw in draws)
    mean = np.mean([pixels(draw.samples, draw.weights, 3) for draw in draws], axis=0)
    assert mean == pytest.approx(pixels(samples, [1] * 3, 3), rel=0.1)
    covered = np.zeros((120, 160), bool)
    for draw in draws:
        for block in draw.samples:
            covered[block.window.slices] = True
    assert covered.all()
