"""Finding a folder's own class list by its name."""

import re
from itertools import product
from pathlib import Path

from msnet.classes import Key, fold
from msnet.data.classes.class_files import ClassList, ListedClass, read_class_file
from msnet.data.discovery.tree import PICTURE_SUFFIXES, Tree, with_suffix
from msnet.data.problems import Findings
from msnet.errors import DataError

_CLASS_STEMS = (
    "classes _classes class_dict class_names classnames class_list class_map labelmap label_map label_colors "
    "label_colours label_names id2label"
)
_CLASS_SUFFIXES = (".csv", ".tsv", ".txt", ".json", ".yaml", ".yml", ".names")
_CLASS_FILES = [stem + suffix for stem, suffix in product(_CLASS_STEMS.split(), _CLASS_SUFFIXES)]
# These names are used for other things too, so such a file counts only if it reads as a class list.
_MAYBE_CLASS_FILES = ["labels.txt", "labels.csv", "labels.json", "obj.names", "meta.json", "dataset.json"]
_MAYBE_CLASS_STEM = re.compile(r"class_?(dict|names|map)|label_?(map|colou?rs|names)")  # class_dict_seg.csv


def find_class_list(tree: Tree, findings: Findings, needed: bool) -> ClassList | None:
    """The shallowest. Copies of it, as in each split, must agree, and so must others beside it."""
    lists = []
    files = tree.named(*_CLASS_FILES)
    for file in files:
        is_copy = file.name.lower() == files[0].name.lower()
        if not is_copy and file.parent != files[0].parent:
            continue
        try:
            found = read_class_file(file)
        except DataError as error:
            if is_copy:
                report = findings.fail if needed else findings.warn
                report("unreadable class file", file, str(error))
            continue
        if _names_pictures(found):
            continue
        if is_copy:
            lists.append(found)
            findings.use(file)
        elif lists and needed:
            _require_same_names(lists[0], found, findings)
    if lists:
        unread = []
        for file in tree.named(*_CLASS_FILES, "labels.txt"):
            if file not in findings.used:
                unread.append(file)
        findings.leave(f"the classes come from {lists[0].source} (or --classes)", *unread)
        return _joined(lists, findings)
    return _under_another_name(tree, findings)


def _under_another_name(tree: Tree, findings: Findings) -> ClassList | None:
    similar = []
    for file in tree.files:
        if _MAYBE_CLASS_STEM.search(file.name.lower()):
            similar.append(file)
    others = {file.name.lower() for file in with_suffix(similar, *_CLASS_SUFFIXES)[:8]}
    for file in tree.named(*_MAYBE_CLASS_FILES, *others):
        try:
            found = read_class_file(file)
        except DataError:
            continue
        names = [entry.name for entry in found.entries]
        per_image = len(set(names)) < len(names)  # a diagnosis for each photo, say
        if not per_image and not _names_pictures(found):
            findings.use(file)
            return found
    return None


def _names_pictures(found: ClassList) -> bool:
    return any(Path(entry.name).suffix.lower() in PICTURE_SUFFIXES for entry in found.entries)


def _require_same_names(first: ClassList, second: ClassList, findings: Findings) -> None:
    """Two lists that give the same names to other values or colours are two readings."""
    for field in ("value", "colour"):
        in_first, in_second = _keys_by_name(first, field), _keys_by_name(second, field)
        for name in in_first.keys() & in_second.keys():
            one, other = in_first[name], in_second[name]
            if one is not None and other is not None and one != other:
                message = (
                    f"{name!r} is {one} in {first.source}, and {other} in {second.source}. "
                    "Give the right file to --classes."
                )
                findings.fail("two readings", Path(second.source), message)
                return


def _keys_by_name(found: ClassList, field: str) -> dict[str, Key]:
    return {fold(entry.name): getattr(entry, field) for entry in found.entries}


def _joined(lists: list[ClassList], findings: Findings) -> ClassList:
    if all(other.entries == lists[0].entries for other in lists):
        return lists[0]
    entries: dict[Key, ListedClass] = {}
    for other in lists:
        for entry in other.numbered().entries:
            key = entry.colour or entry.value
            first = entries.setdefault(key, entry)
            if first.name != entry.name:
                message = (
                    f"{other.source} calls {key} {entry.name!r}, but another class file "
                    f"({lists[0].source}) calls it {first.name!r}. Export all masks with one class list."
                )
                findings.fail("class files disagree", Path(other.source), message)
    return ClassList(lists[0].source, tuple(entries.values()))
