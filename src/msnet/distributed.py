"""The few things that differ under torchrun. In a single process each of them does nothing."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from msnet.errors import MSNetError

T = TypeVar("T")


def active() -> bool:
    return dist.is_available() and dist.is_initialized()


def rank() -> int:
    return dist.get_rank() if active() else 0


def world_size() -> int:
    return dist.get_world_size() if active() else 1


def is_main() -> bool:
    return rank() == 0


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Join the other processes for the length of the block, if torchrun started several."""
    if active() or int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    store, own_rank, size = next(dist.rendezvous("env://"))
    # torchrun's store outlives a restart, and would hand out the addresses of the dead workers.
    store = dist.PrefixStore(f"msnet-{os.environ.get('TORCHELASTIC_RESTART_COUNT', '0')}", store)
    backend = "nccl" if device.type == "cuda" else "gloo"
    dist.init_process_group(backend, store=store, rank=own_rank, world_size=size)
    try:
        yield
    finally:
        dist.destroy_process_group()


def shard(items: Sequence[T]) -> Sequence[T]:
    """This process's share. Shares are not padded, so every item is in exactly one."""
    return items[rank() :: world_size()]


def gather(value: T) -> list[T]:
    """Every process's `value`, in rank order. All processes must call it."""
    if not active():
        return [value]
    values: list[Any] = [None] * world_size()
    dist.all_gather_object(values, value)
    return values


def from_main(value: T) -> T:
    """The first process's `value`, everywhere. All processes must call it."""
    if not active():
        return value
    box = [value]
    dist.broadcast_object_list(box)
    return box[0]


def on_main(action: Callable[[], T]) -> T:
    """Do `action` in the first process, and give every process its result or its error."""
    outcome: Any = None
    if is_main():
        try:
            outcome = action()
        except (MSNetError, OSError) as error:
            outcome = error
    outcome = from_main(outcome)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
