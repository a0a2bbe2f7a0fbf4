"""Splits given as lists of names, such as `train.txt` and `val.txt`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from msnet.data.class_files import read_text
from msnet.data.formats.names import meaning
from msnet.data.formats.tree import PICTURE_SUFFIXES, Layout, Tree, with_suffix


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
        for name in (line, re.split(r"[,;\t]", line)[0].strip('" '), line.split()[0]):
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
    splits: dict[Path, list[str]] = defaultdict(list)
    used = {}
    for path, split in lists:
        found = {line: index.find(line) for line in read_list(path)}
        if any(found.values()):
            used[path.name] = split
            for line, images in found.items():
                if len(images) != 1:
                    fault = "no image" if not images else f"both {images[0]} and {images[1]}; add its folder"
                    report = layout.findings.fail if images else layout.findings.warn
                    report("bad line in a split list", path, f"{line!r} in {path} names {fault}.")
                for image in images:
                    splits[image] += [] if split in splits[image] else [split]
    if not used:
        return
    rest = [] if "train" in used.values() else ["train"]
    if unlisted := [pair.image for pair in layout.pairs if pair.image not in splits and not rest]:
        layout.findings.decide(f"{len(unlisted)} pairs in no list, such as {unlisted[0]}, are left out.")
    layout.pairs = [p._replace(split=split) for p in layout.pairs for split in splits.get(p.image, rest)]
    layout.unlabelled = [(photo, s) for photo, _ in layout.unlabelled for s in splits.get(photo, rest)]
    layout.findings.decide(f"The splits come from {', '.join(used)}.")


def _split_lists(tree: Tree) -> Iterator[tuple[Path, str]]:
    for path in with_suffix(tree.files, ".txt", ".lst", ".csv"):
        role, split, rest = meaning(path.stem)
        if split and set(rest) <= {"list", "ids", "split", "files", "names"} and role != "mask":
            yield path, split
