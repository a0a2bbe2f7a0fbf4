"""Telling masks from photos where both lie in one folder."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from msnet.data.classes.soft_edges import BLUR
from msnet.data.discovery.image_lookup import bare_stem, plain_stem
from msnet.data.discovery.names import meaning, stem_meaning, words
from msnet.data.discovery.tree import PICTURE_SUFFIXES, Tree, by_folder, with_suffix
from msnet.data.formats.class_masks import mask_source
from msnet.data.labels import read_own_size, runs
from msnet.errors import DataError

# Of two files with one name, the later type here is the mask.
_MASK_ORDER = (".jpg", ".jpeg", ".jpe", ".jfif", ".webp", ".tif", ".tiff", ".bmp", ".png", ".gif")
LOSSLESS_SUFFIXES = _MASK_ORDER[5:]


def masks_beside_photos(tree: Tree) -> list[Path]:
    """Told by a word in the name, or else by their type, or else by a common ending."""
    by_word, by_type, by_ending = [], [], []
    for files in by_folder(tree.labels(*PICTURE_SUFFIXES)).values():
        by_stem: dict[str, list[Path]] = defaultdict(list)
        for file in files:
            by_stem[plain_stem(file)].append(file)
        worded = _with_mask_word(files, by_stem)
        if worded:
            by_word += worded
        elif len(by_stem) < len(files):
            by_type += _of_later_type(files, by_stem)
        else:
            by_ending += _with_common_ending(files)
    photos = set(tree.chosen_images or ())
    masks = by_word + by_type or by_ending
    return [file for file in masks if file not in photos]


def looks_like_mask(file: Path) -> bool:
    try:
        raw = read_own_size(mask_source(file))
    except DataError:
        return False
    flat = raw.codes.ravel()
    if raw.lossy:
        return raw.kind == "value" and bool(np.mean((flat > BLUR) & (flat < 255 - BLUR)) < 0.02)
    starts, _ = runs(flat)
    return len(starts) < flat.size / 4 and len(np.unique(flat[starts])) <= 64


def _with_mask_word(files: Sequence[Path], by_stem: dict[str, list[Path]]) -> list[Path]:
    """The files whose names say "mask", if any of them has a namesake."""
    namesakes: dict[object, list[Path]] = defaultdict(list)
    worded = set()
    for file in files:
        namesakes[bare_stem(file)].append(file)
        if stem_meaning(plain_stem(file))[0] == "mask":
            worded.add(file)
    has_pair = False
    for group in namesakes.values():
        if len(group) > 1 and worded.intersection(group):
            has_pair = True
            # Every name may say "mask", as in face_mask_1.jpg and face_mask_1_mask.png: the longer one is it.
            if worded.issuperset(group):
                worded.remove(min(group, key=lambda file: (len(file.stem), _rank(file))))
    if not has_pair:
        return []
    return [file for file in files if file in worded or _is_further_mask(file, by_stem)]


def _is_further_mask(file: Path, by_stem: dict[str, list[Path]]) -> bool:
    """`x_mask_1` beside `x_mask` is no photo."""
    head = plain_stem(file).rpartition("_")[0]
    return head in by_stem and stem_meaning(head)[0] == "mask"


def _of_later_type(files: Sequence[Path], by_stem: dict[str, list[Path]]) -> list[Path]:
    """`x.png` beside `x.jpg`, and all other files of a type that only such masks have."""
    masks, mask_types, photo_types = set(), set(), set()
    for group in by_stem.values():
        if len(group) > 1:
            photo, *_, mask = sorted(group, key=_rank)
            masks.add(mask)
            mask_types.add(mask.suffix.lower())
            photo_types.add(photo.suffix.lower())
    mask_types -= photo_types
    return [file for file in files if file in masks or file.suffix.lower() in mask_types]


def _rank(file: Path) -> int:
    return _MASK_ORDER.index(file.suffix.lower())


def _with_common_ending(files: Sequence[Path]) -> list[Path]:
    """Files named as another one plus a word of the user's own, where that makes up about half the folder."""
    names = {tuple(words(plain_stem(file))): file for file in files}
    endings, photos = set(), set()
    for name, file in names.items():
        if len(name) > 1 and name[:-1] in names:
            endings.add(name[-1])
        if file.suffix.lower() not in LOSSLESS_SUFFIXES:
            photos.add(name)
    with_ending, worded, after_photos = [], [], []
    for name, file in names.items():
        if len(name) > 1 and name[-1] in endings:
            with_ending.append(file)
        if len(name) > 2 and name[:-2] in names and meaning(name[-1]).role == "mask":
            worded.append(file)  # x.png with Cellpose's x_cp_masks.png
        if name not in photos and (name[:-1] in photos or name[:-2] in photos):
            after_photos.append(file)  # x.jpg with x_cat.png and x_dog.png
    enough = 0.4 * len(files)
    if len(endings) == 1 and len(with_ending) >= enough:
        return with_suffix(with_ending, *LOSSLESS_SUFFIXES)
    if len(worded) >= enough:
        return with_suffix(worded, *LOSSLESS_SUFFIXES)
    if len(after_photos) >= enough and looks_like_mask(after_photos[0]):
        return after_photos
    return []
