"""Charts as coordinates from 0 to 100. The template draws them, with text that keeps its size."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msnet.evaluation.answers import ClassObjects
from msnet.metrics import Reliability
from msnet.report.defects import RuleResults

_MOST_POINTS = 150
_MOST_DOTS = 400
_IMAGES, _RULE = "Images", "The rule"  # the series that are dots, with no line


@dataclass(frozen=True)
class Line:
    name: str
    points: list[list[float]]  # x from the left, y from the top
    joined: bool = True


@dataclass(frozen=True)
class Chart:
    title: str
    x_title: str
    lines: list[Line]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def training_charts(log: Sequence[Mapping[str, Any]]) -> list[Chart]:
    """The losses and the validation score against the step, as far as the log has them."""
    losses = {"Master": _series(log, "master_loss"), "Slave": _series(log, "slave_loss")}
    if not losses["Master"].size:
        losses = {"Loss": _series(log, "loss")}
    charts = (
        _chart("Training loss", "step", losses, "{:,.0f}", "{:g}"),
        _chart("Validation mIoU", "step", {"mIoU": _series(log, "val_miou")}, "{:,.0f}", "{:.0%}"),
    )
    return list(filter(None, charts))


def reliability_chart(reliability: Reliability) -> Chart | None:
    filled = reliability.pixels >= 20  # the accuracy of a handful of pixels is noise
    lines = {
        "This model": np.stack([reliability.confidence, reliability.accuracy], axis=1)[filled],
        "Perfect calibration": np.array([[0.0, 0.0], [1.0, 1.0]]),
    }
    return _chart("Share of pixels that are right", "confidence", lines, "{:.0%}", "{:.0%}")


def trade_off_chart(results: RuleResults) -> Chart | None:
    if not results.defective or not results.good:
        return None
    points = results.trade_off()
    here = [len(results.false_rejects) / results.good, len(results.missed) / results.defective]
    points = points[points[:, 1] <= max(0.25, 2 * here[1])]  # nobody would choose the rest
    points = points[: np.argmin(points[:, 1]) + 2]
    points = points[np.unique(np.linspace(0, len(points) - 1, _MOST_DOTS).astype(int))]
    series = {_RULE: np.array([here]), "Other thresholds": points}
    return _chart("Defective images missed", "good images rejected", series, "{:.0%}", "{:.0%}")


def object_charts(objects: ClassObjects) -> list[Chart]:
    """Predicted against true count and area, with a dot for each image."""
    areas, unit = objects.areas.astype(float), "pixels"
    if areas.max(initial=0) >= 10_000:
        areas, unit = areas / 1000, "thousand pixels"
    charts = []
    for what, pairs in (("count", objects.counts), (f"area, in {unit}", areas)):
        dots = np.unique(pairs, axis=0)
        errors = np.abs(dots[:, 1] - dots[:, 0])
        spread = np.unique(np.linspace(0, len(dots) - 1, _MOST_DOTS).astype(int))
        end = _ticks(max(dots.max(initial=0), 5))[-1]
        series = {_IMAGES: dots[np.argsort(errors)[spread]], "Exact": np.array([[0, 0], [end, end]])}
        charts.append(_chart(f"Predicted {what}", f"true {what}", series, "{:,.0f}", "{:,.0f}"))
    return list(filter(None, charts))


def _series(log: Sequence[Mapping[str, Any]], key: str) -> NDArray[np.float64]:
    """(N, 2) steps and values. A long log is averaged in runs of steps."""
    points = np.array([(row["step"], row[key]) for row in log if key in row], float).reshape(-1, 2)
    points = points[np.isfinite(points).all(axis=1)]
    if len(points) <= _MOST_POINTS:
        return points
    return np.array([run.mean(axis=0) for run in np.array_split(points, _MOST_POINTS)])


def _chart(
    title: str, x_title: str, series: Mapping[str, NDArray], x_format: str, y_format: str
) -> Chart | None:
    filled = [points for points in series.values() if points.size]
    if not filled:
        return None
    x_end, y_end = np.concatenate(filled).max(axis=0)
    if x_title == "step":
        x_end = max(x_end, 5)
    x_end = max(x_end, 0.05)
    y_ticks = _ticks(max(y_end, 0.05))
    scale = np.array([100 / x_end, -100 / y_ticks[-1]])

    chart = Chart(title, x_title, [], [], [])
    for name, points in series.items():
        if points.size:
            placed = np.add(points * scale, (0, 100))
            chart.lines.append(Line(name, placed.round(2).tolist(), name not in (_IMAGES, _RULE)))
    for tick in _ticks(x_end):
        if tick <= x_end + 1e-9:
            chart.x_ticks.append((round(tick * scale[0], 2), x_format.format(tick)))
    for tick in y_ticks:
        chart.y_ticks.append((round(100 + tick * scale[1], 2), y_format.format(tick)))
    return chart


def _ticks(most: float) -> list[float]:
    """Up to six round values, from 0 to at least `most`."""
    unit = 10.0 ** math.floor(math.log10(most / 5))
    for step in (unit, 2 * unit, 5 * unit, 10 * unit):
        if 5 * step >= most - 1e-9:
            break
    return (step * np.arange(math.ceil(most / step - 1e-9) + 1)).tolist()
