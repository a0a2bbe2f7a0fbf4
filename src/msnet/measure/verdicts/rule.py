"""The rule that passes or fails an image, and the conformal bound on its misses."""

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from fractions import Fraction
from typing import Any, Literal, NamedTuple

from msnet.measure.verdicts.appearance import Appearance, Limits, how_unlike, measure_names

_VERSION = 1  # of the score and of the measures of appearance


class Verdict(NamedTuple):
    """It is true if the image passes. The score is None for an image that could not be scored."""

    verdict: Literal["pass", "fail"]
    score: float | None
    reason: str = ""

    @property
    def passed(self) -> bool:
        return self.verdict == "pass"

    def __bool__(self) -> bool:
        return self.passed


@dataclass(frozen=True)
class VerdictRule:
    """An image fails from a score of `threshold`, or if its appearance is outside `limits`."""

    classes: list[str]  # the defects
    threshold: float
    miss_rate: float  # that was asked for
    defective: int  # how many images it was fitted on
    good: int
    limits: Limits
    scaling: str  # the scores hold for this scaling and temperature
    temperature: float
    checksum: str = ""  # of the rest as it was fitted, which tells a rule that the user has edited
    version: int = _VERSION

    def judge(self, score: float, appearance: Appearance) -> Verdict:
        unlike = how_unlike(appearance, self.limits)
        if unlike:
            return Verdict("fail", score, f"unlike the training images: {unlike}")
        if score < self.threshold:  # so that NaN fails
            return Verdict("pass", score)
        return Verdict("fail", score, f"defect: {' or '.join(self.classes)}")

    def digest(self) -> str:
        text = json.dumps(asdict(replace(self, checksum="")), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    @property
    def edited(self) -> bool:
        return self.checksum != self.digest()


def parse_rule(stored: Any, class_names: Sequence[str], bands: int) -> VerdictRule:
    """The reverse of `asdict`. Raises ValueError or TypeError for a rule that might pass a bad image."""
    rule = VerdictRule(**stored)
    if rule.version != _VERSION:
        raise ValueError(f"the verdict rule is in version {rule.version}")
    names = set(rule.classes)
    ranges = list(dict(rule.limits).values())
    checks = {
        "name some of the model's classes": bool(names) and names < set(class_names),
        "have a threshold from 0 to 1": 0 <= rule.threshold <= 1,
        "have a miss rate between 0 and 1": 0 < rule.miss_rate < 1,
        "count its images": rule.defective > 0 and rule.good >= 0,
        "have limits for every measure": set(rule.limits) == set(measure_names(bands)),
        "have finite limits, low then high": all(-math.inf < low < high < math.inf for low, high in ranges),
    }
    for check, holds in checks.items():
        if not holds:
            raise ValueError(f"the verdict rule must {check}")
    return rule


def images_needed(miss_rate: float) -> int:
    """The fewest defective images that can support `miss_rate`."""
    return math.ceil(1 / Fraction(str(miss_rate))) - 1


def conformal_threshold(defective: Sequence[float], good: Sequence[float], miss_rate: float) -> float:
    """A score that a new defective image falls below with a probability of at most `miss_rate`.

    Among n + 1 exchangeable scores the new one is equally likely to take each rank, so it is below the kth
    lowest of the other n with a probability of at most k / (n + 1). Any lower threshold keeps the bound, so
    it moves halfway down to the next score, which allows for rounding on other hardware. Where all good
    scores are below it, it moves halfway to those: no plain defect then has to pass.
    """
    rank = math.floor(Fraction(str(miss_rate)) * (len(defective) + 1))
    if rank < 1:
        raise ValueError(f"A miss rate of {miss_rate} takes {images_needed(miss_rate)} defective images.")
    threshold = sorted(defective)[rank - 1]
    if len(good) and max(good) < threshold:
        return (threshold + max(good)) / 2
    below = [score for score in (*defective, *good) if score < threshold]
    return (threshold + max(below, default=threshold)) / 2
