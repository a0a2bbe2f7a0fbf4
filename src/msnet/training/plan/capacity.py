"""How much arithmetic a budget in time buys on a device."""

import time

import torch
from torch.nn import functional as F

from msnet import distributed

_TRIES = 20  # enough to outlast a moment in which another program has a core


def petaflop_in(seconds: float, device: torch.device, dtype: torch.dtype) -> float:
    """At the rate of the fastest of a few large convolutions, over all processes."""
    batch, channels, side = (1, 256, 48) if device.type == "cpu" else (16, 512, 64)
    with torch.random.fork_rng(devices=[]):
        maps = torch.randn(1, side, side, channels).to(device, dtype).repeat(batch, 1, 1, 1)
        weights = torch.randn(channels, 3, 3, channels).to(device, dtype)
    times = []
    for _ in range(_TRIES):
        began = time.perf_counter()
        F.conv2d(maps.permute(0, 3, 1, 2), weights.permute(0, 3, 1, 2), padding=1)[0, 0, 0, 0].item()
        times.append(time.perf_counter() - began)
    operations = 2 * batch * (3 * channels * side) ** 2
    rate = distributed.from_main(operations / min(times)) * distributed.world_size()
    return seconds * rate / 1e15
