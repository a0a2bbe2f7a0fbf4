"""Black and white masks in which a little of some other value has strayed."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from msnet.classes import Key
from msnet.data.classes.encoding import KeyCounts, where_found
from msnet.data.classes.keys import ignored_beside_ids
from msnet.data.discovery.tree import spread
from msnet.data.options import DataOptions
from msnet.data.problems import Findings, listing
from msnet.data.reading.scan import Facts
from msnet.images import Window

_SAMPLED = 8  # masks whose shapes are looked at
_MOST_SIDE = 2048  # of the part that is looked at
_WIDEST_OUTLINE = 8  # pixels


def settle_strays(
    facts: Sequence[Facts],
    total: KeyCounts,
    listed: Collection[Key],
    options: DataOptions,
    findings: Findings,
) -> DataOptions:
    """The options, with white kept and the strays ignored, where the strays would make white mean "ignore"."""
    levels = total.levels
    white = 65535 if 65535 in levels else 255
    others = sorted(set(total.values) - {0, white})
    if total.drawn or not others or not {0, white} <= set(levels) or not ignored_beside_ids(white, levels):
        return options
    if white in options.ignore or white in total.nodata or total.whites_are_one_class:
        return options
    # A list of the background and one object does not say whether the object is 1 or white.
    is_listed = not set(others).isdisjoint(listed) and not set(listed) <= {0, 1}
    if is_listed or others[0] < 0 or not set(others).isdisjoint(options.keep):
        return options
    share = total.pixels_of(others) / min(total.pixels[0], total.pixels[white])
    in_few_masks = 2 * max(total.files[key] for key in others) <= total.files[white]
    # Class ids start at 1 and stay small. What a brush or a resize leaves behind is any grey.
    may_be_ids = others[0] == 1 and others[-1] <= 32
    if not may_be_ids and (share < 0.02 or (in_few_masks and share < 1)):
        return _ignore_strays(total, white, others, options, findings)
    is_doubtful = share < 0.25 and (in_few_masks or not may_be_ids)
    if not is_doubtful and (len(others) == 1 or share < 0.25):
        is_doubtful = _white_may_be_objects(_measure(facts, white), share, may_be_ids)
    if not is_doubtful:
        return options
    if white in options.keep and share >= 0.25 and not may_be_ids:
        return options
    if white in options.keep or set(others) <= set(options.ignore):
        return _ignore_strays(total, white, others, options, findings)
    message = (
        f"The masks hold 0 and {white}, and also {where_found(total, others[0])}. If {white} marks the objects, "
        f"give --keep {white}. If it marks unlabelled pixels, give --ignore {white}."
    )
    findings.fail("two readings", total.examples[others[0]][0], message)
    return options


def _ignore_strays(
    total: KeyCounts, white: int, strays: Sequence[int], options: DataOptions, findings: Findings
) -> DataOptions:
    found = listing((where_found(total, key) for key in strays), 3)
    findings.decide(
        f"The masks are 0 and {white}, so {white} is the foreground. Stray values are ignored: {found} "
        f"(or --ignore {white}, if they are the classes)."
    )
    return replace(options, keep=(*options.keep, white), ignore=(*options.ignore, *strays))


@dataclass
class _Shapes:
    """Pixel counts in a sample of masks. "Grey" is all that is neither 0 nor white."""

    white: int = 0
    white_near_grey: int = 0
    white_from_border: int = 0  # in patches that reach the mask's border
    grey: int = 0
    grey_near_white: int = 0
    grey_beside_black: int = 0
    grey_beside_white: int = 0


def _white_may_be_objects(shapes: _Shapes, share: float, may_be_ids: bool) -> bool:
    """Unlabelled pixels lie in a band round the objects, or reach in from the border. Objects lie anywhere."""
    if not shapes.white:  # it lies outside the parts that were looked at
        return share < 0.02
    is_enclosed = 2 * shapes.grey_beside_black < shapes.grey_beside_white
    if is_enclosed and shapes.white_near_grey > 0.8 * shapes.white:
        return False
    is_rim = shapes.grey_near_white > 0.8 * shapes.grey and not is_enclosed
    if is_rim or share < 0.02:
        return True
    return (share < 0.25 or not may_be_ids) and shapes.white_from_border < 0.8 * shapes.white


def _measure(facts: Sequence[Facts], white: int) -> _Shapes:
    from scipy import ndimage

    shapes = _Shapes()
    with_white = [fact for fact in facts if _holds(fact, white)]
    for fact in spread(with_white, _SAMPLED):
        if fact.labels is None:
            continue
        height, width = fact.info[:2]
        window = Window(0, 0, min(height, _MOST_SIDE), min(width, _MOST_SIDE))
        (raw,) = fact.labels.read((height, width), [window], 1)
        is_white, is_black = raw.codes == white, raw.codes == 0
        is_grey = ~is_white & ~is_black
        patches, _ = ndimage.label(is_white)
        on_border = np.concatenate([patches[0], patches[-1], patches[:, 0], patches[:, -1]])
        shapes.white += int(is_white.sum())
        shapes.white_near_grey += _count_near(is_white, is_grey, _WIDEST_OUTLINE)
        shapes.white_from_border += int(np.isin(patches[is_white], on_border).sum())
        shapes.grey += int(is_grey.sum())
        shapes.grey_near_white += _count_near(is_grey, is_white, 2)
        shapes.grey_beside_black += _count_near(is_grey, is_black, 1)
        shapes.grey_beside_white += _count_near(is_grey, is_white, 1)
    return shapes


def _holds(fact: Facts, value: int) -> bool:
    return any(value in census.table[0] for census in fact.census)


def _count_near(pixels: NDArray[np.bool_], others: NDArray[np.bool_], reach: int) -> int:
    from scipy import ndimage

    return int(np.count_nonzero(pixels & ndimage.maximum_filter(others, 2 * reach + 1)))
