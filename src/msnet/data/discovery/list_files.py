"""Reading the files that list splits: `train.txt` and `val.txt`, a table with a split column, `splits.json`."""

import csv
import re
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from msnet.data.classes.class_files import read_structured, read_text
from msnet.data.discovery.names import meaning, words
from msnet.data.discovery.tree import mentions, with_suffix
from msnet.errors import DataError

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
    """The lines of a list, or the names in a JSON array, with `/` between folders."""
    text = read_text(path).strip()
    if text.startswith("[") and text.endswith("]"):  # as JSON or Python writes a list
        text = re.sub(r"[\"']?\s*,\s*[\"']?", "\n", text[1:-1])
    lines = (line.strip(" \t\"'\xa0\x1a,;").replace("\\", "/") for line in text.splitlines())
    return list(dict.fromkeys(line for line in lines if line and not line.startswith(("#", "```"))))


def has_number_or_suffix(line: str) -> bool:
    return bool(re.search(r"\d|\.\w{3,4}$", line))


def is_heading(line: str) -> bool:
    """Whether a line that names no image may be a title or a header."""
    if has_number_or_suffix(line):
        return False
    return any(word in _HEADING_WORDS or meaning(word).role or meaning(word).split for word in words(line))


def find_lists(files: Sequence[Path]) -> tuple[list[SplitList], list[SplitList]]:
    """The lists that surely give splits, and those that may."""
    files = with_suffix(files, ".txt", ".lst", ".csv", ".tsv", ".json")
    sure, guesses = _named_lists(files)
    return sure or _split_table(files), guesses


def _named_lists(files: Sequence[Path]) -> tuple[list[SplitList], list[SplitList]]:
    """The lists whose names say a split and no more, and those whose names say other things too."""
    sure: list[SplitList] = []
    guesses: list[SplitList] = []
    for path in files:
        role, split, rest = meaning(path.stem)
        other_task = path.parent.name.lower() in ("main", "layout", "action")  # in VOC's ImageSets
        if not split or other_task or path.stat().st_size > _MOST_BYTES:
            continue
        if path.suffix.lower() == ".json" and not _is_array_of_names(path):
            continue
        if _LIST_WORDS.issuperset(rest) and role != "mask":
            sure.append(SplitList(path, split, read_list(path)))
        elif len(guesses) < _MOST_TABLES:
            with suppress(DataError):
                guesses.append(SplitList(path, split, read_list(path)))
    return sure, guesses


def _is_array_of_names(path: Path) -> bool:
    return mentions(path, "[") and not mentions(path, "{")


def _split_table(files: Sequence[Path]) -> list[SplitList]:
    """The lists in the one file that holds all splits: a table with a split column, or `splits.json`."""
    tables = with_suffix(files, ".csv", ".tsv")[:_MOST_TABLES]
    named = [file for file in with_suffix(files, ".json") if {"split", "splits"} & set(words(file.stem))]
    tables += named[:_MOST_TABLES]
    found = []
    for path in tables:
        if not 0 < path.stat().st_size <= _MOST_BYTES:
            continue
        lines = {}
        if path.suffix.lower() == ".json":
            lines = _json_splits(path)
        else:
            with suppress(DataError, csv.Error):  # any table is tried
                lines = _column_splits(path)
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
