"""A trained model that takes ordinary images and gives masks of their size."""

import dataclasses
import functools
import hashlib
import json
import os
from collections.abc import Iterator, Sequence
from typing import Literal

import torch

from msnet import hardware, store
from msnet.crf import CRFSettings
from msnet.errors import DataError, SettingsError
from msnet.images import ImageFile, ImageLike, Picture, Window, as_picture
from msnet.inference.pipeline import tuned
from msnet.inference.prediction import CRF_MARGIN, Prediction, Refiner
from msnet.inference.sheet import Runner, Sheet, View, grown
from msnet.inference.source import Source
from msnet.models import SegmentationModel
from msnet.schema import parse
from msnet.store import RunConfig

Scaling = Literal["fit", "tile"]
_SCALES = (0.25, 4.0)


class Segmenter:
    """Owns resizing, tiling and calibration. It works on a tuned copy, so `model` may go on training."""

    def __init__(
        self, model: SegmentationModel, config: RunConfig, *, device: str = "auto", precision: str = "auto"
    ) -> None:
        self.config, self.classes = config, config.classes
        self.device = hardware.choose_device(str(device))
        self.dtype = hardware.choose_precision(self.device, precision)
        self._runner = Runner(
            tuned(model, self.device, self.dtype), config.preprocessing, self.device, self.dtype
        )

    def predict(
        self,
        image: ImageLike,
        *,
        crf: bool = False,
        slave: bool = False,
        flip: bool = False,
        scales: Sequence[float] = (1.0,),
    ) -> Prediction:
        """Segment a path, a PIL image, or an (H, W) or (H, W, bands) array with colours in RGB order.

        `crf` refines with the run's CRF settings, or the published ones. `flip` and `scales` average
        several passes. `slave` also gives the Slave's own labels.
        """
        name = str(image) if isinstance(image, str | os.PathLike) else "The image"
        source = Source(as_picture(image), self.config, name)
        sheet, refiner = self._sheet(source, slave, flip, scales), self._refiner(source, crf)
        prediction = Prediction(
            self.config, source.window, sheet.replayable(CRF_MARGIN if refiner else 0), refiner
        )
        prediction.model_seconds = sheet.seconds
        return prediction

    def stream(
        self,
        image: str | os.PathLike[str] | Source,
        window: Window | None = None,
        *,
        crf: bool = False,
        slave: bool = False,
        flip: bool = False,
        scales: Sequence[float] = (1.0,),
    ) -> Iterator[tuple[Window, Picture, Prediction]]:
        """Like `predict`, in pieces that cover the image, or `window` of it, once. Memory stays flat.

        An ordinary image is one piece. Windows count from the corner of the whole image.
        """
        if not isinstance(image, Source):
            with ImageFile(image) as file:
                source = Source(file, self.config)
                yield from self.stream(source, window, crf=crf, slave=slave, flip=flip, scales=scales)
            return
        region = Window(*(window or image.window))
        if region.overlap(image.window) != region:
            raise DataError(
                f"{image.name} is {image.info.width}x{image.info.height}, too small for {region}."
            )
        sheet, refiner = self._sheet(image, slave, flip, scales), self._refiner(image, crf)
        for piece in sheet.pieces(region, CRF_MARGIN if refiner else 0):
            place = piece[0]
            # A copy of the pixels round the piece, so that the prediction outlives the open file.
            nearby = refiner and refiner._replace(source=image.detached(grown(place, CRF_MARGIN)))
            prediction = Prediction(self.config, place, functools.partial(list, [piece]), nearby)
            prediction.model_seconds, sheet.seconds = sheet.seconds, 0.0
            yield place, image.read(place), prediction

    def fingerprint(self) -> str:
        """Changes with anything about this segmenter that could change a mask."""
        digest = hashlib.sha256(json.dumps([self.config.to_dict(), str(self.dtype)], default=str).encode())
        for tensor in self._runner.model.state_dict().values():
            digest.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy())
        return digest.hexdigest()

    def _sheet(self, source: Source, slave: bool, flip: bool, scales: Sequence[float]) -> Sheet:
        return Sheet(self._runner, source, views(flip, scales), slave=slave)

    def _refiner(self, source: Source, wanted: bool) -> Refiner | None:
        if not wanted:
            return None
        settings = parse(CRFSettings, self.config.crf or {}, "the run's CRF settings")
        return None if settings.changes_nothing else Refiner(settings, source)


def views(flip: bool, scales: Sequence[float]) -> list[View]:
    low, high = _SCALES
    if not scales or not all(low <= scale <= high for scale in scales):
        raise SettingsError(f"Scales must lie from {low:g} to {high:g}, as in --scales 0.75 1 1.25.")
    return [View(scale, flipped) for scale in scales for flipped in (False, True)[: 1 + flip]]


def load(
    run: str | os.PathLike[str],
    *,
    device: str = "auto",
    precision: str = "auto",
    scaling: Scaling | None = None,
) -> Segmenter:
    """The model of a run folder or a Hugging Face repository.

    `scaling` overrides the run's rule: "fit" resizes each image to the training size, and "tile" keeps
    the training images' scale and cuts larger ones into tiles.
    """
    if scaling not in (None, "fit", "tile"):
        raise SettingsError(f"Unknown scaling {scaling!r}. Use fit or tile.")
    hardware.limit_threads()
    hardware.keep_freed_memory()
    model, config = store.load_model(os.fspath(run))
    if scaling:
        config = dataclasses.replace(
            config, preprocessing=dataclasses.replace(config.preprocessing, scaling=scaling)
        )
    return Segmenter(model, config, device=device, precision=precision)
