"""YOLO polygons: one text file for each image, with a line `class x y x y ...` in 0..1 for each object."""

import re
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from msnet.data.discovery.image_lookup import Matcher
from msnet.data.discovery.pairing import add_unlabelled, pair_up
from msnet.data.discovery.tree import Layout, Tree
from msnet.data.formats.shapes import Canvas, ShapeSource, area_of
from msnet.data.formats.shapes.points import Points
from msnet.data.formats.tools.exports import refuse_boxes
from msnet.data.labels import Size
from msnet.data.text import read_text
from msnet.errors import DataError

_OTHER_TEXTS = re.compile(r"classes|labels|readme.*|license|notes|train|val|valid|test", re.IGNORECASE)


def find(tree: Tree) -> Layout | None:
    files = [file for file in tree.labels(".txt") if _may_be_labels(tree, file)]
    if not files:
        return None
    images = tree.photos_for(files)
    matches = Matcher(tree, images).match(files)
    # In a folder of labels every file is one. Beside the photos, or anywhere else, other text may lie.
    matches = {f: found for f, found in matches.items() if found or tree.place(f.parent).role == "mask"}
    paired = [file for file, found in matches.items() if found]
    lengths = _line_lengths(paired[:: max(1, len(paired) // 50)]) or _line_lengths(paired)
    if not lengths:
        return None
    layout = pair_up(tree, "YOLO polygons", matches, YoloFile)
    if lengths <= {5, 6}:
        layout.pairs.clear()
        refuse_boxes(layout, paired[0])
        return layout
    add_unlabelled(tree, layout, images)
    layout.unlabelled_are = "background"
    return layout


def _may_be_labels(tree: Tree, file: Path) -> bool:
    """`train.txt` is mostly a list of names, but a photo may be called so too."""
    if not _OTHER_TEXTS.fullmatch(file.stem):
        return True
    if not any(image.stem.casefold() == file.stem.casefold() for image in tree.images):
        return False
    return min(_line_lengths([file]), default=0) >= 5 or file.stat().st_size == 0


def _line_lengths(files: list[Path]) -> set[int]:
    """How many numbers the lines hold that begin as labels do."""
    lengths = set()
    for file in files:
        with suppress(DataError):
            for line in read_text(file).splitlines():
                if re.match(r"\s*\d[\d.]*\s+[\d.-]", line):
                    lengths.add(len(line.split()))
    return lengths


@dataclass(frozen=True, slots=True)
class YoloFile(ShapeSource):
    def shapes(self, size: Size) -> list[tuple[str, Any]]:
        shapes = []
        for number, line in enumerate(read_text(self.path).splitlines(), start=1):
            if line.strip(" \t\x1a"):
                shapes.append((f"line {number}", self._object(number, line)))
        return sorted(shapes, key=lambda shape: -area_of(shape[1][1]))  # small objects stay visible

    def paint(self, canvas: Canvas, shape: tuple[int, Points]) -> None:
        value, points = shape
        canvas.polygon(value, points * canvas.size[::-1] + 0.01)  # 0.002 * 500 must not become 0.999

    def _object(self, number: int, line: str) -> tuple[int, Points]:
        try:
            value, *numbers = map(float, line.split())
        except ValueError:
            value, numbers = -1, []
        points = np.array(numbers)
        if value < 0 or not float(value).is_integer():
            fault = "is not a class id followed by numbers, with spaces between and a decimal point"
        elif len(numbers) == 4:
            fault = "is a box, not an outline"
        elif len(numbers) < 6 or len(numbers) % 2:
            fault = "does not hold three or more x y pairs"
        elif not (np.abs(points - 0.5) <= 1).all():
            fault = "has coordinates outside 0..1. Divide pixels by the image's width and height"
        else:
            return int(value), points.reshape(-1, 2)
        raise DataError(f"{self.path}, line {number}, {fault}. Mend the line, or export the labels again.")
