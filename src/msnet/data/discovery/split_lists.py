"""Splits given as lists of names, such as `train.txt` and `val.txt`, or as one table or JSON file."""

import csv
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from msnet.data.classes.class_files import read_structured, read_text
from msnet.data.discovery.names import meaning, words
from msnet.data.discovery.tree import PICTURE_SUFFIXES, Layout, Tree, with_suffix
from msnet.data.problems import listing
from msnet.errors import DataError

_BAD_LINE = "bad line in a split list"
_LIST_WORDS = frozenset(["list", "ids", "id", "idx", "split", "splits", "files", "file", "names", "name"])
_HEADING_WORDS = _LIST_WORDS | {"filename", "filenames", "path", "paths", "imageid", "case", "sample", "sep"}
_SPLIT_COLUMN = re.compile(r"(?:data ?)?(?:split|set|subset|partition)|phase|usage")
_MOST_TABLES = 16  # past that, they are label files
_MOST_BYTES = 2**26


class SplitList(NamedTuple):
    path: Path
    split: str
    lines: list[str]


def read_list(path: Path) -> list[str]:
    """The lines of a list, with `/` between folders."""
    lines = (line.strip(" \t\"'\xa0\x1a,;").replace("\\", "/") for line in read_text(path).splitlines())
    return list(dict.fromkeys(line for line in lines if line and not line.startswith(("#", "```"))))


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

    def find_loosely(self, line: str) -> list[Path]:
        """As `find`, or else by a number that has lost its zeros, or by the label file's name."""
        if images := self.find(line):
            return images
        for name in _names_in(line):
            stem = _parts(name)[-1]
            if images := self._by_other_name.get(stem) or self._by_other_name.get(without_zeros(stem)):
                return list(dict.fromkeys(images))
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


def is_heading(line: str) -> bool:
    """Whether a line that names no image may be a title or a header."""
    if re.search(r"\d|\.\w{3,4}$", line):
        return False
    return any(word in _HEADING_WORDS or meaning(word).role or meaning(word).split for word in words(line))


def apply_lists(tree: Tree, layout: Layout) -> None:
    """Give the pairs their splits from the folder's lists."""
    taken = layout.findings.used | {pair.labels.path for pair in layout.pairs}
    files = [
        file for file in with_suffix(tree.files, ".txt", ".lst", ".csv", ".tsv", ".json") if file not in taken
    ]
    lists, guesses = _named_lists(files)
    if not lists:
        lists = _split_table(files)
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
        lost, found_any = [], False
        for line in lines:
            images = index.find_loosely(line)
            members += [(image, split) for image in images]
            found_any = found_any or bool(images)
            if len(images) > 1:
                message = f"{line!r} in {path} may be {images[0]} or {images[1]}. Add its folder to the line."
                findings.fail(_BAD_LINE, path, message)
            elif not images and (found_any or not is_heading(line)):
                lost.append(line)
        if lost:
            lost_lines.append((SplitList(path, split, lost), found_any))
    listed = {image for image, _ in members}
    unlisted = [pair.image for pair in layout.pairs if pair.image not in listed]
    train_is_listed = any(split == "train" for _, split in members)
    for (path, split, lost), found_any in lost_lines:
        # The lost lines may mean images that no list names, which would then be trained on or dropped.
        if unlisted and not (train_is_listed and found_any):
            message = (
                f"{len(lost)} lines in {path} name no image ({listing(lost, 3)}), and {len(unlisted)} images, such "
                f"as {unlisted[0]}, are in no list, so {split} is not known. Mend those lines, or remove them."
            )
            findings.fail(_BAD_LINE, path, message)
        else:
            for line in lost:
                message = f"{line!r} in {path} names no image. Add the image, or remove the line."
                findings.warn(_BAD_LINE, path, message)
    return members


def _hold_out_listed(layout: Layout, lists: Sequence[SplitList], index: Index) -> None:
    """Folders give the splits, but what a val or test list names is never trained on."""
    findings = layout.findings
    splits = {pair.image: pair.split for pair in layout.pairs} | dict(layout.unlabelled)
    present = set(splits.values())
    moves = {}
    for path, split, lines in lists:
        findings.use(path)
        found = {line: index.find_loosely(line) for line in lines}
        lost = [line for line, images in found.items() if not images and not is_heading(line)]
        if lost and split not in present and split != "train" and (split == "val" or len(lost) < len(lines)):
            message = (
                f"{len(lost)} lines in {path} name no image ({listing(lost, 3)}), so {split} is not known. "
                "Mend those lines, or remove them."
            )
            findings.fail(_BAD_LINE, path, message)
        else:
            findings.leave("they name no image", *(f"{line!r} in {path}" for line in lost))
        moved = {}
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

    pairs, unlabelled = [], []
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


def _named_lists(files: Sequence[Path]) -> tuple[list[SplitList], list[SplitList]]:
    """The lists whose names say a split and no more, and those whose names say other things too."""
    sure, guesses = [], []
    for path in with_suffix(files, ".txt", ".lst", ".csv", ".tsv"):
        role, split, rest = meaning(path.stem)
        other_task = path.parent.name.lower() in ("main", "layout", "action")  # in VOC's ImageSets
        if not split or other_task or path.stat().st_size > _MOST_BYTES:
            continue
        if _LIST_WORDS.issuperset(rest) and role != "mask":
            sure.append(SplitList(path, split, read_list(path)))
        elif len(guesses) < _MOST_TABLES:
            with suppress(DataError):
                guesses.append(SplitList(path, split, read_list(path)))
    return sure, guesses


def _split_table(files: Sequence[Path]) -> list[SplitList]:
    """The lists in the one file that holds all splits: a table with a split column, or `splits.json`."""
    tables = with_suffix(files, ".csv", ".tsv")[:_MOST_TABLES]
    tables += [file for file in with_suffix(files, ".json") if "split" in file.stem.lower()][:_MOST_TABLES]
    found = []
    for path in tables:
        if path.stat().st_size > _MOST_BYTES:
            continue
        with suppress(DataError, csv.Error):
            lines = _json_splits(path) if path.suffix.lower() == ".json" else _column_splits(path)
            if lines:
                found.append([SplitList(path, split, names) for split, names in lines.items()])
    return found[0] if len(found) == 1 else []  # several are folds, or versions


def _json_splits(path: Path) -> dict[str, list[str]]:
    data = read_structured(path)
    lines = {}
    for key, names in data.items() if isinstance(data, dict) else ():
        split = meaning(key).split
        if split and isinstance(names, list) and all(isinstance(name, int | str) for name in names):
            lines[split] = [str(name).replace("\\", "/") for name in names]
    return lines


def _column_splits(path: Path) -> dict[str, list[str]]:
    text = read_text(path).replace("\\", "/").splitlines()
    lines = defaultdict(list)
    for at, line in enumerate(text[:20]):
        delimiter = max(",;\t|", key=line.count)
        header = [" ".join(words(cell)) for cell in line.split(delimiter)]
        column = next((place for place, name in enumerate(header) if _SPLIT_COLUMN.fullmatch(name)), None)
        if column is None or len(header) < 2:
            continue
        # The names are under the first heading that says so, or else in the first other column.
        others = [place for place, name in enumerate(header) if place != column and name]
        named = [
            place for place in others if is_heading(header[place]) and header[place] not in ("id", "idx")
        ]
        for row in csv.reader(text[at + 1 :], delimiter=delimiter, skipinitialspace=True):
            split = meaning(row[column]).split if len(row) >= len(header) else None
            if split and others:
                lines[split].append(row[(named or others)[0]].strip())
        break
    return lines
