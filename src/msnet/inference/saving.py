"""Writing a mask: in the user's own values, with the classes' colours, where its image lies on the map."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msnet import images
from msnet.classes import IGNORE, ClassTable
from msnet.errors import SettingsError
from msnet.files import replacing, write_text
from msnet.images import TIFF_SUFFIXES, ImageInfo, Window

_PART_SIDE = 1024  # numpy widens indices to 8 bytes a pixel to look them up


class MaskWriter:
    """Call it with a window and its rows of the class table. IGNORE becomes the no-data value."""

    def __init__(self, put: images.Put, values: NDArray[Any]) -> None:
        self._put, self._values = put, values
        self._same_bytes = values.dtype == np.uint8 and values.tolist() == [*range(len(values) - 1), 255]

    def __call__(self, window: Window, indices: NDArray[np.int16]) -> None:
        if self._same_bytes:  # the usual case, and ten times as quick
            self._put(window, indices.astype(np.uint8))
            return
        for part in images.windows(window.height, window.width, _PART_SIDE):
            self._put(part.shifted(window.top, window.left), self._values.take(indices[part.slices]))


@contextmanager
def mask_writer(path: Path, like: Path | None, info: ImageInfo, classes: ClassTable) -> Iterator[MaskWriter]:
    """Fill `path` with the mask of the image `like`, which is None for one that has no file."""
    values = values_and_nodata(classes)
    palette = None
    if values.dtype == np.uint8:
        palette = np.zeros((256, 3), np.uint8)
        palette[classes.values] = classes.colours
    nodata = int(values[IGNORE])
    names = dict(zip(classes.values, classes.names, strict=True))
    with images.writing(
        path, like or path, info, values.dtype, palette=palette, nodata=nodata, names=names
    ) as put:
        yield MaskWriter(put, values)


def values_and_nodata(classes: ClassTable) -> NDArray[Any]:
    """The user's value for each index, and last, for IGNORE, the highest value that is no class."""
    dtype = images.mask_dtype(min(classes.values), max(*classes.values, len(classes)))
    nodata = int(np.iinfo(dtype).max)
    while nodata in classes.values:
        nodata -= 1
    return np.array([*classes.values, nodata], dtype)


def save_mask(
    path: Path, indices: NDArray[np.int16], like: Path | None, info: ImageInfo, classes: ClassTable
) -> None:
    """Write one mask in one step, with any files that must lie beside it."""
    if path.suffix.lower() not in (".png", *TIFF_SUFFIXES):
        raise SettingsError(f"{path} must end in .png or .tif: other formats would change the labels.")
    if like and path.exists() and like.exists() and path.samefile(like):
        raise SettingsError(f"{path} is the image itself. Save its mask under another name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path, durable=False) as scratch, mask_writer(scratch, like, info, classes) as put:
        put(Window(0, 0, info.height, info.width), indices)
    if like:
        for sidecar, text in images.sidecars(path, like, info).items():
            write_text(sidecar, text)
