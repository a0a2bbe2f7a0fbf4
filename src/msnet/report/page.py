"""Fills the template. Every name passes through Jinja's autoescaping, and the page runs no script."""

import datetime
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import jinja2
from numpy.typing import ArrayLike

from msnet.data import Problem
from msnet.evaluation import Evaluation
from msnet.evaluation.gallery import SURE, Example
from msnet.files import write_text
from msnet.report import advice, charts, class_rows, figures, wording
from msnet.report.actions import Adviser
from msnet.report.commands import Commands
from msnet.report.defects import RuleResults, missed_defects
from msnet.report.doubts import doubtful_labels
from msnet.store import RunConfig

_PLOTTED_CLASSES = 12


def write_report(path: Path, evaluation: Evaluation, config: RunConfig, **parts: Any) -> None:
    """Write `render_report`'s page into a folder that is ours, such as a run, whatever is there."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    write_text(Path(path), render_report(evaluation, config, **parts))


def render_report(
    evaluation: Evaluation,
    config: RunConfig,
    *,
    description: str,
    log: Sequence[Mapping[str, Any]] = (),
    problems: Sequence[Problem] = (),
    class_pixels: ArrayLike | None = None,
    trained: int = 0,
    commands: Commands = Commands(),  # noqa: B008 (it is frozen)
) -> str:
    """The report of `evaluation`, which was made with `details=True`, as HTML.

    `description` says what the images are and what else they were used for, and `trained` how many of them
    the model trained on. `log` is the run's training log, and `class_pixels` its (C,) training pixels.
    """
    rows = class_rows.class_rows(evaluation, class_pixels)
    confusions = class_rows.confusions(evaluation, rows)
    reliability = evaluation.reliability(config.temperature)
    doubtful = doubtful_labels(evaluation)
    results = None
    if config.verdict and evaluation.verdicts:
        fitted = evaluation.selection.fitted if evaluation.selection else 0
        results = RuleResults(config.verdict, evaluation.verdicts, fitted)
    actions = Adviser(evaluation, rows, confusions, commands).actions(
        results=results, doubtful=doubtful, reliability=reliability, log=log, problems=problems
    )
    objects = {}
    object_charts: dict[class_rows.ClassRow, list[charts.Chart]] = {}
    for own in sorted(evaluation.class_objects, key=lambda own: -(own.found + own.missed)):
        objects[rows[own.row]] = own
        if len(object_charts) < _PLOTTED_CLASSES:
            object_charts[rows[own.row]] = charts.object_charts(own)
    by_kind = defaultdict(list)
    for problem in problems:
        by_kind[problem.kind].append(problem)

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("msnet.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"percent": wording.percent, "plural": wording.plural, "clip": wording.clip}
    page = templates.get_template("report.html").render(
        evaluation=evaluation,
        scores=evaluation.scores,
        baseline=evaluation.scores.baseline(),
        config=config,
        date=datetime.date.today(),
        description=description and description.rstrip(". ") + ".",
        verdict=advice.verdict(evaluation, rows, trained, results),
        fixes=list(actions),
        results=results,
        trade_off_chart=results and charts.trade_off_chart(results),
        missed_defects=missed_defects(rows),
        objects=objects,
        object_charts=object_charts,
        doubtful=doubtful,
        rows=rows,
        confusions=confusions,
        matrix=class_rows.matrix(evaluation, rows),
        reliability=reliability,
        reliability_chart=reliability and charts.reliability_chart(reliability),
        training_charts=charts.training_charts(log),
        last_logged=log[-1] if log else None,
        problems=by_kind,
        figures=_figures(evaluation, rows, doubtful),
        limits=class_rows,
        sure=SURE,
    )
    # A file name that is not valid Unicode must not cost the whole report.
    return page.encode(errors="replace").decode()


def _figures(
    evaluation: Evaluation, rows: Sequence[class_rows.ClassRow], doubtful: Sequence[str]
) -> dict[str, list[figures.Figure]]:
    ranked = [image.iou for image in evaluation.per_image if image.labelled_classes]
    if not evaluation.gallery or not ranked:
        return {}
    chosen, colours = (
        evaluation.gallery.showcase(statistics.median(ranked), doubtful),
        evaluation.classes.colours,
    )
    twins: list[Example] = []
    for example in chosen.improved + (chosen.typical or chosen.worst)[:2]:
        if example.slave is not None and example.counts.name not in [each.counts.name for each in twins]:
            twins.append(example)
    parts = {
        "worst": chosen.worst,
        "typical": chosen.typical,
        "best": chosen.best,
        "suspects": chosen.suspects,
        "twins": twins,
        "misses": chosen.misses,
    }
    drawn = {}
    for part, examples in parts.items():
        drawn[part] = [figures.figure(example, rows, colours, part) for example in examples]
    return drawn
