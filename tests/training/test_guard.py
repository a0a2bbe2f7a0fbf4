"""Seeded runs of both families against recorded ones. A change that keeps the arithmetic keeps these."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import msnet
from msnet import store
from msnet.models.paper import PaperModel
from tests.toys import write_scenes

RECORDED = Path(__file__).parent / "guard"
FORMAT_1 = Path(__file__).parents[1] / "store" / "format-1"
MACHINE = {"device": "cpu", "precision": "fp32"}


def losses(run):
    return [row["loss"] for row in store.read_log(run) if "loss" in row]


# SGD at this rate soon magnifies the rounding in which machines differ, so its run is the shorter.
@pytest.mark.parametrize(
    ("family", "options"), [("practical", {"steps": 16, "crop": 48}), ("paper", {"steps": 6})]
)
def test_a_seeded_run_keeps_its_losses_and_predictions(tmp_path, family, options):
    start = FORMAT_1 / family  # stored weights, so that the order in which layers are built does not count
    values = store.read_config(start).classes.values
    data = write_scenes(tmp_path / "data", {"train": 8, "val": 3}, values=values)
    run = tmp_path / "run"
    segmenter = msnet.train(data, run, init=start, size=64, batch_size=4, **MACHINE, **options)
    recorded = json.loads((RECORDED / f"{family}.json").read_text())
    np.testing.assert_allclose(losses(run), recorded["losses"], rtol=2e-3)
    probabilities = segmenter.predict(FORMAT_1 / "image.png").probabilities
    np.testing.assert_allclose(probabilities[:, ::8, ::8], recorded["probabilities"], atol=0.02)


@pytest.mark.parametrize("family", ["practical", "paper"])
def test_a_checkpoint_of_format_1_goes_on_as_its_unbroken_run_did(tmp_path, family, monkeypatch):
    real = PaperModel.rate_factors

    def as_recorded(model):  # the pool4 and pool3 scorers' biases were slowed like their weights
        factors = real(model)
        for layer in model.class_layers():
            factors[layer.bias] = factors.get(layer.weight, 1.0)
        return factors

    monkeypatch.setattr(PaperModel, "rate_factors", as_recorded)
    run = shutil.copytree(FORMAT_1 / f"unfinished-{family}", tmp_path / "run")
    split = store.read_splits(run)
    msnet.train(FORMAT_1 / "data", run, resume=True, **MACHINE)
    np.testing.assert_allclose(losses(run), json.loads((run / "expected.json").read_text()), rtol=2e-3)
    assert store.read_splits(run) == split
