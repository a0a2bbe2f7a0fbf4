"""The top of the report: a verdict, and what to fix first. Each rule states the figure that set it off."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter, itemgetter
from statistics import fmean
from typing import Any

from msnet.data import Problem
from msnet.evaluation import Evaluation
from msnet.metrics import FEWEST_TO_RESAMPLE, Reliability, Scores
from msnet.report.class_rows import (
    FEWEST_IMAGES,
    FEWEST_PIXELS,
    GOOD_IOU,
    RARE_SHARE,
    ROUGH_IOU,
    ClassRow,
    Confusion,
    with_grade,
)
from msnet.report.wording import listed, percent, plural

_FEW_IMAGES = 20
_FEWEST_PIXELS = 10_000  # labelled, for any verdict
_CANNOT_TELL = "These images cannot tell."
_LONGER = "Raise --time, --steps or --epochs."


@dataclass(frozen=True)
class Verdict:
    grade: str  # good, rough, poor or ungraded
    answer: str
    reason: str


@dataclass(frozen=True)
class Fix:
    action: str
    reason: str
    section: str  # the anchor of the evidence


def verdict(evaluation: Evaluation, rows: Sequence[ClassRow], trained: int) -> Verdict:
    labelled = with_grade(rows, "good", "rough", "poor", "ungraded")
    doubt = _why_no_verdict(evaluation, labelled, trained)
    if doubt:
        return Verdict("ungraded", _CANNOT_TELL, doubt)
    scores = Scores(evaluation.scores.matrix)  # absent classes say nothing here, whatever the averaging
    commonest = max(labelled, key=attrgetter("share"))
    if scores.miou < scores.baseline().miou + 0.02:
        reason = f"It does little or no better than always guessing {listed([commonest])}."
        return Verdict("poor", "Not yet.", reason)

    good, rough, poor = with_grade(rows, "good"), with_grade(rows, "rough"), with_grade(rows, "poor")
    bar = f"{GOOD_IOU:.0%} IoU"
    if len(good) == len(labelled):
        reason = f"All {len(labelled)} classes in their labels reach {bar}."
        if evaluation.images < _FEW_IMAGES:
            reason += f" But that rests on only {plural(evaluation.images, 'image')}."
            return Verdict("rough", "Probably, on images like these.", reason)
        return Verdict("good", "Yes, on images like these.", reason)

    limits = ""
    if poor:
        limits += f" Do not rely on it for {listed(_largest_first(poor))}."
    ungraded = with_grade(rows, "ungraded")
    if ungraded:
        limits += f" These images hold too little of {listed(_largest_first(ungraded))} to tell."
    # Background is easy, so the commonest class alone earns no recommendation.
    if set(good) - {commonest}:
        how_many = "some" if 4 * len(good) >= len(labelled) else "a few"
        reason = f"{len(good)} of the {len(labelled)} classes in the labels reach {bar}."
        return Verdict("rough", f"For {how_many} classes.", reason + limits)
    if set(rough) - {commonest}:
        reason = f"No graded class reaches {bar}."
        if good:
            reason = f"Only {listed(good)} reaches {bar}."
        return Verdict("rough", "Only for rough outlines.", reason + limits)
    reason = f"No graded class reaches {ROUGH_IOU:.0%} IoU."
    if commonest.iou >= ROUGH_IOU:
        reason = f"Apart from {listed([commonest])}, no graded class reaches {ROUGH_IOU:.0%} IoU."
    return Verdict("poor", "Not yet.", reason)


def _why_no_verdict(evaluation: Evaluation, labelled: Sequence[ClassRow], trained: int) -> str | None:
    if not labelled:
        return "They have no labelled pixel."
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
        return f"They hold too little of {listed(_largest_first(ungraded))} for a grade."
    return None


def _largest_first(rows: Sequence[ClassRow]) -> list[ClassRow]:
    return sorted(rows, key=attrgetter("share"), reverse=True)


def fixes(
    evaluation: Evaluation,
    rows: Sequence[ClassRow],
    confusions: Sequence[Confusion],
    reliability: Reliability | None,
    log: Sequence[Mapping[str, Any]],
    problems: Sequence[Problem],
) -> Iterator[Fix]:
    """What to do, the likeliest gain first."""
    yield from _training(log)
    yield from _classes(rows, confusions)
    if evaluation.gallery and evaluation.gallery.suspect_count:
        suspects = plural(evaluation.gallery.suspect_count, "image")
        reason = f"In {suspects} the model is sure of another class over a solid area."
        yield Fix("Check the doubtful labels.", reason, "suspects")
    if problems:
        yield Fix("Look at the data's problems.", f"The checks found {len(problems):,}.", "problems")
    if evaluation.sampled:
        reason = f"These scores are estimates from {evaluation.coverage()}. Run msnet evaluate with --report."
        yield Fix("Score the whole split.", reason, "scores")
    elif evaluation.images < _FEW_IMAGES:
        reason = f"Scores from {plural(evaluation.images, 'image')} can move a long way on the next ones."
        yield Fix("Score more images.", reason, "scores")
    ungraded = with_grade(rows, "ungraded")
    if ungraded:
        reason = (
            f"A grade takes {FEWEST_IMAGES} images that hold the class, and {FEWEST_PIXELS:,} of its pixels."
        )
        yield Fix(f"Score more images with {listed(ungraded, 3)}.", reason, "classes")
    absent = with_grade(rows, "absent")
    if absent:
        reason = "No scored label holds that, so nothing here shows whether the model finds it."
        yield Fix(f"Score images with {listed(absent, 3)}.", reason, "classes")
    if reliability and reliability.error > 0.05:
        reason = f"It is off by {100 * reliability.error:.1f} points on average on these images."
        yield Fix("Do not read the confidence as a probability.", reason, "confidence")


def _training(log: Sequence[Mapping[str, Any]]) -> Iterator[Fix]:
    checks = [row for row in log if row.get("val_miou") is not None]
    if len(checks) < 2:  # a short run validates only at its end, so the loss has to tell
        losses = [row["loss"] for row in log if row.get("loss") is not None]
        quarter = len(losses) // 4
        if quarter:
            before, end = fmean(losses[-2 * quarter : -quarter]), fmean(losses[-quarter:])
            if end < 0.95 * before:
                reason = f"The loss was still falling near the end, from {before:.2f} to {end:.2f}. {_LONGER}"
                yield Fix("Train for longer.", reason, "training")
        return
    last, best = checks[-1], max(checks, key=itemgetter("val_miou"))
    earlier = [row["val_miou"] for row in checks if row["step"] <= 0.75 * last["step"]]
    if earlier and last["val_miou"] > max(earlier) + 0.01:
        reason = (
            f"Validation mIoU was still rising near the end, from {percent(max(earlier))} to "
            f"{percent(last['val_miou'])}. {_LONGER}"
        )
        yield Fix("Train for longer.", reason, "training")
    elif best["val_miou"] > last["val_miou"] + 0.02:
        reason = (
            f"Validation mIoU peaked at {percent(best['val_miou'])} at step {best['step']:,} and ended at "
            f"{percent(last['val_miou'])}, so more time alone is unlikely to help."
        )
        yield Fix("Label more images.", reason, "training")


def _classes(rows: Sequence[ClassRow], confusions: Sequence[Confusion]) -> Iterator[Fix]:
    never = _largest_first([row for row in rows if row.never_predicted])
    if never:
        reason = "In the labels, but never predicted. Add examples, or merge into a similar class."
        untaught = [row for row in never if row.training_share == 0]
        if untaught:
            reason += f" The training images hold no {listed(untaught, 3, 'or')} at all."
        yield Fix(f"Teach it {listed(never, 3)}.", reason, "classes")
    weak = [row for row in with_grade(rows, "rough", "poor") if not row.never_predicted]
    # Among many classes the very lowest scores are slivers, so those of some size go first.
    for row in sorted(weak, key=lambda row: (row.share < 0.001, row.iou))[:3]:
        reason = f"Its IoU is {percent(row.iou)}"
        lost = next((each for each in confusions if each.labelled is row), None)
        if row.precision < row.recall:
            reason += f", and only {row.precision:.0%} of its predicted pixels are right"
        elif not lost or lost.of_class < 0.1:
            reason += f", and only {row.recall:.0%} of it is found"
        else:
            reason += f", and {lost.of_class:.0%} of it is taken for {listed([lost.predicted])}"
        share, among = row.share, "scored"
        if row.training_share >= 0:  # NaN where the training pixels were not given
            share, among = row.training_share, "training"
        if share < RARE_SHARE:
            action = f"Label more {listed([row])}."
            amount = f"only {percent(share, small=True)}" if share else "none"
            reason += f". It makes up {amount} of the {among} pixels"
        else:
            action = f"Check the labels of {listed([row])}, and add examples."
        yield Fix(action, reason + ".", "confusions")
