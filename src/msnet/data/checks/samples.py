"""Checks on a data set as a whole."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain
from pathlib import Path

from msnet.classes import ClassTable
from msnet.data.discovery.names import meaning
from msnet.data.labels import MaskFile
from msnet.data.problems import TWO_SPLITS, Findings, listing
from msnet.data.reading.scan import Facts
from msnet.data.sample import Sample
from msnet.data.splitting.duplicates import SAME, groups_of, look_alikes, same_pixels

_MOST_COPIES = 8


def separate_splits(splits: dict[str, list[Facts]], findings: Findings) -> None:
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


def check_samples(
    root: Path,
    splits: Mapping[str, Sequence[Sample]],
    classes: ClassTable,
    findings: Findings,
    own_table: bool,
) -> None:
    samples = [sample for group in splits.values() for sample in group]
    if not samples:
        return
    _check_bands(samples, findings)
    present = {name: {row for sample in group for row in sample.counts} for name, group in splits.items()}
    everywhere = set().union(*present.values())
    if len(everywhere) < (2 if own_table else 1):
        only = f"only one class, {classes.names[min(everywhere)]}" if everywhere else "no class at all"
        findings.fail(
            "too few classes",
            root,
            f"The labels in {root} hold {only}, so there is nothing to tell apart. "
            "Check that the masks were exported with their classes, and what is ignored.",
        )
        return
    if own_table and len(classes) == 2:
        _check_class_folders(root, samples, findings)
    commonest = Counter[int]()
    for sample in samples:
        commonest.update(sample.counts)
    background = {commonest.most_common(1)[0][0]}
    for sample in samples:
        path = sample.labels.path
        if not sample.counts:
            findings.warn("empty mask", path, f"{path} has no labelled pixel for {sample.name}. Label it.")
        elif set(sample.counts) == background and path != sample.image:
            name = classes.names[min(background)]
            message = f"{path} holds nothing but {name} for {sample.name}. If that is not so, label it."
            findings.warn("empty mask", path, message)
    for name, rows in present.items():
        if missing := [classes.names[row] for row in sorted(everywhere - rows)]:
            cost = "cannot be learnt" if name == "train" else "cannot be scored there"
            message = (
                f"{name} has no {listing(missing)}, which {cost}. Move some images with them into {name}."
            )
            findings.warn("class missing from a split", root, message)


def _check_class_folders(root: Path, samples: Sequence[Sample], findings: Findings) -> None:
    """Binary masks in cat/ and dog/ may be two classes, or one class from two sources. Nothing tells which."""
    folders: dict[tuple[str, ...], Path] = {}
    for folder in sorted({s.labels.path.parent for s in samples if isinstance(s.labels, MaskFile)}):
        named = (re.sub(r"\d", "", word) for part in folder.parts for word in meaning(part).rest)
        folders.setdefault(tuple(filter(None, named)), folder)
    if len(folders) > 1:
        first, second, *_ = folders.values()
        findings.warn(
            "folders are not classes",
            root,
            f"The binary masks in {first} and {second} are read as the same class. If each folder is a class "
            "of its own, save its masks with a value of its own: 1, 2 and so on.",
        )


def _check_bands(samples: Sequence[Sample], findings: Findings) -> None:
    """Grey and colour may mix. Other band counts and value types cannot share one model's input."""

    def sort(sample: Sample) -> tuple[int, str]:
        return 3 if sample.bands == 1 else sample.bands, "float" if "float" in sample.dtype else sample.dtype

    usual = Counter(map(sort, samples)).most_common(1)[0][0]
    example = next(sample for sample in samples if sort(sample) == usual)
    for sample in samples:
        if sort(sample) != usual:
            findings.fail(
                "images of different kinds",
                sample.image,
                f"{sample.image} has {sample.bands} bands of {sample.dtype}, but most images have "
                f"{example.bands} of {example.dtype}, as {example.image} does. Save them all one way.",
            )
