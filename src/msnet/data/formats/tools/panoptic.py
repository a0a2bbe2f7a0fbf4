"""COCO panoptic: a PNG of segment ids for each image, and a JSON file that gives each segment's class."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from msnet.data.classes.class_files import ClassList, ListedClass
from msnet.data.discovery.tree import Layout, Tree, with_suffix
from msnet.data.formats.tools.coco import add_categories, image_ids
from msnet.data.formats.tools.exports import ListedPhotos, files_that_mention, plain_id, reporting, split_of
from msnet.data.labels import Raw, Size, require_size, runs, under
from msnet.data.text import read_structured
from msnet.errors import DataError
from msnet.images import ImageFile, Window

_VOID = -1


def find(tree: Tree) -> Layout | None:
    paths = files_that_mention(tree, ".json", '"segments_info"')
    if not paths:
        return None
    layout = Layout("COCO panoptic", unlabelled_are="skip")
    pictures = defaultdict(list)
    for file in with_suffix(tree.files, ".png"):
        pictures[file.name.casefold()].append(file)
    classes: dict[str, ListedClass] = {}
    sources = {}
    for path in paths:
        with reporting(layout, path):
            sources[path] = _sources(tree, path, read_structured(path), pictures, classes)
    masks = set()
    for listed in sources.values():
        for _, source in listed:
            masks.add(source.path)
    layout.findings.use(*masks)
    photos = ListedPhotos(tree, layout, [file for file in tree.photos_for(paths) if file not in masks])
    for path, listed in sources.items():
        split = split_of(tree, path)
        found = photos.find(path, [name for name, _ in listed], split)
        for photo, (_, source) in zip(found, listed, strict=True):
            if photo:
                photos.add(photo, source, split)
    layout.classes = ClassList(str(paths[0]), tuple(classes.values()))
    photos.add_unlisted()
    return layout


def _sources(
    tree: Tree, path: Path, export: Any, pictures: dict[str, list[Path]], classes: dict[str, ListedClass]
) -> list[tuple[str, "PanopticMask"]]:
    """Each annotated image's name, and its labels."""
    annotations = export["annotations"]
    used = set()
    for item in annotations:
        for segment in item["segments_info"]:
            used.add(plain_id(segment["category_id"]))
    names = add_categories(export["categories"], used, classes)
    ids = image_ids(export["images"], [plain_id(item["image_id"]) for item in annotations])
    images = dict(zip(ids, export["images"], strict=True))
    sources = []
    for item in annotations:
        values = []
        for segment in item["segments_info"]:
            name = names[plain_id(segment["category_id"])]
            values.append((int(segment["id"]), classes[name.casefold()].value or 0))
        mask = _mask_file(tree, path, item["file_name"], pictures)
        image = images[plain_id(item["image_id"])]
        sources.append((str(image["file_name"]), PanopticMask(mask, tuple(values))))
    return sources


def _mask_file(tree: Tree, export: Path, name: str, pictures: dict[str, list[Path]]) -> Path:
    """COCO keeps the PNGs in a folder that is named as the JSON file."""
    ranks = {}
    for file in pictures.get(PureWindowsPath(name).name.casefold(), []):
        place = tree.place(file.parent)
        if place.role != "image" or "panoptic" in file.parent.name.lower():
            ranks[file] = (
                export.stem in file.parts,
                "panoptic" in file.parent.name.lower(),
                place.split == split_of(tree, export),
                place.role == "mask",
                len(Path(os.path.commonpath([file, export])).parts),
            )
    best = [file for file in ranks if ranks[file] == max(ranks.values())]
    if len(best) != 1:
        folder = export.with_suffix("")
        raise DataError(
            f"{export} (COCO panoptic) needs its PNG files, such as {name}, in {folder}. Put them there."
        )
    return best[0]


@dataclass(frozen=True, slots=True)
class PanopticMask:
    path: Path
    segments: tuple[tuple[int, int], ...]  # each one's id, and its class's value

    def read(self, size: Size, windows: Sequence[Window | None], line_width: int) -> Iterator[Raw]:
        with ImageFile(self.path) as file:
            require_size(self.path, file.info[:2], size)
            pixels = file.read().pixels.astype(np.int32)
        ids = pixels @ 256 ** np.arange(pixels.shape[2], dtype=np.int32)  # red is the lowest byte
        starts, lengths = runs(ids.ravel())
        present, inverse = np.unique(ids.ravel()[starts], return_inverse=True)
        values = {0: _VOID} | dict(self.segments)
        unknown = set(present.tolist()) - set(values)
        if unknown:
            raise DataError(
                f"{self.path} holds the segment {min(unknown)}, which its JSON file does not list. "
                "Export both again, and do not resize or edit the PNG."
            )
        table = np.array([values[segment] for segment in present.tolist()], np.int32)
        labels = np.repeat(table[inverse], lengths).reshape(size)
        for window in windows:
            yield Raw(under(window, labels), "value")
