"""Prediction speed on a GPU: one image, a folder, a mosaic and the CRF.

    python benchmarks/gpu_inference.py RUN IMAGES [--masks MASKS] [--profile]

IMAGES is a folder of images of one size, which are repeated to fill a large folder. MASKS holds their masks
under the same names; without it, `evaluate` is timed against stripes. Every row is timed after a warm-up, and a
row that fails does not stop the others.
"""

import argparse
import cProfile
import itertools
import pstats
import shutil
import statistics
import tempfile
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from msnet.inference.files import Extras, plan_jobs, predict_files
from PIL import Image

import msnet
from msnet import hardware, images
from msnet.evaluation import evaluate
from msnet.inference.planning import Options


class Benchmark:
    def __init__(self, given: argparse.Namespace, scratch: Path) -> None:
        self.given, self.scratch = given, scratch
        self.segmenter = msnet.load(given.run, device=given.device)
        files = sorted(given.images.iterdir())
        self.files = [file for file in files if file.suffix.lower() in images.IMAGE_SUFFIXES][:200]
        self.pixels = images.read_image(self.files[0]).pixels

    def one_image(self) -> str:
        return f"{self.milliseconds(self.given.repeats):.1f} ms"

    def one_image_with_crf(self) -> str:
        return f"{self.milliseconds(max(1, self.given.repeats // 10), crf=True):.1f} ms"

    def arrays_through_predict_many(self) -> str:
        count = self.given.count // 5
        list(self.segmenter.predict_many([self.pixels] * self.given.warm_up))
        with self.timed():
            for _ in self.segmenter.predict_many(itertools.repeat(self.pixels, count)):
                pass
        return f"{count / self.seconds:.0f} images a second"

    def predict_a_folder(self) -> str:
        self.predict(self.folder("warm-up", self.given.warm_up))
        count = self.affordable()
        model_seconds = self.predict(self.folder("large", count))
        return f"{count / self.seconds:.0f} images a second ({count} images; model {model_seconds:.1f} s)"

    def evaluate_a_folder(self) -> str:
        folder = self.folder("warm-up", self.given.warm_up)
        with self.timed(profile=False):
            evaluate(self.segmenter, folder, split="all")
        count = self.affordable()
        folder = self.folder("large", count)
        with self.timed():
            result = evaluate(self.segmenter, folder, split="all")
        return (
            f"{count / self.seconds:.0f} images a second; {count / result.seconds:.0f} without checking the "
            f"folder ({count} images; model {result.model_seconds:.1f} s)"
        )

    def a_mosaic_in_tiles(self) -> str:
        side, (height, width) = self.given.side, self.pixels.shape[:2]
        mosaic = np.tile(self.pixels, (side // height + 1, side // width + 1, 1))[:side, :side].copy()
        tiler = msnet.load(self.given.run, device=self.given.device, scaling="tile")
        times = []
        for attempt in range(3):
            with self.timed(profile=attempt == 2):
                prediction = tiler.predict(mosaic)
                assert prediction.labels.shape == (side, side)
            times.append(f"{self.seconds:.2f}")
        return f"{', then '.join(times)} s ({side**2 / 1e6:.0f} megapixels; model {prediction.model_seconds:.2f} s)"

    def milliseconds(self, repeats: int, **options: bool) -> float:
        for _ in range(min(5, repeats)):
            self.segmenter.predict(self.pixels, **options)
        times = []
        with self.timed():
            for _ in range(repeats):
                started = time.perf_counter()
                assert self.segmenter.predict(self.pixels, **options).labels.size
                times.append(time.perf_counter() - started)
        return 1000 * statistics.median(times)

    def predict(self, folder: Path) -> float:
        out = self.scratch / f"{folder.name}-predicted"
        with self.timed(profile=not folder.name.startswith("warm-up")):
            jobs = plan_jobs([folder / "images"], out)
            outcome = predict_files(self.segmenter, jobs, out, Extras(), Options())
        assert len(outcome.done) == len(jobs), outcome.failed
        return outcome.model_seconds

    def affordable(self) -> int:
        """The asked number of images, or fewer if at the warm-up's rate they would take over 16 s."""
        fitting = int(16 * self.given.warm_up / self.seconds)
        return max(self.given.warm_up, min(self.given.count, fitting))

    def folder(self, name: str, count: int) -> Path:
        """A data folder of `count` images and masks: hard links to one copy of each."""
        folder = self.scratch / f"{name}-{count}"
        if folder.exists():
            return folder
        for kind in ("images", "masks"):
            (folder / kind).mkdir(parents=True)
        for number in range(count):
            first = number % len(self.files)
            file = self.files[first]
            image, mask = folder / f"images/{number}{file.suffix}", folder / f"masks/{number}.png"
            if number > first:
                image.hardlink_to(image.with_stem(str(first)))
                mask.hardlink_to(mask.with_stem(str(first)))
                continue
            shutil.copyfile(file, image)
            if self.given.masks:
                shutil.copyfile(self.given.masks / f"{file.stem}.png", mask)
            else:
                height, width = self.pixels.shape[:2]
                stripes = np.resize(np.repeat(np.uint8(self.segmenter.classes.values), 20), height)
                Image.fromarray(np.repeat(stripes[:, None], width, axis=1)).save(mask, compress_level=1)
        return folder

    @contextmanager
    def timed(self, profile: bool = True) -> Iterator[None]:
        profiler = cProfile.Profile()
        profile = profile and self.given.profile
        if profile:
            profiler.enable()
        started = time.perf_counter()
        try:
            yield
        finally:
            self.seconds = time.perf_counter() - started
            profiler.disable()
        if profile:
            pstats.Stats(profiler).strip_dirs().sort_stats("tottime").print_stats(15)


ROWS = (
    "one_image",
    "arrays_through_predict_many",
    "predict_a_folder",
    "evaluate_a_folder",
    "a_mosaic_in_tiles",
    "one_image_with_crf",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--masks", type=Path)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--count", type=int, default=5000, help="images in the large folder")
    parser.add_argument("--warm-up", type=int, default=400, help="images before a folder is timed")
    parser.add_argument("--repeats", type=int, default=100, help="of one image")
    parser.add_argument("--side", type=int, default=6000, help="of the mosaic")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--profile", action="store_true", help="show where the time goes; slows each row")
    given = parser.parse_args()
    hardware.limit_threads()  # as the command does
    hardware.keep_freed_memory()
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(given, Path(scratch))
        segmenter = benchmark.segmenter
        print(f"{segmenter.device}, {segmenter.dtype}, {hardware.cpu_count()} cores\n\n| | |\n|---|---|")
        for row in given.rows:
            try:
                print(f"| {row.replace('_', ' ')} | {getattr(benchmark, row)()} |", flush=True)
            except Exception:
                traceback.print_exc()
        graphs = getattr(segmenter.backend, "graphs", None)
        if graphs:
            print(f"\nCUDA graphs for: {[tuple(key[0]) for key in graphs.graphs]}")


if __name__ == "__main__":
    main()
