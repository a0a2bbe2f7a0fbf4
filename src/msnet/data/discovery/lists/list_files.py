"""Reading the files that list one split each, such as `train.txt` and `val.txt`."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msnet.data.discovery.names import meaning, words
from msnet.data.discovery.tree import mentions, with_suffix
from msnet.data.text import read_text
from msnet.errors import DataError

_LIST_WORDS = frozenset(["list", "ids", "id", "idx", "split", "splits", "files", "file", "names", "name"])
_HEADING_WORDS = _LIST_WORDS | {"filename", "filenames", "path", "paths", "imageid", "case", "sample", "sep"}
_OUTPUT = re.compile(r"(?:log|loss|acc|history|metric|score|result|pred|prediction|epoch)s?\d*")
_MOST_GUESSES = 256  # past that, they are label files
_MOST_BYTES = 2**26


class SplitList(NamedTuple):
    path: Path
    split: str
    lines: list[str]
    fold: str = ""  # the column or key, where one file holds several ways to split


def read_list(path: Path) -> list[str]:
    """The lines of a list, or the names in a JSON array, with `/` between folders."""
    text = read_text(path).strip()
    if re.match(r"[,;].*\w.*\n\d+[,;]", text):  # pandas writes row numbers under an empty heading
        text = re.sub(r"^\d+[,;]", "", text, flags=re.MULTILINE)
    if text.startswith("[") and text.endswith("]"):  # as JSON or Python writes a list
        text = re.sub(r"[\"']?\s*,\s*[\"']?", "\n", text[1:-1])
    lines = []
    for line in text.splitlines():
        line = line.strip(" \t\"'\xa0\x1a,;").replace("\\", "/")
        if line and not line.startswith(("#", "```")):
            lines.append(line)
    return list(dict.fromkeys(lines))


def has_number_or_suffix(line: str) -> bool:
    return bool(re.search(r"\d|\.\w{3,4}$", line))


def is_heading(line: str) -> bool:
    """Whether a line that names no image may be a title or a header."""
    if has_number_or_suffix(line):
        return False
    return any(map(_is_heading_word, words(line)))


def _is_heading_word(word: str) -> bool:
    role, split, _ = meaning(word)
    return bool(word in _HEADING_WORDS or role or split)


def named_lists(files: Sequence[Path]) -> tuple[list[SplitList], list[SplitList]]:
    """The lists whose names say a split and no more, and those whose names say other things too."""
    sure: list[SplitList] = []
    guesses: list[SplitList] = []
    for path in with_suffix(files, ".txt", ".lst", ".list", ".csv", ".tsv", ".json", ""):
        _, split, rest = meaning(path.stem)
        other_task = path.parent.name.lower() in ("main", "layout", "action")  # in VOC's ImageSets
        if not split or other_task or any(map(_OUTPUT.fullmatch, rest)) or not is_small(path):
            continue
        if path.suffix.lower() == ".json" and not _is_array_of_names(path):
            continue
        if plain_split(path) and path.suffix:
            sure.append(SplitList(path, split, read_list(path)))
        elif len(guesses) < _MOST_GUESSES:
            with suppress(DataError):
                guesses.append(SplitList(path, split, read_list(path)))
    return sure, guesses


def plain_split(path: Path) -> str | None:
    """The split, for a name that says no more than `val_list` does."""
    role, split, rest = meaning(path.stem)
    if role == "mask" or not _LIST_WORDS.issuperset(rest):
        return None
    return split


def is_small(path: Path) -> bool:
    return path.is_file() and path.stat().st_size <= _MOST_BYTES


def _is_array_of_names(path: Path) -> bool:
    return mentions(path, "[") and not mentions(path, "{")
