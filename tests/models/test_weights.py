"""Pretrained Slaves and Masters against timm's whole nets, loaded from the same local files."""

import pytest
import timm
import torch
from safetensors.torch import save_file
from timm.models.vision_transformer import VisionTransformer
from torch.nn import functional as F
from torchvision.transforms import Normalize

import msnet
from msnet.errors import SettingsError, WeightsError
from msnet.models import MODELS, build_model, use_cpu_kernels, weights
from msnet.models.backbones import shallow_blocks
from msnet.models.links import LinkedNet
from msnet.models.transformer import SlaveTransformer
from tests.toys import toy_spec, wake


@pytest.fixture
def folder(tmp_path, monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setenv("MSNET_WEIGHTS", str(tmp_path))
    monkeypatch.setattr(weights, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(weights, "hf_hub_download", offline)
    return tmp_path


def test_the_transformer_equals_timms(folder):
    spec = toy_spec()
    peer = wake(VisionTransformer(56, 14, embed_dim=16, depth=2, num_heads=2, init_values=0.7)).eval()
    for parameter in peer.blocks.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    save_file(peer.state_dict(), folder / f"{spec.slave_weights}.safetensors")
    ours, image = SlaveTransformer(spec, pretrained=True), torch.randn(2, 3, 64, 64)
    resized = F.interpolate(image, (56, 56), mode="bilinear")
    expected = torch.cat(peer.forward_intermediates(resized, [0, 1], norm=True, intermediates_only=True), 1)
    torch.testing.assert_close(ours(image), expected, atol=1e-4, rtol=1e-4)
    use_cpu_kernels(ours)
    torch.testing.assert_close(ours(image), expected, atol=1e-4, rtol=1e-4)
    assert (ours.bfloat16()(image.bfloat16()) - expected).abs().mean() < 0.03


def test_both_families_load_a_local_resnet(folder):
    peer = wake(timm.create_model("resnet18")).eval()
    save_file(peer.state_dict(), folder / "resnet18.a1_in1k.safetensors")
    image = torch.randn(1, 3, 64, 64)
    expected = peer.forward_intermediates(image, intermediates_only=True)
    shallow = LinkedNet(shallow_blocks(MODELS["msnet-small"], pretrained=True)).eval()
    torch.testing.assert_close(shallow(image, {}), expected[:3])
    twins = msnet.create_model("msnet-b1", 2, backbone="resnet18")
    torch.testing.assert_close(twins.slave.net(image, {}), expected)


def test_a_failed_download_says_which_weights_and_how_to_supply_them(folder):
    with pytest.raises(WeightsError, match=r"vit_small_patch14_dinov2.lvd142m\.safetensors.*MSNET_WEIGHTS"):
        build_model(toy_spec(), 2, pretrained=True)
    (folder / "vit_small_patch14_dinov2.lvd142m.safetensors").write_bytes(b"<html>")
    with pytest.raises(WeightsError, match="damaged"):
        build_model(toy_spec(), 2, pretrained=True)


@pytest.mark.parametrize("name", ["msnet-tiny", "msnet-small", "msnet-base", "msnet-large"])
def test_each_slave_has_the_shapes_of_its_weights(name):
    with torch.device("meta"):
        model, peer = build_model(MODELS[name], 3), timm.create_model(MODELS[name].slave_weights)
        assert model(torch.empty(1, 3, 100, 75)).shape == (1, 3, 100, 75)
    ours, theirs = ({key: t.shape for key, t in net.state_dict().items()} for net in (model.slave.vit, peer))
    assert ours == theirs
    assert model.slave.vit.blocks[0].attn.num_heads == peer.blocks[0].attn.num_heads
    assert not any(parameter.requires_grad for parameter in model.slave.parameters())


@pytest.mark.parametrize(
    ("name", "patch"),
    [
        ("test_vit.r160_in1k", 16),  # standardised in its own way
        ("vit_small_patch14_reg4_dinov2.lvd142m", 14),  # registers
        ("vit_small_patch16_dinov3.lvd1689m", 16),  # rotary positions
        ("vit_small_patch8_224.dino", 8),
        ("deit_tiny_distilled_patch16_224.fb_in1k", 16),
    ],
)
def test_a_named_slave_gives_timms_own_tokens(folder, name, patch):
    peer = wake(timm.create_model(name, dynamic_img_size=True)).eval()
    save_file(peer.state_dict(), folder / f"{name}.safetensors")
    model = msnet.create_model("msnet-small", 2, slave=name, slave_only=True)
    unit = torch.rand(1, 3, 32, 48)
    own = Normalize(peer.pretrained_cfg["mean"], peer.pretrained_cfg["std"])(unit)
    own = F.interpolate(own, (2 * patch, 3 * patch), mode="bilinear")
    depth = len(peer.blocks)
    layers = [depth * 3 // 4 - 1, depth - 1]
    expected = torch.cat(peer.forward_intermediates(own, layers, norm=True, intermediates_only=True), 1)
    use_cpu_kernels(model)
    (tokens,) = model.look(Normalize(model.mean, model.std)(unit))
    torch.testing.assert_close(tokens, expected, atol=1e-3, rtol=1e-3)
    model.requires_grad_()(unit).sum().backward()  # no layer is kept that is not used
    assert [key for key, p in model.named_parameters() if p.grad is None] == []


@pytest.mark.parametrize("name", ["resnet18", "swin_tiny_patch4_window7_224", "vit_smal", "hf-hub:a/b"])
def test_what_cannot_be_a_slave_is_refused_by_name(folder, name):
    with pytest.raises(SettingsError, match=name):
        msnet.create_model("msnet-small", 2, slave=name)
