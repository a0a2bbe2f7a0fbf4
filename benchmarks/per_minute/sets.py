"""The data sets, each laid out so that `msnet` reads it with no options: train, test and perhaps val."""

import csv
import shutil
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.per_minute import generated

_COCO_CLASSES = 12
_DUBAI_TEST = ("Tile 3", "Tile 6")
_DUBAI_COLOURS = {
    "land": "#8429f6",
    "water": "#e2a929",
    "building": "#3c1098",
    "vegetation": "#fedd3a",
    "road": "#6ec1e4",
}


def _camvid(source: Path, out: Path) -> None:
    for split in ("train", "val", "test"):
        shutil.copytree(source / split, out / "images" / split)
        shutil.copytree(source / f"{split}annot", out / "masks" / split)
    names = (source / "classes.txt").read_text().split()
    _write_classes(
        out, "value", [*((value, name, "") for value, name in enumerate(names)), (11, "void", "yes")]
    )


def _coco_scenes(source: Path, out: Path) -> None:
    """The classes found in most training images. All others are ignored."""
    for kind in ("images", "masks"):
        shutil.copytree(source / kind / "train2017", out / kind / "train")
        shutil.copytree(source / kind / "val2017", out / kind / "test")
    images: Counter[int] = Counter()
    for mask in sorted((out / "masks" / "train").iterdir()):
        images.update(value for value in np.unique(Image.open(mask)).tolist() if value)
    kept = dict(images.most_common(_COCO_CLASSES))
    _, *rows = csv.reader((source / "classes.csv").read_text().splitlines())
    _write_classes(out, "value", [(value, name, "" if int(value) in kept else "yes") for value, name in rows])


def _dubai(source: Path, out: Path) -> None:
    for tile in sorted(source.glob("Tile *")):
        shutil.copytree(tile, out / ("test" if tile.name in _DUBAI_TEST else "train") / tile.name)
    rows = [(colour, name, "") for name, colour in _DUBAI_COLOURS.items()]
    _write_classes(out, "colour", [*rows, ("#9b9b9b", "unlabeled", "yes"), ("#000000", "black", "yes")])


def _as_it_is(source: Path, out: Path) -> None:
    shutil.copytree(source, out)


def _write_classes(out: Path, key: str, rows: list[tuple[object, str, str]]) -> None:
    with (out / "classes.csv").open("w", newline="") as file:
        csv.writer(file).writerows([(key, "name", "ignore"), *rows])


REAL: dict[str, Callable[[Path, Path], None]] = {
    "camvid": _camvid,
    "coco-scenes": _coco_scenes,
    "dubai": _dubai,
    "cracks": _as_it_is,
    "plants": _as_it_is,
}


def prepare(name: str, source: Path, out: Path) -> Path:
    """The folder of the set `name`, made under `out` unless it is there. `source` holds the real sets."""
    folder, partial = out / name, out / f"{name}.partial"
    if not folder.exists():
        shutil.rmtree(partial, ignore_errors=True)
        if name in REAL:
            REAL[name](source / name, partial)
        else:
            generated.write_case(name, partial)
        partial.rename(folder)
    return folder
