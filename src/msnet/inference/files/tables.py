"""The CSV files that span all images and frames: `--areas`, `--objects` and `--verdicts`."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msnet.errors import MSNetError, SettingsError
from msnet.inference.files.jobs import Job, VideoJob
from msnet.inference.files.predicting import Outcome
from msnet.inference.files.videos import frame_facts
from msnet.inference.inspection import Inspection
from msnet.inference.predictor import Predictor
from msnet.measure.table import object_columns, rounded
from msnet.measure.verdicts.rule import Verdict, VerdictRule
from msnet.terminal import show

TABLE = {"table": True}  # marks a recorded file that describes many masks


def table_paths(areas: Path | None, objects: Path | None, verdicts: Path | None = None) -> list[Path]:
    """The tables that are asked for. Refuses, before any work, names that will not do."""
    flags: dict[Path, str] = {}
    for flag, path in (("--areas", areas), ("--objects", objects), ("--verdicts", verdicts)):
        if path is None:
            continue
        if path.suffix.lower() != ".csv":
            raise SettingsError(f"{flag} takes the name of a .csv file to write, not {path}.")
        first = flags.setdefault(path.resolve(), flag)
        if first != flag:
            raise SettingsError(f"{first} and {flag} are two tables, and both are called {path}. Rename one.")
    return [path for path in (areas, objects, verdicts) if path]


def write_tables(outcome: Outcome, areas: Path | None, objects: Path | None) -> None:
    if not outcome.done and not outcome.videos:
        return
    if areas:
        _write_areas(areas, outcome)
        show(f"Wrote {areas}.")
    if objects:
        count = _write_objects(objects, outcome)
        show(f"Wrote {count} object(s) to {objects}.")


def _write_areas(path: Path, outcome: Outcome) -> None:
    """A row for each image or frame: its mean confidence, and each class's pixels, share, area and objects."""
    names, kinds = outcome.classes.table.names, outcome.classes.names
    header = ["image", "mean confidence", *names]
    header += [f"{name} share" for name in names]
    header += [f"{name} area" for name in names]
    header += ["unit", *(f"{kind} count" for kind in kinds)]
    if outcome.videos:
        header += ["frame", "time"]
    with _table(path, outcome, header) as table:
        for job, facts in outcome.done.items():
            table.writerow(_padded(_area_row(str(job.image), facts), len(header)))
        for video in outcome.videos:
            for facts in frame_facts(video):
                table.writerow([*_area_row(video.name, facts), facts["frame"], facts["time"]])


def _area_row(name: str, facts: dict[str, Any]) -> list[Any]:
    confidence = "" if facts["confidence"] is None else f"{facts['confidence']:.4f}"
    total = sum(facts["areas"]) or 1
    row = [_as_text(name), confidence, *facts["pixels"]]
    row += [rounded(area / total, 6) for area in facts["areas"]]
    return [*row, *map(rounded, facts["areas"]), facts["unit"], *facts["counts"].values()]


def _write_objects(path: Path, outcome: Outcome) -> int:
    """Join the rows that each image and video has kept. Returns how many there are."""
    bands = max(facts["bands"] for facts in (*outcome.done.values(), *outcome.videos.values()))
    when = ["frame", "time"] if outcome.videos else []
    header = ["image", *when, *object_columns(outcome.classes, bands)]
    sources = [([_as_text(str(job.image))] + [""] * len(when), job.objects) for job in outcome.done]
    sources += [([_as_text(video.name)], video.objects) for video in outcome.videos]
    count, class_column = 0, header.index("class")
    with _table(path, outcome, header) as table:
        for first_cells, kept in sources:
            with kept.open(newline="", encoding="utf-8") as file:
                for cells in csv.reader(file):
                    row = first_cells + cells
                    row[class_column] = _as_text(row[class_column])
                    table.writerow(_padded(row, len(header)))
                    count += 1
    return count


def write_verdicts(
    path: Path, jobs: Sequence[Job | VideoJob], outcome: Outcome, predictor: Predictor
) -> None:
    """A row for every image and frame. Whatever could not be predicted fails."""
    assert outcome.extras.rule is not None
    header = ["image", "verdict", "score", "reason"]
    if any(isinstance(job, VideoJob) for job in jobs):
        header += ["frame", "time"]
    verdicts = _verdicts_of_images(outcome, predictor, outcome.extras.rule)
    counts = {"pass": 0, "fail": 0}
    with _table(path, outcome, header) as table:
        for job in jobs:
            name = str(job.image) if isinstance(job, Job) else job.name
            for verdict, when in _verdicts_of_job(job, verdicts, outcome):
                score = "" if verdict.score is None else f"{verdict.score:.10g}"
                row = [_as_text(name), verdict.verdict, score, verdict.reason, *when]
                table.writerow(_padded(row, len(header)))
                counts[verdict.verdict] += 1
    show(f"Wrote {path}: {counts['pass']} pass, {counts['fail']} fail.")


def _verdicts_of_job(
    job: Job | VideoJob, of_images: dict[Job, Verdict], outcome: Outcome
) -> Iterator[tuple[Verdict, list[Any]]]:
    if isinstance(job, Job) and job in of_images:
        yield of_images[job], []
    if isinstance(job, VideoJob) and job in outcome.videos:
        for facts in frame_facts(job):
            yield Verdict(*facts["verdict"]), [facts["frame"], facts["time"]]
    if job in outcome.failed:
        yield Verdict("fail", None, f"not inspected: {outcome.failed[job]}"), []


def _verdicts_of_images(outcome: Outcome, predictor: Predictor, rule: VerdictRule) -> dict[Job, Verdict]:
    """Images that were finished before this rule was asked for are run again, and their files left alone."""
    verdicts, lacking, digest = {}, [], rule.digest()
    for job, facts in outcome.done.items():
        if facts.get("rule") == digest:
            verdicts[job] = Verdict(*facts["verdict"])
        else:
            lacking.append(job)
    for job, result in zip(lacking, predictor.stream_many(job.image for job in lacking), strict=True):
        try:
            pieces = iter(result)
            assert result.image is not None
            verdicts[job] = Inspection(result.image, rule.classes).add_all(pieces).verdict(rule)
        except MSNetError as error:
            outcome.failed[job] = str(error)
    return verdicts


@contextmanager
def _table(path: Path, outcome: Outcome, header: Iterable[str]) -> Iterator[Any]:
    with (
        outcome.out.writing(path, facts=TABLE) as scratch,
        scratch.open("w", newline="", encoding="utf-8-sig", errors="replace") as file,  # Excel needs the mark
    ):
        table = csv.writer(file)
        table.writerow(map(_as_text, header))
        yield table


def _padded(row: list[Any], length: int) -> list[Any]:
    return row + [""] * (length - len(row))


def _as_text(cell: str) -> str:
    """A spreadsheet would run a name that starts like a formula."""
    return f"'{cell}" if cell.lstrip().startswith(("=", "+", "-", "@")) else cell
