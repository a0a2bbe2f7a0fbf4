"""Telling a model's own predictions from labels. Scored against those, any model would get 100%."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from msnet.data.problems import listing
from msnet.errors import DataError
from msnet.evaluation.counting import PixelCounts
from msnet.inference import Prediction

_MOST_PROBES = 4000
# Gaps between the two highest logits. Another device or precision can reverse one below `_TIE`.
_TIE, _CLOSE_CALL = 0.1, 0.3
_FEWEST_TIES, _FEWEST_CLOSE_CALLS = 25, 200
_SAME_SIDE = 0.98


class CloseCalls(NamedTuple):
    """How the labels of one image side with the model where it can barely choose between two classes.

    Labels made without the model side with it there about half of the time, however good it is.
    """

    name: str
    copied: bool  # equal in every pixel, and that includes many ties
    count: int
    agreeing: int


def close_calls(name: str, labels: NDArray, prediction: Prediction, counts: PixelCounts) -> CloseCalls | None:
    """None for labels without an outline, which say nothing: an empty mask is often predicted exactly."""
    outline = counts.outline
    if not outline:
        return None
    wrong = counts.matrix.sum() - counts.matrix.trace()
    if wrong > outline / 4:  # as with nearly all real labels
        return CloseCalls(name, False, 0, 0)

    said = prediction.indices
    on_edge = np.zeros(said.shape, bool)
    across, down = said[:, 1:] != said[:, :-1], said[1:] != said[:-1]
    on_edge[:, 1:] |= across
    on_edge[:, :-1] |= across
    on_edge[1:] |= down
    on_edge[:-1] |= down
    places = np.flatnonzero(on_edge & (labels >= 0))
    places = places[:: len(places) // _MOST_PROBES + 1]
    rows, columns = np.divmod(places, said.shape[1])
    logits = np.sort(prediction.logits_at(rows, columns), axis=1)
    gaps = logits[:, -1] - logits[:, -2]
    close = places[(gaps >= _TIE) & (gaps < _CLOSE_CALL)]
    copied = not wrong and np.count_nonzero(gaps < _TIE) >= _FEWEST_TIES
    return CloseCalls(name, copied, len(close), np.count_nonzero(said.take(close) == labels.take(close)))


def labelled_by_the_model(images: Sequence[CloseCalls]) -> list[str]:
    """The names of the images whose labels are the model's own output."""
    near = [image for image in images if image.count]
    count = sum(image.count for image in near)
    agreeing = sum(image.agreeing for image in near)
    if 2 * len(near) >= len(images) and count >= _FEWEST_CLOSE_CALLS and agreeing >= _SAME_SIDE * count:
        return sorted({image.name for image in near})
    return sorted({image.name for image in images if image.copied})


def refusal(names: Sequence[str], total: int, evidence: str) -> DataError:
    return DataError(
        f"The labels of {len(names):,} of the {total:,} images to score {evidence}: {listing(names)}. "
        "A model's predictions are not the truth, and would score close to 100%. Name the real labels with "
        "--masks, or correct these masks in a labelling tool, or move them and their images out of the folder."
    )
