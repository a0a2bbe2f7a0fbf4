"""Drawn data sets of the kinds that DINOv2 is weak at. Each has look-alikes, so no threshold solves it."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw
from scipy import ndimage

Pair = tuple[np.ndarray, np.ndarray]  # pixels, labels


def _noise(rng: Generator, shape: tuple[int, int], grain: float | tuple[float, float]) -> np.ndarray:
    """Smooth noise of deviation 1, whose features are `grain` pixels long."""
    coarse = rng.standard_normal(np.ceil(np.divide(shape, grain)).astype(int) + 1, dtype=np.float32)
    field = np.asarray(Image.fromarray(coarse).resize(shape[::-1], Image.Resampling.BICUBIC))
    return field / field.std()


def _wander(rng: Generator, shape: tuple[int, int], steps: int, bend: float, width: int) -> np.ndarray:
    """Where a line lies that turns by about `bend` radians every 10 pixels."""
    angles = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, bend, steps))
    points = np.cumsum(10 * np.c_[np.cos(angles), np.sin(angles)], axis=0)
    points += rng.uniform(0.2, 0.8, 2) * shape[::-1] - points.mean(axis=0)
    canvas = Image.new("1", shape[::-1])
    ImageDraw.Draw(canvas).line(points.ravel().tolist(), fill=1, width=width)
    return np.asarray(canvas)


def _blob(rng: Generator, shape: tuple[int, int], long: float, short: float, lobes: int = 0) -> Pair:
    """The rows and columns of an ellipse with these half-axes, anywhere and at any angle."""
    reach = int(1.4 * long) + 1
    down, across = np.mgrid[-reach : reach + 1, -reach : reach + 1]
    turned = (across + 1j * down) * np.exp(1j * rng.uniform(0, np.pi))
    edge = 1 + 0.2 * np.sin(lobes * np.angle(turned))
    inside = np.hypot(turned.real / long, turned.imag / short) <= edge
    rows, columns = down[inside] + rng.integers(shape[0]), across[inside] + rng.integers(shape[1])
    within = (rows >= 0) & (rows < shape[0]) & (columns >= 0) & (columns < shape[1])
    return rows[within], columns[within]


def _ground(rng: Generator, shape: tuple[int, int], colour: tuple[int, int, int]) -> np.ndarray:
    light = sum(amount * _noise(rng, shape, grain) for grain, amount in ((150, 14), (20, 7), (3, 7)))
    return light[..., None] + rng.normal(colour, 10).astype(np.float32)


def _photograph(rng: Generator, light: np.ndarray, grain: float) -> np.ndarray:
    """A little blur and sensor noise, in 8 bits."""
    blurred = ndimage.gaussian_filter(light, 0.6, axes=(0, 1))
    return (
        (blurred + grain * rng.standard_normal(light.shape, dtype=np.float32)).clip(0, 255).astype(np.uint8)
    )


def tiny_objects(rng: Generator) -> Pair:
    """Beetles and seeds 3 to 8 pixels long on soil, among pebbles of their colours."""
    shape = 768, 1024
    light, labels = _ground(rng, shape, (120, 105, 85)), np.zeros(shape, np.uint8)
    tints = {1: (25, -40, -35), 2: (50, 45, 5)}
    for _ in range(40):
        light[_blob(rng, shape, *rng.uniform(6, 12, 2))] += rng.normal(tints[rng.integers(1, 3)], 10)
    for label, tint in tints.items():
        for _ in range(rng.integers(5, 20)):
            where = _blob(rng, shape, rng.uniform(2, 4), rng.uniform(1.5, 2))
            light[where] += rng.normal(tint, 8)
            labels[where] = label
    return _photograph(rng, light, 5), labels


def hairlines(rng: Generator) -> Pair:
    """Concrete with pores and straight joints. Two photographs in five have a crack, 2 pixels wide."""
    shape = 1200, 1600
    light, labels = _ground(rng, shape, (145, 143, 138)), np.zeros(shape, np.uint8)
    for _ in range(150):
        light[_blob(rng, shape, *rng.uniform(1, 3, 2))] -= rng.uniform(20, 50)
    light[_wander(rng, shape, 200, 0, 6)] -= rng.uniform(15, 40)
    if rng.random() < 0.4:
        crack = _wander(rng, shape, 90, 0.35, 2)
        light[crack] -= rng.uniform(30, 55)
        labels[crack] = 1
    return _photograph(rng, light, 4), labels


def industrial(rng: Generator) -> Pair:
    """Grey brushed steel under uneven light, with faint scratches, pits, and patches of rough scale."""
    shape = 512, 512
    light = rng.normal(125, 15) + 14 * _noise(rng, shape, 250) + 7 * _noise(rng, shape, (1.5, 90))
    labels = np.zeros(shape, np.uint8)
    for _ in range(rng.integers(3)):
        where = _blob(rng, shape, rng.uniform(30, 70), rng.uniform(20, 30), 3)
        light[where] += 7 * _noise(rng, shape, 2.5)[where]
        labels[where] = 3
    for _ in range(rng.integers(3)):
        scratch = _wander(rng, shape, rng.integers(8, 30), 0.03, rng.integers(3, 6))
        light[scratch] += rng.uniform(12, 25)
        labels[scratch] = 1
    for _ in range(rng.integers(6)):
        where = _blob(rng, shape, *rng.uniform(3, 7, 2))
        light[where] -= rng.uniform(14, 28)
        labels[where] = 2
    return _photograph(rng, light, 4), labels


def microscope(rng: Generator) -> Pair:
    """Crowded nuclei in a dim 16-bit image with shot noise and haze. Their rims are a class, to part them."""
    shape = 512, 512
    light, cells = 30 + 12 * np.abs(_noise(rng, shape, 90)), np.zeros(shape, np.int16)
    texture = 1 + 0.15 * _noise(rng, shape, 4)
    for number in range(1, rng.integers(60, 160)):
        where = _blob(rng, shape, rng.uniform(11, 20), rng.uniform(8, 12))
        light[where] = 40 + rng.uniform(20, 110) * texture[where]
        cells[where] = number
    rims = ndimage.maximum_filter(cells, 5) != ndimage.minimum_filter(cells, 5)
    labels = ((cells > 0) * (1 + rims)).astype(np.uint8)
    return (400 + 9 * rng.poisson(ndimage.gaussian_filter(light, 1.3))).astype(np.uint16), labels


def ten_images(rng: Generator) -> Pair:
    """Crop and weed on soil: equally green, and told apart by the outline of their leaves."""
    shape = 384, 512
    light, labels = _ground(rng, shape, (115, 95, 75)), np.zeros(shape, np.uint8)
    veins = 8 * _noise(rng, shape, 5)[..., None]
    for label in rng.integers(1, 3, 24):
        size = rng.uniform(14, 34)
        where = _blob(rng, shape, size, 0.5 * size) if label == 1 else _blob(rng, shape, size, 0.8 * size, 7)
        light[where] = rng.normal((75, 135, 60), 14) + veins[where]
        labels[where] = label
    return _photograph(rng, light * rng.uniform(0.7, 1.2), 4), labels


class Case(NamedTuple):
    draw: Callable[[Generator], Pair]
    classes: tuple[str, ...]
    images: dict[str, int]  # by split


CASES = {
    "tiny-objects": Case(tiny_objects, ("soil", "beetle", "seed"), {"train": 30, "val": 6, "test": 12}),
    "hairlines": Case(hairlines, ("concrete", "crack"), {"train": 30, "val": 6, "test": 12}),
    "industrial": Case(
        industrial, ("steel", "scratch", "pit", "scale"), {"train": 60, "val": 16, "test": 30}
    ),
    "microscope": Case(microscope, ("medium", "nucleus", "rim"), {"train": 30, "val": 6, "test": 12}),
    "ten-images": Case(ten_images, ("soil", "crop", "weed"), {"train": 10, "test": 30}),
}


def write_case(name: str, out: Path) -> None:
    case, rng = CASES[name], np.random.default_rng(0)
    for split, count in case.images.items():
        for number in range(count):
            for kind, array in zip(("images", "masks"), case.draw(rng), strict=True):
                path = out / kind / split / f"{split}-{number}.png"
                path.parent.mkdir(parents=True, exist_ok=True)
                picture = Image.fromarray(array)
                picture.save(path.with_suffix(".jpg") if array.ndim == 3 else path, quality=95)
    (out / "classes.txt").write_text("\n".join(case.classes) + "\n")
