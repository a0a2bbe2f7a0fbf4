"""Examples as pictures inside the page. Each has a size limit, which bounds the page for any data."""

import base64
import io
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from msnet import render
from msnet.evaluation.gallery import Example
from msnet.report.class_rows import ClassRow

_MOST_BYTES = 60_000  # 22 examples of 5 pictures at the very most: 8.8 MB in base64
_NEUTRAL, _WRONG, _FIXED = (236, 238, 241), (214, 40, 57), (0, 114, 214)
_MARKS = np.array([_NEUTRAL, _WRONG, _FIXED], np.uint8)
_LEGEND_CLASSES = 12


@dataclass(frozen=True)
class Figure:
    name: str
    iou: float
    wrong: float  # share of the labelled pixels
    photo: str  # a data: address, as the panels are
    size: tuple[int, int]  # width, height
    panels: dict[str, str]
    legend: list[ClassRow]
    doubt: tuple[ClassRow, ClassRow, float] | None  # labelled, predicted, share of the labelled pixels


def figure(example: Example, rows: Sequence[ClassRow], colours: NDArray, part: str) -> Figure:
    """Labels, prediction and errors; for the parts "suspects" and "twins", what they set out to show."""
    labels, predicted, doubt = example.labels, example.predicted, example.doubt
    wrong = predicted != labels
    maps = {"Labels": labels, "Prediction": predicted}
    last, marks = "Errors", wrong.astype(int)
    if part == "suspects" and doubt:
        last, marks = "In doubt", marks * (labels == doubt.labelled) * (predicted == doubt.predicted)
    elif part == "twins" and example.slave is not None:
        slave_wrong = example.slave != labels
        maps = {"Labels": labels, "Slave": example.slave, "Master": predicted}
        last, marks = "Changes", (wrong & ~slave_wrong) + 2 * (slave_wrong & ~wrong)
    panels = {}
    areas = np.zeros(len(rows), np.int64)
    for title, indices in maps.items():
        panels[title] = _mask(indices, colours)
        areas += np.bincount(indices[indices >= 0], minlength=len(rows))
    panels[last] = _mask(np.where(labels < 0, -1, marks), _MARKS)

    legend = [rows[index] for index in np.argsort(-areas)[:_LEGEND_CLASSES] if areas[index]]
    _, hits, labelled, _ = example.counts.counts.sum(axis=1)
    photo = Image.fromarray(example.photo)
    return Figure(
        example.counts.name,
        example.counts.iou,
        1 - hits / labelled,
        _embedded(photo, "jpeg"),
        photo.size,
        panels,
        legend,
        doubt and (rows[doubt.labelled], rows[doubt.predicted], doubt.share),
    )


def _mask(indices: NDArray, colours: NDArray) -> str:
    """A palette PNG, which is small and quick to write. Ignored pixels are clear."""
    used = np.flatnonzero(np.bincount(indices.ravel() + 1)[1:])
    if len(used) > 255:
        return _embedded(Image.fromarray(render.colourise(indices, colours)), "png")
    slots = np.zeros(len(colours) + 1, np.uint8)
    slots[used] = np.arange(1, len(used) + 1)
    image = Image.fromarray(slots[indices])  # an ignored pixel, -1, takes the last slot, which stays 0
    image.putpalette(bytes(3) + colours[used].tobytes())
    image.info["transparency"] = 0
    return _embedded(image, "png")


def _embedded(image: Image.Image, kind: str) -> str:
    while True:
        file = io.BytesIO()
        image.save(file, kind, quality=80)
        if file.tell() <= _MOST_BYTES:
            return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
        smaller = (max(1, image.width * 3 // 4), max(1, image.height * 3 // 4))
        resampling = Image.Resampling.BILINEAR if kind == "jpeg" else Image.Resampling.NEAREST
        image = image.resize(smaller, resampling)
