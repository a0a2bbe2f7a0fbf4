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
from msnet.data.discovery.names import meaning
from msnet.data.discovery.split_lists import assign_splits, index_of, listed_images
from msnet.data.discovery.tree import Layout, Tree, with_suffix
from msnet.data.text import read_structured, read_text
from msnet.errors import DataError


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
        folders = [path if path.is_dir() else path.parent for _, path in self.images + self.masks]
        if all(folder.is_relative_to(self.path.parent) for folder in folders):
            return self.path.parent
        top = Path(os.path.commonpath(folders))
        return top.parent if top.name.lower() == "images" else top

    def narrow(self, tree: Tree) -> None:
        """Tell the tree where the masks are, unless the user has."""
        if self.masks and not (tree.chosen_masks or tree.chosen_images):
            tree.chosen_images = [f for s, top in self.images for f in tree.choose_folder(top, "image", s)]
            tree.chosen_masks = [f for s, top in self.masks for f in tree.choose_folder(top, "mask", s)]
        elif self.masks_dir and not tree.chosen_masks:
            tree.chosen_masks = tree.choose(self.masks_dir, "mask")

    def apply(self, layout: Layout) -> None:
        layout.findings.use(self.path)
        if self.count and not layout.classes:
            entries = tuple(ListedClass(f"class {value}", value) for value in range(self.count))
            layout.classes = ClassList(str(self.path), entries)
        if self.skip_unlabelled:
            layout.unlabelled_are = "skip"
        for split, name in self.missing:
            if any(pair.split == split for pair in layout.pairs):
                continue
            message = f"{self.path} says that {split} is in {name}, which does not exist. Mend that line."
            # Without a place for train, all that is left would be trained on.
            safe = any(other == "train" for other, _ in self.images)
            (layout.findings.warn if safe else layout.findings.fail)("missing split", self.path, message)
        images = [pair.image for pair in layout.pairs] + [photo for photo, _ in layout.unlabelled]
        members, lists = [], []
        for split, place in self.images:
            if place.is_dir():
                members += [(image, split) for image in images if place in image.parents]
            else:
                lists.append(SplitList(place, split, read_list(place)))
        if lists:
            members = listed_images(layout, lists, index_of(layout), members)
        if members:
            assign_splits(layout, members, self.path.name)


def find_config(tree: Tree, given: Path | None) -> Config | None:
    """The one YAML file nearest the top that describes a data set."""
    if given:
        return _read(given)
    files = [f for f in with_suffix(tree.files, ".yaml", ".yml") if len(f.relative_to(tree.root).parts) < 3]
    files = [file for file in files if file.stat().st_size < 2**20 and _describes_data(file)]
    top = [file for file in files if len(file.parts) == min(len(other.parts) for other in files)]
    if len({file.parent for file in top}) != 1:
        return None
    configs = [_read(file) for file in top]
    if len({(tuple(c.images), c.classes and c.classes.entries) for c in configs}) > 1:
        raise DataError(f"{top[0]} and {top[1]} both describe this data. Give the right one as DATA.")
    return configs[0]


def _describes_data(file: Path) -> bool:
    keys = set(
        re.findall(r"^[\"']?(\w+)[\"']?\s*:", "\n".join(read_text(file).lower().splitlines()), re.MULTILINE)
    )
    return "names" in keys or {"classes", "train"} <= keys or ("nc" in keys and "backbone" not in keys)


def _read(path: Path) -> Config:
    data = read_structured(path)
    try:
        data = {key.lower(): item for key, item in data.items()}
        if "kpt_shape" in data:
            raise ValueError("it describes keypoints, not outlines")
        config = Config(path, masks_dir=data.get("masks_dir") or None)
        config.skip_unlabelled = str(data.get("skip_if_label_file_missing")).lower() in ("true", "yes")
        lists = {key: item for key, item in data.items() if isinstance(item, list | Mapping)}
        if names := {key: lists[key] for key in ("names", "classes", "ignore_classes") if key in lists}:
            config.classes = _mapped(
                checked(str(path), entries_in(names)).numbered(), data.get("label_mapping")
            )
        elif "nc" in data:
            config.count = int(data["nc"])
            if not 0 < config.count <= MAX_CLASSES:
                raise ValueError(f"nc must be from 1 to {MAX_CLASSES}")
        for key, item in data.items():
            if (split := meaning(key).split) and meaning(key)[::2] == (None, ()):
                _add_split(config, split, item, str(data.get("path") or "."))
    except DataError:
        raise
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        raise DataError(
            f"{path} is not a data set file as Ultralytics or lightly-train has it: {error}."
        ) from None
    return config


def _mapped(classes: ClassList, mapping: Mapping[str, str] | None) -> ClassList:
    """Ultralytics' `label_mapping` leads from the masks' values to the ids in `names`."""
    if not mapping:
        return classes
    by_id = {str(entry.value): entry for entry in classes.entries}
    entries = [
        ListedClass("ignore", int(value), ignore=True)
        if to in ("ignore_label", "255")
        else replace(by_id[to], value=int(value))
        for value, to in mapping.items()
    ]
    return replace(
        classes, entries=(*entries, *(entry for id_, entry in by_id.items() if id_ not in mapping))
    )


def _add_split(config: Config, split: str, item: Any, base: str) -> None:
    places = item if isinstance(item, Mapping) else {"images": item}
    for kind, found in (("images", config.images), ("masks", config.masks)):
        names = places.get(kind) or []
        for name in (
            name for name in ([names] if isinstance(names, str) else names) if name not in ("null", "~")
        ):
            if "{" in name:  # lightly-train's templates: the usual rules pair such names
                continue
            if path := _locate(config.path.parent, base, name):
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
    stated = [Path(os.path.normpath(path)) for path in (here / base / name, here / name)]
    nearby = [here.joinpath(*parts[at:]) for at in range(len(parts))]
    inside = [path for path in stated if path.is_relative_to(here)]
    return next((path for path in (*inside, *nearby[:-1], *stated, *nearby[-1:]) if path.exists()), None)
