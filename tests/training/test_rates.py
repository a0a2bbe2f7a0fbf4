"""Where training starts from, and how fast each part moves."""

import numpy as np
import pytest
import torch
from PIL import Image

from msnet import store
from msnet.settings import Settings
from msnet.training.plan.practical_recipe import PracticalRecipe
from msnet.training.plan.survey import Survey, enlarged
from tests.toys import write_scenes
from tests.training.helpers import PAPER, PRACTICAL, train, weights


def test_our_scorer_starts_at_the_classes_shares(tmp_path):
    data = write_scenes(tmp_path / "data", {"train": 4, "val": 1})
    train(data, tmp_path / "run", steps=1, learning_rate=1e-12)
    pixels = np.concatenate([np.ravel(Image.open(path)) for path in data.glob("masks/train/*")])
    shares = np.unique(pixels, return_counts=True)[1] / len(pixels)
    assert weights(tmp_path / "run")["scorer.bias"].softmax(0).numpy() == pytest.approx(shares, rel=1e-4)


@pytest.mark.parametrize("base", [PRACTICAL, PAPER])
def test_the_link_rate_scales_the_links_first_move_and_nothing_else(scenes, tmp_path, base):
    # The first step moves only the layers that start at zero, and the second the links behind them.
    for name, rate in (("full", 1), ("quarter", 0.25)):
        train(scenes, tmp_path / name, base, steps=2, link_rate=rate, clip=0)
    full, quarter = weights(tmp_path / "full"), weights(tmp_path / "quarter")
    links = [name for name in full if ".U." in name or ".W." in name]
    assert links and all(full[name].any() for name in links)
    expected = full | {name: full[name] / 4 for name in links}
    torch.testing.assert_close(quarter, expected, atol=0, rtol=1e-4)


def test_held_links_leave_the_clipped_master_as_a_plain_net(scenes, tmp_path):
    train(scenes, tmp_path / "linked", PAPER, link_rate=0, clip=0.01)
    train(scenes, tmp_path / "plain", PAPER, model="fcn8s", clip=0.01)
    plain, linked = weights(tmp_path / "plain"), weights(tmp_path / "linked")
    torch.testing.assert_close({name: linked[name] for name in plain}, plain, atol=1e-9, rtol=1e-4)


def write_strips(folder, width):
    for kind, level in (("images", 200), ("masks", 1)):
        (folder / kind).mkdir(parents=True)
        for number in range(4):
            strip = np.zeros((64, 64), np.uint8)
            strip[5 + 9 * number :][:width] = level
            Image.fromarray(strip).save(folder / kind / f"{number}.png")
    return folder


@pytest.mark.parametrize(("width", "fine"), [(3, True), (12, False)])
def test_thin_classes_get_the_full_resolution_stage(tmp_path, width, fine):
    train(write_strips(tmp_path / "data", width), tmp_path / "run", steps=1)
    assert bool(store.read_config(tmp_path / "run").architecture.fine_width) == fine


@pytest.mark.parametrize(
    ("petaflop", "on_cpu", "given", "expected"),
    [
        (0.05, True, {}, (None, None, 1.0)),
        (100, True, {}, (None, None, 1.6)),
        (8, False, {}, (None, 0.02, 1.6)),
        (100, False, {}, ("msnet-base", 0.012, 1.6)),
        (100, False, {"model": "msnet-tiny", "slave_rate": 0}, ("msnet-tiny", 0, 1.0)),
        (100, False, {"slave": "test_vit", "reuse": 9}, (None, None, 1.6)),
    ],
)
def test_a_larger_budget_buys_more_and_settings_win(petaflop, on_cpu, given, expected):
    settings, factor = PracticalRecipe.spend(Settings(**given), petaflop, on_cpu=on_cpu, new_model=True)
    assert (settings.model, settings.slave_rate, factor) == expected


@pytest.mark.parametrize(
    ("width", "given", "size"), [(2, None, round(1.6 * 224)), (2, 64, 64), (12, None, 224)]
)
def test_a_long_time_enlarges_narrow_classes_unless_the_size_is_given(
    tmp_path, monkeypatch, width, given, size
):
    monkeypatch.setattr("msnet.training.plan.start.petaflop_in", lambda *_: 1.0)
    data, stop = write_strips(tmp_path / "data", width), [lambda event: event.trainer.stop()]
    segmenter = train(data, tmp_path / "run", time="1h", callbacks=stop, size=given)
    assert segmenter.config.preprocessing.size == size


@pytest.mark.parametrize(
    ("widths", "span", "size"),
    [
        ((5, 20, 90), 512, 768),
        ((5, 20, 40, 90), 512, 512),
        ((12, 90), 512, 512),
        ((12, 90), 1024, 768),
        ((), 512, 512),
    ],
)
def test_a_third_of_the_classes_must_be_narrow_as_the_model_sees_them(widths, span, size):
    found = Survey(span, 5, 5 / span, photographs=True, upright=True, widths=widths)
    assert enlarged({"scaling": "fit", "size": 512, "span": span}, found, Settings(), 1.6)["size"] == size
