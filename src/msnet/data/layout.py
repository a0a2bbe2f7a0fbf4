"""From a folder to its pairs: list the files, ask the readers, give each pair its split, and name the rest."""

import os
from collections.abc import Sequence
from pathlib import Path

from msnet.data.classes.class_files import ClassList
from msnet.data.discovery.class_lists import find_class_list
from msnet.data.discovery.dataset_yaml import find_config
from msnet.data.discovery.readings import choose_reading, leave_illustrations
from msnet.data.discovery.split_lists import apply_lists
from msnet.data.discovery.tree import PICTURE_SUFFIXES, Layout, Pair, Tree, by_folder, with_suffix
from msnet.data.discovery.unused import name_unused
from msnet.data.formats import BENCHMARK_READERS, FIXED_READERS, READERS
from msnet.data.labels import Blank
from msnet.data.options import DataOptions
from msnet.data.problems import TWO_SPLITS, Findings, listing
from msnet.errors import DataError
from msnet.shell import command_line

_SPLIT_ORDER = (None, "train", "val", "test")
_GIVE_FOLDER = "Give the folder that holds the images and their labels."


class NoLabelsError(DataError):
    """No reader finds any labels in a folder."""


def find_layout(path: Path, options: DataOptions, class_names: Sequence[str] | None) -> tuple[Path, Layout]:
    """The data folder, and its images paired with their labels, each in its split.

    `class_names` are those of --classes or of a model, which take the place of the folder's own list.
    """
    path = Path(os.path.abspath(path))  # noqa: PTH100 (resolving links would change the names)
    if path.is_dir():
        tree = Tree(path, options)
        config = find_config(tree, None)
    elif path.is_file() and path.suffix.lower() in (".yaml", ".yml"):
        tree = Tree(path.parent, options)
        config = find_config(tree, path)
    elif path.exists():
        raise DataError(f"{path} is a file. {_GIVE_FOLDER}")
    else:
        raise DataError(f"{path} does not exist. {_GIVE_FOLDER}")
    if config:
        if not config.top.is_relative_to(tree.root):
            tree = Tree(config.top, options)
        config.narrow(tree)
    about_list = Findings()
    class_list: ClassList | None
    if config and config.classes:
        class_list = config.classes
    else:
        class_list = find_class_list(tree, about_list, needed=class_names is None)
    if class_names is None and class_list:
        class_names = [entry.drawn_as or entry.name for entry in class_list.entries]
    tree.class_names = list(class_names or ())

    layout, is_benchmark = _read(tree)
    if not layout.classes:
        layout.findings.extend(about_list)
        layout.classes = class_list or layout.usual_classes
    if config:
        config.apply(layout)
    if not (is_benchmark and any(layout.splits)):
        apply_lists(tree, layout)
    _settle_unlabelled(layout, options)
    _settle_splits(layout)
    if not layout.pairs and not layout.findings.is_fatal:
        raise DataError(f"No image in {tree.root} is left with labels. Check its split lists.")
    name_unused(tree, layout)
    return tree.root, layout


def _read(tree: Tree) -> tuple[Layout, bool]:
    """The layout, and whether it is a benchmark's, whose splits no other list changes."""
    for find in FIXED_READERS:
        layout = find(tree)
        if layout:
            return layout, find in BENCHMARK_READERS
    layouts = []
    for find in READERS:
        layout = find(tree)
        if layout:
            layouts.append(layout)
    if layouts:
        layout = choose_reading(tree, layouts)
        leave_illustrations(tree, layout)
        return layout, False
    raise NoLabelsError(_why_no_pairs(tree))


def _why_no_pairs(tree: Tree) -> str:
    pictures = by_folder(with_suffix(tree.files, *PICTURE_SUFFIXES))
    if not pictures:
        return f"{tree.root} holds no JPEG, PNG, TIFF, BMP or WebP image. Unpack any archive first."
    folders = []
    for folder, files in pictures.items():
        folders.append(f"{folder.relative_to(tree.root)} ({len(files)})")
    message = f"No image in {tree.root} has labels of the same name. Its pictures are in: {listing(folders)}."
    others = []
    for file in tree.files:
        if file.suffix.lower() not in PICTURE_SUFFIXES:
            others.append(file.name)
    if others:
        message += f" No labels were found in {listing(others, 3)}."
    return (
        f"{message} Give the folder that holds both images and labels, or name them with --images and --masks. "
        f"To draw labels: {command_line(['label', str(tree.root), '--out', 'PROJECT'])}"
    )


def _settle_unlabelled(layout: Layout, options: DataOptions) -> None:
    """A photo with no labels may be clean or not yet labelled. Only the user or the format can say."""
    findings, labelled = layout.findings, layout.splits
    photos = []
    for photo, split in layout.unlabelled:
        if split == "test" and labelled and "test" not in labelled:
            findings.leave("the test split has no labels", photo)
        else:
            photos.append((photo, split))
    if not photos:
        return
    choice = options.unlabelled or layout.unlabelled_are
    whole_splits = []
    for photo, split in photos:
        if split not in labelled:
            whole_splits.append((photo, split))
    if whole_splits and choice == "background" and not options.unlabelled:
        # No format means that a whole split is clean: its labels have gone missing.
        choice, photos = None, whole_splits
    if choice == "background":
        for photo, split in photos:
            layout.pairs.append(Pair(photo, Blank(photo), split))
        findings.decide(
            f"{len(photos)} images with no labels, such as {photos[0][0]}, are all background "
            "(or --unlabelled skip)."
        )
    elif choice == "skip":
        for photo, _ in photos:
            findings.leave("they have no labels (or --unlabelled background)", photo)
    else:
        for photo, _ in photos:
            message = (
                f"{photo} has no mask or label file. Add it; or give --unlabelled background if such images "
                "show no object, or --unlabelled skip if they are not labelled yet."
            )
            findings.fail("image without labels", photo, message)


def _settle_splits(layout: Layout) -> None:
    """One split for each pair. An image that two lists name is kept from training, unless that empties it."""
    loose = [pair for pair in layout.pairs if not pair.split]
    if 0 < len(loose) < len(layout.pairs):
        for at, pair in enumerate(layout.pairs):
            if not pair.split:
                layout.pairs[at] = pair._replace(split="train")
        layout.findings.decide(f"{len(loose)} pairs in no split, such as {loose[0].image}, go to train.")
    pairs = sorted(layout.pairs, key=lambda pair: _SPLIT_ORDER.index(pair.split))
    kept = {pair.image: pair for pair in pairs}
    if not any(pair.split == "train" for pair in kept.values()):
        for pair in pairs:
            if pair.split == "train":
                kept[pair.image] = pair
    for pair in pairs:
        split = kept[pair.image].split
        if split != pair.split:
            message = f"{pair.image} is listed for {pair.split} and {split}. It is used for {split} alone."
            layout.findings.warn(TWO_SPLITS, pair.image, f"{message} Keep it in one list only.")
    layout.pairs = list(kept.values())
