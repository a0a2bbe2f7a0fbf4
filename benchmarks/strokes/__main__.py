"""The live learner against its peers on the same scripted strokes, and the chooser against a random order.

    python -m benchmarks.strokes SOURCE --out DIR [--study accuracy|chooser|update]

SOURCE holds the real sets that docs/accuracy.md lists, and docs/strokes.md says how to install Convpaint.
Run it again to go on: finished figures are kept in DIR/records. After a change to a method, delete its records.
"""

import argparse
import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

import numpy as np

from benchmarks.per_minute.sets import REAL
from benchmarks.strokes.cases import DRAWS, Case, open_case
from benchmarks.strokes.live import LiveModel
from benchmarks.strokes.pixel_classifiers import Convpaint, Forest
from benchmarks.strokes.scripted import corrective_strokes
from msnet.files import write_text

_EXTRACTORS = {"convpaint-vgg": "vgg16", "convpaint-dino": "dinov2_small-reg"}
_METHODS = {
    "accuracy": ("live", "forest", *_EXTRACTORS),
    "update": ("live", "forest", *_EXTRACTORS),
    "chooser": ("chooser", "random"),
}
_CHOSEN_IMAGES = 10
_TIMED_STROKES = 1


def accuracy(case: Case, method: str) -> Iterator[float]:
    """Each draw's test mIoU."""
    model = _model(case, method)
    for draw in range(DRAWS):
        model.fit(case.draw(draw))
        yield case.miou(case.test, map(model.predict, case.test))


def update(case: Case, method: str) -> Iterator[float]:
    """The seconds from one more stroke on the last of five images to that image's new labels."""
    model = _model(case, method, remember=True)
    *others, (sample, strokes) = case.draw(0)
    model.fit([*others, (sample, strokes)])
    predicted = model.predict(sample)
    for number in range(_TIMED_STROKES):
        new = corrective_strokes(case.truth(sample), predicted, number, most=1)
        strokes = np.where(new >= 0, new, strokes)
        began = time.perf_counter()
        if isinstance(model, LiveModel):
            model.teach(sample, strokes)
        else:
            model.fit([*others, (sample, strokes)])
        predicted = model.predict(sample)
        yield time.perf_counter() - began


def chooser(case: Case, method: str) -> Iterator[float]:
    """Each draw's test mIoU after strokes on ten images, out of three quarters of the pool."""
    model = LiveModel(case)
    for draw in range(DRAWS):
        pool = case.shuffled(draw)[: len(case.pool) * 3 // 4]
        model.forget(pool)
        for sample in pool[:_CHOSEN_IMAGES]:
            if method == "chooser":
                sample = model.next_sample()
            model.teach(sample, case.strokes(sample, draw))
        yield model.miou()


def _model(case: Case, method: str, *, remember: bool = False) -> LiveModel | Forest | Convpaint:
    if method in _EXTRACTORS:
        return Convpaint(_EXTRACTORS[method], remember=remember)
    if method == "forest":
        return Forest()
    return LiveModel(case)


def record_of(study: str, method: str, name: str, source: Path, out: Path) -> list[float]:
    path = out / "records" / study / f"{name}_{method}.json"
    if not path.exists():
        print(f"{study}: {method} on {name}", file=sys.stderr)
        measure = {"accuracy": accuracy, "update": update, "chooser": chooser}[study]
        figures = list(measure(open_case(name, source, out), method))
        path.parent.mkdir(parents=True, exist_ok=True)
        write_text(path, json.dumps(figures))
    return json.loads(path.read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--study", choices=_METHODS, default="accuracy")
    parser.add_argument("--sets", nargs="+", choices=REAL, default=list(REAL), help="only these")
    parser.add_argument("--methods", nargs="+", help="only these")
    given = parser.parse_args()
    methods = given.methods or _METHODS[given.study]
    if not set(methods) <= set(_METHODS[given.study]):
        parser.error(f"the methods of the study {given.study} are {', '.join(_METHODS[given.study])}")

    lines = [f"| | {' | '.join(given.sets)} | mean |", "|---|" + "--:|" * (len(given.sets) + 1)]
    for method in methods:
        figures = []
        for name in given.sets:
            figures.append(fmean(record_of(given.study, method, name, given.source, given.out)))
        digits = 2 if given.study == "update" else 1
        cells = [f"{figure:.{digits}f}" for figure in (*figures, fmean(figures))]
        lines.append(f"| {method} | {' | '.join(cells)} |")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
