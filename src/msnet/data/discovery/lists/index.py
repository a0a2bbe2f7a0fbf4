"""Finding the images that the lines of a list mean."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from itertools import chain
from pathlib import Path, PurePosixPath

from msnet.data.discovery.tree import PICTURE_SUFFIXES, Pair


def without_zeros(name: str) -> str:
    """`0005` as a spreadsheet leaves it, which takes it for a number."""
    number = re.fullmatch(r"0*(\d+)(?:[.,]0+)?", name)
    if number:
        return number[1]
    return name


class Index:
    """Finds the images that a line of a list means: by name, and by as many folders as it gives."""

    def __init__(self, pairs: Sequence[Pair], unlabelled: Sequence[Path]) -> None:
        self._pairs = pairs
        self._images = [pair.image for pair in pairs] + list(unlabelled)

    def __len__(self) -> int:
        return len(self._images)

    @cached_property
    def _by_end(self) -> dict[tuple[str, ...], list[Path]]:
        images = defaultdict(list)
        for image in self._images:
            parts = _parts(image.as_posix())
            for depth in range(1, min(len(parts), 4) + 1):
                images[parts[-depth:]].append(image)
        return images

    @cached_property
    def _by_other_name(self) -> dict[str, list[Path]]:
        """Some lists have lost their numbers' zeros, and some name the label files."""
        images = defaultdict(list)
        for image in self._images:
            stem = _parts(image.name)[-1]
            if stem.isdecimal():
                images[without_zeros(stem)].append(image)
        for pair in self._pairs:
            images[_parts(pair.labels.path.name)[-1]].append(pair.image)
        return images

    def find(self, line: str) -> list[Path]:
        for name in _names_in(line):
            parts = _parts(name)
            for depth in range(min(len(parts), 4), 0, -1):
                images = self._by_end.get(parts[-depth:])
                if images:
                    return images
        return []

    def find_all(self, lines: Sequence[str]) -> dict[str, list[Path]]:
        """Each line's images. A list of one line may hold many names."""
        if len(lines) == 1:
            for separator in (r"\s*[,;\t]\s*", r"\s+"):
                names = filter(None, re.split(separator, lines[0]))
                found = {name: self.find_loosely(name) for name in names}
                distinct = {images[0] for images in found.values() if images}
                if len(distinct) > 1:
                    return found
        return {line: self.find_loosely(line) for line in lines}

    def images_in(self, lines: Sequence[str]) -> frozenset[Path]:
        return frozenset(chain.from_iterable(self.find_all(lines).values()))

    def knows_most(self, lines: Sequence[str]) -> bool:
        """Whether most lines name an image. The first may be a header."""
        found = list(self.find_all(lines).values())
        if len(found) > 1 and not found[0]:
            del found[0]
        return 2 * sum(map(bool, found)) > len(found)

    def find_loosely(self, line: str) -> list[Path]:
        """As `find`, or else by a number that has lost its zeros, or by the label file's name."""
        images = self.find(line)
        if images:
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
    files = []
    for cell in cells:
        if PurePosixPath(cell.lower()).suffix in PICTURE_SUFFIXES:
            files.append(cell)
    # A table may have row numbers before the names, and they may be other images' names.
    names = [line, *files[:1], cells[0], *line.split()[:1]]
    if len(files) > 1:
        names.insert(0, files[0])
    return names


def _parts(name: str) -> tuple[str, ...]:
    path = PurePosixPath(unicodedata.normalize("NFC", name).casefold())
    last = path.name
    if path.suffix in PICTURE_SUFFIXES:
        last = path.stem
    return (*path.parts[:-1], last)
