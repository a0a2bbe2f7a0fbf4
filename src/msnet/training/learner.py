"""One optimiser step: accumulation, many processes, and the faults that a step must survive.

Nothing here reads a value back from the device, so the host can prepare the next batch meanwhile.
"""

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
from msnet.training.objective import Objective
from msnet.training.sampling.batches import Batch


class Learner:
    def __init__(
        self, objective: Objective, device: torch.device, dtype: torch.dtype, micro_batch: int
    ) -> None:
        self.objective, self.model, self.recipe = objective, objective.model, objective.recipe
        self.device, self.dtype, self.micro_batch = device, dtype, micro_batch
        self.optimisers = self.recipe.optimisers(self.model, dtype)
        self.parameters = {name: p for name, p in self.model.named_parameters() if p.requires_grad}
        self._clipped = self._clipped_together()
        self._links = set(self.model.parameter_groups()["links"])

        # What changes from step to step is held in tensors, so that a recorded step can be replayed.
        groups = [group for optimiser in self.optimisers for group in optimiser.param_groups]
        self._factors = torch.tensor([float(group["factor"]) for group in groups], device=device)
        self._group_rates = torch.zeros_like(self._factors)
        for group, rate in zip(groups, self._group_rates, strict=True):
            group["lr"] = rate
        self._rate = torch.zeros((), device=device)
        self._step = torch.zeros((), dtype=torch.long, device=device)

        own = list(distributed.shard(range(self.recipe.batch_size)))
        # A process with no slot of its own still has to take part: it runs slot 0, and that counts for nothing.
        self.slots, self._counts = own or [0], bool(own)
        self._parallel: DistributedDataParallel | None = None
        self.model.train()
        if self.recipe.freeze_norm:
            for module in self.model.modules():
                if isinstance(module, nn.BatchNorm2d):
                    module.eval()

    def step(self, batch: Batch, step: int, rate: float) -> Tensor:
        """Learn from this process's part of a batch.

        Gives the Master's and the Slave's loss, or NaN where the step was not finite, and so changed nothing.
        """
        torch.manual_seed(hash((self.recipe.seed, step, distributed.rank())))  # for dropout
        self._step.fill_(step)
        self._rate.fill_(rate)
        return self.learn(batch)

    def learn(self, batch: Batch) -> Tensor:
        """The device's part of `step`."""
        statistics = [buffer.clone() for buffer in self.objective.buffers()]
        if distributed.active() and self._parallel is None:
            self._join(batch, statistics)
        sums = self._gradients(batch, statistics)
        if distributed.active():
            dist.all_reduce(sums)
        finite = self._clip(sums.sum())
        torch.mul(self._factors, self._rate * finite, out=self._group_rates)
        for optimiser in self.optimisers:
            optimiser.step()
        losses = self.objective.update(sums)
        for buffer, before in zip(self.objective.buffers(), statistics, strict=True):
            torch.where(finite, buffer, before, out=buffer)
        return losses.where(finite, math.nan)

    def _gradients(self, batch: Batch, statistics: list[Tensor]) -> Tensor:
        while True:
            try:
                return self._accumulate(batch)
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

    def _accumulate(self, batch: Batch) -> Tensor:
        self.model.zero_grad()
        total = self.objective.empty_sums()
        for start in range(0, len(self.slots), self.micro_batch):
            stop = start + self.micro_batch
            with contextlib.ExitStack() as stack:
                if self._parallel and stop < len(self.slots):
                    stack.enter_context(self._parallel.no_sync())
                with hardware.autocast(self.device, self.dtype):
                    loss, sums = (self._parallel or self.objective)(batch.part(start, stop), self._step)
                # DistributedDataParallel takes the mean over processes, and we want the sum.
                (loss * (distributed.world_size() * self._counts)).backward()
            total += sums * self._counts
        return total

    def _clip(self, loss: Tensor) -> Tensor:
        """Limit each net's gradient. Gives whether all is finite; if not, the gradients become zero."""
        norms = [self._norm(net) for net in self._clipped]
        finite = (sum(norms) + loss).isfinite()
        for net, norm in zip(self._clipped, norms, strict=True):
            nn.utils.clip_grads_with_norm_(net, self.recipe.clip or math.inf, norm.where(finite, math.nan))
        for parameter in self.parameters.values():
            if parameter.grad is not None:
                parameter.grad.nan_to_num_(0.0)
        return finite

    def _norm(self, net: list[nn.Parameter]) -> Tensor:
        """The links count by their rate. Their gradient is large, and slow ones would shorten the whole step."""
        links: list[Tensor] = []
        others: list[Tensor] = []
        for parameter in net:
            if parameter.grad is not None:
                (links if parameter in self._links else others).append(parameter.grad)
        norm = nn.utils.get_total_norm(others)
        if links:
            norm = norm.hypot(self.recipe.link_rate * nn.utils.get_total_norm(links))
        return norm

    def _clipped_together(self) -> list[list[nn.Parameter]]:
        """The Master's parameters and the others, so that the Master's gradient has no say in the Slave's step."""
        in_master = set(self.model.master.parameters()) if self.model.master else set()
        master = [p for p in self.parameters.values() if p in in_master]
        others = [p for p in self.parameters.values() if p not in in_master]
        return [net for net in (master, others) if net]

    def _join(self, batch: Batch, statistics: list[Tensor]) -> None:
        """Wrap the model. One process cannot redo a shared step, so a rehearsal finds the size that fits."""
        if self.device.type == "cuda":
            # As much memory as the optimisers' state and the shared gradients will take.
            ballast = [torch.empty_like(p) for p in [*self.parameters.values()] * 3]
            self._gradients(batch, statistics)
            self._restore(statistics)
            del ballast
        # Sharing buffers at each pass would stall processes that take different numbers of passes.
        newer = "forward_sync_buffers" in inspect.signature(DistributedDataParallel).parameters
        unshared: dict[str, Any] = {"forward_sync_buffers" if newer else "broadcast_buffers": False}
        self._parallel = DistributedDataParallel(self.objective, **unshared)

    def _restore(self, statistics: list[Tensor]) -> None:
        for buffer, before in zip(self.objective.buffers(), statistics, strict=True):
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
                for key, value in optimiser.state.get(parameter, {}).items():
                    tensors[f"optimiser/{name}/{key}"] = value
        return tensors

    def load_state(self, tensors: dict[str, Tensor]) -> None:
        self.objective.load_state_dict({name: tensors[name] for name in self.objective.state_dict()})
        owners = {}
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                owners.update(dict.fromkeys(group["params"], optimiser))
        for full_name, value in tensors.items():
            if full_name.startswith("optimiser/"):
                _, name, key = full_name.split("/")
                parameter = self.parameters[name]
                # Fused optimisers need their state on the parameter's device, and laid out in memory as it is.
                placed = torch.empty_like(parameter).copy_(value) if value.dim() else value.to(self.device)
                owners[parameter].state[parameter][key] = placed
