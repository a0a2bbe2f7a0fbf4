"""A step as one CUDA graph. Launching its thousand kernels one by one takes longer than running them."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from msnet.training.learner import Learner
from msnet.training.sampling.batches import Batch

_PLAIN_STEPS = 3  # which make the optimisers' state, and find the micro-batch that fits


class GraphedLearner(Learner):
    _plain_steps = 0
    _stream: torch.cuda.Stream | None = None
    _graph: torch.cuda.CUDAGraph | None = None

    def learn(self, batch: Batch) -> Tensor:
        with torch.cuda.device(self.device), _searching_for_kernels(self.recipe.search_kernels):
            if self._plain_steps < _PLAIN_STEPS:
                return self._learn_plainly(batch)
            if self._graph is None:
                if not self._has_room():
                    return super().learn(batch)
                self._graph = self._record(batch)
            for fixed, new in zip(self._batch.tensors(), batch.tensors(), strict=True):
                fixed.copy_(new)
            self._graph.replay()
            return self._losses.clone()

    def _learn_plainly(self, batch: Batch) -> Tensor:
        """On the stream that the graph will be recorded on, since autograd and cuBLAS remember theirs."""
        self._stream = self._stream or torch.cuda.Stream()
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            losses = super().learn(batch)
        self._stream.synchronize()
        self._plain_steps += 1
        self._peak = torch.cuda.max_memory_allocated()
        return losses

    def _has_room(self) -> bool:
        """A graph keeps its working memory for good, and validation needs as much beside it."""
        return 2 * self._peak < torch.cuda.get_device_properties(self.device).total_memory

    def _record(self, batch: Batch) -> torch.cuda.CUDAGraph:
        graph = torch.cuda.CUDAGraph()
        self._batch = batch
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["capturable"] = True
        self.model.zero_grad()
        with torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"):
            self._losses = super().learn(batch)
        return graph


@contextmanager
def _searching_for_kernels(wanted: bool) -> Iterator[None]:
    """Have cuDNN time its kernels once. That takes 10 to 20 seconds, and every step has the same shapes."""
    before = torch.backends.cudnn.benchmark
    torch.backends.cudnn.benchmark = before or wanted
    try:
        yield
    finally:
        torch.backends.cudnn.benchmark = before
