"""A Supervisely project: `meta.json`, and data sets with `img/` and `ann/`. Later objects cover earlier ones."""

import base64
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msnet.classes import parse_colour
from msnet.data.classes.class_files import ClassList, ListedClass, clean_name
from msnet.data.discovery.pairing import add_unlabelled, pair_up
from msnet.data.discovery.tree import Layout, Tree, by_folder, mentions
from msnet.data.formats.shapes import Canvas, ShapeSource, UnusedShapeError, points_in, rectangle
from msnet.data.formats.tools.exports import add_without_shapes, refuse_boxes, reporting
from msnet.data.labels import Size, require_size
from msnet.data.text import read_structured
from msnet.images import MAX_PIXELS

_NO_AREA = ("graph", "cuboid", "cuboid_2d")


def find(tree: Tree) -> Layout | None:
    files = []
    for folder, group in by_folder(tree.labels(".json")).items():
        if folder.name.lower() == "ann" and mentions(group[0], '"objects"', '"size"'):
            files += group
    empty = {file for file in files if not mentions(file, '"classTitle"')}
    if len(empty) == len(files) or mentions(files[0], '"framesCount"'):
        return None
    photos = [photo for photo in tree.images if photo.parent.name.lower() == "img"]
    by_name: dict[tuple[Path, str], list[Path]] = {}
    for photo in photos:
        for name in (photo.name, photo.stem):  # older projects leave the photo's suffix out
            by_name.setdefault((photo.parent.parent, name.casefold()), []).append(photo)
    matches = {}
    for file in files:
        matches[file] = by_name.get((file.parent.parent, file.stem.casefold()), [])
    kinds: dict[str, str] = {}
    layout = pair_up(tree, "Supervisely JSON", matches, lambda file: SuperviselyFile(file, kinds))
    homes: set[Path] = set()
    for folder in by_folder(files):
        homes.update(folder.parents)
    _read_classes(layout, [meta for meta in tree.named("meta.json") if meta.parent in homes], kinds)
    if set(kinds.values()) == {"rectangle"}:
        layout.pairs.clear()
        refuse_boxes(layout, files[0])
        return layout
    for file in tree.files:
        if file.parent.name.startswith("masks_") and file.parents[1] in homes:
            layout.findings.use(file)  # Supervisely's own drawings of the same objects
    add_unlabelled(tree, layout, photos)
    add_without_shapes(tree, layout, {pair.image for pair in layout.pairs if pair.labels.path in empty})
    return layout


def _read_classes(layout: Layout, metas: list[Path], kinds: dict[str, str]) -> None:
    """Give the layout its class list, and `kinds` the kind of shape that each class has."""
    rows: dict[str, ListedClass] = {}
    for meta in metas:
        with reporting(layout, meta):
            for item in read_structured(meta)["classes"]:
                name = clean_name(item["title"])
                kinds[name] = item.get("shape", "any")
                if kinds[name] not in _NO_AREA:
                    rows.setdefault(
                        name.casefold(), ListedClass(name, colour=parse_colour(item.get("color", "")))
                    )
    if rows:
        layout.classes = ClassList(str(metas[0]), tuple(rows.values()))


@dataclass(frozen=True, slots=True)
class SuperviselyFile(ShapeSource):
    kinds: Mapping[str, str] = field(hash=False, repr=False)  # by class, for objects that state none; shared

    def shapes(self, size: Size) -> list[tuple[str, Any]]:
        data = read_structured(self.path)
        require_size(self.path, (int(data["size"]["height"]), int(data["size"]["width"])), size)
        return [(f"object {number}", item) for number, item in enumerate(data["objects"], start=1)]

    def paint(self, canvas: Canvas, shape: Mapping[str, Any]) -> None:
        label = clean_name(shape["classTitle"])
        kind = shape.get("geometryType") or self.kinds.get(label, "polygon")
        if kind in _NO_AREA:
            raise UnusedShapeError("keypoint graphs and cuboids outline nothing")
        if shape.get("bitmap"):
            left, top = map(int, shape["bitmap"]["origin"])
            canvas.bitmap(label, _bitmap(canvas, shape["bitmap"]["data"]), top, left)
        elif kind == "polygon":
            holes = [points_in(hole) for hole in shape["points"].get("interior") or () if hole]
            canvas.polygon(label, points_in(shape["points"]["exterior"]), holes)
        elif kind == "rectangle":
            canvas.polygon(label, rectangle(shape["points"]["exterior"]))
        elif kind == "line":
            canvas.line(label, points_in(shape["points"]["exterior"]))
        elif kind == "point":
            canvas.dots(label, points_in(shape["points"]["exterior"]))
        else:
            raise ValueError(f"the geometry {kind!r} is not read; convert its class to bitmaps")


def _bitmap(canvas: Canvas, text: str) -> NDArray[np.bool_]:
    """A PNG in base64, mostly deflated once more. Its transparency is the mask, or else its grey level."""
    content = base64.b64decode(text)
    if not content.startswith(b"\x89PNG"):
        content = zlib.decompressobj().decompress(content, MAX_PIXELS)
    image = canvas.decode_png(content)
    if image.mode != "L" and image.has_transparency_data:
        levels = np.array(image.convert("RGBA").getchannel("A"))
    else:
        levels = np.array(image.convert("L"))
    return levels > levels.max() // 2
