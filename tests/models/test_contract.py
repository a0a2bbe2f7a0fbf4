"""What every row of the model table promises. Rows are shrunk here; test_paper has their real sizes."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import msnet
from msnet import store
from msnet.models import MODELS, PaperSpec, build_model, find_spec
from tests.toys import TOY_ARCHITECTURE, TOY_BACKBONE, scene, toy_config, toy_model


def small(name, **changes):
    shrunk = {"backbone": TOY_BACKBONE} if isinstance(MODELS[name], PaperSpec) else TOY_ARCHITECTURE
    if getattr(MODELS[name], "master", None):
        shrunk = shrunk | {"master": "test_efficientnet"}
    return find_spec(name, **(shrunk | changes))


ROWS = {name: small(name) for name in MODELS} | {
    "fine": small("msnet-small", fine_width=8),
    "named parts": small("msnet-small", slave="test_vit", master="test_efficientnet"),
    "all links": small("msnet-small", forward_span=2, backward_span=4),
    "slave only": small("msnet-small", slave_only=True),
    "averaged": small("fcn8s", average_twins=True),
    "five bands": small("msnet-small", bands=5, rgb_bands=(3, 2, 1)),
    "five bands, paper": small("msnet-fb2", bands=5, rgb_bands=(3, 2, 1)),
}


@pytest.fixture(params=ROWS, scope="module")
def config(request):
    return toy_config(4, spec=ROWS[request.param], bands=ROWS[request.param].bands)


def test_any_size(config):
    model = toy_model(config)
    for height, width in [(1, 1), (7, 90), (33, 31), (64, 96)]:
        logits = model(torch.randn(2, config.architecture.bands, height, width))
        assert logits.shape == (2, 4, height, width)
        assert logits.isfinite().all()


def test_every_trained_weight_gets_a_gradient(config):
    model = toy_model(config).train()
    scores = model.both(torch.randn(2, config.architecture.bands, 65, 70))
    assert (scores[1] is not None) == config.architecture.has_slave
    sum(each.square().mean() for each in scores if each is not None).backward()
    assert [name for name, p in model.named_parameters() if p.requires_grad and not p.grad.any()] == []


def test_the_two_halves_make_the_whole_and_the_context_can_be_kept(config):
    model, images = toy_model(config), torch.randn(2, config.architecture.bands, 50, 64)
    context = [features.detach().clone() for features in model.look(images)]
    shapes = [(2, each.channels, 64 // each.stride, 64 // each.stride) for each in model.context_shapes]
    assert [features.shape for features in context] == shapes
    logits = F.interpolate(model.segment(images, context).master, (64, 64), mode="bilinear")
    torch.testing.assert_close(logits[:, :, :50], model(images))


def test_the_groups_hold_every_parameter_once(config):
    model = toy_model(config)
    groups = model.parameter_groups()
    assert sorted(id(p) for group in groups.values() for p in group) == sorted(map(id, model.parameters()))
    links = [p for name, p in model.named_parameters() if ".U." in name or ".W." in name]
    assert set(groups["links"]) == set(links)
    assert {len(p) % 4 for p in groups["scorers"]} == {0}


def test_save_and_load(config, tmp_path):
    model, image = toy_model(config), torch.randn(1, config.architecture.bands, 40, 50)
    store.save_model(tmp_path, model.to(memory_format=torch.channels_last), config)
    loaded, stored = store.load_model(tmp_path)
    assert stored.architecture == config.architecture
    torch.testing.assert_close(loaded(image), model(image), atol=1e-4, rtol=1e-4)


def test_the_slave_never_depends_on_the_master(config):
    if not config.architecture.has_slave:
        pytest.skip("a single net")
    model, image = toy_model(config), torch.randn(1, config.architecture.bands, 64, 64)
    master, slave = model.both(image)
    with torch.no_grad():
        for parameter in model.master.parameters():
            parameter.add_(0.05)
    new_master, new_slave = model.both(image)
    assert torch.equal(new_slave, slave)
    assert not torch.allclose(new_master, master)


@pytest.mark.parametrize("name", ["msnet-fb2", "msnet-small"])
@pytest.mark.parametrize("mode", ["stop", "flow"])
def test_the_masters_loss_stops_at_the_links_or_flows(name, mode):
    model = toy_model(toy_config(spec=small(name, link_gradient=mode)))
    model(torch.randn(1, 3, 64, 64)).square().mean().backward()
    outside = [p for key, p in model.named_parameters() if not key.startswith("master.")]
    assert any(p.grad is not None and p.grad.any() for p in outside) == (mode == "flow")


def test_the_master_reads_every_band_and_the_slave_three():
    model, image = toy_model(toy_config(spec=ROWS["five bands"], bands=5)), torch.randn(1, 5, 32, 32)
    with torch.no_grad():
        model.master.net.blocks[0].body[0].weight.normal_()
    for band in range(5):
        changed = image.clone()
        changed[:, band] += 1
        same = [torch.equal(*pair) for pair in zip(model.both(image), model.both(changed), strict=True)]
        assert same == [False, band not in (1, 2, 3)]


@pytest.mark.parametrize("name", [name for name, spec in MODELS.items() if isinstance(spec, PaperSpec)])
def test_the_papers_models_overfit(name):
    pictures, masks = zip(*(scene(np.random.default_rng(n), (64, 64)) for n in range(2)), strict=True)
    images = torch.from_numpy(np.stack(pictures)).permute(0, 3, 1, 2) / 64 - 2
    labels = torch.from_numpy(np.stack(masks)).long()
    torch.manual_seed(0)
    model = build_model(small(name), 3).train()
    optimiser = torch.optim.Adam(model.parameters(), 1e-2, fused=True)
    for step in range(70):
        optimiser.param_groups[0]["lr"] = 1e-2 * (1 - step / 70)
        optimiser.zero_grad()
        sum(F.cross_entropy(each, labels) for each in model.both(images) if each is not None).backward()
        optimiser.step()
    assert (model.eval()(images).argmax(1) == labels).float().mean() > 0.93


def test_create_model_names_what_it_cannot_build():
    with pytest.raises(msnet.MSNetError, match=r"no model 'unet'.*msnet-small"):
        msnet.create_model("unet")
    with pytest.raises(msnet.MSNetError, match="paper's models"):
        msnet.create_model("msnet-small", backbone="resnet18")
    with pytest.raises(msnet.MSNetError, match="forward_span"):
        msnet.create_model("fcn8s", forward_span=-1)
