"""Which images train the model, and which judge it."""

import dataclasses
import hashlib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from msnet.data import DataOptions, Dataset, Sample, hold_out, open_dataset, with_accepted
from msnet.data.sample import blocks_of
from msnet.data.splitting.holdout import VAL_SHARE
from msnet.data.splitting.related import related_groups
from msnet.errors import DataError
from msnet.evaluation.strokes import are_strokes
from msnet.progress import note
from msnet.store import SeenImage

_FEWEST_TO_SPARE = 50  # images with strokes; of fewer, none is held out

Samples = tuple[Sample, ...]


@dataclass(frozen=True)
class Splits:
    dataset: Dataset
    train: Samples  # with their accepted predictions
    val: Samples  # empty where there is too little data to hold any out
    seen: frozenset[str]  # digests of the images that the starting model was trained on
    scored: Samples  # `val`, or else the training images with only what a person labelled
    strokes: bool  # whether the training labels are strokes

    def fingerprints(self) -> dict[str, str]:
        """For each image: a digest of its pixels, its labels and its split."""
        fingerprints = {}
        for split, samples in (("training", self.train), ("validation", self.val)):
            for sample in samples:
                block = list(sample.window) if sample.window else ""
                digest = hashlib.sha256(f"{sample.digest} {sample.label_digest}".encode())
                fingerprints[f"{split} image {sample.name}{block}"] = digest.hexdigest()[:16]
        return fingerprints

    def unused(self) -> list[str]:
        """The images that were offered for training and are on neither side, such as those in a gap."""
        used = {sample.name for sample in self.train + self.val}
        return [sample.name for sample in _offered(self.dataset) if sample.name not in used]


def split_dataset(
    dataset: Dataset,
    val: Path | None,
    options: DataOptions,
    *,
    seed: int = 0,
    val_share: float | None = None,
    strokes: bool | None = None,
    seen: frozenset[str] = frozenset(),
    stored: Mapping[str, Sequence[SeenImage]] | None = None,
) -> Splits:
    """Hold out validation images if there are none; a `stored` run's, if given. Never from the test split."""
    train = _offered(dataset)
    if strokes is None:
        strokes = are_strokes(train, dataset.classes)
    if val is not None:
        held_out = _second_folder(val, dataset, options)
        judged = {sample.digest for sample in held_out}
        unshared = tuple(sample for sample in train if sample.digest not in judged)
        if len(unshared) < len(train):
            shared = len(train) - len(unshared)
            note(f"{shared} images of {dataset.root} are also in {val}, and are left out of training.")
        train = unshared
    elif "val" in dataset.splits:
        held_out = dataset.splits["val"]
    elif stored:
        train, held_out = _restored(train, stored["train"], dataset), _restored(train, stored["val"], dataset)
    elif strokes and not val_share and len(_labelled(train)) < _FEWEST_TO_SPARE:
        held_out = ()
    else:
        train, held_out = _held_out(train, dataset, seed, val_share or VAL_SHARE, seen)

    scored = _labelled(train) or train
    train = tuple(with_accepted(sample, dataset.classes) for sample in train)
    # An image with no label would only take up the batch. A stored run keeps the images that it has.
    listed = {entry.digest for entry in (stored or {}).get("train", ())}
    train = tuple(sample for sample in train if sample.counts or sample.digest in listed)
    if len({index for sample in train for index in sample.counts}) < 2:
        raise DataError(
            f"The training images of {dataset.root} show fewer than two classes, so there is nothing to tell "
            "apart. Check the masks, the splits and --ignore."
        )
    if not _labelled(held_out):
        held_out = ()
        note("No labelled image is held out for validation, so the scores will be on training images.")
    known = sum(sample.digest in seen for sample in held_out)
    if known:
        note(f"The run of --init was trained on {known} of the validation images, so the scores lean high.")
    return Splits(dataset, train, held_out, seen, held_out or scored, strokes)


def _labelled(samples: Samples) -> Samples:
    return tuple(sample for sample in samples if sample.counts)


def _offered(dataset: Dataset) -> Samples:
    train = dataset.splits.get("train") or dataset.splits.get("all") or ()
    train += dataset.accepted_only
    if not train:
        raise DataError(
            f"{dataset.root} has no training split, only {' and '.join(dataset.splits)}. Put the training "
            "images in a folder named train."
        )
    return train


def _second_folder(val: Path, dataset: Dataset, options: DataOptions) -> Samples:
    pathless = dataclasses.replace(options, classes=None, images=None, masks=None, split_lists=None)
    other = open_dataset(val, pathless, classes=dataset.classes)
    if "val" not in other.splits and len(other.splits) > 1:
        splits = " and ".join(other.splits)
        raise DataError(f"{val} has the splits {splits}, but no val. Give --val one of them.")
    return other.splits.get("val") or other.split("all")


def _held_out(
    samples: Samples, dataset: Dataset, seed: int, share: float, seen: Collection[str]
) -> tuple[Samples, Samples]:
    """Images that the starting model knows, or their like, cannot judge it, unless there are no others."""
    # Held out, their accepted predictions would neither teach nor judge.
    accepted = tuple(sample for sample in samples if sample.accepted)
    samples = tuple(sample for sample in samples if not sample.accepted)
    if not samples:
        return accepted, ()
    seen = set(seen)
    for group in related_groups(samples) if seen else ():
        digests = {sample.digest for sample in group}
        if digests & seen:
            seen |= digests
    new = tuple(sample for sample in samples if sample.digest not in seen)
    known = tuple(sample for sample in samples if sample.digest in seen)
    if len(new) < 2:
        new, known = samples, ()
    share = min(share * len(samples) / len(new), max(share, 0.5))
    rest, held_out = hold_out(new, dataset.classes, seed, share)
    train = (*known, *rest, *accepted)
    if held_out:
        noun = "blocks" if any(sample.window for sample in held_out) else "images"
        note(f"No validation split: holding out {len(held_out)} of {len(train) + len(held_out)} {noun}.")
    return train, tuple(held_out)


def _restored(samples: Samples, entries: Sequence[SeenImage], dataset: Dataset) -> Samples:
    """The images and blocks that a run lists, in its order. Those that are gone are left out."""
    by_name = {sample.name: sample for sample in samples}
    restored = []
    for entry in entries:
        sample = by_name.get(entry.name)
        if sample and entry.window:
            restored += blocks_of(sample, dataset.classes, [entry.window])
        elif sample:
            restored.append(sample)
    return tuple(restored)
