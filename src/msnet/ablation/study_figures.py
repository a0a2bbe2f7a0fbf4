"""The ablation's plot, and its models' predictions side by side."""

import statistics
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from msnet import render
from msnet.ablation.comparison import Results
from msnet.data import Sample, read_labels, read_pixels
from msnet.images import Window
from msnet.inference import Segmenter

_SHOWN_IMAGES = 4
_SHOWN_SIDE = 2048  # of a tiled image
_CELL_INCHES = 2.2


def write_plot(path: Path, results: Results) -> None:
    figure = Figure(figsize=(7.5, 1.2 + 0.36 * len(results)), layout="constrained")
    axes = figure.subplots()
    for place, seeds in enumerate(results.values()):
        values = [100 * result.miou for result in seeds]
        axes.plot(values, [place] * len(values), "o", color="tab:blue", alpha=0.5)
        axes.plot(statistics.fmean(values), place, "|", color="black", markersize=16, markeredgewidth=2)
        if place == 0:
            axes.axvline(statistics.fmean(values), color="grey", linestyle=":")
    axes.set_yticks(range(len(results)), list(results))
    axes.set(xlabel="mean IU, % (a dot per seed; the bar is their mean)", ylim=(len(results) - 0.5, -0.5))
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=130)


def write_predictions(
    path: Path, samples: Sequence[Sample], segmenters: Iterable[tuple[str, Segmenter]]
) -> None:
    """A line of pictures for each of a few evenly spaced images: photo, labels, and each model's answer."""
    shown = samples[:: max(1, len(samples) // _SHOWN_IMAGES)][:_SHOWN_IMAGES]
    columns: dict[str, list] = {"photo": [], "labels": []}
    for name, segmenter in segmenters:
        colours, tiled = segmenter.classes.colours, segmenter.config.preprocessing.scaling == "tile"
        for line, sample in enumerate(shown):
            corner = Window(0, 0, min(sample.height, _SHOWN_SIDE), min(sample.width, _SHOWN_SIDE))
            window = corner if tiled else None
            picture = read_pixels(sample, window)
            every = max(1, max(picture.pixels.shape[:2]) // 400)
            if len(columns["photo"]) == line:
                columns["photo"].append(render.to_rgb(picture.pixels[::every, ::every]))
                labels = read_labels(sample, segmenter.classes, window)
                columns["labels"].append(render.colourise(labels[::every, ::every], colours))
            indices = segmenter.predict(picture).indices[::every, ::every]
            columns.setdefault(f"{name} ", []).append(render.colourise(indices, colours))

    height = sum(min(1.5, photo.shape[0] / photo.shape[1]) for photo in columns["photo"])
    figure = Figure(figsize=(_CELL_INCHES * len(columns), _CELL_INCHES * height + 0.6), layout="constrained")
    grid = figure.subplots(len(shown), len(columns), squeeze=False)
    for cells, (title, pictures) in zip(grid.T, columns.items(), strict=True):
        cells[0].set_title(textwrap.fill(title, 24), fontsize=10)
        for cell, pixels in zip(cells, pictures, strict=True):
            cell.imshow(pixels, interpolation="nearest")
            cell.set_axis_off()
    figure.savefig(path, dpi=110)
