"""The table of mIoU without and with the tuned CRF in docs/crf.md.

    python benchmarks/crf_gain.py RUN DATA [RUN DATA ...] [--time 2m]

Each run is copied, and the copy tuned. Both scores are of the same images: the test split, or in a folder
without one, the held-out images that the search did not see. The column "with" is for the best settings
found, also where `tune-crf` would not store them.
"""

import argparse
import shutil
import tempfile
from dataclasses import asdict, replace
from pathlib import Path

import msnet
from msnet import store
from msnet.data import DataOptions
from msnet.evaluation import evaluate_samples, select_samples
from msnet.settings import parse_duration
from msnet.tuning import tune_crf

HEADER = (
    "| run | data | scored on | mIoU without | with | boundary IoU without | with | CRF, ms per image "
    "| settings | stored |\n" + "|---" * 10 + "|"
)


def row(original: Path, data: Path, seconds: float) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch)
        for name in ("config.json", "model.safetensors", "splits.json"):
            shutil.copyfile(original / name, run / name)
        tuning = tune_crf(run, data, seconds=seconds)
        store.write_config(run, replace(store.read_config(run), crf=asdict(tuning.best)))
        chosen, split = select_samples(run, data, DataOptions(), crf=True), "held-out"
        if "test" in chosen.dataset.found:
            chosen, split = select_samples(run, data, DataOptions(), "test", crf=True), "test"
        segmenter = msnet.load(run)
        plain, refined = (evaluate_samples(segmenter, chosen.samples, crf=crf) for crf in (False, True))
    scores = plain.scores.miou, refined.scores.miou, plain.boundary_miou, refined.boundary_miou
    cells = [
        original.name,
        data.name,
        f"{len(chosen.samples)} {split} images",
        *(f"{100 * score:.2f}" for score in scores),
        f"{1000 * refined.crf_seconds / len(chosen.samples):.0f}",
        ", ".join(f"{value:g}" for value in asdict(tuning.best).values()),
        "yes" if tuning.helps else "no",
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("pairs", nargs="+", type=Path, metavar="RUN DATA")
    parser.add_argument("--time", type=parse_duration, default="2m", help="budget of each tuning")
    arguments = parser.parse_args()
    if len(arguments.pairs) % 2:
        parser.error("give a data folder after each run")
    print(HEADER)
    for run, data in zip(arguments.pairs[::2], arguments.pairs[1::2], strict=True):
        print(row(run.resolve(), data.resolve(), arguments.time), flush=True)


if __name__ == "__main__":
    main()
