"""Recognising masks that number objects in place of classes."""

from collections.abc import Sequence

import numpy as np

from msnet.classes import Key
from msnet.data.classes.encoding import KeyCounts
from msnet.data.labels import keys_of
from msnet.data.reading.scan import Facts
from msnet.errors import DataError


def require_classes_not_instances(facts: Sequence[Facts], total: KeyCounts) -> None:
    """Raise DataError where the masks number objects, which shows in ids that each cover one blob."""
    masks = []
    ids_in = []
    for fact in facts:
        if len(fact.census) == 1 and fact.census[0].kind != "drawn":
            masks.append(fact)
            ids_in.append(set(fact.census[0].keys(total.by_colour)) - {0, 255})
    sizes = list(map(len, ids_in))
    ids = set(total.levels) - {0, 255}
    solid = sum(total.solid[key] for key in ids)
    in_patches = solid >= 0.1 * total.pixels_of(ids)
    if not masks or max(sizes) < 3 or not in_patches:  # a photo's or a soft edge's values fill no patches
        return
    if not (_are_many(ids_in) or _count_from_one(ids_in) or _are_used_once(total, len(masks))):
        return
    fullest = sorted(range(len(masks)), key=lambda at: -sizes[at])[:5]
    shares = [_share_of_single_blobs(masks[at]) for at in fullest if sizes[at]]
    if np.mean(shares) >= 0.8:
        labels = masks[fullest[0]].labels
        raise DataError(
            f"{labels and labels.path} looks like instance ids, not classes: it has {sizes[fullest[0]]} ids, "
            "and each covers one object. Save masks with one value for each class, or list the ids in a "
            "--classes file, where ids with the same name become one class."
        )


def _are_many(ids_in: Sequence[set[Key]]) -> bool:
    """Whether most masks hold many ids with few gaps, and not all the same ones."""
    if len(ids_in) > 2 and all(ids == ids_in[0] for ids in ids_in):
        return False
    crowded = 0
    for ids in ids_in:
        numbers = [key for key in ids if isinstance(key, int)]
        if len(numbers) >= max(20, 0.3 * max(numbers, default=0)):
            crowded += 1
    return 2 * crowded >= len(ids_in)


def _count_from_one(ids_in: Sequence[set[Key]]) -> bool:
    """Whether each mask holds 1 to n, for several n."""
    sizes = set(map(len, ids_in))
    have_no_gaps = all(ids == set(range(1, len(ids) + 1)) for ids in ids_in)
    return have_no_gaps and max(sizes) >= 5 and len(sizes) >= 3


def _are_used_once(total: KeyCounts, masks: int) -> bool:
    """As where objects are numbered through the whole set, or get a colour at random."""
    levels = total.levels
    once = sum(total.files[key] == 1 for key in levels)
    return masks > 2 and once > max(30, 0.9 * len(levels))


def _share_of_single_blobs(fact: Facts) -> float:
    from scipy import ndimage

    if fact.labels is None:
        return 0
    (raw,) = fact.labels.read(fact.info[:2], [None], 1)
    codes, numbered = np.unique(raw.codes, return_inverse=True)
    numbered = numbered.reshape(raw.codes.shape) + 1
    keys = keys_of(codes, raw.kind, raw.legend, by_colour=False)
    boxes = []
    for at, box in enumerate(ndimage.find_objects(numbered)):
        if keys[at] not in (0, 255):
            boxes.append((at, box))
    are_single = []
    for at, box in boxes[:500]:
        _, blobs = ndimage.label(numbered[box] == at + 1, np.ones((3, 3)))
        are_single.append(blobs == 1)
    return float(np.mean(are_single))
