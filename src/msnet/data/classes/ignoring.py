"""Which keys of a data set are ignored: by the user's word, the class file's, or by what they look like."""

from collections import Counter
from pathlib import Path

from msnet.classes import Key, describe
from msnet.data.classes.class_files import ListedClass
from msnet.data.classes.encoding import KeyCounts
from msnet.data.classes.keys import (
    Lines,
    any_means,
    folded,
    has_colours,
    ignored_beside_ids,
    is_void,
    means,
    placeholder,
)
from msnet.data.options import DataOptions
from msnet.data.problems import Findings, listing


def choose_ignored(
    lines: Lines,
    listed: set[Key],
    total: KeyCounts,
    pixels: Counter[Key],
    options: DataOptions,
    findings: Findings,
) -> set[Key]:
    """The keys to ignore. A value that --ignore gives and no mask holds is added to `lines`."""
    _check_options(lines, options, findings)
    ignored: set[Key] = set()
    by_list = []
    for key, entry in lines.items():
        is_listed = key in listed
        is_merged = total.whites_are_one_class and not is_listed and _shares_its_name(entry, lines)
        if any_means(options.ignore, key, entry):
            ignored.add(key)
        elif any_means(options.keep, key, entry) or entry.ignore is False or is_merged:
            continue
        elif entry.ignore:
            ignored.add(key)
            by_list.append(key)
        elif is_void(entry.name) or (key in total.nodata and not is_listed):
            if _settle_void(key, lines, total, pixels, findings):
                ignored.add(key)
        elif not is_listed and ignored_beside_ids(key, lines) and set(total.levels) != {0, 255}:
            ignored.add(key)
            findings.decide(f"{key} is ignored, as is usual beside small class ids (or --keep {key}).")
        elif key in (255, 65535) and not listed:
            findings.decide(f"{key} is a class, as no small class ids are beside it (or --ignore {key}).")
        elif key == 0 and not listed and not total.drawn:
            findings.decide("0 is a class, since nothing says otherwise (or --ignore 0).")
    if by_list:
        findings.decide(f"Ignored, as the class list says: {listing(by_list)} (or --keep).")
    return ignored


def _check_options(lines: Lines, options: DataOptions, findings: Findings) -> None:
    """Report what --ignore and --keep give that means no key."""
    for flag, tokens in (("--ignore", options.ignore), ("--keep", options.keep)):
        for token in tokens:
            if any(means(token, key, entry) for key, entry in lines.items()):
                continue
            if isinstance(token, int) and (token == 255 or not has_colours(lines)):
                findings.decide(f"{flag} {token}: no mask holds that value.")
                if flag == "--ignore" and all(isinstance(key, int) for key in lines):
                    lines[token] = ListedClass("ignore", token)
            else:
                names = [entry.name for entry in lines.values()]
                message = f"{flag} {token} is no class of this data. Give one of: {listing(names, 20)}."
                findings.fail("unknown option value", Path(), message)


def _settle_void(key: Key, lines: Lines, total: KeyCounts, pixels: Counter[Key], findings: Findings) -> bool:
    """Whether a key that is called void, or is the no-data value, is ignored. It may be the background."""
    name = lines[key].name
    shown = describe(key)
    title = shown
    if name not in (placeholder(key), key, "ignore"):
        title += f" ({name})"
    covered = 0
    for found, count in pixels.items():
        if folded(found) == key:
            covered += count
    share = covered / max(pixels.total(), 1)
    is_sure = name == "__ignore__" or (key != 0 and ignored_beside_ids(key, lines))
    if not is_sure and (share > 0.5 or len(lines) + total.drawn <= 2):
        findings.decide(
            f"{title} covers {share:.0%} of the pixels, so it is the background, and not ignored "
            f"(or --ignore {shown})."
        )
        return False
    why = "as the masks' no-data value"
    if is_void(name):
        why = "by its name"
    findings.decide(f"{title} is ignored {why} (or --keep {shown}).")
    return True


def _shares_its_name(entry: ListedClass, lines: Lines) -> bool:
    return any(other is not entry and other.name == entry.name for other in lines.values())
