"""Short training runs of toy models."""

import json
from collections import namedtuple

import torch
from safetensors.torch import load_file

import msnet
from msnet.data import open_dataset
from msnet.settings import Settings
from msnet.training.plan import RECIPES
from msnet.training.plan.recipe import Situation
from msnet.training.plan.survey import survey
from msnet.training.sampling.batches import CropBatches
from msnet.training.sampling.pool import PooledBatches
from msnet.training.sampling.sample_reader import SampleReader
from msnet.training.sampling.views import Views
from tests.toys import TOY_ARCHITECTURE, TOY_BACKBONE, toy_config, toy_model

COMMON = {"pretrained": False, "size": 64, "device": "cpu", "precision": "fp32", "batch_size": 4}
PRACTICAL = COMMON | {"architecture": TOY_ARCHITECTURE, "crop": 48}
PAPER = COMMON | {"model": "msnet-fb2", "backbone": TOY_BACKBONE}


def train(data, out, base=PRACTICAL, **options):
    budget = {} if options.keys() & {"time", "epochs"} else {"steps": 3}
    return msnet.train(data, out, **(base | budget | options))


Planned = namedtuple("Planned", "model config recipe samples")


def planned(data, config=None, **settings):
    """What a Trainer takes."""
    dataset = open_dataset(data)
    samples, config = dataset.split("train"), config or toy_config(len(dataset.classes))
    model, found = toy_model(config), survey(samples, dataset.classes)
    situation = Situation(Settings(steps=9, **settings), config, samples, found, on_cpu=True, pass_seconds=0)
    recipe = RECIPES[config.architecture.recipe].plan(situation, model.multiple)
    return Planned(model, config, recipe, samples)


def batches_of(data, slots, config=None, scratch=None, **settings):
    model, config, recipe, samples = planned(data, config, **settings)
    cpu = torch.device("cpu")
    reader = SampleReader(config.classes, memory=0, scratch=scratch, large=0)
    views = Views(samples, config, recipe, reader, multiple=16, device=cpu)
    if recipe.pooled:
        return PooledBatches(views, model, list(slots), cpu, torch.float32, scratch)
    return CropBatches(views, model, list(slots), cpu, torch.float32)


def write_toml(path, base=PRACTICAL, **options):
    """The same settings as a file, for runs in a process of their own."""
    values = base | options
    lines = [f"{key} = {json.dumps(value)}" for key, value in values.items() if key != "architecture"]
    lines += [f"architecture.{key} = {json.dumps(v)}" for key, v in values.get("architecture", {}).items()]
    path.write_text("\n".join(lines))
    return path


def weights(run):
    return load_file(run / "model.safetensors")


def assert_same_weights(first, second, tolerance=0.0):
    torch.testing.assert_close(weights(first), weights(second), atol=tolerance, rtol=0)
