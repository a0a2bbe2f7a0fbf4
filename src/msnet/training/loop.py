"""The training loop: steps, checks on validation images, checkpoints, and the final scores."""

import dataclasses
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import torch
from torch import Tensor

from msnet import distributed, store
from msnet.data import class_pixels
from msnet.errors import DataError, RunError
from msnet.evaluation import Evaluation, evaluate_samples
from msnet.inference import Segmenter
from msnet.progress import bar, note
from msnet.report import write_report
from msnet.settings import Settings, format_duration
from msnet.store import RunConfig
from msnet.training import folder
from msnet.training.batches import Batch
from msnet.training.folder import Checkpoint, State
from msnet.training.learner import Learner
from msnet.training.splits import Splits
from msnet.training.stopping import Stopped, StopRequests
from msnet.training.validation import ValidationPlan, affordable, chance_margin, cost

_CHECKPOINT_SECONDS = 120.0
_LOG_ROWS = 200
_REPORT_SECONDS = 0.5
_SAVED_BYTES_PER_SECOND = 200e6


class Loop:
    def __init__(
        self, out: Path, learner: Learner, config: RunConfig, state: State, splits: Splits, settings: Settings
    ) -> None:
        self._origin = time.monotonic() - state.seconds
        self.out, self.learner, self.config, self.state, self.splits = out, learner, config, state, splits
        self.model, self.recipe, self.settings = learner.model, learner.recipe, settings
        self.plan = ValidationPlan(**state.validation)
        self.best: dict[str, Tensor] = {}  # the trained tensors of the check that is kept
        self._stop = StopRequests()
        self._checked = affordable(splits.val, config, self.plan.check_passes) if self.plan.checks else []
        self._final = affordable(splits.val or splits.train, config, self.plan.final_passes)
        self._log = folder.Log(out, state)
        self._val_miou: float | None = None

    def run(self, batches: Iterator[Batch]) -> Segmenter:
        with self._stop.caught():
            try:
                self._train(batches)
                return self._finish()
            except (Stopped, DataError):
                if distributed.is_main():
                    self._checkpoint()
                    self.model.load_state_dict(self.best, strict=False)
                    store.save_model(self.out, self.model, self.config)
                    note(
                        f"Stopped at step {self.state.step}. {self.out} holds a usable model; --resume goes on."
                    )
                raise
            except torch.OutOfMemoryError:  # outside a pass, where no smaller part of the batch would help
                raise RunError(
                    f"{self.learner.device} is out of memory. Free some and --resume, or use a smaller --model."
                ) from None
            finally:
                self._log.close()

    def _train(self, batches: Iterator[Batch]) -> None:
        state, recipe = self.state, self.recipe
        state.seconds = began = saved = distributed.from_main(self._clock())
        state.first_step_seconds = state.first_step_seconds or began
        first_step, loading = state.step, 0.0
        interval = float(self.settings.checkpoint_every or _CHECKPOINT_SECONDS)
        recent: list[dict[str, float]] = []
        loss, announced = "", bool(recipe.time)
        with bar("Training", 1.0, eta=False) as progress:
            while True:
                if self._checked and (due := int(state.progress * self.plan.checks)) > state.checks_done:
                    self._check()
                    state.checks_done = due
                if state.progress >= 1:
                    return

                rate, before = recipe.rate(state.progress), state.progress
                asked, batch = self._clock(), next(batches)
                loading += self._clock() - asked
                if losses := self.learner.step(batch, state.step, rate):
                    recent.append(losses)
                state.step += 1
                # One clock and one decision for all processes, so that they stop at the same step.
                heard = distributed.gather((self._clock(), self._stop.signal))
                state.seconds = heard[0][0]
                state.progress = self._progress()

                if recent and int(state.progress * _LOG_ROWS) > int(before * _LOG_ROWS):
                    means = {name: statistics.fmean(row[name] for row in recent) for name in recent[0]}
                    self._log.write(**means, learning_rate=rate)
                    loss, recent = f"loss {means['loss']:.3f}", []
                left = self._seconds_left(first_step, loading, state.seconds - began - loading)
                if not announced and state.seconds - began > 10:
                    announced = True
                    note(f"{recipe.steps} steps: about {format_duration(left)} to go.")
                miou = "" if self._val_miou is None else f"val mIoU {self._val_miou:.1%}"
                parts = (f"step {state.step}", loss, miou, f"{format_duration(left)} left")
                progress.update(state.progress, ", ".join(filter(None, parts)))

                if any(signal for _, signal in heard):
                    raise Stopped
                if state.seconds - saved >= interval and state.progress < 1:
                    distributed.on_main(self._checkpoint)
                    saved = distributed.from_main(self._clock())
                    if not self.settings.checkpoint_every:  # a huge model on a slow disk saves less often
                        interval = max(interval, 20 * (saved - state.seconds))

    def _clock(self) -> float:
        return time.monotonic() - self._origin

    def _seconds_left(self, first_step: int, loading: float, learning: float) -> float:
        """From the time spent since `first_step`. Views are dear and come less and less often, so they count apart."""
        state, recipe = self.state, self.recipe
        if recipe.time:
            return recipe.time - state.seconds
        steps = recipe.steps or 0
        before, now, end = (recipe.views_made(step) for step in (first_step, state.step, steps))
        per_step = learning / (state.step - first_step)
        return per_step * (steps - state.step) + loading / max(now - before, 1) * (end - now)

    def _progress(self) -> float:
        """The share of the budget that is spent. A budget in time keeps back what finishing will take."""
        state, recipe = self.state, self.recipe
        if not recipe.time:
            return state.step / (recipe.steps or 1)
        passes = sum(cost(sample, self.config) for sample in self._checked + self._final)
        size = sum(parameter.nbytes for parameter in self.model.parameters())
        reserve = 1.15 * passes * state.pass_seconds / distributed.world_size()
        reserve += _REPORT_SECONDS + size / _SAVED_BYTES_PER_SECOND
        available = recipe.time - reserve - state.first_step_seconds
        return min(
            1.0, max(state.progress, (state.seconds - state.first_step_seconds) / max(available, 1e-9))
        )

    def _segmenter(self, config: RunConfig) -> Segmenter:
        self.learner.share_statistics()
        precision = self.settings.precision or "auto"
        return Segmenter(self.model, config, device=str(self.learner.device), precision=precision)

    def _check(self) -> None:
        """Score the fixed subset. Our recipe keeps the latest weights that are not clearly behind the best."""
        with self._stop.at_once():
            evaluation = evaluate_samples(self._segmenter(self.config), self._checked)
        passes = sum(cost(sample, self.config) for sample in self._checked)
        self.state.pass_seconds = (
            distributed.from_main(evaluation.seconds) / passes * distributed.world_size()
        )
        self._val_miou = miou = float(evaluation.scores.miou)
        self._log.write(val_miou=miou)
        highest = max(miou, self.state.best.get("val_miou", 0))
        if self.recipe.recipe == "practical" and miou >= highest - chance_margin(len(self._checked)):
            self.state.best = {"step": self.state.step, "val_miou": highest}
            weights = self.model.state_dict().items()
            self.best = {name: tensor.clone() for name, tensor in weights if not name.startswith("slave.")}

    def _checkpoint(self) -> None:
        tensors = self.learner.state() | {f"best.{name}": tensor for name, tensor in self.best.items()}
        folder.write_checkpoint(self.out, Checkpoint(self.config, self.state, tensors))

    def restore(self, tensors: dict[str, Tensor]) -> None:
        self.learner.load_state(tensors)
        self.best = {
            name.removeprefix("best."): tensors[name] for name in tensors if name.startswith("best.")
        }

    def _finish(self) -> Segmenter:
        """Score the kept model, calibrate it, and save it with its report."""
        self.model.load_state_dict(self.best, strict=False)
        self.model.zero_grad()
        limit = self.recipe.time and max(1.03 * self.recipe.time - self._clock() - _REPORT_SECONDS, 0.5)
        with self._stop.at_once():
            evaluation = evaluate_samples(
                self._segmenter(self.config), self._final, details=True, seconds=limit
            )
        scores, held_out = evaluation.scores, bool(self.splits.val)
        summary = {
            "miou": float(scores.miou),
            "pixel_accuracy": float(scores.pixel_accuracy),
            "class_accuracy": float(scores.class_accuracy),
            "iou": [None if iou != iou else float(iou) for iou in scores.iou],  # NaN is not JSON
            "images": evaluation.images,
        }
        taken = {
            "steps_taken": self.state.step,
            "seconds_taken": round(self._clock(), 1),
            "step_kept": self.state.best.get("step", self.state.step),
        }
        config = dataclasses.replace(
            self.config,
            temperature=evaluation.temperature if held_out else 1.0,
            scores=summary if held_out else {},
            settings=self.config.settings | taken,
        )
        if held_out and not self._checked:
            self._log.write(val_miou=float(scores.miou))
        distributed.on_main(lambda: self._save(evaluation, config))
        note(
            f"{self.state.step} steps in {format_duration(self._clock())}: mIoU {scores.miou:.1%} on "
            f"{evaluation.images} {'validation' if held_out else 'training'} image(s)."
        )
        torch.cuda.empty_cache()
        return self._segmenter(config)

    def _save(self, evaluation: Evaluation, config: RunConfig) -> None:
        splits = self.splits
        pool = splits.val or splits.train
        description = f"The {len(pool)} training images"
        if splits.val:
            also = "fitted the temperature" + (" and chose the model" if self.best else "")
            description = f"The {len(pool)} validation images, which also {also}, so the scores may lean high"
        if not set(map(id, self._final)) <= set(map(id, pool)):
            description += ". Of large images, only the middle was scored"
        folder.clear_scratch(self.out)
        try:
            write_report(
                self.out / folder.REPORT,
                dataclasses.replace(evaluation, offered=len(pool)),
                config,
                description=description + ".",
                log=store.read_log(self.out),
                problems=splits.dataset.problems,
                class_pixels=class_pixels(splits.train, config.classes),
                trained=min(evaluation.images, sum(s.digest in splits.seen for s in self._final))
                if splits.val
                else evaluation.images,
            )
        except Exception:
            self._checkpoint()  # so that --resume writes the report
            raise
        finally:  # no trouble with the report costs the model
            store.save_model(self.out, self.model, config)
        (self.out / folder.CHECKPOINT).unlink(missing_ok=True)
