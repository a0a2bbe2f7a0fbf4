"""`msnet evaluate` and `msnet score`."""

import json as jsonlib
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from rich.console import Console
from rich.table import Column, Table

from msnet.cli.options import NO_FLAGS, DataFlags, Switch
from msnet.errors import SettingsError
from msnet.files import claim_file, writing_file
from msnet.progress import note
from msnet.terminal import printable, show

if TYPE_CHECKING:
    from msnet.evaluation import Evaluation
    from msnet.report import Commands

_CLASS_SCORES = {"iou": "IoU", "precision": "Precision", "recall": "Recall", "boundary_iou": "Boundary"}
_TOTALS = {
    "miou": "mIoU",
    "pixel_accuracy": "Pixel accuracy",
    "class_accuracy": "Class accuracy",
    "boundary_iou": "Boundary IoU",
    "calibration_error": "Calibration error",
}


def evaluate(
    run: str,
    data: Path,
    /,
    *,
    split: str | None = None,
    crf: Switch = False,
    video: Switch = False,
    objects: Switch = False,
    report: Path | None = None,
    overwrite: Switch = False,
    json: Switch = False,
    averaging: Literal["present", "ade20k"] = "present",
    scaling: Literal["fit", "tile"] | None = None,
    device: str = "auto",
    precision: Literal["auto", "fp32", "bf16"] = "auto",
    flags: DataFlags = NO_FLAGS,
) -> None:
    """Score a trained model on labelled images.

    Parameters
    ----------
    run
        A run folder, or a Hugging Face repository id.
    data
        A folder of labelled images.
    split
        train, val, test or all. By default the validation images, or all of a new folder with no splits.
    crf
        Refine with the dense CRF, using the run's tuned settings or else the published ones.
    video
        Take the images for consecutive frames, and show accuracy against speed for several key-frame intervals.
    objects
        Also count the objects found, missed and invented, and the errors of counts and areas.
    report
        Also write a self-contained report to this .html file.
    overwrite
        Replace the report even if MSNet did not write it, or it was changed since.
    json
        Print JSON in place of the table.
    averaging
        Average mIoU over the classes that are present, or over all of them as the ADE20K devkit does.
    scaling
        Override the run's rule: fit each image to the training size, or keep the scale and tile.
    device
        auto, cpu, mps, cuda or cuda:N.
    precision
        The type to compute in. auto takes bf16 where the hardware has it.
    """
    if report and (report.suffix.lower() not in (".html", ".htm") or report.is_dir()):
        raise SettingsError(f"--report takes the name of an HTML file, such as report.html, not {report}.")

    if report and video:
        raise SettingsError("A report is of still images. Leave out --report or --video.")
    if report:
        claim_file(report, overwrite=overwrite)

    from msnet import distributed, evaluation, hardware, store

    hardware.limit_threads()
    hardware.keep_freed_memory()
    with distributed.joined(hardware.choose_device(device)):
        folder = store.find_run(run)
        log = store.read_log(folder) if report else []
        result = evaluation.evaluate(
            folder,
            data,
            split,
            crf=crf,
            video=video,
            averaging=averaging,
            details=report is not None,
            objects=objects,
            scaling=scaling,
            device=device,
            precision=precision,
            **vars(flags.options()),
        )
        if not distributed.is_main():
            return
    _show(result, as_json=json)
    if report:
        from msnet.report import Commands

        _write_report(report, result, log, Commands(Path(run), data, split, flags.options()), overwrite)


def _write_report(
    path: Path, result: "Evaluation", log: list[dict[str, Any]], commands: "Commands", overwrite: bool
) -> None:
    from msnet.report import render_report

    assert result.selection
    page = render_report(
        result,
        result.selection.config,
        description=result.description,
        log=log,
        problems=result.selection.dataset.problems,
        trained=result.selection.trained,
        commands=commands,
    )
    with writing_file(path, overwrite=overwrite) as scratch:
        scratch.write_text(page, encoding="utf-8")
    note(f"Report: {path}")


def score(
    predictions: Path,
    data: Path,
    /,
    *,
    split: str | None = None,
    run: str | None = None,
    json: Switch = False,
    averaging: Literal["present", "ade20k"] = "present",
    flags: DataFlags = NO_FLAGS,
) -> None:
    """Score masks made by any tool against labelled images.

    Parameters
    ----------
    predictions
        A folder with one mask for each image, named like the image or like its label file.
    data
        A folder of labelled images.
    split
        train, val, test or all. By default the split that the masks belong to; val if they cover several.
    run
        The run that made the masks: use its classes and options, and choose the images as evaluate does.
    json
        Print JSON in place of the table.
    averaging
        Average mIoU over the classes that are present, or over all of them as the ADE20K devkit does.
    """
    from msnet.evaluation import score_masks

    _show(score_masks(predictions, data, flags.options(), split, run, averaging), as_json=json)


def _show(evaluation: "Evaluation", *, as_json: bool) -> None:
    result = evaluation.to_json()
    if as_json:
        show(jsonlib.dumps(result, indent=2, allow_nan=False))
        return

    # Class names are the user's text: no markup or emoji codes are read from them.
    console = Console(markup=False, emoji=False, highlight=False)
    present = [row for row in result["classes"] if row["iou"] is not None]
    console.print(_class_table(present))
    absent = len(result["classes"]) - len(present)
    if absent:
        console.print(f"Classes in neither the labels nor the predictions: {absent}")
    console.print("", _totals_table(result), "", sep="\n")
    if evaluation.strokes:
        console.print("Counted on strokes, so these scores lean high.", "", sep="\n")
    if result.get("objects"):
        console.print(_object_table(result["objects"]), "", sep="\n")
    if evaluation.video:
        console.print(_video_table(result["video"]), "", sep="\n")
    console.print(printable(f"Protocol: {result['protocol']}"), soft_wrap=not console.is_terminal)


def _class_table(rows: list[dict[str, Any]]) -> Table:
    table = Table(Column("Class", overflow="fold"), box=None, pad_edge=False)
    for title in (*_CLASS_SCORES.values(), "Share"):
        table.add_column(title, justify="right")
    for row in rows:
        cells = [_percent(row[key]) for key in _CLASS_SCORES]
        table.add_row(printable(row["name"]), *cells, _percent(row["share"], 2))
    return table


def _totals_table(result: dict[str, Any]) -> Table:
    table = Table("", Column(justify="right"), "", box=None, pad_edge=False, show_header=False)
    for key, title in _TOTALS.items():
        if key in result["intervals"]:
            low, high = result["intervals"][key]
            table.add_row(title, f"{result[key]:.2%}", f"95% interval {_percent(low)} to {_percent(high)}")
        elif result.get(key) is not None:
            table.add_row(title, f"{result[key]:.2%}")
        elif key in result:
            table.add_row(title, "-")
    for key, title in (("model_seconds", "Model time"), ("crf_seconds", "CRF time")):
        if result.get(key):
            table.add_row(title, f"{1000 * result[key] / result['images']:,.1f} ms", "per image")
    return table


def _object_table(rows: list[dict[str, Any]]) -> Table:
    table = Table(Column("Objects", overflow="fold"), box=None, pad_edge=False)
    for title in ("Found", "Missed", "Invented", "Count error", "Area error"):
        table.add_column(title, justify="right")
    for row in rows:
        counts = [f"{row[key]:,}" for key in ("found", "missed", "invented")]
        table.add_row(
            printable(row["name"]), *counts, _percent(row["count_error"]), _percent(row["area_error"])
        )
    return table


def _video_table(rows: list[dict[str, Any]]) -> Table:
    table = Table("Key frames", box=None, pad_edge=False)
    for title in ("Count", "mIoU", "ms a frame", "Frames a second", "Speed-up"):
        table.add_column(title, justify="right")
    for row in rows:
        name = f"every {row['key_every']}" if row["key_every"] else "by motion (default)"
        seconds = row["seconds"]
        speeds = (f"{1000 * seconds:.1f}", f"{1 / seconds:.0f}", f"{rows[0]['seconds'] / seconds:.1f}x")
        table.add_row(name, f"{row['key_frames']:,}", _percent(row["miou"]), *speeds)
    return table


def _percent(value: float | None, digits: int = 1) -> str:
    if value is None:
        return "-"
    return f"{100 * value:.{digits}f}"
