"""Label Studio's JSON and JSON-MIN exports, alone or with its brush masks. Later regions cover earlier ones."""

import base64
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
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

_GEOMETRY = (
    "rle",
    "imageDataURL",
    "file",
    "points",
    "radiusX",
    "height",
    "x",
)  # the first found says the kind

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
    paths += [path for path in files_that_mention(tree, ".json", '"result"', '"data"') if path not in paths]
    if tree.chosen_masks and not paths:
        masks = brush_files(tree.labels(".png", ".npy"))
        paths = [path for path in with_suffix(tree.files, ".json") if masks]
    layout = Layout("Label Studio JSON", unlabelled_are="skip")
    exports = {}
    for path in paths:
        if _is_export(path):
            with reporting(layout, path):
                exports[path] = _annotations(layout, path)
    layout.findings.use(*(mask.path for mask in masks))
    _add_masks(layout, [item for items in exports.values() for item in items], masks)
    mask_files = {mask.path for mask in masks}
    photos = ListedPhotos(
        tree, layout, [p for p in tree.photos_for(exports) if p not in mask_files] if exports else []
    )
    for path, annotations in exports.items():
        kinds = {_kind(region) for item in annotations for region in item.regions} - {None}
        if kinds == {"height"}:
            refuse_boxes(layout, path)
        elif kinds:
            chosen, split = _one_for_each_task(layout, path, annotations), split_of(tree, path)
            for item, photo in zip(
                chosen, photos.find(path, [item.photo for item in chosen], split), strict=True
            ):
                if photo:
                    photos.add(photo, LabelStudioTask(path, item.task, pack(item.regions)), split)
    photos.add_unlisted()
    return layout if layout.pairs or layout.findings.problems else None


def _is_export(path: Path) -> bool:
    """A list of tasks. Other tools' files have the same words, in an object."""
    with path.open("rb") as file:
        return file.read(64).lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"[")


def _annotations(layout: Layout, path: Path) -> list[_Annotation]:
    found = []
    for task in read_structured(path):
        number = plain_id(task["id"])
        if isinstance(task.get("data"), Mapping):
            listed = [item for item in task.get("annotations", ()) if not item.get("was_cancelled")]
            for item in listed:
                regions = [_region(result) for result in item["result"]]
                truth = bool(item.get("ground_truth"))
                found.append(
                    _Annotation(
                        number, plain_id(item.get("id")), _photo(task["data"]), _named(regions), truth
                    )
                )
        else:  # JSON-MIN: a row for each annotation, with a column for each tool
            listed = [task] if task.get("annotation_id") else []
            if listed:
                regions = list(_columns(task))
                found.append(
                    _Annotation(number, plain_id(task["annotation_id"]), _photo(task), _named(regions), False)
                )
        if not listed:
            layout.findings.leave("nobody has annotated them", f"task {number} in {path}")
    return found


def _region(result: Mapping[str, Any]) -> Region:
    size = {side: result.get(side) for side in ("original_width", "original_height")}
    return {**result.get("value", {}), **size, "tool": result.get("from_name", "")}


def _columns(row: Mapping[str, Any]) -> Iterator[Region]:
    for tool, cell in row.items():
        for value in cell if isinstance(cell, list) else ():
            if isinstance(value, Mapping) and "original_width" in value:
                yield {**value, "tool": tool}


def _photo(data: Mapping[str, Any]) -> str:
    if isinstance(data.get("image"), str):
        return data["image"]
    texts = [value for value in data.values() if isinstance(value, str)]
    names = [text for text in texts if any(suffix in text.lower() for suffix in PICTURE_SUFFIXES)]
    if len(names) != 1:
        raise ValueError("a task does not name one image; call its field 'image'")
    return names[0]


def _kind(region: Region) -> str | None:
    return next((key for key in _GEOMETRY if key in region), None)


def _named(regions: list[Region]) -> list[Region]:
    """Give each region its label. Where tool and labels are separate tags, it is listed for both."""
    shapes: dict[str, Region] = {}
    for number, region in enumerate(regions):
        labels = [value for key, value in region.items() if key.endswith("labels") and value]
        shape = {key: value for key, value in sorted(region.items()) if not key.endswith("labels")}
        place = (
            repr([region.get(key) for key in (*_GEOMETRY, "y", "width")]) if _kind(region) else str(number)
        )
        if labels or place not in shapes:
            shapes[place] = {**shape, "label": "+".join(labels[0]) if labels else region["tool"]}
    return list(shapes.values())


def _add_masks(layout: Layout, annotations: list[_Annotation], masks: list[BrushFile]) -> None:
    """Add each mask file to its annotation, unless the JSON holds the same strokes."""
    owners = defaultdict(list)
    for item in annotations:
        owners[item.task, item.id].append(item)
    tools = sorted({region["tool"] for item in annotations for region in item.regions}, key=len, reverse=True)
    strays = [mask.path for mask in masks if (mask.task, mask.annotation) not in owners]
    for mask in masks:
        tool = next((tool for tool in tools if mask.tool_and_label.startswith(f"{tool}-")), None)
        label = mask.tool_and_label[len(tool or mask.tool_and_label.partition("-")[0]) + 1 :]
        for item in owners.get((mask.task, mask.annotation), ()):
            if not any("rle" in region for region in item.regions):
                item.regions.append({"file": str(mask.path), "label": label, "tool": ""})
    if strays:
        message = (
            f"{len(strays)} Label Studio brush masks, such as {strays[0]}, are named by task and annotation, and no "
            "export says which photos those are. Export the project as JSON or JSON-MIN too, into the data folder."
        )
        layout.findings.fail("label without image", strays[0], message)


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
