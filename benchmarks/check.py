"""Time and peak memory of `msnet check` on generated pairs of 500x375 (docs/data.md).

python benchmarks/check.py FOLDER [--pairs 1000 20000]

The pairs are written to FOLDER once, and used again by later runs. 20,000 take about 1 GB.
"""

import argparse
import io
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

WIDTH, HEIGHT, CLASSES = 500, 375, 21


def mask_file(rng: np.random.Generator) -> bytes:
    """A few outlined polygons, as in PASCAL VOC."""
    mask = Image.new("L", (WIDTH, HEIGHT))
    for _ in range(4):
        corners = (rng.random((9, 2)) * (WIDTH, HEIGHT)).ravel().tolist()
        ImageDraw.Draw(mask).polygon(corners, fill=int(rng.integers(1, CLASSES)), outline=255)
    content = io.BytesIO()
    mask.save(content, "PNG")
    return content.getvalue()


def write_pairs(folder: Path, count: int) -> None:
    """Every photo is different, with enough grain to give a JPEG of a photograph's size."""
    rng = np.random.default_rng(0)
    masks = [mask_file(rng) for _ in range(100)]
    grain = rng.integers(0, 32, (HEIGHT, WIDTH, 3), np.uint8)
    for number in range(count):
        split = "val" if number % 10 == 0 else "train"
        coarse = Image.fromarray(rng.integers(0, 224, (9, 12, 3), np.uint8))
        photo = np.asarray(coarse.resize((WIDTH, HEIGHT), Image.Resampling.NEAREST)) + grain
        for kind in ("images", "masks"):
            (folder / kind / split).mkdir(parents=True, exist_ok=True)
        Image.fromarray(photo).save(folder / "images" / split / f"{number}.jpg", quality=85)
        (folder / "masks" / split / f"{number}.png").write_bytes(masks[number % len(masks)])
    (folder / ".complete").touch()


def measure(folder: Path, count: int) -> tuple[float, float]:
    """Seconds and peak MiB of the whole command, in a process of its own (Linux)."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "msnet", "check", str(folder), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        result = json.load(process.stdout)
        _, status, usage = os.wait4(process.pid, 0)
    if status or result["pairs"] != count:
        sys.exit(f"The check of {folder} failed: {result['problems'][:1]}")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--pairs", type=int, nargs="+", default=[1000, 20000])
    arguments = parser.parse_args()
    print("| pairs | seconds | ms a pair | peak memory |\n|---|---|---|---|")
    for count in arguments.pairs:
        folder = arguments.folder / str(count)
        if not (folder / ".complete").exists():
            write_pairs(folder, count)
        seconds, memory = measure(folder, count)
        print(f"| {count:,} | {seconds:.1f} | {1000 * seconds / count:.1f} | {memory:.0f} MiB |", flush=True)


if __name__ == "__main__":
    main()
