"""One binary mask for each class, which its folder or its file name gives: `masks/cat/x.png`, `x-cat-0.png`."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from msnet.classes import Key
from msnet.data.classes.encoding import WHITES
from msnet.data.discovery.image_lookup import Matches, plain_stem
from msnet.data.discovery.names import meaning, words
from msnet.data.discovery.tree import Tree, spread
from msnet.data.formats.array_masks import ARRAY_SUFFIXES, ArrayFile
from msnet.data.formats.mask_names import Colours, mean_colours, objects_differ, say_classes, say_sources
from msnet.data.labels import TRANSPARENT, LabelSource, MaskFile, Raw, Size, codes_in, keys_of, read_own_size
from msnet.data.problems import Findings, listing
from msnet.errors import DataError
from msnet.images import Window

JOIN_HINT = (
    "; or --mask-names classes, if each binary mask is a class, or --mask-names one-class to join them"
)
_ONE_CLASS = "foreground"
_SAMPLED = 16  # images whose masks are opened to decide
_MOST_OVERLAP = 0.2  # of the smaller masks. Two people's versions of the same labels overlap far more


def mask_source(path: Path) -> LabelSource:
    if path.suffix.lower() in ARRAY_SUFFIXES:
        return ArrayFile(path)
    return MaskFile(path)


@dataclass(frozen=True, slots=True)
class ClassMasks:
    """One image's binary masks, each with the name of its class. Later ones cover earlier ones."""

    masks: tuple[tuple[str, LabelSource], ...]

    @property
    def path(self) -> Path:
        return self.masks[0][1].path

    def read(self, size: Size, windows: Sequence[Window | None], line_width: int) -> Iterator[Raw]:
        legend: list[Key] = [None, *dict.fromkeys(name for name, _ in self.masks)]
        readers = [source.read(size, windows, line_width) for _, source in self.masks]
        for window in windows:
            codes = np.zeros(window[2:] if window else size, np.uint16)
            for (name, source), reader in zip(self.masks, readers, strict=True):
                raw = next(reader)
                marked = _marked(raw)
                if marked is None:
                    raise DataError(
                        f"{source.path} is the mask of {name}, but holds more than two values. "
                        "Save it in black and white."
                    )
                codes[marked] = legend.index(name)
            yield Raw(codes, "drawn", legend, info=raw.info)


class _Contents(NamedTuple):
    """What a sample of binary masks shows."""

    overlap: float  # the share of the smaller masks that an image's largest one covers too
    cover: dict[str, float]  # each name's mean share of its image
    values: set[int]  # that mark the object
    colours: dict[str, list[Colours]]  # of the photos, under each name's masks and around them


def join_masks(tree: Tree, labels_of: Matches, findings: Findings) -> dict[Path, ClassMasks]:
    """Each image's masks as classes. Nothing, where they are ordinary masks, or versions of the same labels."""
    choice = tree.options.mask_names
    several = any(len(labels) > 1 for labels in labels_of.values())
    if choice == "one-class" and not several:
        return {}
    names = _names(tree, labels_of, own_only=True)
    if choice == "one-class":
        names = dict.fromkeys(chain.from_iterable(labels_of.values()), _ONE_CLASS)
    elif not all(names.values()) and (choice or _are_known(tree, _names(tree, labels_of, own_only=False))):
        names = _names(tree, labels_of, own_only=False)
    if not all(names.values()):
        if choice:
            nameless = min(names, key=names.__getitem__)
            message = f"--mask-names classes: {nameless} has no class in its name or its folder's. Add one."
            findings.fail("mask without a class", nameless, message)
        return {}
    if not (choice or _may_be_classes(tree, names, several)):
        return {}
    is_said = bool(choice) or several or say_classes(names)
    contents = _look_into(labels_of, names, with_photos=not is_said)
    if contents is None:
        return {}
    if not choice and not _look_like_classes(contents, several):
        return {}
    if not is_said and not _settle_names(names, contents, _are_known(tree, names), findings):
        return {}
    known = {tuple(words(name)): name for name in tree.class_names}
    joined = {}
    for image, labels in labels_of.items():
        masks = []
        for label in sorted(labels, key=lambda label: -contents.cover.get(names[label], 0)):
            masks.append((known.get(tuple(words(names[label])), names[label]), mask_source(label)))
        joined[image] = ClassMasks(tuple(masks))
        findings.use(*labels)
    if choice != "one-class":
        findings.decide(
            f"Each binary mask is the class that its folder or its name says: {listing(sorted(set(names.values())))} "
            "(or --mask-names one-class, if these are not classes)."
        )
    return joined


def _may_be_classes(tree: Tree, names: Mapping[Path, str], several: bool) -> bool:
    """Judging by the names alone."""
    distinct = sorted(set(names.values()))
    if _are_known(tree, names):
        return True
    are_hashes_or_dates = len(distinct) > max(2, len(names) // 2) and not all(map(_is_wordy, distinct))
    if are_hashes_or_dates or len(distinct) > 255:
        return False
    return several or (len(distinct) > 1 and not tree.class_names)


def _is_wordy(name: str) -> bool:
    return not any(map(str.isdecimal, name))


def _settle_names(
    names: Mapping[Path, str], contents: _Contents, are_known: bool, findings: Findings
) -> bool:
    """Whether the names are classes. Stops the check unless the names and the photos tell the same."""
    may_be_inverted = min(contents.cover.values()) >= 0.75  # in mostly white masks the object may be black
    if are_known and not may_be_inverted:
        return True
    differ = objects_differ(contents.colours)
    if differ != say_sources(names, differ):
        return differ
    first = next(iter(names))
    other = next(label for label, name in names.items() if name != names[first])
    message = (
        f"The binary masks go by {listing(sorted(set(names.values())))}, as {first} and {other} do. If each name "
        "is a class, give --mask-names classes. If all mark the same kind of object, give --mask-names one-class."
    )
    findings.fail("two readings", first, message)
    return False


def _are_known(tree: Tree, names: Mapping[Path, str]) -> bool:
    """Whether the class list or the model has these classes. One object class needs no names."""
    known = {tuple(words(name)) for name in tree.class_names}
    found = {tuple(words(name)) for name in set(names.values())}
    return len(found | known) > 2 and found <= known


def _look_like_classes(contents: _Contents, several: bool) -> bool:
    if several:
        return contents.overlap <= _MOST_OVERLAP
    # Masks with a value for each class need no names.
    return len(contents.values) < 2 or contents.values <= WHITES


def _names(tree: Tree, labels_of: Matches, own_only: bool) -> dict[Path, str]:
    """What each mask's folder and name say beyond its image's name, and with `own_only` its image's folder.

    In `lab/images` with `lab/masks`, "lab" is as much the photo's word as the mask's. Where a mask says
    nothing more, the result is that mask alone, with an empty name.
    """
    parts: dict[Path, list[str]] = {}
    for image, labels in labels_of.items():
        for label in labels:
            parts[label] = _extra_words(tree, label, image, own_only)
            if not parts[label]:  # as in any ordinary data set
                return {label: ""}
    start = os.path.commonprefix(list(parts.values()))  # noqa: RUF071 (of lists)
    shared = start.index("class") if "class" in start else len(start)
    names = {}
    for label, own in parts.items():
        names[label] = " ".join(own[shared:] or own)
    return names


def _extra_words(tree: Tree, label: Path, image: Path, own_only: bool) -> list[str]:
    in_name = words(plain_stem(label))
    in_folder = list(tree.place(label.parent).rest)
    if label.parent == image.parent and own_only:
        in_folder = []
    elif own_only:
        taken = {*tree.place(image.parent).rest, *words(plain_stem(image))}
        in_folder = [word for word in in_folder if word not in taken]
    for word in words(plain_stem(image)):
        if word in in_name:
            in_name.remove(word)
    is_numbered_class = len(in_name) > 1 and in_name[-2] in ("class", "cls")
    split = tree.place(label.parent).split
    in_name = [word for word in in_name if not _says_role_or_split(word, split)]
    while in_name and in_name[-1].isdecimal() and not is_numbered_class:  # counts the objects of one class
        in_name.pop()
    return list(dict.fromkeys(in_folder + in_name))


def _says_role_or_split(word: str, split: str | None) -> bool:
    said = meaning(word)
    return bool(said.role or (split and said.split == split))


def _look_into(labels_of: Matches, names: Mapping[Path, str], with_photos: bool) -> _Contents | None:
    """None unless the masks are binary."""
    covers: dict[str, list[float]] = {}
    colours: dict[str, list[Colours]] = {}
    values: set[int] = set()
    overlapping = smaller = 0
    for image in _sample(labels_of, names):
        labels = labels_of[image]
        masks = []
        for label in labels:
            try:
                raw = read_own_size(mask_source(label))
            except DataError:  # the scan reports it
                continue
            marked = _marked(raw)
            if marked is None:
                return None
            if marked.any() and not raw.lossy:
                values.add(int(raw.codes[marked].max()))
            covers.setdefault(names[label], []).append(float(marked.mean()))
            masks.append(marked)
            if not with_photos:
                continue
            means = mean_colours(image, marked)
            if means is not None:
                colours.setdefault(names[label], []).append(means)
        masks.sort(key=np.count_nonzero)
        for mask in masks[:-1]:
            smaller += int(np.count_nonzero(mask))
            others = [other for other in masks if other is not mask and other.shape == mask.shape]
            overlapping += int(np.count_nonzero(mask & np.any(others, axis=0)))
    if not covers:
        return None
    cover = {name: float(np.mean(shares)) for name, shares in covers.items()}
    return _Contents(overlapping / max(smaller, 1), cover, values, colours)


def _sample(labels_of: Matches, names: Mapping[Path, str]) -> list[Path]:
    """Some images with each name, and some with several masks."""
    images_with: dict[str, list[Path]] = {}
    with_several = []
    for image, labels in labels_of.items():
        if len(labels) > 1:
            with_several.append(image)
        for label in labels:
            images_with.setdefault(names[label], []).append(image)
    chosen = list(spread(with_several, _SAMPLED))
    for images in images_with.values():
        chosen += spread(images, max(2, _SAMPLED // len(images_with)))
    return list(dict.fromkeys(chosen))


def _marked(raw: Raw) -> NDArray[np.bool_] | None:
    """(H, W): where a binary mask is not black. None for any other mask."""
    flat = raw.codes.ravel()
    codes = codes_in(flat)
    if raw.kind == "value" and (raw.lossy or len(codes) > 8):  # with soft or JPEG edges
        between = np.mean((flat > 32) & (flat < 224))
        reaches_white = codes[-1] >= 224 or (raw.lossy and codes[-1] <= 32)
        if between < 0.1 and reaches_white and codes[-1] < 256:
            return raw.codes > 127
        return None
    keys = keys_of(codes, raw.kind, raw.legend, by_colour=True)
    lit = []
    for code, key in zip(codes, keys, strict=True):
        if key not in (0, None, (0, 0, 0)):
            lit.append(code)
    if raw.kind == "colour" and len(codes) == 2 and TRANSPARENT in codes:  # black strokes on a clear layer
        lit = [codes[1]]
    if len(lit) > 1:
        return None
    return np.isin(raw.codes, lit)
