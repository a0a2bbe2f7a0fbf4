"""Tables and the plot, from the runs' records."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from benchmarks.per_minute.peers import PEERS
from msnet.settings import format_duration

Records = Sequence[dict[str, Any]]


def title(model: str) -> str:
    return PEERS[model].title if model in PEERS else model


def _means(records: Records, *keys: str) -> dict[tuple[Any, ...], float]:
    """mIoU in percent, averaged over the records that share `keys`."""
    groups = defaultdict(list)
    for record in records:
        groups[tuple(record[key] for key in keys)].append(100 * record["miou"])
    return {key: statistics.fmean(values) for key, values in groups.items()}


def table(records: Records) -> str:
    """A row for each model, and a column for each set and budget, or for each rate on trial."""
    cells = {}
    for (model, data, seconds, rate), miou in _means(
        records, "model", "data", "seconds", "learning_rate"
    ).items():
        cells[title(model), f"{data}, " + (f"rate {rate:g}" if rate else format_duration(seconds))] = miou
    rows, columns = (list(dict.fromkeys(each)) for each in zip(*cells, strict=True))
    lines = [f"| mIoU | {' | '.join(columns)} |", "|---" + "|--:" * len(columns) + "|"]
    for row in rows:
        texts = (f"{cells[row, column]:.1f}" if (row, column) in cells else "" for column in columns)
        lines.append(f"| {row} | {' | '.join(texts)} |")
    machines = sorted({record["machine"] for record in records})
    caution = " These differ, so the cells cannot be compared." * (len(machines) > 1)
    return "\n".join([*lines, "", f"On {'; '.join(machines)}.{caution}", ""])


def write_plot(path: Path, records: Records) -> None:
    """A panel for each set. Each point is a run of its own, with the schedule fitted to that time."""
    means = _means(records, "data", "model", "seconds")
    sets, models, budgets = (list(dict.fromkeys(each)) for each in zip(*means, strict=True))
    figure = Figure(figsize=(2.4 + 3 * len(sets), 3.4), layout="constrained")
    lines = {}
    for axes, data in zip(figure.subplots(1, len(sets), squeeze=False)[0], sets, strict=True):
        for number, model in enumerate(models):
            if times := [seconds for seconds in sorted(budgets) if (data, model, seconds) in means]:
                style = {"linestyle": "--", "markersize": 4} if model in PEERS else {"linewidth": 2.5}
                (lines[title(model)],) = axes.plot(
                    [seconds / 60 for seconds in times],
                    [means[data, model, seconds] for seconds in times],
                    marker="o",
                    color=f"C{number}",
                    **style,
                )
        axes.set(title=data, xlabel="minutes of training", xlim=(0, None))
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
    figure.axes[0].set_ylabel("test mIoU, %")
    figure.legend(lines.values(), lines, loc="outside right center", frameon=False)
    figure.savefig(path, dpi=110)
