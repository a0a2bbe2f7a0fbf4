"""Holding out validation data that shares nothing with what is trained on."""

import random
from collections.abc import Collection, Sequence
from pathlib import PurePosixPath

import numpy as np

from msnet.classes import ClassTable
from msnet.data.sample import Sample
from msnet.data.splitting.blocks import grid, labelled_blocks, less_the_gap
from msnet.data.splitting.duplicates import sharing
from msnet.data.splitting.graphs import components
from msnet.data.splitting.held_groups import Chooser
from msnet.data.splitting.related import Relations, find_relations
from msnet.data.splitting.shared_ground import NO_PAIRS
from msnet.progress import note

VAL_SHARE = 0.15
_ENOUGH = 5  # subfolders, or pictures, for whole ones to be held out
_ATTEMPTS = 5

Split = tuple[tuple[Sample, ...], tuple[Sample, ...]]


def hold_out(samples: Sequence[Sample], classes: ClassTable, seed: int, share: float = VAL_SHARE) -> Split:
    """(train, val), with about `share` of the labelled pixels in val; val is empty only for one small picture.

    Related samples stay on one side, and those in a gap between the sides are on neither. Every class stays in train.
    """
    samples = sorted(samples, key=lambda sample: sample.name)
    large = any(len(grid(sample)) > 3 for sample in samples)
    if len(samples) < 2 and not large:
        return tuple(samples), ()
    rng = random.Random(seed)
    relations = find_relations(samples)
    pictures = components(len(samples), relations.copies)
    places = components(len(samples), np.concatenate([relations.copies, relations.ground]))

    split = None
    if not large or len(pictures) >= _ENOUGH:
        split = _hold_out_related(samples, relations, rng, share)
    if split is None and large and len(places) < _ENOUGH:
        # Copies are left out, since a flipped one would show the held-out blocks.
        originals = [samples[group[0]] for group in pictures]
        related = len(components(len(samples), np.concatenate(relations))) < len(pictures)
        split = _hold_out_blocks(originals, classes, rng, share, related)
    return split or _hold_out_any(samples, relations, rng, share)


def _hold_out_related(
    samples: Sequence[Sample], relations: Relations, rng: random.Random, share: float
) -> Split | None:
    """Whole subfolders, else whole groups, else a cut with a gap. None if each misses the share by far."""
    chooser = Chooser(samples, share, rng)
    links = np.concatenate(relations)
    folders = np.array(sharing([PurePosixPath(sample.name).parent for sample in samples]), np.intp)
    by_folder = components(len(samples), np.concatenate([links, folders.reshape(-1, 2)]))
    if len(by_folder) >= _ENOUGH:
        held = chooser.whole_groups(by_folder)
        if chooser.is_fair(held):
            return _parted(samples, held)

    groups = components(len(samples), links)
    held = chooser.whole_groups(groups)
    # A few strays would not stand for an area or a video that is most of the data.
    largest = max(map(chooser.pixels, groups))
    if chooser.is_fair(held) and 3 * largest <= 2 * chooser.pixels(range(len(samples))):
        return _parted(samples, held)
    patch, gap = chooser.cut(relations.copies, links)
    if patch:
        if gap:
            note(f"Left out {len(gap)} image(s) that overlap or resemble held-out ones, as a gap.")
        return _parted(samples, patch, gap)
    if not held:
        return None
    return _parted(samples, held)


def _hold_out_any(samples: Sequence[Sample], relations: Relations, rng: random.Random, share: float) -> Split:
    """The last resort: the smallest group, whatever its share; and if all is one group, fewer kinds of relation."""
    class_counts = np.array([len(sample.counts) for sample in samples])
    for kinds in (3, 2, 1):
        surer = Relations(*relations[:kinds], *[NO_PAIRS] * (3 - kinds))
        split = _hold_out_related(samples, surer, rng, share)
        if split:
            break
        groups = components(len(samples), np.concatenate(surer))
        labelled = [group for group in groups if class_counts[group].any()]
        if len(labelled) > 1:
            smallest = min(labelled, key=lambda group: (len(group), class_counts[group].sum()))
            split = _parted(samples, smallest.tolist())
            break
    else:
        return tuple(samples), ()
    if kinds == 1 or (kinds == 2 and not len(relations.ground)):
        note(
            "All images show one place or scene, so the validation scores hold for that alone. "
            "To measure on another, give its images with --val."
        )
    return split


def _hold_out_blocks(
    wholes: Sequence[Sample], classes: ClassTable, rng: random.Random, share: float, related: bool
) -> Split | None:
    """Blocks of each picture. The gap can take most of a block's labels, so a poor draw is repeated."""
    blocks = labelled_blocks(wholes, classes, largest=2 * share)
    if len(blocks) < 2:
        return None
    relations = Relations(NO_PAIRS, NO_PAIRS, NO_PAIRS)
    if related:
        relations = find_relations(blocks)
    groups = components(len(blocks), np.concatenate(relations))
    chooser = Chooser(blocks, share, rng)
    best, most = None, 0
    for _ in range(_ATTEMPTS):
        held, gap = chooser.whole_groups(groups), set[int]()
        if related and not chooser.is_fair(held):
            held, gap = chooser.cut(relations.copies, np.concatenate(relations))
        train, outer = _parted(blocks, held, gap)
        val = less_the_gap(outer, train, wholes, classes)
        pixels = sum(sum(block.counts.values()) for block in val)
        if pixels > most:
            best, most = (train, val), pixels
        if 2 * pixels >= share * chooser.pixels(range(len(blocks))):
            break
    return best


def _parted(samples: Sequence[Sample], held: Collection[int], gap: Collection[int] = ()) -> Split:
    train = tuple(sample for at, sample in enumerate(samples) if at not in held and at not in gap)
    return train, tuple(samples[at] for at in sorted(held))
