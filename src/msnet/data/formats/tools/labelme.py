"""LabelMe: one JSON file of shapes for each image. Later shapes cover earlier ones."""

import base64
import os
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from msnet.data.classes.class_files import clean_name
from msnet.data.discovery.image_lookup import Matcher, plain_stem
from msnet.data.discovery.pairing import add_unlabelled, pair_up
from msnet.data.discovery.tree import Layout, Tree, by_folder, mentions
from msnet.data.formats.shapes import FAULTS, Canvas, ShapeSource, points_in, rectangle
from msnet.data.labels import Size, require_size
from msnet.data.text import read_structured


def find(tree: Tree) -> Layout | None:
    files = []
    for group in by_folder(tree.labels(".json")).values():
        if any(mentions(file, '"shapes"') for file in group[:8]):
            files += group
    if not files:
        return None
    images = tree.photos_for(files)
    namesakes = defaultdict(list)
    for image in images:
        namesakes[plain_stem(image)].append(image)
    matches = Matcher(tree, images).match(files)
    for file in files:
        if len(matches[file]) == 1 and matches[file] == namesakes.get(plain_stem(file)):
            continue  # the only photo of that name; renaming both files leaves imagePath behind
        if not mentions(file, '"shapes"'):
            del matches[file]
            continue
        named = _image_named_in(file, namesakes)
        if named:
            matches[file] = [named]
    layout = pair_up(tree, "LabelMe JSON", matches, LabelMeFile)
    add_unlabelled(tree, layout, images)
    return layout if matches else None


def _image_named_in(file: Path, namesakes: Mapping[str, list[Path]]) -> Path | None:
    """The data folder's photo that `imagePath` leads to: from the file, or else by the end of the path."""
    try:
        named = PureWindowsPath(read_structured(file)["imagePath"])  # takes either separator
    except FAULTS:
        return None
    photos = namesakes.get(plain_stem(Path(named.name)), [])
    target = Path(os.path.normpath(file.parent / named.as_posix()))
    if target in photos:
        return target
    ending = PureWindowsPath(*named.parts[-2:])
    ends = [photo for photo in photos if PureWindowsPath(*photo.parts[-2:]) == ending]
    if len(ends) == 1:
        return ends[0]
    beside = file.parent / named.name
    return beside if beside in photos else None


@dataclass(frozen=True, slots=True)
class LabelMeFile(ShapeSource):
    def shapes(self, size: Size) -> list[tuple[str, Any]]:
        data = read_structured(self.path)
        stated = int(data.get("imageHeight") or size[0]), int(data.get("imageWidth") or size[1])
        require_size(self.path, stated, size)
        return [(f"shape {number}", shape) for number, shape in enumerate(data["shapes"], start=1)]

    def paint(self, canvas: Canvas, shape: Mapping[str, Any]) -> None:
        label, kind = clean_name(str(shape["label"] or "")), shape.get("shape_type") or "polygon"
        points = points_in(shape["points"])
        if not label:
            raise ValueError("it has no label")
        if kind == "rectangle":
            canvas.polygon(label, rectangle(points))
        elif kind in ("polygon", "oriented_rectangle", "rotation"):
            canvas.polygon(label, points)
        elif kind in ("line", "linestrip"):
            canvas.line(label, points)
        elif kind == "circle":
            canvas.circle(label, points[0], float(np.linalg.norm(points[1] - points[0])))
        elif kind in ("point", "points"):
            canvas.dots(label, points)
        elif kind == "mask":
            mask = canvas.decode_png(base64.b64decode(shape["mask"])).convert("L")
            canvas.bitmap(label, np.array(mask), int(points[0, 1]), int(points[0, 0]))
        else:
            raise ValueError(f"the shape type {kind!r} is unknown")
