"""Replaying a network as a CUDA graph: one launch in place of hundreds, each of which would need the GIL."""

import threading
from collections import Counter, OrderedDict
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

_CALLS_BEFORE_CAPTURE = 2
_KEPT_GRAPHS = 4  # each holds the memory of one pass
_MOST_CAPTURES = 24  # with ever new shapes, capturing costs more than it saves

_capturing = threading.Lock()  # a process can capture one graph at a time


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    pixels: Tensor
    outputs: list[Tensor]


class CudaGraphs:
    """Calls `network(pixels, *settings)`, as a graph once the same shape and settings have come up again.

    A call overwrites the outputs of the last, so hold `lock` until their copy is queued.
    """

    def __init__(self, network: nn.Module) -> None:
        self.lock = threading.Lock()
        self.graphs: OrderedDict[Any, _Captured] = OrderedDict()
        self._network = network
        self._last_stream: torch.cuda.Stream | None = None
        self._calls: Counter[Any] = Counter()
        self._captures_left = _MOST_CAPTURES

    def __reduce__(self) -> tuple[Any, ...]:
        return CudaGraphs, (self._network,)  # graphs and locks cannot be copied

    def __call__(self, pixels: Tensor, *settings: Any) -> list[Tensor]:
        key = (pixels.shape, pixels.dtype, settings)
        if key not in self.graphs and self._captures_left:
            self._calls[key] += 1
            if self._calls[key] > _CALLS_BEFORE_CAPTURE:
                self._capture(key, pixels, settings)
        if key not in self.graphs:
            return self._network(pixels, *settings)
        self.graphs.move_to_end(key)
        captured = self.graphs[key]
        stream = torch.cuda.current_stream()
        if self._last_stream is not None and self._last_stream != stream:
            stream.wait_stream(self._last_stream)  # which may not have copied its outputs yet
        self._last_stream = stream
        captured.pixels.copy_(pixels)
        captured.graph.replay()
        return captured.outputs

    def _capture(self, key: Any, pixels: Tensor, settings: tuple[Any, ...]) -> None:
        del self._calls[key]
        self._captures_left -= 1
        if len(self.graphs) == _KEPT_GRAPHS:
            if self._last_stream is not None:
                self._last_stream.synchronize()  # the oldest may still be running
            self.graphs.popitem(last=False)
        pixels = pixels.clone()
        graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        try:
            with _capturing, torch.cuda.stream(stream):
                self._network(pixels, *settings)  # libraries set up a new stream outside the capture
                # "thread_local" lets other threads go on using the GPU meanwhile.
                with torch.cuda.graph(graph, stream=stream, capture_error_mode="thread_local"):
                    outputs = self._network(pixels, *settings)
        except RuntimeError:  # a backbone that waits for the host, or no memory for a graph
            self._captures_left = 0
        else:
            self.graphs[key] = _Captured(graph, pixels, outputs)
        torch.cuda.current_stream().wait_stream(stream)
