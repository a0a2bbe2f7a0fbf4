"""COCO JSON, with polygons and run-length masks. Small objects cover large ones."""

import json
import marshal
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pycocotools import mask as rle

from msnet.data.classes.class_files import ClassList, ListedClass, clean_name
from msnet.data.discovery.tree import Layout, Tree, mentions
from msnet.data.formats.shapes import (
    FAULTS,
    IGNORED,
    Canvas,
    ShapeSource,
    area_of,
    pack,
    points_in,
    rectangle,
    unpack,
)
from msnet.data.formats.shapes.points import Points
from msnet.data.formats.tools.exports import (
    ListedPhotos,
    files_that_mention,
    plain_id,
    refuse_boxes,
    reporting,
    split_of,
)
from msnet.data.labels import Size, require_size
from msnet.data.text import read_text
from msnet.images import image_info

_OTHER_TASKS = ("captions", "person_keypoints", "image_info")


class _Annotation(NamedTuple):
    image: str
    category: str
    has_outline: bool
    reach: tuple[float, float]  # the highest x and y of its first polygon
    content: bytes  # far smaller than its lists of floats


def find(tree: Tree) -> Layout | None:
    layout = Layout("COCO JSON", unlabelled_are="skip")
    exports = {}
    for path in files_that_mention(tree, ".json", '"file_name"', '"images"'):
        if path.name.lower().startswith(_OTHER_TASKS) and not tree.chosen_masks:
            layout.findings.leave("they are COCO's files for other tasks", path)
        elif not mentions(path, '"segments_info"'):
            with reporting(layout, path):
                exports[path] = _load(path)
    outlined, others = [], []
    for path, export in exports.items():
        if any(item.has_outline for item in export["annotations"]):
            outlined.append(path)
        else:
            others.append(path)
    if not outlined:
        for path, export in exports.items():
            if export["annotations"]:
                refuse_boxes(layout, path)
        return layout if layout.findings.problems else None
    # A file for the whole set gives way to the files for its splits.
    paths = [path for path in outlined if split_of(tree, path)] or outlined
    for path in outlined:
        if path not in paths:
            layout.findings.leave("the COCO files of the splits are read", path)
    layout.findings.leave("they hold no outline", *others)
    photos = ListedPhotos(tree, layout, tree.photos_for(paths))
    classes: dict[str, ListedClass] = {}
    for path in paths:
        with reporting(layout, path):
            _add_pairs(layout, photos, path, split_of(tree, path), exports.pop(path), classes)
    layout.classes = ClassList(str(paths[0]), tuple(classes.values()))
    photos.add_unlisted()
    return layout


def _load(path: Path) -> dict[str, Any]:
    export = json.loads(read_text(path), object_hook=_shrunk)
    if not all(isinstance(item, _Annotation) for item in export.setdefault("annotations", [])):
        raise ValueError("each annotation needs an image_id and a category_id")
    return export


def _shrunk(item: dict[str, Any]) -> Any:
    """Called for each JSON object as soon as it is parsed, so that a large file's numbers never pile up."""
    if "image_id" not in item or "category_id" not in item:
        return item
    outline = item.get("segmentation")
    box = None
    if not outline:
        box = item.get("bbox")
    content = marshal.dumps((item.get("id"), outline, box), 2)
    reach = 0.0, 0.0
    with suppress(*FAULTS):  # run lengths; or a fault, which drawing will name
        reach = float(max(outline[0][::2])), float(max(outline[0][1::2]))  # type: ignore[index]
    return _Annotation(
        plain_id(item["image_id"]), plain_id(item["category_id"]), bool(outline), reach, content
    )


def add_categories(
    categories: list[dict[str, Any]], used: set[str], classes: dict[str, ListedClass]
) -> dict[str, str]:
    """Each category's name by its id. `classes` gains the new ones, by name, as ids may differ between files."""
    names: dict[str, str] = {}
    for category in categories:
        name = clean_name(str(category["name"]))
        if not name or category["name"] is None:
            raise ValueError(f"category {category['id']} has no name")
        if names.setdefault(plain_id(category["id"]), name) != name:
            raise ValueError(f"two categories have the id {category['id']}")
    unknown = used - set(names)
    if unknown:
        raise ValueError(f"annotations use category {min(unknown)}, which is not among its categories")
    parents = {category.get("supercategory") for category in categories}
    for number, name in names.items():
        if number == "0" and number not in used and name in parents:
            continue  # Roboflow lists the project itself as category 0
        taken = {row.value or 0 for row in classes.values()}
        value = int(number)
        if value in taken:
            value = max(taken) + 1
        classes.setdefault(name.casefold(), ListedClass(name, value))
    return names


def image_ids(images: list[dict[str, Any]], annotated: Iterable[str]) -> list[str]:
    ids = [plain_id(image["id"]) for image in images]
    if len(set(ids)) < len(ids) or set(annotated) - set(ids):
        raise ValueError("each image needs an id of its own, and each annotation one of those ids")
    return ids


def _add_pairs(
    layout: Layout,
    photos: ListedPhotos,
    path: Path,
    split: str | None,
    export: dict[str, Any],
    classes: dict[str, ListedClass],
) -> None:
    annotations, images = export["annotations"], export["images"]
    names = add_categories(export["categories"], {item.category for item in annotations}, classes)
    by_image = defaultdict(list)
    boxes = 0
    for item in annotations:
        by_image[item.image].append((names[item.category], item.content))
        boxes += not item.has_outline
    if boxes:
        message = f"{path} has {boxes} boxes with no outline. Their pixels are ignored; outline them."
        layout.findings.warn("boxes among outlines", path, message)
    ids = image_ids(images, by_image)
    upright = path.name == "result.json" or "Label Studio" in str(export.get("info"))
    upright = upright or _overflows_stated_sides(annotations, dict(zip(ids, images, strict=True)))
    found = photos.find(path, [image["file_name"] for image in images], split)
    for image, image_id, photo in zip(images, ids, found, strict=True):
        if photo:
            size = None
            if image.get("height"):
                size = int(image["height"]), int(image["width"])
            shapes = pack(by_image.pop(image_id, []))
            photos.add(photo, CocoImage(path, photo, size, upright, shapes), split)


def _overflows_stated_sides(annotations: list[_Annotation], images: Mapping[str, Any]) -> bool:
    """Whether some polygon fits its image only with the stated sides swapped."""
    for item in annotations:
        image, (x, y) = images[item.image], item.reach
        height, width = int(image.get("height") or 0) + 1, int(image.get("width") or 0) + 1
        if x <= height and y <= width and (x > 1.02 * width or y > 1.02 * height):
            return True
    return False


class _Object(NamedTuple):
    label: str
    outlines: list[Points]
    runs: Mapping[str, Any] | None
    area: float  # measured, since exporters often leave the `area` field at 0


@dataclass(frozen=True, slots=True)
class CocoImage(ShapeSource):
    photo: Path
    size: Size | None  # as the file states it
    upright: bool  # the tool draws on photos as EXIF turns them, whatever size it states
    packed: bytes = field(repr=False)

    def shapes(self, size: Size) -> list[tuple[str, Any]]:
        stated, shapes = self.size or size, []
        for at, (label, content) in enumerate(unpack(self.packed), start=1):
            number, outline, box = marshal.loads(content)
            if number is None:
                number = at
            name = f"annotation {number} ({label} on {self.photo.name})"
            try:
                shapes.append((name, _object(label, outline, box, (size, stated))))
            except FAULTS as error:
                raise ValueError(f"in {name}, {error}") from error
        if stated != size[::-1] or not self._is_drawn_upright([shape for _, shape in shapes], size):
            require_size(self.path, stated, size)
        return sorted(shapes, key=lambda shape: -shape[1].area)

    def paint(self, canvas: Canvas, shape: _Object) -> None:
        if shape.runs:
            canvas.require_room(*canvas.size)
            canvas.bitmap(shape.label, rle.decode(_compressed(shape.runs, [canvas.size])))
        elif shape.area == np.inf:
            canvas.polygon(shape.label, shape.outlines[0])
        else:
            canvas.region(shape.label, *shape.outlines)

    def _is_drawn_upright(self, objects: list[_Object], size: Size) -> bool:
        """Label Studio states the stored size of a photo that EXIF turns, and draws on it upright."""
        if size == size[::-1] or image_info(self.photo).orientation < 5:
            return False
        reach = np.zeros(2)  # y, x
        for item in objects:
            for points in item.outlines:
                reach = np.maximum(reach, points.max(axis=0)[::-1] - 1)
            if item.runs:
                reach = np.maximum(reach, item.runs["size"])
        fits_upright, fits_stored = (reach <= size).all(), (reach <= size[::-1]).all()
        return bool(fits_upright and (self.upright or not fits_stored or not objects))


def _object(label: str, outline: Any, box: Any, sizes: Iterable[Size]) -> _Object:
    if isinstance(outline, Mapping):
        return _Object(label, [], outline, float(rle.area(_compressed(outline, sizes))))
    if not outline:  # some pixels in a box are the object, but which?
        x, y, width, height = map(float, box)
        return _Object(IGNORED, [rectangle([x, y, x + width, y + height])], None, np.inf)
    parts = outline
    if not isinstance(outline[0], list):
        parts = [outline]
    if all(len(part) == 2 for part in parts):  # one outline, as pairs
        parts = [parts]
    outlines = [points_in(part) for part in parts if part]
    return _Object(label, outlines, None, sum(map(area_of, outlines)))


def _compressed(runs: Mapping[str, Any], sizes: Iterable[Size]) -> Mapping[str, Any]:
    counts, (height, width) = runs["counts"], runs["size"]
    listed = isinstance(counts, list)
    if (height, width) not in sizes or (listed and (sum(counts) != height * width or min(counts) < 0)):
        raise ValueError("its run lengths do not cover the image's pixels")
    whole = {"size": [height, width], "counts": counts}
    if listed:
        return rle.frPyObjects(whole, height, width)
    return whole
