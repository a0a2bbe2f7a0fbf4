"""Reading the files that hold all splits: a table with a split column, or JSON or YAML such as `splits.json`."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import dropwhile
from pathlib import Path, PurePosixPath
from typing import Any

from msnet.data.discovery.lists.index import Index
from msnet.data.discovery.lists.list_files import SplitList, is_heading, is_small
from msnet.data.discovery.names import meaning, split_named, words
from msnet.data.discovery.tree import PICTURE_SUFFIXES, by_folder, spread, with_suffix
from msnet.data.problems import Findings, listing
from msnet.data.text import read_structured, read_text
from msnet.errors import DataError

_STRUCTURED = (".json", ".yaml", ".yml")
_SPLIT_COLUMN = re.compile(r"(?:data ?)?(?:split|set|subset|partition)|phase|usage")
_SHORT_FORMS = {"tr": "train", "va": "val", "vl": "val", "te": "test", "ts": "test"}
_FLAGS = {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False}
_CROWDED = 32  # more files of one type in a folder are label files, unless their names say otherwise
_MOST_UNNAMED_BYTES = 2**22  # larger JSON files are annotations, and slow to parse
_MOST_TITLE_LINES = 20
_SAMPLED = 200  # rows that show what a column holds


def table_lists(files: Sequence[Path], index: Index, findings: Findings) -> list[SplitList]:
    """The lists in all such files. One that names no image counts only if its name says that it splits."""
    lists = []
    for path in _candidates(files):
        is_named = _says_split(path)
        try:
            if path.suffix.lower() in _STRUCTURED:
                found = _structured_lists(path, read_structured(path))
            else:
                found = _column_lists(path, index, findings)
        except (DataError, csv.Error):
            if is_named and path.suffix.lower() == ".json":
                raise
            continue
        if (is_named and path.suffix.lower() != ".txt") or _hold_images_out(found, index):
            lists += found
    return lists


def _says_split(path: Path) -> bool:
    return not {"split", "splits"}.isdisjoint(words(path.stem))


def _candidates(files: Sequence[Path]) -> list[Path]:
    """The files that are called so, and of the others the shallowest that are no crowd of label files."""
    files = with_suffix(files, ".csv", ".tsv", ".txt", *_STRUCTURED)
    named = []
    for file in files:
        if _says_split(file) and is_small(file):
            named.append(file)
    others = []
    for group in by_folder(files).values():
        types = Counter(file.suffix for file in group)
        for file in group:
            if types[file.suffix] <= _CROWDED and not _says_split(file):
                others.append(file)
    others = with_suffix(others, ".csv", ".tsv", *_STRUCTURED)
    others.sort(key=lambda file: len(file.parts))
    for file in filter(is_small, others[: 2 * _CROWDED]):
        if file.suffix.lower() not in _STRUCTURED or file.stat().st_size <= _MOST_UNNAMED_BYTES:
            named.append(file)
    return named


def _hold_images_out(lists: Sequence[SplitList], index: Index) -> bool:
    """Whether these are splits of the images. Numbers in a settings file or a log may be names by chance."""
    if all(found.split == "train" for found in lists):
        return False
    lines = []
    for found in lists:
        lines += found.lines
    for line in lines[:3]:
        if PurePosixPath(line.lower()).suffix in PICTURE_SUFFIXES:
            return True
    if not index.knows_most(spread(lines, _SAMPLED)):
        return False
    are_numbers = not any(map(str.isalpha, "".join(lines)))
    return not are_numbers or 2 * len(index.images_in(lines)) >= len(index)


def _split_in(cell: Any) -> str | None:
    """The split that a cell says, with nothing else."""
    role, split, rest = meaning(str(cell))
    if role or any(len(word) > 4 for word in rest):
        return None
    return split


def _structured_lists(path: Path, data: Any, fold: str = "") -> list[SplitList]:
    """From each split's names, from each name's split, or from several folds of the first kind."""
    if isinstance(data, list):
        data = dict(enumerate(data[:_CROWDED]))
    if not isinstance(data, dict):
        return []
    lines = defaultdict(list)
    folds = []
    sample = spread(list(data.values()), 3)
    is_by_name = all(isinstance(item, str) and _split_in(item) for item in sample)
    for key, item in data.items():
        if is_by_name:
            split = _split_in(item)
            if split:
                lines[split].append(_name_in(key))
                continue
        if isinstance(item, list) and item:
            split = meaning(str(key)).split
            if split:
                lines[split] += map(_name_in, item)
        elif isinstance(item, dict) and not fold and len(data) <= _CROWDED:
            folds += _structured_lists(path, item, str(key))
    return _as_lists(path, lines, fold) or folds


def _as_lists(path: Path, lines: Mapping[str, list[str]], fold: str) -> list[SplitList]:
    return [SplitList(path, split, names, fold) for split, names in lines.items()]


def _name_in(item: Any) -> str:
    """A name, or the image of a record or of a pair of names."""
    if isinstance(item, dict):
        cells = []
        for key, cell in item.items():
            if meaning(key).role != "mask" and is_heading(key):
                cells.append(cell)
        item = cells
    if isinstance(item, list) and item:
        item = item[0]
    return str(item).replace("\\", "/")


def _column_lists(path: Path, index: Index, findings: Findings) -> list[SplitList]:
    header, rows = _read_table(path)
    if header and all(map(_split_in, header)):  # a column of names for each split
        return _wide_lists(path, header, rows)
    columns = {}
    for at, heading in enumerate(header):
        splits = _splits_in_column(heading, _column(rows, at))
        if any(splits):
            columns[at] = splits
    others = [at for at in range(len(header)) if at not in columns]
    if not columns and "split" in header:
        _refuse_codes(path, header.index("split"), rows, index, findings)
    if not columns or not others:
        return []
    name_at = max(others, key=lambda at: _rank_as_names(header[at], _column(rows, at), index))
    names = _column(rows, name_at)
    # A training log has a row for each epoch and phase.
    if 3 * len(set(names)) <= 2 * len(names) and all(map(str.isdecimal, names)) and not _says_split(path):
        return []
    lists = []
    for at, splits in columns.items():
        fold = ""
        if len(columns) > 1:
            fold = "_".join(words(header[at])) or str(at + 1)
        lines = defaultdict(list)
        for name, split in zip(names, splits, strict=True):
            if split:
                lines[split].append(name)
        lists += _as_lists(path, lines, fold)
    return lists


def _column(rows: Sequence[Sequence[str]], at: int) -> list[str]:
    return [row[at] for row in rows]


def _wide_lists(path: Path, header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[SplitList]:
    lists = []
    for at, heading in enumerate(header):
        names = list(filter(None, _column(rows, at)))
        lists.append(SplitList(path, split_named(heading), names))
    return lists


def _refuse_codes(
    path: Path, column: int, rows: Sequence[Sequence[str]], index: Index, findings: Findings
) -> None:
    """A split column of 0, 1 and 2 holds images out, and does not say which."""
    codes = sorted(set(_column(rows, column)) - {""})
    name_at = 1 if column == 0 else 0
    names = _column(spread(rows, _SAMPLED), name_at)
    if len(codes) > 1 and index.knows_most(names):
        message = (
            f"The split column of {path} holds {listing(codes, 5)}. Write train, val and test there, "
            "or give --split-lists none."
        )
        findings.fail("unreadable split list", path, message)


def _read_table(path: Path) -> tuple[list[str], list[list[str]]]:
    """The header, which is blank if there is none, and the rows below it. A title may lie above."""
    text = read_text(path).replace("\\", "/")
    lines = []
    for line in text.splitlines():
        if line.strip(" ,;\t|"):
            lines.append(line.strip(" "))
    middle = "".join(spread(lines, _MOST_TITLE_LINES))
    delimiter = max(",;\t|", key=middle.count)
    if delimiter not in middle:
        delimiter = " "
    rows = []
    for row in csv.reader(lines, delimiter=delimiter, skipinitialspace=True):
        rows.append([cell.strip() for cell in row])
    width = max(map(len, spread(rows, _SAMPLED)), default=0)
    if width < 2:
        return [], []
    rows = [row + [""] * (width - len(row)) for row in rows]
    for at, row in enumerate(rows[:_MOST_TITLE_LINES]):
        headings = _as_headings(row)
        if sum(map(bool, headings)) > 1 and any(map(_heads_splits, headings)):
            return headings[:width], rows[at + 1 :]
    rows = list(dropwhile(lambda row: not any(row[1:]), rows)) or rows
    others = [cell for cell in rows[0] if not _split_in(cell)]
    if 0 < len(others) < len(rows[0]) and not any(map(is_heading, others)):
        return [""] * width, rows
    return _as_headings(rows[0][:width]), rows[1:]


def _as_headings(row: Sequence[str]) -> list[str]:
    return [" ".join(words(cell)) for cell in row]


def _heads_splits(heading: str) -> bool:
    return bool(_SPLIT_COLUMN.fullmatch(heading) or (heading.startswith("is ") and meaning(heading).split))


def _splits_in_column(heading: str, cells: Sequence[str]) -> list[str | None]:
    """Each row's split, from words such as "test", or from yes and no under a heading such as is_valid."""
    if _SPLIT_COLUMN.fullmatch(heading):
        return list(map(_split_or_short_form, cells))
    sample = [cell.casefold() for cell in spread(cells, _SAMPLED) if cell]
    flagged = _split_in(heading)
    if flagged and set(sample) <= set(_FLAGS):
        return _splits_by_flag(flagged, cells)
    says_only_splits = all(_split_in(cell) and not meaning(cell).rest for cell in sample)
    if says_only_splits and len(sample) > 1:
        return list(map(_split_in, cells))
    return []


def _split_or_short_form(cell: str) -> str | None:
    return meaning(cell).split or _SHORT_FORMS.get(cell.casefold())


def _splits_by_flag(flagged: str, cells: Sequence[str]) -> list[str | None]:
    """Yes means `flagged`. No says nothing, except that what is not train is val."""
    splits: list[str | None] = []
    for cell in cells:
        if _FLAGS.get(cell.casefold()):
            splits.append(flagged)
        elif flagged == "train":
            splits.append("val")
        else:
            splits.append(None)
    return splits


def _rank_as_names(heading: str, cells: Sequence[str], index: Index) -> tuple[bool, ...]:
    """Row numbers and class ids may be images' names by chance, so the heading counts too."""
    sample = spread(cells, _SAMPLED)
    is_headed = is_heading(heading) and heading not in ("id", "idx")
    are_distinct = 2 * len(set(sample)) > len(sample)
    return (
        is_headed and index.knows_most(sample),
        is_headed,
        bool(heading),
        are_distinct,
        index.knows_most(sample),
    )
