"""A data folder as a torch Dataset, for a training loop of one's own. Nothing else in `data` imports torch."""

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torchvision import tv_tensors

from msnet.classes import IGNORE
from msnet.data import DataOptions, Dataset, Sample, hold_out, open_dataset, read_labels, read_pixels
from msnet.data.discovery.names import split_named
from msnet.errors import DataError


class SegmentationDataset(torch.utils.data.Dataset[tuple[Any, Any]]):
    """Gives (image, labels) as torchvision tv_tensors, or what `transform(image, labels)` makes of them.

    The image is (bands, H, W): uint8 if all files are 8-bit, and else float32 in 0..1 over the training
    images' range. The labels are (H, W) int64 positions in `classes`, and -1 where ignored.
    Without a validation split, "train" and "val" are those that `msnet train --seed SEED` makes.
    `options` are the fields of `DataOptions`, such as `ignore=(11,)`.
    """

    def __init__(
        self,
        root: str | os.PathLike[str],
        split: str = "train",
        transform: Callable[..., Any] | None = None,
        *,
        seed: int = 0,
        **options: Any,
    ) -> None:
        dataset = open_dataset(root, DataOptions(**options))
        self.classes = dataset.classes
        self.samples = _samples_of(dataset, split, seed)
        self.transform = transform
        everything = dataset.split("all")
        self.bands = max(sample.bands for sample in everything)
        self._range = None
        if any(sample.dtype != "uint8" for sample in everything):
            self._range = _value_range(dataset.splits.get("train") or everything, self.bands)

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> tuple[Any, Any]:
        sample = self.samples[index]
        pixels, valid = read_pixels(sample)
        rows = read_labels(sample, self.classes).astype(np.int64)
        pixels = np.broadcast_to(pixels, (*rows.shape, self.bands))  # a grey file among colour ones
        if self._range is not None:
            low, high = self._range
            pixels = np.nan_to_num((pixels - low) / (high - low)).clip(0, 1).astype(np.float32)
        if valid is not None:
            rows[~valid] = IGNORE
        image = tv_tensors.Image(pixels.transpose(2, 0, 1).copy())
        labels = tv_tensors.Mask(rows)
        if self.transform is not None:
            image, labels = self.transform(image, labels)
        return image, labels


def _samples_of(dataset: Dataset, split: str, seed: int) -> tuple[Sample, ...]:
    name = split_named(split)
    unsplit = dataset.splits.get("train") or dataset.splits.get("all")
    if name not in ("train", "val") or "val" in dataset.splits or not unsplit:
        return dataset.split(split)
    train, val = hold_out(unsplit, dataset.classes, seed)
    if name == "train":
        return train
    if not val:
        raise DataError(f"{dataset.root} has too few labelled images to hold any out. Label more.")
    return val


def _value_range(samples: Sequence[Sample], bands: int) -> tuple[Any, Any]:
    low = np.min([np.broadcast_to(sample.low, bands) for sample in samples], axis=0)
    high = np.max([np.broadcast_to(sample.high, bands) for sample in samples], axis=0)
    if bands == 3:  # one range for red, green and blue keeps the colours
        low, high = low.min(), high.max()
    return low, np.where(high > low, high, low + 1)
