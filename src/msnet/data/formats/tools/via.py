"""The VGG Image Annotator, 1.x and 2.x: its JSON and CSV exports, and its project files."""

import csv
import io
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msnet.data.classes.class_files import clean_name
from msnet.data.discovery.tree import Layout, Tree
from msnet.data.formats.shapes import (
    IGNORED,
    Canvas,
    ShapeSource,
    ellipse,
    pack,
    points_in,
    rectangle,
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
from msnet.data.labels import Size
from msnet.data.problems import listing
from msnet.data.text import read_structured, read_text

_CLASS_WORDS = {"class", "classes", "classname", "label", "labels", "category"}
_ONE_CLASS = "object"  # where no region has an attribute

Region = tuple[dict[str, Any], dict[str, str]]  # its shape, and its attributes that have a value
Images = list[tuple[str, list[Region]]]


def find(tree: Tree) -> Layout | None:
    paths = files_that_mention(tree, ".json", '"shape_attributes"', '"filename"')
    paths += files_that_mention(tree, ".csv", '""all_points_x""')
    paths = list(dict.fromkeys(paths + files_that_mention(tree, ".csv", "region_shape_attributes")))
    if not paths:
        return None
    layout = Layout("VIA annotations", unlabelled_are="skip")
    exports: dict[Path, Images] = {}
    for path in paths:
        with reporting(layout, path):
            read = _from_csv if path.suffix.lower() == ".csv" else _from_json
            exports[path] = read(path)
    regions = []
    for images in exports.values():
        for _, listed in images:
            regions += listed
    if not regions and not layout.findings.problems:
        layout.findings.fail(
            "no labels", paths[0], f"{paths[0]} holds no region. Draw some, and export it again."
        )
        return layout
    if {shape.get("name") for shape, _ in regions} == {"rect"}:
        refuse_boxes(layout, paths[0])
        return layout
    attribute = _class_attribute(tree, layout, paths[0], regions)
    if attribute is None:
        return layout
    photos = ListedPhotos(tree, layout, tree.photos_for(paths))
    empty = set()
    for path, images in exports.items():
        split = split_of(tree, path)
        found = photos.find(path, [name for name, _ in images], split)
        for photo, (name, regions) in zip(found, images, strict=True):
            if photo:
                shapes = _labelled(layout, path, name, regions, attribute)
                photos.add(photo, ViaImage(path, name, pack(shapes)), split)
            if photo and not regions:
                empty.add(photo)
    photos.add_unlisted()
    add_without_shapes(tree, layout, empty)
    return layout


def _from_json(path: Path) -> Images:
    export, definitions = read_structured(path), {}
    if "_via_img_metadata" in export:  # a project
        definitions = export.get("_via_attributes", {}).get("region", {})
        export = export["_via_img_metadata"]
    images = []
    for image in _items(export):
        regions = []
        for region in filter(None, _items(image["regions"])):
            attributes = _filled(region.get("region_attributes") or {}, definitions)
            regions.append((dict(region["shape_attributes"]), attributes))
        images.append((str(image["filename"]), regions))
    return images


def _items(collection: Any) -> Iterable[Any]:
    """1.x numbers its regions in an object, and 2.x lists them."""
    if isinstance(collection, Mapping):
        return collection.values()
    return collection


def _from_csv(path: Path) -> Images:
    """A row for each region, with JSON in its cells."""
    text = read_text(path)
    heading = re.search("region_shape_attributes", text, re.IGNORECASE)
    if not heading:
        raise ValueError("it has no column headed region_shape_attributes")
    at = heading.start()
    text = text[max(text.rfind("\n", 0, at), text.rfind("\r", 0, at)) + 1 :]  # from the header on
    delimiter = max(",;\t|", key=text[:100].count)
    images: dict[str, list[Region]] = defaultdict(list)
    try:
        header, *rows = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    except csv.Error as error:
        raise ValueError(f"{error}. Its JSON export has no such limit") from error
    for number, row in enumerate(rows, start=1):
        if row == header or not "".join(row).strip(" \t\xa0\x1a"):
            continue
        cells = {}
        for name, cell in zip(header, row, strict=False):
            cells[name.strip("# ").casefold()] = cell.strip()
        try:
            regions = images[cells["filename"]]
            shape = json.loads(cells["region_shape_attributes"])
            attributes = json.loads(cells["region_attributes"])
        except (KeyError, ValueError):
            raise ValueError(
                f"row {number} below the header lacks a name, a shape or its attributes"
            ) from None
        if shape:
            regions.append((dict(shape), _filled(attributes, {})))
    return list(images.items())


def _filled(attributes: Mapping[str, Any], definitions: Mapping[str, Any]) -> dict[str, str]:
    """Each attribute's value as text. Ticked boxes are joined, and a numbered option has its description."""
    filled = {}
    for name, value in attributes.items():
        options = definitions.get(name, {}).get("options", {})
        chosen = [value]
        if isinstance(value, Mapping):
            chosen = sorted(key for key in value if value[key])
        texts = []
        for item in chosen:
            if item is None:
                continue
            text = str(item)
            if text.isdecimal() and options.get(text):
                text = str(options[text])
            texts.append(text)
        text = clean_name("+".join(texts))
        if text and text != "not_defined":  # VIA's own default
            filled[name] = text
    return filled


def _class_attribute(tree: Tree, layout: Layout, path: Path, regions: list[Region]) -> str | None:
    """The attribute that holds the classes: "" where there is none, and None where the user must say."""
    values = defaultdict(set)
    for _, attributes in regions:
        for name, value in attributes.items():
            values[name].add(value)
    if not values:
        layout.findings.decide(
            f"The regions in {path} have no attributes, so all are one class, {_ONE_CLASS}."
        )
        return ""
    chosen = tree.options.class_attribute
    if chosen:
        names = [name for name in values if name.casefold() == chosen.casefold()]
    else:
        names = [name for name in values if name.casefold().replace("_", "") in _CLASS_WORDS] or list(values)
    if len(names) != 1:
        choices = "; ".join(f"{name} ({listing(sorted(found), 3)})" for name, found in values.items())
        message = (
            f"The VIA regions in {path} have the attributes {choices}. Name the class with --class-attribute."
        )
        layout.findings.fail("ambiguous classes", path, message)
        return None
    if len(values) > 1:
        layout.findings.decide(f"The classes are VIA's attribute {names[0]} (or --class-attribute).")
    return names[0]


def _labelled(
    layout: Layout, path: Path, image: str, regions: list[Region], attribute: str
) -> list[tuple[str, dict[str, Any]]]:
    shapes = []
    for number, (shape, attributes) in enumerate(regions, start=1):
        label = _ONE_CLASS
        if attribute:
            label = attributes.get(attribute, IGNORED)
        if attribute and attribute not in attributes:
            message = f"Region {number} of {image} in {path} has no {attribute}. Its pixels are ignored; give it one."
            layout.findings.warn("shape without a class", path, message)
        shapes.append((label, dict(sorted(shape.items()))))
    return shapes


@dataclass(frozen=True, slots=True)
class ViaImage(ShapeSource):
    name: str
    packed: bytes = field(repr=False)

    def shapes(self, size: Size) -> list[tuple[str, Any]]:
        regions = enumerate(unpack(self.packed), start=1)
        return [(f"region {number} of {self.name}", region) for number, region in regions]

    def paint(self, canvas: Canvas, shape: tuple[str, dict[str, Any]]) -> None:
        label, values = shape
        kind = values["name"]
        if kind in ("polygon", "polyline"):
            points = points_in(list(zip(values["all_points_x"], values["all_points_y"], strict=True)))
            # People outline objects with the polyline tool too, and end where they began.
            closed = len(points) > 3 and abs(points[0] - points[-1]).max() <= 2
            if kind == "polygon" or closed:
                canvas.region(label, points)
            else:
                canvas.line(label, points)
        elif kind == "rect":
            corner, sides = points_in([values["x"], values["y"], values["width"], values["height"]])
            canvas.region(label, rectangle([corner, corner + sides]))
        elif kind == "circle":
            canvas.region(label, ellipse((values["cx"], values["cy"]), (values["r"], values["r"])))
        elif kind == "ellipse":
            radii, angle = (values["rx"], values["ry"]), float(values.get("theta", 0))
            canvas.region(label, ellipse((values["cx"], values["cy"]), radii, angle))
        elif kind == "point":
            canvas.dots(label, points_in([values["cx"], values["cy"]]))
        else:
            raise ValueError(f"the shape {kind!r} is unknown")
