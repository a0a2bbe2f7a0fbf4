"""Segment images of any size with an ONNX file from `msnet export`, on a machine without PyTorch.

    pip install numpy pillow onnxruntime     # and rasterio, for large, multi-band or georeferenced TIFFs
    python msnet_runner.py model.onnx image.tif mask.tif

or, in a program, `Runner("model.onnx").predict(array)`. This file stands alone so that it can be copied
(Apache-2.0). It cuts and blends tiles as `msnet predict` does.
"""

import argparse
import importlib.util
import json
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps

Array = NDArray[Any]
Read = Callable[[slice, slice], Array]  # rows, columns -> those pixels, (h, w, bands)
Pieces = Iterator[tuple[slice, slice, Array]]  # rows, columns, and their labels

VALUES_AT_ONCE = 2**26  # pixels times classes: 256 MB of probabilities
MAX_PIXELS = 100_000_000  # of an image that is read whole
_TIFF = (".tif", ".tiff")
_GEO_TAGS = {33550, 33922, 34264, 34735, 42113, 50844}  # a TIFF's place on a map, and its no-data value


class Runner:
    """An exported model. `classes` lists each one's name, value and colour. `options` go to onnxruntime."""

    def __init__(self, path: str | Path, **options: Any) -> None:
        try:
            self.session = onnxruntime.InferenceSession(str(path), **options)
        except Exception as error:  # onnxruntime's errors share no base
            raise ValueError(f"{path} cannot be loaded as an ONNX file: {error}") from error
        metadata = self.session.get_modelmeta().custom_metadata_map
        if not {"classes", "max_side", "preprocessing"} <= set(metadata):
            raise ValueError(f"{path} was not written by `msnet export`.")
        self.classes, self.max_side = json.loads(metadata["classes"]), json.loads(metadata["max_side"])
        self.settings = json.loads(metadata["preprocessing"])
        values = [each["value"] for each in self.classes]
        dtype = np.dtype("int32") if min(values) < 0 else np.min_scalar_type(max(*values, len(values)))
        self.values = np.array(values, dtype if dtype.itemsize < 4 else "int32")
        # What a written mask holds where the image has no data: the highest value that is no class.
        self.nodata = next(n for n in range(np.iinfo(self.values.dtype).max, -1, -1) if n not in values)

    def predict(self, pixels: Array) -> Array:
        """(H, W, bands), or (H, W) for grey -> (H, W) labels, in the values of the training masks."""
        pixels = np.atleast_3d(pixels)
        pieces = self.pieces(lambda rows, columns: pixels[rows, columns], *pixels.shape[:2])
        return _joined(pieces, pixels.shape[:2], self.values.dtype)

    def pieces(self, read: Read, height: int, width: int) -> Pieces:
        """Labels that cover an image once, in memory that does not grow with the image."""
        if self.max_side and max(height, width) > self.max_side:
            yield from self._tiled(read, height, width)
        elif height * width * len(self.classes) > VALUES_AT_ONCE and not self.max_side:
            yield from self._enlarged(
                self._log_probabilities(self.shrunk(read, height, width)), height, width
            )
        else:
            rows, columns = slice(0, height), slice(0, width)
            (labels,) = self.session.run(["labels"], {"image": self._converted(read(rows, columns))[None]})
            yield rows, columns, labels[0].astype(self.values.dtype)

    def shrunk(self, read: Read, height: int, width: int) -> Array:
        """An image at the size that the file would fit it to. It is read and narrowed strip by strip."""
        size, longest = self.settings["size"], max(height, width)
        new_height, new_width = (max(1, (side * size + longest // 2) // longest) for side in (height, width))
        low, high = (np.array(self.settings[end], np.float32) for end in ("low", "high"))
        strips = []
        for rows in _cut(height, VALUES_AT_ONCE // 16 // width):
            strip = np.fmin(np.fmax(self._converted(read(rows, slice(0, width))), low), high)  # NaN is low
            strips.append(_resize(strip, len(strip), new_width))
        return self._cast(_resize(np.concatenate(strips), new_height, new_width))

    def _tiled(self, read: Read, height: int, width: int) -> Pieces:
        down, across = tiles_along(height, self.max_side), tiles_along(width, self.max_side)
        tile_height, ends = len(down[0][1]), [top for top, _ in down[1:]] + [height]
        # One row of tiles is held at a time. A very wide image goes in lanes, which repeat a few tiles.
        for lane in _cut(width, max(VALUES_AT_ONCE // len(self.classes) // tile_height, 4 * self.max_side)):
            tiles = [(left, w) for left, w in across if lane.start - len(w) < left < lane.stop]
            first, last = tiles[0][0], tiles[-1][0] + len(tiles[-1][1])
            total = np.zeros((len(self.classes), tile_height, last - first), np.float32)
            for (top, row_weights), end in zip(down, ends, strict=True):
                for left, weights in tiles:
                    tile = read(slice(top, top + tile_height), slice(left, left + len(weights)))
                    scores = self._log_probabilities(tile) * (row_weights[:, None] * weights)
                    total[:, :, left - first : left - first + len(weights)] += scores
                done = end - top  # rows that no later tile reaches
                best = total[:, :done, lane.start - first : lane.stop - first].argmax(axis=0)
                yield slice(top, end), lane, self.values[best]
                total[:, : tile_height - done] = total[:, done:]
                total[:, tile_height - done :] = 0

    def _enlarged(self, scores: Array, height: int, width: int) -> Pieces:
        """The argmax of `scores` (C, h, w), enlarged bilinearly."""
        above, below, down = _taps(scores.shape[1], height)
        before, after, across = _taps(scores.shape[2], width)
        for rows in _cut(height, VALUES_AT_ONCE // 16 // len(scores) // width):
            share = down[rows, None]
            strip = scores[:, above[rows]] * (1 - share) + scores[:, below[rows]] * share
            strip = strip[:, :, before] * (1 - across) + strip[:, :, after] * across
            yield rows, slice(0, width), self.values[strip.argmax(axis=0)]

    def _log_probabilities(self, pixels: Array) -> Array:
        """These differ from the logits by a constant per pixel and a scale, so they blend alike."""
        (probabilities,) = self.session.run(["probabilities"], {"image": self._converted(pixels)[None]})
        return np.log(probabilities[0].clip(min=np.finfo(np.float32).tiny))

    def _converted(self, pixels: Array) -> Array:
        bands, dtype = self.settings["bands"], self.settings["dtype"]
        if pixels.dtype.name != dtype or (pixels.shape[2] != bands and {pixels.shape[2], bands} != {1, 3}):
            raise ValueError(
                f"The image has {pixels.shape[2]} band(s) of {pixels.dtype.name}, but the model learnt from "
                f"{bands} of {dtype}. Convert it as the training images were."
            )
        if pixels.shape[2] > bands:
            return self._cast(pixels @ np.array([[0.299], [0.587], [0.114]], np.float32))
        return np.ascontiguousarray(pixels if pixels.shape[2] == bands else pixels.repeat(3, axis=2), dtype)

    def _cast(self, values: Array) -> Array:
        dtype = np.dtype(self.settings["dtype"])
        return (values if dtype.kind == "f" else values.round()).astype(dtype)


def tiles_along(length: int, span: int) -> list[tuple[int, Array]]:
    """Each tile's first pixel and its weights, which sum to 1 at every pixel. Tiles overlap by an eighth."""
    span = min(span, length)
    gaps = -(-(length - span) // (span - span // 8))
    starts = [(length - span) * number // max(gaps, 1) for number in range(gaps + 1)]
    tent = np.minimum(np.arange(1, span + 1), np.arange(span, 0, -1)).astype(np.float32)
    total = np.zeros(length, np.float32)
    for start in starts:
        total[start : start + span] += tent
    return [(start, tent / total[start : start + span]) for start in starts]


def _cut(length: int, step: int) -> list[slice]:
    step = max(1, step)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def _joined(pieces: Pieces, shape: Sequence[int], dtype: Any) -> Array:
    labels = np.empty(shape, dtype)
    for rows, columns, piece in pieces:
        labels[rows, columns] = piece
    return labels


def _resize(pixels: Array, height: int, width: int) -> Array:
    bands = [Image.fromarray(band.astype(np.float32)) for band in np.moveaxis(pixels, 2, 0)]
    return np.dstack([np.asarray(band.resize((width, height), Image.Resampling.BILINEAR)) for band in bands])


def _taps(source: int, target: int) -> tuple[Array, Array, Array]:
    """For each target pixel, the two source pixels that it lies between, and the second one's share."""
    position = ((np.arange(target) + 0.5) * source / target - 0.5).clip(0, source - 1)
    first = position.astype(int)
    return first, np.minimum(first + 1, source - 1), (position - first).astype(np.float32)


def segment_file(runner: Runner, image: Path, mask: Path) -> None:
    """Write the mask of `image`. It appears under its name when complete, and replaces no file."""
    if mask.suffix.lower() not in (".png", *_TIFF):
        raise ValueError(f"{mask} must end in .png or .tif.")
    if mask.exists():
        raise ValueError(f"{mask} exists. Choose another name, or delete it.")
    scratch = mask.with_name(f".{mask.stem}.partial{mask.suffix}")
    try:
        if not (image.suffix.lower() in _TIFF and _segment_tiff(runner, image, scratch)):
            pixels = np.atleast_3d(_read_whole(image))
            _save(
                runner, np.where(np.isfinite(pixels).all(2), runner.predict(pixels), runner.nodata), scratch
            )
        scratch.replace(mask)
    finally:
        scratch.unlink(missing_ok=True)


def _read_whole(path: Path) -> Array:
    with Image.open(path) as file:
        if file.width * file.height > MAX_PIXELS:
            raise ValueError(f"{path} is too large to read whole. Use a TIFF, and pip install rasterio.")
        if _GEO_TAGS & set(file.getexif()) and not importlib.util.find_spec("rasterio"):
            raise ValueError(f"{path} is georeferenced. To keep that in its mask, pip install rasterio.")
        image = ImageOps.exif_transpose(file)
    if image.mode.startswith(("I", "F")):  # grey, in 16 or 32 bits
        return np.asarray(image)
    return np.asarray(image.convert("L" if image.mode in ("1", "L", "LA") else "RGB"))


def _save(runner: Runner, labels: Array, path: Path) -> None:
    if labels.dtype == np.int32 and path.suffix.lower() not in _TIFF:
        raise ValueError("A PNG cannot hold this model's label values. Write a .tif.")
    mask = Image.fromarray(labels)
    if mask.mode == "L":
        palette = np.zeros((256, 3), np.uint8)
        palette[runner.values] = [each["colour"] for each in runner.classes]
        mask.putpalette(palette.tobytes())
    mask.save(path, compression="tiff_adobe_deflate")


def _segment_tiff(runner: Runner, image: Path, mask: Path) -> bool:
    """Work in windows, and keep the georeferencing. False if the image is one for Pillow."""
    with suppress(OSError, Image.DecompressionBombError), Image.open(image) as file:
        tags = file.getexif()
        if not _GEO_TAGS & set(tags) and (
            file.mode in ("1", "P") or tags.get(ExifTags.Base.Orientation, 1) != 1
        ):
            return False
    if not importlib.util.find_spec("rasterio"):
        return False
    import rasterio

    with (
        warnings.catch_warnings(action="ignore", category=rasterio.errors.NotGeoreferencedWarning),
        rasterio.Env(GDAL_CACHEMAX=2**27),
        rasterio.open(image.absolute(), driver="GTiff") as source,
    ):
        if source.colorinterp[0].name == "palette":
            raise ValueError(f"{image} holds palette indices. Expand it: gdal_translate -expand rgb")
        alpha = source.colorinterp[-1].name == "alpha" and source.count != runner.settings["bands"]
        bands = source.indexes[: source.count - alpha]

        def read(rows: slice, columns: slice) -> Array:
            return np.dstack(source.read(bands, window=_window(rows, columns)))

        pieces = (
            (rows, columns, np.where(_has_data(source, bands, _window(rows, columns)), labels, runner.nodata))
            for rows, columns, labels in runner.pieces(read, *source.shape)
        )
        if mask.suffix.lower() not in _TIFF:
            if source.height * source.width > MAX_PIXELS:
                raise ValueError(f"{image} is too large for a PNG mask. Write a .tif.")
            _save(runner, _joined(pieces, source.shape, runner.values.dtype), mask)
            return True
        points, points_crs = source.gcps
        place = {"gcps": points, "crs": points_crs} if points else {"crs": source.crs}
        place |= {
            "rpcs": source.rpcs,
            "transform": None if source.transform.is_identity else source.transform,
        }
        shape = {"height": source.height, "width": source.width, "count": 1, "dtype": runner.values.dtype}
        layout = {"tiled": True, "compress": "deflate", "bigtiff": "if_safer", "nodata": runner.nodata}
        with rasterio.open(mask.absolute(), "w", driver="GTiff", **place, **shape, **layout) as target:
            if runner.values.dtype == np.uint8:
                target.write_colormap(1, {each["value"]: tuple(each["colour"]) for each in runner.classes})
            for rows, columns, labels in pieces:
                target.write(labels, 1, window=_window(rows, columns))
    return True


def _window(rows: slice, columns: slice) -> tuple[tuple[int, int], ...]:
    return (rows.start, rows.stop), (columns.start, columns.stop)


def _has_data(source: Any, bands: Sequence[int], window: Any) -> Array:
    pixels = source.read(bands, window=window)
    valid = np.isfinite(pixels).all(axis=0)
    if source.nodata is not None:
        # A real pixel may well have 0 or 255 in one band, but never a marker such as -9999.
        ordinary = source.nodata == 0 or pixels.dtype == np.uint8
        valid &= (np.any if ordinary else np.all)(pixels != source.nodata, axis=0)
    if len(bands) < source.count and (source.crs or not source.transform.is_identity):
        valid &= source.read(source.count, window=window) > 0  # a map's alpha
    elif [flag.name for flag in source.mask_flag_enums[0]] == ["per_dataset"]:
        valid &= source.read_masks(1, window=window) > 0
    return valid


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Segment an image with an ONNX file from `msnet export`.")
    parser.add_argument("model", type=Path, help="the .onnx file")
    parser.add_argument("image", type=Path, help="a JPEG, PNG, TIFF, BMP or WebP image")
    parser.add_argument("mask", type=Path, help="the .png or .tif to write")
    given = parser.parse_args(arguments)
    warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)  # MAX_PIXELS stands for it
    try:
        segment_file(Runner(given.model), given.image, given.mask)
    except (ValueError, OSError, Image.DecompressionBombError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
