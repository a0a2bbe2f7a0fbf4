"""Giving pairs their splits from lists of names. What a list holds out is never trained on."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path, PurePosixPath

from msnet.data.discovery.list_files import SplitList, find_lists, has_number_or_suffix, is_heading
from msnet.data.discovery.tree import PICTURE_SUFFIXES, Layout, Pair, Tree
from msnet.data.problems import listing

_BAD_LINE = "bad line in a split list"


def without_zeros(name: str) -> str:
    """`0005` as a spreadsheet leaves it, which takes it for a number."""
    number = re.fullmatch(r"0*(\d+)(?:[.,]0+)?", name)
    return number[1] if number else name


class Index:
    """Finds the images that a line of a list means: by name, and by as many folders as it gives."""

    def __init__(self, images: Iterable[Path]) -> None:
        self._by_end: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        self._by_other_name: dict[str, list[Path]] = defaultdict(list)
        for image in images:
            parts = _parts(image.as_posix())
            for depth in range(1, min(len(parts), 4) + 1):
                self._by_end[parts[-depth:]].append(image)
            if parts[-1].isdecimal():
                self._by_other_name[without_zeros(parts[-1])].append(image)

    def add_name(self, label: Path, image: Path) -> None:
        """Some lists name the label files."""
        images = self._by_other_name[_parts(label.name)[-1]]
        if image not in images[-1:]:
            images.append(image)

    def find(self, line: str) -> list[Path]:
        for name in _names_in(line):
            parts = _parts(name)
            for depth in range(min(len(parts), 4), 0, -1):
                if images := self._by_end.get(parts[-depth:]):
                    return images
        return []

    def find_all(self, lines: Sequence[str]) -> dict[str, list[Path]]:
        """Each line's images. A list of one line may hold many names."""
        if len(lines) == 1:
            for separator in (r"\s*[,;\t]\s*", r"\s+"):
                found = {name: self.find_loosely(name) for name in re.split(separator, lines[0]) if name}
                if len({images[0] for images in found.values() if images}) > 1:
                    return found
        return {line: self.find_loosely(line) for line in lines}

    def find_loosely(self, line: str) -> list[Path]:
        """As `find`, or else by a number that has lost its zeros, or by the label file's name."""
        if images := self.find(line):
            return images
        for name in _names_in(line):
            stem = _parts(name)[-1]
            others = self._by_other_name.get(stem) or self._by_other_name.get(without_zeros(stem))
            if others:
                return list(dict.fromkeys(others))
        return []


def _names_in(line: str) -> list[str]:
    """What may be the name, the likeliest first. A line may go on with the mask's path or a number."""
    cells = [cell.strip('" ') for cell in re.split(r"[,;\t|]", line)]
    files = [cell for cell in cells if PurePosixPath(cell.lower()).suffix in PICTURE_SUFFIXES]
    # A table may have row numbers before the names, and they may be other images' names.
    names = [line, *files[:1], cells[0], *line.split()[:1]]
    return [files[0], *names] if len(files) > 1 else names


def _parts(name: str) -> tuple[str, ...]:
    path = PurePosixPath(unicodedata.normalize("NFC", name).casefold())
    return (*path.parts[:-1], path.stem if path.suffix in PICTURE_SUFFIXES else path.name)


def apply_lists(tree: Tree, layout: Layout) -> None:
    """Give the pairs their splits from the folder's lists."""
    taken = layout.findings.used | {pair.labels.path for pair in layout.pairs}
    lists, guesses = find_lists([file for file in tree.files if file not in taken])
    if not lists and not guesses:
        return
    index = index_of(layout)
    for guess in guesses:  # test_v2.txt is the test list if it is the only one, and names the images
        rivals = [other for other in lists + guesses if other.split == guess.split]
        if len(rivals) == 1 and 2 * sum(bool(index.find_loosely(line)) for line in guess.lines) > len(
            guess.lines
        ):
            lists.append(guess)
    source = ", ".join(dict.fromkeys(found.path.name for found in lists))
    if any(pair.split for pair in layout.pairs):
        _hold_out_listed(layout, lists, index)
    elif members := listed_images(layout, lists, index):
        assign_splits(layout, members, source)


def index_of(layout: Layout) -> Index:
    index = Index([pair.image for pair in layout.pairs] + [photo for photo, _ in layout.unlabelled])
    for pair in layout.pairs:
        index.add_name(pair.labels.path, pair.image)
    return index


def listed_images(
    layout: Layout, lists: Sequence[SplitList], index: Index, others: Sequence[tuple[Path, str]] = ()
) -> list[tuple[Path, str]]:
    """The images that `lists` name, each with its split, after `others`. Reports lines that name none."""
    findings, members = layout.findings, list(others)
    lost_lines = []
    for path, split, lines in lists:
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
    for (path, split, lost), found_any in lost_lines:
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
    for path, split, lines in lists:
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
