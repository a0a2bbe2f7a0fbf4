"""What this machine is good at: its device, its precision, and the limits that a container sets."""

import ctypes
import functools
import math
import os
import platform
import re
import shutil
from pathlib import Path

import torch

from msnet.errors import SettingsError
from msnet.progress import note

_PRECISIONS = {"fp32": torch.float32, "bf16": torch.bfloat16}
_CGROUP = Path("/sys/fs/cgroup")


def choose_device(name: str = "auto") -> torch.device:
    """The device called `name`; for "auto" a CUDA GPU that torch can run on, else Apple's MPS, else the CPU."""
    if name == "auto":
        name = _best_device()
    try:
        device = torch.device(name)
    except RuntimeError:
        raise SettingsError(f"Unknown device {name!r}. Use auto, cpu, mps, cuda or cuda:N.") from None
    if device.type == "cuda" and device.index is None:
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
    present = {
        "cpu": True,
        "cuda": (device.index or 0) < torch.cuda.device_count(),
        "mps": torch.backends.mps.is_available(),
    }
    if not present.get(device.type):
        raise SettingsError(f"This machine has no device {device}. Leave --device out to use the best one.")
    if device.type == "cuda" and not _has_kernels(device.index):
        raise SettingsError(f"{_unsupported(device.index)} Or use --device cpu.")
    return device


def _best_device() -> str:
    if torch.cuda.is_available():
        if "LOCAL_RANK" in os.environ:  # each process has its own GPU, and all must choose alike
            return "cuda"
        for index in range(torch.cuda.device_count()):
            if _has_kernels(index):
                return f"cuda:{index}"
            _note_once(f"{_unsupported(index)} It is passed over.")
    if torch.backends.mps.is_available():
        return "mps"
    return "cpu"


_note_once = functools.cache(note)


def _has_kernels(index: int) -> bool:
    """Whether this build of torch can run on a GPU.

    Machine code (sm_80) runs on later GPUs of its own generation, and PTX (compute_80) on all later ones.
    """
    builds = re.findall(r"(sm|compute)_(\d+)", " ".join(torch.cuda.get_arch_list()))
    if not builds:  # ROCm names its targets otherwise
        return True
    major, minor = torch.cuda.get_device_capability(index)
    for kind, version in builds:
        if int(version) <= 10 * major + minor and (kind == "compute" or int(version) // 10 == major):
            return True
    return False


def _unsupported(index: int) -> str:
    major, minor = torch.cuda.get_device_capability(index)
    return (
        f"torch {torch.__version__} has no code for cuda:{index}, a {torch.cuda.get_device_name(index)} of "
        f"compute capability {major}.{minor}. To use it, install a build of torch that supports it "
        "(https://pytorch.org/get-started/locally/)."
    )


def choose_precision(device: torch.device, name: str = "auto") -> torch.dtype:
    """The type to compute in. "auto" takes bf16 only where it is native: emulated, it is 7 times slower."""
    if name in _PRECISIONS:
        return _PRECISIONS[name]
    if name != "auto":
        raise SettingsError(f"Unknown precision {name!r}. Use auto, fp32 or bf16.")
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if native else torch.float32


def memory_format(device: torch.device) -> torch.memory_format:
    """Channels-last, which is quicker; but on Apple's MPS torch 2.11 to 2.13 gets its BatchNorm wrong."""
    if device.type == "mps":
        return torch.contiguous_format
    return torch.channels_last


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    return torch.autocast(device.type, torch.bfloat16, enabled=dtype == torch.bfloat16)


def cpu_count() -> int:
    """Cores that this process may use: its affinity, its container's quota, and its share under torchrun."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup v2, v1
        if all((_CGROUP / name).is_file() for name in names):
            quota, period = " ".join((_CGROUP / name).read_text() for name in names).split()
            if quota.isdigit():
                cores = min(cores, math.ceil(int(quota) / int(period)))
    return max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", "1")))


def limit_threads() -> None:
    """Keep torch within the container's quota; it counts the host's cores."""
    if torch.get_num_threads() > cpu_count():
        torch.set_num_threads(cpu_count())


def keep_freed_memory(*, huge: bool = False) -> None:
    """Have glibc reuse freed blocks. It would return each to the kernel, and fault it in again.

    That holds for blocks up to 32 MB, or with `huge` for all, which halves the time of a VGG step.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, mmap_max = -1, -3, -4  # from malloc.h
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(mmap_threshold, 32 << 20)
        mallopt(trim_threshold, -1 if huge else 256 << 20)
        mallopt(mmap_max, 0 if huge else 65536)


def shared_memory_bytes() -> float:
    """Room for loader workers to hand over tensors. Docker gives 64 MB unless told otherwise."""
    folder = Path("/dev/shm")
    if not folder.is_dir():
        return math.inf
    return shutil.disk_usage(folder).free / int(os.environ.get("LOCAL_WORLD_SIZE", "1"))
