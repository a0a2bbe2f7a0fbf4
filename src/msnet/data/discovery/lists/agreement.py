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
    taken = layout.findings.used | {pair.labels.path for pair in layout.pairs}
    files = [file for file in tree.files if file not in taken]
    sure, guesses = named_lists(files)
    listed = {found.path for found in sure}
    sure += table_lists([file for file in files if file not in listed], index, layout.findings)
    listed = {found.path for found in sure}
    guesses = [guess for guess in guesses if guess.path not in listed and _names_some(guess, index)]
    _refuse_spreadsheets(files, sure, layout)
    if tree.options.split_lists:
        lists = _chosen(tree, sure + guesses, tree.options.split_lists)
    else:
        lists = sure + _needed_guesses(layout, sure, guesses)
    others = dict.fromkeys(found.path for found in sure + guesses if found not in lists)
    layout.findings.leave("other lists give the splits (see --split-lists)", *others)
    if not _contradict(layout, lists, index):
        return lists
    layout.findings.use(*(found.path for found in lists))
    choices = [f"--split-lists {shlex.quote(choice)}" for choice in _choices(tree, lists)]
    message = (
        f"{listing(dict.fromkeys(_name(tree, found) for found in lists), 6)} split the images in several ways, "
        f"as folds or versions do. Choose one: {listing(choices, 5)}. With --split-lists none, no list is read."
    )
    layout.findings.fail("two readings", lists[0].path, message)
    return []


def _names_some(guess: SplitList, index: Index) -> bool:
    """A table of scores has a line for every image."""
    if not index.knows_most(guess.lines):
        return False
    return guess.split == "train" or len(index.images_in(guess.lines)) < len(index)


def _refuse_spreadsheets(files: Sequence[Path], lists: Sequence[SplitList], layout: Layout) -> None:
    known = {found.split for found in lists} | {pair.split for pair in layout.pairs}
    for path in with_suffix(files, ".xlsx", ".xls", ".ods"):
        split = plain_split(path)
        if split in ("val", "test") and split not in known:
            message = f"{path} may list the {split} images. Save it as CSV, or give --split-lists none."
            layout.findings.fail("unreadable split list", path, message)


def _needed_guesses(
    layout: Layout, sure: Sequence[SplitList], guesses: Sequence[SplitList]
) -> list[SplitList]:
    """`val_v2.txt` gives way to `train.txt` with `val.txt`, or to such folders. Otherwise it counts."""
    by_lists = {found.split for found in sure}
    settled = by_lists | {pair.split for pair in layout.pairs}
    splits = [guess.split for guess in guesses]
    needed = []
    for guess in guesses:
        is_alone = guess.split not in by_lists and splits.count(guess.split) == 1
        if is_alone or not {"train", guess.split} <= settled:
            needed.append(guess)
    return needed


def _contradict(layout: Layout, lists: Sequence[SplitList], index: Index) -> bool:
    """Whether some split has several lists, and joining them would hold out what is meant for training."""
    if len(lists) == len({found.split for found in lists}):
        return False
    versions = defaultdict(set)
    for found in lists:
        versions[found.split].add(index.images_in(found.lines))
    if all(len(different) == 1 for different in versions.values()):
        return False
    train = frozenset[Path]().union(*versions["train"])
    held_out = frozenset[Path]().union(*versions["val"], *versions["test"])
    trainable = {pair.image for pair in layout.pairs if pair.split in ("train", None)}
    return bool(train & held_out) or (bool(trainable) and trainable <= held_out)


def _name(tree: Tree, found: SplitList) -> str:
    name = found.path.relative_to(tree.root).as_posix()
    return f"{name}:{found.fold}" if found.fold else name


def _chosen(tree: Tree, lists: Sequence[SplitList], choice: str) -> list[SplitList]:
    """The lists that --split-lists names, and the files that give only other splits, as `test.txt` may."""
    pattern = choice.replace("\\", "/").strip("/").casefold()
    chosen = []
    for found in lists:
        name = f"/{_name(tree, found).casefold()}/"
        if fnmatchcase(name, f"*/{pattern}/*"):
            chosen.append(found)
    if not chosen:
        names = listing(dict.fromkeys(_name(tree, found) for found in lists)) or "none"
        raise DataError(
            f"--split-lists {choice} matches no list of splits. Those in {tree.root} are: {names}."
        )
    splits = {found.split for found in chosen}
    rivals = {found.path for found in lists if found.split in splits}
    return chosen + [found for found in lists if found.path not in rivals and found.split != "train"]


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
        if any(found.split != "test" for found in group) or len(files) <= 2:
            choices.append(_pattern([_name(tree, found) for found in group]))
    return choices or [glob.escape(_name(tree, found)) for found in lists]


def _pattern(names: Sequence[str]) -> str:
    """What the names start and end with, and a star for the rest."""
    if len(set(names)) == 1:
        return glob.escape(names[0])
    start = commonprefix(names)  # noqa: RUF071
    end = commonprefix([name[len(start) :][::-1] for name in names])[::-1]  # noqa: RUF071
    return f"{glob.escape(start)}*{glob.escape(end)}"
