"""Whether the names of binary masks, one for each photo, are classes or say where the photos come from."""

import difflib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from msnet.errors import DataError
from msnet.images import MAX_PIXELS, image_info, read_image

_SIDE = 256  # at which photos are looked at
# Words for where pictures come from, or who labelled them.
_SOURCES = (
    "lab field indoor outdoor day night real synthetic sim site batch part set subset fold session source camera "
    "cam scanner device video seq sequence scene tile patient case annotator expert rater observer reader user "
    "train training val valid validation test testing auto "
    "new extra final corrected fixed v version public private internal external"
)
_SOURCE_WORDS = frozenset(_SOURCES.split())

Colours = NDArray[np.float64]  # (2, bands): the mean of a mask's objects, and of the rest of its photo


def say_classes(names: Mapping[Path, str]) -> bool:
    """`class 1` and `class 2`; or `x-cat-0.png`, where a labelling tool counts each class's objects."""
    if _stems(names) <= {"class", "cls", "category"}:
        return True
    for label, name in names.items():
        last_word = re.escape(name.split()[-1])
        if not re.search(rf"[-_ ]{last_word}[-_]+\d$", label.stem.casefold()):
            return False
    return not say_sources(names)


def say_sources(names: Mapping[Path, str], differ: bool = False) -> bool:
    """`lab` and `field`, `batch 1` and `batch 2`, or one name and a few slips in typing it.

    `differ` is whether each name's objects look different.
    """
    stems = _stems(names)
    if len(stems) == 1 or all(_SOURCE_WORDS.issuperset(stem.split()) for stem in stems):
        return True
    counts = Counter(names.values())
    usual, most = counts.most_common(1)[0]
    alike = difflib.get_close_matches(usual, counts, len(counts), 0.8)
    slips = []
    for name in alike:
        are_short = max(len(name), len(usual)) <= 4  # one letter makes another word of car
        stands_out = differ and counts[name] > 1
        if 4 * counts[name] <= most and not are_short and not stands_out:
            slips.append(name)
    return len(counts) - len(slips) == 1


def _stems(names: Mapping[Path, str]) -> set[str]:
    """The names without numbers and single letters."""
    return {" ".join(re.findall(r"[^\W\d]{2,}", name)) for name in set(names.values())}


def mean_colours(photo: Path, marked: NDArray[np.bool_]) -> Colours | None:
    """None where the photo cannot be read, or the mask is empty or full."""
    try:
        height, width = image_info(photo)[:2]
        if height * width > MAX_PIXELS:
            return None
        pixels = read_image(photo, reduce=max(1, max(height, width) // _SIDE)).pixels
    except DataError:
        return None
    inside = np.asarray(Image.fromarray(marked).resize(pixels.shape[1::-1], Image.Resampling.NEAREST))
    if inside.all() or not inside.any():
        return None
    means = np.array([pixels[inside].mean(axis=0), pixels[~inside].mean(axis=0)], np.float64)
    if means.shape[1] == 2:
        return means[:, [0, 1, 1]]
    return np.broadcast_to(means[:, :3], (2, 3))


def objects_differ(colours: Mapping[str, Sequence[Colours]]) -> bool:
    """Whether each name's objects have a colour of their own, and the rest of the photos does not.

    Another camera or season changes the whole photo.
    """
    groups = [np.array(found) for found in colours.values() if found]
    spare = sum(map(len, groups)) - len(groups)
    if len(groups) < 2 or spare < 2:
        return False
    means, squares = [], 0.0
    for group in groups:
        mean = group.mean(axis=0)
        means.append(mean)
        squares += np.square(group - mean)[:, 0].sum()
    noise = max(np.sqrt(squares / spare), 0.02 * np.abs(means).max())
    gaps = np.array([np.linalg.norm(one - other, axis=1) for one, other in combinations(means, 2)])
    object_gaps, rest_gaps = gaps.T
    return bool((object_gaps > 3 * noise).all() and (object_gaps > 2 * rest_gaps).all())
