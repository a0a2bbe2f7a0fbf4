"""How quickly the studio answers, in a real browser. See docs/studio.md.

    python -m benchmarks.studio stroke    the end of a stroke to the new overlay on the screen
    python -m benchmarks.studio start     the command to the first image on the screen

Both run `msnet label` with the pretrained model on drawn scenes, beside Chromium on the same cores.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from benchmarks.browser import Point, StudioPage, start_chromium
from msnet.studio.project import Brush, Project

_SIDE = 1024
_LABELLED_IMAGES = 20
_MANY_IMAGES = 10_000
_COLOURS = np.array([(70, 110, 60), (150, 130, 100), (60, 80, 140)])
_STROKES_ON_AN_IMAGE = 6

# A task queued from an animation frame runs once that frame is drawn. The overlay's own frame sets the attribute.
_TIME_STROKES = """
window.strokeTimes = [];
const surface = document.getElementById("surface");
let released = null;
let before = null;
surface.addEventListener("pointerup", (event) => {
    released = event.timeStamp;
    before = Number(surface.dataset.prediction);
});
new MutationObserver(() => {
    if (released === null || !(Number(surface.dataset.prediction) > before)) return;
    const start = released;
    released = null;
    setTimeout(() => strokeTimes.push(performance.now() - start));
}).observe(surface, { attributeFilter: ["data-prediction"] });
"""


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("measure", choices=["stroke", "start"])
    parser.add_argument("--rounds", type=int, default=5, help="images painted on, or starts")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary, start_chromium(Path(temporary) / "profile") as browser:
        page = StudioPage(browser)
        if arguments.measure == "stroke":
            times = time_strokes(page, Path(temporary), arguments.rounds)
        else:
            times = time_starts(page, Path(temporary), arguments.rounds)
    print(" ".join(f"{milliseconds:.0f}" for milliseconds in times))
    print(f"median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms, of {len(times)}")


def time_strokes(page: StudioPage, folder: Path, rounds: int) -> list[float]:
    """Goes to the next image and paints on it, while the server does its usual background work."""
    rng = np.random.default_rng(0)
    data = folder / "data"
    data.mkdir()
    truths = {}
    for number in range(2 * _LABELLED_IMAGES):
        truths[f"{number}.jpg"] = write_scene(data / f"{number}.jpg", rng)
    with Project.open(data, folder / "project") as project:
        values = [project.add_class(name).value for name in ("field", "soil", "water")]
        for item in project.items()[:_LABELLED_IMAGES]:
            for stroke in range(_STROKES_ON_AN_IMAGE):
                row = stroke % len(values)
                brush = Brush(values[row], 10, path_inside(truths[item.name] == row, rng))
                project.edit(item, brush, project.status(item).revision)

    with label_command(data, folder / "project") as address:
        page.open(address)
        page.wait("item.prediction && !state.activity")
        page.browser.execute_script(_TIME_STROKES)
        for _ in range(rounds):
            previous = page.wait_for_image()
            page.keys("n")
            page.wait_for_image(other_than=previous)
            page.wait_for_prediction()
            truth = truths[page.ask("item.details.name")]
            for stroke in range(_STROKES_ON_AN_IMAGE):
                row = stroke % len(values)
                page.keys(str(row + 1))
                page.stroke(path_inside(truth == row, rng))
                # Asking the page would take time from it. The pause varies, to meet the background work.
                time.sleep(rng.uniform(0.5, 2.5))
                page.wait_for_prediction()
        return page.ask("strokeTimes")


def time_starts(page: StudioPage, folder: Path, rounds: int) -> list[float]:
    """Each start is a first one, into a new project. The browser is already running."""
    rng = np.random.default_rng(0)
    data = folder / "data"
    data.mkdir()
    write_scene(folder / "scene.jpg", rng)
    for number in range(_MANY_IMAGES):
        os.link(folder / "scene.jpg", data / f"{number:05}.jpg")
    times = []
    for number in range(rounds):
        start = time.perf_counter()
        with label_command(data, folder / f"project{number}") as address:
            page.open(address)
            times.append(1000 * (time.perf_counter() - start))
            page.browser.get("about:blank")
    return times


@contextmanager
def label_command(data: Path, project: Path) -> Iterator[str]:
    """Run `msnet label`, and give its address."""
    command = [sys.executable, "-m", "msnet", "label", str(data), "--out", str(project), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


def write_scene(path: Path, rng: np.random.Generator) -> NDArray[np.intp]:
    """Write noisy patches of three colours, and give each pixel's class."""
    fields = []
    for _ in _COLOURS:
        coarse = Image.fromarray(rng.random((7, 7), np.float32))
        fields.append(np.asarray(coarse.resize((_SIDE, _SIDE), Image.Resampling.BICUBIC)))
    truth = np.argmax(fields, axis=0)
    pixels = _COLOURS[truth] + rng.integers(-40, 40, (_SIDE, _SIDE, 3))
    Image.fromarray(pixels.astype(np.uint8)).save(path, quality=90)
    return truth


def path_inside(region: NDArray[np.bool_], rng: np.random.Generator) -> list[Point]:
    """From a random pixel of `region` to the right, for as long as that stays inside, up to 150 pixels."""
    y, x = np.unravel_index(rng.choice(np.flatnonzero(region)), region.shape)
    points = []
    for column in range(x, min(x + 150, _SIDE), 15):
        if not region[y, column]:
            break
        points.append((float(column), float(y)))
    return points


if __name__ == "__main__":
    main()
