"""Nearest neighbours and connected groups, in near linear time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msnet.data.splitting.shared_ground import NO_PAIRS, Pairs

_COMPARISONS = 2**21  # a set that needs more is halved


def unit_rows(values: NDArray[np.number]) -> NDArray[np.float32]:
    """Each item flattened, with mean 0 and length 1, so that a product of two is their correlation."""
    rows = values.reshape(len(values), -1).astype(np.float32)
    rows -= rows.mean(axis=1, keepdims=True)
    rows /= np.sqrt(np.vecdot(rows, rows))[:, None] + 1e-6
    return rows


def nearest(
    rows: NDArray[np.float32], owners: NDArray[np.intp], count: int, asking: NDArray[np.bool_] | None = None
) -> tuple[Pairs, NDArray[np.float32]]:
    """Pairs of each row, or each that is `asking`, with its `count` most alike of other owners; their products.

    A large set is halved again and again across its widest direction, so that some neighbours are missed.
    """
    pairs, products = [NO_PAIRS], [np.zeros(0, np.float32)]
    waiting = [np.arange(len(rows))]
    while waiting:
        members = waiting.pop()
        askers = members if asking is None else members[asking[members]]
        if len(askers) * len(members) > _COMPARISONS:
            sample = rows[members[:: max(1, len(members) // 257)]]
            direction = sample[0] - sample[-1]
            for _ in range(4):
                direction = (sample @ direction) @ sample
                direction /= np.linalg.norm(direction) + 1e-9
            order = np.argsort(rows[members] @ direction)
            waiting += np.array_split(members[order], 2)
            continue
        table = rows[askers] @ rows[members].T
        table[owners[askers, None] == owners[members]] = -1
        each = np.arange(len(askers))
        for _ in range(count):
            best = table.argmax(axis=1)
            pairs.append(np.column_stack([askers, members[best]]))
            products.append(table[each, best])
            table[each, best] = -1
    return np.concatenate(pairs), np.concatenate(products)


def graph_of(count: int, pairs: Pairs) -> Any:
    """The symmetric sparse matrix that is True for `pairs`."""
    from scipy import sparse  # here and elsewhere imported late, so that `check` starts at once

    graph = sparse.csr_array((np.ones(len(pairs), bool), tuple(pairs.T)), shape=(count, count))
    return graph + graph.T


def components(count: int, pairs: Pairs) -> list[NDArray[np.intp]]:
    """The sets of positions that `pairs` join, in order of their first member."""
    from scipy.sparse.csgraph import connected_components

    _, labels = connected_components(graph_of(count, pairs), directed=False)
    order = np.argsort(labels, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(labels[order])) + 1)


def in_batches(pictures: NDArray[Any], size: int = 256) -> Iterator[NDArray[Any]]:
    """A few at a time, so that their working copies take little memory."""
    for start in range(0, len(pictures), size):
        yield pictures[start : start + size]
