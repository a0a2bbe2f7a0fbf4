"""LabelMe: one JSON file of shapes for each image. Later shapes cover earlier ones."""

import base64
import io
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image

from msnet.data.classes.class_files import clean_name, read_structured
from msnet.data.discovery.pairing import Matcher, add_unlabelled, pair_up
from msnet.data.discovery.tree import Layout, Tree, by_folder, mentions
from msnet.data.formats.canvas import Canvas, points_in
from msnet.data.labels import Raw, Size, require_size
from msnet.errors import DataError
from msnet.images import Window


def find(tree: Tree) -> Layout | None:
    folders = by_folder(tree.labels(".json")).values()
    files = [f for files in folders if any(mentions(f, '"shapes"') for f in files[:8]) for f in files]
    if not files:
        return None
    images = tree.photos_for(files)
    matches = Matcher(tree, images).match(files)
    known = set(images)
    for file in [file for file, found in matches.items() if len(found) != 1]:
        if not mentions(file, '"shapes"'):
            del matches[file]
        elif (named := _image_named_in(file)) in known:
            matches[file] = [named]
    layout = pair_up(tree, "LabelMe JSON", matches, LabelMeFile)
    add_unlabelled(tree, layout, images)
    return layout if matches else None


def _image_named_in(file: Path) -> Path:
    try:
        return file.parent / PureWindowsPath(json.loads(file.read_bytes())["imagePath"]).name
    except (ValueError, KeyError, TypeError):
        return file


@dataclass(frozen=True, slots=True)
class LabelMeFile:
    path: Path

    def read(self, size: Size, windows: Sequence[Window | None], line_width: int) -> Iterator[Raw]:
        data = read_structured(self.path)
        try:
            stated = data.get("imageHeight") or size[0], data.get("imageWidth") or size[1]
            require_size(self.path, (int(stated[0]), int(stated[1])), size)
            for window in windows:
                canvas = Canvas(size, window)
                for shape in data["shapes"]:
                    _paint(canvas, shape, size, line_width)
                yield canvas.raw()
        except DataError:
            raise
        except (
            AttributeError,
            LookupError,
            TypeError,
            ValueError,
            OSError,
            Image.DecompressionBombError,
        ) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise DataError(
                f"{self.path} is not as LabelMe writes it: {cause}. Save it again there."
            ) from error


def _paint(canvas: Canvas, shape: Mapping[str, Any], size: Size, line_width: int) -> None:
    label, kind = clean_name(str(shape["label"] or "")), shape.get("shape_type") or "polygon"
    points = points_in(shape["points"], size)
    if not label:
        raise ValueError("a shape has no label")
    if kind == "rectangle":  # two corners in any order, or all four
        (left, top), (right, bottom) = points.min(axis=0), points.max(axis=0)
        canvas.polygon(label, np.array([[left, top], [right, top], [right, bottom], [left, bottom]]))
    elif kind in ("polygon", "oriented_rectangle", "rotation"):
        canvas.polygon(label, points if len(points) > 1 else points[[0, 0]])
    elif kind in ("line", "linestrip"):
        canvas.line(label, points, line_width)
    elif kind == "circle":
        canvas.circle(label, points[0], float(np.linalg.norm(points[1] - points[0])))
    elif kind in ("point", "points"):
        for point in points:
            canvas.circle(label, point, line_width / 2)
    elif kind == "mask":
        with Image.open(io.BytesIO(base64.b64decode(shape["mask"])), formats=["PNG"]) as image:
            canvas.bitmap(label, np.array(image.convert("L")), int(points[0, 1]), int(points[0, 0]))
    else:
        raise ValueError(f"the shape type {kind!r} is unknown")
