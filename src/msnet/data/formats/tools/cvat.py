"""CVAT for images 1.1: one XML file for a job, a task or a project. Shapes are drawn by their z_order."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from defusedxml import ElementTree
from numpy.typing import NDArray

from msnet.classes import parse_colour
from msnet.data.classes.class_files import ClassList, ListedClass, clean_name
from msnet.data.discovery.names import meaning
from msnet.data.discovery.tree import Layout, Tree
from msnet.data.formats.shapes import (
    Canvas,
    ShapeSource,
    UnusedShapeError,
    ellipse,
    pack,
    points_in,
    rectangle,
    turned,
    unpack,
)
from msnet.data.formats.tools.exports import (
    ListedPhotos,
    add_without_shapes,
    files_that_mention,
    refuse_boxes,
    reporting,
    split_of,
)
from msnet.data.labels import Size, require_size
from msnet.errors import DataError

_NO_AREA = ("tag", "skeleton", "cuboid")


class _Image(NamedTuple):
    name: str
    subset: str
    kinds: set[str]  # of its shapes that have an area
    labels: "CvatImage"


def find(tree: Tree) -> Layout | None:
    paths = files_that_mention(tree, ".xml", "<annotations", " label=")
    if not paths:
        return None
    layout = Layout("CVAT XML", unlabelled_are="skip")
    photos = ListedPhotos(tree, layout, tree.photos_for(paths))
    classes: dict[str, ListedClass] = {}
    empty = set()
    for path in paths:
        with reporting(layout, path):
            images = _parse(path, classes)
            kinds = set()
            subsets = defaultdict(list)
            for image in images:
                kinds |= image.kinds
                subsets[image.subset].append(image)
            if kinds == {"box"}:
                refuse_boxes(layout, path)
                continue
            for subset, group in subsets.items():
                split = meaning(subset).split or split_of(tree, path)
                # A project's export keeps each subset's images in a folder of that name.
                names = [Path(subset, image.name).as_posix() for image in group]
                for image, photo in zip(group, photos.find(path, names, split), strict=True):
                    if photo:
                        photos.add(photo, image.labels, split)
                    if photo and not image.kinds:
                        empty.add(photo)
    if classes:
        layout.classes = ClassList(str(paths[0]), tuple(classes.values()))
    photos.add_unlisted()
    add_without_shapes(tree, layout, empty)
    if not layout.pairs and not layout.findings.problems:
        return None
    return layout


def _parse(path: Path, classes: dict[str, ListedClass]) -> list[_Image]:
    """The file's images, one at a time so that its tree stays small. `classes` gains its labels."""
    images, subset = [], ""
    try:
        for _, element in ElementTree.iterparse(path):
            if element.tag == "track":
                raise DataError(
                    f"{path} is CVAT for video. Export it as 'CVAT for images 1.1', with its images."
                )
            if element.tag == "meta":
                subset = element.findtext("task/subset") or element.findtext("job/subset") or ""
                for label in element.iterfind("*/labels/label"):
                    name = clean_name(label.findtext("name"))
                    if label.findtext("type") not in _NO_AREA and not label.findtext("parent"):
                        colour = parse_colour(label.findtext("color") or "")
                        classes.setdefault(name.casefold(), ListedClass(name, colour=colour))
            elif element.tag == "image":
                images.append(_image(path, element, subset))
                element.clear()
    except ElementTree.ParseError as error:
        raise ValueError(error) from error
    return images


def _image(path: Path, element: Any, subset: str) -> _Image:
    name = element.attrib["name"]
    size = int(element.get("height", 0)), int(element.get("width", 0))
    shapes = [(shape.tag, dict(shape.attrib)) for shape in element]
    kinds = {kind for kind, _ in shapes if kind not in _NO_AREA}
    return _Image(name, element.get("subset", subset), kinds, CvatImage(path, name, size, pack(shapes)))


@dataclass(frozen=True, slots=True)
class CvatImage(ShapeSource):
    name: str
    size: Size
    packed: bytes = field(repr=False)

    def shapes(self, size: Size) -> list[tuple[str, Any]]:
        if all(self.size):
            require_size(self.path, self.size, size)
        shapes = []
        for number, (kind, values) in enumerate(unpack(self.packed), start=1):
            shapes.append((f"shape {number} ({kind}) of {self.name}", {**values, "kind": kind}))
        return sorted(shapes, key=lambda shape: int(shape[1].get("z_order", 0)))

    def paint(self, canvas: Canvas, shape: dict[str, str]) -> None:
        kind, label = shape["kind"], clean_name(shape["label"])
        angle = math.radians(float(shape.get("rotation", 0)))
        if kind in _NO_AREA:
            raise UnusedShapeError("tags, skeletons and cuboids outline nothing")
        if shape.get("outside") == "1":
            raise UnusedShapeError("they are marked as outside")
        if kind == "polygon":
            canvas.region(label, _points(shape))
        elif kind == "polyline":
            canvas.line(label, _points(shape))
        elif kind == "points":
            canvas.dots(label, _points(shape))
        elif kind == "box":
            corners = rectangle([shape["xtl"], shape["ytl"], shape["xbr"], shape["ybr"]])
            canvas.region(label, turned(corners, corners.mean(axis=0), angle))
        elif kind == "ellipse":
            canvas.region(label, ellipse((shape["cx"], shape["cy"]), (shape["rx"], shape["ry"]), angle))
        elif kind == "mask":
            canvas.bitmap(label, _mask(canvas, shape), int(shape["top"]), int(shape["left"]))
        else:
            raise ValueError("its type is unknown")


def _points(shape: dict[str, str]) -> NDArray[np.float64]:
    return points_in([point.split(",") for point in shape["points"].strip("; ").split(";")])


def _mask(canvas: Canvas, shape: dict[str, str]) -> NDArray[np.bool_]:
    """Run lengths, row by row within its box, beginning with pixels outside the mask."""
    counts = [int(count) for count in shape["rle"].split(",")]
    height, width = int(shape["height"]), int(shape["width"])
    if sum(counts) == (height + 1) * (width + 1):  # the sides are stated as right - left and bottom - top
        height, width = height + 1, width + 1
    if sum(counts) != height * width:
        raise ValueError("its run lengths do not cover its box")
    canvas.require_room(height, width)
    return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(height, width)
