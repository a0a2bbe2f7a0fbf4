"""What `msnet check` gives back: a summary as JSON, and a contact sheet."""

import math
from dataclasses import asdict
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw

from msnet import render
from msnet.classes import IGNORE, ClassTable, Reading, to_hex
from msnet.data.dataset import Dataset, class_images, class_pixels
from msnet.data.discovery.tree import spread
from msnet.data.problems import Problem
from msnet.data.sample import Sample, read_labels, read_pixels
from msnet.errors import DataError
from msnet.images import Window

_TILES, _ACROSS, _TILE_SIDE, _LINE = 24, 4, 320, 18
_MOST_SHOWN = 4096  # of a huge image, the middle part of this size


def summarise(dataset: Dataset) -> dict[str, Any]:
    """Plain JSON. A share is a class's part of all labelled pixels."""
    return {
        "layout": dataset.layout,
        "pairs": sum(dataset.found.values()),
        "splits": dataset.found,
        "classes": _class_rows(dataset),
        "ignored": dataset.classes.ignored,
        "decisions": dataset.decisions,
        "unused": [{"reason": reason, "items": items} for reason, items in dataset.unused.items()],
        "problems": [asdict(problem) for problem in dataset.problems],
    }


def _class_rows(dataset: Dataset) -> list[dict[str, Any]]:
    classes, samples = dataset.classes, dataset.split("all")
    pixels, images = class_pixels(samples, classes), class_images(samples, classes)
    total = max(sum(pixels), 1)
    rows = []
    for row in range(len(classes)):
        rows.append(
            {
                "name": classes.names[row],
                "value": classes.values[row],
                "colour": to_hex(classes.palette[row]),
                "share": pixels[row] / total,
                "pixels": pixels[row],
                "images": images[row],
            }
        )
    return rows


def refusal(path: Path, error: DataError) -> dict[str, Any]:
    """The summary of a folder in which no pairs could be found."""
    problem = Problem("unusable folder", str(path), str(error))
    no_classes = ClassTable([], [], [], Reading({}))
    return summarise(Dataset(path, "none", no_classes, {}, [], [problem]))


def contact_sheet(dataset: Dataset) -> Image.Image:
    """A picture of images under their masks, from every split and with every class if there is room."""
    classes, samples = dataset.classes, _choose(dataset)
    tiles = []
    shown: set[int] = set()
    for sample in samples:
        tiles.append(_tile(sample, classes))
        shown.update(sample.counts)
    step = max(tile.height for tile in tiles) + _LINE + 6
    legend_top = step * math.ceil(len(tiles) / _ACROSS) + 6
    height = legend_top + _LINE * math.ceil((len(shown) + 1) / _ACROSS) + 6
    sheet = Image.new("RGB", (_ACROSS * (_TILE_SIDE + 6) + 6, height), "white")
    draw = ImageDraw.Draw(sheet)
    for at, (sample, tile) in enumerate(zip(samples, tiles, strict=True)):
        left, top = 6 + at % _ACROSS * (_TILE_SIDE + 6), 6 + at // _ACROSS * step
        sheet.paste(tile, (left, top))
        draw.text((left, top + tile.height + 1), sample.name[-48:], fill="black", font_size=12)
    legend = [(classes.names[row][:44], classes.palette[row]) for row in sorted(shown)]
    for at, (name, colour) in enumerate([*legend, ("ignored (no tint)", (255, 255, 255))]):
        left, top = 6 + at % _ACROSS * (_TILE_SIDE + 6), legend_top + at // _ACROSS * _LINE
        draw.rectangle((left, top, left + 13, top + 13), fill=colour, outline="black")
        draw.text((left + 20, top), name, fill="black", font_size=12)
    return sheet


def _choose(dataset: Dataset) -> list[Sample]:
    """The first of each split, the best example of each class from the rarest up, then an even spread."""
    samples = dataset.split("all")
    chosen = {group[0].name for group in dataset.splits.values()}
    pixels = class_pixels(samples, dataset.classes)
    present = [row for row, count in enumerate(pixels) if count]
    for row in sorted(present, key=pixels.__getitem__)[: _TILES // 2]:
        shares = [sample.counts.get(row, 0) / (sample.height * sample.width) for sample in samples]
        chosen.add(samples[shares.index(max(shares))].name)
    rest = [sample.name for sample in samples if sample.name not in chosen]
    chosen.update(spread(rest, _TILES - len(chosen)))
    return [sample for sample in samples if sample.name in chosen]


def _tile(sample: Sample, classes: ClassTable) -> Image.Image:
    height, width = min(sample.height, _MOST_SHOWN), min(sample.width, _MOST_SHOWN)
    window = Window((sample.height - height) // 2, (sample.width - width) // 2, height, width)
    picture, labels = read_pixels(sample, window), read_labels(sample, classes, window)
    if picture.valid is not None:
        labels[~picture.valid] = IGNORE
    if sample.dtype == "uint8" or not sample.counts:
        photo = render.to_rgb(picture.pixels)
    else:
        photo = render.to_rgb(picture.pixels, sample.low, sample.high)
    tile = Image.fromarray(render.overlay(photo, labels, classes.colours))
    scale = _TILE_SIDE / max(height, width)
    return tile.resize(
        (max(1, round(width * scale)), max(1, round(height * scale))), Image.Resampling.BILINEAR
    )
