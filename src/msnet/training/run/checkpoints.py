"""A checkpoint: all that a resumed run needs, in one file."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from msnet import store
from msnet.errors import RunError
from msnet.store import RunConfig
from msnet.store.migrations import migrate_checkpoint

CHECKPOINT = "checkpoint.safetensors"


@dataclass
class RunState:
    """Where training stands."""

    pass_seconds: float
    validation: dict[str, Any]
    step: int = 0
    progress: float = 0.0  # of the schedule, 0..1
    seconds: float = 0.0
    first_step_seconds: float = 0.0
    checks_done: int = 0
    best: dict[str, float] = field(default_factory=dict)  # the step kept, and the highest val_miou
    log_bytes: int = 0


@dataclass(frozen=True)
class Checkpoint:
    config: RunConfig
    state: RunState
    tensors: dict[str, Tensor]


def write_checkpoint(out: Path, checkpoint: Checkpoint) -> None:
    config = json.dumps(checkpoint.config.to_dict())
    state = json.dumps(dataclasses.asdict(checkpoint.state))
    store.write_tensors(out / CHECKPOINT, checkpoint.tensors, {"config": config, "state": state})


def read_checkpoint(out: Path) -> Checkpoint | None:
    path = out / CHECKPOINT
    if not path.exists():
        return None
    tensors, metadata = store.read_tensors(path)
    try:
        stored = json.loads(metadata["config"])
        config = store.parse_config(stored, path)
        migrate_checkpoint(stored, tensors)
        return Checkpoint(config, RunState(**json.loads(metadata["state"])), tensors)
    except (KeyError, TypeError, ValueError):
        raise RunError(
            f"{path} is not a checkpoint that this MSNet can read. Choose another --out."
        ) from None
