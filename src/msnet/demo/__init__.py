"""The whole way from labelled images to overlays, on scenes that it draws itself."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msnet.demo.scenes import write_pictures, write_scenes
from msnet.progress import note


@dataclass(frozen=True)
class DemoResult:
    miou: float
    pixel_accuracy: float
    data: Path
    run: Path
    predictions: Path
    report: Path


def run_demo(out: Path, *, overwrite: bool = False, **options: Any) -> DemoResult:
    """`options` go to `msnet.train`. Without `overwrite`, an `out` in use gives way to `out-2` and so on."""
    from msnet.data import open_dataset
    from msnet.evaluation import evaluate_samples
    from msnet.inference.files import Extras, plan_jobs, predict_files
    from msnet.training import REPORT, train

    if not overwrite:
        out = _free_name(out)
    data, run, predictions = out / "data", out / "run", out / "predictions"
    note(f"Drawing scenes in {data}")
    write_scenes(data, {"train": 60, "val": 12, "test": 12}, overwrite=overwrite)
    segmenter = train(data, run, overwrite=overwrite, **options)
    test = open_dataset(data, classes=segmenter.classes, splits=["test"]).split("test")
    scores = evaluate_samples(segmenter, test).scores
    jobs = plan_jobs([data / "images" / "test"], predictions)
    predict_files(segmenter, jobs, predictions, Extras(overlay=True), overwrite=overwrite)
    return DemoResult(scores.miou, scores.pixel_accuracy, data, run, predictions, run / REPORT)


def prepare_labelling(out: Path, *, overwrite: bool = False) -> tuple[Path, Path]:
    """Draw scenes with no labels, and give their folder and one for the project. Imports no torch."""
    if not overwrite:
        out = _free_name(out)
    data = out / "scenes"
    note(f"Drawing scenes in {data}")
    write_pictures(data, 24, overwrite=overwrite)
    return data, out / "project"


def _free_name(out: Path) -> Path:
    name, number = out, 1
    while name.exists() and not (name.is_dir() and not any(name.iterdir())):
        number += 1
        name = Path(f"{out.resolve()}-{number}")
    return name
