"""COCO JSON, with polygons and run-length masks.

The file is parsed once. A sample keeps only where its annotations lie in it, so neither the samples
nor the loader's workers hold a large file in memory.
"""

import json
import os
import re
from array import array
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as rle

from msnet.data.classes.class_files import ClassList, ClassRow, clean_name
from msnet.data.discovery.names import meaning
from msnet.data.discovery.pairing import add_unlabelled
from msnet.data.discovery.split_lists import Index
from msnet.data.discovery.tree import Layout, Pair, Tree, by_folder, mentions
from msnet.data.formats.canvas import Canvas, area_of, points_in
from msnet.data.labels import Raw, Size, require_size
from msnet.errors import DataError
from msnet.images import Window

_OTHER_TASKS = ("captions", "person_keypoints", "panoptic", "image_info")
_FAULTS = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)
_GAP = re.compile(r"[\s,:]*")


@dataclass(frozen=True, slots=True)
class CocoImage:
    path: Path
    size: Size | None  # as the file states it
    spans: bytes  # start and end of each annotation in the file, as 64-bit numbers
    names: Mapping[str, str] = field(hash=False, repr=False)  # of the categories; shared by all images

    def read(self, size: Size, windows: Sequence[Window | None], line_width: int) -> Iterator[Raw]:
        require_size(self.path, self.size or size, size)
        try:
            annotations = []
            with self.path.open("rb") as file:
                for start, end in np.frombuffer(self.spans, np.int64).reshape(-1, 2).tolist():
                    file.seek(start)
                    annotations.append(json.loads(file.read(end - start).decode("latin-1")))
            annotations.sort(key=lambda annotation: -_area(annotation, size))  # small objects stay visible
            for window in windows:
                canvas = Canvas(size, window)
                for annotation in annotations:
                    _paint(canvas, self.names[_id(annotation["category_id"])], annotation, size)
                yield canvas.raw()
        except (*_FAULTS, OSError) as error:
            which = f" of image {annotations[-1].get('image_id')}" if annotations else ""
            raise DataError(f"{self.path} has a bad annotation{which}: {error}. Export it again.") from error


def _id(value: Any) -> str:
    """Exporters write 3, 3.0 and "3" for one id."""
    return str(value).removesuffix(".0")


def _area(annotation: Mapping[str, Any], size: Size) -> float:
    """Measured, since exporters often leave the `area` field at 0."""
    shape = annotation.get("segmentation")
    if isinstance(shape, Mapping):
        return float(rle.area(_compressed(shape, size)))
    return sum(area_of(points) for points in _polygons(shape, size)) if shape else np.inf


def _polygons(shape: Sequence[Any], size: Size) -> list[Any]:
    return [points_in(part, size) for part in (shape if isinstance(shape[0], list) else [shape]) if part]


def _compressed(shape: Mapping[str, Any], size: Size) -> Mapping[str, Any]:
    counts = shape["counts"]
    if tuple(shape["size"]) != size or (isinstance(counts, list) and sum(counts) != size[0] * size[1]):
        raise ValueError(f"its run lengths do not cover the image's {size[1]}x{size[0]} pixels")
    whole = {"size": list(size), "counts": counts}
    return rle.frPyObjects(whole, *size) if isinstance(counts, list) else whole


def _paint(canvas: Canvas, name: str, annotation: Mapping[str, Any], size: Size) -> None:
    shape = annotation.get("segmentation")
    if isinstance(shape, Mapping):
        canvas.bitmap(name, rle.decode(_compressed(shape, size)), 0, 0)
    elif not shape:  # only a box: some pixels in it are the object, but which?
        x, y, width, height = annotation["bbox"]
        corners = [x, y, x + width, y, x + width, y + height, x, y + height]
        canvas.polygon("__ignore__", points_in(corners, size))
    else:
        for points in (points for points in _polygons(shape, size) if len(points) > 2):
            # Within its own box, so that the work does not grow with the image.
            (left, top), (right, bottom) = np.floor(points.min(axis=0)), np.ceil(points.max(axis=0)) + 1
            if box := Window(int(top), int(left), int(bottom - top), int(right - left)).overlap(
                canvas.window
            ):
                outline = (points - (box.left, box.top)).ravel().tolist()
                canvas.bitmap(name, rle.decode(rle.frPyObjects([outline], *box[2:]))[..., 0], *box[:2])


@dataclass
class _Contents:
    path: Path
    split: str | None
    images: list[dict[str, Any]] = field(default_factory=list)
    categories: list[dict[str, Any]] = field(default_factory=list)
    spans: "dict[str, array[int]]" = field(default_factory=lambda: defaultdict(lambda: array("q")))
    used: set[str] = field(default_factory=set)  # category ids
    outlines: int = 0
    boxes: int = 0


def _scan(path: Path, split: str | None) -> _Contents:
    """Go through the annotations one by one. As Latin-1, a position in the text is one in the file."""
    text, decode = path.read_bytes().decode("latin-1"), json.JSONDecoder().raw_decode
    contents = _Contents(path, split)

    def skip(at: int) -> int:
        return _GAP.match(text, at).end()  # type: ignore[union-attr]

    at = skip(text.index("{") + 1)
    while text[at] != "}":
        key, at = decode(text, at)
        start = at = skip(at)
        if key == "annotations" and text[at] == "[":
            while text[at := skip(at + (at == start))] != "]":
                annotation, end = decode(text, at)
                contents.spans[_id(annotation["image_id"])].extend((at, end))
                contents.used.add(_id(annotation["category_id"]))
                contents.outlines += bool(annotation.get("segmentation"))
                contents.boxes += not annotation.get("segmentation")
                at = end
            at += 1
        else:
            _, at = decode(text, at)
            if key in ("images", "categories"):
                setattr(contents, key, json.loads(text[start:at].encode("latin-1")))
        at = skip(at)
    return contents


def find(tree: Tree) -> Layout | None:
    layout, scanned = Layout("COCO JSON", unlabelled_are="skip"), []
    for path in _json_files(tree):
        try:
            scanned.append(_scan(path, meaning(path.stem).split or tree.place(path.parent).split))
        except _FAULTS as error:
            layout.findings.fail("unreadable file", path, _unreadable(path, error))
    if not (files := [contents for contents in scanned if contents.outlines]):
        for contents in (contents for contents in scanned if contents.boxes):
            message = f"{contents.path} holds boxes, not outlines. Export the data set for segmentation."
            layout.findings.fail("boxes only", contents.path, message)
        return layout if layout.findings.problems else None
    # A file for the whole set gives way to the files for its splits.
    files = [contents for contents in files if contents.split] or files
    images = tree.photos_for([contents.path for contents in files])
    index, owners, entries = Index(images), dict[tuple[Path, str | None], Path](), dict[str, ClassRow]()
    for contents in files:
        try:
            _add_pairs(tree, layout, contents, _names(contents, entries), index, owners)
        except _FAULTS as error:
            layout.findings.fail("unreadable file", contents.path, _unreadable(contents.path, error))
    layout.classes = ClassList(str(files[0].path), tuple(entries.values()))
    add_unlabelled(tree, layout, images)
    return layout


def _unreadable(path: Path, error: Exception) -> str:
    causes: dict[type, str] = {KeyError: f"{error} is missing", IndexError: "it ends too early"}
    cause = causes.get(type(error), error)
    return f"{path} is not whole COCO JSON in UTF-8: {cause}. Export it again."


def _json_files(tree: Tree) -> Iterator[Path]:
    for files in by_folder(tree.labels(".json")).values():
        if len(files) < 32 or mentions(files[16], '"file_name"'):  # else a folder of some other format
            for file in files:
                wanted = tree.chosen_masks or not file.name.lower().startswith(_OTHER_TASKS)
                if wanted and mentions(file, '"file_name"', '"images"'):
                    yield file


def _names(contents: _Contents, entries: dict[str, ClassRow]) -> dict[str, str]:
    """Each category's name by its id. Classes are matched by name, since ids may differ between files."""
    names = {_id(category["id"]): clean_name(str(category["name"])) for category in contents.categories}
    if unknown := contents.used - set(names):
        raise ValueError(f"annotations use category {min(unknown)}, which is not among its categories")
    parents = {category.get("supercategory") for category in contents.categories}
    for number, name in names.items():
        if number == "0" and number not in contents.used and name in parents:
            continue  # Roboflow lists the project itself as category 0
        taken = {entry.value for entry in entries.values() if entry.value is not None}
        entries.setdefault(
            name.casefold(), ClassRow(name, max(taken) + 1 if int(number) in taken else int(number))
        )
    return names


def _add_pairs(
    tree: Tree,
    layout: Layout,
    contents: _Contents,
    names: dict[str, str],
    index: Index,
    owners: dict[tuple[Path, str | None], Path],
) -> None:
    path, findings = contents.path, layout.findings
    ids = {_id(record["id"]) for record in contents.images}
    if len(ids) < len(contents.images) or set(contents.spans) - ids:
        raise ValueError("each image needs an id of its own, and each annotation one of those ids")
    if contents.boxes:
        message = (
            f"{path} has {contents.boxes} boxes with no outline. Their pixels are ignored; outline them."
        )
        findings.warn("boxes among outlines", path, message)
    for record in contents.images:
        found = index.find(record["file_name"].replace("\\", "/"))
        nearness = {
            image: (tree.place(image.parent).split == contents.split, len(os.path.commonpath([image, path])))
            for image in found
            if not tree.place(image.parent).aside or len(found) == 1
        }
        found = [image for image in nearness if nearness[image] == max(nearness.values())]
        if len(found) != 1:
            fault = (
                f"may be {found[0]} or {found[1]}. Choose with --images" if found else "is missing. Add it"
            )
            kind = "ambiguous pair" if found else "label without image"
            findings.fail(kind, path, f"{record['file_name']}, which {path} lists, {fault}.")
            continue
        split = contents.split or tree.place(found[0].parent).split
        if (found[0], split) in owners:
            message = (
                f"{found[0]} is listed in {owners[found[0], split]} and again in {path}. Choose with --masks."
            )
            findings.fail("ambiguous pair", found[0], message)
            continue
        owners[found[0], split] = path
        size = (int(record["height"]), int(record["width"])) if record.get("height") else None
        spans = contents.spans.get(_id(record["id"]), array("q")).tobytes()
        layout.pairs.append(Pair(found[0], CocoImage(path, size, spans, names), split))
