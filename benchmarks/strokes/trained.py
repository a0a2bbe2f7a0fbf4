"""Time `msnet train` on scripted strokes, against the live model and against full masks.

    python -m benchmarks.strokes.trained SOURCE --out DIR [--rows five twenty] [--sets plants ...]

five: strokes on five images; the trained model against the live one, which has the same strokes.
twenty: corrections of the live model on 20 images of its choice; against training for as long on all full masks.

SOURCE holds the real sets that docs/accuracy.md lists. Run it again to go on: finished runs are kept in
DIR/records/trained. After a change to the training, delete those. Keep the machine otherwise idle.
"""

import argparse
import csv
import json
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

import msnet
from benchmarks.per_minute.runs import machine
from benchmarks.per_minute.sets import REAL
from benchmarks.strokes.cases import Case, open_case
from benchmarks.strokes.live import LiveModel
from benchmarks.strokes.scripted import Labels, corrective_strokes
from msnet.classes import IGNORE
from msnet.data import Sample
from msnet.files import write_text
from msnet.images import write_mask

_CORRECTED_IMAGES = 20
_STROKES_BETWEEN_LOOKS = (4, 3, 3)  # on one image; the live model follows after each batch
_UNLABELLED = 255
_LIVE_SCORE = ".live.json"

Drawn = Sequence[tuple[Sample, Labels]]


def corrections(case: Case, live: LiveModel, draw: int) -> Drawn:
    """What a user draws who goes where the chooser leads, and paints over the largest errors."""
    drawn = []
    for number in range(_CORRECTED_IMAGES):
        sample = live.next_sample()
        truth = case.truth(sample)
        strokes = np.full_like(truth, IGNORE)
        for look, most in enumerate(_STROKES_BETWEEN_LOOKS):
            new = corrective_strokes(truth, live.predict(sample), (draw, number, look), most)
            strokes = np.where(new == IGNORE, strokes, new)
            live.teach(sample, strokes)
        drawn.append((sample, strokes))
    return drawn


def stroke_folder(case: Case, row: str, draw: int, out: Path) -> Path:
    """The row's images and strokes as a data folder, made unless it is there. It notes the live model's mIoU."""
    folder = out / "strokes" / f"{case.name}_{row}_{draw}"
    if (folder / _LIVE_SCORE).exists():
        return folder
    live = LiveModel(case)
    if row == "twenty":
        drawn = corrections(case, live, draw)
    else:
        drawn = case.draw(draw)
        for sample, strokes in drawn:
            live.teach(sample, strokes)
    shutil.rmtree(folder, ignore_errors=True)
    write_folder(folder, drawn, case.classes.names)
    write_text(folder / _LIVE_SCORE, json.dumps(live.miou()))
    return folder


def write_folder(folder: Path, drawn: Drawn, names: Sequence[str]) -> None:
    for kind in ("images", "masks"):
        (folder / kind).mkdir(parents=True)
    for number, (sample, strokes) in enumerate(drawn):
        shutil.copy(sample.image, folder / "images" / f"{number:02}{sample.image.suffix}")
        write_mask(folder / "masks" / f"{number:02}.png", np.where(strokes == IGNORE, _UNLABELLED, strokes))
    with (folder / "classes.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(("value", "name", "ignore"))
        writer.writerows((row, name, "") for row, name in enumerate(names))
        writer.writerow((_UNLABELLED, "not drawn", "yes"))


def record_of(case: Case, data: Path, seconds: float, out: Path) -> dict[str, Any]:
    """Train on `data` in a process of its own, and score on the case's test images; unless that is done."""
    name = f"{data.name}_{seconds:g}"
    path, run = out / "records" / "trained" / f"{name}.json", out / "runs" / name
    if not path.exists():
        print(f"\n{name}", file=sys.stderr)
        flags = ["--out", str(run), "--time", f"{seconds:g}", "--device", "cpu", "--overwrite"]
        subprocess.run([sys.executable, "-m", "msnet", "train", data, *flags], check=True, stdout=sys.stderr)
        segmenter = msnet.load(run, device="cpu", backend="torch")
        rows = np.array([case.classes.names.index(each) for each in segmenter.classes.names], np.int16)
        predictions = (rows[segmenter.predict(sample.image).indices] for sample in case.test)
        settings = segmenter.config.settings
        record = {
            "miou": case.miou(case.test, predictions),
            "steps": settings["steps_taken"],
            "seconds_taken": settings["seconds_taken"],
            "machine": machine(),
        }
        path.parent.mkdir(parents=True, exist_ok=True)
        write_text(path, json.dumps(record, indent=1))
    return json.loads(path.read_bytes())


def scores(case: Case, row: str, draws: int, seconds: float, out: Path) -> dict[str, float]:
    """The test mIoU of each model that the row compares, as the mean over the draws."""
    live, trained = [], []
    for draw in range(draws):
        folder = stroke_folder(case, row, draw, out)
        live.append(json.loads((folder / _LIVE_SCORE).read_bytes()))
        trained.append(record_of(case, folder, seconds, out)["miou"])
    found = {"live": fmean(live), "trained": fmean(trained)}
    if row == "twenty":
        found["trained on all full masks"] = record_of(case, case.folder, seconds, out)["miou"]
    return found


def table(row: str, by_set: dict[str, dict[str, float]]) -> str:
    lines = [
        f"| test mIoU, {row} images | {' | '.join(by_set)} | mean |",
        "|---" + "|--:" * len(by_set) + "|--:|",
    ]
    for model in next(iter(by_set.values())):
        values = [found[model] for found in by_set.values()]
        cells = " | ".join(f"{value:.1f}" for value in (*values, fmean(values)))
        lines.append(f"| {model} | {cells} |")
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--rows", nargs="+", choices=("five", "twenty"), default=("five", "twenty"))
    parser.add_argument("--sets", nargs="+", choices=REAL, default=REAL, help="only these")
    parser.add_argument("--draws", type=int, default=1)
    parser.add_argument("--seconds", type=float, default=120, help="of each training")
    parser.add_argument(
        "--draw-only", action="store_true", help="make the strokes, which needs no idle machine"
    )
    given = parser.parse_args()

    for row in given.rows:
        by_set = {}
        for name in given.sets:
            case = open_case(name, given.source, given.out)
            if given.draw_only:
                for draw in range(given.draws):
                    stroke_folder(case, row, draw, given.out)
            else:
                by_set[name] = scores(case, row, given.draws, given.seconds, given.out)
        if by_set:
            print(table(row, by_set))


if __name__ == "__main__":
    main()
