"""Arrays to a device and back. For CUDA they go through pinned memory, which is several times faster."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor


def upload(arrays: Sequence[NDArray[Any]], device: torch.device) -> Tensor:
    """Arrays of one shape, stacked on `device`. 8-bit ones stay so, and all others become float32."""
    dtype = torch.uint8 if arrays[0].dtype == np.uint8 else torch.float32
    pinned = device.type == "cuda"
    stacked = torch.empty((len(arrays), *arrays[0].shape), dtype=dtype, device="cpu", pin_memory=pinned)
    with np.errstate(over="ignore"):  # no-data markers may lie past the end of float32
        np.stack(arrays, out=stacked.numpy(), casting="unsafe")
    return stacked.to(device, non_blocking=pinned)


class Download:
    """Tensors of one device on their way to the host. Work that is queued later may overwrite them."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        device = tensors[0].device
        self._arrived = None
        if device.type != "cuda":
            self._copies = [tensor.cpu() for tensor in tensors]
            return
        self._copies = []
        for tensor in tensors:
            pinned = torch.empty(tensor.shape, dtype=tensor.dtype, device="cpu", pin_memory=True)
            self._copies.append(pinned.copy_(tensor, non_blocking=True))
        self._arrived = torch.cuda.current_stream(device).record_event()

    def wait(self) -> list[NDArray[Any]]:
        """Copy what is to be kept: pinned memory is scarce."""
        if self._arrived is not None:
            self._arrived.synchronize()
        return [copy.numpy() for copy in self._copies]
