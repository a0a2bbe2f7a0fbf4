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
from msnet.data.discovery.image_lookup import stem_words
from msnet.data.discovery.tree import Layout, Pair, Tree, by_folder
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
    whole = [layout for layout in layouts if not _is_part_of_another(layout, layouts)]
    layouts = whole or layouts
    best = max(layouts, key=lambda layout: len(layout.pairs))
    for other in layouts:
        if other is best:
            continue
        if not other.pairs:
            if not best.pairs:
                best.findings.extend(other.findings)
            continue
        files = dict.fromkeys(other.label_files)
        if len(other.pairs) <= 2 and _lie_apart(other.pairs, best.pairs):
            best.findings.leave(_ILLUSTRATIONS, *files)
            continue
        difference = _difference(best, other, tree.options.line_width or Reading.line_width)
        if difference:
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
    on_top = _folders_on_top(tree, set(by_folder(layout.images)))
    few, data = [], []
    for pair in layout.pairs:
        if pair.image.parent in on_top:
            few.append(pair)
        else:
            data.append(pair)
    if len(few) > 2 or len(data) < 3 * len(few) or not _lie_apart(few, data) or _named_alike(few, data):
        return
    layout.pairs = data
    for pair in few:
        layout.findings.leave(_ILLUSTRATIONS, pair.image, pair.labels.path)
    unlabelled = []
    for photo, split in layout.unlabelled:
        if photo.parent in on_top:
            layout.findings.leave(_ILLUSTRATIONS, photo)
        else:
            unlabelled.append((photo, split))
    layout.unlabelled = unlabelled


def _folders_on_top(tree: Tree, homes: set[Path]) -> set[Path]:
    """Those of `homes` that hold another, or are the root, or are for documents."""
    on_top = set()
    for home in homes:
        on_top |= homes.intersection(home.parents)
        if home == tree.root or _ABOUT_THE_DATA.intersection(tree.place(home).rest):
            on_top.add(home)
    return on_top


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
    return set(map(_name_pattern, few)) <= set(map(_name_pattern, data))


def _name_pattern(pair: Pair) -> str:
    return re.sub(r"\d+", "#", pair.image.name)


def _is_part_of_another(layout: Layout, layouts: Sequence[Layout]) -> bool:
    """Whether another reader knows what these label files mean, as with the PNGs of a panoptic export."""
    if not layout.pairs:
        return False
    files = set(layout.label_files)
    return any(other is not layout and files <= other.findings.used for other in layouts)


def _describe(tree: Tree, layout: Layout, other: Layout) -> str:
    files = layout.label_files
    choice = tree.choice_for(files, other.label_files + layout.images)
    return f"{layout.name} for {len(layout.pairs)} images, such as {files[0]} (--masks {choice})"


def _difference(best: Layout, other: Layout, line_width: int) -> str | None:
    """How `other` would give labels that `best` does not. An export may hold its own copies of the photos."""
    by_image = {pair.image: pair for pair in best.pairs}
    by_name = {stem_words(pair.image): pair for pair in best.pairs}
    twins = []
    for pair in other.pairs:
        twin = by_image.get(pair.image) or by_name.get(stem_words(pair.image))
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
        first = read_own_size(twins[0].labels, size, line_width)
        second = read_own_size(twins[1].labels, size, line_width)
    except DataError:  # the scan reports it, if it is in the labels that are read
        return Counter()
    if first.codes.shape != second.codes.shape:
        return f"their sizes differ for {image}"
    return _meetings(first, second)


def _meetings(first: Raw, second: Raw) -> Counter[tuple[Key, Key]]:
    """How many pixels each two keys share, leaving out where both have an edge close by."""
    from scipy import ndimage

    one, two = _crisp(first), _crisp(second)
    near_one = ndimage.maximum_filter(edges_of(one), 2 * _SLACK + 1)
    near_two = ndimage.maximum_filter(edges_of(two), 2 * _SLACK + 1)
    counted = ~(near_one & near_two)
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
    if raw.lossy and raw.kind == "value":
        return (raw.codes > 127).astype(np.uint8)
    return raw.codes


def _first_disagreement(tables: dict[Path, Counter[tuple[Key, Key]]]) -> str | None:
    """Two formats name their classes differently, so each key stands for the one that it meets most."""
    total = sum(tables.values(), Counter[tuple[Key, Key]]())
    forward: dict[Key, Key] = {}
    backward: dict[Key, Key] = {}
    for (one, two), _ in total.most_common():
        forward.setdefault(one, two)
        backward.setdefault(two, one)
    for image, table in tables.items():
        wrong = 0
        for (one, two), count in table.items():
            if forward[one] != two or backward[two] != one:
                wrong += count
        objects = table.total() - max(table.values(), default=0)
        if wrong > max(8, _MOST_DIFFERENT * objects):
            return f"they differ for {image}"
    return None
