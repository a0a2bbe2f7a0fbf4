"""Models, runs and data sets small enough for tests."""

import numpy as np
import torch
from PIL import Image
from timm.models import register_model
from timm.models.resnet import BasicBlock, ResNet

from msnet.classes import ClassTable
from msnet.models import build_model, find_spec
from msnet.preprocessing import Preprocessing
from msnet.store import RunConfig, save_model

TOY_BACKBONE = "test_resnet"  # timm keeps a few very small nets for tests
TOY_ARCHITECTURE = {
    "slave_width": 16,
    "slave_heads": 2,
    "slave_layers": (1, 2),
    "slave_grid": 4,
    "neck_width": 16,
    "master_widths": (8, 16),
    "master_depths": (1, 1),
    "fusion_width": 8,
}


@register_model
def fixture_resnet(**_):
    """A backbone small enough for run folders that are kept in the repository."""
    net = ResNet(BasicBlock, (1, 1, 1, 1), channels=(8, 8, 8, 8), stem_width=4, stem_type="deep")
    net.pretrained_cfg = {"mean": (0.5, 0.5, 0.5), "std": (0.25, 0.25, 0.25)}
    return net


def toy_spec(**changes):
    return find_spec("msnet-small", **(TOY_ARCHITECTURE | changes))


def toy_config(num_classes=3, *, spec=None, classes=None, **preprocessing):
    bands = preprocessing.get("bands", 3)
    channels = 3 if bands == 1 else bands
    defaults = {
        "bands": bands,
        "dtype": "uint8",
        "low": (0.0,) * bands,
        "high": (255.0,) * bands,
        "mean": (0.45,) * channels,
        "std": (0.225,) * channels,
        "scaling": "fit",
        "size": 64,
        "span": 64,
    }
    return RunConfig(
        architecture=spec or toy_spec(bands=channels, rgb_bands=(0, 1, min(2, channels - 1))),
        classes=classes or ClassTable.from_names([f"class {n}" for n in range(num_classes)]),
        preprocessing=Preprocessing(**(defaults | preprocessing)),
    )


def wake(model, seed=0):
    """Give random values to all that starts at zero, so that links and scorers count."""
    generator = torch.Generator().manual_seed(seed)
    with torch.no_grad():
        for parameter in model.parameters():
            if not parameter.any():
                scale = parameter[0].numel() ** -0.5 if parameter.dim() > 1 else 0.05
                parameter.normal_(std=scale, generator=generator)
    return model


def toy_model(config, seed=0):
    """Random weights, with BatchNorm fitted to noise so that several classes are predicted."""
    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.manual_seed(seed)
        model = wake(build_model(config.architecture, len(config.classes)), seed).train()
        for _ in range(4):
            blobs = torch.randn(2, config.architecture.bands, 8, 8)
            model(torch.nn.functional.interpolate(blobs, (64, 64), mode="bilinear"))
    return model.eval()


def toy_run(folder, num_classes=3, **changes):
    config = toy_config(num_classes, **changes)
    save_model(folder, toy_model(config), config)
    return folder


def scene(rng, size=(48, 64), values=(0, 1, 2)):
    """A noisy picture with one rectangle per class beyond the first, told apart by colour, and its mask."""
    height, width = size
    colours = np.array([(40, 40, 40), (220, 50, 50), (50, 60, 220), (60, 200, 60), (230, 220, 60)])
    rows = np.zeros(size, int)
    for row in range(1, len(values)):
        top, left = rng.integers(0, height // 2 + 1), rng.integers(0, width // 2 + 1)
        rows[top : top + max(1, height * 2 // 5), left : left + max(1, width * 2 // 5)] = row
    image = (colours[rows] + rng.normal(0, 10, (*size, 3))).clip(0, 255).astype(np.uint8)
    return image, np.array(values, np.uint8)[rows]


def write_scenes(folder, splits=None, *, size=(48, 64), values=(0, 1, 2), seed=0):
    """Write images/SPLIT and masks/SPLIT. `splits` maps names to counts; the name "" makes no subfolder."""
    rng = np.random.default_rng(seed)
    for split, count in (splits or {"train": 6, "val": 2}).items():
        for number in range(count):
            for kind, array in zip(("images", "masks"), scene(rng, size, values), strict=True):
                (folder / kind / split).mkdir(parents=True, exist_ok=True)
                Image.fromarray(array).save(folder / kind / split / f"{split}{number:03}.png")
    return folder
