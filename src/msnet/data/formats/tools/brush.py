"""Label Studio's brush strokes: as run lengths in its JSON, and as the mask files that it exports."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from msnet.data.formats.array_masks import load_array
from msnet.data.labels import Size
from msnet.images import read_mask

_NAME = re.compile(r"task-(\d+)-annotation-(\d+)-by-[^-]*-(.+-.+)-\d+")


class BrushFile(NamedTuple):
    path: Path
    task: str
    annotation: str
    tool_and_label: str  # joined by a hyphen, which either may hold too


def brush_files(files: Iterable[Path]) -> list[BrushFile]:
    """Those named as in `task-11-annotation-31-by-1-tag-cat-0.png`."""
    found = []
    for file in files:
        name = _NAME.fullmatch(file.stem)
        if name:
            found.append(BrushFile(file, *name.groups()))
    return found


def read_brush_file(path: Path) -> NDArray[np.bool_]:
    levels = load_array(path) if path.suffix.lower() == ".npy" else read_mask(path).values
    if levels.ndim == 3:
        levels = levels[..., :3].max(axis=2)
    return painted(levels)


def painted(opacity: NDArray[Any]) -> NDArray[np.bool_]:
    """A stroke has soft edges, and is not always opaque."""
    return opacity > opacity.max() / 2


def decode_runs(numbers: Sequence[int], size: Size) -> NDArray[np.bool_]:
    """From the stream of bits that holds an RGBA picture.

    A header gives the number of values (32 bits), their width less 1 (5 bits), and four widths of a length,
    each less 1 (4 bits). Then each run has a bit for "one value, repeated", the choice of a width (2 bits),
    its length less 1, and its value or values.
    """
    bits = f"{int.from_bytes(bytes(numbers)):0{8 * len(numbers)}b}"
    total = int(bits[:32], 2)
    if total != 4 * size[0] * size[1] or int(bits[32:37], 2) != 7:
        raise ValueError("its run lengths do not cover the image's pixels")
    widths = [int(bits[at : at + 4], 2) + 1 for at in (37, 41, 45, 49)]
    values, at = bytearray(), 53
    while len(values) < total:
        repeated = bits[at] == "1"
        start = at + 3 + widths[int(bits[at + 1 : at + 3], 2)]
        length = int(bits[at + 3 : start], 2) + 1
        count = 1 if repeated else length
        at = start + 8 * count
        if at > len(bits):
            raise ValueError("its run lengths end too early")
        values += int(bits[start:at], 2).to_bytes(count) * (length // count)
    return painted(np.frombuffer(values, np.uint8)[3:total:4].reshape(size))
