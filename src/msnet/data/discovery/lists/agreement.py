"""Which of a folder's lists give the splits. Lists that agree are joined; folds and versions need a choice."""

import glob
import shlex
from collections import defaultdict
from collections.abc import Sequence
from fnmatch import fnmatchcase
from os.path import commonprefix
from pathlib import Path

from msnet.data.discovery.lists.index import Index
from msnet.data.discovery.lists.list_files import SplitList, named_lists, plain_split
from msnet.data.discovery.lists.split_tables import table_lists
from msnet.data.discovery.names import meaning
from msnet.data.discovery.tree import Layout, Tree, with_suffix
from msnet.data.problems import listing
from msnet.errors import DataError


def choose_lists(tree: Tree, layout: Layout, index: Index) -> list[SplitList]:
    taken = layout.findings.used.union(layout.label_files)
    files = [file for file in tree.files if file not in taken]
    sure, guesses = _find_lists(files, layout, index)
    _refuse_spreadsheets(files, sure, layout)
    if tree.options.split_lists:
        lists = _chosen(tree, sure + guesses, tree.options.split_lists)
    else:
        lists = sure + _needed_guesses(layout, sure, guesses)
    others = [found for found in sure + guesses if found not in lists]
    layout.findings.leave("other lists give the splits (see --split-lists)", *_paths(others))
    if not _contradict(layout, lists, index):
        return lists
    layout.findings.use(*_paths(lists))
    choices = []
    for choice in _choices(tree, lists):
        choices.append(f"--split-lists {shlex.quote(choice)}")
    message = (
        f"{listing(_names(tree, lists), 6)} split the images in several ways, "
        f"as folds or versions do. Choose one: {listing(choices, 5)}. With --split-lists none, no list is read."
    )
    layout.findings.fail("two readings", lists[0].path, message)
    return []


def _find_lists(
    files: Sequence[Path], layout: Layout, index: Index
) -> tuple[list[SplitList], list[SplitList]]:
    """The lists that surely give splits, and those that may."""
    sure, named_so = named_lists(files)
    taken = set(_paths(sure))
    rest = [file for file in files if file not in taken]
    sure += table_lists(rest, index, layout.findings)
    taken = set(_paths(sure))
    guesses = []
    for guess in named_so:
        if guess.path not in taken and _names_some(guess, index):
            guesses.append(guess)
    return sure, guesses


def _paths(lists: Sequence[SplitList]) -> list[Path]:
    return list(dict.fromkeys(found.path for found in lists))


def _splits(lists: Sequence[SplitList]) -> set[str]:
    return {found.split for found in lists}


def _names_some(guess: SplitList, index: Index) -> bool:
    """A table of scores has a line for every image."""
    if not index.knows_most(guess.lines):
        return False
    return guess.split == "train" or len(index.images_in(guess.lines)) < len(index)


def _refuse_spreadsheets(files: Sequence[Path], lists: Sequence[SplitList], layout: Layout) -> None:
    known = _splits(lists) | layout.splits
    for path in with_suffix(files, ".xlsx", ".xls", ".ods"):
        split = plain_split(path)
        if split in ("val", "test") and split not in known:
            message = f"{path} may list the {split} images. Save it as CSV, or give --split-lists none."
            layout.findings.fail("unreadable split list", path, message)


def _needed_guesses(
    layout: Layout, sure: Sequence[SplitList], guesses: Sequence[SplitList]
) -> list[SplitList]:
    """`val_v2.txt` gives way to `train.txt` with `val.txt`, or to such folders. Otherwise it counts."""
    by_lists = _splits(sure)
    settled = by_lists | layout.splits
    splits = [guess.split for guess in guesses]
    needed = []
    for guess in guesses:
        is_alone = guess.split not in by_lists and splits.count(guess.split) == 1
        if is_alone or not {"train", guess.split} <= settled:
            needed.append(guess)
    return needed


def _contradict(layout: Layout, lists: Sequence[SplitList], index: Index) -> bool:
    """Whether some split has several lists, and joining them would hold out what is meant for training."""
    if len(lists) == len(_splits(lists)):
        return False
    versions = defaultdict(set)
    for found in lists:
        versions[found.split].add(index.images_in(found.lines))
    if all(len(different) == 1 for different in versions.values()):
        return False
    train = frozenset[Path]().union(*versions["train"])
    held_out = frozenset[Path]().union(*versions["val"], *versions["test"])
    trainable = set()
    for pair in layout.pairs:
        if pair.split in ("train", None):
            trainable.add(pair.image)
    return bool(train & held_out) or (bool(trainable) and trainable <= held_out)


def _name(tree: Tree, found: SplitList) -> str:
    name = found.path.relative_to(tree.root).as_posix()
    if found.fold:
        return f"{name}:{found.fold}"
    return name


def _names(tree: Tree, lists: Sequence[SplitList]) -> list[str]:
    return list(dict.fromkeys(_name(tree, found) for found in lists))


def _chosen(tree: Tree, lists: Sequence[SplitList], choice: str) -> list[SplitList]:
    """The lists that --split-lists names, and the files that give only other splits, as `test.txt` may."""
    pattern = choice.replace("\\", "/").strip("/").casefold()
    chosen = []
    for found in lists:
        name = f"/{_name(tree, found).casefold()}/"
        if fnmatchcase(name, f"*/{pattern}/*"):
            chosen.append(found)
    if not chosen:
        names = listing(_names(tree, lists)) or "none"
        raise DataError(
            f"--split-lists {choice} matches no list of splits. Those in {tree.root} are: {names}."
        )
    splits = _splits(chosen)
    rivals = {found.path for found in lists if found.split in splits}
    for found in lists:
        if found.path not in rivals and found.split != "train":
            chosen.append(found)
    return chosen


def _choices(tree: Tree, lists: Sequence[SplitList]) -> list[str]:
    """For each fold or version, what --split-lists takes: its file, or a pattern for its files."""
    files: dict[tuple[str, tuple[str, ...]], list[SplitList]] = defaultdict(list)
    for found in lists:
        if found.fold or not meaning(found.path.stem).split:
            files[_name(tree, found), ()].append(found)
        else:
            files[str(found.path.parent), meaning(found.path.stem).rest].append(found)
    choices = []
    for group in files.values():
        if _splits(group) != {"test"} or len(files) <= 2:
            choices.append(_pattern(_names(tree, group)))
    return choices or [glob.escape(_name(tree, found)) for found in lists]


def _pattern(names: Sequence[str]) -> str:
    """What the names start and end with, and a star for the rest."""
    if len(names) == 1:
        return glob.escape(names[0])
    start = commonprefix(names)  # noqa: RUF071
    backwards = [name.removeprefix(start)[::-1] for name in names]
    end = commonprefix(backwards)[::-1]  # noqa: RUF071
    return f"{glob.escape(start)}*{glob.escape(end)}"
