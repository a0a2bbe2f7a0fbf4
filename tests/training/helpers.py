"""Short training runs of toy models."""

import json

import torch
from safetensors.torch import load_file

import msnet
from tests.toys import TOY_ARCHITECTURE, TOY_BACKBONE

COMMON = {"pretrained": False, "size": 64, "device": "cpu", "precision": "fp32", "batch_size": 4}
PRACTICAL = COMMON | {"architecture": TOY_ARCHITECTURE, "crop": 48}
PAPER = COMMON | {"model": "msnet-fb2", "backbone": TOY_BACKBONE}


def train(data, out, base=PRACTICAL, **options):
    budget = {} if options.keys() & {"time", "epochs"} else {"steps": 3}
    return msnet.train(data, out, **(base | budget | options))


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
