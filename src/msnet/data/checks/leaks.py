"""Keeping out of training what the user's own splits hold out: copies, and tiles of the same ground."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from msnet.data.options import DataOptions
from msnet.data.problems import TWO_SPLITS, Findings
from msnet.data.reading.scan import Facts
from msnet.data.splitting.duplicates import SAME, groups_of, look_alikes, same_pixels
from msnet.data.splitting.shared_ground import named_overlaps, shared_ground

_MOST_COPIES = 8


def separate_copies(splits: dict[str, list[Facts]], findings: Findings) -> None:
    """Report pictures that are in two splits, and take them out of training, where they would leak."""
    names, pictures = _in_one_list(splits)
    if len(set(names)) < 2:
        return
    in_train = {at for at, name in enumerate(names) if name == "train"}
    exact = list(same_pixels(pictures))
    same = groups_of(len(pictures), exact)
    alike = groups_of(len(pictures), chain(exact, look_alikes(pictures, SAME)))
    # Many look alike only in a video or under a fixed camera. Then nothing but equal pixels makes a copy.
    leaks = _leaks(names, [group for group in alike if len(group) <= _MOST_COPIES])
    if 2 * len(in_train.intersection(leaks)) > len(in_train):
        leaks = {}
    leaks |= _leaks(names, same)
    dropped = in_train.intersection(leaks)
    if dropped and dropped == in_train:  # nothing would be left to train on, so the copies go instead
        leaks = _copies_of(in_train, pictures)
        dropped = set(leaks)
    for at, other in leaks.items():
        one, two = f"{pictures[at].image} ({names[at]})", f"{pictures[other].image} ({names[other]})"
        done = f"It is left out of {names[at]}. " if at in dropped else ""
        message = f"{one} is the same picture as {two}. {done}Keep it in one split only."
        findings.warn(TWO_SPLITS, pictures[at].image, message)
    for name in splits:
        splits[name] = []
    for at, fact in enumerate(pictures):
        if at not in dropped:
            splits[names[at]].append(fact)


def _in_one_list(splits: dict[str, list[Facts]]) -> tuple[list[str], list[Facts]]:
    """The name of each picture's split, and the pictures."""
    names, pictures = [], []
    for name, group in splits.items():
        names += [name] * len(group)
        pictures += group
    return names, pictures


def _copies_of(originals: set[int], pictures: Sequence[Facts]) -> dict[int, int]:
    """For each other picture with the pixels of one of `originals`, that one."""
    by_digest = {pictures[at].digest: at for at in originals}
    copies = {}
    for at, picture in enumerate(pictures):
        if picture.digest in by_digest and at not in originals:
            copies[at] = by_digest[picture.digest]
    return copies


def _leaks(names: Sequence[str], groups: Sequence[Sequence[int]]) -> dict[int, int]:
    """For each picture with a copy in a later split (train, val, test), that copy."""
    leaks = {}
    for group in groups:
        last = group[-1]
        for at in group:
            if names[at] != names[last]:
                leaks[at] = last
    return leaks


def separate_ground(splits: dict[str, list[Facts]], options: DataOptions, findings: Findings) -> None:
    """Take tiles that overlap held-out ones out of training. Where that is most of them, the split is wrong."""
    names, pictures = _in_one_list(splits)
    if options.ignore_georeference or len(set(names)) < 2:
        return
    infos = [fact.info for fact in pictures]
    paths = [Path(fact.image.name) for fact in pictures]
    if len(set(paths)) < len(paths):  # each folder counts from its own corner
        paths = [fact.image for fact in pictures]
    pairs = named_overlaps(paths, infos).tolist()
    # One place for all is a site seen many times, or a georeference that was copied to every tile.
    if len({(info.crs, info.transform) for info in infos if info.transform}) > 1:
        pairs += shared_ground(infos).tolist()
    overlaps: dict[Path, tuple[str, Path]] = {}
    for pair in pairs:
        for at, other in (pair, pair[::-1]):
            if names[at] == "train" and names[other] != "train":
                overlaps.setdefault(pictures[at].image, (names[other], pictures[other].image))
    if not overlaps:
        return
    image, (split, other_image) = next(iter(overlaps.items()))
    message = (
        f"{len(overlaps)} of {len(splits['train'])} training images share ground with held-out ones, as {image} "
        f"does with {other_image} ({split})."
    )
    if 2 * len(overlaps) > len(splits["train"]):
        fix = (
            "Scores there would flatter the model. Split by area, or put all tiles in one split for training to "
            "divide; or give --ignore-georeference if the splits are meant to show one place at other times."
        )
        findings.fail("same ground in two splits", image, f"{message} {fix}")
        return
    splits["train"] = [fact for fact in splits["train"] if fact.image not in overlaps]
    findings.leave("they share ground with held-out images", *overlaps)
    findings.warn("same ground in two splits", image, f"{message} They are left out of training.")
