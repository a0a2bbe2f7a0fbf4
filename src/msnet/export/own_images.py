"""The user's own images: a few to check a file on, and more to quantise and score one."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from msnet import store
from msnet.data import DataOptions, Sample, open_dataset
from msnet.errors import DataError, RunError, SettingsError
from msnet.evaluation import select_samples
from msnet.images import Window, windows
from msnet.inference.inputs import InputImage as Source
from msnet.store import RunConfig

SOURCE = "source.json"
_CHECKED, _CALIBRATED, _SCORED = 6, 24, 200  # images, at most

T = TypeVar("T")
Read = Callable[[slice, slice], NDArray[Any]]


@dataclass(frozen=True)
class Labelled:
    calibration: list[NDArray[Any]]  # training pictures, each (1, H, W, bands)
    held_out: Sequence[Sample]
    description: str  # of the held-out images


def pictures_to_check(run: Path, config: RunConfig, data: Path | None) -> list[NDArray[Any]]:
    """A few validation images that are still where training found them, each (1, H, W, bands)."""
    folders = [data] if data else [folder for folder in reversed(_trained_on(run)) if folder]
    splits = store.read_splits(run)
    pictures = []
    for entry in _spread(splits.get("val") or splits.get("train") or [], _CHECKED):
        for folder in folders:
            with suppress(DataError):  # moved or changed since: drawn pictures check the file all the same
                pictures.append(_one_pass(folder / entry.name, entry.window, config))
                break
    return pictures


def find_labelled(run: Path, config: RunConfig, data: Path | None, options: DataOptions) -> Labelled:
    """Pictures to quantise on and others to score on, from `data` or else the run's own folder."""
    val = None
    if data is None:
        data, val = _trained_on(run)
        if data is None or not data.exists():
            raise SettingsError(
                "--int8 needs labelled images, to quantise on and to measure the loss, and the run's own "
                f"{f'are no longer at {data}' if data else 'are not recorded'}. Give them with --data FOLDER."
            )
    chosen = select_samples(run, val or data, options)
    dataset = chosen.dataset
    if val or ("train" in dataset.found and "train" not in dataset.splits):  # not read yet
        options = options.with_remembered(config.data)
        dataset = open_dataset(data, options, classes=config.classes, splits=["train"])
    held_out, description = _spread(chosen.samples, _SCORED), chosen.description
    pool = dataset.splits.get("train") or dataset.splits.get("all") or ()
    places = _outside(pool, chosen.samples, config)
    if not places:  # a folder with no training images of its own gives up a quarter of the others
        lent, held_out = held_out[::4], [each for n, each in enumerate(held_out) if n % 4] or held_out
        places = _outside(lent, (), config)
    if len(held_out) < len(chosen.samples):
        description = f"{len(held_out)} of {description}"
    calibration = [_one_pass(*place, config) for place in _spread(places, _CALIBRATED)]
    return Labelled(calibration, held_out, description)


@contextmanager
def reading(path: Path, window: Window | None, config: RunConfig) -> Iterator[tuple[Source, Window, Read]]:
    """An image or a window of it, and a function that reads its parts in the type that the file takes."""
    dtype = np.dtype(config.preprocessing.dtype)
    source = Source(path, config.preprocessing, config.architecture.rgb_bands)
    with source.kept_open():
        region = window or source.window

        def read(rows: slice, columns: slice) -> NDArray[Any]:
            part = window_of(rows, columns).shifted(region.top, region.left)
            pixels = source.pixels(source.read(part))
            if pixels.dtype != dtype and dtype.kind != "f":
                pixels = pixels.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
            return np.ascontiguousarray(pixels, dtype)

        yield source, region, read


def window_of(rows: slice, columns: slice) -> Window:
    return Window(rows.start, columns.start, rows.stop - rows.start, columns.stop - columns.start)


def _trained_on(run: Path) -> tuple[Path | None, Path | None]:
    """The run's data folder, and its separate validation folder. A published run knows neither."""
    if not (run / SOURCE).is_file():
        return None, None
    try:
        stored = json.loads((run / SOURCE).read_bytes())
        return Path(stored["data"]), Path(stored["val"]) if stored.get("val") else None
    except (ValueError, KeyError, TypeError) as error:
        raise RunError(f"{run / SOURCE} is damaged ({error!r}). Delete it, or give --data.") from None


def _one_pass(path: Path, window: Window | None, config: RunConfig) -> NDArray[Any]:
    """What the file takes in one go: a tiled run's middle tile, or a fitted run's image, thinned if huge."""
    settings = config.preprocessing
    with reading(path, window, config) as (_, (_, _, height, width), read):
        if settings.scaling == "tile":
            top, left = (max(0, side - settings.span) // 2 for side in (height, width))
            return read(*Window(top, left, min(height, settings.span), min(width, settings.span)).slices)[
                None
            ]
        step = math.ceil(max(height, width) / (3 * settings.size))
        strips = [slice(top, min(height, top + 64 * step)) for top in range(0, height, 64 * step)]
        return np.concatenate([read(rows, slice(0, width))[::step, ::step].copy() for rows in strips])[None]


def _outside(
    pool: Sequence[Sample], held_out: Sequence[Sample], config: RunConfig
) -> list[tuple[Path, Window]]:
    """The images or tiles of `pool` that share no pixel with `held_out`."""
    settings, digests = config.preprocessing, {sample.digest for sample in held_out}
    places = []
    for sample in pool:
        if sample.digest not in digests:
            blocks = [each.window for each in held_out if each.window and each.image == sample.image]
            side = settings.span if settings.scaling == "tile" or blocks else max(sample.height, sample.width)
            for window in windows(sample.height, sample.width, side):
                if not any(window.overlap(block) for block in blocks):
                    places.append((sample.image, window))
    return places


def _spread(items: Sequence[T], most: int) -> list[T]:
    """At most `most` of `items`, evenly spaced."""
    count = min(len(items), most)
    return [items[number * len(items) // count] for number in range(count)]
