"""The training loop: steps within a budget, checks on validation images, checkpoints, and the final scores."""

import dataclasses
import time
from pathlib import Path

import torch
from torch import Tensor

from msnet import distributed, files, store
from msnet.data import class_pixels
from msnet.errors import DataError, RunError
from msnet.evaluation import Evaluation, evaluate_samples
from msnet.progress import bar, note
from msnet.report import Commands, write_report
from msnet.settings import format_duration
from msnet.store import RunConfig
from msnet.training.plan.splits import Splits
from msnet.training.plan.validation import ValidationPlan, chance_margin
from msnet.training.run import run_folder
from msnet.training.run.checkpoints import CHECKPOINT, Checkpoint, RunState, write_checkpoint
from msnet.training.run.metrics_log import MetricsLog
from msnet.training.run.stopping import Stopped, StopRequests
from msnet.training.trainer import Trainer

_CHECKPOINT_SECONDS = 120.0
_LEAST_TRAINING = 0.4  # of a budget in time
_LOG_ROWS = 200
_GPU_STEPS_PER_ROW = 20
_REPORT_SECONDS = 0.5
_SAVED_BYTES_PER_SECOND = 200e6
_NOT_HELD_OUT = (
    "That is no held-out score: the model learnt from those very labels. To measure it, label a few other "
    "images in full, and give their folder to `msnet evaluate`."
)


class Loop:
    def __init__(
        self,
        out: Path,
        trainer: Trainer,
        state: RunState,
        splits: Splits,
        checkpoint_every: str | float | None,
    ) -> None:
        self._origin = time.monotonic() - state.seconds
        self.out, self.trainer, self.state, self.splits = out, trainer, state, splits
        self.model, self.config, self.recipe = trainer.model, trainer.config, trainer.recipe
        self.best: dict[str, Tensor] = {}  # the trained tensors of the check that is kept
        self._checkpoint_every = checkpoint_every
        self._stop = StopRequests()
        self._log = MetricsLog(out, state)
        plan = ValidationPlan(**state.validation)
        self._checks = plan.checks
        self._checked = plan.to_check(splits.val, self.config)
        self._scored = plan.to_score(splits.scored, self.config)
        self._saving_seconds = sum(p.nbytes for p in self.model.parameters()) / _SAVED_BYTES_PER_SECOND

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.trainer.learner.load_state(tensors)
        self.trainer.steps = self.state.step
        for name, tensor in tensors.items():
            if name.startswith("best."):
                self.best[name.removeprefix("best.")] = tensor

    def run(self) -> RunConfig:
        """Train to the end of the budget, and give the config that was saved."""
        with self._stop.caught():
            try:
                self._train()
                return self._finish()
            except (Stopped, DataError):
                if distributed.is_main():
                    self._checkpoint()
                    self.model.load_state_dict(self.best, strict=False)
                    store.save_model(self.out, self.model, self._config_so_far())
                    note(
                        f"Stopped at step {self.state.step}. {self.out} holds a usable model; --resume goes on."
                    )
                raise
            except torch.OutOfMemoryError:  # outside a pass, where no smaller part of the batch would help
                raise RunError(
                    f"{self.trainer.device} is out of memory. Free some and --resume, or use a smaller --model."
                ) from None
            finally:
                self._log.close()

    def _train(self) -> None:
        state, trainer = self.state, self.trainer
        state.seconds = began = saved = distributed.from_main(self._clock())
        state.first_step_seconds = state.first_step_seconds or began
        first_step = state.step
        logged = state.step, state.progress
        interval = float(self._checkpoint_every or _CHECKPOINT_SECONDS)
        loss = None
        announced = bool(self.recipe.time)
        with bar("Training", 1.0, eta=False) as progress:
            self._check_if_due()
            while state.progress < 1:
                before = state.progress
                trainer.step(before)
                state.step = trainer.steps
                # One clock and one decision for all processes, so that they stop at the same step.
                heard = distributed.gather((self._clock(), self._stop.signal, trainer.stop_requested))
                clocks, signals, requests = zip(*heard, strict=True)
                state.seconds = clocks[0]
                state.progress = 1.0 if any(requests) else self._progress()

                if self._row_is_due(logged):
                    logged = state.step, state.progress
                    losses = trainer.mean_losses()
                    if losses:
                        self._log.write(**losses, learning_rate=self.recipe.rate(before))
                        loss = losses["loss"]
                left = self._seconds_left(first_step, state.seconds - began)
                if not announced and state.seconds - began > 10:
                    announced = True
                    note(f"{self.recipe.steps} steps: about {format_duration(left)} to go.")
                progress.update(state.progress, self._status(loss, left))

                if any(signals):
                    raise Stopped
                if state.seconds - saved >= interval and state.progress < 1:
                    distributed.on_main(self._checkpoint)
                    saved = distributed.from_main(self._clock())
                    if not self._checkpoint_every:  # a huge model on a slow disk saves less often
                        interval = max(interval, 20 * (saved - state.seconds))
                self._check_if_due()

    def _clock(self) -> float:
        return time.monotonic() - self._origin

    def _row_is_due(self, last_row: tuple[int, float]) -> bool:
        """Reading the losses leaves a GPU idle until the next batch is made, so there it is done seldom."""
        (last_step, last_progress), state = last_row, self.state
        too_soon = self.trainer.device.type != "cpu" and state.step - last_step < _GPU_STEPS_PER_ROW
        if too_soon and state.progress < 1:
            return False
        return int(state.progress * _LOG_ROWS) > int(last_progress * _LOG_ROWS)

    def _status(self, loss: float | None, seconds_left: float) -> str:
        parts = [f"step {self.state.step}"]
        if loss is not None:
            parts.append(f"loss {loss:.3f}")
        if self.trainer.val_miou is not None:
            parts.append(f"val mIoU {self.trainer.val_miou:.1%}")
        parts.append(f"{format_duration(seconds_left)} left")
        return ", ".join(parts)

    def _seconds_left(self, first_step: int, spent: float) -> float:
        """From the time `spent` since `first_step`. Views come less and less often, so they count apart."""
        step, recipe = self.state.step, self.recipe
        if recipe.time:
            return recipe.time - self.state.seconds
        last_step = recipe.steps or 0
        loading = self.trainer.loading_seconds
        per_step = (spent - loading) / (step - first_step)
        per_view = loading / max(recipe.views_made(step) - recipe.views_made(first_step), 1)
        return per_step * (last_step - step) + per_view * (
            recipe.views_made(last_step) - recipe.views_made(step)
        )

    def _progress(self) -> float:
        """The share of the budget that is spent. A budget in time keeps back what finishing will take."""
        state, recipe = self.state, self.recipe
        if not recipe.time:
            return state.step / (recipe.steps or 1)
        passes = self._scored.cost + (self._checked.cost if self._checked else 0)
        reserve = 1.15 * passes * state.pass_seconds / distributed.world_size()
        reserve += _REPORT_SECONDS + self._saving_seconds
        # Where reading and scoring leave too little, it is better to run over than to give an untrained model.
        available = max(recipe.time - reserve - state.first_step_seconds, _LEAST_TRAINING * recipe.time)
        spent = (state.seconds - state.first_step_seconds) / available
        return min(1.0, max(state.progress, spent))

    def _check_if_due(self) -> None:
        """Score the fixed subset. Our recipe keeps the latest weights that are not clearly behind the best."""
        state = self.state
        due = int(state.progress * self._checks)
        if self._checked is None or due <= state.checks_done:
            return
        with self._stop.at_once():
            evaluation = evaluate_samples(self.trainer.snapshot(), self._checked)
        state.checks_done = due
        state.pass_seconds = distributed.from_main(evaluation.seconds) / self._checked.cost
        state.pass_seconds *= distributed.world_size()
        self.trainer.val_miou = miou = float(evaluation.miou)
        self._log.write(val_miou=miou)
        highest = max(miou, state.best.get("val_miou", 0))
        if self.recipe.keeps_best and miou >= highest - chance_margin(len(self._checked.samples)):
            state.best = {"step": state.step, "val_miou": highest}
            changing = self.trainer.learner.parameters | dict(self.model.named_buffers())
            self.best = {name: tensor.detach().clone() for name, tensor in changing.items()}

    def _checkpoint(self) -> None:
        best = {f"best.{name}": tensor for name, tensor in self.best.items()}
        write_checkpoint(self.out, Checkpoint(self.config, self.state, self.trainer.learner.state() | best))

    def _config_so_far(self) -> RunConfig:
        taken = {
            "steps_taken": self.state.step,
            "seconds_taken": round(self._clock(), 1),
            "step_kept": self.state.best.get("step", self.state.step),
        }
        return dataclasses.replace(self.config, settings=self.config.settings | taken)

    def _finish(self) -> RunConfig:
        """Score the kept model, calibrate it, and save it with its report."""
        self.model.load_state_dict(self.best, strict=False)
        self.model.zero_grad()
        with self._stop.at_once():
            evaluation = evaluate_samples(self.trainer.snapshot(), self._scored, details=True)
        config = self._config_so_far()
        noun = "training image"
        if self.splits.val:
            noun = "validation image"
            config = dataclasses.replace(config, scores=evaluation.summary())
            if not evaluation.strokes:  # nearly always right on those, the model would be made too sure
                config = dataclasses.replace(config, temperature=evaluation.temperature)
            if not self._checked:
                self._log.write(val_miou=float(evaluation.miou))
        config = distributed.on_main(lambda: self._save(evaluation, config))
        note(f"{self.state.step} steps in {format_duration(self._clock())}: {evaluation.caption(noun)}.")
        if not self.splits.val:
            note(_NOT_HELD_OUT)
        milliseconds = 1000 * evaluation.model_seconds / len(self._scored.samples)
        unit = "such image" if self._scored.images == len(self._scored.samples) else "scored block"
        note(
            f"Predicting takes the model about {milliseconds:,.0f} ms for each {unit} on {self.trainer.device}."
        )
        torch.cuda.empty_cache()
        return config

    def _save(self, evaluation: Evaluation, config: RunConfig) -> RunConfig:
        splits = self.splits
        description, trained = "The training images, so this is no held-out score.", evaluation.images
        if splits.val:
            description = _validation_images(fitted=not evaluation.strokes, chose=bool(self.best))
            trained = min(trained, sum(sample.digest in splits.seen for sample in self._scored.samples))
        run_folder.clear_scratch(self.out)
        try:
            # Recorded as ours, so that `evaluate --report` may replace it.
            with files.writing_file(self.out / run_folder.REPORT, overwrite=True) as report:
                write_report(
                    report,
                    evaluation,
                    config,
                    description=description,
                    log=store.read_log(self.out),
                    problems=splits.dataset.problems,
                    class_pixels=class_pixels(self.trainer.samples, config.classes),
                    trained=trained,
                    commands=Commands.of_training(self.out),
                )
        except Exception:
            self._checkpoint()  # so that --resume writes the report
            raise
        finally:  # no trouble with the report costs the model
            config = store.save_model(self.out, self.model, config)
        (self.out / CHECKPOINT).unlink(missing_ok=True)
        return config


def _validation_images(*, fitted: bool, chose: bool) -> str:
    uses = []
    if fitted:
        uses.append("fitted the temperature")
    if chose:
        uses.append("chose the model")
    if not uses:
        return "The validation images."
    return f"The validation images, which also {' and '.join(uses)}, so the scores may lean high."
