"""Recognising masks that number objects in place of classes."""

from collections.abc import Sequence

import numpy as np

from msnet.data.classes.encoding import KeyCounts
from msnet.data.labels import keys_of
from msnet.data.reading.scan import Facts
from msnet.errors import DataError


def require_classes_not_instances(facts: Sequence[Facts], total: KeyCounts) -> None:
    """Raise DataError where the masks number objects, which shows in ids that each cover one blob."""
    masks = [fact for fact in facts if len(fact.census) == 1 and fact.census[0].kind != "drawn"]
    sets = [{key for key in fact.census[0].keys(total.by_colour) if key not in (0, 255)} for fact in masks]
    sizes = [len(keys) for keys in sets]
    ids = [key for key in total.levels if key not in (0, 255)]
    in_patches = sum(total.solid[key] for key in ids) >= 0.1 * sum(total.pixels[key] for key in ids)
    if not masks or max(sizes) < 3 or not in_patches:  # a photo's or a soft edge's values fill no patches
        return
    # Objects are numbered 1..n in each picture, or through the whole set, or get a colour at random.
    counted = [keys == set(range(1, len(keys) + 1)) for keys in sets]
    numbers = [[key for key in keys if isinstance(key, int)] for keys in sets]
    many = [len(found) >= max(20, 0.3 * max(found, default=0)) for found in numbers]
    same_in_all = len(sets) > 2 and all(keys == sets[0] for keys in sets)
    once = sum(total.files[key] == 1 for key in total.levels)
    if not (
        (2 * sum(many) >= len(masks) and not same_in_all)
        or (all(counted) and max(sizes) >= 5 and len(set(sizes)) >= 3)
        or (len(masks) > 2 and once > max(30, 0.9 * len(total.levels)))
    ):
        return
    fullest = sorted(range(len(masks)), key=lambda at: -sizes[at])[:5]
    if np.mean([_share_of_single_blobs(masks[at]) for at in fullest if sizes[at]]) >= 0.8:
        labels = masks[fullest[0]].labels
        raise DataError(
            f"{labels and labels.path} looks like instance ids, not classes: it has {sizes[fullest[0]]} ids, "
            "and each covers one object. Save masks with one value for each class, or list the ids in a "
            "--classes file, where ids with the same name become one class."
        )


def _share_of_single_blobs(fact: Facts) -> float:
    from scipy import ndimage

    if fact.labels is None:
        return 0
    (raw,) = fact.labels.read(fact.info[:2], [None], 1)
    codes, numbered = np.unique(raw.codes, return_inverse=True)
    numbered = numbered.reshape(raw.codes.shape) + 1
    keys = keys_of(codes, raw.kind, raw.legend, by_colour=False)
    boxes = [(at, box) for at, box in enumerate(ndimage.find_objects(numbered)) if keys[at] not in (0, 255)]
    blobs = [ndimage.label(numbered[box] == at + 1, np.ones((3, 3)))[1] for at, box in boxes[:500]]
    return float(np.mean(np.equal(blobs, 1)))
