"""Drawn street scenes with exact labels, so that the demo needs no data set."""

import colorsys
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

CLASSES = ("sky", "grass", "road", "house", "tree", "car", "lamp post")
_WIDTH, _HEIGHT = 320, 240


class _Scene:
    """Paints each shape twice: in colour on the picture, and as its class on the mask."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng
        self.image, self.mask = Image.new("RGB", (_WIDTH, _HEIGHT)), Image.new("L", (_WIDTH, _HEIGHT))

    def paint(self, name: str, shape: str, points: Any, hue: float, saturation: float, value: float) -> None:
        hsv = np.array([hue, saturation, value]) + self.rng.normal(0, (0.02, 0.08, 0.08))
        colour = tuple(int(255 * each) for each in colorsys.hsv_to_rgb(hsv[0] % 1, *hsv[1:].clip(0, 1)))
        getattr(ImageDraw.Draw(self.image), shape)(points, fill=colour)
        getattr(ImageDraw.Draw(self.mask), shape)(points, fill=CLASSES.index(name))

    def house(self, x: float, y: float, size: float) -> None:
        top = y - size * self.rng.uniform(0.9, 1.6)
        self.paint("house", "rectangle", (x - size, top, x + size, y), self.rng.random(), 0.35, 0.8)
        roof = [(x - 1.2 * size, top), (x + 1.2 * size, top), (x, top - 0.8 * size)]
        self.paint("house", "polygon", roof, 0.03, 0.6, 0.5)
        for left in (x - 0.7 * size, x + 0.25 * size):  # windows the colour of the sky
            window = (left, top + 0.2 * size, left + 0.45 * size, top + 0.6 * size)
            self.paint("house", "rectangle", window, 0.58, 0.4, 0.9)

    def tree(self, x: float, y: float, size: float) -> None:
        self.paint("tree", "rectangle", (x - size / 8, y - size, x + size / 8, y), 0.07, 0.7, 0.35)
        for dx, dy in self.rng.normal(0, size / 4, (5, 2)):
            left, top = x + dx - size / 2, y + dy - 1.8 * size
            self.paint("tree", "ellipse", (left, top, left + size, top + size), 0.32, 0.7, 0.42)

    def car(self, x: float, y: float, size: float) -> None:
        hue = self.rng.random()
        self.paint(
            "car", "ellipse", (x - 0.6 * size, y - size, x + 0.6 * size, y - 0.2 * size), hue, 0.5, 0.7
        )
        self.paint("car", "rectangle", (x - size, y - 0.6 * size, x + size, y - 0.15 * size), hue, 0.8, 0.8)
        for left in (x - 0.75 * size, x + 0.35 * size):
            self.paint(
                "car", "ellipse", (left, y - 0.35 * size, left + 0.4 * size, y + 0.05 * size), 0, 0, 0.1
            )

    def lamp_post(self, x: float, y: float, size: float) -> None:
        self.paint("lamp post", "rectangle", (x - 2, y - 3 * size, x + 2, y), 0.6, 0.1, 0.25)
        self.paint(
            "lamp post", "ellipse", (x - 6, y - 3 * size - 8, x + 6, y - 3 * size + 4), 0.15, 0.6, 0.95
        )


def draw_scene(rng: np.random.Generator) -> tuple[Image.Image, Image.Image]:
    """A picture, and its mask of indices into CLASSES."""
    scene = _Scene(rng)
    horizon = rng.uniform(0.4, 0.6) * _HEIGHT
    kerb, tilt = horizon + rng.uniform(20, 40), rng.uniform(-10, 10)
    scene.paint("sky", "rectangle", (0, 0, _WIDTH, _HEIGHT), 0.58, 0.4, 0.9)
    scene.paint("grass", "rectangle", (0, horizon, _WIDTH, _HEIGHT), 0.28, 0.6, 0.55)
    road = [(0, kerb), (_WIDTH, kerb + tilt), (_WIDTH, kerb + tilt + 45), (0, kerb + 45)]
    scene.paint("road", "polygon", road, 0.6, 0.05, 0.4)
    rows = [
        (scene.house, horizon + 6),
        (scene.tree, horizon + 12),
        (scene.lamp_post, kerb),
        (scene.car, kerb + 32),
    ]
    for draw, ground in rows:
        for _ in range(rng.integers(1, 4)):
            draw(rng.uniform(0, _WIDTH), ground, rng.uniform(18, 34))
    pixels = np.asarray(scene.image.filter(ImageFilter.GaussianBlur(0.7))) * rng.uniform(0.7, 1.1)
    pixels = pixels + rng.normal(0, 7, pixels.shape)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), scene.mask


def write_scenes(folder: Path, counts: dict[str, int], *, overwrite: bool = False) -> None:
    """Write a data folder with `counts` pairs in each split."""
    rng = np.random.default_rng(0)
    for split, count in counts.items():
        images, masks = folder / "images" / split, folder / "masks" / split
        images.mkdir(parents=True, exist_ok=overwrite)
        masks.mkdir(parents=True, exist_ok=overwrite)
        for number in range(count):
            image, mask = draw_scene(rng)
            image.save(images / f"{split}-{number:03}.jpg", quality=92)
            mask.save(masks / f"{split}-{number:03}.png")
    (folder / "classes.txt").write_text("\n".join(CLASSES) + "\n", encoding="utf-8")


def write_pictures(folder: Path, count: int, *, overwrite: bool = False) -> None:
    """Write `count` scenes with no labels."""
    rng = np.random.default_rng(0)
    folder.mkdir(parents=True, exist_ok=overwrite)
    for number in range(count):
        image, _ = draw_scene(rng)
        image.save(folder / f"scene-{number + 1:02}.jpg", quality=92)
