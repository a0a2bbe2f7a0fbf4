"""Black and white masks in which a little of some other value has strayed."""

from collections.abc import Collection
from dataclasses import replace

from msnet.classes import Key
from msnet.data.classes.assignment import ignored_beside_ids
from msnet.data.classes.encoding import KeyCounts, where_found
from msnet.data.options import DataOptions
from msnet.data.problems import Findings, listing


def settle_strays(
    total: KeyCounts, listed: Collection[Key], options: DataOptions, findings: Findings
) -> DataOptions:
    """The options, with white kept and the strays ignored, where the strays would make white mean "ignore"."""
    levels = total.levels
    white = 65535 if 65535 in levels else 255
    others = sorted(key for key in levels if isinstance(key, int) and key not in (0, white))
    if total.drawn or not others or not {0, white} <= set(levels) or not ignored_beside_ids(white, levels):
        return options
    if white in options.ignore or white in total.nodata or (others == [1] and not total.one_and_255):
        return options
    if any(key in listed or key in options.keep or key < 0 for key in others):
        return options
    share = sum(total.pixels[key] for key in others) / min(total.pixels[0], total.pixels[white])
    in_few_masks = 2 * max(total.files[key] for key in others) <= total.files[white]
    if not ((in_few_masks and share < 0.25) or share < 0.02):
        return options
    # Class ids start at 1 and stay small. What a brush or a resize leaves behind is any grey.
    may_be_ids = others[0] == 1 and others[-1] <= 32
    if may_be_ids and white not in options.keep and not set(others) <= set(options.ignore):
        if in_few_masks:
            message = (
                f"Most masks hold only 0 and {white}, and a few some {where_found(total, others[0])}. If {white} "
                f"marks the objects, give --keep {white}. If it marks unlabelled pixels, give --ignore {white}."
            )
            findings.fail("two readings", total.examples[others[0]][0], message)
        return options
    found = listing((where_found(total, key) for key in others), 3)
    findings.decide(
        f"The masks are 0 and {white}, so {white} is the foreground. Stray values are ignored: {found} "
        f"(or --ignore {white}, if they are the classes)."
    )
    return replace(options, keep=(*options.keep, white), ignore=(*options.ignore, *others))
