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
    names = [name for name, group in splits.items() for _ in group]
    pictures = [fact for group in splits.values() for fact in group]
    if len(set(names)) < 2:
        return
    exact = list(same_pixels(pictures))
    same = groups_of(len(pictures), exact)
    alike = groups_of(len(pictures), chain(exact, look_alikes(pictures, SAME)))
    # Many look alike only in a video or under a fixed camera. Then nothing but equal pixels makes a copy.
    leaks = _leaks(names, [group for group in alike if len(group) <= _MOST_COPIES])
    in_train = names.count("train")
    leaks = (leaks if 2 * sum(names[at] == "train" for at in leaks) <= in_train else {}) | _leaks(names, same)
    dropped = {at for at in leaks if names[at] == "train"}
    if dropped and len(dropped) == in_train:  # nothing would be left to train on, so the copies go instead
        firsts = {pictures[at].digest: at for at in dropped}
        leaks = {
            at: firsts[p.digest] for at, p in enumerate(pictures) if p.digest in firsts and at not in dropped
        }
        dropped = set(leaks)
    for at, other in leaks.items():
        one, two = f"{pictures[at].image} ({names[at]})", f"{pictures[other].image} ({names[other]})"
        done = f"It is left out of {names[at]}. " if at in dropped else ""
        message = f"{one} is the same picture as {two}. {done}Keep it in one split only."
        findings.warn(TWO_SPLITS, pictures[at].image, message)
    for name in splits:
        splits[name] = [fact for at, fact in enumerate(pictures) if names[at] == name and at not in dropped]


def _leaks(names: Sequence[str], groups: Sequence[Sequence[int]]) -> dict[int, int]:
    """For each picture with a copy in a later split (train, val, test), that copy."""
    return {at: group[-1] for group in groups for at in group if names[at] != names[group[-1]]}


def separate_ground(splits: dict[str, list[Facts]], options: DataOptions, findings: Findings) -> None:
    """Take tiles that overlap held-out ones out of training. Where that is most of them, the split is wrong."""
    placed = [(name, fact) for name, group in splits.items() for fact in group]
    if options.ignore_georeference or len({name for name, _ in placed}) < 2:
        return
    infos = [fact.info for _, fact in placed]
    names = [Path(fact.image.name) for _, fact in placed]
    if len(set(names)) < len(names):  # each folder counts from its own corner
        names = [fact.image for _, fact in placed]
    pairs = named_overlaps(names, infos).tolist()
    # One place for all is a site seen many times, or a georeference that was copied to every tile.
    if len({(info.crs, info.transform) for info in infos if info.transform}) > 1:
        pairs += shared_ground(infos).tolist()
    overlaps: dict[Path, tuple[str, Path]] = {}
    for pair in pairs:
        for at, other_at in (pair, pair[::-1]):
            (name, fact), (other_name, other) = placed[at], placed[other_at]
            if name == "train" and other_name != "train":
                overlaps.setdefault(fact.image, (other_name, other.image))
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
