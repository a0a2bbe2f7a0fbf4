"""Training a peer with MSNet's split, scale, augmentation, sampling, loss, schedule and precision.

A peer spends none of its time on validation, checkpoints or a report, and decodes each image only once.
"""

import time
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from benchmarks.per_minute.peers import PEERS, build_peer
from msnet import hardware
from msnet.data import DataOptions, class_pixels, open_dataset
from msnet.inference import Segmenter
from msnet.models import SegmentationModel, use_cpu_kernels
from msnet.preprocessing import Preprocessing
from msnet.settings import Settings
from msnet.store import RunConfig
from msnet.training import Trainer
from msnet.training.optimisers import MOMENTUM, grouped
from msnet.training.plan.capacity import petaflop_in
from msnet.training.plan.practical_recipe import PracticalRecipe
from msnet.training.plan.recipe import Situation
from msnet.training.plan.splits import Splits, split_dataset
from msnet.training.plan.survey import choose_scaling, enlarged, survey, value_range


class PeerRecipe(PracticalRecipe):
    """Ours, with AdamW throughout."""

    def optimisers(self, model: SegmentationModel, dtype: torch.dtype) -> list[torch.optim.Optimizer]:
        groups = grouped(self.rate_factors(model), self.weight_decay)
        return [torch.optim.AdamW(groups, betas=(MOMENTUM, 0.99), fused=True)]


def train_peer(
    name: str, data: Path, seconds: float, seed: int, *, enlarge: bool, **changes: Any
) -> tuple[Segmenter, Splits, int]:
    """The trained peer, the images that it had, and its steps. `changes` replace its row of `PEERS`."""
    hardware.limit_threads()
    hardware.keep_freed_memory()
    end = time.monotonic() + seconds
    splits = split_dataset(open_dataset(data), None, DataOptions(), seed=seed)
    classes, peer = splits.dataset.classes, PEERS[name]._replace(**changes)
    found, bands = survey(splits.train, classes), splits.train[0].bands
    torch.manual_seed(seed)
    model = build_peer(name, len(classes))
    use_cpu_kernels(model)
    PeerRecipe.initialise(model, class_pixels(splits.train, classes))
    own = {"learning_rate": peer.learning_rate, "crop": peer.crop, "batch_size": peer.batch_size}
    settings = Settings(seed=seed, reuse=1, device="cpu", **own)
    scaling = choose_scaling(found, settings, PeerRecipe.usual_size(on_cpu=True))
    if enlarge:
        cpu = torch.device("cpu")
        petaflop = petaflop_in(seconds, cpu, hardware.choose_precision(cpu))
        _, factor = PeerRecipe.spend(settings, petaflop, on_cpu=True, new_model=False)
        scaling = enlarged(scaling, found, settings, factor)
    values = value_range(splits.train, bands)
    config = RunConfig(
        model.spec, classes, Preprocessing(bands, mean=model.mean, std=model.std, **values, **scaling)
    )
    situation = Situation(settings, config, splits.train, found, on_cpu=True, pass_seconds=0)
    recipe = PeerRecipe.plan(situation, model.multiple)
    with closing(Trainer(model, config, recipe, splits.train, settings)) as trainer:
        began = time.monotonic()
        while time.monotonic() < end:
            trainer.step((time.monotonic() - began) / (end - began))
        return trainer.snapshot(), splits, trainer.steps
