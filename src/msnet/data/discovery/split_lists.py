"""Splits given as lists of names, such as `train.txt` and `val.txt`."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from msnet.data.classes.class_files import read_text
from msnet.data.discovery.names import meaning
from msnet.data.discovery.tree import PICTURE_SUFFIXES, Layout, Tree, with_suffix


def read_list(path: Path) -> list[str]:
    """The lines of a list, with `/` between folders."""
    lines = (line.strip(" \t\"'\xa0\x1a,;").replace("\\", "/") for line in read_text(path).splitlines())
    return list(dict.fromkeys(line for line in lines if line and not line.startswith("#")))


class Index:
    """Finds the images that a line of a list means: by name, and by as many folders as it gives."""

    def __init__(self, images: list[Path]) -> None:
        self._by_end: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        for image in images:
            parts = _parts(image.as_posix())
            for depth in range(1, min(len(parts), 4) + 1):
                self._by_end[parts[-depth:]].append(image)

    def find(self, line: str) -> list[Path]:
        # A line may go on with the mask's path or a number, and a name may hold spaces.
        cells = [cell.strip('" ') for cell in re.split(r"[,;\t]", line)]
        files = [cell for cell in cells if PurePosixPath(cell.lower()).suffix in PICTURE_SUFFIXES]
        # A table may have row numbers before the names, and they may be other images' names.
        for name in (*files[: len(files) > 1], line, *files[:1], cells[0], line.split()[0]):
            parts = _parts(name)
            for depth in range(min(len(parts), 4), 0, -1):
                if images := self._by_end.get(parts[-depth:]):
                    return images
        return []


def _parts(name: str) -> tuple[str, ...]:
    path = PurePosixPath(name.casefold())
    return (*path.parts[:-1], path.stem if path.suffix in PICTURE_SUFFIXES else path.name)


def apply_lists(tree: Tree, layout: Layout) -> None:
    """Give the pairs their splits from list files, where their folders say none."""
    if any(pair.split for pair in layout.pairs) or not (lists := list(_split_lists(tree))):
        return
    index = Index([pair.image for pair in layout.pairs] + [photo for photo, _ in layout.unlabelled])
    members, used = [], []
    for path, split in lists:
        found = {line: index.find(line) for line in read_list(path)}
        if not any(found.values()):
            continue
        used.append(path.name)
        for at, (line, images) in enumerate(found.items()):
            members += [(image, split) for image in images]
            if len(images) > 1:
                message = f"{line!r} in {path} may be {images[0]} or {images[1]}. Add its folder to the line."
                layout.findings.fail("bad line in a split list", path, message)
            elif not images and (at or path.suffix.lower() != ".csv"):  # else the header
                message = f"{line!r} in {path} names no image. Add the image, or remove the line."
                layout.findings.warn("bad line in a split list", path, message)
    if members:
        assign_splits(layout, members, ", ".join(used))


def assign_splits(layout: Layout, members: Iterable[tuple[Path, str]], source: str) -> None:
    """Put each image into its splits. The others keep a split of their own, are train, or are left out."""
    splits: dict[Path, list[str]] = defaultdict(list)
    for image, split in dict.fromkeys(members):
        splits[image].append(split)
    rest = [] if any("train" in names for names in splits.values()) else ["train"]

    named = {split for names in splits.values() for split in names}

    def splits_of(image: Path, by_folder: str | None) -> list[str]:
        return splits.get(image) or ([by_folder] if by_folder and by_folder not in named else rest)

    if unlisted := [pair.image for pair in layout.pairs if not splits_of(pair.image, pair.split)]:
        layout.findings.decide(f"{len(unlisted)} pairs are not in {source}, and are left out: {unlisted[0]}")
    layout.pairs = [p._replace(split=split) for p in layout.pairs for split in splits_of(p.image, p.split)]
    layout.unlabelled = [(photo, new) for photo, old in layout.unlabelled for new in splits_of(photo, old)]
    layout.findings.decide(f"The splits come from {source}.")


def _split_lists(tree: Tree) -> Iterator[tuple[Path, str]]:
    for path in with_suffix(tree.files, ".txt", ".lst", ".csv"):
        role, split, rest = meaning(path.stem)
        other_task = path.parent.name.lower() in ("main", "layout", "action")  # in VOC's ImageSets
        if (
            split
            and set(rest) <= {"list", "ids", "split", "files", "names"}
            and role != "mask"
            and not other_task
        ):
            yield path, split
