"""How much validation a budget can afford, and on which images.

Costs are counted in passes: one pass predicts one fitted image, or one tile.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from msnet import distributed
from msnet.data import Sample, block_of
from msnet.evaluation import evaluate_samples
from msnet.images import Window
from msnet.inference import Segmenter
from msnet.store import RunConfig
from msnet.training.recipe import Recipe

_CHECK_SHARE = 0.008  # of the budget, for each check during training
_FINAL_SHARE = 0.03  # for the final scores and the report
_FEWEST_PASSES = 8  # on fewer, the best model would be a matter of luck
_TILE_OVERLAP = 1.6


@dataclass(frozen=True)
class ValidationPlan:
    checks: int  # during training, evenly spaced, the last at its end
    check_passes: float
    final_passes: float


def plan_validation(recipe: Recipe, size: int, pass_seconds: float) -> ValidationPlan:
    """With a budget in steps the plan depends on no clock, so that a run can be repeated exactly."""
    if recipe.time:
        passes = recipe.time / pass_seconds * distributed.world_size()
        final = max(1.0, _FINAL_SHARE * passes, min(_FEWEST_PASSES, 0.1 * passes))
        checks = 0 if passes < 400 else 4
    else:
        crops = (recipe.steps or 0) * recipe.batch_size
        passes = crops * math.prod(recipe.crop_shape) / size**2 * (3.5 if recipe.recipe == "paper" else 2)
        final = max(64.0, _FINAL_SHARE * passes)
        checks = 0 if (recipe.steps or 0) < 20 else 4
    checks = 10 if passes > 20_000 else checks
    return ValidationPlan(checks, max(_FEWEST_PASSES, _CHECK_SHARE * passes), final)


def chance_margin(images: int) -> float:
    """The gap in mIoU that is put down to chance when two checks are scored on so many images.

    Taking the highest score would often keep an early model, from before the rate had fallen.
    """
    return 0.2 / math.sqrt(images)


def cost(sample: Sample, config: RunConfig) -> float:
    span = config.preprocessing.span
    if config.preprocessing.scaling == "fit" or max(sample.height, sample.width) <= span:
        return 1.0
    return max(2.0, _TILE_OVERLAP * sample.height * sample.width / span**2)


def affordable(samples: Sequence[Sample], config: RunConfig, passes: float) -> list[Sample]:
    """As many of `samples` as `passes` pay for: always the same ones, covering the classes first."""
    if sum(cost(sample, config) for sample in samples) <= passes:
        return list(samples)
    shuffled = [samples[index] for index in np.random.default_rng(0).permutation(len(samples))]
    seen: set[int] = set()
    novel = []
    for sample in shuffled:
        novel.append(not seen.issuperset(sample.counts))
        seen.update(sample.counts)
    chosen: list[Sample] = []
    largest = passes / min(len(samples), _FEWEST_PASSES)
    for index in np.argsort(np.logical_not(novel), kind="stable"):
        sample = _middle(shuffled[index], config, largest)
        passes -= cost(sample, config)
        if passes < 0 and chosen:
            break
        chosen.append(sample)
    return chosen


def _middle(sample: Sample, config: RunConfig, passes: float) -> Sample:
    """`sample`, or as much of its middle as `passes` pay for."""
    if cost(sample, config) <= max(passes, 1):
        return sample
    side = config.preprocessing.span * (
        1 if passes < 4 * _TILE_OVERLAP else math.sqrt(passes / _TILE_OVERLAP)
    )
    height, width = min(sample.height, int(side)), min(sample.width, int(side))
    top, left = sample.window[:2] if sample.window else (0, 0)
    window = Window(top + (sample.height - height) // 2, left + (sample.width - width) // 2, height, width)
    block = block_of(sample, config.classes, window)
    return block if block.counts or not sample.counts else sample


def time_a_pass(segmenter: Segmenter, samples: Sequence[Sample], budget: float) -> float:
    """Seconds to read, predict and score one pass. The first is slow, so a second is timed where it is cheap."""
    probe = affordable([sample for sample in samples if sample.counts], segmenter.config, 1)
    seconds = 0.0
    for _ in range(2):
        start = time.monotonic()
        evaluate_samples(segmenter, probe)
        seconds = distributed.from_main(time.monotonic() - start)
        if seconds > 0.03 * budget:
            break
    return seconds / cost(probe[0], segmenter.config)
