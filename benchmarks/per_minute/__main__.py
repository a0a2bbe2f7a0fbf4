"""Train MSNet and its peers for the same wall-clock time, and score them all with `msnet score`.

    python -m benchmarks.per_minute SOURCE --out DIR [--study real|unenlarged|generated|rates]

SOURCE holds the real sets that docs/accuracy.md lists.
Run it again to go on: finished runs are kept in DIR/records.
After a change to a model or a recipe, delete its records. Keep the machine otherwise idle.
"""

import argparse
from pathlib import Path

from benchmarks.per_minute import publish
from benchmarks.per_minute.generated import CASES
from benchmarks.per_minute.peers import PEERS
from benchmarks.per_minute.runs import UNENLARGED, Run, record_of
from benchmarks.per_minute.sets import REAL, prepare
from msnet.models import DEFAULT_MODEL

_MODELS = (DEFAULT_MODEL, "msnet-tiny", *PEERS)
_RATES = (1e-4, 3e-4, 1e-3, 3e-3, 1e-2)

STUDIES = {
    "real": [
        Run(data, model, seconds) for data in REAL for seconds in (60.0, 300.0, 600.0) for model in _MODELS
    ],
    UNENLARGED: [Run(data, model, 300.0, variant=UNENLARGED) for data in REAL for model in PEERS],
    "generated": [Run(data, model, 120.0) for data in CASES for model in (DEFAULT_MODEL, "unet")],
    "rates": [Run("camvid", model, 60.0, learning_rate=rate) for rate in _RATES for model in PEERS],
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("source", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--study", choices=STUDIES, default="real")
    parser.add_argument("--sets", nargs="+", choices=[*REAL, *CASES], help="only these")
    parser.add_argument("--models", nargs="+", choices=_MODELS, help="only these")
    parser.add_argument("--minutes", nargs="+", type=float, help="in place of the study's budgets")
    parser.add_argument("--seeds", type=int, default=1)
    given = parser.parse_args()

    runs = dict.fromkeys(
        run._replace(seconds=seconds, seed=seed)
        for seed in range(given.seeds)
        for run in STUDIES[given.study]
        for seconds in [60 * minutes for minutes in given.minutes or ()] or [run.seconds]
        if run.data in (given.sets or [run.data]) and run.model in (given.models or [run.model])
    )
    if not runs:
        parser.error(f"the study {given.study} has no run with those sets and models")
    records = [record_of(run, prepare(run.data, given.source, given.out / "data"), given.out) for run in runs]
    print(publish.table(records), end="")
    if given.study == "real":
        publish.write_plot(given.out / "plot.png", records)


if __name__ == "__main__":
    main()
