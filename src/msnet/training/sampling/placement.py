"""Where a crop lies: anywhere, or on a class, favouring rare ones."""

import numpy as np
from numpy.typing import NDArray

ANCHORS_PER_CLASS = 32

Anchors = NDArray[np.int64]  # random pixels of each class: rows of (row, column, class, the class's pixels)


def find_anchors(labels: NDArray[np.int16], rng: np.random.Generator) -> Anchors:
    flat = labels.ravel()
    order = np.argsort(flat, kind="stable")
    counts = np.bincount(flat + 1)  # ignored pixels come first
    present = np.flatnonzero(counts[1:]).repeat(ANCHORS_PER_CLASS)
    positions = order[counts.cumsum()[present] + rng.integers(counts[present + 1])]
    rows, columns = np.divmod(positions, labels.shape[1])
    return np.stack([rows, columns, present, counts[present + 1]], axis=1)


def place(
    shape: tuple[int, int],
    within: tuple[int, int],
    anchors: Anchors | None,
    rarity: NDArray[np.float64],
    rng: np.random.Generator,
) -> tuple[int, int]:
    """Top and left of a `shape` part: anywhere, or around one of `anchors`, drawn by its class's `rarity`."""
    size = np.array(shape)
    room = np.maximum(np.array(within) - shape, 0)
    if anchors is None or not len(anchors):
        # Drawn past the edges and pushed back, so that the border of an image is seen as often as its middle.
        corner = rng.integers(-(size // 2), room + size // 2 + 1)
    else:
        classes, counts = anchors[:, 2], anchors[:, 3]
        chance = rarity[classes] * counts / np.bincount(classes, counts)[classes]
        anchor = anchors[rng.choice(len(anchors), p=chance / chance.sum())]
        corner = anchor[:2] - size * rng.uniform(0.2, 0.8, 2)
    top, left = np.minimum(np.maximum(corner, 0), room)
    return int(top), int(left)
