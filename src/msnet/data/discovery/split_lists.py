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
    if any(layout.splits):
        _hold_out_listed(layout, lists, index)
        return
    members = listed_images(layout, lists, index)
    file_names = dict.fromkeys(found.path.name for found in lists)
    source = ", ".join(file_names)
    if not members:
        members = _splits_in_names(layout)
        source = "the images' names"
    if members:
        assign_splits(layout, members, source)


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
    return Index(layout.pairs, layout.unlabelled_photos)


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
            for image in images:
                members.append((image, split))
            if len(images) > 1:
                message = f"{line!r} in {path} may be {images[0]} or {images[1]}. Add its folder to the line."
                findings.fail(_BAD_LINE, path, message)
        lost = _lost_lines(found)
        if lost:
            lost_lines.append((SplitList(path, split, lost), any(found.values())))
    _report_lost_lines(layout, lost_lines, members)
    return members


def _report_lost_lines(
    layout: Layout, lost_lines: Sequence[tuple[SplitList, bool]], members: Sequence[tuple[Path, str]]
) -> None:
    """`lost_lines` has each list's lines that name no image, and whether any other line of it names one."""
    findings = layout.findings
    listed = dict(members)
    unlisted = [image for image in layout.images if image not in listed]
    train_is_listed = any(split == "train" for _, split in members)
    for (path, split, lost, _), found_any in lost_lines:
        # The lost lines may mean images that no list names, which would then be trained on or dropped.
        if unlisted and not (train_is_listed and found_any):
            message = (
                f"{path} has lines that name no image ({listing(lost, 3)}), and {len(unlisted)} images, such "
                f"as {unlisted[0]}, are in no list, so {split} is not known. Mend those lines, or remove them."
            )
            findings.fail(_BAD_LINE, path, message)
            continue
        suspect = None
        if split != "train" and not found_any:
            suspect = _number_in_training(lost, members)
        if suspect:
            line, image = suspect
            message = f"{line!r} in {path} names no image, but may mean {image}, which train lists."
            findings.fail(_BAD_LINE, path, f"{message} Write the names in full, or remove the list.")
            continue
        for line in lost:
            message = f"{line!r} in {path} names no image. Add the image, or remove the line."
            findings.warn(_BAD_LINE, path, message)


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
    splits = {pair.image: pair.split for pair in layout.pairs}
    splits.update(layout.unlabelled)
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
            for line in lost:
                findings.leave("they name no image", f"{line!r} in {path}")
        moved = _to_move(found.values(), split, splits)
        if moved:
            findings.decide(
                f"{path} moves {len(moved)} images from train to {split}, such as {next(iter(moved))}."
            )
            moves |= moved
    _move(layout, moves)


def _move(layout: Layout, moves: Mapping[Path, str]) -> None:
    for at, pair in enumerate(layout.pairs):
        if pair.image in moves:
            layout.pairs[at] = pair._replace(split=moves[pair.image])
    for at, photo in enumerate(layout.unlabelled_photos):
        if photo in moves:
            layout.unlabelled[at] = photo, moves[photo]


def _to_move(
    named: Iterable[Sequence[Path]], split: str, splits: Mapping[Path, str | None]
) -> dict[Path, str]:
    """The training images that the lines of `split` name, unless a line fits an image that is there already."""
    moved: dict[Path, str] = {}
    if split == "train":
        return moved
    for images in named:
        if any(splits[image] == split for image in images):
            continue
        for image in images:
            if splits[image] in ("train", None):
                moved[image] = split
    return moved


def assign_splits(layout: Layout, members: Iterable[tuple[Path, str]], source: str) -> None:
    """Put each image into its splits. The others keep a split of their own, are train, or are left out."""
    splits: dict[Path, list[str]] = defaultdict(list)
    named = set()
    for image, split in dict.fromkeys(members):
        splits[image].append(split)
        named.add(split)

    pairs: list[Pair] = []
    for pair in layout.pairs:
        own = splits.get(pair.image) or _splits_if_unlisted(pair.split, named)
        for split in own:
            pairs.append(pair._replace(split=split))
        if not own:
            layout.findings.leave(f"they are not in {source}", pair.image, pair.labels.path)
    unlabelled: list[tuple[Path, str | None]] = []
    for photo, by_folder in layout.unlabelled:
        own = splits.get(photo) or _splits_if_unlisted(by_folder, named)
        for split in own:
            unlabelled.append((photo, split))
        if not own:
            layout.findings.leave(f"they are not in {source}", photo)
    layout.pairs, layout.unlabelled = pairs, unlabelled
    layout.findings.decide(f"The splits come from {source}.")


def _splits_if_unlisted(by_folder: str | None, named: set[str]) -> list[str]:
    """Its folder's split, or else train; but not one that the lists name."""
    split = by_folder or "train"
    if split in named:
        return []
    return [split]
