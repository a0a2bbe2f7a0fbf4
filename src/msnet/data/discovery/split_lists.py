"""Giving pairs their splits from lists of names. What a list holds out is never trained on."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from msnet.data.discovery.lists.agreement import choose_lists
from msnet.data.discovery.lists.index import Index, without_zeros
from msnet.data.discovery.lists.list_files import SplitList, has_number_or_suffix, is_heading
from msnet.data.discovery.names import meaning
from msnet.data.discovery.tree import Layout, Pair, Tree
from msnet.data.problems import listing

_BAD_LINE = "bad line in a split list"


def apply_lists(tree: Tree, layout: Layout) -> None:
    """Give the pairs their splits from the folder's lists, or else from the images' own names."""
    if tree.options.split_lists == "none":
        return
    index = index_of(layout)
    lists = choose_lists(tree, layout, index)
    if any(pair.split for pair in layout.pairs):
        _hold_out_listed(layout, lists, index)
    elif members := listed_images(layout, lists, index):
        source = ", ".join(dict.fromkeys(found.path.name for found in lists))
        assign_splits(layout, members, source)
    elif members := _splits_in_names(layout):
        assign_splits(layout, members, "the images' names")


def _splits_in_names(layout: Layout) -> list[tuple[Path, str]]:
    """`train_1.png` beside `testA_1.png`, where every name says its split."""
    members = []
    for pair in layout.pairs:
        split = meaning(pair.image.stem).split
        if not split:
            return []
        members.append((pair.image, split))
    splits = {split for _, split in members}
    if "train" not in splits or len(splits) < 2:
        return []
    for photo, _ in layout.unlabelled:
        members.append((photo, meaning(photo.stem).split or "train"))
    return members


def index_of(layout: Layout) -> Index:
    return Index(layout.pairs, [photo for photo, _ in layout.unlabelled])


def listed_images(
    layout: Layout, lists: Sequence[SplitList], index: Index, others: Sequence[tuple[Path, str]] = ()
) -> list[tuple[Path, str]]:
    """The images that `lists` name, each with its split, after `others`. Reports lines that name none."""
    findings, members = layout.findings, list(others)
    lost_lines = []
    for path, split, lines, _ in lists:
        findings.use(path)
        found = index.find_all(lines)
        for line, images in found.items():
            members += [(image, split) for image in images]
            if len(images) > 1:
                message = f"{line!r} in {path} may be {images[0]} or {images[1]}. Add its folder to the line."
                findings.fail(_BAD_LINE, path, message)
        if lost := _lost_lines(found):
            lost_lines.append((SplitList(path, split, lost), any(found.values())))
    listed = {image for image, _ in members}
    unlisted = [pair.image for pair in layout.pairs if pair.image not in listed]
    train_is_listed = any(split == "train" for _, split in members)
    for (path, split, lost, _), found_any in lost_lines:
        # The lost lines may mean images that no list names, which would then be trained on or dropped.
        if unlisted and not (train_is_listed and found_any):
            message = (
                f"{path} has lines that name no image ({listing(lost, 3)}), and {len(unlisted)} images, such "
                f"as {unlisted[0]}, are in no list, so {split} is not known. Mend those lines, or remove them."
            )
            findings.fail(_BAD_LINE, path, message)
        elif split != "train" and not found_any and (number := _number_in_training(lost, members)):
            message = f"{number[0]!r} in {path} names no image, but may mean {number[1]}, which train lists."
            findings.fail(_BAD_LINE, path, f"{message} Write the names in full, or remove the list.")
        else:
            for line in lost:
                message = f"{line!r} in {path} names no image. Add the image, or remove the line."
                findings.warn(_BAD_LINE, path, message)
    return members


def _lost_lines(found: Mapping[str, Sequence[Path]]) -> list[str]:
    """The lines that name no image, less a title or a header above the first that does."""
    good = [line for line, images in found.items() if images]
    names_are_marked = bool(good) and all(map(has_number_or_suffix, good))
    lost, is_above = [], True
    for line, images in found.items():
        is_above = is_above and not images
        is_title = is_heading(line) or (names_are_marked and not has_number_or_suffix(line))
        if not images and not (is_above and is_title):
            lost.append(line)
    return lost


def _number_in_training(lines: Sequence[str], members: Sequence[tuple[Path, str]]) -> tuple[str, Path] | None:
    """A line that is a bare number, with the training image whose name ends in that number."""
    numbers = {without_zeros(line): line for line in lines}
    for image, split in members:
        digits = re.findall(r"\d+", image.stem)
        if split == "train" and digits and without_zeros(digits[-1]) in numbers:
            return numbers[without_zeros(digits[-1])], image
    return None


def _hold_out_listed(layout: Layout, lists: Sequence[SplitList], index: Index) -> None:
    """Folders give the splits, but what a val or test list names is never trained on."""
    findings = layout.findings
    splits = {pair.image: pair.split for pair in layout.pairs} | dict(layout.unlabelled)
    present = set(splits.values())
    moves: dict[Path, str] = {}
    for path, split, lines, _ in lists:
        findings.use(path)
        found = index.find_all(lines)
        lost = _lost_lines(found)
        if lost and split not in present and split != "train" and (split == "val" or len(lost) < len(lines)):
            message = (
                f"{path} has lines that name no image ({listing(lost, 3)}), so {split} is not known. "
                "Mend those lines, or remove them."
            )
            findings.fail(_BAD_LINE, path, message)
        else:
            findings.leave("they name no image", *(f"{line!r} in {path}" for line in lost))
        moved: dict[Path, str] = {}
        for images in found.values():
            if split != "train" and all(splits[image] != split for image in images):
                moved |= {image: split for image in images if splits[image] in ("train", None)}
        if moved:
            findings.decide(
                f"{path} moves {len(moved)} images from train to {split}, such as {next(iter(moved))}."
            )
            moves |= moved
    layout.pairs = [pair._replace(split=moves.get(pair.image, pair.split)) for pair in layout.pairs]
    layout.unlabelled = [(photo, moves.get(photo, split)) for photo, split in layout.unlabelled]


def assign_splits(layout: Layout, members: Iterable[tuple[Path, str]], source: str) -> None:
    """Put each image into its splits. The others keep a split of their own, are train, or are left out."""
    splits: dict[Path, list[str]] = defaultdict(list)
    for image, split in dict.fromkeys(members):
        splits[image].append(split)
    named = {split for names in splits.values() for split in names}

    def splits_of(image: Path, by_folder: str | None) -> list[str]:
        if image in splits:
            return splits[image]
        if by_folder and by_folder not in named:
            return [by_folder]
        return [] if "train" in named or by_folder else ["train"]

    pairs: list[Pair] = []
    unlabelled: list[tuple[Path, str | None]] = []
    for pair in layout.pairs:
        own = splits_of(pair.image, pair.split)
        pairs += [pair._replace(split=split) for split in own]
        if not own:
            layout.findings.leave(f"they are not in {source}", pair.image, pair.labels.path)
    for photo, by_folder in layout.unlabelled:
        own = splits_of(photo, by_folder)
        unlabelled += [(photo, split) for split in own]
        if not own:
            layout.findings.leave(f"they are not in {source}", photo)
    layout.pairs, layout.unlabelled = pairs, unlabelled
    layout.findings.decide(f"The splits come from {source}.")
