"""What an evaluation found."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msnet import metrics
from msnet.classes import ClassTable
from msnet.errors import DataError
from msnet.evaluation.gallery import Gallery
from msnet.evaluation.probe import Probe
from msnet.metrics import ImageCounts, Reliability, Scores


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Scores of a set of images. The fields after `offered` are filled only where a model was run."""

    classes: ClassTable
    scores: Scores
    boundary: NDArray[np.int64]  # summed `metrics.boundary_counts`
    per_image: tuple[ImageCounts, ...]
    offered: int  # more than `images` where a time limit cut the pass short
    seconds: float = 0.0
    model_seconds: float = 0.0  # summed over the images, as is `crf_seconds`
    crf_seconds: float = 0.0
    crf: bool = False
    probe: Probe | None = None
    slave_scores: Scores | None = None  # with details, for a model that has a Slave
    gallery: Gallery | None = None  # with details

    @property
    def images(self) -> int:
        return len(self.per_image)

    @property
    def boundary_iou(self) -> NDArray[np.float64]:
        """(C,), NaN for a class in neither the labels nor the predictions."""
        return metrics.boundary_iou(self.boundary)

    @property
    def boundary_miou(self) -> float:
        return metrics.mean_of_defined(self.boundary_iou)

    @cached_property
    def intervals(self) -> dict[str, tuple[float, float]]:
        return metrics.bootstrap(self.per_image, len(self.classes), self.scores.averaging)

    @cached_property
    def temperature(self) -> float:
        """The temperature that calibrates the model best on these images."""
        return metrics.fit_temperature(self.probe.logits, self.probe.labels) if self.probe else 1.0

    def reliability(self, temperature: float) -> Reliability | None:
        """Confidence against accuracy at `temperature`, before any CRF. None where no model was run."""
        return metrics.reliability(self.probe.logits, self.probe.labels, temperature) if self.probe else None

    def protocol(self, description: str = "") -> str:
        """How the scores were made, after `description`, which says what the images are."""
        scores, present = self.scores, np.count_nonzero(~np.isnan(self.scores.iou))
        sentences = [description]
        if self.images < self.offered:
            sentences.append(f"The time limit allowed {self.images:,} of the {self.offered:,} to be scored.")
        sentences.append(
            f"One confusion matrix over {scores.pixels:,} labelled pixels, at the labels' own resolution"
            f"{', after the CRF' if self.crf else ''}."
        )
        if scores.averaging == "ade20k":
            sentences.append(
                f"As in the ADE20K devkit, mIoU averages all {len(self.classes)} classes and scores an "
                f"absent one 0 ({len(self.classes) - present} absent)."
            )
        else:
            sentences.append(
                f"mIoU averages the classes in the labels or the predictions ({present} of "
                f"{len(self.classes)}), class accuracy those in the labels."
            )
        if scores.unanswered:
            sentences.append(f"{scores.unanswered:,} pixels were predicted as no class, and count as wrong.")
        return " ".join(sentences).strip()

    def to_json(self, description: str = "", temperature: float | None = None) -> dict[str, Any]:
        """Plain JSON, with null for an undefined score. Calibration is measured at `temperature`."""
        scores = self.scores
        columns = {
            "iou": scores.iou,
            "precision": scores.precision,
            "recall": scores.recall,
            "boundary_iou": self.boundary_iou,
            "share": metrics.ratio(scores.labelled, scores.labelled.sum()),
        }
        result: dict[str, Any] = {
            "miou": _defined(scores.miou),
            "pixel_accuracy": _defined(scores.pixel_accuracy),
            "class_accuracy": _defined(scores.class_accuracy),
            "boundary_iou": _defined(self.boundary_miou),
            "intervals": {name: list(ends) for name, ends in self.intervals.items()},
            "images": self.images,
            "pixels": scores.pixels,
            "protocol": self.protocol(description),
            "classes": [
                {"name": name, "value": value, **{key: _defined(row[index]) for key, row in columns.items()}}
                for index, (name, value) in enumerate(
                    zip(self.classes.names, self.classes.values, strict=True)
                )
            ],
        }
        if temperature is not None and (reliability := self.reliability(temperature)):
            result |= {"calibration_error": _defined(reliability.error), "temperature": temperature}
        if self.probe is not None:
            result |= {"model_seconds": self.model_seconds, "crf_seconds": self.crf_seconds}
        return result


def require_labels(evaluation: Evaluation) -> None:
    if not evaluation.scores.pixels:
        raise DataError(
            "Every pixel of these images is ignored or holds no data, so there is nothing to score. "
            "Check --ignore, or choose another split."
        )


def _defined(value: float) -> float | None:
    return None if math.isnan(value) else float(value)
