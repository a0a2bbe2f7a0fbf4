"""nnU-Net's 2D layout: `dataset.json`, `imagesTr/case_0000.png` and `labelsTr/case.png`."""

import re
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from msnet.data.classes.class_files import ClassList, ListedClass, clean_name
from msnet.data.discovery.tree import PICTURE_SUFFIXES, Layout, Pair, Tree, with_suffix
from msnet.data.formats.tools.exports import reporting
from msnet.data.labels import MaskFile
from msnet.data.text import read_structured
from msnet.images import channel_files

_FOLDERS = (("imagestr", "labelstr", "train"), ("imagests", "labelsts", "test"))


def find(tree: Tree) -> Layout | None:
    homes = [about for about in tree.named("dataset.json") if _pictures(tree, about.parent, "imagestr")]
    if not homes or tree.chosen_masks or tree.chosen_images:
        return None
    layout, about = Layout("nnU-Net"), homes[0]
    if len(homes) > 1:
        message = (
            f"{about.parent} and {homes[1].parent} are separate nnU-Net data sets. Give the folder of one."
        )
        layout.findings.fail("several data sets", tree.root, message)
        return layout
    with reporting(layout, about):
        layout.classes = ClassList(str(about), _classes(read_structured(about)))
    for images, labels, split in _FOLDERS:
        _add_pairs(
            layout, _pictures(tree, about.parent, images), _pictures(tree, about.parent, labels), split
        )
    for folds in tree.named("splits_final.json")[:1]:
        with reporting(layout, folds):
            _hold_out_first_fold(layout, folds)
    return layout if layout.pairs else None


def _pictures(tree: Tree, home: Path, name: str) -> list[Path]:
    for folder, files in tree.folders.items():
        if folder.name.lower() == name and folder.parent == home:
            return with_suffix(files, *PICTURE_SUFFIXES)
    return []


def _classes(about: Mapping[str, Any]) -> tuple[ListedClass, ...]:
    """Version 1 maps values to names. Version 2 maps names to values, or to a region of several values."""
    labels = about["labels"]
    if not any(isinstance(value, int | float | list) or value.isdecimal() for value in labels.values()):
        labels = {name: value for value, name in labels.items()}
    regions = {}
    for name, value in labels.items():
        if not isinstance(value, list):
            value = [value]
        regions[name] = value
    names: dict[int, str] = {}
    for name in sorted(regions, key=lambda name: len(regions[name])):  # the narrowest region names a value
        for value in regions[name]:
            names.setdefault(int(value), clean_name(name))
    rows = []
    for value, name in sorted(names.items()):
        if name == "ignore":
            rows.append(ListedClass(name, value, ignore=True))
        else:
            rows.append(ListedClass(name, value))
    return tuple(rows)


def _add_pairs(layout: Layout, images: list[Path], labels: list[Path], split: str) -> None:
    masks = {mask.stem: mask for mask in labels}
    cases = defaultdict(list)
    for image in images:
        case = image.stem
        if case not in masks:
            case = re.sub(r"_\d{4}$", "", case)
        cases[case].append(image)
    most = max(map(len, cases.values()), default=0)
    for case, files in cases.items():
        mask = masks.pop(case, None)
        layout.findings.use(*files[1:])
        if len(files) < most or channel_files(files[0]) != files:
            message = (
                f"{files[0]} does not have just the channels that dataset.json lists, as files that end in "
                "_0000, _0001 and so on. Add or remove the files, or mend channel_names."
            )
            layout.findings.fail("missing file", files[0], message)
        elif mask:
            layout.pairs.append(Pair(files[0], MaskFile(mask), split))
        else:
            layout.unlabelled.append((files[0], split))
    for mask in masks.values():
        message = f"{mask} has no image {mask.stem}_0000. Add the image, or remove the label file."
        layout.findings.warn("label without image", mask, message)


def _hold_out_first_fold(layout: Layout, path: Path) -> None:
    fold = read_structured(path)[0]
    splits = dict.fromkeys(fold["train"], "train") | dict.fromkeys(fold["val"], "val")
    pairs = []
    for pair in layout.pairs:
        split = splits.pop(pair.labels.path.stem, None)
        if split or pair.split == "test":
            pairs.append(pair._replace(split=split or "test"))
        else:
            layout.findings.leave(f"they are not in the first fold of {path}", pair.image, pair.labels.path)
    if splits:
        message = (
            f"{path} lists {len(splits)} cases that are missing, such as {min(splits)}. Add or remove them."
        )
        layout.findings.fail("bad line in a split list", path, message)
    layout.pairs = pairs or layout.pairs
    layout.findings.decide(f"Training and validation are the first fold of {path}.")
