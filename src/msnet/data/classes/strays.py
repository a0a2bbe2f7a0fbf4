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
    is_stray = share < 0.02 or (in_few_masks and share < 1)
    # Class ids start at 1 and stay small. What a brush or a resize leaves behind is any grey.
    may_be_ids = others[0] == 1 and others[-1] <= 32
    is_doubtful = share < 0.25 and (in_few_masks if may_be_ids else not is_stray)
    is_settled = white in options.keep or set(others) <= set(options.ignore)
    if is_doubtful and not is_settled:
        message = (
            f"The masks hold mostly 0 and {white}, and only a little {where_found(total, others[0])}. If {white} "
            f"marks the objects, give --keep {white}. If it marks unlabelled pixels, give --ignore {white}."
        )
        findings.fail("two readings", total.examples[others[0]][0], message)
        return options
    if not is_doubtful and (may_be_ids or not is_stray):
        return options
    found = listing((where_found(total, key) for key in others), 3)
    findings.decide(
        f"The masks are 0 and {white}, so {white} is the foreground. Stray values are ignored: {found} "
        f"(or --ignore {white}, if they are the classes)."
    )
    return replace(options, keep=(*options.keep, white), ignore=(*options.ignore, *others))
