"""Telling a data folder's masks from its photos, so that only the photos are predicted.

A picture is a mask only if both its name and its content say so: it is called a mask or named after a photo,
and it has few colours or flat regions. So a folder of photos called `face_masks` loses nothing.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from msnet.data.discovery.names import meaning, stem_meaning, words
from msnet.errors import MSNetError
from msnet.images import ImageFile, Window

_SAMPLES = 4  # files that are opened to judge one kind
_SIDE = 1024  # of the part of each that is looked at
_FEW_COLOURS = 32
_FLAT = 0.8  # the share of pixels that equal their neighbour; JPEG masks ring along their edges
_JPEG = (".jpg", ".jpeg", ".jpe", ".jfif")


class _Kind(NamedTuple):
    """Files that are named alike, and so are all masks or all photos."""

    folder: Path
    suffix: str
    ending: tuple[str, ...]  # the words that they add to their photos' names
    called_masks: bool


def find_masks(root: Path, pictures: Sequence[Path]) -> set[Path]:
    """Those of the `pictures` under `root` that are the labels of others."""
    masks: set[Path] = set()
    for kind, pairs in _namesakes(root, pictures).items():
        samples = pairs[:: -(-len(pairs) // _SAMPLES)]
        if kind.called_masks:
            found = all(_label_colours(mask) for mask, _ in samples)
        else:
            found = kind.suffix not in _JPEG and _label_others(samples)
        if found:
            masks.update(mask for mask, _ in pairs)
    return masks


def _namesakes(root: Path, pictures: Sequence[Path]) -> dict[_Kind, list[tuple[Path, list[Path]]]]:
    """Each picture that could be a mask, with the pictures that it could belong to."""
    mask_folders = {}
    for folder in {picture.parent for picture in pictures}:
        mask_folders[folder] = any(meaning(part).role == "mask" for part in folder.relative_to(root).parts)
    called_masks, others = [], []
    by_words: defaultdict[tuple[str, ...], list[Path]] = defaultdict(list)
    for picture in pictures:
        if mask_folders[picture.parent] or stem_meaning(picture.stem)[0] == "mask":
            called_masks.append(picture)
        else:
            others.append(picture)
            by_words[tuple(words(picture.stem))].append(picture)

    kinds: defaultdict[_Kind, list[tuple[Path, list[Path]]]] = defaultdict(list)
    for picture in others:
        name = tuple(words(picture.stem))
        for length in (len(name), len(name) - 1, len(name) - 2):
            photos = [each for each in by_words.get(name[:length], [])[:_SAMPLES] if each != picture]
            if photos:
                kind = _Kind(picture.parent, picture.suffix.lower(), name[length:], called_masks=False)
                kinds[kind].append((picture, photos))
                break
    if not others:  # then the user has asked for these very pictures
        return {}
    for picture in called_masks:
        last_word = tuple(words(re.sub(r"\d", " ", picture.stem))[-1:])
        ending = () if mask_folders[picture.parent] else last_word
        kinds[_Kind(picture.parent, picture.suffix.lower(), ending, called_masks=True)].append((picture, []))
    return kinds


def _label_others(samples: Sequence[tuple[Path, list[Path]]]) -> bool:
    """Whether each is a label image with a photo among its namesakes. Blank pictures alone prove nothing."""
    most_colours = 0
    for mask, namesakes in samples:
        colours = _label_colours(mask)
        if not 0 < colours <= 256 or all(_label_colours(each) for each in namesakes):
            return False
        most_colours = max(most_colours, colours)
    return most_colours > 1


def _label_colours(path: Path) -> int:
    """How many colours a label image has; 0 for a photo, and for a file that cannot be read."""
    try:
        with ImageFile(path) as file:
            height, width = min(file.info.height, _SIDE), min(file.info.width, _SIDE)
            middle = Window((file.info.height - height) // 2, (file.info.width - width) // 2, height, width)
            pixels = file.read(middle).pixels
    except MSNetError:
        return 0
    rows = pixels[:: max(1, height // 32)]
    changes = (rows[:, 1:] != rows[:, :-1]).any(axis=2)
    weights = 65537.0 ** np.arange(min(rows.shape[2], 3))
    colours = len(np.unique(rows[..., :3] @ weights))
    if colours <= _FEW_COLOURS or np.count_nonzero(changes) <= (1 - _FLAT) * changes.size:
        return colours
    return 0
