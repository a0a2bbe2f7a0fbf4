"""What an evaluation found."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msnet import metrics
from msnet.classes import ClassTable
from msnet.errors import DataError
from msnet.evaluation.answers import ClassObjects, ImageObjects, ImageVerdict, objects_by_class
from msnet.evaluation.gallery import Gallery
from msnet.evaluation.probe import DrawnPixels
from msnet.evaluation.selection import Selection
from msnet.evaluation.strokes import CAVEAT
from msnet.metrics import ImageCounts, Reliability, Scores


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Scores of a set of images, from 0 to 1. One that is undefined is NaN."""

    classes: ClassTable
    scores: Scores
    boundary: NDArray[np.int64] = field(repr=False)  # summed `metrics.boundary_counts`
    per_image: tuple[ImageCounts, ...] = field(repr=False)  # or per block, where blocks were scored
    images: int  # how many were scored
    offered: int  # more than `images` where they are a random part
    description: str = ""  # what the images are, and what else they were used for
    strokes: bool = False  # the labels are strokes, so the scores lean high

    # The rest is filled only where a model was run.
    seconds: float = 0.0
    model_seconds: float = 0.0  # summed over the images, as is `crf_seconds`
    crf_seconds: float = 0.0
    crf: bool = False
    probe: DrawnPixels | None = None
    slave_scores: Scores | None = None  # with details, for a model that has a Slave
    gallery: Gallery | None = None  # with details
    objects: Sequence[ImageObjects] = ()  # with details or objects
    verdicts: Sequence[ImageVerdict] = ()  # with details, for a run that has a pass-or-fail rule
    own_output: Sequence[str] = ()  # images whose labels are the model's own predictions
    run_temperature: float = 1.0  # that the confidence was calibrated with
    selection: Selection | None = None  # from `evaluate`
    video: Sequence[dict[str, Any]] = ()  # for each key-frame interval: key_every, miou, key_frames, seconds

    def __repr__(self) -> str:
        return f"<Evaluation: {self.caption()}>"

    @property
    def miou(self) -> float:
        return self.scores.miou

    @property
    def pixel_accuracy(self) -> float:
        return self.scores.pixel_accuracy

    @property
    def class_accuracy(self) -> float:
        return self.scores.class_accuracy

    @property
    def iou(self) -> dict[str, float]:
        """Each class's IoU, by its name."""
        return dict(zip(self.classes.names, self.scores.iou.tolist(), strict=True))

    @property
    def boundary_iou(self) -> NDArray[np.float64]:
        """(C,). NaN for a class in neither the labels nor the predictions, or whose labels show no edge."""
        return metrics.boundary_iou(self.boundary)

    @property
    def boundary_miou(self) -> float:
        return metrics.mean_of_defined(self.boundary_iou)

    @property
    def calibration_error(self) -> float:
        """The mean gap between the run's confidence and its accuracy, before any CRF."""
        reliability = self.reliability(self.run_temperature)
        if reliability is None:
            return math.nan
        return reliability.error

    @cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        """95% intervals of "miou", "pixel_accuracy" and "class_accuracy"; none for fewer than five images."""
        return metrics.bootstrap(self.per_image, len(self.classes), self.scores.averaging)

    @cached_property
    def class_pixels(self) -> NDArray[np.int64]:
        """(C,): the labelled pixels that were really scored. `scores` weights those of a random part."""
        index, _, labelled, _ = np.concatenate([image.counts for image in self.per_image], axis=1)
        return np.bincount(index, labelled, len(self.classes)).astype(np.int64)

    @cached_property
    def class_objects(self) -> list[ClassObjects]:
        """Objects found, missed and invented, and each image's counts and areas, where they were gathered."""
        if not self.objects:
            return []
        return objects_by_class(self.objects, self.per_image)

    @property
    def pixels(self) -> int:
        return int(self.class_pixels.sum())

    @property
    def sampled(self) -> bool:
        """Whether these are estimates from a random part of the offered images."""
        return self.images < self.offered or any(image.weight != 1 for image in self.per_image)

    @cached_property
    def temperature(self) -> float:
        """The temperature that calibrates the model best on these images."""
        if self.probe is None:
            return 1.0
        return metrics.fit_temperature(self.probe.logits, self.probe.labels)

    def reliability(self, temperature: float) -> Reliability | None:
        """Confidence against accuracy at `temperature`, before any CRF. None where no model was run."""
        if self.probe is None or not len(self.probe.labels):
            return None
        return metrics.reliability(self.probe.logits, self.probe.labels, temperature)

    def coverage(self, noun: str = "image") -> str:
        """Such as "156 images" or "a random 40 of 156 images"."""
        offered = f"{self.offered:,} {noun}{'s' * (self.offered != 1)}"
        if not self.sampled:
            return offered
        if len(self.per_image) > self.images or self.images == self.offered:
            return f"{len(self.per_image):,} random parts from {self.images:,} of {offered}"
        return f"a random {self.images:,} of {offered}"

    def caption(self, noun: str = "image") -> str:
        """Such as "mIoU 61.2% (95% interval 58.0% to 64.1%) on a random 40 of 156 images"."""
        interval = "too few images for an interval"
        if self.intervals:
            interval = "95% interval {:.1%} to {:.1%}".format(*self.intervals["miou"])
        caption = f"mIoU {self.miou:.1%} ({interval}) on {self.coverage(noun)}"
        if self.strokes:
            caption += ", counted on strokes, so it leans high"
        return caption

    def protocol(self, description: str = "") -> str:
        """How the scores were made, after what the images are: `description`, or else the evaluation's own."""
        sentences = [description or self.description]
        if self.strokes:
            sentences.append(CAVEAT)
        if self.sampled:
            sentences.append(
                f"The scores are estimates from {self.coverage()}, drawn to hold every class, and weighted "
                "to stand for all."
            )
        after = ", after the CRF" if self.crf else ""
        sentences.append(
            f"One confusion matrix over {self.pixels:,} labelled pixels, at the labels' own resolution{after}."
        )
        total, present = len(self.classes), np.count_nonzero(~np.isnan(self.scores.iou))
        if self.scores.averaging == "ade20k":
            sentences.append(
                f"As in the ADE20K devkit, mIoU averages all {total} classes and scores an absent one 0 "
                f"({total - present} absent)."
            )
        else:
            sentences.append(
                f"mIoU averages the classes in the labels or the predictions ({present} of {total}), class "
                "accuracy those in the labels."
            )
        if self.scores.unanswered:
            sentences.append(
                f"{self.scores.unanswered:,} pixels were predicted as no class, and count as wrong."
            )
        edgeless = np.count_nonzero(np.isnan(self.boundary_iou) & (self.class_pixels > 0))
        if edgeless and math.isnan(self.boundary_miou):
            sentences.append("The labels do not show where classes meet, so there is no boundary score.")
        elif edgeless:
            sentences.append(
                f"Boundary IoU leaves out {edgeless} of the classes, whose labels do not show where they end."
            )
        return " ".join(sentences).strip()

    def summary(self) -> dict[str, Any]:
        """The main scores and what they rest on, as plain JSON without names, for a run's config.json."""
        return {
            "miou": _defined(self.miou),
            "pixel_accuracy": _defined(self.pixel_accuracy),
            "class_accuracy": _defined(self.class_accuracy),
            "iou": list(map(_defined, self.scores.iou)),
            "miou_interval": list(self.intervals.get("miou", ())),
            "images": self.images,
            "images_offered": self.offered,
            "sampled": self.sampled,
            "strokes": self.strokes,
        }

    def to_json(self, description: str = "") -> dict[str, Any]:
        """Plain JSON, with null for an undefined score."""
        result: dict[str, Any] = {
            "miou": _defined(self.miou),
            "pixel_accuracy": _defined(self.pixel_accuracy),
            "class_accuracy": _defined(self.class_accuracy),
            "boundary_iou": _defined(self.boundary_miou),
            "intervals": {name: list(ends) for name, ends in self.intervals.items()},
            "images": self.images,
            "images_offered": self.offered,
            "pixels": self.pixels,
            "strokes": self.strokes,
            "protocol": self.protocol(description),
            "classes": self._class_records(),
        }
        if self.probe is not None:
            result["calibration_error"] = _defined(self.calibration_error)
            result["temperature"] = self.run_temperature
            result["model_seconds"] = self.model_seconds
            result["crf_seconds"] = self.crf_seconds
        if self.objects:
            result["objects"] = [self._object_record(own) for own in self.class_objects]
        if self.video:
            result["video"] = list(self.video)
        return result

    def _object_record(self, own: ClassObjects) -> dict[str, Any]:
        return {
            "name": self.classes.names[own.row],
            "found": own.found,
            "missed": own.missed,
            "invented": own.invented,
            "count_error": _defined(own.count_error),
            "area_error": _defined(own.area_error),
        }

    def _class_records(self) -> list[dict[str, Any]]:
        scores = self.scores
        columns = {
            "iou": scores.iou,
            "precision": scores.precision,
            "recall": scores.recall,
            "boundary_iou": self.boundary_iou,
            "share": metrics.ratio(scores.labelled, scores.labelled.sum()),
        }
        records = []
        for row, name in enumerate(self.classes.names):
            record: dict[str, Any] = {"name": name, "value": self.classes.values[row]}
            for key, column in columns.items():
                record[key] = _defined(column[row])
            records.append(record)
        return records


def require_labels(evaluation: Evaluation) -> None:
    if not evaluation.scores.pixels:
        raise DataError(
            "Every pixel of these images is ignored or holds no data, so there is nothing to score. "
            "Check --ignore, or choose another split."
        )


def _defined(value: float) -> float | None:
    if math.isnan(value):
        return None
    return float(value)
