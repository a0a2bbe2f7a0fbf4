"""`msnet evaluate` and `msnet score`."""

import json as jsonlib
from pathlib import Path
from typing import Any, Literal

from msnet.cli.options import NO_FLAGS, DataFlags, Switch
from msnet.errors import SettingsError
from msnet.progress import note


def evaluate(
    run: str,
    data: Path,
    /,
    *,
    split: str | None = None,
    crf: Switch = False,
    report: Path | None = None,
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
    report
        Also write a self-contained report to this .html file.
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

    from msnet import distributed, hardware, inference, store
    from msnet.evaluation import evaluate_samples, require_labels, select_samples
    from msnet.report import write_report

    with distributed.joined(hardware.choose_device(device)):
        folder = store.find_run(run)
        segmenter = inference.load(folder, device=device, precision=precision, scaling=scaling)
        log = store.read_log(folder) if report else []
        chosen = select_samples(folder, data, flags.options(), split, crf=crf)
        evaluation = evaluate_samples(
            segmenter,
            chosen.samples,
            crf=crf,
            details=report is not None,
            averaging=averaging,
        )
        if not distributed.is_main():
            return
    require_labels(evaluation)
    description = chosen.description + (f" Run with --scaling {scaling}." if scaling else "")
    _show(evaluation.to_json(description), as_json=json)
    if report:
        write_report(
            report,
            evaluation,
            segmenter.config,
            description=description,
            log=log,
            problems=chosen.dataset.problems,
            trained=chosen.trained,
        )
        note(f"Report: {report}")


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
    from msnet.evaluation import require_labels, score_masks

    evaluation, description = score_masks(predictions, data, flags.options(), split, run, averaging)
    require_labels(evaluation)
    _show(evaluation.to_json(description), as_json=json)


def _show(result: dict[str, Any], *, as_json: bool) -> None:
    if as_json:
        print(jsonlib.dumps(result, indent=2, allow_nan=False))
        return

    from rich.console import Console
    from rich.table import Column, Table

    from msnet.classes import printable

    def percent(value: float | None, digits: int = 1) -> str:
        return "-" if value is None else f"{100 * value:.{digits}f}"

    columns = {"iou": "IoU", "precision": "Precision", "recall": "Recall", "boundary_iou": "Boundary"}
    titles = (Column(title, justify="right") for title in (*columns.values(), "Share"))
    classes = Table(Column("Class", overflow="fold"), *titles, box=None, pad_edge=False)
    present = [row for row in result["classes"] if row["iou"] is not None]
    for row in present:
        name = printable(row["name"])
        classes.add_row(name, *(percent(row[key]) for key in columns), percent(row["share"], 2))

    totals = Table("", Column(justify="right"), "", box=None, pad_edge=False, show_header=False)
    for key, title in (
        ("miou", "mIoU"),
        ("pixel_accuracy", "Pixel accuracy"),
        ("class_accuracy", "Class accuracy"),
        ("boundary_iou", "Boundary IoU"),
        ("calibration_error", "Calibration error"),
    ):
        ends = " to ".join(map(percent, result["intervals"].get(key, ())))
        if key in result:
            totals.add_row(title, f"{percent(result[key], 2)}%", ends and f"95% interval {ends}")
    for key, title in (("model_seconds", "Model time"), ("crf_seconds", "CRF time")):
        if result.get(key):
            totals.add_row(title, f"{1000 * result[key] / result['images']:,.0f} ms", "per image")

    # Class names are the user's text: no markup or emoji codes are read from them.
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(classes)
    if absent := len(result["classes"]) - len(present):
        console.print(f"Classes in neither the labels nor the predictions: {absent}")
    console.print("", totals, "", sep="\n")
    console.print(f"Protocol: {result['protocol']}", soft_wrap=not console.is_terminal)
