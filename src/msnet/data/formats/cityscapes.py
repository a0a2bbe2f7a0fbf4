"""Cityscapes: `X_leftImg8bit.png` with `X_gtFine_labelIds.png`, whose raw ids map to 19 classes."""

import re
from pathlib import Path

from msnet.classes import parse_colour
from msnet.data.classes.class_files import ClassList, ListedClass, read_class_file
from msnet.data.discovery.pairing import add_unlabelled, pair_up
from msnet.data.discovery.tree import Layout, Tree
from msnet.data.labels import MaskFile

_EVALUATED = {
    7: ("road", "#804080"),
    8: ("sidewalk", "#f423e8"),
    11: ("building", "#464646"),
    12: ("wall", "#66669c"),
    13: ("fence", "#be9999"),
    17: ("pole", "#999999"),
    19: ("traffic light", "#faaa1e"),
    20: ("traffic sign", "#dcdc00"),
    21: ("vegetation", "#6b8e23"),
    22: ("terrain", "#98fb98"),
    23: ("sky", "#4682b4"),
    24: ("person", "#dc143c"),
    25: ("rider", "#ff0000"),
    26: ("car", "#00008e"),
    27: ("truck", "#000046"),
    28: ("bus", "#003c64"),
    31: ("train", "#005064"),
    32: ("motorcycle", "#0000e6"),
    33: ("bicycle", "#770b20"),
}
# Each ending of a mask's name, and whether such masks hold train ids (0 to 18) in place of raw ids.
_MASKS = {"_gtfine_labelids": False, "_gtfine_labeltrainids": True, "_gtcoarse_labelids": False}
# The official test cities. Their masks hold placeholders, as the true labels are withheld.
_WITHHELD = re.compile(r"(berlin|bielefeld|bonn|leverkusen|mainz|munich)_\d{6}_\d{6}_")


def find(tree: Tree) -> Layout | None:
    images = {}
    for file in tree.images:
        stem = file.stem.lower()
        if stem.endswith("_leftimg8bit"):
            images[stem.removesuffix("_leftimg8bit")] = file
    if not images:
        return None
    for ending, train_ids in _MASKS.items():
        matches = _matches(tree, images, ending)
        if matches:
            layout = pair_up(tree, "Cityscapes", matches, MaskFile)
            layout.classes = _own_classes(tree) or _official_classes(train_ids)
            withheld = [file for file in tree.labels(".png") if _WITHHELD.match(file.name)]
            layout.findings.leave("the labels of the official test cities are withheld", *withheld)
            # train_extra has coarse labels only.
            add_unlabelled(tree, layout, (f for f in images.values() if "train_extra" not in f.parts))
            return layout
    return None


def _matches(tree: Tree, images: dict[str, Path], ending: str) -> dict[Path, list[Path]]:
    """Each mask with this ending, and its image if there is one."""
    matches = {}
    for mask in tree.labels(".png"):
        stem = mask.stem.lower()
        if stem.endswith(ending) and not _WITHHELD.match(mask.name):
            image = images.get(stem.removesuffix(ending))
            matches[mask] = [image] if image else []
    return matches


def _official_classes(train_ids: bool) -> ClassList:
    entries = []
    for train_id, (raw_id, (name, colour)) in enumerate(_EVALUATED.items()):
        value = train_id if train_ids else raw_id
        entries.append(ListedClass(name, value, parse_colour(colour)))
    if not train_ids:
        for value in range(34):
            if value not in _EVALUATED:
                entries.append(ListedClass(f"class {value}", value, ignore=True))
    return ClassList("Cityscapes' classes", tuple(entries))


def _own_classes(tree: Tree) -> ClassList | None:
    """CVAT and Datumaro borrow the layout for other classes, numbered as this file lists them."""
    files = tree.named("label_colors.txt")
    if not files:
        return None
    own = read_class_file(files[0]).numbered()
    names = {entry.value: entry.name for entry in own.entries}
    if (names.get(7), names.get(33)) == ("road", "bicycle"):
        return None
    return own
