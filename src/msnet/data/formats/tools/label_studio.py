"""Label Studio's JSON and JSON-MIN exports, alone or with its brush masks. Later regions cover earlier ones."""

import base64
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from msnet.data.classes.class_files import clean_name
from msnet.data.discovery.tree import PICTURE_SUFFIXES, Layout, Tree, with_suffix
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
from msnet.data.formats.tools.brush import BrushFile, brush_files, decode_runs, painted, read_brush_file
from msnet.data.formats.tools.exports import (
    ListedPhotos,
    files_that_mention,
    plain_id,
    refuse_boxes,
    reporting,
    split_of,
)
from msnet.data.labels import Size, require_size
from msnet.data.text import read_structured

# Of these keys, the first that a region has says its kind.
_GEOMETRY = ("rle", "imageDataURL", "file", "points", "radiusX", "height", "x")

Region = dict[str, Any]  # a result's value, with the image's size and the name of the "tool" that drew it


class _Annotation(NamedTuple):
    task: str
    id: str
    photo: str
    regions: list[Region]
    ground_truth: bool


def find(tree: Tree) -> Layout | None:
    masks = brush_files(with_suffix(tree.files, ".png", ".npy"))
    paths = files_that_mention(tree, ".json", '"annotation_id"', '"annotator"')
    paths += files_that_mention(tree, ".json", '"result"', '"data"')
    if tree.chosen_masks and not paths:
        masks = brush_files(tree.labels(".png", ".npy"))
        if masks:
            paths = with_suffix(tree.files, ".json")
    layout = Layout("Label Studio JSON", unlabelled_are="skip")
    exports = {}
    for path in dict.fromkeys(paths):
        if _is_export(path):
            with reporting(layout, path):
                exports[path] = _annotations(layout, path)
    mask_files = {mask.path for mask in masks}
    layout.findings.use(*mask_files)
    _add_masks(layout, list(chain.from_iterable(exports.values())), masks)
    candidates = []
    if exports:
        candidates = [file for file in tree.photos_for(exports) if file not in mask_files]
    photos = ListedPhotos(tree, layout, candidates)
    for path, annotations in exports.items():
        _add_pairs(layout, photos, path, split_of(tree, path), annotations)
    photos.add_unlisted()
    if not layout.pairs and not layout.findings.problems:
        return None
    return layout


def _add_pairs(
    layout: Layout, photos: ListedPhotos, path: Path, split: str | None, annotations: list[_Annotation]
) -> None:
    kinds: set[str | None] = set()
    for item in annotations:
        kinds.update(map(_kind, item.regions))
    kinds.discard(None)
    if kinds == {"height"}:
        refuse_boxes(layout, path)
    elif kinds:
        chosen = _one_for_each_task(layout, path, annotations)
        found = photos.find(path, [item.photo for item in chosen], split)
        for item, photo in zip(chosen, found, strict=True):
            if photo:
                photos.add(photo, LabelStudioTask(path, item.task, pack(item.regions)), split)


def _is_export(path: Path) -> bool:
    """A list of tasks. Other tools' files have the same words, in an object."""
    with path.open("rb") as file:
        return file.read(64).lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"[")


def _annotations(layout: Layout, path: Path) -> list[_Annotation]:
    found = []
    for task in read_structured(path):
        of_task = _annotations_of(task)
        if not of_task:
            layout.findings.leave("nobody has annotated them", f"task {plain_id(task['id'])} in {path}")
        found += of_task
    return found


def _annotations_of(task: Mapping[str, Any]) -> list[_Annotation]:
    number = plain_id(task["id"])
    found = []
    if isinstance(task.get("data"), Mapping):
        for item in task.get("annotations", ()):
            if item.get("was_cancelled"):
                continue
            regions = _named(list(map(_region, item["result"])))
            truth = bool(item.get("ground_truth"))
            found.append(_Annotation(number, plain_id(item.get("id")), _photo(task["data"]), regions, truth))
    elif task.get("annotation_id"):  # JSON-MIN: a row for each annotation, with a column for each tool
        regions = _named(list(_columns(task)))
        found.append(_Annotation(number, plain_id(task["annotation_id"]), _photo(task), regions, False))
    return found


def _region(result: Mapping[str, Any]) -> Region:
    return {
        **result.get("value", {}),
        "original_width": result.get("original_width"),
        "original_height": result.get("original_height"),
        "tool": result.get("from_name", ""),
    }


def _columns(row: Mapping[str, Any]) -> Iterator[Region]:
    for tool, cell in row.items():
        if not isinstance(cell, list):
            continue
        for value in cell:
            if isinstance(value, Mapping) and "original_width" in value:
                yield {**value, "tool": tool}


def _photo(data: Mapping[str, Any]) -> str:
    if isinstance(data.get("image"), str):
        return data["image"]
    names = []
    for value in data.values():
        if isinstance(value, str) and any(suffix in value.lower() for suffix in PICTURE_SUFFIXES):
            names.append(value)
    if len(names) != 1:
        raise ValueError("a task does not name one image; call its field 'image'")
    return names[0]


def _kind(region: Region) -> str | None:
    for key in _GEOMETRY:
        if key in region:
            return key
    return None


def _named(regions: list[Region]) -> list[Region]:
    """Give each region its label. Where tool and labels are separate tags, it is listed for both."""
    shapes: dict[str, Region] = {}
    for number, region in enumerate(regions):
        labels = [value for key, value in region.items() if key.endswith("labels") and value]
        shape = {key: region[key] for key in sorted(region) if not key.endswith("labels")}
        place = str(number)
        if _kind(region):
            place = repr([region.get(key) for key in (*_GEOMETRY, "y", "width")])
        if labels:
            shapes[place] = {**shape, "label": "+".join(labels[0])}
        elif place not in shapes:
            shapes[place] = {**shape, "label": region["tool"]}
    return list(shapes.values())


def _add_masks(layout: Layout, annotations: list[_Annotation], masks: list[BrushFile]) -> None:
    """Add each mask file to its annotation, unless the JSON holds the same strokes."""
    owners = defaultdict(list)
    tools = set()
    for item in annotations:
        owners[item.task, item.id].append(item)
        for region in item.regions:
            tools.add(region["tool"])
    longest_first = sorted(tools, key=len, reverse=True)
    strays = []
    for mask in masks:
        label = _label_of(mask, longest_first)
        if (mask.task, mask.annotation) not in owners:
            strays.append(mask.path)
        for item in owners.get((mask.task, mask.annotation), ()):
            if not any("rle" in region for region in item.regions):
                item.regions.append({"file": str(mask.path), "label": label, "tool": ""})
    if strays:
        message = (
            f"{len(strays)} Label Studio brush masks, such as {strays[0]}, are named by task and annotation, and no "
            "export says which photos those are. Export the project as JSON or JSON-MIN too, into the data folder."
        )
        layout.findings.fail("label without image", strays[0], message)


def _label_of(mask: BrushFile, tools: list[str]) -> str:
    """What follows the tool's name. An unknown tool is taken to have no hyphen in it."""
    for tool in tools:
        if mask.tool_and_label.startswith(f"{tool}-"):
            return mask.tool_and_label.removeprefix(f"{tool}-")
    return mask.tool_and_label.partition("-")[2]


def _one_for_each_task(layout: Layout, path: Path, annotations: list[_Annotation]) -> list[_Annotation]:
    """The one that is marked as ground truth, or else the newest."""
    tasks = defaultdict(list)
    for item in annotations:
        tasks[item.task].append(item)
    chosen = []
    for items in tasks.values():
        *others, best = sorted(items, key=lambda item: (item.ground_truth, item.id.zfill(20)))
        chosen.append(best)
        for other in others:
            reason = "their tasks have a newer annotation, or one marked as ground truth"
            layout.findings.leave(reason, f"annotation {other.id} in {path}")
    return chosen


@dataclass(frozen=True, slots=True)
class LabelStudioTask(ShapeSource):
    task: str
    packed: bytes = field(repr=False)

    def shapes(self, size: Size) -> list[tuple[str, Any]]:
        shapes = []
        for number, region in enumerate(unpack(self.packed), start=1):
            if region.get("original_height"):
                require_size(self.path, (int(region["original_height"]), int(region["original_width"])), size)
            shapes.append((f"region {number} of task {self.task}", region))
        return shapes

    def paint(self, canvas: Canvas, shape: Region) -> None:
        label, kind = clean_name(shape["label"]), _kind(shape)
        pixels = np.array(canvas.size[::-1]) / 100  # for each per cent
        angle = math.radians(float(shape.get("rotation") or 0))
        if kind is None:
            raise UnusedShapeError("choices, texts and relations outline nothing")
        if kind == "rle":
            canvas.require_room(*canvas.size)
            canvas.bitmap(label, decode_runs(shape["rle"], canvas.size))
        elif kind == "imageDataURL":
            image = canvas.decode_png(base64.b64decode(shape[kind].partition(",")[2]))
            require_size(self.path, (image.height, image.width), canvas.size)
            canvas.bitmap(label, painted(np.array(image.convert("RGBA").getchannel("A"))))
        elif kind == "file":
            mask = read_brush_file(Path(shape["file"]))
            require_size(Path(shape["file"]), (mask.shape[0], mask.shape[1]), canvas.size)
            canvas.bitmap(label, mask)
        elif kind == "points":
            canvas.region(label, points_in(shape["points"]) * pixels)
        elif kind == "radiusX":
            centre, radii = points_in([shape["x"], shape["y"], shape["radiusX"], shape["radiusY"]]) * pixels
            canvas.region(label, ellipse(centre, radii, angle))
        elif kind == "height":
            corner, sides = points_in([shape["x"], shape["y"], shape["width"], shape["height"]]) * pixels
            canvas.region(label, turned(rectangle([corner, corner + sides]), corner, angle))
        else:
            canvas.dots(label, points_in([shape["x"], shape["y"]]) * pixels)
