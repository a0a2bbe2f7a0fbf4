"""Fitting a run's pass-or-fail rule on labelled images that it has not learnt from."""

import os
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from msnet import inference, store
from msnet.classes import ClassTable, fold
from msnet.data import DataOptions, Sample
from msnet.data.dataset import inspect_dataset
from msnet.errors import DataError, RunError, SettingsError
from msnet.evaluation import Selection, select_samples
from msnet.evaluation.history import History
from msnet.evaluation.run_scores import parse_options
from msnet.evaluation.selection import count
from msnet.images import Window
from msnet.inference.inputs import ImagePart, InputImage
from msnet.inference.inspection import Inspection, appearance_at, model_scale
from msnet.inference.predictor import Predictor
from msnet.measure.verdicts.appearance import Appearance, fit_limits
from msnet.measure.verdicts.rule import Verdict, VerdictRule, conformal_threshold, images_needed
from msnet.progress import bar, note
from msnet.tuning.tuner import writable_run

_MOST_TRAINING_IMAGES = 200  # whose appearance is measured


@dataclass(frozen=True)
class FittedRule:
    """The stored rule, and its verdicts on the images that it was fitted on, by name."""

    rule: VerdictRule
    defective: list[tuple[str, Verdict]]
    good: list[tuple[str, Verdict]]
    description: str  # of the images

    @property
    def missed(self) -> list[str]:
        return [name for name, verdict in self.defective if verdict.passed]

    @property
    def false_rejects(self) -> list[str]:
        return [name for name, verdict in self.good if not verdict.passed]


def tune_threshold(
    run: str | os.PathLike[str],
    data: str | os.PathLike[str],
    classes: str | Sequence[str],
    miss_rate: float = 0.05,
    *,
    split: str | None = None,
    scaling: Literal["fit", "tile"] | None = None,
    device: str = "auto",
    precision: str = "auto",
    overwrite: bool = False,
    options: DataOptions | None = None,
    **data_options: Any,
) -> FittedRule:
    """Fit a rule that passes at most `miss_rate` of the images with any of `classes`, and store it in `run`.

    The keywords are those of `evaluate`. A rule that the user has edited is replaced only with `overwrite`.
    """
    if not 0 < miss_rate < 1:
        raise SettingsError(f"--miss-rate is a share between 0 and 1, such as 0.05, and not {miss_rate:g}.")
    folder = writable_run(run)
    config = store.read_config(folder)
    _require_replaceable(folder, overwrite)
    rows = _defect_rows(config.classes, [classes] if isinstance(classes, str) else classes)
    names = [config.classes.names[row] for row in rows]
    options = options or parse_options(data_options)
    chosen = select_samples(folder, Path(data), options, split)
    history = History(folder)
    samples = _unseen(chosen, history)
    defective = [sample for sample in samples if sample.counts.keys() & rows]
    good = [sample for sample in samples if not sample.counts.keys() & rows]
    _require_enough(len(defective), names, miss_rate, chosen)

    segmenter = inference.load(folder, device=device, precision=precision, scaling=scaling)
    scores, appearances = _inspect(segmenter, defective + good, names)
    known = appearances + _training_appearances(segmenter, _training_images(chosen, history))
    rule = VerdictRule(
        classes=names,
        threshold=conformal_threshold(scores[: len(defective)], scores[len(defective) :], miss_rate),
        miss_rate=float(miss_rate),
        defective=len(defective),
        good=len(good),
        limits=fit_limits(known),
        scaling=segmenter.preprocessing.scaling,
        temperature=segmenter.temperature,
    )
    rule = replace(rule, checksum=rule.digest())
    _require_replaceable(folder, overwrite)  # the user may have edited it meanwhile
    _store(folder, rule, samples, segmenter.config.checksum)

    verdicts = []
    for sample, score, appearance in zip(defective + good, scores, appearances, strict=True):
        verdicts.append((sample.name, rule.judge(score, appearance)))
    description = _describe(samples, chosen, history)
    return FittedRule(rule, verdicts[: len(defective)], verdicts[len(defective) :], description)


def _defect_rows(table: ClassTable, names: Sequence[str]) -> list[int]:
    folded = [fold(name) for name in table.names]
    rows = set()
    for name in names:
        if fold(name) not in folded:
            raise SettingsError(f"--class names {name!r}, and the classes are: {', '.join(table.names)}.")
        rows.add(folded.index(fold(name)))
    if not 0 < len(rows) < len(table):
        raise SettingsError(f"Give --class for each defect, and not for the rest: {', '.join(table.names)}.")
    return sorted(rows)


def _unseen(chosen: Selection, history: History) -> list[Sample]:
    """The labelled images that the run did not train on. Copies of one picture count once."""
    unseen = {}
    for sample in history.in_blocks(chosen.samples, chosen.dataset):
        if sample.counts and sample.digest not in history.trained:
            unseen[sample.digest] = sample
    if not unseen and chosen.trained:
        raise DataError(
            "The model trained on all of these images, and misses less in them than in new ones. "
            "Nothing was stored. Give a folder of other labelled images, or another --split."
        )
    return list(unseen.values())


def _require_enough(defective: int, names: Sequence[str], miss_rate: float, chosen: Selection) -> None:
    needed = images_needed(miss_rate)
    if defective >= needed:
        return
    fix = f"Label {needed - defective:,} more"
    if len(chosen.dataset.found) > 1:
        fix += ", or add --split all to take those of every split"
    if defective:
        fix += f", or ask for --miss-rate {-(-1000 // (defective + 1)) / 1000:g}"
    raise DataError(
        f"A miss rate of {100 * miss_rate:g}% needs at least {needed:,} images with {' or '.join(names)} that "
        f"the model has not trained on, and there are {defective:,}. Nothing was stored. {fix}."
    )


def _inspect(
    predictor: Predictor, samples: Sequence[Sample], defects: Sequence[str]
) -> tuple[list[float], list[Appearance]]:
    scores, appearances = [], []
    parts = [ImagePart(sample.image, sample.window) for sample in samples]
    with bar("Scoring", len(parts)) as progress:
        for result in predictor.stream_many(parts):
            pieces = iter(result)  # raises the error of an image that cannot be read
            assert result.image is not None
            inspection = Inspection(result.image, defects).add_all(pieces)
            scores.append(inspection.score)
            appearances.append(inspection.appearance())
            progress.advance()
    return scores, appearances


def _training_images(chosen: Selection, history: History) -> list[Sample]:
    """Some of the run's training images, if they are in the same folder."""
    dataset = chosen.dataset
    if "train" in dataset.found and "train" not in dataset.splits:
        dataset = inspect_dataset(dataset.root, chosen.options, classes=dataset.classes, splits=["train"])
    samples = history.in_blocks(dataset.splits.get("train") or dataset.splits.get("all", ()), dataset)
    trained = [sample for sample in samples if sample.digest in history.trained]
    return random.Random(0).sample(trained, min(len(trained), _MOST_TRAINING_IMAGES))


def _training_appearances(predictor: Predictor, samples: Sequence[Sample]) -> list[Appearance]:
    run, appearances = predictor.preprocessing, []
    for sample in samples:
        image = InputImage(ImagePart(sample.image, sample.window), run, predictor.rgb_bands)
        appearances.append(appearance_at(image, model_scale(Window(0, 0, *sample.image_size), run)))
    return appearances


def _describe(samples: Sequence[Sample], chosen: Selection, history: History) -> str:
    if not history.known:
        return f"{count(samples)}. The run does not list its training images: none of these may be one."
    return f"{count(samples)} of {Path(chosen.dataset.root).resolve().name} that the model did not train on."


def _require_replaceable(folder: Path, overwrite: bool) -> None:
    rule = store.read_config(folder).verdict
    if rule and rule.edited and not overwrite:
        raise RunError(
            f"The pass-or-fail rule in {folder / store.CONFIG} was changed after tune-threshold stored it. "
            "Tune a copy of the run, or pass --overwrite to replace it."
        )


def _store(folder: Path, rule: VerdictRule, samples: Sequence[Sample], checksum: str | None) -> None:
    config = store.read_config(folder)
    if config.checksum != checksum:
        raise RunError(f"The model in {folder} was replaced meanwhile. Nothing was stored. Run this again.")
    if config.verdict:
        before = config.verdict
        note(
            f"Replacing the rule for {' or '.join(before.classes)}, whose threshold was {before.threshold:g}."
        )
    seen = [store.SeenImage(sample.name, sample.digest, sample.window) for sample in samples]
    store.write_split(folder, "threshold", seen)
    store.write_config(folder, replace(config, verdict=rule))
