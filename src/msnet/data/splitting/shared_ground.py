"""Which images cover the same ground, by their georeference or by the pixel offsets in their names."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from msnet.data.discovery.names import split_named
from msnet.images import ImageInfo, Window

Pairs = NDArray[np.intp]  # (N, 2) positions in a list of images
NO_PAIRS = np.zeros((0, 2), np.intp)

_SMALLEST_STRIDE = 16  # numbers in names that step by less count rows, days or frames, not pixels
_NUMBER = re.compile(r"(\d+)")


def shared_ground(infos: Sequence[ImageInfo], parts: Sequence[Window | None] | None = None) -> Pairs:
    """Pairs of georeferenced images, or `parts` of them, that overlap by more than a pixel, in any CRS."""
    by_crs: dict[str | None, dict[int, NDArray[np.float64]]] = defaultdict(dict)
    for at, info in enumerate(infos):
        if info.transform is None:
            continue
        window = Window(0, 0, info.height, info.width)
        if parts:
            window = parts[at] or window
        transform = np.reshape(info.transform, (2, 3))
        by_crs[info.crs][at] = _corners(window) @ transform[:, :2].T + transform[:, 2]

    pairs = [NO_PAIRS]
    on_earth: dict[int, NDArray[np.float64]] = {}
    for crs, outlines in by_crs.items():
        converted = None
        if crs and len(by_crs) > 1:
            converted = _in_degrees(crs, outlines)
        if converted:
            on_earth |= converted
        else:
            pairs.append(_overlapping(outlines))
    return np.concatenate([*pairs, _overlapping(on_earth)])


def named_overlaps(paths: Sequence[Path], infos: Sequence[ImageInfo]) -> Pairs:
    """Pairs of tiles that overlap if names such as `site_x128_y384` or `site_128_384` give their offsets."""
    by_pattern = defaultdict(list)
    folders = {path.parent for path in paths}
    scene_folders = {folder: _without_splits(folder) for folder in folders}
    for at, path in enumerate(paths):
        if infos[at].transform is None:
            words = _NUMBER.split(path.stem)
            by_pattern[scene_folders[path.parent], *words[::2]].append(at)

    pairs = [NO_PAIRS]
    for (_, *words), members in by_pattern.items():
        numbers = np.array([_NUMBER.findall(paths[at].stem) for at in members], np.float64)
        strides = [_stride(column) for column in numbers.T]
        axes = [axis for axis, stride in enumerate(strides) if stride >= _SMALLEST_STRIDE][-2:]
        if len(axes) < 2:
            continue
        x, y = axes
        wide = sum(infos[at].width - infos[at].height for at in members) > 0
        if strides[x] == strides[y]:
            y_first = str(words[x]).lower().endswith(("y", "row", "top"))
        else:
            y_first = (strides[x] > strides[y]) != wide
        if y_first:
            x, y = y, x
        scenes: dict[bytes, dict[int, NDArray[np.float64]]] = defaultdict(dict)
        for at, row in zip(members, numbers, strict=True):
            corners = _corners(Window(0, 0, infos[at].height, infos[at].width))
            scenes[row[: axes[0]].tobytes()][at] = corners + row[[x, y]]
        pairs += [_overlapping(outlines) for outlines in scenes.values()]
    return np.concatenate(pairs)


def _without_splits(folder: Path) -> tuple[str, ...]:
    """One scene's tiles may lie in both train/ and val/."""
    return tuple(part for part in folder.parts if split_named(part) not in ("train", "val", "test"))


def _stride(numbers: NDArray[np.float64]) -> float:
    """The step of the grid that `numbers` lie on, or 0. The last tile may be moved back to fit."""
    values = np.unique(numbers)
    if len(values) < 2 or len(values) == len(numbers):
        return 0
    if len(values) > 2:
        values = values[:-1]
    return float(np.gcd.reduce(values.clip(max=2**53).astype(np.int64)))


def _corners(window: Window) -> NDArray[np.float64]:
    """(4, 2) as (x, y), half a pixel inside, so that tiles which only touch do not overlap."""
    left, right = window.left + 0.5, window.left + window.width - 0.5
    top, bottom = window.top + 0.5, window.top + window.height - 0.5
    return np.array([[left, top], [right, top], [right, bottom], [left, bottom]])


def _in_degrees(crs: str, outlines: dict[int, NDArray[np.float64]]) -> dict[int, NDArray[np.float64]] | None:
    """The outlines in longitude and latitude; None for a CRS that is not tied to the Earth."""
    try:
        from rasterio.warp import transform

        points = np.concatenate(list(outlines.values()))
        longitudes, latitudes = transform(crs, "EPSG:4326", points[:, 0], points[:, 1])
    except Exception:  # GDAL's errors have no public base class
        return None
    longitudes = np.unwrap(np.reshape(longitudes, (-1, 4)), period=360)
    degrees = np.stack([longitudes, np.reshape(latitudes, (-1, 4))], axis=2)
    if not np.isfinite(degrees).all():
        return None
    return dict(zip(outlines, degrees, strict=True))


def _overlapping(outlines: dict[int, NDArray[np.float64]]) -> Pairs:
    if len(outlines) < 2:
        return NO_PAIRS
    import shapely

    shapes = shapely.polygons(np.array(list(outlines.values())))
    first, second = shapely.STRtree(shapes).query(shapes, predicate="intersects")
    pairs = np.column_stack([first, second])[first < second]
    return np.array(list(outlines))[pairs]
