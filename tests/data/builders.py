"""Small data folders, written the way that other tools write them."""

import json
import zlib

import numpy as np
from PIL import Image

from msnet.data import DataOptions, inspect_dataset, read_labels

SIZE = (40, 56)
COLOURS = np.array([(0, 0, 0), (200, 30, 30), (30, 60, 220), (40, 200, 60)], np.uint8)


def save(path, content, palette=None, **options):
    """Text, JSON, or an array as an image."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        image = Image.fromarray(content)
        if palette is not None:
            image.putpalette(np.asarray(palette, np.uint8).tobytes().ljust(768, b"\0"))
        image.save(path, **options)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return path


def photo(seed, size=SIZE):
    """A smooth picture that is unlike every other seed's."""
    rng = np.random.default_rng(zlib.crc32(str(seed).encode()))
    coarse = Image.fromarray(rng.integers(0, 256, (5, 5, 3), np.uint8))
    return np.array(coarse.resize(size[::-1], Image.Resampling.BICUBIC))


def rows(seed, classes=3, size=SIZE):
    """Class 0, with a patch of each other class at a place of the seed's own."""
    rng = np.random.default_rng(zlib.crc32(str(seed).encode()))
    labels, step = np.zeros(size, np.uint8), size[1] // classes
    for row in range(1, classes):
        top = rng.integers(0, size[0] // 2)
        labels[top : top + rng.integers(size[0] // 4, size[0] // 2), row * step : row * step + step - 2] = row
    return labels


def folder(root, masks, suffix=".png", **options):
    """images/N.png with masks/N`suffix`, for each array in `masks`."""
    for number, mask in enumerate(masks):
        save(root / f"images/{number}.png", photo(f"{root.name}{number}", mask.shape[:2]))
        save(root / f"masks/{number}{suffix}", mask, **options)
    return root


def valued(*values, count=3):
    """Masks whose classes have these values or colours."""
    table = np.array(values, np.uint16 if np.max(values) > 255 else np.uint8)
    return [table[rows(seed, len(values))] for seed in range(count)]


def look(root, table=None, **options):
    return inspect_dataset(root, DataOptions(**options), classes=table)


def read(root, table=None, **options):
    """A data set that has no fatal problem."""
    dataset = look(root, table, **options)
    assert not faults(dataset)
    return dataset


def faults(dataset):
    return [problem for problem in dataset.problems if problem.fatal]


def labels_of(dataset):
    return [read_labels(sample, dataset.classes) for sample in dataset.split("all")]


def names_at(dataset, number=0):
    """(H, W) class names of one sample, "-" where ignored."""
    return np.array([*dataset.classes.names, "-"])[labels_of(dataset)[number]]
