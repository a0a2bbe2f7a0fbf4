"""The neck learns from a larger part of each view than the Master does."""

import pytest
import torch
from torch.nn import functional as F

from msnet import store
from msnet.classes import IGNORE
from msnet.data import open_dataset
from msnet.settings import Settings
from msnet.training.plan.practical_recipe import PracticalRecipe
from msnet.training.plan.recipe import Situation
from msnet.training.plan.survey import survey
from tests.toys import TOY_ARCHITECTURE, toy_config, toy_model
from tests.training.helpers import assert_same_weights, batches_of, train, weights

WIDE = {"crop": 32, "neck_crop": 64}


@pytest.mark.parametrize("scaling", [{}, {"scaling": "tile", "size": 112, "span": 48}])
def test_each_crop_lies_at_its_corner_and_is_the_crop_of_a_plain_run(scenes, scaling):
    settings = WIDE | {"flips": "all", "batch_size": 4}
    wide = batches_of(scenes, range(4), toy_config(**scaling), **settings)
    plain = batches_of(scenes, range(4), toy_config(**scaling), **settings | {"neck_crop": 0})
    for batches in (wide, plain):
        batches.frozen.look = lambda images: [F.avg_pool2d(images, 16)]
    seen = set()
    for step in range(20):
        batch, expected = wide.batch(step), plain.batch(step)
        assert torch.equal(batch.pixels, expected.pixels) and torch.equal(batch.labels, expected.labels)
        (tokens,) = batch.context
        for slot, (top, left) in enumerate(batch.around.corners.tolist()):
            seen.add((top, left))
            assert torch.equal(tokens[slot, :, top : top + 2, left : left + 2], expected.context[0][slot])
            inner = batch.around.labels[slot, 16 * top : 16 * top + 32, 16 * left : 16 * left + 32]
            assert torch.equal(inner, batch.labels[slot])
        beyond_the_view = (tokens == 0).all(1).repeat_interleave(16, 1).repeat_interleave(16, 2)
        assert (batch.around.labels[beyond_the_view] == IGNORE).all()
    assert len(seen) > 3


def test_the_master_corrects_its_part_of_the_whole_necks_scores():
    model = toy_model(toy_config()).eval()
    for parameter in model.master.parameters():
        torch.nn.init.normal_(parameter, std=0.2)
    images, tokens = torch.randn(2, 3, 32, 48), torch.randn(2, model.slave.channels, 5, 6)
    corners = [(0, 3), (2, 1)]
    found = model.segment_parts(images, [tokens], torch.tensor(corners))
    neck = model.neck(tokens)
    torch.testing.assert_close(found.slave, model.scorer(neck))
    parts = torch.stack([neck[n, :, top : top + 2, left : left + 3] for n, (top, left) in enumerate(corners)])
    torch.testing.assert_close(found.master, model.master(images, parts, model.scorer(parts)))


def test_accumulation_gives_the_same_weights(scenes, tmp_path):
    train(scenes, tmp_path / "whole", freeze_norm=True, steps=2, **WIDE)
    train(scenes, tmp_path / "parts", freeze_norm=True, steps=2, micro_batch=3, **WIDE)
    assert_same_weights(tmp_path / "whole", tmp_path / "parts", tolerance=1e-4)


def test_a_stopped_run_ends_as_an_unbroken_one(scenes, tmp_path):
    def interrupt(event):
        if event.step == 3:
            raise KeyboardInterrupt

    train(scenes, tmp_path / "whole", steps=5, **WIDE)
    with pytest.raises(KeyboardInterrupt):
        train(scenes, tmp_path / "run", steps=5, checkpoint_every=0.001, callbacks=[interrupt], **WIDE)
    train(scenes, tmp_path / "run", steps=5, resume=True, crop=32)
    assert store.read_config(tmp_path / "run").settings["neck_shape"] is not None
    assert_same_weights(tmp_path / "whole", tmp_path / "run")


def test_the_control_with_no_master_learns_from_the_surroundings_too(scenes, tmp_path):
    alone = WIDE | {"architecture": TOY_ARCHITECTURE | {"slave_only": True}}
    train(scenes, tmp_path / "with", **alone)
    train(scenes, tmp_path / "without", slave_weight=0, **alone)
    assert not torch.equal(*(weights(tmp_path / name)["scorer.weight"] for name in ("with", "without")))


@pytest.mark.parametrize(
    ("size", "given", "expected"),
    [
        (512, {"time": 60}, (96, (256, 256), 1.0)),
        (512, {"time": 60, "slave_weight": 0.2}, (96, (256, 256), 0.2)),
        (512, {"time": 60, "neck_crop": 0}, (96, None, 0.4)),
        (512, {"time": 60, "reuse": 1}, (96, None, 0.4)),
        (512, {"time": 120}, (128, (256, 256), 1.0)),
        (512, {"time": 300}, (128, None, 0.4)),
        (768, {"time": 60}, (128, (256, 256), 1.0)),
        (768, {"time": 1000}, (128, None, 0.4)),
        (512, {"steps": 100}, (128, None, 0.4)),
    ],
)
def test_it_is_chosen_where_looks_take_most_of_the_time(scenes, size, given, expected):
    dataset = open_dataset(scenes)
    samples = dataset.split("train")
    found = survey(samples, dataset.classes)
    situation = Situation(Settings(**given), toy_config(size=size), samples, found, True, pass_seconds=0.2)
    recipe = PracticalRecipe.plan(situation, 16)
    assert (recipe.crop, recipe.neck_shape, recipe.slave_weight) == expected
