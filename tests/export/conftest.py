"""Tracing takes seconds, so each kind of run is exported once and shared."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from msnet import store
from msnet.classes import ClassTable
from msnet.data import open_dataset
from msnet.export import export_onnx
from msnet.inference import Pipeline
from msnet.models import find_spec
from tests.toys import scene, toy_config, toy_model, toy_spec, write_scenes

VALUES = (0, 7, 200)


def exported(folder, model, config):
    run, file = folder / "run", folder / "model.onnx"
    store.save_model(run, model, config)
    return SimpleNamespace(run=run, file=file, config=config, model=model, result=export_onnx(run, file))


@pytest.fixture(scope="session")
def fitted(tmp_path_factory):
    """A colour run that has learnt the toy scenes, and knows where they are."""
    folder = tmp_path_factory.mktemp("secret-client")
    data = write_scenes(folder / "secret-data", {"train": 6, "val": 4}, values=VALUES)
    config = toy_config(classes=ClassTable.from_names(["floor", "rote Kiste ü", "blue"], VALUES))
    config = store.RunConfig(**vars(config) | {"temperature": 1.7})
    model, random = toy_model(config).train(), np.random.default_rng(1)
    optimiser = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(40):
        images, rows = (
            torch.from_numpy(np.stack(x)) for x in zip(*(scene(random) for _ in range(4)), strict=True)
        )
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(Pipeline(model, config)(images), rows.long()).backward()
        optimiser.step()
    (folder / "run").mkdir()
    (folder / "run/source.json").write_text(json.dumps({"data": str(data), "val": None}))
    for split, samples in open_dataset(data, classes=config.classes).splits.items():
        store.write_split(
            folder / "run", split, [store.SeenImage(each.name, each.digest) for each in samples]
        )
    toy = exported(folder, model.eval(), config)
    toy.data = data
    return toy


@pytest.fixture(scope="session")
def tiled(tmp_path_factory):
    """Five 16-bit bands, tiles that are shrunk for the model, and label values past 255."""
    config = toy_config(
        classes=ClassTable.from_names(list("abcd"), [1, 300, 2, 1000]),
        spec=toy_spec(bands=5, rgb_bands=(2, 1, 0), token=32, fine_width=4),
        bands=5,
        dtype="uint16",
        low=(100.0,) * 5,
        high=(4000.0, 3000.0, 4000.0, 3500.0, 3900.0),
        scaling="tile",
        size=64,
        span=80,
    )
    return exported(tmp_path_factory.mktemp("tiled"), toy_model(config), config)


@pytest.fixture(scope="session")
def paper(tmp_path_factory):
    """The paper's largest model on a small backbone, for grey float images, at one position per map."""
    spec = find_spec("msnet-fb2", backbone="test_resnet")
    config = toy_config(spec=spec, bands=1, dtype="float32", low=(-1.0,), high=(1.0,), size=32)
    return exported(tmp_path_factory.mktemp("paper"), toy_model(config), config)


@pytest.fixture
def traced(fitted, monkeypatch):
    """`fitted`, with tracing replaced by a copy of the graph that it has already given."""
    monkeypatch.setattr(
        "msnet.export.graph.write_graph", lambda _, __, path, **___: shutil.copy(fitted.file, path)
    )
    return fitted


@pytest.fixture(scope="session")
def blobs():
    def draw(config, height, width, seed=0):
        """Smooth random pixels that reach a little past the run's range."""
        settings, random = config.preprocessing, np.random.default_rng(seed)
        coarse = torch.from_numpy(
            random.uniform(0, 1.05, (1, settings.bands, height // 9 + 2, width // 9 + 2))
        )
        unit = torch.nn.functional.interpolate(coarse, (height, width), mode="bilinear")[0].permute(1, 2, 0)
        pixels = settings.low + unit.numpy() * np.subtract(settings.high, settings.low)
        return (pixels.clip(max=255) if settings.dtype == "uint8" else pixels).astype(
            settings.dtype, order="C"
        )

    return draw
