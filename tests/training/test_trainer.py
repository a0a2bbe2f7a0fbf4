"""The core of training, and the user's own code in it."""

import math
import re
import signal
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode
from torchvision.transforms import v2

import msnet
from msnet import store
from msnet.data import open_dataset
from msnet.errors import RunError, SettingsError
from msnet.models import find_spec
from msnet.settings import Settings
from msnet.training import Trainer
from tests.toys import TOY_ARCHITECTURE, TOY_BACKBONE, toy_config, toy_model, write_scenes
from tests.training.helpers import PAPER, PRACTICAL, assert_same_weights, planned, train, weights

ON_CPU = Settings(device="cpu", precision="fp32")
CASES = {
    "pooled": ({}, None),
    "fresh": ({"reuse": 1}, None),
    "trained Slave": ({"slave_rate": 0.1}, None),
    "paper": ({}, toy_config(spec=find_spec("msnet-fb2", backbone=TOY_BACKBONE))),
}
cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


class NoReadingBack(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        name = getattr(function, "__name__", "")
        assert name not in ("item", "tolist", "__bool__", "__float__", "__int__", "nonzero", "cpu"), name
        return function(*args, **(kwargs or {}))


@pytest.mark.parametrize("case", CASES)
def test_a_step_reads_nothing_back_from_the_device(scenes, case):
    settings, config = CASES[case]
    trainer = Trainer(*planned(scenes, config, **settings), ON_CPU)
    with NoReadingBack():
        for step in range(3):
            trainer.step(step / 3)
    assert math.isfinite(trainer.mean_losses()["loss"])


@cuda
@pytest.mark.parametrize("case", CASES)
def test_a_graph_learns_as_plain_steps_do_and_never_waits(scenes, case, monkeypatch):
    settings, config = CASES[case]
    losses = []
    for plain_steps in (3, 99):
        monkeypatch.setattr("msnet.training.graphed_learner._PLAIN_STEPS", plain_steps)
        plan = planned(scenes, config, learning_rate=1e-3, **settings)
        trainer = Trainer(*plan, Settings(device="cuda", precision="fp32"))
        losses.append([])
        for step in range(16):
            torch.cuda.set_sync_debug_mode("error" if step > plain_steps else "default")
            try:
                trainer.step(step / 16)
            finally:
                torch.cuda.set_sync_debug_mode("default")
            losses[-1].append(trainer.mean_losses()["loss"])
    np.testing.assert_allclose(*losses, rtol=0.02)


def test_the_core_learns_added_samples_and_snapshots_stand_still(tmp_path):
    first = write_scenes(tmp_path / "first", {"train": 4}, values=(0, 1))
    more = open_dataset(write_scenes(tmp_path / "more", {"val": 6}, seed=1)).split("val")
    truth = np.asarray(Image.open(tmp_path / "more/masks/val/val000.png"))
    trainer = Trainer(*planned(first, toy_config(3), batch_size=4, crop=48, learning_rate=0.01), ON_CPU)
    for step in range(80):
        if step == 20:
            early = trainer.snapshot()
            before = early.predict(more[0].image).labels
            trainer.add_samples(more)
        trainer.step(step / 80)
    assert (before[truth == 2] == 2).mean() < 0.2
    assert (trainer.snapshot().predict(more[0].image).labels[truth == 2] == 2).mean() > 0.7
    np.testing.assert_array_equal(early.predict(more[0].image).labels, before)


@pytest.mark.parametrize("rate", [0, 0.1])
def test_the_slave_learns_only_where_it_has_a_rate(scenes, tmp_path, rate):
    train(scenes, tmp_path / "start", learning_rate=1e-12)
    train(scenes, tmp_path / "run", slave_rate=rate)
    start, end = weights(tmp_path / "start"), weights(tmp_path / "run")
    assert {torch.equal(start[name], end[name]) for name in start if name.startswith("slave.")} == {not rate}


def test_a_users_cross_entropy_trains_as_the_papers_does(tmp_path):
    data = write_scenes(tmp_path / "data", size=(64, 64))  # with no padding, every crop has as many labels
    train(data, tmp_path / "built-in", PAPER, scale_jitter=0)
    loss = torch.nn.CrossEntropyLoss(ignore_index=-1)
    train(data, tmp_path / "own", PAPER, scale_jitter=0, loss=loss)
    assert_same_weights(tmp_path / "built-in", tmp_path / "own", 1e-5)
    with pytest.raises(SettingsError, match="one number"):
        train(data, tmp_path / "bad", PAPER, loss=lambda logits, labels: logits)


@pytest.mark.parametrize("base", [PRACTICAL, PAPER])
def test_a_transform_moves_image_and_labels_together_and_is_seeded(scenes, tmp_path, base):
    agreeing = []

    def check(image, labels):
        by_colour = torch.where(image[0] > 0.55, 1, torch.where(image[2] > 0.55, 2, 0))
        agreeing.append((by_colour == labels).float().mean())
        return image, labels

    transform = v2.Compose([v2.RandomVerticalFlip(), v2.RandomCrop(32), check])
    for name in ("first", "second"):
        train(scenes, tmp_path / name, base, transform=transform, colour_jitter=0)
    assert np.mean(agreeing) > 0.95
    assert_same_weights(tmp_path / "first", tmp_path / "second")
    train(scenes, tmp_path / "plain", base, colour_jitter=0)
    with pytest.raises(AssertionError):
        assert_same_weights(tmp_path / "first", tmp_path / "plain")


def test_callbacks_see_every_step_and_can_end_the_run(scenes, tmp_path):
    events = []
    callbacks = [events.append, lambda event: event.step == 7 and event.trainer.stop()]
    config = train(scenes, tmp_path, steps=20, callbacks=callbacks).config
    log = store.read_log(tmp_path)
    assert [event.loss for event in events] == [row["loss"] for row in log if "loss" in row]
    assert [event.val_miou is None for event in events] == [True] * 5 + [False] * 2
    assert config.settings["steps_taken"] == 7 and (tmp_path / "report.html").exists()


def test_resuming_needs_the_users_loss_again(scenes, tmp_path):
    def interrupt(_):
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        train(scenes, tmp_path, loss=torch.nn.CrossEntropyLoss(ignore_index=-1), callbacks=[interrupt])
    with pytest.raises(RunError, match="began with a loss="):
        train(scenes, tmp_path, resume=True)


def test_a_saved_model_predicts_what_it_computes(tmp_path):
    model = toy_model(toy_config())
    run = msnet.save(model, tmp_path / "run", classes=["a", "b", "c"])
    pixels = np.random.default_rng(0).integers(0, 256, (50, 70, 3), np.uint8)
    standardised = v2.Normalize(model.mean, model.std)(torch.from_numpy(pixels).permute(2, 0, 1) / 255)
    expected = F.softmax(model(standardised[None])[0], dim=0).detach()
    found = msnet.load(run, device="cpu", precision="fp32").predict(pixels).probabilities
    np.testing.assert_allclose(found, expected, atol=1e-3)
    with pytest.raises(RunError, match="not overwritten"):
        msnet.save(model, run, classes=["a", "b", "c"])
    with pytest.raises(SettingsError, match="3 classes, but 2"):
        msnet.save(model, run, classes=["a", "b"], overwrite=True)


def test_the_manuals_own_loop(tmp_path, monkeypatch):
    manual = (Path(__file__).parents[2] / "docs" / "library.md").read_text(encoding="utf-8")
    code = re.search(r"## A training loop of your own.*?```python\n(.*?)```", manual, re.DOTALL)[1]
    write_scenes(tmp_path / "my-data", {"train": 16, "val": 3}, size=(64, 64))
    real = msnet.create_model
    monkeypatch.setattr(msnet, "create_model", lambda *a: real(*a, pretrained=False, **TOY_ARCHITECTURE))
    monkeypatch.chdir(tmp_path)
    torch.manual_seed(0)
    exec(code.replace("256", "64").replace("2e-3", "2e-2"), {})
    assert msnet.evaluate("run", "my-data").miou > 0.6
