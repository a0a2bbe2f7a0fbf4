"""The speed of a device: one image, many, a mosaic, the CRF, a folder, and a training step.

    python benchmarks/device_speed.py RUN DATA [--profile]

DATA is a data folder with mask files. Its images are repeated to fill a large folder, and msnet-small is
trained on it anew. Rows are timed after a warm-up. One that fails or passes its time limit does not stop the
others. The limit needs Linux or macOS.
"""

import argparse
import gc
import itertools
import shutil
import signal
import statistics
import sys
import tempfile
import threading
import time
import traceback
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType

import numpy as np

import msnet
from msnet import hardware, images, store
from msnet.data import open_dataset
from msnet.inference.files import plan_jobs, predict_files

_DISTINCT_IMAGES = 200
_SMALL_SIDE = 128

ROWS = {
    "one_image": "one image through `predict`",
    "mosaic": "a mosaic in tiles",
    "crf": "one image with the CRF",
    "arrays": "arrays through `predict_many`",
    "predict": "`predict` on a folder",
    "evaluate": "`evaluate` on a folder",
    "small_images": "128x128 images through `predict_many`, against a loop of `predict`",
    "training_step": "a training step",
}


LONGER = {"evaluate": 1.5, "training_step": 2}  # times the limit: these check a folder first


class OutOfTime(BaseException):
    """Not an Exception, so that nothing on the way handles it."""


class Benchmark:
    def __init__(self, given: argparse.Namespace, scratch: Path) -> None:
        self.given, self.scratch = given, scratch
        self.segmenter = msnet.load(given.run, device=given.device)
        samples = open_dataset(given.data, classes=self.segmenter.classes, splits=[given.split])
        self.samples = samples.split("all")[:_DISTINCT_IMAGES]
        self.pixels = images.read_image(self.samples[0].image).pixels

    def one_image(self) -> str:
        return f"{self.milliseconds(self.given.repeats):.1f} ms"

    def crf(self) -> str:
        return f"{self.milliseconds(max(1, self.given.repeats // 10), crf=True):.1f} ms"

    def mosaic(self) -> str:
        side, (height, width) = self.given.side, self.pixels.shape[:2]
        mosaic = np.tile(self.pixels, (side // height + 1, side // width + 1, 1))[:side, :side].copy()
        tiler = msnet.load(self.given.run, device=self.given.device, scaling="tile")
        times = []
        for attempt in range(3):
            with self.timed(profile=attempt == 2):
                prediction = tiler.predict(mosaic)
                assert prediction.labels.shape == (side, side)
            times.append(f"{self.seconds:.2f}")
        return f"{', then '.join(times)} s ({side**2 / 1e6:.3g} megapixels)"

    def arrays(self) -> str:
        count = self.given.count // 5
        self.warm_up()
        with self.timed():
            for _ in self.segmenter.predict_many(itertools.repeat(self.pixels, count)):
                pass
        return f"{count / self.seconds:.0f} images a second"

    def predict(self) -> str:
        self.warm_up()
        folder, out = self.folder(), self.scratch / "predicted"
        with self.timed(), self.segmenter.processes() as processes:
            jobs = plan_jobs([folder / "images"], out)
            outcome = predict_files(self.segmenter, jobs, out, processes=processes)
        assert len(outcome.done) == len(jobs), outcome.failed
        return f"{len(jobs) / self.seconds:.0f} images a second ({len(jobs)}; model {outcome.model_seconds:.1f} s)"

    def evaluate(self) -> str:
        self.warm_up()
        folder, count = self.folder(), self.given.count
        with self.timed():
            result = msnet.evaluate(self.segmenter, folder, split="all")
        return (
            f"{count / self.seconds:.0f} images a second; {count / result.seconds:.0f} without the folder's "
            f"check ({count}; model {result.model_seconds:.1f} s)"
        )

    def small_images(self) -> str:
        # In tiles, or the model would see each at the size of its training images.
        tiler = msnet.load(self.given.run, device=self.given.device, scaling="tile")
        small, count = self.pixels[:_SMALL_SIDE, :_SMALL_SIDE].copy(), self.given.small_count
        list(tiler.predict_many([small] * min(count, 256)))
        with self.timed():
            for _ in tiler.predict_many(itertools.repeat(small, count)):
                pass
        many = count / self.seconds
        for _ in range(5):
            tiler.predict(small)
        looped, started = 0, time.perf_counter()
        while looped < count and time.perf_counter() - started < self.given.limit / 5:
            tiler.predict(small)
            looped += 1
        loop = looped / (time.perf_counter() - started)
        return f"{many / loop:.2f}x: {many:.0f} a second ({count}) against {loop:.0f} ({looped})"

    def training_step(self) -> str:
        """The median over an ordinary run's log, without validation and the first third, which decodes."""
        given, run = self.given, self.scratch / "run"
        config = self.segmenter.config
        settings = {
            "model": "msnet-small",
            "batch_size": given.batch_size,
            "crop": given.crop,
            "ignore": config.classes.ignored,
        }
        with self.timed():
            msnet.train(given.data, run, steps=given.steps, device=given.device, **settings)
        rows = [row for row in store.read_log(run) if "loss" in row and row["step"] > given.steps // 3]
        stride = max(1, len(rows) // 8)  # the log's clock is coarse
        times = []
        for before, after in itertools.pairwise(rows[::stride]):
            times.append((after["seconds"] - before["seconds"]) / (after["step"] - before["step"]))
        return f"{1000 * statistics.median(times):.1f} ms ({given.batch_size} crops of {given.crop})"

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

    def warm_up(self) -> None:
        list(self.segmenter.predict_many([self.pixels] * min(128, self.given.count // 5)))

    def folder(self) -> Path:
        """A data folder of many images and masks: hard links to one copy of each."""
        folder = self.scratch / "large"
        if folder.exists():
            return folder
        for kind in ("images", "masks"):
            (folder / kind).mkdir(parents=True)
        for number in range(self.given.count):
            first = number % len(self.samples)
            sample = self.samples[first]
            for kind, source in (("images", sample.image), ("masks", sample.labels.path)):
                path = folder / kind / f"{number}{source.suffix}"
                if number > first:
                    path.hardlink_to(path.with_stem(str(first)))
                else:
                    shutil.copyfile(source, path)
        return folder

    @contextmanager
    def timed(self, profile: bool = True) -> Iterator[None]:
        sampler = Sampler()
        if profile and self.given.profile:
            sampler.start()
        started = time.perf_counter()
        try:
            yield
        finally:
            self.seconds = time.perf_counter() - started
            sampler.report(self.seconds)


class Sampler(threading.Thread):
    """Notes 50 times a second which line of MSNet each thread is in, be it working or waiting."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        self.places: Counter[tuple[str, str]] = Counter()
        self.samples = 0
        self.stopping = threading.Event()
        self.cpu_started = time.process_time()

    def run(self) -> None:
        while not self.stopping.wait(0.02):
            self.samples += 1
            names = {thread.ident: thread.name for thread in threading.enumerate()}
            for ident, frame in sys._current_frames().items():
                place = _place(frame)
                if place:
                    self.places[names.get(ident, "").rsplit("_", 1)[0], place] += 1

    def report(self, seconds: float) -> None:
        if not self.is_alive():
            return
        self.stopping.set()
        self.join()
        cpu = time.process_time() - self.cpu_started
        print(f"    {seconds:.2f} s, and {cpu:.2f} s of CPU. The mean number of threads in each line:")
        for (pool, place), count in sorted(self.places.most_common(16), key=lambda found: found[0][0]):
            print(f"    {count / self.samples:5.2f} {pool.replace('ThreadPoolExecutor', 'pool'):10} {place}")


def _place(frame: FrameType) -> str | None:
    package = msnet.__path__[0]
    for outer, line in traceback.walk_stack(frame):
        if outer.f_code.co_filename.startswith(package):
            return f"{outer.f_code.co_filename[len(package) + 1 :]}:{line} {outer.f_code.co_name}"
    return None


def within_limit(benchmark: Benchmark, row: str, seconds: float) -> str:
    def stop(*_: object) -> None:
        raise OutOfTime

    signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        return getattr(benchmark, row)()
    except OutOfTime:
        return f"not done in {seconds:g} s"
    except Exception as error:
        traceback.print_exc()
        return f"failed: {type(error).__name__}"
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="val", help="whose images are repeated")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--count", type=int, default=5000, help="images in the large folder")
    parser.add_argument("--small-count", type=int, default=2000, help="images of 128x128")
    parser.add_argument("--repeats", type=int, default=100, help="of one image")
    parser.add_argument("--side", type=int, default=6000, help="of the mosaic")
    parser.add_argument("--steps", type=int, default=300, help="of training")
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--crop", type=int, default=320)
    parser.add_argument(
        "--limit", type=float, default=15, help="seconds for a row; more for evaluate and training"
    )
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--profile", action="store_true", help="show where all threads' time goes")
    given = parser.parse_args()
    hardware.limit_threads()  # as the command does
    hardware.keep_freed_memory()
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(given, Path(scratch))
        segmenter = benchmark.segmenter
        print(f"{segmenter.device}, {segmenter.dtype}, {hardware.cpu_count()} cores\n\n| | |\n|---|---|")
        for row in given.rows:
            if row in ("predict", "evaluate"):
                benchmark.folder()  # outside the limit
            found = within_limit(benchmark, row, given.limit * LONGER.get(row, 1))
            print(f"| {ROWS[row]} | {found} |", flush=True)
            gc.collect()
        graphs = getattr(segmenter.backend, "graphs", None)
        if graphs:
            print(f"\nCUDA graphs for: {[tuple(key[0]) for key in graphs.graphs]}")


if __name__ == "__main__":
    main()
