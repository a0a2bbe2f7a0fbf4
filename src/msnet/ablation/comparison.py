"""The paper's Table 1, with what it lacks: the spread over seeds, and paired differences."""

import csv
import io
import math
import re
import statistics
from collections.abc import Mapping, Sequence

from scipy import stats

from msnet.ablation.trials import Result

Results = Mapping[str, Sequence[Result]]  # by row, then by seed; the first row is the baseline

_MEASURES = {"PA": "pixel_accuracy", "CA": "class_accuracy", "IU": "miou"}


def summarise(results: Results) -> list[dict[str, float | str | None]]:
    """Per row, in points: each measure's mean and standard deviation, and the IU gained over the baseline.

    The gain is paired by seed, and its margin is that of a 95% t interval. One seed has no spread.
    """
    baseline = next(iter(results.values()))
    rows = []
    for name, seeds in results.items():
        row: dict[str, float | str | None] = {"model": name, "seeds": len(seeds)}
        for title, field in _MEASURES.items():
            row[title], row[f"{title}_sd"] = _spread([100 * getattr(each, field) for each in seeds])
        gain, deviation = _spread([100 * (a.miou - b.miou) for a, b in zip(seeds, baseline, strict=True)])
        row["IU_gain"] = gain
        row["IU_gain_margin"] = deviation and stats.t.ppf(0.975, len(seeds) - 1) * deviation / math.sqrt(
            len(seeds)
        )
        row["parameters"] = seeds[0].parameters
        row |= {
            field: statistics.fmean(getattr(each, field) for each in seeds) for field in ("steps", "seconds")
        }
        rows.append(row)
    return rows


def _spread(values: Sequence[float]) -> tuple[float, float | None]:
    return statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None


def as_markdown(results: Results, protocol: str) -> str:
    lines = ["| model | PA | CA | IU | IU gain | parameters | steps | training |", "|---" + "|--:" * 7 + "|"]
    for number, row in enumerate(rows := summarise(results)):
        cells = [f"{row[title]:.1f}{_margin(row[f'{title}_sd'])}" for title in _MEASURES]
        cells.append(f"{row['IU_gain']:+.1f}{_margin(row['IU_gain_margin'])}" if number else "baseline")
        cells += [
            f"{results[str(row['model'])][0].parameters / 1e6:.1f} M",
            f"{row['steps']:.0f}",
            f"{row['seconds']:.0f} s",
        ]
        lines.append(f"| {row['model']} | {' | '.join(cells)} |")
    method = (
        f"PA, CA and IU: mean ± standard deviation over {rows[0]['seeds']} seed(s), in percent. IU gain: over the "
        "baseline with the same seed, ± a 95% t interval; one that spans zero is no evidence of a difference."
    )
    plain = re.sub(r"([\\`*_\[\]<>|&])", r"\\\1", protocol)  # it holds a folder's name
    return "\n".join([*lines, "", method, "", f"Scored on {plain}", ""])


def _margin(value: float | str | None) -> str:
    return "" if value is None else f" ± {value:.1f}"


def as_csv(results: Results) -> str:
    rows, text = summarise(results), io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(
        {key: round(v, 3) if isinstance(v, float) else v for key, v in row.items()} for row in rows
    )
    return text.getvalue()
