"""YOLO polygons: one text file for each image, with a line `class x y x y ...` in 0..1 for each object."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from msnet.data.classes.class_files import read_text
from msnet.data.discovery.pairing import Matcher, add_unlabelled, pair_up
from msnet.data.discovery.tree import Layout, Tree
from msnet.data.formats.canvas import Canvas, area_of
from msnet.data.labels import Raw, Size
from msnet.errors import DataError
from msnet.images import Window

_NOT_LABELS = re.compile(r"classes|labels|readme.*|license|notes|train|val|valid|test", re.IGNORECASE)


def find(tree: Tree) -> Layout | None:
    if not (files := [file for file in tree.labels(".txt") if not _NOT_LABELS.fullmatch(file.stem)]):
        return None
    images = tree.photos_for(files)
    matches = Matcher(tree, images).match(files)
    # In a folder of labels every file is one. Beside the photos, or anywhere else, other text may lie.
    matches = {f: found for f, found in matches.items() if found or tree.place(f.parent).role == "mask"}
    paired = [file for file, found in matches.items() if found]
    lengths = {length for file in paired[:: max(1, len(paired) // 50)] for length in _line_lengths(file)}
    if not lengths:
        return None
    layout = pair_up(tree, "YOLO polygons", matches, YoloFile)
    if lengths <= {5, 6}:
        layout.pairs.clear()
        message = f"{paired[0]} holds boxes, not outlines. Export the data set for segmentation."
        layout.findings.fail("boxes only", paired[0], message)
        return layout
    add_unlabelled(tree, layout, images)
    layout.unlabelled_are = "background"
    return layout


def _line_lengths(file: Path) -> list[int]:
    with suppress(DataError):
        return [
            len(line.split())
            for line in read_text(file).splitlines()
            if re.match(r"\s*\d[\d.]*\s+[\d.-]", line)
        ]
    return []


@dataclass(frozen=True, slots=True)
class YoloFile:
    path: Path

    def read(self, size: Size, windows: Sequence[Window | None], line_width: int) -> Iterator[Raw]:
        lines = enumerate(read_text(self.path).splitlines(), start=1)
        objects = [self._object(number, line) for number, line in lines if line.strip(" \t\x1a")]
        objects.sort(key=lambda item: -area_of(item[1]))  # small objects stay visible on large ones
        for window in windows:
            canvas = Canvas(size, window)
            for value, points in objects:
                canvas.polygon(value, points * size[::-1] + 0.01)  # 0.002 * 500 must not become 0.999
            yield canvas.raw()

    def _object(self, number: int, line: str) -> tuple[int, NDArray[np.float64]]:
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
