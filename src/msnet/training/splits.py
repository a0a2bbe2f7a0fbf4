"""Which images train the model, and which judge it."""

import dataclasses
import hashlib
from dataclasses import dataclass
from pathlib import Path

from msnet.data import DataOptions, Dataset, Sample, hold_out, open_dataset
from msnet.errors import DataError
from msnet.progress import note


@dataclass(frozen=True)
class Splits:
    dataset: Dataset
    train: tuple[Sample, ...]
    val: tuple[Sample, ...]  # empty where there is too little data to hold any out
    seen: frozenset[str]  # digests of the images that the starting model was trained on

    def fingerprints(self) -> dict[str, str]:
        """For each image: a digest of its pixels, its labels and its split."""
        return {
            f"{split} image {sample.name}{list(sample.window or ()) or ''}": hashlib.sha256(
                f"{sample.digest} {sample.label_digest}".encode()
            ).hexdigest()[:16]
            for split, samples in (("training", self.train), ("validation", self.val))
            for sample in samples
        }


def load_splits(
    data: Path, val: Path | None, options: DataOptions, seed: int, val_share: float, seen: frozenset[str]
) -> Splits:
    """Check the data, and hold out validation images if it has none. The test split is never among these."""
    dataset = open_dataset(data, options)
    train = dataset.splits.get("train") or dataset.splits.get("all")
    if not train:
        raise DataError(
            f"{data} has no training split, only {' and '.join(dataset.splits)}. Put the training images in a "
            "folder named train."
        )
    if val is not None:
        pathless = dataclasses.replace(options, classes=None, images=None, masks=None)
        other = open_dataset(val, pathless, classes=dataset.classes)
        if "val" not in other.splits and len(other.splits) > 1:
            raise DataError(
                f"{val} has the splits {' and '.join(other.splits)}, but no val. Give --val one of them."
            )
        held_out = other.splits.get("val") or other.split("all")
        judged = {sample.digest for sample in held_out}
        if shared := sum(sample.digest in judged for sample in train):
            note(f"{shared} images of {data} are also in {val}, and are left out of training.")
            train = tuple(sample for sample in train if sample.digest not in judged)
    elif not (held_out := dataset.splits.get("val", ())):
        # Images that the starting model knows can teach it, but cannot judge it, unless there are no others.
        new = tuple(sample for sample in train if sample.digest not in seen)
        new = new if len(new) > 1 else train
        known = tuple(sample for sample in train if sample.digest in seen) if new is not train else ()
        share = min(val_share * len(train) / len(new), max(val_share, 0.5))
        rest, held_out = map(tuple, hold_out(new, dataset.classes, seed, share))
        train = known + rest
        if held_out:
            note(f"No validation split: holding out {len(held_out)} of {len(train) + len(held_out)} images.")
    if len({index for sample in train for index in sample.counts}) < 2:
        raise DataError(
            f"The training images of {data} show fewer than two classes, so there is nothing to tell apart. "
            "Check the masks, the splits and --ignore."
        )
    held_out = held_out if any(sample.counts for sample in held_out) else ()
    if not held_out:
        note("No labelled image is left for validation, so the scores will be on training images.")
    if known_before := sum(sample.digest in seen for sample in held_out):
        note(
            f"The run of --init was trained on {known_before} of the validation images, so the scores lean high."
        )
    return Splits(dataset, train, held_out, seen)
