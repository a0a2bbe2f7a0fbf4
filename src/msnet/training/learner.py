"""One optimiser step: accumulation, many processes, and the faults that a step must survive."""

import contextlib
import inspect
import math
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from msnet import distributed, hardware
from msnet.errors import RunError
from msnet.progress import note
from msnet.training.batches import Batch
from msnet.training.objective import Objective

_MOST_SKIPPED_IN_A_ROW = 10


class Learner:
    def __init__(
        self,
        objective: Objective,
        optimisers: list[torch.optim.Optimizer],
        device: torch.device,
        dtype: torch.dtype,
        micro_batch: int,
    ) -> None:
        self.objective, self.model, self.recipe = objective, objective.model, objective.recipe
        self.optimisers, self.device, self.dtype, self.micro_batch = optimisers, device, dtype, micro_batch
        self.parameters = {name: p for name, p in self.model.named_parameters() if p.requires_grad}
        # Clipped apart, so that the Master's gradient has no say in the Slave's step.
        master = [p for name, p in self.parameters.items() if name.startswith("master.")]
        slave = [p for name, p in self.parameters.items() if not name.startswith("master.")]
        self._nets = [net for net in (master, slave) if net]
        # SGD's link rate acts on the gradient, before clipping: the links' is several times the rest's, and
        # would shorten the whole Master's step.
        self._slowed = self.model.parameter_groups()["links"] if self.recipe.recipe == "paper" else []
        own = list(distributed.shard(range(self.recipe.batch_size)))
        # A process with no slot of its own still has to take part: it runs slot 0, and that counts for nothing.
        self.slots, self._counts = own or [0], bool(own)
        self._parallel: DistributedDataParallel | None = None
        self._skipped = 0
        self.model.train()
        if self.recipe.freeze_norm:
            for module in self.model.modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.eval()

    def step(self, batch: Batch, step: int, rate: float) -> dict[str, float] | None:
        """Learn from this process's part of a batch. Gives the losses, or None if the step was not finite."""
        statistics = [buffer.clone() for buffer in self.model.buffers()]
        if distributed.active() and self._parallel is None:
            self._join(batch, step, statistics)
        tally = self._gradients(batch, step, statistics)
        if distributed.active():
            dist.all_reduce(tally)
        for parameter in self._slowed:
            if parameter.grad is not None:
                parameter.grad *= self.recipe.link_rate
        norms = [nn.utils.get_total_norm([p.grad for p in net if p.grad is not None]) for net in self._nets]
        if not math.isfinite(sum(norms) + tally.sum()):
            self._restore(statistics)
            self._skipped += 1
            if self._skipped >= _MOST_SKIPPED_IN_A_ROW:
                raise RunError(
                    f"The loss was not finite for {self._skipped} steps in a row, up to step {step}. Train again "
                    f"with a --learning-rate below {self.recipe.learning_rate:.2g}, or with --precision fp32."
                )
            return None
        self._skipped = 0
        for net, norm in zip(self._nets, norms, strict=True):
            if 0 < self.recipe.clip < norm:
                nn.utils.clip_grads_with_norm_(net, self.recipe.clip, norm)
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = rate * group["factor"]
            optimiser.step()
        return self.objective.update(tally)

    def _gradients(self, batch: Batch, step: int, statistics: list[Tensor]) -> Tensor:
        while True:
            try:
                return self._accumulate(batch, step)
            except RuntimeError as error:
                if not isinstance(error, torch.OutOfMemoryError) and "out of memory" not in str(error):  # MPS
                    raise
                self.micro_batch = min(self.micro_batch, len(self.slots)) // 2
                if self.micro_batch == 0 or self._parallel is not None:
                    raise RunError(
                        f"{self.device} is out of memory. Use a smaller --micro-batch, --crop or --model."
                    ) from None
            # Out here the failed pass's tensors are free.
            note(f"Out of memory: going on with {self.micro_batch} crops at a time, and the same batch.")
            self._restore(statistics)
            torch.cuda.empty_cache()

    def _accumulate(self, batch: Batch, step: int) -> Tensor:
        self.model.zero_grad()
        torch.manual_seed(hash((self.recipe.seed, step, distributed.rank())))  # for dropout
        total = self.objective.empty_tally()
        for start in range(0, len(self.slots), self.micro_batch):
            stop = start + self.micro_batch
            quiet = (
                self._parallel.no_sync
                if self._parallel and stop < len(self.slots)
                else contextlib.nullcontext
            )
            with quiet():
                with hardware.autocast(self.device, self.dtype):
                    loss, tally = (self._parallel or self.objective)(batch.part(start, stop), step)
                # DistributedDataParallel takes the mean over processes, and we want the sum.
                (loss * (distributed.world_size() * self._counts)).backward()
            total += tally * self._counts
        return total

    def _join(self, batch: Batch, step: int, statistics: list[Tensor]) -> None:
        """Wrap the model. One process cannot redo a shared step, so a rehearsal finds the size that fits."""
        if self.device.type == "cuda":
            ballast = [
                torch.empty_like(p) for p in [*self.parameters.values()] * 3
            ]  # optimiser state and buckets to come
            self._gradients(batch, step, statistics)
            self._restore(statistics)
            del ballast
        # Sharing buffers at each pass would stall processes that take different numbers of passes.
        newer = "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters
        unshared: dict[str, Any] = {"forward_sync_buffers" if newer else "broadcast_buffers": False}
        self._parallel = DistributedDataParallel(self.objective, **unshared)

    def _restore(self, statistics: list[Tensor]) -> None:
        for buffer, before in zip(self.model.buffers(), statistics, strict=True):
            buffer.copy_(before)

    def share_statistics(self) -> None:
        """Give every process the first one's BatchNorm statistics, so that all validate the same model."""
        if distributed.active():
            for buffer in self.model.buffers():
                dist.broadcast(buffer, 0)

    def state(self) -> dict[str, Tensor]:
        tensors = dict(self.objective.state_dict())
        for name, parameter in self.parameters.items():
            for optimiser in self.optimisers:
                tensors |= {
                    f"optimiser/{name}/{key}": t for key, t in optimiser.state.get(parameter, {}).items()
                }
        return tensors

    def load_state(self, tensors: dict[str, Tensor]) -> None:
        self.objective.load_state_dict({name: tensors[name] for name in self.objective.state_dict()})
        owners = {p: each for each in self.optimisers for group in each.param_groups for p in group["params"]}
        for full_name, value in tensors.items():
            if full_name.startswith("optimiser/"):
                _, name, key = full_name.split("/")
                parameter = self.parameters[name]
                # Fused optimisers need their state on the parameter's device, and laid out in memory as it is.
                placed = (
                    torch.empty_like(parameter).copy_(value) if value.dim() else value.to(parameter.device)
                )
                owners[parameter].state[parameter][key] = placed
