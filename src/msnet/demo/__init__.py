"""The whole way from labelled images to overlays, on scenes that it draws itself."""

import itertools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msnet.data import open_dataset
from msnet.demo.scenes import write_scenes
from msnet.evaluation import evaluate_samples
from msnet.inference.files import Extras, plan_jobs, predict_files
from msnet.progress import note
from msnet.training import REPORT, train


@dataclass(frozen=True)
class DemoResult:
    miou: float
    pixel_accuracy: float
    data: Path
    run: Path
    predictions: Path
    report: Path


def run_demo(out: Path, **options: Any) -> DemoResult:
    """`options` go to `msnet.train`. Where `out` is in use, the demo takes `out-2`, `out-3` and so on."""
    names = itertools.chain([out], (Path(f"{out.resolve()}-{number}") for number in itertools.count(2)))
    out = next(name for name in names if not name.exists() or (name.is_dir() and not any(name.iterdir())))
    data, run, predictions = out / "data", out / "run", out / "predictions"
    note(f"Drawing scenes in {data}")
    write_scenes(data, {"train": 60, "val": 12, "test": 12})
    segmenter = train(data, run, **options)
    test = open_dataset(data, classes=segmenter.classes, splits=["test"]).split("test")
    scores = evaluate_samples(segmenter, test).scores
    jobs = plan_jobs([data / "images" / "test"], predictions)
    predict_files(segmenter, jobs, predictions, Extras(overlay=True))
    return DemoResult(scores.miou, scores.pixel_accuracy, data, run, predictions, run / REPORT)
