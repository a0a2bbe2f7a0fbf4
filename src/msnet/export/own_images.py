"""The user's own images: a few to check a file on, and more to quantise and score one."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from numpy.typing import NDArray

from msnet import store
from msnet.data import DataOptions, Sample, open_dataset
from msnet.data.project.project_file import images_of
from msnet.errors import DataError, RunError, SettingsError
from msnet.evaluation import Subset, draw_subset, select_samples
from msnet.evaluation.strokes import CAVEAT, are_strokes
from msnet.export.onnx_backend import as_type
from msnet.images import Window, windows
from msnet.inference.inputs import ImagePart, InputImage
from msnet.store import RunConfig

_CHECKED, _CALIBRATED, _SCORED = 6, 24, 200  # images, at most

T = TypeVar("T")


@dataclass(frozen=True)
class Labelled:
    calibration: list[NDArray[Any]]  # training pictures, each (1, H, W, bands)
    held_out: Subset
    description: str  # of the images that `held_out` is drawn from


def pictures_to_check(run: Path, config: RunConfig, data: Path | None) -> list[NDArray[Any]]:
    """A few validation images that are still where training found them, each (1, H, W, bands)."""
    folders = [data] if data else [folder for folder in reversed(_trained_on(run)) if folder]
    splits = store.read_splits(run)
    pictures = []
    for entry in _spread(splits.get("val") or splits.get("train") or [], _CHECKED):
        for folder in folders:
            with suppress(DataError):  # moved or changed since: drawn pictures check the file all the same
                pictures.append(_one_pass(images_of(folder) / entry.name, entry.window, config))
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
        dataset = open_dataset(data, chosen.options, classes=config.classes, splits=["train"])
    held_out, description = list(chosen.samples), chosen.description
    pool = dataset.splits.get("train") or dataset.splits.get("all") or ()
    places = _outside(pool, held_out, config)
    if not places:  # a folder with no training images of its own gives up at most a quarter of the others
        step = max(4, len(held_out) // _CALIBRATED)
        places = _outside(held_out[::step], (), config)
        if len(held_out) > 1:
            del held_out[::step]
            description = f"{len(held_out)} of {description}"
    if are_strokes(held_out, config.classes):
        description += f" {CAVEAT}"
    calibration = [_one_pass(*place, config) for place in _spread(places, _CALIBRATED)]
    return Labelled(calibration, draw_subset(held_out, config.classes, _SCORED), description)


def _trained_on(run: Path) -> tuple[Path | None, Path | None]:
    """The run's data folder, and its separate validation folder. A published run knows neither."""
    if not (run / store.SOURCE).is_file():
        return None, None
    try:
        stored = json.loads((run / store.SOURCE).read_bytes())
        return Path(stored["data"]), Path(stored["val"]) if stored.get("val") else None
    except (ValueError, KeyError, TypeError) as error:
        raise RunError(f"{run / store.SOURCE} is damaged ({error!r}). Delete it, or give --data.") from None


def _one_pass(path: Path, window: Window | None, config: RunConfig) -> NDArray[Any]:
    """What the file takes in one go: a tiled run's middle tile, or a fitted run's image, shrunk if huge."""
    settings = config.preprocessing
    image = InputImage(ImagePart(path, window), settings, config.architecture.rgb_bands)
    top, left, height, width = part = image.region
    if settings.scaling == "tile":
        rows, columns = min(height, settings.span), min(width, settings.span)
        part = Window(top + (height - rows) // 2, left + (width - columns) // 2, rows, columns)
    with image.kept_open():
        if settings.scaling == "fit" and max(height, width) > 3 * settings.size:
            pixels = image.shrunk(part, settings.working_size(height, width))
        else:
            pixels = image.pixels(image.read(part))
    return as_type(pixels, settings.dtype)[None].copy()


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
