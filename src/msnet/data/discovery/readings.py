"""Where several readers find labels in one folder: read one if they agree, and refuse if they do not."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msnet.classes import Key, Reading
from msnet.data.discovery.image_lookup import plain_stem
from msnet.data.discovery.names import words
from msnet.data.discovery.tree import Layout, Pair, Tree
from msnet.data.labels import Raw, edges_of, keys_of, read_own_size, runs
from msnet.data.reading.scan import in_threads
from msnet.errors import DataError
from msnet.images import image_info

_MOST_PIXELS = 2**25  # of an image that is compared
_SLACK = 2  # pixels. Tools differ in how they fill an outline
_MOST_DIFFERENT = 0.05  # of an image's objects
_ABOUT_THE_DATA = frozenset(
    ["doc", "docs", "assets", "figures", "figs", "illustrations", "readme", "screenshots"]
)
_ILLUSTRATIONS = "they lie apart from the data, and look like illustrations"


def choose_reading(tree: Tree, layouts: Sequence[Layout]) -> Layout:
    """The layout with the most pairs (of equals, the first). Another that would give other labels is fatal."""
    layouts = [layout for layout in layouts if not _is_part_of_another(layout, layouts)] or layouts
    best = max(layouts, key=lambda layout: len(layout.pairs))
    for other in layouts:
        if other is best:
            continue
        if not other.pairs:
            if not best.pairs:
                best.findings.extend(other.findings)
            continue
        files = dict.fromkeys(pair.labels.path for pair in other.pairs)
        if len(other.pairs) <= 2 and _lie_apart(other.pairs, best.pairs):
            best.findings.leave(_ILLUSTRATIONS, *files)
        elif difference := _difference(best, other, tree.options.line_width or Reading.line_width):
            best.findings.use(*files)
            message = (
                f"There are two sets of labels, and {difference}: {_describe(tree, best, other)}, "
                f"and {_describe(tree, other, best)}. Give one of these options."
            )
            best.findings.fail("two readings", tree.root, message)
        else:
            best.findings.leave(f"they add nothing to the labels of {best.name} (--masks chooses)", *files)
    return best


def leave_illustrations(tree: Tree, layout: Layout) -> None:
    """A README's example and its mask pair up as well as any data, but lie above it, or among the documents."""
    if tree.chosen_images or tree.chosen_masks:
        return
    homes = {pair.image.parent for pair in layout.pairs}
    on_top = homes & {parent for home in homes for parent in home.parents}
    for home in homes:
        if home == tree.root or _ABOUT_THE_DATA.intersection(tree.place(home).rest):
            on_top.add(home)
    few = [pair for pair in layout.pairs if pair.image.parent in on_top]
    data = [pair for pair in layout.pairs if pair.image.parent not in on_top]
    if len(few) <= 2 and len(data) >= 3 * len(few) and _lie_apart(few, data) and not _named_alike(few, data):
        layout.pairs = data
        for pair in few:
            layout.findings.leave(_ILLUSTRATIONS, pair.image, pair.labels.path)
        strays = [photo for photo, _ in layout.unlabelled if photo.parent in on_top]
        layout.unlabelled = [
            (photo, split) for photo, split in layout.unlabelled if photo.parent not in on_top
        ]
        layout.findings.leave(_ILLUSTRATIONS, *strays)


def _lie_apart(few: Sequence[Pair], data: Sequence[Pair]) -> bool:
    """Whether `few` share neither folders nor label files with `data`, and are in no split."""
    homes = {pair.image.parent for pair in data}
    files = {pair.labels.path for pair in data}
    for pair in few:
        if pair.split or pair.image.parent in homes or pair.labels.path in files:
            return False
    return bool(few) and len(data) > len(few)


def _named_alike(few: Sequence[Pair], data: Sequence[Pair]) -> bool:
    """Whether `few` go on with the numbering of `data`, as img_7 does with img_8."""
    patterns = {re.sub(r"\d+", "#", pair.image.name) for pair in data}
    return all(re.sub(r"\d+", "#", pair.image.name) in patterns for pair in few)


def _is_part_of_another(layout: Layout, layouts: Sequence[Layout]) -> bool:
    """Whether another reader knows what these label files mean, as with the PNGs of a panoptic export."""
    if not layout.pairs:
        return False
    files = {pair.labels.path for pair in layout.pairs}
    return any(other is not layout and files <= other.findings.used for other in layouts)


def _describe(tree: Tree, layout: Layout, other: Layout) -> str:
    files = [pair.labels.path for pair in layout.pairs]
    others = [pair.labels.path for pair in other.pairs] + [pair.image for pair in layout.pairs]
    choice = tree.choice_for(files, others)
    return f"{layout.name} for {len(layout.pairs)} images, such as {files[0]} (--masks {choice})"


def _difference(best: Layout, other: Layout, line_width: int) -> str | None:
    """How `other` would give labels that `best` does not. An export may hold its own copies of the photos."""
    by_image = {pair.image: pair for pair in best.pairs}
    by_name = {tuple(words(plain_stem(pair.image))): pair for pair in best.pairs}
    twins = []
    for pair in other.pairs:
        twin = by_image.get(pair.image) or by_name.get(tuple(words(plain_stem(pair.image))))
        if twin is None:
            return f"only the second has {pair.image}"
        twins.append((twin, pair))
    tables = {}
    results = list(in_threads("Comparing labels", partial(_compare, line_width=line_width), twins))
    for (first, _), result in zip(twins, results, strict=True):
        if isinstance(result, str):
            return result
        tables[first.image] = result
    return _first_disagreement(tables)


def _compare(twins: tuple[Pair, Pair], line_width: int) -> Counter[tuple[Key, Key]] | str:
    """Where one image's two sets of labels meet, or why they cannot be compared."""
    image = twins[0].image
    try:
        size = image_info(image)[:2]
        if size[0] * size[1] > _MOST_PIXELS:
            return f"{image} is too large to compare them"
        first, second = (read_own_size(pair.labels, size, line_width) for pair in twins)
    except DataError:  # the scan reports it, if it is in the labels that are read
        return Counter()
    if first.codes.shape != second.codes.shape:
        return f"their sizes differ for {image}"
    return _meetings(first, second)


def _meetings(first: Raw, second: Raw) -> Counter[tuple[Key, Key]]:
    """How many pixels each two keys share, leaving out where both have an edge close by."""
    from scipy import ndimage

    one, two = _crisp(first), _crisp(second)
    near = [ndimage.maximum_filter(edges_of(codes), 2 * _SLACK + 1) for codes in (one, two)]
    counted = ~(near[0] & near[1])
    one, two = one[counted], two[counted]
    table: Counter[tuple[Key, Key]] = Counter()
    if not one.size:
        return table
    # Masks have few runs of equal codes, so counting those is quick.
    starts = np.union1d(runs(one)[0], runs(two)[0])
    codes, inverse = np.unique(np.stack([one[starts], two[starts]]), axis=1, return_inverse=True)
    counts = np.bincount(inverse.ravel(), np.diff(starts, append=one.size))
    keys_one = keys_of(codes[0], first.kind, first.legend, by_colour=True)
    keys_two = keys_of(codes[1], second.kind, second.legend, by_colour=True)
    for key_one, key_two, count in zip(keys_one, keys_two, counts, strict=True):
        table[key_one, key_two] += int(count)
    return table


def _crisp(raw: Raw) -> NDArray[Any]:
    return (raw.codes > 127).astype(np.uint8) if raw.lossy and raw.kind == "value" else raw.codes


def _first_disagreement(tables: dict[Path, Counter[tuple[Key, Key]]]) -> str | None:
    """Two formats name their classes differently, so each key stands for the one that it meets most."""
    total = sum(tables.values(), Counter[tuple[Key, Key]]())
    forward: dict[Key, Key] = {}
    backward: dict[Key, Key] = {}
    for (one, two), _ in total.most_common():
        forward.setdefault(one, two)
        backward.setdefault(two, one)
    for image, table in tables.items():
        wrong = sum(
            count for (one, two), count in table.items() if forward[one] != two or backward[two] != one
        )
        objects = table.total() - max(table.values(), default=0)
        if wrong > max(8, _MOST_DIFFERENT * objects):
            return f"they differ for {image}"
    return None
