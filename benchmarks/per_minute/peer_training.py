"""Training a peer with MSNet's split, scale, augmentation, sampling, loss, schedule and precision.

A peer spends none of its time on validation, checkpoints or a report, and decodes each image only once.
"""

import itertools
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from benchmarks.per_minute.peers import PEERS, PeerModel, build_peer
from msnet import hardware
from msnet.data import DataOptions
from msnet.inference import Segmenter
from msnet.models import use_cpu_kernels
from msnet.preprocessing import Preprocessing
from msnet.settings import Settings
from msnet.store import RunConfig
from msnet.training.batches import Batches
from msnet.training.learner import Learner
from msnet.training.objective import Objective, start_at_shares
from msnet.training.optimisers import CORRECTION_RATE
from msnet.training.recipe import Recipe, plan_recipe
from msnet.training.run import VAL_SHARE
from msnet.training.splits import Splits, load_splits
from msnet.training.survey import CPU_SIZE, choose_scaling, survey, value_range
from msnet.training.views import Views

_CPU = torch.device("cpu")
# As multiples of the peer's rate: a fine-tuned DINOv2's transformer, and smp's last layer.
_RATES = {"net.0.": 0.003, "net.segmentation_head.": CORRECTION_RATE}


class Crops(Views):
    """Each view is one crop, cut from an image that stays decoded."""

    def __init__(self, *given: Any, **named: Any) -> None:
        super().__init__(*given, **named)
        self.largest, self._kept = self.recipe.crop_shape, frozenset(range(len(self.samples)))


def train_peer(
    name: str, data: Path, seconds: float, seed: int, **changes: Any
) -> tuple[Segmenter, Splits, int]:
    """The trained peer, the images that it had, and its steps. `changes` replace its row of `PEERS`."""
    hardware.limit_threads()
    hardware.keep_freed_memory()
    end = time.monotonic() + seconds
    splits = load_splits(data, None, DataOptions(), seed, VAL_SHARE, frozenset())
    classes, peer = splits.dataset.classes, PEERS[name]._replace(**changes)
    found, bands = survey(splits.train, classes), splits.train[0].bands
    torch.manual_seed(seed)
    model = build_peer(name, len(classes))
    use_cpu_kernels(model)
    settings = Settings(
        seed=seed, reuse=1, learning_rate=peer.learning_rate, crop=peer.crop, batch_size=peer.batch_size
    )
    scaling = choose_scaling(found, settings, CPU_SIZE)
    preprocessing = Preprocessing(
        bands, mean=model.mean, std=model.std, **value_range(splits.train, bands), **scaling
    )
    recipe = plan_recipe(
        settings, model, preprocessing, splits.train, classes, found, on_cpu=True, pass_seconds=0
    )
    with tempfile.TemporaryDirectory() as scratch:
        crops = Crops(
            splits.train, classes, preprocessing, recipe, multiple=model.multiple, scratch=Path(scratch)
        )
        steps = _learn(model, crops, end)
    return Segmenter(model, RunConfig(model.spec, classes, preprocessing), device="cpu"), splits, steps


def _learn(model: PeerModel, crops: Crops, end: float) -> int:
    recipe, dtype = crops.recipe, hardware.choose_precision(_CPU)
    start_at_shares(model.class_layers()[0], crops.shares)
    objective = Objective(model, recipe, torch.from_numpy(crops.shares).float())
    objective.to(memory_format=torch.channels_last)
    learner = Learner(objective, [_adamw(model, recipe)], _CPU, dtype, recipe.batch_size)
    began = time.monotonic()
    with closing(Batches(crops, model, learner.slots, _CPU, dtype, 0).from_step(0)) as batches:
        for step in itertools.count():
            if (now := time.monotonic()) >= end:
                break
            learner.step(next(batches), step, recipe.rate((now - began) / (end - began)))
    return step


def _adamw(model: PeerModel, recipe: Recipe) -> torch.optim.Optimizer:
    groups = [
        {
            "params": [parameter],
            "factor": next((rate for start, rate in _RATES.items() if name.startswith(start)), 1.0),
            "weight_decay": recipe.weight_decay if parameter.dim() > 1 else 0.0,
        }
        for name, parameter in model.named_parameters()
        if parameter.requires_grad
    ]
    return torch.optim.AdamW(groups, betas=(0.9, 0.99), fused=True)
