"""PASCAL VOC's layout, which CVAT and LabelMe export too: JPEGImages, SegmentationClass and id lists."""

import re
from collections import defaultdict
from pathlib import Path

from msnet.data.classes.class_files import ClassList, ListedClass
from msnet.data.discovery.image_lookup import plain_stem
from msnet.data.discovery.lists.index import without_zeros
from msnet.data.discovery.lists.list_files import is_heading, read_list
from msnet.data.discovery.names import meaning
from msnet.data.discovery.tree import PICTURE_SUFFIXES, Layout, Pair, Tree, with_suffix
from msnet.data.labels import MaskFile

_NAMES = (
    "background aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike "
    "person pottedplant sheep sofa train tvmonitor"
)
CLASSES = ClassList(
    "PASCAL VOC's classes", tuple(ListedClass(name, value) for value, name in enumerate(_NAMES.split()))
)
_ID = re.compile(r"20(0[7-9]|1[0-2])_\d{6}")  # the challenge's own images; anybody may borrow the layout


def find(tree: Tree) -> Layout | None:
    if tree.chosen_images or tree.chosen_masks:
        return None
    layout = Layout("VOC")
    for home in homes(tree):
        _add_home(tree, home, layout)
    if not layout.pairs:
        return None
    if all(_ID.fullmatch(pair.image.stem) for pair in layout.pairs):
        layout.usual_classes = CLASSES
    return layout


def homes(tree: Tree) -> list[Path]:
    """The folders that hold a JPEGImages."""
    found = set()
    for folder in tree.folders:
        for above in (folder, *folder.parents):
            if above.name.lower() == "jpegimages" and above.parent.is_relative_to(tree.root):
                found.add(above.parent)
    return sorted(found)


def files_by_id(tree: Tree, home: Path, name: str, *suffixes: str) -> dict[str, Path]:
    """The files in `home`'s folder `name` (in any letter case), by their path there without the suffix."""
    files, parts = {}, name.lower().split("/")
    for folder, contents in tree.folders.items():
        if not folder.is_relative_to(home):
            continue
        below = [part.lower() for part in folder.relative_to(home).parts]
        if below[: len(parts)] == parts:
            for file in with_suffix(contents, *(suffixes or PICTURE_SUFFIXES)):
                files["/".join([*below[len(parts) :], plain_stem(file)])] = file
    return files


def ids_in(path: Path, known: dict[str, Path]) -> list[str]:
    """A list's ids. Some lists give the image's path, and the mask's after it."""
    by_number: dict[str, list[str]] = defaultdict(list)
    for id_ in filter(str.isdecimal, known):
        by_number[without_zeros(id_)].append(id_)
    ids: list[str] = []
    for line in read_list(path):
        first = Path(line.split()[0])
        forms = [line.casefold(), plain_stem(Path(line)), first.name.casefold(), plain_stem(first)]
        numbered = by_number.get(without_zeros(line), [])
        if len(numbered) == 1:
            forms += numbered
        found = next(filter(known.__contains__, forms), None)
        if found or ids or not is_heading(line):
            ids.append(found or line)
    return ids


def _own_lists(tree: Tree, home: Path) -> dict[str, Path]:
    """The lists in ImageSets, less any folds: those are chosen among as in every other layout."""
    lists = files_by_id(tree, home, "ImageSets/Segmentation", ".txt")
    if tree.options.split_lists:
        return {}
    if sum(meaning(name).split == "val" for name in lists) < 2:
        return lists
    if {"train", "val"} <= set(lists):
        return {name: path for name, path in lists.items() if not re.search(r"\d", name)}
    return {}


def _add_home(tree: Tree, home: Path, layout: Layout) -> None:
    images = files_by_id(tree, home, "JPEGImages")
    extra = files_by_id(tree, home, "SegmentationClassAug")  # SBD's masks, as many people keep them
    own = files_by_id(tree, home, "SegmentationClass") or files_by_id(tree, home, "SegmentationClassPNG")
    masks = extra | own
    if not masks:
        return
    for id_, path in extra.items():
        if id_ in own:
            layout.findings.leave("SegmentationClass has masks for their images", path)
    lists = _own_lists(tree, home)
    layout.findings.use(*lists.values())
    members, listed = _read_lists(lists, images | masks)
    named = {id_ for id_, _ in members}
    train_is_listed = any(split == "train" for _, split in members)
    rest_split: str | None = "train"
    if train_is_listed:
        rest = extra
        for id_ in sorted(set(masks) - named - set(extra)):
            layout.findings.leave("they are in no list of a split", masks[id_])
    else:
        # Any list says which photos belong to the set. Without one, they all do.
        rest = (listed if lists else images) | masks
        if not members:
            rest_split = tree.place(home / "JPEGImages").split
    for id_, path in rest.items():
        if id_ not in named:
            members[id_, rest_split] = path

    for (id_, split), source in members.items():
        if id_ in images and id_ in masks:
            layout.pairs.append(Pair(images[id_], MaskFile(masks[id_]), split))
        elif id_ in images:
            layout.unlabelled.append((images[id_], split))
        elif id_ in masks or split != "test" or not train_is_listed:
            what = masks.get(id_, f"{id_!r} in {source}")
            message = f"{what} has no image in {home / 'JPEGImages'}. Add the image, or remove it."
            layout.findings.fail("label without image", masks.get(id_, source), message)
        else:
            layout.findings.leave("they name no image", f"{id_!r} in {source}")
    for id_ in sorted(set(images) - named - set(rest)):
        layout.findings.leave("they are in no list of a split", images[id_])


def _read_lists(
    lists: dict[str, Path], known: dict[str, Path]
) -> tuple[dict[tuple[str, str | None], Path], dict[str, Path]]:
    """The list that names each member of a split, by id and split; and a list that names each id at all."""
    members: dict[tuple[str, str | None], Path] = {}
    listed = {}
    for name, path in lists.items():
        split = "train" if name == "trainaug" else meaning(name).split
        for id_ in ids_in(path, known):
            listed[id_] = path
            if split:
                members[id_, split] = path
    return members, listed
