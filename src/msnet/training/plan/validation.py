"""How much validation a budget can afford, and on which images.

Costs are counted in passes: one pass predicts one fitted image, or one tile.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

from msnet import distributed
from msnet.data import Sample
from msnet.evaluation import Subset, draw_subset, evaluate_samples
from msnet.inference import Segmenter
from msnet.store import RunConfig
from msnet.training.plan.recipe import Recipe

_CHECK_SHARE = 0.008  # of the budget, for each check during training
_FINAL_SHARE = 0.03  # for the final scores, where they come from a sample ...
_WHOLE_SHARE = 0.1  # ... which they do only if the whole split would take more than this
_WHOLE_WITH_STEPS = 500.0  # passes that a budget in steps always affords
_FEWEST_CHECKED = 8  # on fewer, the best model would be a matter of luck
_TILE_OVERLAP = 1.6


@dataclass(frozen=True)
class ValidationPlan:
    checks: int  # during training, evenly spaced, the last at its end
    check_passes: float
    final_passes: float

    def to_check(self, samples: Sequence[Sample], config: RunConfig) -> Subset | None:
        if not self.checks or not samples:
            return None
        costs = [cost(sample, config) for sample in samples]
        return draw_subset(
            samples, config.classes, self.check_passes, costs, fewest=_FEWEST_CHECKED, per_class=0
        )

    def to_score(self, samples: Sequence[Sample], config: RunConfig) -> Subset:
        """All of `samples`, or a random part that holds every class, whatever that costs."""
        costs = [cost(sample, config) for sample in samples]
        if sum(costs) <= self.final_passes * _WHOLE_SHARE / _FINAL_SHARE:
            return Subset.whole(samples, sum(costs))
        return draw_subset(samples, config.classes, self.final_passes, costs)


def plan_validation(recipe: Recipe, size: int, pass_seconds: float) -> ValidationPlan:
    """With a budget in steps the plan depends on no clock, so that a run can be repeated exactly."""
    if recipe.time:
        passes = recipe.time / pass_seconds * distributed.world_size()
        final = _FINAL_SHARE * passes
        checks = 0 if passes < 400 else 4
    else:
        steps = recipe.steps or 0
        passes = steps * recipe.batch_size * math.prod(recipe.crop_shape) / size**2 * recipe.training_cost
        final = _FINAL_SHARE * max(passes, _WHOLE_WITH_STEPS / _WHOLE_SHARE)
        checks = 0 if steps < 20 else 4
    if passes > 20_000:
        checks = 10
    return ValidationPlan(checks, max(_FEWEST_CHECKED, _CHECK_SHARE * passes), final)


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


def time_a_pass(segmenter: Segmenter, samples: Sequence[Sample], budget: float) -> float:
    """Seconds to read, predict and score one pass. The first is slow, so a second is timed where it is cheap."""
    config = segmenter.config
    labelled = [sample for sample in samples if sample.counts]
    typical = sorted(labelled, key=lambda sample: cost(sample, config))[len(labelled) // 2]
    probe = draw_subset([typical], config.classes, 1, [cost(typical, config)], fewest=1, per_class=0).samples[
        0
    ]
    seconds = 0.0
    for _ in range(2):
        start = time.monotonic()
        evaluate_samples(segmenter, [probe])
        seconds = distributed.from_main(time.monotonic() - start)
        if seconds > 0.03 * budget:
            break
    return seconds / cost(probe, config)
