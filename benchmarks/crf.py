"""The speed and agreement table of docs/crf.md: msnet.crf beside pydensecrf, on your photographs.

    python benchmarks/crf.py PHOTO...

Needs the `bench` extra. The probabilities are made up: blobs that ignore the picture, plus noise, so that
the CRF has many labels to change.
"""

import argparse
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from pydensecrf.densecrf import DenseCRF2D

from msnet.crf import CRFSettings, refine

SIZE = (500, 375)
REPEATS = 3


def made_up_probabilities(classes: int, size: tuple[int, int], seed: int) -> np.ndarray:
    random = np.random.default_rng(seed)
    blobs = random.standard_normal((classes, size[1] // 32, size[0] // 32), np.float32)
    logits = 2 * np.stack([Image.fromarray(blob).resize(size, Image.Resampling.BICUBIC) for blob in blobs])
    odds = np.exp(logits + random.standard_normal(logits.shape, np.float32))
    return odds / odds.sum(0)


def peer(image: np.ndarray, probabilities: np.ndarray, settings: CRFSettings) -> np.ndarray:
    classes, height, width = probabilities.shape
    crf = DenseCRF2D(width, height, classes)
    crf.setUnaryEnergy(-np.log(probabilities).reshape(classes, -1))
    crf.addPairwiseGaussian(settings.smoothness_xy, settings.smoothness_weight)
    crf.addPairwiseBilateral(
        settings.appearance_xy, settings.appearance_rgb, image, settings.appearance_weight
    )
    return np.asarray(crf.inference(settings.iterations)).reshape(probabilities.shape)


def side_by_side(photos: list[np.ndarray], classes: int) -> str:
    """One row: means over the photographs of each contender's best time, and the worst agreement."""
    contenders = [peer, refine, partial(refine, threads=1)]
    seconds, agreement, changed = np.full((len(photos), 3), np.inf), [], []
    for index, photo in enumerate(photos):
        probabilities = made_up_probabilities(classes, SIZE, index)
        labels = {}
        for column, contender in [*enumerate(contenders)] * REPEATS:
            start = time.perf_counter()
            result = contender(photo, probabilities, CRFSettings())
            seconds[index, column] = min(seconds[index, column], time.perf_counter() - start)
            labels[contender] = result.argmax(0)
        agreement.append(np.mean(labels[peer] == labels[refine]))
        changed.append(np.mean(labels[peer] != probabilities.argmax(0)))
    theirs, ours, single = seconds.mean(0) * 1000
    return (
        f"| {classes} | {theirs:.0f} | {ours:.0f} | {theirs / ours:.1f}x | {single:.0f} "
        f"| {np.mean(changed):.0%} | {min(agreement):.2%} |"
    )


def growth(photos: list[np.ndarray], across: int, down: int) -> str:
    """One row for a mosaic of the photographs, which keeps their detail; enlarging would smooth it away."""
    tiles = [[photos[(y * across + x) % len(photos)] for x in range(across)] for y in range(down)]
    mosaic = np.vstack([np.hstack(row) for row in tiles])
    images = photos if across == down == 1 else [mosaic]
    height, width = images[0].shape[:2]
    probabilities = made_up_probabilities(21, (width, height), 0)
    seconds, peaks = np.full(len(images), np.inf), []
    for index, image in enumerate(images):
        for _ in range(REPEATS):
            start = time.perf_counter()
            refine(image, probabilities)
            seconds[index] = min(seconds[index], time.perf_counter() - start)
        tracemalloc.start()
        refine(image, probabilities)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    return f"| {width}x{height} | {seconds.mean() * 1000:.0f} | {np.mean(peaks) / 2**20:.0f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", nargs="+", type=Path)
    parser.add_argument("--classes", nargs="+", type=int, default=[2, 21, 150])
    arguments = parser.parse_args()
    photos = [np.array(Image.open(path).convert("RGB").resize(SIZE)) for path in arguments.photos]
    refine(photos[0], made_up_probabilities(2, SIZE, 0))  # compile, or load what was compiled

    print("| classes | pydensecrf, ms | msnet, ms | speed-up | one thread, ms | labels changed | agreement |")
    print("|---|---|---|---|---|---|---|")
    for classes in arguments.classes:
        print(side_by_side(photos, classes), flush=True)
    print("\n| size, 21 classes | ms | peak MiB |\n|---|---|---|")
    print(growth(photos, 1, 1), growth(photos, 5, 2), sep="\n")


if __name__ == "__main__":
    main()
