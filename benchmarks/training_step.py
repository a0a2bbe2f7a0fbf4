"""The time of a training step, from image files to updated weights.

python -m benchmarks.training_step DATA [--model NAME] [--batch-size 16] [--crop 320] [--steps 200]
"""

import argparse
import itertools
import statistics
import tempfile
from pathlib import Path
from typing import Any

import msnet
from msnet import store

_WARM_UP = 100  # steps, in which the images are first decoded


def step_seconds(data: Path, steps: int, **settings: Any) -> float:
    """The median over the rows of an ordinary run's log, so validation and the first steps are left out."""
    with tempfile.TemporaryDirectory() as folder:
        run = Path(folder) / "run"
        msnet.train(data, run, steps=_WARM_UP + steps, **settings)
        rows = [row for row in store.read_log(run) if "loss" in row and row["step"] > _WARM_UP]
    stride = max(1, len(rows) // 20)  # the log's clock is coarse
    rows = rows[::stride]
    times = []
    for before, after in itertools.pairwise(rows):
        times.append((after["seconds"] - before["seconds"]) / (after["step"] - before["step"]))
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--model", default="msnet-small")
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--crop", type=int, default=320)
    parser.add_argument("--steps", type=int, default=600)
    given = vars(parser.parse_args())
    print(f"A training step: {1000 * step_seconds(**given):.1f} ms")


if __name__ == "__main__":
    main()
