"""Telling a model's own predictions from labels. Scored against those, any model would get 100%."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from msnet import metrics
from msnet.data import Sample
from msnet.data.predicted import PredictedFiles
from msnet.data.problems import listing
from msnet.errors import DataError
from msnet.evaluation.counting import PixelCounts
from msnet.inference import Prediction

_MOST_PROBES = 4000
_TIE = 0.05  # a gap between the two highest logits, as a share of the median gap along the predicted outline
_UNDECIDED = 0.5  # such a gap, calibrated, at which the model is right about 6 times in 10
_FEWEST_TIES, _FEWEST_UNDECIDED, _FEWEST_IMAGES = 15, 50, 3
_SAME_SIDE = 0.9


class CloseCalls(NamedTuple):
    """How the labels of one image side with the model where it can barely choose between two classes.

    Labels made without the model side with it there about half of the time, however good it is.
    """

    name: str
    near: bool = False  # the labels and the prediction differ by a fraction of a pixel along the outline
    equal: bool = False  # they are equal in every pixel ...
    ties: int = 0  # ... and that includes so many ties
    # Pixels away from the outline, which another device or precision does not reverse as it does ties.
    undecided: int = 0
    agreeing: int = 0


def close_calls(
    name: str, labels: NDArray, prediction: Prediction, counts: PixelCounts, temperature: float
) -> CloseCalls | None:
    """None for labels without an outline, which say nothing: an empty mask is often predicted exactly."""
    if not counts.outline:
        return None
    if counts.wrong > counts.outline / 4:  # as with nearly all real labels
        return CloseCalls(name)

    said = prediction.indices
    on_edge = np.zeros(said.shape, bool)
    across, down = said[:, 1:] != said[:, :-1], said[1:] != said[:-1]
    on_edge[:, 1:] |= across
    on_edge[:, :-1] |= across
    on_edge[1:] |= down
    on_edge[:-1] |= down
    ties = 0
    if not counts.wrong:
        _, gaps = _gaps(prediction, on_edge & (labels >= 0))
        ties = int(np.count_nonzero(gaps < _TIE * np.median(gaps)))
    places, gaps = _gaps(prediction, metrics.erode(~on_edge, 1) & (labels >= 0))
    places = places[gaps < _UNDECIDED * temperature]
    agreeing = int(np.count_nonzero(said.take(places) == labels.take(places)))
    return CloseCalls(name, True, not counts.wrong, ties, len(places), agreeing)


def _gaps(prediction: Prediction, where: NDArray[np.bool_]) -> tuple[NDArray[np.intp], NDArray[np.float32]]:
    """Some pixels of an (H, W) mask, evenly spread, and the gap between the two highest logits at each."""
    places = np.flatnonzero(where)
    places = places[:: len(places) // _MOST_PROBES + 1]
    logits = np.sort(prediction.logits_at(*np.divmod(places, where.shape[1])), axis=1)
    return places, logits[:, -1] - logits[:, -2]


def labelled_by_the_model(images: Sequence[CloseCalls]) -> list[str]:
    """The names of the images whose labels are the model's own output."""
    telling = [image for image in images if image.undecided]
    undecided = sum(image.undecided for image in telling)
    agreeing = sum(image.agreeing for image in telling)
    enough = len(telling) >= max(len(images) / 2, _FEWEST_IMAGES) and undecided >= _FEWEST_UNDECIDED
    if enough and agreeing >= _SAME_SIDE * undecided:
        return sorted({image.name for image in images if image.near})
    # Small images have few ties each. They add up only if all are equal, since some of many are so by luck.
    if all(image.equal for image in images) and sum(image.ties for image in images) >= _FEWEST_TIES:
        return sorted({image.name for image in images})
    return sorted({image.name for image in images if image.ties >= _FEWEST_TIES})


def require_real_labels(samples: Sequence[Sample]) -> None:
    written = PredictedFiles()
    names = [sample.name for sample in samples if sample.labels.path in written]
    if names:
        raise refusal(names, len(samples), "were written by `msnet predict`, and nobody has changed them")


def refusal(names: Sequence[str], total: int, evidence: str) -> DataError:
    return DataError(
        f"The labels of {len(names):,} of the {total:,} images to score {evidence}: {listing(names, 3)}. "
        "A model's predictions are not the truth, and would score close to 100%. Name the real labels with "
        "--masks, or correct these masks in a labelling tool, or move them and their images out of the folder."
    )
