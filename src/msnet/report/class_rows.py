"""An evaluation, class by class."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from msnet.classes import to_hex
from msnet.evaluation import Evaluation
from msnet.evaluation.gallery import FOUND_SHARE
from msnet.metrics import ImageCounts, ratio

GOOD_IOU, ROUGH_IOU = 0.7, 0.4
FEWEST_IMAGES, FEWEST_PIXELS = 3, 1000  # that hold a class, for it to get a grade
RARE_SHARE = 0.02
FEW_IMAGES = 20  # for the scores as a whole
ALARM_PIXELS = 10  # fewer predicted pixels than this are a speck, not a false alarm
_LARGEST_MATRIX = 160


@dataclass(eq=False)
class ClassRow:
    """Scores are NaN where they are undefined."""

    name: str
    colour: str
    iou: float
    precision: float
    recall: float
    boundary_iou: float
    baseline_iou: float
    slave_iou: float
    share: float  # of the labelled pixels scored
    training_share: float
    pixels: int  # labelled, and really scored
    images: int = 0  # that have the class in their labels
    missed: list[str] = field(default_factory=list)  # image names, the largest area first
    false_alarms: list[str] = field(default_factory=list)

    @property
    def grade(self) -> str:
        if not self.pixels:
            return "absent"
        if self.images < FEWEST_IMAGES or self.pixels < FEWEST_PIXELS:
            return "ungraded"
        if self.iou >= GOOD_IOU:
            return "good"
        if self.iou >= ROUGH_IOU:
            return "rough"
        return "poor"

    @property
    def never_predicted(self) -> bool:
        return self.share > 0 and bool(np.isnan(self.precision))


@dataclass(frozen=True)
class Confusion:
    labelled: ClassRow
    predicted: ClassRow
    of_class: float  # share of the labelled class's pixels
    of_errors: float  # share of all wrong pixels


def class_rows(evaluation: Evaluation, class_pixels: ArrayLike | None) -> list[ClassRow]:
    """One row for each class, in the table's order."""
    scores, classes = evaluation.scores, evaluation.classes
    slave_iou = training_share = np.full(len(classes), np.nan)
    if evaluation.slave_scores:
        slave_iou = evaluation.slave_scores.iou
    if class_pixels is not None:
        training = np.asarray(class_pixels)
        training_share = ratio(training, training.sum())
    columns = (
        scores.iou,
        scores.precision,
        scores.recall,
        evaluation.boundary_iou,
        scores.baseline().iou,
        slave_iou,
        ratio(scores.labelled, scores.labelled.sum()),
        training_share,
        evaluation.class_pixels,
    )
    rows = []
    for name, colour, *values in zip(classes.names, classes.palette, *columns, strict=True):
        rows.append(ClassRow(name, to_hex(colour), *values))
    _add_images(rows, evaluation.per_image)
    return rows


def with_grade(rows: Sequence[ClassRow], *grades: str) -> list[ClassRow]:
    return [row for row in rows if row.grade in grades]


def largest_first(rows: Sequence[ClassRow]) -> list[ClassRow]:
    return sorted(rows, key=lambda row: row.share, reverse=True)


def _add_images(rows: Sequence[ClassRow], images: Sequence[ImageCounts]) -> None:
    """Count each class's images, and name those with a miss or a false alarm."""
    index, hits, labelled, predicted = np.concatenate([image.counts for image in images], axis=1)
    owners = np.repeat(np.arange(len(images)), [image.counts.shape[1] for image in images])
    for row, count in zip(rows, np.bincount(index[labelled > 0], minlength=len(rows)), strict=True):
        row.images = int(count)
    missed = hits < FOUND_SHARE * labelled
    alarms = (labelled == 0) & (predicted >= ALARM_PIXELS)
    places = np.flatnonzero(missed | alarms)
    areas = np.maximum(labelled, predicted)[places]
    for place in places[np.argsort(-areas, kind="stable")].tolist():
        row, name = rows[index[place]], images[owners[place]].name
        if missed[place]:
            row.missed.append(name)
        else:
            row.false_alarms.append(name)


def confusions(evaluation: Evaluation, rows: Sequence[ClassRow]) -> list[Confusion]:
    """Each class's five commonest confusions, those with the most pixels first."""
    scores = evaluation.scores
    wrong = scores.matrix[:, : len(rows)].copy()
    np.fill_diagonal(wrong, 0)
    labelled, errors = scores.labelled, scores.pixels - scores.hits.sum()
    found = []
    for true, counts in enumerate(wrong):
        for said in np.argsort(-counts)[:5]:
            pixels = counts[said]
            if pixels:
                found.append(Confusion(rows[true], rows[said], pixels / labelled[true], pixels / errors))
    return sorted(found, key=lambda confusion: -confusion.of_errors)


def matrix(evaluation: Evaluation, rows: Sequence[ClassRow]) -> list[tuple[ClassRow, list[int]]]:
    """Rows of the confusion matrix in whole percent, for the 160 largest classes that occur."""
    scores = evaluation.scores
    sizes = scores.labelled + scores.predicted
    shown = np.sort(np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes), _LARGEST_MATRIX)])
    shares = np.nan_to_num(ratio(scores.matrix[np.ix_(shown, shown)], scores.labelled[shown, None]))
    percents = np.rint(100 * shares).astype(int).tolist()
    return [(rows[index], cells) for index, cells in zip(shown, percents, strict=True)]
