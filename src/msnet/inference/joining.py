"""One prediction from the many pieces of a huge image.

Its logits may run to gigabytes, and are needed only if its confidence or probabilities are read. So they wait
in a temporary file, which goes when the prediction does.
"""

import math
import tempfile
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from msnet.images import Picture, Window
from msnet.inference.assembly import Piece, TileLogits
from msnet.inference.enlarging import Axis
from msnet.inference.inputs import InputImage
from msnet.inference.prediction import Prediction

_NO_LOGITS = np.empty((0, 0, 0), np.float32)


def join(image: InputImage, streamed: Iterable[tuple[Window, Picture, Prediction]]) -> Prediction:
    """`streamed` covers `image` once, and is taken one piece at a time."""
    indices = np.empty(image.window[2:], np.int16)
    slave_indices = None
    model_seconds = crf_seconds = 0.0
    pieces: list[Piece] = []
    starts: dict[tuple[Axis, Axis], int] = {}
    with tempfile.TemporaryFile() as file:
        for window, _, prediction in streamed:
            indices[window.slices] = prediction.indices
            if prediction.slave_indices is not None:
                if slave_indices is None:
                    slave_indices = np.empty_like(indices)
                slave_indices[window.slices] = prediction.slave_indices
            model_seconds += prediction.model_seconds
            crf_seconds += prediction.crf_seconds
            (piece,) = prediction.pieces
            for tile in piece.tiles:
                if (tile.rows, tile.columns) not in starts:
                    starts[tile.rows, tile.columns] = file.tell() // tile.values.itemsize
                    file.write(np.ascontiguousarray(tile.values).data)
            pieces.append(piece._replace(tiles=[replace(tile, values=_NO_LOGITS) for tile in piece.tiles]))
        file.flush()
        stored = np.asarray(np.memmap(file, piece.tiles[0].values.dtype, "r+"))
    for piece in pieces:
        for number, tile in enumerate(piece.tiles):
            shape = (tile.rows.coarse, tile.columns.coarse, len(prediction.classes))
            values = stored[starts[tile.rows, tile.columns] :][: math.prod(shape)].reshape(shape)
            piece.tiles[number] = TileLogits(tile.window, values, tile.rows, tile.columns)
    picture = image.read(image.window)
    return replace(
        prediction,
        indices=indices,
        window=image.window,
        valid=picture.valid,
        pixels=None if image.path else picture.pixels,
        pieces=pieces,
        slave_indices=slave_indices,
        sampled_confidence=None,
        model_seconds=model_seconds,
        crf_seconds=crf_seconds,
    )
