"""From predictions to what `msnet.measure` takes, and the objects and polygons of the Python interface."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from msnet.classes import IGNORE, ClassTable
from msnet.images import ImageInfo, Window, windows
from msnet.measure import ImageMeasurer, MaskPiece, MeasuredObject, MeasureOptions, ObjectClasses
from msnet.measure.polygons.gis_files import Features, polygons_in

if TYPE_CHECKING:
    from msnet.inference.prediction import Prediction

_EXACT_PIXELS = 2**22  # of an image. In a larger one, an object's confidence is sampled away from its edges.
_BLOCK = 4  # pixels a side that share one sample
_PART_SIDE = 256


def mask_piece(
    prediction: "Prediction", pixels: NDArray[Any] | None, confidence: NDArray[Any] | None
) -> MaskPiece:
    indices = prediction.indices
    if prediction.valid is not None:
        indices = np.where(prediction.valid, indices, np.int16(IGNORE))
    return MaskPiece(prediction.window, indices, pixels, confidence)


def confidence_for_objects(prediction: "Prediction") -> NDArray[np.float32]:
    """(H, W). In a large image, a small block of pixels of one class takes the confidence of one of them."""
    if prediction.info.height * prediction.info.width <= _EXACT_PIXELS:
        return prediction.confidence
    height, width = prediction.indices.shape
    indices = np.pad(prediction.indices, ((0, -height % _BLOCK), (0, -width % _BLOCK)), mode="edge")
    confidence = np.empty(indices.shape, np.float32)
    for part in windows(indices.shape[0], indices.shape[1], _PART_SIDE):
        confidence[part.slices] = _sampled(prediction, indices[part.slices], part)
    return confidence[:height, :width]


def _sampled(prediction: "Prediction", indices: NDArray[np.int16], part: Window) -> NDArray[np.float32]:
    """Each class in a block is sampled once: at the block's middle, or else at its first pixel there."""
    blocks = indices.reshape(-1, _BLOCK, part.width // _BLOCK, _BLOCK).swapaxes(1, 2).reshape(-1, _BLOCK**2)
    middle = _BLOCK * (_BLOCK // 2) + _BLOCK // 2
    other_block, other_pixel = np.divmod(np.flatnonzero(blocks != blocks[:, middle, None]), _BLOCK**2)
    pairs = other_block * len(prediction.classes) + blocks[other_block, other_pixel]
    _, first, which = np.unique(pairs, return_index=True, return_inverse=True)
    block = np.append(np.arange(len(blocks)), other_block[first])
    pixel = np.append(np.full(len(blocks), middle), other_pixel[first])
    height, width = prediction.indices.shape
    block_row, block_column = np.divmod(block, part.width // _BLOCK)
    rows = np.minimum(part.top + block_row * _BLOCK + pixel // _BLOCK, height - 1)
    columns = np.minimum(part.left + block_column * _BLOCK + pixel % _BLOCK, width - 1)
    samples = prediction.confidence_at(rows, columns)
    confidence = samples[: len(blocks), None].repeat(_BLOCK**2, axis=1)
    confidence[other_block, other_pixel] = samples[len(blocks) :][which]
    return confidence.reshape(-1, part.width // _BLOCK, _BLOCK, _BLOCK).swapaxes(1, 2).reshape(indices.shape)


def objects_of(
    pieces: Iterable[MaskPiece],
    table: ClassTable,
    options: MeasureOptions,
    info: ImageInfo,
    path: Path | None,
) -> Iterator[MeasuredObject]:
    measurer = ImageMeasurer(ObjectClasses(table, options), options, info, path, polygons=True)
    for piece in measurer.without_specks(pieces):
        yield from measurer.objects(piece)


def feature_collection(
    objects: list[MeasuredObject],
    table: ClassTable,
    options: MeasureOptions,
    info: ImageInfo,
    path: Path | None,
) -> dict[str, Any]:
    features = Features(ObjectClasses(table, options), info, str(path or "The image"))
    texts = features.texts(objects, polygons_in(objects, info, options.simplify))
    return {"type": "FeatureCollection", "features": list(map(json.loads, texts))}
