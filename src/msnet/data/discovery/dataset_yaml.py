"""The data set YAML of Ultralytics and lightly-train: classes, and where each split lies."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from msnet.classes import MAX_CLASSES
from msnet.data.classes.class_files import ClassList, ListedClass, checked, entries_in
from msnet.data.discovery.lists.list_files import SplitList, read_list
from msnet.data.discovery.names import Role, meaning
from msnet.data.discovery.split_lists import assign_splits, index_of, listed_images
from msnet.data.discovery.tree import Layout, Tree, by_folder, with_suffix
from msnet.data.text import read_structured, read_text
from msnet.errors import DataError

_TOP_LEVEL_KEY = re.compile(r"^[\"']?(\w+)[\"']?\s*:", re.MULTILINE)


@dataclass
class Config:
    path: Path
    classes: ClassList | None = None
    images: list[tuple[str, Path]] = field(default_factory=list)  # a split, with a folder or a list file
    masks: list[tuple[str, Path]] = field(default_factory=list)
    missing: list[tuple[str, str]] = field(default_factory=list)  # splits whose place does not exist
    count: int = 0  # of classes, where `nc` is all that is said of them
    masks_dir: str | None = None
    skip_unlabelled: bool = False

    @property
    def top(self) -> Path:
        """The folder that holds all that the file names."""
        folders = []
        for _, path in self.images + self.masks:
            folders.append(path if path.is_dir() else path.parent)
        if all(folder.is_relative_to(self.path.parent) for folder in folders):
            return self.path.parent
        top = Path(os.path.commonpath(folders))
        if top.name.lower() == "images":
            return top.parent
        return top

    def narrow(self, tree: Tree) -> None:
        """Tell the tree where the masks are, unless the user has."""
        if self.masks and not (tree.chosen_masks or tree.chosen_images):
            tree.chosen_images = _choose_folders(tree, self.images, "image")
            tree.chosen_masks = _choose_folders(tree, self.masks, "mask")
        elif self.masks_dir and not tree.chosen_masks:
            tree.chosen_masks = tree.choose(self.masks_dir, "mask")

    def apply(self, layout: Layout) -> None:
        layout.findings.use(self.path)
        if self.count and not layout.classes:
            entries = tuple(ListedClass(f"class {value}", value) for value in range(self.count))
            layout.classes = ClassList(str(self.path), entries)
        if self.skip_unlabelled:
            layout.unlabelled_are = "skip"
        self._report_missing(layout)
        self._assign_splits(layout)

    def _report_missing(self, layout: Layout) -> None:
        present = layout.splits
        for split, name in self.missing:
            if split in present:
                continue
            message = f"{self.path} says that {split} is in {name}, which does not exist. Mend that line."
            if "train" in dict(self.images):
                layout.findings.warn("missing split", self.path, message)
            else:  # all that is left would be trained on
                layout.findings.fail("missing split", self.path, message)

    def _assign_splits(self, layout: Layout) -> None:
        images = layout.images + layout.unlabelled_photos
        members, lists = [], []
        for split, place in self.images:
            if place.is_dir():
                for image in images:
                    if place in image.parents:
                        members.append((image, split))
            else:
                lists.append(SplitList(place, split, read_list(place)))
        if lists:
            members = listed_images(layout, lists, index_of(layout), members)
        if members:
            assign_splits(layout, members, self.path.name)


def _choose_folders(tree: Tree, folders: list[tuple[str, Path]], role: Role) -> list[Path]:
    files = []
    for split, folder in folders:
        files += tree.choose_folder(folder, role, split)
    return files


def find_config(tree: Tree, given: Path | None) -> Config | None:
    """The one YAML file nearest the top that describes a data set."""
    if given:
        return _read(given)
    by_depth: dict[int, list[Path]] = {}
    for file in with_suffix(tree.files, ".yaml", ".yml"):
        depth = len(file.relative_to(tree.root).parts)
        if depth < 3 and file.stat().st_size < 2**20 and _describes_data(file):
            by_depth.setdefault(depth, []).append(file)
    if not by_depth:
        return None
    top = by_depth[min(by_depth)]
    if len(by_folder(top)) > 1:
        return None
    first, *others = map(_read, top)
    for other in others:
        if other.images != first.images or _entries(other) != _entries(first):
            raise DataError(f"{top[0]} and {top[1]} both describe this data. Give the right one as DATA.")
    return first


def _entries(config: Config) -> tuple[ListedClass, ...] | None:
    if config.classes is None:
        return None
    return config.classes.entries


def _describes_data(file: Path) -> bool:
    lines = read_text(file).lower().splitlines()
    keys = set(_TOP_LEVEL_KEY.findall("\n".join(lines)))
    return "names" in keys or {"classes", "train"} <= keys or ("nc" in keys and "backbone" not in keys)


def _read(path: Path) -> Config:
    data = read_structured(path)
    try:
        in_lower_case = {key.lower(): item for key, item in data.items()}
        return _config_from(path, in_lower_case)
    except DataError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise DataError(
            f"{path} is not a data set file as Ultralytics or lightly-train has it: {error}."
        ) from None


def _config_from(path: Path, data: Mapping[str, Any]) -> Config:
    if "kpt_shape" in data:
        raise ValueError("it describes keypoints, not outlines")
    config = Config(path, masks_dir=data.get("masks_dir") or None)
    config.skip_unlabelled = str(data.get("skip_if_label_file_missing")).lower() in ("true", "yes")
    about_classes = {}
    for key in ("names", "classes", "ignore_classes"):
        if isinstance(data.get(key), list | Mapping):
            about_classes[key] = data[key]
    if about_classes:
        classes = checked(str(path), entries_in(about_classes)).numbered()
        config.classes = _mapped(classes, data.get("label_mapping"))
    elif "nc" in data:
        config.count = int(data["nc"])
        if not 0 < config.count <= MAX_CLASSES:
            raise ValueError(f"nc must be from 1 to {MAX_CLASSES}")
    base = str(data.get("path") or ".")
    for key, item in data.items():
        role, split, rest = meaning(key)
        if split and not role and not rest:
            _add_split(config, split, item, base)
    return config


def _mapped(classes: ClassList, mapping: Mapping[str, str] | None) -> ClassList:
    """Ultralytics' `label_mapping` leads from the masks' values to the ids in `names`."""
    if not mapping:
        return classes
    by_id = {str(entry.value): entry for entry in classes.entries}
    entries = []
    for value, to in mapping.items():
        if to in ("ignore_label", "255"):
            entries.append(ListedClass("ignore", int(value), ignore=True))
        else:
            entries.append(replace(by_id[to], value=int(value)))
    for id_, entry in by_id.items():
        if id_ not in mapping:
            entries.append(entry)
    return replace(classes, entries=tuple(entries))


def _add_split(config: Config, split: str, item: Any, base: str) -> None:
    if not isinstance(item, Mapping):
        item = {"images": item}
    for kind, found in (("images", config.images), ("masks", config.masks)):
        names = item.get(kind) or []
        if isinstance(names, str):
            names = [names]
        for name in names:
            is_template = "{" in name  # lightly-train's: the usual rules pair such names
            if is_template or name in ("null", "~"):
                continue
            path = _locate(config.path.parent, base, name)
            if path:
                found.append((split, path))
            elif split == "train" and (config.classes or config.count):
                raise DataError(
                    f"{config.path} says that train is in {name}, which does not exist. Mend that line."
                )
            else:
                config.missing.append((split, name))


def _locate(here: Path, base: str, name: str) -> Path | None:
    """Paths are often another machine's, or begin with a stray `../`. What lies beside the file wins."""
    base, name = base.replace("\\", "/"), name.replace("\\", "/")
    parts = [part for part in PurePosixPath(name).parts if part not in ("..", "/")]
    stated = []
    for path in (here / base / name, here / name):
        stated.append(Path(os.path.normpath(path)))
    nearby = [here.joinpath(*parts[at:]) for at in range(len(parts))]
    inside = [path for path in stated if path.is_relative_to(here)]
    for path in (*inside, *nearby[:-1], *stated, *nearby[-1:]):
        if path.exists():
            return path
    return None
