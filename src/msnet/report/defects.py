"""Inspection data in a report: which bad parts are missed, and what a rule trades for catching them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from msnet.evaluation.answers import ImageVerdict
from msnet.measure.verdicts.rule import VerdictRule
from msnet.report.class_rows import ClassRow

_BACKGROUND_SHARE = 0.8  # where one class covers this much, the others may be defects


@dataclass(frozen=True)
class RuleResults:
    """A run's rule on the scored images."""

    rule: VerdictRule
    images: Sequence[ImageVerdict]
    fitted: int  # how many of them it was fitted on

    @property
    def defective(self) -> int:
        return sum(image.defective for image in self.images)

    @property
    def good(self) -> int:
        return len(self.images) - self.defective

    @property
    def missed(self) -> list[ImageVerdict]:
        return [image for image in self.images if image.missed]

    @property
    def false_rejects(self) -> list[ImageVerdict]:
        return [image for image in self.images if image.falsely_rejected]

    def trade_off(self) -> NDArray[np.float64]:
        """(N, 2): the shares of false rejects and of misses, from the highest threshold to the lowest."""
        scores = np.array([image.verdict.score for image in self.images])
        defective = np.array([image.defective for image in self.images])
        thresholds = np.r_[np.inf, np.unique(scores)[::-1]]
        misses = np.searchsorted(np.sort(scores[defective]), thresholds) / self.defective
        rejects = 1 - np.searchsorted(np.sort(scores[~defective]), thresholds) / self.good
        return np.stack([rejects, misses], axis=1)


def missed_defects(rows: Sequence[ClassRow]) -> list[ClassRow]:
    """On data that is mostly background, the other classes that the masks miss in some images."""
    if not any(row.share >= _BACKGROUND_SHARE for row in rows):
        return []
    missed = [row for row in rows if row.missed and row.share < _BACKGROUND_SHARE]
    return sorted(missed, key=lambda row: -len(row.missed))
