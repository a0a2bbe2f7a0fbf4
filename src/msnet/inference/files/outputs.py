"""What is written for one image: its mask, and on request an overlay and a confidence map."""

from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from msnet import images, render
from msnet.classes import IGNORE, ClassTable
from msnet.files import OutputFolder
from msnet.images import Picture, Window
from msnet.inference.files.jobs import Job
from msnet.inference.inputs import InputImage
from msnet.inference.prediction import Prediction
from msnet.inference.saving import mask_writer

_PART_SIDE = 1024  # numpy widens indices to 8 bytes a pixel to look them up, so they go part by part


@dataclass(frozen=True)
class Extras:
    """What to write beside each mask."""

    overlay: bool = False
    confidence: bool = False

    def paths(self, job: Job) -> list[Path]:
        """The job's mask, and then its extras."""
        paths = [job.mask]
        if self.overlay:
            paths.append(job.overlay)
        if self.confidence:
            paths.append(job.confidence)
        return paths


class ImageWriter:
    """Fills one image's files piece by piece. They get their names only once all pieces are there."""

    def __init__(self, job: Job, image: InputImage, classes: ClassTable, extras: Extras) -> None:
        self.job, self._image, self._classes, self._extras = job, image, classes, extras
        self._counts = np.zeros(len(classes), np.int64)
        self._confidence_sum = 0.0
        self.model_seconds = self.crf_seconds = 0.0

    def write(
        self, pieces: Iterable[tuple[Window, Picture, Prediction]], out: OutputFolder, key: str
    ) -> dict[str, Any]:
        """Returns what is recorded with the mask: `key`, `pixels` per class and mean `confidence`."""
        job, info = self.job, self._image.info
        facts: dict[Path, dict[str, Any]] = {}
        with ExitStack() as stack:
            scratch = {}
            for path in self._extras.paths(job):
                facts[path] = {"key": key}
                scratch[path] = stack.enter_context(out.writing(path, job.image, facts[path]))
            put: dict[Path, images.Put] = {
                job.mask: stack.enter_context(mask_writer(scratch[job.mask], job.image, info, self._classes))
            }
            for path, bands in ((job.overlay, 3), (job.confidence, 1)):
                if path in scratch:
                    raster = images.writing(scratch[path], job.image, info, np.uint8, bands=bands)
                    put[path] = stack.enter_context(raster)

            for window, picture, prediction in pieces:
                self._add(window, picture, prediction, put)

            for path in scratch:
                for sidecar, text in images.sidecars(path, job.image, info).items():
                    with out.writing(sidecar, job.image, {"key": key}) as sidecar_scratch:
                        sidecar_scratch.write_text(text, encoding="utf-8")
                    facts[path].setdefault("sidecars", []).append(sidecar.name)
            pixels = int(self._counts.sum())
            facts[job.mask]["pixels"] = self._counts.tolist()
            facts[job.mask]["confidence"] = self._confidence_sum / pixels if pixels else None
        return facts[job.mask]

    def _add(
        self, window: Window, picture: Picture, prediction: Prediction, put: dict[Path, images.Put]
    ) -> None:
        job = self.job
        self.model_seconds += prediction.model_seconds
        self.crf_seconds += prediction.crf_seconds
        for part in images.windows(window.height, window.width, _PART_SIDE):
            place, shown = part.shifted(window.top, window.left), picture.crop(part)
            indices = prediction.indices[part.slices]
            if shown.valid is not None:
                indices = np.where(shown.valid, indices, np.int16(IGNORE))
            put[job.mask](place, indices)
            counts = _count_classes(indices, len(self._classes))
            self._counts += counts

            if self._extras.overlay:
                put[job.overlay](
                    place, render.overlay(self._image.rgb(shown), indices, self._classes.colours)
                )
            if self._extras.confidence:
                confidence = prediction.confidence[part.slices]
                if shown.valid is not None:
                    confidence = confidence * shown.valid
                put[job.confidence](place, (confidence * 255 + 0.5).astype(np.uint8))
                self._confidence_sum += float(confidence.sum(dtype=float))
            else:
                self._confidence_sum += (prediction.mean_confidence or 1.0) * int(counts.sum())


def _count_classes(indices: NDArray[np.int16], classes: int) -> NDArray[np.int64]:
    """Pixels of each class, without the ignored ones."""
    if classes > 255:
        return np.bincount(indices.ravel() - IGNORE, minlength=classes + 1)[1:]
    # Pillow counts bytes as they are, and lets other threads run meanwhile. IGNORE becomes 255.
    return np.array(Image.fromarray(indices.astype(np.uint8)).histogram()[:classes])
