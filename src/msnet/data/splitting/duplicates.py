"""Finding copies of one picture: the same pixels, or saved again, resized, flipped or turned."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from msnet.data.reading.scan import THUMBNAIL_SIDE
from msnet.data.splitting.graphs import components, in_batches

# Correlations of two thumbnails: a copy saved again or resized, and one with its brightness changed too.
SAME, ALIKE = 0.998, 0.99
_ROBOFLOW = re.compile(r"\.rf\.[0-9a-z]{16,}$")
_AUGMENTED = re.compile(
    r"(?:[_\- ]+(?:aug(?:mented|mentation)?|[hv]?flip(?:ped)?[_\-]?(?:lr|ud|[hv])?|mirror(?:ed)?|"
    r"rot(?:ated?|ation)?|blur(?:red)?|nois[ey]|bright(?:ness)?|dark|contrast|copy|orig(?:inal)?)"
    r"(?:[_\-]?\d{1,3})?)+$|^(?:aug(?:mented)?|[hv]?flip(?:ped)?|rot(?:ated)?)\d*[_\-]"
)


class Seen(Protocol):
    @property
    def image(self) -> Path: ...
    @property
    def digest(self) -> str: ...
    @property
    def thumbnail(self) -> bytes: ...


def same_pixels(pictures: Sequence[Seen]) -> list[tuple[int, int]]:
    """Pairs of positions that link all pictures with one digest."""
    return sharing([picture.digest for picture in pictures])


def augmented_names(pictures: Sequence[Seen]) -> list[tuple[int, int]]:
    """Pairs that link `x` with `x_flip` and `x_aug3` in one folder, and Roboflow's copies of one upload."""
    keys = []
    for picture in pictures:
        stem = picture.image.stem.casefold()
        source = _AUGMENTED.sub("", _ROBOFLOW.sub("", stem))
        # "img_aug_17" is the 17th picture, not a copy of "img": a source has a number, or a file, of its own.
        keys.append((picture.image.parent, source, stem))
    plain = {(folder, stem) for folder, _, stem in keys}
    sources = []
    for folder, source, stem in keys:
        is_source = re.search(r"\d|_(jpe?g|png)$", source) or (folder, source) in plain
        sources.append((folder, source if is_source else stem))
    return sharing(sources)


def look_alikes(pictures: Sequence[Seen], least: float) -> Iterator[tuple[int, int]]:
    """Pairs whose thumbnails agree, after any flip or quarter turn. A tree keeps the search near linear."""
    if len(pictures) < 2:
        return
    from scipy.spatial import KDTree

    side = THUMBNAIL_SIDE
    small = np.frombuffer(b"".join(p.thumbnail for p in pictures), np.uint8).reshape(-1, side, side)
    features = np.concatenate(list(map(_features, in_batches(small, 1024))))
    # Averaging brings two thumbnails no farther apart, so this radius misses no pair.
    _, neighbours = KDTree(features).query(features, k=5, distance_upper_bound=(2 * (1 - least)) ** 0.5)
    for first, seconds in enumerate(neighbours):
        seconds = seconds[(seconds != first) & (seconds < len(small))]
        if len(seconds):
            turns = _turns(_unit(small[first : first + 1]))[:, 0].reshape(8, -1)
            agreement = (_unit(small[seconds]).reshape(len(seconds), -1) @ turns.T).max(axis=1)
            for second in seconds[agreement >= least]:
                yield first, int(second)


def groups_of(count: int, links: Iterable[tuple[int, int]]) -> list[list[int]]:
    """The sets of positions that `links` join, in order of their first member."""
    pairs = np.array(list(links), np.intp).reshape(-1, 2)
    return [group.tolist() for group in components(count, pairs) if len(group)]


def sharing(keys: Sequence[object]) -> list[tuple[int, int]]:
    """Pairs that link each position to the first with an equal key."""
    firsts: dict[object, int] = {}
    links = []
    for at, key in enumerate(keys):
        first = firsts.setdefault(key, at)
        if first != at:
            links.append((first, at))
    return links


def _unit(small: NDArray[np.uint8]) -> NDArray[np.float32]:
    """(N, side, side), each with mean 0 and length 1; all 0 for a flat picture, which matches nothing."""
    centred = small.astype(np.float32) - small.mean(axis=(1, 2), keepdims=True, dtype=np.float32)
    return centred / np.maximum(np.linalg.norm(centred, axis=(1, 2), keepdims=True), 1e-6)


def _turns(unit: NDArray[np.float32]) -> NDArray[np.float32]:
    """(8, N, side, side): every flip and quarter turn."""
    turns = []
    for pictures in (unit, unit[:, ::-1]):
        for quarters in range(4):
            turns.append(np.rot90(pictures, quarters, axes=(1, 2)))
    return np.stack(turns)


def _features(small: NDArray[np.uint8]) -> NDArray[np.float32]:
    """(N, 16) that no flip or turn changes: one quarter of the mean of all turns, in 2x2 cells."""
    half = THUMBNAIL_SIDE // 2
    quarter = _turns(_unit(small)).mean(axis=0)[:, :half, :half]
    return 4 * quarter.reshape(-1, half // 2, 2, half // 2, 2).mean(axis=(2, 4)).reshape(len(small), -1)
