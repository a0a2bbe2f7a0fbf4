"""Labelled clips made from CamVid's still images, and the measure of flicker. See docs/video.md."""

import io
import itertools
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

VOID = 11
THINGS = (8, 9, 10)  # cars, pedestrians and bicyclists


class Shot(NamedTuple):
    pixels: NDArray[np.uint8]
    labels: NDArray[np.uint8]


def read_split(camvid: Path, split: str, step: int = 1) -> list[Shot]:
    shots = []
    for path in sorted((camvid / split).iterdir())[::step]:
        labels = Image.open(camvid / f"{split}annot" / f"{path.stem}.png")
        shots.append(Shot(np.array(Image.open(path).convert("RGB")), np.array(labels)))
    return shots


def cut_out_things(shots: list[Shot]) -> list[Shot]:
    """Whole cars and people of a fair size, with VOID round them."""
    things = []
    for shot in shots:
        for label in THINGS:
            _, regions, boxes, _ = cv2.connectedComponentsWithStats((shot.labels == label).astype(np.uint8))
            for region, (left, top, width, height, area) in enumerate(boxes[1:], start=1):
                inside = left > 0 and left + width < shot.labels.shape[1]
                if inside and 45 < height < 140 and area > 0.4 * width * height:
                    box = np.s_[top : top + height, left : left + width]
                    labels = np.where(regions[box] == region, label, VOID).astype(np.uint8)
                    things.append(Shot(shot.pixels[box], labels))
    return things


def still_camera(scene: Shot, things: list[Shot], length: int, seed: int) -> list[Shot]:
    """A thing comes in at one side, crosses in 2 to 4 seconds, and leaves. The scene is empty half the time."""
    random = np.random.default_rng(seed)
    width = scene.labels.shape[1]
    clip: list[Shot] = []
    while len(clip) < length:
        thing, frames = things[random.integers(len(things))], random.integers(30, 60)
        path = np.linspace(-thing.labels.shape[1], width, frames)[:: random.choice([1, -1])]
        top = random.uniform(250, 320) - len(thing.labels)
        clip += [scene] * (frames // 2)
        clip += [_paste(scene, thing, left, top, 1.0) for left in path]
        clip += [scene] * (frames // 2)
    return [_record(shot, random) for shot in clip[:length]]


def drive(scene: Shot, things: list[Shot], length: int, seed: int) -> list[Shot]:
    """The camera goes forward and turns, so that near ground and walls move fastest. Things cross on their own."""
    random = np.random.default_rng(seed)
    height, width = scene.labels.shape
    rows, columns = np.mgrid[:height, :width].astype(np.float32)
    across, down = columns - width / 2, rows - height / 2
    nearness = 0.15 + np.maximum(down / height, np.abs(across) / width * 0.8) * 2
    speed, turn = random.uniform(0.005, 0.03), random.uniform(-4, 4)
    crossing = []
    for _ in range(4):
        place = random.uniform((-40, 120), (width, 200))
        crossing.append((things[random.integers(len(things))], place, random.uniform((-7, 0), (7, 1))))
    clip = []
    for number in range(length):
        shrink = 0.85 / (1 + speed * number * nearness)
        source = (width / 2 + across * shrink + turn * (number - length / 2), height / 2 + down * shrink)
        shot = Shot(
            cv2.remap(scene.pixels, *source, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT),
            cv2.remap(scene.labels, *source, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REFLECT),
        )
        for thing, place, velocity in crossing:
            shot = _paste(shot, thing, *(place + velocity * number), 0.6 + speed * number)
        clip.append(_record(shot, random))
    return clip


def _paste(scene: Shot, thing: Shot, left: float, top: float, scale: float) -> Shot:
    matrix, size = np.array([[scale, 0, left], [0, scale, top]]), scene.labels.shape[::-1]
    labels = cv2.warpAffine(thing.labels, matrix, size, flags=cv2.INTER_NEAREST, borderValue=VOID)
    pixels = cv2.warpAffine(thing.pixels, matrix, size, borderMode=cv2.BORDER_REPLICATE)
    shown = labels != VOID
    return Shot(np.where(shown[..., None], pixels, scene.pixels), np.where(shown, labels, scene.labels))


def _record(shot: Shot, random: np.random.Generator) -> Shot:
    """With a sensor's noise, and compressed."""
    noisy = shot.pixels + 2 * random.standard_normal(shot.pixels.shape, np.float32)
    file = io.BytesIO()
    Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(file, "jpeg", quality=90)
    return Shot(np.array(Image.open(file)), shot.labels)


class Flicker:
    """The share of pixels whose label differs from that of the same spot in the frame before.

    The motion is DIS flow's most careful preset at full size, not the one that prediction uses. A pixel counts
    if the flows forwards and backwards agree within a pixel, so that both frames show it.
    """

    def __init__(self, clip: list[Shot]) -> None:
        search = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
        greys = [cv2.cvtColor(shot.pixels, cv2.COLOR_RGB2GRAY) for shot in clip]
        height, width = greys[0].shape
        grid = np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)
        self._steps = []
        for before, after in itertools.pairwise(greys):
            back = search.calc(after, before, None)
            forth = cv2.remap(
                search.calc(before, after, None), grid + back, None, cv2.INTER_LINEAR, borderValue=(1e3, 1e3)
            )
            seen = np.linalg.norm(back + forth, axis=2) < 1
            self._steps.append(((grid + back).round().astype(np.int16), seen))

    def rate(self, masks: list[NDArray[np.uint8]]) -> float:
        changed = counted = 0
        for before, after, (positions, seen) in zip(masks, masks[1:], self._steps, strict=False):
            moved = cv2.remap(before, positions, None, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
            changed += np.count_nonzero((moved != after) & seen)
            counted += np.count_nonzero(seen)
        return changed / counted
