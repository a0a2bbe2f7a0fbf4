"""What to do next. Each action states the figure that set it off, names its images and gives a command."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter, itemgetter
from pathlib import Path
from statistics import fmean
from typing import Any

from msnet.data import Problem
from msnet.evaluation import Evaluation
from msnet.metrics import Reliability
from msnet.report.class_rows import (
    FEW_IMAGES,
    FEWEST_IMAGES,
    FEWEST_PIXELS,
    ClassRow,
    Confusion,
    largest_first,
    with_grade,
)
from msnet.report.commands import Commands
from msnet.report.defects import RuleResults, missed_defects
from msnet.report.wording import listed, percent, plural

_MOST_IMAGES = 3  # that an action names
_THEN_TRAIN = "Add labelled images like these to the training folder, then run the second command."


@dataclass(frozen=True)
class Action:
    title: str
    reason: str
    section: str  # the anchor of the evidence
    images: Sequence[str]
    commands: Sequence[str]


@dataclass(frozen=True)
class Adviser:
    evaluation: Evaluation
    rows: Sequence[ClassRow]
    confusions: Sequence[Confusion]
    commands: Commands

    def actions(
        self,
        *,
        results: RuleResults | None = None,
        doubtful: Sequence[str] = (),
        reliability: Reliability | None = None,
        log: Sequence[Mapping[str, Any]] = (),
        problems: Sequence[Problem] = (),
    ) -> Iterator[Action]:
        """Bad parts that pass come first, and then the likeliest gain."""
        if self.evaluation.strokes:
            yield from self._with_strokes()
            yield from self._problems(problems)
            return
        if results:
            yield from self._with_rule(results)
        else:
            yield from self._without_rule()
        yield from self._training(log)
        yield from self._classes()
        if doubtful:
            reason = (
                f"In {plural(len(doubtful), 'image')} the model is sure of another class over a solid area, "
                "and elsewhere it is good at both classes."
            )
            yield self._to_look_at("Check the labels.", reason, "suspects", doubtful)
        yield from self._problems(problems)
        yield from self._evidence()
        if reliability and reliability.error > 0.05:
            reason = f"It is off by {100 * reliability.error:.1f} points on average on these images."
            title = "Do not read the confidence as a probability."
            yield self._to_look_at(title, reason, "confidence", self._worst())

    def _with_strokes(self) -> Iterator[Action]:
        """A score on strokes is too kind to say what is weak, or whether more time would help."""
        reason = "Strokes cannot show whether the outlines are right, but you can see it. Begin with these."
        yield self._to_look_at(
            "Look at the masks, and draw where they are wrong.", reason, "images", self._worst()
        )
        reason = (
            "Five or more images that it has not learnt from, labelled in full, give a score that you can quote. "
            "Put their folder in place of FULL_MASKS."
        )
        command = Commands(self.commands.run, Path("FULL_MASKS")).evaluate()
        yield Action("Score it on full masks.", reason, "scores", [], [command])

    def _problems(self, problems: Sequence[Problem]) -> Iterator[Action]:
        if problems:
            files = list(dict.fromkeys(self._below_data(problem.file) for problem in problems[:100]))
            reason = f"The checks found {len(problems):,}."
            check = [self.commands.check()]
            yield Action("Look at the data's problems.", reason, "problems", files[:_MOST_IMAGES], check)

    def _without_rule(self) -> Iterator[Action]:
        missed = missed_defects(self.rows)
        if missed:
            row = missed[0]
            reason = (
                f"The masks miss it in {len(row.missed):,} of the {plural(row.images, 'image')} that hold it. "
                "If it is a defect, do not pass parts by the masks: a rule bounds the misses."
            )
            command = self.commands.tune_threshold([each.name for each in missed[:3]])
            title = f"Fit a pass-or-fail rule for {listed([row])}."
            yield Action(title, reason, "pass-fail", row.missed[:_MOST_IMAGES], [command])

    def _with_rule(self, results: RuleResults) -> Iterator[Action]:
        rule, missed, rejected = results.rule, results.missed, results.false_rejects
        if len(missed) > rule.miss_rate * results.defective:
            reason = (
                f"It passes {len(missed):,} of {plural(results.defective, 'defective image')} here, and was "
                f"fitted for {percent(rule.miss_rate)} on average."
            )
            names = [image.name for image in missed[:_MOST_IMAGES]]
            command = self.commands.tune_threshold(rule.classes, rule.miss_rate)
            yield Action("Fit the rule again, with these images.", reason, "pass-fail", names, [command])
        if len(rejected) > 0.05 * results.good:
            reason = f"The rule fails {len(rejected):,} of {plural(results.good, 'good image')}."
            names = [image.name for image in rejected]
            yield self._to_label("Teach it the good parts that fail.", reason, "pass-fail", names)

    def _training(self, log: Sequence[Mapping[str, Any]]) -> Iterator[Action]:
        checks = [row for row in log if row.get("val_miou") is not None]
        rising = _still_improving(log, checks)
        if rising:
            command = self.commands.train(2 * log[-1]["step"])
            yield Action("Train for longer.", rising, "training", self._worst(), [command])
        elif len(checks) > 1:
            last, best = checks[-1], max(checks, key=itemgetter("val_miou"))
            if best["val_miou"] > last["val_miou"] + 0.02:
                reason = (
                    f"Validation mIoU peaked at {percent(best['val_miou'])} at step {best['step']:,} and "
                    f"ended at {percent(last['val_miou'])}, so more time alone is unlikely to help."
                )
                yield self._to_label("Label more images.", reason, "training", self._worst())

    def _classes(self) -> Iterator[Action]:
        never = largest_first([row for row in self.rows if row.never_predicted])
        if never:
            reason = "In the labels, but never predicted."
            untaught = [row for row in never if row.training_share == 0]
            if untaught:
                reason += f" The training images hold no {listed(untaught, 3, 'or')} at all."
            yield self._to_label(f"Teach it {listed(never, 3)}.", reason, "classes", self._worst(never[0]))
        weak = [row for row in with_grade(self.rows, "rough", "poor") if not row.never_predicted]
        # Among many classes the very lowest scores are slivers, so those of some size go first.
        for row in sorted(weak, key=lambda row: (row.share < 0.001, row.iou))[:3]:
            reason = _weakness(row, self.confusions)
            yield self._to_label(f"Label more {listed([row])}.", reason, "confusions", self._worst(row))

    def _evidence(self) -> Iterator[Action]:
        evaluation, again = self.evaluation, [self.commands.evaluate()]
        add = "Add labelled images to the scored ones, then run this."
        if evaluation.sampled:
            reason = f"These scores are estimates from {evaluation.coverage()}."
            yield Action("Score the whole split.", reason, "scores", self._worst(), again)
        elif evaluation.images < FEW_IMAGES:
            reason = f"Scores from {plural(evaluation.images, 'image')} can move a long way. {add}"
            yield Action("Score more images.", reason, "scores", self._worst(), again)
        ungraded = with_grade(self.rows, "ungraded")
        if ungraded:
            reason = f"A grade takes {FEWEST_IMAGES} images and {FEWEST_PIXELS:,} pixels of the class. {add}"
            title = f"Score more images with {listed(ungraded, 3)}."
            yield Action(title, reason, "classes", self._worst(ungraded[0]), again)
        absent = with_grade(self.rows, "absent")
        if absent:
            reason = f"No scored label holds that, so nothing here shows whether the model finds it. {add}"
            yield Action(f"Score images with {listed(absent, 3)}.", reason, "classes", [], again)

    def _to_look_at(self, title: str, reason: str, section: str, names: Sequence[str]) -> Action:
        names = names[:_MOST_IMAGES]
        files = {image.name: image.group or image.name for image in self.evaluation.per_image}
        overlay = self.commands.overlay(list(dict.fromkeys(files[name] for name in names)))
        return Action(title, reason, section, names, [overlay])

    def _to_label(self, title: str, reason: str, section: str, names: Sequence[str]) -> Action:
        look = self._to_look_at(title, reason, section, names)
        commands = [*look.commands, self.commands.train()]
        return Action(title, f"{reason} {_THEN_TRAIN}", section, look.images, commands)

    def _worst(self, row: ClassRow | None = None) -> list[str]:
        """The images with the most wrong pixels of a class, or else those with the lowest mean IoU."""
        images = [image for image in self.evaluation.per_image if image.labelled_classes]
        if row is None:
            return [image.name for image in sorted(images, key=attrgetter("iou"))[:_MOST_IMAGES]]
        wrong, number = {}, self.rows.index(row)
        for image in images:
            for _, hits, labelled, predicted in image.counts[:, image.counts[0] == number].T:
                wrong[image.name] = labelled + predicted - 2 * hits
        return sorted(wrong, key=lambda name: -wrong[name])[:_MOST_IMAGES]

    def _below_data(self, file: str) -> str:
        return file.replace("\\", "/").rpartition(f"{self.commands.data.name}/")[2]


def _still_improving(log: Sequence[Mapping[str, Any]], checks: Sequence[Mapping[str, Any]]) -> str | None:
    if len(checks) < 2:  # a short run validates only at its end, so the loss has to tell
        losses = [row["loss"] for row in log if row.get("loss") is not None]
        quarter = len(losses) // 4
        if quarter:
            before, end = fmean(losses[-2 * quarter : -quarter]), fmean(losses[-quarter:])
            if end < 0.95 * before:
                return f"The loss was still falling near the end, from {before:.2f} to {end:.2f}."
        return None
    last = checks[-1]
    earlier = [row["val_miou"] for row in checks if row["step"] <= 0.75 * last["step"]]
    if earlier and last["val_miou"] > max(earlier) + 0.01:
        change = f"from {percent(max(earlier))} to {percent(last['val_miou'])}"
        return f"Validation mIoU was still rising near the end, {change}."
    return None


def _weakness(row: ClassRow, confusions: Sequence[Confusion]) -> str:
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
    amount = percent(share, small=True) if share else "none"
    return f"{reason}. It makes up {amount} of the {among} pixels."
