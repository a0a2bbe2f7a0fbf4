"""Time and peak memory of `msnet predict` on huge GeoTIFFs, and what tiling costs in mIoU.

    python benchmarks/mosaic.py RUN DATA --out DIR

DATA is the labelled folder that RUN was trained on. Needs the geo extra; Linux or macOS.
"""

import dataclasses
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cyclopts
import numpy as np
import rasterio
from rasterio.windows import Window

from msnet import data, images

MOST_WHOLE_PIXELS = 2_000_000  # at the model's scale; attention's memory grows with the square of it


def main(
    run: Path,
    folder: Path,
    /,
    *,
    out: Path,
    sides: tuple[int, ...] = (6000, 10_000),
    split: str | None = None,
) -> None:
    """Leave each mosaic in OUT, and its mask in OUT/masks. `split` is as in `msnet evaluate`."""
    samples = data.open_dataset(folder).split("all")
    print("| Mosaic | Seconds | Megapixels a second | Peak memory |\n|---|---|---|---|")
    for side in sides:
        mosaic = out / f"mosaic-{side}.tif"
        (out / "masks").mkdir(parents=True, exist_ok=True)
        write_mosaic(mosaic, [sample.image for sample in samples], side)
        with tempfile.TemporaryDirectory() as fresh:  # in an old folder, the finished mask would be skipped
            seconds, peak = measure("predict", run, mosaic, "--out", fresh, "--scaling", "tile")
            mask = shutil.move(Path(fresh, mosaic.name), out / "masks" / mosaic.name)
        with rasterio.open(mosaic) as source, rasterio.open(mask) as result:
            if (source.crs, source.transform, source.shape) != (result.crs, result.transform, result.shape):
                sys.exit(f"{mask} does not lie on {mosaic}.")
        rate = side**2 / 1e6 / seconds
        print(f"| {side:,} x {side:,} | {seconds:.0f} | {rate:.2f} | {peak / 2**30:.2f} GiB |", flush=True)
    compare_with_whole(run, folder, split)


def write_mosaic(path: Path, sources: list[Path], side: int) -> None:
    """Lay the images side by side at their own resolution, in rows as high as their lowest image."""
    infos = {source: images.image_info(source) for source in sources}
    first = infos[sources[0]]
    supply = itertools.cycle(source for source, info in infos.items() if info[2:4] == first[2:4])
    shape = {"height": side, "width": side, "count": first.bands, "dtype": first.dtype}
    place = {"crs": "EPSG:32640", "transform": rasterio.Affine(1, 0, 320_000, 0, -1, 2_790_000)}
    layout = {"tiled": True, "compress": "deflate", "zlevel": 1, "bigtiff": "if_safer"}
    with rasterio.open(path, "w", **shape, **place, **layout) as file:
        top = 0
        while top < side:
            row: list[Path] = []
            while sum(infos[source].width for source in row) < side:
                row.append(next(supply))
            height = min(side - top, *(infos[source].height for source in row))
            strip = np.hstack([images.read_image(source).pixels[:height] for source in row])[:, :side]
            file.write(strip.transpose(2, 0, 1), window=Window(0, top, side, height))
            top += height


def measure(*arguments: object) -> tuple[float, int]:
    """Seconds and peak resident bytes of one msnet command, start-up included."""
    started = time.perf_counter()
    child = subprocess.Popen([sys.executable, "-m", "msnet", *map(str, arguments)], stdout=sys.stderr)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit("msnet predict failed.")
    return time.perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def compare_with_whole(run: Path, folder: Path, split: str | None) -> None:
    # Imported late: a child process starts with its parent's memory counted as its peak.
    from msnet import Segmenter, store
    from msnet.evaluation import evaluate_samples, select_samples

    model, config = store.load_model(run)
    size, span = config.preprocessing.size, config.preprocessing.span
    samples = [
        sample
        for sample in select_samples(run, folder, data.DataOptions(), split).samples
        if sample.window is None
        and max(sample.height, sample.width) > span
        and sample.height * sample.width * (size / span) ** 2 <= MOST_WHOLE_PIXELS
    ]
    if not samples:
        sys.exit("No held-out image is both larger than a tile and small enough for one pass.")
    print(f"\n| {len(samples)} held-out images | mIoU | Seconds |\n|---|---|---|")
    for name, times in ((f"Tiles of {span} pixels", 1), ("One pass, same scale", 1000)):
        rule = dataclasses.replace(config.preprocessing, scaling="tile", size=size * times, span=span * times)
        result = evaluate_samples(Segmenter(model, dataclasses.replace(config, preprocessing=rule)), samples)
        print(f"| {name} | {100 * result.scores.miou:.2f} | {result.seconds:.1f} |", flush=True)


if __name__ == "__main__":
    cyclopts.run(main)
