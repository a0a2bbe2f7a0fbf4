"""The top of the report: a verdict, and what to fix first. Each rule states the figure that set it off."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from msnet.data import Problem
from msnet.evaluation import Evaluation
from msnet.metrics import Reliability, Scores
from msnet.report.class_rows import GOOD_IOU, RARE_SHARE, ROUGH_IOU, ClassRow, Confusion
from msnet.report.wording import listed, percent, plural

_FEW_IMAGES = 20
_LONGER = "Raise --time, --steps or --epochs."


@dataclass(frozen=True)
class Verdict:
    grade: str  # good, rough or poor
    answer: str
    reason: str


@dataclass(frozen=True)
class Fix:
    action: str
    reason: str
    section: str  # the anchor of the evidence


def verdict(evaluation: Evaluation, rows: Sequence[ClassRow], trained: int) -> Verdict:
    scores = Scores(evaluation.scores.matrix)  # absent classes say nothing here, whatever the averaging
    labelled = [row for row in rows if row.grade != "absent"]
    if not labelled:
        return Verdict("poor", "These images cannot tell.", "They have no labelled pixel.")
    if trained:
        reason = f"The model trained on {trained:,} of them. Score it on images that it has not seen."
        return Verdict("poor", "These images cannot tell.", reason)
    commonest = max(labelled, key=lambda row: row.share)
    if len(labelled) == 1:
        reason = f"All their labels are {listed([commonest])}. Score images that hold the other classes too."
        return Verdict("rough", "These images cannot tell.", reason)
    if scores.miou < scores.baseline().miou + 0.02:
        reason = f"It does little or no better than always guessing {listed([commonest])}."
        return Verdict("poor", "Not yet.", reason)
    good, rough, poor = (
        [row for row in labelled if row.grade == grade] for grade in ("good", "rough", "poor")
    )
    bar = f"{GOOD_IOU:.0%} IoU"
    if len(good) == len(labelled):
        reason = f"All {len(labelled)} classes in their labels reach {bar}."
        if evaluation.images < _FEW_IMAGES:
            reason += f" But that rests on only {plural(evaluation.images, 'image')}."
            return Verdict("rough", "Probably, on images like these.", reason)
        return Verdict("good", "Yes, on images like these.", reason)
    weak = f" Do not rely on it for {listed(sorted(poor, key=lambda row: -row.share))}." if poor else ""
    # Background is easy, so the commonest class alone earns no recommendation.
    if any(row is not commonest for row in good):
        reason = f"{len(good)} of the {len(labelled)} classes in the labels reach {bar}.{weak}"
        return Verdict(
            "rough", f"For {'some' if 4 * len(good) >= len(labelled) else 'a few'} classes.", reason
        )
    beyond = f"Apart from {listed([commonest])}, no" if commonest.iou >= ROUGH_IOU else "No"
    if any(row is not commonest for row in rough):
        reason = f"Only {listed(good)} reaches {bar}." if good else f"No class reaches {bar}."
        return Verdict("rough", "Only for rough outlines.", reason + weak)
    return Verdict("poor", "Not yet.", f"{beyond} class reaches {ROUGH_IOU:.0%} IoU.")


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
    if evaluation.gallery and (suspects := evaluation.gallery.suspect_count):
        reason = f"In {plural(suspects, 'image')} the model is sure of another class over a solid area."
        yield Fix("Check the doubtful labels.", reason, "suspects")
    if problems:
        yield Fix("Look at the data's problems.", f"The checks found {len(problems):,}.", "problems")
    if evaluation.images < evaluation.offered:
        reason = f"The time limit allowed {evaluation.images:,}. Run msnet evaluate with --report."
        yield Fix(f"Score all {evaluation.offered:,} images.", reason, "scores")
    elif evaluation.images < _FEW_IMAGES:
        reason = f"Scores from {plural(evaluation.images, 'image')} can move a long way on the next ones."
        yield Fix("Score more images.", reason, "scores")
    if absent := [row for row in rows if row.grade == "absent"]:
        reason = "No scored label holds that, so nothing here shows whether the model finds it."
        yield Fix(f"Score images with {listed(absent, 3)}.", reason, "classes")
    if reliability and reliability.error > 0.05:
        reason = f"It is off by {100 * reliability.error:.1f} points on average on these images."
        yield Fix("Do not read the confidence as a probability.", reason, "confidence")


def _training(log: Sequence[Mapping[str, Any]]) -> Iterator[Fix]:
    checks = [row for row in log if row.get("val_miou") is not None]
    if len(checks) < 2:  # a short run validates only at its end, so the loss has to tell
        losses = [row["loss"] for row in log if row.get("loss") is not None]
        if quarter := len(losses) // 4:
            before, end = fmean(losses[-2 * quarter : -quarter]), fmean(losses[-quarter:])
            if end < 0.95 * before:
                reason = f"The loss was still falling near the end, from {before:.2f} to {end:.2f}. {_LONGER}"
                yield Fix("Train for longer.", reason, "training")
        return
    last, best = checks[-1], max(checks, key=lambda row: row["val_miou"])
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
    never = sorted((row for row in rows if row.never_predicted), key=lambda row: -row.share)
    if never:
        reason = "In the labels, but never predicted. Add examples, or merge into a similar class."
        if untaught := [row for row in never if row.training_share == 0]:
            reason += f" The training images hold no {listed(untaught, 3, 'or')} at all."
        yield Fix(f"Teach it {listed(never, 3)}.", reason, "classes")
    weak = [row for row in rows if row.grade in ("rough", "poor") and not row.never_predicted]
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
        known = row.training_share >= 0  # NaN where the training pixels were not given
        share, among = (row.training_share, "training") if known else (row.share, "scored")
        if share < RARE_SHARE:
            action = f"Label more {listed([row])}."
            amount = f"only {percent(share, small=True)}" if share else "none"
            reason += f". It makes up {amount} of the {among} pixels"
        else:
            action = f"Check the labels of {listed([row])}, and add examples."
        yield Fix(action, reason + ".", "confusions")
