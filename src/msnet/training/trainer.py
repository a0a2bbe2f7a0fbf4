"""The core of training, which needs no run folder: take a step, add samples, take a snapshot.

samples -> views -> a batch -> objective -> learner
"""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import Tensor

from msnet import distributed, hardware
from msnet.data import Sample
from msnet.errors import RunError
from msnet.inference import Segmenter
from msnet.models import PAPER_LINK, SegmentationModel, use_cuda_kernels
from msnet.settings import Settings
from msnet.store import RunConfig
from msnet.training.graphed_learner import GraphedLearner
from msnet.training.learner import Learner
from msnet.training.objective import Loss, Objective
from msnet.training.plan.recipe import Recipe
from msnet.training.sampling.batches import CropBatches
from msnet.training.sampling.pool import PooledBatches
from msnet.training.sampling.sample_reader import SampleReader
from msnet.training.sampling.views import Transform, Views

_MOST_SKIPPED_IN_A_ROW = 10
_MOST_UNREAD = 50  # steps whose losses wait on the device
_DECODED_BYTES = 4 << 30  # of images that stay in the host's memory, where an accelerator would wait for them


@dataclass(frozen=True)
class StepEvent:
    """What a callback is given after each step."""

    trainer: "Trainer"
    step: int  # steps taken so far
    progress: float  # share of the budget that was spent before this step, 0..1
    learning_rate: float
    loss: float  # NaN for a step that was skipped
    val_miou: float | None  # of the latest check on validation images


@dataclass(frozen=True)
class Hooks:
    """The user's own code."""

    loss: Loss | None = None
    transform: Transform | None = None
    callbacks: Sequence[Callable[[StepEvent], object]] = ()


class Trainer:
    """Trains `model` on `samples`. Of `settings` it reads only how to use the machine. Close it when done."""

    def __init__(
        self,
        model: SegmentationModel,
        config: RunConfig,
        recipe: Recipe,
        samples: Sequence[Sample],
        settings: Settings | None = None,
        hooks: Hooks | None = None,
        scratch: Path | None = None,
    ) -> None:
        settings = settings or Settings()
        self.model, self.config, self.recipe = model, config, recipe
        self.device = hardware.choose_device(settings.device or "auto")
        self.precision = settings.precision or "auto"
        self.dtype = hardware.choose_precision(self.device, self.precision)
        self.steps = 0
        self.loading_seconds = 0.0
        self.val_miou: float | None = None
        self.stop_requested = False
        self._hooks, self._scratch = hooks or Hooks(), scratch
        self._unread: list[Tensor] = []
        self._losses: list[dict[str, float]] = []
        self._skipped = 0

        on_cpu = self.device.type == "cpu"
        workers = _loader_threads(on_cpu) if settings.workers is None else settings.workers
        self._loaders = ThreadPoolExecutor(workers) if workers else None
        memory = 0 if on_cpu and (recipe.pooled or recipe.slave_rate) else _DECODED_BYTES
        large = 2 * config.preprocessing.span**2 if config.preprocessing.scaling == "tile" else math.inf
        self._reader = SampleReader(config.classes, memory=memory, scratch=scratch, large=large)
        self.samples = tuple(samples)
        views = self._views()

        for parameter in model.parameter_groups()["slave"]:
            parameter.requires_grad_(recipe.slave_rate > 0)
        if self.device.type == "cuda":
            use_cuda_kernels(model)
        objective = Objective(model, recipe, torch.from_numpy(views.shares).float(), self._hooks.loss)
        objective.to(self.device, memory_format=hardware.memory_format(self.device))  # type: ignore[call-overload]
        micro_batch = (
            settings.micro_batch or (recipe.cpu_micro_batch if on_cpu else None) or recipe.batch_size
        )
        # A user's own loss or link may read values back from the device, which a graph cannot record.
        own_code = self._hooks.loss is not None or model.spec.link != PAPER_LINK
        graphed = self.device.type == "cuda" and not own_code and not distributed.active()
        self.learner = (GraphedLearner if graphed else Learner)(
            objective, self.device, self.dtype, micro_batch
        )
        self.batches = self._batches(views)

    def step(self, progress: float) -> None:
        """Learn from one batch, at the learning rate for `progress`, the share of the budget that is spent."""
        began = time.monotonic()
        batch = self.batches.batch(self.steps)
        self.loading_seconds += time.monotonic() - began
        rate = self.recipe.rate(progress)
        self._unread.append(self.learner.step(batch, self.steps, rate))
        self.steps += 1
        if self._hooks.callbacks:
            event = StepEvent(self, self.steps, progress, rate, self._read_losses(), self.val_miou)
            for callback in self._hooks.callbacks:
                callback(event)
        elif len(self._unread) >= _MOST_UNREAD:
            self._read_losses()

    def mean_losses(self) -> dict[str, float]:
        """The losses since the last call; empty if every step was skipped. This waits for the device."""
        self._read_losses()
        rows, self._losses = self._losses, []
        if not rows:
            return {}
        return {name: statistics.fmean(row[name] for row in rows) for name in rows[0]}

    def add_samples(self, samples: Sequence[Sample]) -> None:
        """Learn from these too. One that names a known image, such as with mended labels, replaces it."""
        merged = {(sample.name, sample.window): sample for sample in (*self.samples, *samples)}
        self.samples = tuple(merged.values())
        self._scratch = None  # the contexts that it holds are those of other views
        views = self._views()
        self.learner.objective.count_classes(torch.from_numpy(views.shares))
        self.batches = self._batches(views)

    def snapshot(self) -> Segmenter:
        """The model as it is now, for images at the training data's scale. Under torchrun, call it everywhere."""
        self.learner.share_statistics()
        scaling = self.config.preprocessing.scaling
        return Segmenter(
            self.model, self.config, device=str(self.device), precision=self.precision, scaling=scaling
        )

    def stop(self) -> None:
        """Have the run end after this step, and be scored and saved as a finished one."""
        self.stop_requested = True

    def close(self) -> None:
        if self._loaders:
            self._loaders.shutdown(cancel_futures=True)

    def _views(self) -> Views:
        return Views(
            self.samples,
            self.config,
            self.recipe,
            self._reader,
            multiple=self.model.multiple,
            device=self.device,
            loaders=self._loaders,
            transform=self._hooks.transform,
        )

    def _batches(self, views: Views) -> CropBatches:
        if self.recipe.pooled:
            return PooledBatches(
                views, self.model, self.learner.slots, self.device, self.dtype, self._scratch
            )
        return CropBatches(views, self.model, self.learner.slots, self.device, self.dtype)

    def _read_losses(self) -> float:
        """Fetch the waiting losses from the device, and give the last."""
        loss = math.nan
        unread, self._unread = self._unread, []
        for master, slave in torch.stack(unread).tolist() if unread else ():
            row = {"loss": master, "master_loss": master}
            if self.model.spec.has_slave:
                row |= {"loss": master + self.recipe.slave_weight * slave, "slave_loss": slave}
            loss = row["loss"]
            if math.isfinite(loss):
                self._losses.append(row)
                self._skipped = 0
            else:
                self._skipped += 1
            if self._skipped >= _MOST_SKIPPED_IN_A_ROW:
                raise RunError(
                    f"The loss was not finite for {self._skipped} steps in a row, by step {self.steps}. Train "
                    f"again with a --learning-rate below {self.recipe.learning_rate:.2g}, or --precision fp32."
                )
        return loss


def _loader_threads(on_cpu: bool) -> int:
    """A CPU with few cores is better spent on the model; an accelerator must never wait."""
    cores = hardware.cpu_count()
    return min(4, cores // 8) if on_cpu else min(8, cores - 1)
