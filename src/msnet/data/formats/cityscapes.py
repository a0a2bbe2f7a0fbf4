"""Cityscapes: `X_leftImg8bit.png` with `X_gtFine_labelIds.png`, whose raw ids map to 19 classes."""

import re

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
_RAW_IDS = (
    *(ListedClass(name, value, parse_colour(colour)) for value, (name, colour) in _EVALUATED.items()),
    *(ListedClass(f"class {value}", value, ignore=True) for value in range(34) if value not in _EVALUATED),
)
_TRAIN_IDS = tuple(
    ListedClass(name, row, parse_colour(c)) for row, (name, c) in enumerate(_EVALUATED.values())
)
_MASKS = {"_gtfine_labelids": _RAW_IDS, "_gtfine_labeltrainids": _TRAIN_IDS, "_gtcoarse_labelids": _RAW_IDS}
# The official test cities. Their masks hold placeholders, as the true labels are withheld.
_WITHHELD = re.compile(r"(berlin|bielefeld|bonn|leverkusen|mainz|munich)_\d{6}_\d{6}_")


def find(tree: Tree) -> Layout | None:
    images = {
        f.stem.lower().removesuffix("_leftimg8bit"): f
        for f in tree.images
        if f.stem.lower().endswith("_leftimg8bit")
    }
    for ending, entries in _MASKS.items() if images else ():
        names = {
            f: f.stem.lower().removesuffix(ending)
            for f in tree.labels(".png")
            if f.stem.lower().endswith(ending) and not _WITHHELD.match(f.name)
        }
        if names:
            matches = {mask: [images[name]] if name in images else [] for mask, name in names.items()}
            layout = pair_up(tree, "Cityscapes", matches, MaskFile)
            layout.classes = _own_classes(tree) or ClassList("Cityscapes' classes", entries)
            withheld = [file for file in tree.labels(".png") if _WITHHELD.match(file.name)]
            layout.findings.leave("the labels of the official test cities are withheld", *withheld)
            # train_extra has coarse labels only.
            add_unlabelled(tree, layout, (f for f in images.values() if "train_extra" not in f.parts))
            return layout
    return None


def _own_classes(tree: Tree) -> ClassList | None:
    """CVAT and Datumaro borrow the layout for other classes, numbered as this file lists them."""
    if not (files := tree.named("label_colors.txt")):
        return None
    own = read_class_file(files[0]).numbered()
    names = {entry.value: entry.name for entry in own.entries}
    return None if (names.get(7), names.get(33)) == ("road", "bicycle") else own
