"""The top of the report: whether the model can be used. Each rule states the figure that set it off."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import attrgetter

from msnet.evaluation import Evaluation
from msnet.metrics import FEWEST_TO_RESAMPLE, Scores
from msnet.report.class_rows import (
    FEW_IMAGES,
    GOOD_IOU,
    ROUGH_IOU,
    ClassRow,
    largest_first,
    with_grade,
)
from msnet.report.defects import RuleResults, missed_defects
from msnet.report.wording import listed, plural

_FEWEST_PIXELS = 10_000  # labelled, for any verdict
_MISSED_SHARE = 0.05
_CANNOT_TELL = "These images cannot tell."


@dataclass(frozen=True)
class Assessment:
    grade: str  # good, rough, poor or ungraded
    answer: str
    reason: str


def verdict(
    evaluation: Evaluation, rows: Sequence[ClassRow], trained: int, results: RuleResults | None = None
) -> Assessment:
    """By the pixels. But good outlines are no "yes" where whole defects are missed."""
    found = _by_pixels(evaluation, rows, trained)
    missed = missed_defects(rows)
    if results and results.defective:
        misses = f"{len(results.missed):,} of {plural(results.defective, 'defective image')}"
        rejects = f"{len(results.false_rejects):,} of {plural(results.good, 'good one')}"
        return replace(found, reason=f"{found.reason} Its rule passes {misses}, and fails {rejects}.")
    if not missed:
        return found
    row = missed[0]
    reason = (
        f"{found.reason} It misses {listed([row])} in {len(row.missed):,} of {plural(row.images, 'image')}."
    )
    if found.grade == "good" and any(len(each.missed) > _MISSED_SHARE * each.images for each in missed):
        return Assessment("rough", "For outlines, but not to catch every case.", reason)
    return replace(found, reason=reason)


def _by_pixels(evaluation: Evaluation, rows: Sequence[ClassRow], trained: int) -> Assessment:
    labelled = with_grade(rows, "good", "rough", "poor", "ungraded")
    doubt = _why_no_verdict(evaluation, labelled, trained)
    if doubt:
        return Assessment("ungraded", _CANNOT_TELL, doubt)
    scores = Scores(evaluation.scores.matrix)  # absent classes say nothing here, whatever the averaging
    commonest = max(labelled, key=attrgetter("share"))
    if scores.miou < scores.baseline().miou + 0.02:
        reason = f"It does little or no better than always guessing {listed([commonest])}."
        return Assessment("poor", "Not yet.", reason)

    good, rough, poor = with_grade(rows, "good"), with_grade(rows, "rough"), with_grade(rows, "poor")
    bar = f"{GOOD_IOU:.0%} IoU"
    if len(good) == len(labelled):
        reason = f"All {len(labelled)} classes in their labels reach {bar}."
        if evaluation.images < FEW_IMAGES:
            reason += f" But that rests on only {plural(evaluation.images, 'image')}."
            return Assessment("rough", "Probably, on images like these.", reason)
        return Assessment("good", "Yes, on images like these.", reason)

    limits = ""
    if poor:
        limits += f" Do not rely on it for {listed(largest_first(poor))}."
    ungraded = with_grade(rows, "ungraded")
    if ungraded:
        limits += f" These images hold too little of {listed(largest_first(ungraded))} to tell."
    # Background is easy, so the commonest class alone earns no recommendation.
    if set(good) - {commonest}:
        how_many = "some" if 4 * len(good) >= len(labelled) else "a few"
        reason = f"{len(good)} of the {len(labelled)} classes in the labels reach {bar}."
        return Assessment("rough", f"For {how_many} classes.", reason + limits)
    if set(rough) - {commonest}:
        reason = f"No graded class reaches {bar}."
        if good:
            reason = f"Only {listed(good)} reaches {bar}."
        return Assessment("rough", "Only for rough outlines.", reason + limits)
    reason = f"No graded class reaches {ROUGH_IOU:.0%} IoU."
    if commonest.iou >= ROUGH_IOU:
        reason = f"Apart from {listed([commonest])}, no graded class reaches {ROUGH_IOU:.0%} IoU."
    return Assessment("poor", "Not yet.", reason)


def _why_no_verdict(evaluation: Evaluation, labelled: Sequence[ClassRow], trained: int) -> str | None:
    if not labelled:
        return "They have no labelled pixel."
    if evaluation.strokes and trained:
        return "The model learnt from these very strokes. Look at its masks, or score it on full masks."
    if evaluation.strokes:
        return (
            "Their labels are strokes, which miss the outlines. Look at its masks, or score it on full masks."
        )
    if trained:
        return f"The model trained on {trained:,} of them. Score it on images that it has not seen."
    if evaluation.own_output:
        return f"The labels of {len(evaluation.own_output):,} of them are the model's own output."
    if len(labelled) == 1:
        return f"All their labels are {listed(labelled)}. Score images that hold the other classes too."
    images = sum(image.labelled_classes > 0 for image in evaluation.per_image)
    if images < FEWEST_TO_RESAMPLE or evaluation.pixels < _FEWEST_PIXELS:
        return (
            f"They are {plural(images, 'image')} with {plural(evaluation.pixels, 'labelled pixel')}, and a "
            f"verdict takes {FEWEST_TO_RESAMPLE} with {_FEWEST_PIXELS:,}."
        )
    ungraded = with_grade(labelled, "ungraded")
    if len(labelled) - len(ungraded) < 2:
        return f"They hold too little of {listed(largest_first(ungraded))} for a grade."
    return None
