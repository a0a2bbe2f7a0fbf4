import pytest
import timm
import torch
from torch.nn import functional as F

import msnet
from msnet.models import MODELS, build_model
from msnet.models.kernels import convolve_by_product
from tests.toys import TOY_BACKBONE, wake

VGG_CHANNELS = [3, 64, 128, 256, 512, 512, 4096, 4096]
VGG_PARAMETERS = 138_357_544 - 4097 * 1000  # VGG-16 as published, less its ImageNet scorer


@pytest.mark.parametrize(
    ("name", "N", "P", "millions"),
    [
        ("fcn8s", 0, 0, 135.0),
        ("fcn8s-f1", 1, 0, 154.3),
        ("fcn8s-f2", 3, 0, 162.0),
        ("msnet-b1", 0, 1, 289.3),
        ("msnet-b2", 0, 3, 296.9),
        ("msnet-fb1", 1, 1, 308.6),
        ("msnet-fb2", 3, 3, 323.9),
    ],
)
def test_parameter_counts(name, N, P, millions):
    with torch.device("meta"):
        model = build_model(MODELS[name], 150)
        assert model(torch.empty(1, 3, 375, 500)).shape == (1, 150, 375, 500)
    c = VGG_CHANNELS
    single = VGG_PARAMETERS + 150 * (4097 + 513 + 257)
    forward = sum(c[n - 1] * c[L] for L in range(1, 8) for n in range(1, 8) if L - N < n <= L)
    backward = sum(c[n] * c[L - 1] for L in range(1, 8) for n in range(1, 8) if L <= n < L + P)
    count = sum(parameter.numel() for parameter in model.parameters())
    assert count == single * (2 if P else 1) + forward + backward
    assert count / 1e6 == pytest.approx(millions, rel=0.01)


def test_twins_share_no_weight():
    model = msnet.create_model("msnet-fb2", 3, pretrained=False, backbone=TOY_BACKBONE)
    master, slave = ({t.data_ptr() for t in net.state_dict().values()} for net in (model.master, model.slave))
    assert master and slave and not master & slave


def plain_fcn(scorers, maps, size):
    """FCN-8s from maps at strides 8, 16 and 32."""
    up = lambda t, factor: F.interpolate(t, scale_factor=factor, mode="bilinear")  # noqa: E731
    fine, middle, coarse = (
        scorers[str(stride)](each) for stride, each in zip((8, 16, 32), maps, strict=True)
    )
    return up(up(up(coarse, 2) + middle, 2) + fine, 8)[..., : size[0], : size[1]]


@pytest.mark.parametrize("backbone", ["resnet18", "convnext_atto", "mobilenetv3_small_050"])
def test_zero_links_give_timms_own_net(backbone):
    torch.manual_seed(0)
    reference = timm.create_model(backbone).eval()
    torch.manual_seed(0)
    model = msnet.create_model("msnet-fb2", 5, pretrained=False, backbone=backbone)
    wake(model.master.scorers)
    image = torch.randn(1, 3, 64, 96)
    maps = reference.forward_intermediates(image, indices=None, intermediates_only=True)
    maps = [[m for m in maps if m.shape[-1] == 96 // stride][-1] for stride in (8, 16, 32)]
    torch.testing.assert_close(model(image), plain_fcn(model.master.scorers, maps, (64, 96)))


def test_vgg_is_scored_at_pool3_pool4_and_fc7():
    model = msnet.create_model("fcn8s-f2", 5, pretrained=False)
    wake(model.master.scorers)
    layers = [m for m in model.master.net.blocks.modules() if isinstance(m, torch.nn.Conv2d)]
    x, pools = torch.randn(1, 3, 32, 64), []
    image = x
    for number, conv in enumerate(layers, start=1):
        x = F.conv2d(x, conv.weight, conv.bias, padding=conv.kernel_size[0] // 2).relu()
        if number in (2, 4, 7, 10, 13):
            pools.append(x := F.max_pool2d(x, 2))
    assert len(layers) == 15
    torch.testing.assert_close(model(image), plain_fcn(model.master.scorers, [*pools[2:4], x], (32, 64)))


@pytest.mark.parametrize("backbone", ["test_vit", "swin_tiny_patch4_window7_224", "resnet19", "hf-hub:a/b"])
def test_other_backbones_are_refused_by_name(backbone):
    with pytest.raises(msnet.MSNetError, match=backbone):
        msnet.create_model("msnet-b1", 3, backbone=backbone)


def test_fc6_as_a_product_equals_the_convolution():
    conv = torch.nn.Conv2d(5, 4, 7, padding=3)
    x = torch.randn(2, 5, 3, 9, requires_grad=True)
    ours, theirs = convolve_by_product(conv, x), conv(x)
    torch.testing.assert_close(ours, theirs)
    gradients = [torch.autograd.grad(y.square().sum(), [x, conv.weight]) for y in (ours, theirs)]
    torch.testing.assert_close(*gradients)
