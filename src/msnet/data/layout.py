"""Layouts and exports. Each has a reader, `find(tree) -> Layout | None`, in a small file of its own."""

import os
import re
from pathlib import Path

from msnet.classes import Key
from msnet.data.classes.class_files import ClassList, ClassRow, read_class_file
from msnet.data.discovery.dataset_yaml import find_config
from msnet.data.discovery.split_lists import apply_lists
from msnet.data.discovery.tree import PICTURE_SUFFIXES, Layout, Pair, Tree, by_folder, with_suffix
from msnet.data.formats import FIXED_READERS, READERS
from msnet.data.labels import Blank
from msnet.data.options import DataOptions
from msnet.data.problems import TWO_SPLITS, Findings, listing
from msnet.errors import DataError

__all__ = ["Layout", "Pair", "find_layout"]

_SPLIT_ORDER = (None, "train", "val", "test")

_CLASS_STEMS = (
    "classes _classes class_dict class_names classnames class_list class_map labelmap label_map label_colors "
    "label_colours label_names id2label"
)
_CLASS_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".yaml", ".yml", ".names")
_CLASS_FILES = [stem + suffix for stem in _CLASS_STEMS.split() for suffix in _CLASS_SUFFIXES]
# These names are used for other things too, so such a file counts only if it reads as a class list.
_MAYBE_CLASS_FILES = ["labels.txt", "labels.csv", "labels.json", "obj.names", "meta.json", "dataset.json"]
_MAYBE_CLASS_STEM = re.compile(r"class_?(dict|names|map)|label_?(map|colou?rs|names)")  # class_dict_seg.csv


def find_layout(path: Path, options: DataOptions, *, needs_classes: bool) -> tuple[Path, Layout]:
    """The data folder, and its images paired with their labels, each in its split."""
    path = Path(os.path.abspath(path))  # noqa: PTH100 (resolving links would change the names)
    is_config = path.is_file() and path.suffix.lower() in (".yaml", ".yml")
    if not path.is_dir() and not is_config:
        what = "is a file" if path.exists() else "does not exist"
        raise DataError(f"{path} {what}. Give the folder that holds the images and their labels.")
    tree = Tree(path.parent if is_config else path, options)
    if config := find_config(tree, path if is_config else None):
        tree = tree if config.top.is_relative_to(tree.root) else Tree(config.top, options)
        config.narrow(tree)
    layout = _read(tree)
    if config:
        config.apply(layout)
    layout.classes = (
        layout.classes or _class_file(tree, layout.findings, needs_classes) or layout.usual_classes
    )
    apply_lists(tree, layout)
    _settle_unlabelled(layout, options)
    if any(pair.split for pair in layout.pairs) and (loose := [p for p in layout.pairs if not p.split]):
        layout.pairs = [pair._replace(split=pair.split or "train") for pair in layout.pairs]
        layout.findings.decide(f"{len(loose)} pairs in no split, such as {loose[0].image}, go to train.")
    if not layout.pairs and not any(problem.fatal for problem in layout.findings.problems):
        raise DataError(f"No image in {tree.root} is left with labels. Check its split lists.")
    _one_split_each(layout)
    return tree.root, layout


def _one_split_each(layout: Layout) -> None:
    """An image that two lists name is kept from training, unless training would then have nothing."""
    pairs = sorted(layout.pairs, key=lambda pair: _SPLIT_ORDER.index(pair.split))
    kept = {pair.image: pair for pair in pairs}
    if not any(pair.split == "train" for pair in kept.values()):
        kept |= {pair.image: pair for pair in pairs if pair.split == "train"}
    for pair in pairs:
        if (split := kept[pair.image].split) != pair.split:
            message = f"{pair.image} is listed for {pair.split} and {split}. It is used for {split} alone."
            layout.findings.warn(TWO_SPLITS, pair.image, f"{message} Keep it in one list only.")
    layout.pairs = list(kept.values())


def _read(tree: Tree) -> Layout:
    for find in FIXED_READERS:
        if layout := find(tree):
            return layout
    if layouts := [layout for find in READERS if (layout := find(tree))]:
        best = max(layouts, key=lambda layout: len(layout.pairs))
        if others := [layout.name for layout in layouts if layout is not best and layout.pairs]:
            best.findings.decide(f"Labels come from {best.name}, not {listing(others)} (--masks chooses).")
        return best
    pictures = by_folder(with_suffix(tree.files, *PICTURE_SUFFIXES))
    if not pictures:
        raise DataError(f"{tree.root} holds no JPEG, PNG, TIFF, BMP or WebP image. Unpack any archive first.")
    seen = listing(f"{folder.relative_to(tree.root)} ({len(files)})" for folder, files in pictures.items())
    raise DataError(
        f"No image in {tree.root} has labels of the same name. Its pictures are in: {seen}. Give the folder "
        "that holds both images and labels, or name them with --images and --masks."
    )


def _class_file(tree: Tree, findings: Findings, needed: bool) -> ClassList | None:
    """The folder's own class list: the shallowest. Copies of it, as in each split, must agree."""
    similar = [f for f in tree.files if _MAYBE_CLASS_STEM.search(f.name.lower())]
    others = {f.name.lower() for f in with_suffix(similar, *_CLASS_SUFFIXES)[:8]}
    for sure, names in ((True, _CLASS_FILES), (False, [*_MAYBE_CLASS_FILES, *others])):
        lists: list[ClassList] = []
        files = tree.named(*names)
        for file in (f for f in files if f.name.lower() == files[0].name.lower() or not sure):
            try:
                found = read_class_file(file)
            except DataError as error:
                if sure:
                    (findings.fail if needed else findings.warn)("unreadable class file", file, str(error))
                continue
            titles = [entry.name for entry in found.entries]
            per_image = not sure and len(set(titles)) < len(titles)  # a diagnosis for each photo, say
            if not per_image and not any(Path(title).suffix.lower() in PICTURE_SUFFIXES for title in titles):
                lists.append(found)
        if lists:
            return _joined(lists if sure else lists[:1], findings)
    return None


def _joined(lists: list[ClassList], findings: Findings) -> ClassList:
    if all(other.entries == lists[0].entries for other in lists):
        return lists[0]
    entries: dict[Key, ClassRow] = {}
    for other in lists:
        for entry in other.numbered().entries:
            if (first := entries.setdefault(entry.colour or entry.value, entry)).name != entry.name:
                message = (
                    f"{other.source} calls {entry.colour or entry.value} {entry.name!r}, but another class file "
                    f"({lists[0].source}) calls it {first.name!r}. Export all masks with one class list."
                )
                findings.fail("class files disagree", Path(other.source), message)
    return ClassList(lists[0].source, tuple(entries.values()))


def _settle_unlabelled(layout: Layout, options: DataOptions) -> None:
    """A photo with no labels may be clean or not yet labelled. Only the user or the format can say."""
    findings, photos = layout.findings, layout.unlabelled
    tests = [photo for photo, split in photos if split == "test"]
    if tests and layout.pairs and all(pair.split != "test" for pair in layout.pairs):
        findings.decide(f"The test split has no labels, so its {len(tests)} images are left out.")
        photos = [(photo, split) for photo, split in photos if split != "test"]
    choice, labelled = options.unlabelled or layout.unlabelled_are, {pair.split for pair in layout.pairs}
    if (
        not options.unlabelled
        and choice == "background"
        and any(split not in labelled for _, split in photos)
    ):
        # No format means that a whole split is clean: its labels have gone missing.
        choice, photos = None, [(photo, split) for photo, split in photos if split not in labelled]
    if photos and choice:
        clean = choice == "background"
        layout.pairs += [Pair(photo, Blank(photo), split) for photo, split in photos if clean]
        findings.decide(
            f"{len(photos)} images with no labels, such as {photos[0][0]}, are "
            + (
                "all background (or --unlabelled skip)."
                if clean
                else "left out (or --unlabelled background)."
            )
        )
    for photo, _ in () if choice else photos:
        findings.fail(
            "image without labels",
            photo,
            f"{photo} has no mask or label file. Add it; or give --unlabelled background if such images show "
            "no object, or --unlabelled skip if they are not labelled yet.",
        )
