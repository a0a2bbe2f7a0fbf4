"""A trained model that takes ordinary images and gives masks of their size."""

import dataclasses
import hashlib
import itertools
import json
import os
from collections.abc import Generator, Iterable
from pathlib import Path
from typing import Any

import torch

from msnet import hardware, store
from msnet.crf import CRFSettings
from msnet.data.reading.processes import Processes
from msnet.errors import RunError
from msnet.images import ImageLike
from msnet.inference.backends import Backend, Halves
from msnet.inference.backends.openvino import choosing
from msnet.inference.backends.optimise import tuned
from msnet.inference.backends.pytorch import TorchBackend
from msnet.inference.inputs import ImagePart, InputImage
from msnet.inference.planning import Options, PiecePlan
from msnet.inference.predictor import ImageResult, Predictor
from msnet.measure.verdicts.rule import VerdictRule
from msnet.models import SegmentationModel
from msnet.preprocessing import Scaling
from msnet.schema import parse
from msnet.store import RunConfig


class Segmenter(Predictor):
    """A predictor for a PyTorch model. It works on a tuned copy, so `model` may go on training.

    `run` is the folder that `model` was just loaded from. No copy is made then, and `model` is used up.
    Only such a model can go through OpenVINO: see `load`.
    """

    def __init__(
        self,
        model: SegmentationModel,
        config: RunConfig,
        *,
        device: str = "auto",
        precision: str = "auto",
        scaling: Scaling | None = None,
        run: Path | None = None,
        backend: str = "auto",
    ) -> None:
        self.device = hardware.choose_device(str(device))
        self.dtype = hardware.choose_precision(self.device, precision)
        self._run_folder, self._stamp = run, run and _stamp(run)
        self.run = run  # where evaluation finds the splits
        self._model = None if run else model
        self._sampled_weights = b"" if run else _sample_weights(model)
        self._model_is_shared = False
        self._config, self._has_predicted = config, False
        self._conversion = None
        chosen: Backend | None = None
        if choosing.is_wanted(backend, run, config, self.device) and run:
            self._conversion = choosing.Conversion(
                config, self._checksum(), model.multiple, self.dtype, precision == "auto"
            )
            chosen = self._conversion.make(run) if backend == "openvino" else self._conversion.find()
        if chosen is None:
            prepared = tuned(model, self.device, self.dtype, in_place=run is not None)
            chosen = TorchBackend(prepared, config.preprocessing, self.device, self.dtype)
        super().__init__(
            chosen,
            config.classes,
            config.preprocessing,
            rgb_bands=config.architecture.rgb_bands,
            scaling=scaling,
        )
        self.config = dataclasses.replace(config, preprocessing=self.preprocessing)

    @property
    def config(self) -> RunConfig:
        """The run's settings. Its temperature and CRF settings may be replaced."""
        return self._config

    @config.setter
    def config(self, config: RunConfig) -> None:
        self._config, self.temperature = config, config.temperature

    @property
    def rule(self) -> VerdictRule | None:
        """The run's pass-or-fail rule, while the weights and the temperature are those that it was fitted for."""
        rule = self.config.verdict
        if rule and self._run_folder and rule.temperature == self.temperature:
            return rule
        return None

    @property
    def model(self) -> SegmentationModel:
        """The ordinary, trainable module with the run's weights. It is loaded when first asked for.

        Predictions follow whatever training then does to it.
        """
        if self._model is None:
            model, _ = store.load_model(self._unchanged_run())
            self._model = model.to(self.device)
            self._sampled_weights = _sample_weights(self._model)
        self._model_is_shared = True
        return self._model

    def plan(self, image: InputImage, options: Options) -> list[PiecePlan]:
        self._follow_model()
        self._has_predicted = True
        return super().plan(image, options)

    def stream_many(
        self, images: Iterable[ImageLike | ImagePart], processes: Processes | None = None, **options: Any
    ) -> Generator[ImageResult, None, None]:
        if self._conversion and not self._has_predicted:
            images = iter(images)
            first = list(itertools.islice(images, 2))
            if len(first) == 2:
                self.prepare_for_many()
            images = itertools.chain(first, images)
        yield from super().stream_many(images, processes, **options)

    def processes(self) -> Processes:
        """To read a large folder on the cores that the model leaves idle. Use it in a `with` block."""
        return Processes(0 if self.device.type == "cpu" else hardware.cpu_count())

    def prepare_for_many(self) -> None:
        self._follow_model()
        # Once it has predicted, it keeps its back end, or an image would get two different masks.
        if self._conversion and not self._has_predicted and isinstance(self.backend, TorchBackend):
            self.backend = self._conversion.make(self._run_to_convert()) or self.backend

    def halves(self) -> Halves | None:
        self._follow_model()
        converted = self._conversion and self._conversion.halves(self._run_to_convert())
        return converted or self.backend.halves()

    def _follow_model(self) -> None:
        """Tune a new copy, if `self.model` was handed out and its weights have changed."""
        if not self._model_is_shared or _sample_weights(self.model) == self._sampled_weights:
            return
        self._sampled_weights, self._run_folder = _sample_weights(self.model), None
        self._conversion = None
        prepared = tuned(self.model, self.device, self.dtype)
        self.backend = TorchBackend(prepared, self.preprocessing, self.device, self.dtype)

    def crf_settings(self) -> CRFSettings:
        return parse(CRFSettings, self.config.crf or {}, "the run's CRF settings")

    def fingerprint(self) -> str:
        self._follow_model()
        facts = [dataclasses.replace(self.config, verdict=None).to_dict(), str(self.dtype), self.scaling]
        if self._run_folder is None and isinstance(self.backend, TorchBackend):
            return _digest(facts, self.backend.model.state_dict().values())
        return _digest([facts, self._checksum()], [])

    def model_fingerprint(self) -> str:
        self._follow_model()
        classes = self.classes.to_dict()
        if self._run_folder is None and self._model is not None:
            return _digest(classes, self._model.state_dict().values())
        return _digest([classes, self._checksum()], [])

    def _checksum(self) -> str:
        if self.config.checksum:
            return self.config.checksum
        with (self._unchanged_run() / store.WEIGHTS).open("rb") as file:  # format 1
            return hashlib.file_digest(file, "sha256").hexdigest()

    def _run_to_convert(self) -> Path | None:
        if self._run_folder is None or _stamp(self._run_folder) != self._stamp:
            return None
        return self._run_folder

    def _unchanged_run(self) -> Path:
        assert self._run_folder is not None
        if _stamp(self._run_folder) != self._stamp:
            raise RunError(f"{self._run_folder} was changed or moved after it was loaded. Load it again.")
        return self._run_folder


def load(
    run: str | os.PathLike[str],
    *,
    device: str = "auto",
    precision: str = "auto",
    scaling: Scaling | None = None,
    backend: str = "auto",
) -> Segmenter:
    """The model of a run folder or a Hugging Face repository.

    `scaling` overrides the run's rule: "fit" resizes each image to the training size, and "tile" keeps
    the training images' scale and cuts larger ones into tiles.

    `backend` is "torch", "openvino", or "auto", which takes OpenVINO on an x86 CPU where it is installed.
    A model is converted once, when it is first given many images or a video, and kept in a cache.
    """
    folder = store.find_run(os.fspath(run))
    model, config = store.load_model(folder)
    return Segmenter(
        model,
        config,
        device=device,
        precision=precision,
        scaling=scaling,
        run=folder.absolute(),
        backend=backend,
    )


def _stamp(run: Path) -> tuple[int, int] | None:
    if not (run / store.WEIGHTS).is_file():
        return None
    status = (run / store.WEIGHTS).stat()
    return status.st_size, status.st_mtime_ns


def _sample_weights(model: SegmentationModel) -> bytes:
    """Every tensor's first values and sum: quick to take, and changed by training or an edit of one row."""
    parts = []
    for tensor in model.state_dict().values():
        parts.append(tensor.as_strided((min(16, tensor.numel()),), (1,)).float())
        parts.append(tensor.sum().float()[None])
    return torch.cat(parts).cpu().numpy().tobytes()


def _digest(facts: Any, tensors: Iterable[torch.Tensor]) -> str:
    digest = hashlib.sha256(json.dumps(facts, default=str).encode())
    for tensor in tensors:
        digest.update(tensor.cpu().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
