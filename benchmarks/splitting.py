"""How many held-out images have a related one in training, after the automatic split. See docs/splits.md.

python benchmarks/splitting.py DATA      # DATA holds dubai, plants, cracks, camvid and coco-scenes
"""

import itertools
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from msnet.data import hold_out, open_dataset
from msnet.progress import console

Pictures = Iterator[tuple[NDArray[Any], Any]]  # each with what tells which others it is related to
SEEDS = 5
rng = np.random.default_rng(0)


def read(path: Path) -> NDArray[np.uint8]:
    return np.asarray(Image.open(path).convert("RGB"))


def tiles(data: Path, scenes: str, stride: int) -> Pictures:
    for scene in scenes:
        picture = read(data / f"dubai/Tile {scene}/images/image_part_005.jpg")
        starts = [range(0, length - 255, stride) for length in picture.shape[:2]]
        for top, left in itertools.product(*starts):
            yield picture[top : top + 256, left : left + 256], (scene, top, left)


def overlap(one: Any, other: Any) -> bool:
    return bool(one[0] == other[0] and abs(one[1] - other[1]) < 256 and abs(one[2] - other[2]) < 256)


def relit(folder: Path, shake: int, backdrop: NDArray[np.uint8] | None = None) -> Pictures:
    """Three shots of each image, or of its middle on `backdrop`, with other gamma, gain, shading and noise."""
    for path in sorted(folder.iterdir())[:39]:
        picture = read(path)
        if backdrop is not None:
            part = picture[100:220, 160:320]
            picture = backdrop.copy()
            picture[100:220, 160:320] = part
        for _ in range(3):
            top, left = rng.integers(0, shake, 2)
            shot = picture[top : top - shake, left : left - shake] / 255
            shading = 1 + rng.uniform(-0.4, 0.4) * np.linspace(-1, 1, shot.shape[1])[:, None]
            shot = 255 * shot ** rng.uniform(0.6, 1.6) * rng.uniform(0.5, 1.5) * shading
            yield shot + rng.normal(0, 3, shot.shape), path


def in_order(folder: Path) -> Pictures:
    for number, path in enumerate(sorted(folder.iterdir())):
        yield read(path), number


def measure(
    title: str, pictures: Pictures, related: Callable[[Any, Any], bool], shuffle: bool = True
) -> None:
    with tempfile.TemporaryDirectory() as name:
        root, facts = Path(name), {}
        for folder in ("images", "masks"):
            (root / folder).mkdir()
        for number, (picture, fact) in enumerate(pictures):
            stem = f"{rng.integers(10**9) if shuffle else number:09}"
            facts[stem] = fact
            Image.fromarray(picture.clip(0, 255).astype(np.uint8)).save(
                root / f"images/{stem}.jpg", quality=85
            )
            mask = np.indices(picture.shape[:2])[0] > rng.integers(50, 150)
            Image.fromarray(mask.astype(np.uint8)).save(root / f"masks/{stem}.png")
        dataset = open_dataset(root)
        held = leaked = kept = 0
        started = time.perf_counter()
        for seed in range(SEEDS):
            train, val = hold_out(dataset.split("all"), dataset.classes, seed)
            held += len(val)
            kept += len(train)
            for one in val:
                leaked += any(related(facts[one.image.stem], facts[other.image.stem]) for other in train)
        seconds = (time.perf_counter() - started) / SEEDS
    sizes = f"{len(facts)} | {kept / SEEDS:.0f} / {held / SEEDS:.0f}"
    print(f"| {title} | {sizes} | {leaked / held:.0%} | {seconds:.2f} s |", flush=True)


def main(data: Path) -> None:
    console.quiet = True
    same = lambda one, other: one == other  # noqa: E731
    measure("four scenes, tiles overlap by 50%", tiles(data, "1345", 128), overlap)
    measure("one scene, 50%", tiles(data, "7", 128), overlap)
    measure("one scene, 25%", tiles(data, "7", 192), overlap)
    measure("one scene, 10%", tiles(data, "7", 230), overlap)
    measure("one scene, no overlap", tiles(data, "7", 256), overlap)
    measure("plants, three lights", relit(data / "plants/images/train", 24), same)
    measure("cracks, three lights", relit(data / "cracks/images/train", 24), same)
    backdrop = read(data / "dubai/Tile 4/images/image_part_005.jpg")[:320, :480]
    measure("fixed camera, three lights", relit(data / "cracks/images/train", 6, backdrop), same)
    measure("video, within 3 frames", in_order(data / "camvid/val"), lambda a, b: abs(a - b) <= 3, False)
    measure("video at 1 Hz, next frame", in_order(data / "camvid/train"), lambda a, b: abs(a - b) <= 1, False)
    measure("unrelated photographs", in_order(data / "coco-scenes/images/train2017"), same)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
