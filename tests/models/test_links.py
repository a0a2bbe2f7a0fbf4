"""Equation 5 against a literal loop, with blocks counted from 1 as in the paper."""

import pytest
import torch
from torch import nn
from torch.nn import functional as F

from msnet.models.links import Block, LinkedNet, Shape
from tests.toys import wake

CHANNELS = [3, 4, 5, 6, 7, 8]
STRIDES = [1, 2, 4, 8, 8]  # three poolings, then blocks that keep their size, as fc6 and fc7 do


def blocks():
    return [
        Block(
            nn.Sequential(nn.Conv2d(CHANNELS[n], CHANNELS[n + 1], 3, padding=1), nn.ReLU()),
            Shape(CHANNELS[n], stride),
            Shape(CHANNELS[n + 1], stride),
            nn.MaxPool2d(2) if n < 3 else None,
        )
        for n, stride in enumerate(STRIDES)
    ]


@pytest.mark.parametrize("N", [0, 1, 3, 9])
@pytest.mark.parametrize("P", [0, 1, 3, 9])
def test_matches_the_equation(N, P):
    torch.manual_seed(N + 10 * P)
    net = wake(LinkedNet(blocks(), N, P, dict(enumerate(CHANNELS[1:])))).double()
    image = torch.randn(2, 3, 16, 24).double()
    slave_y = {n: torch.randn(2, CHANNELS[n], 16 // s, 24 // s).double() for n, s in enumerate(STRIDES, 1)}

    x, y = {1: image}, {}
    for L in range(1, 6):
        inside = x[L].clone()
        for n in range(L, L + P):
            if n <= 5:
                # Upsampled first, unlike the product: for a 1x1 convolution the order cannot matter.
                large = F.interpolate(slave_y[n], x[L].shape[2:], mode="bilinear")
                inside += torch.einsum("oi,bihw->bohw", net.U[L - 1][str(n - 1)].weight[:, :, 0, 0], large)
        y[L] = net.blocks[L - 1].body(inside)
        for n in range(L - (N - 1), L + 1):
            if n >= 1:
                small = F.adaptive_max_pool2d(x[n], y[L].shape[2:])
                y[L] = y[L] + torch.einsum(
                    "oi,bihw->bohw", net.W[L - 1][str(n - 1)].weight[:, :, 0, 0], small
                )
        x[L + 1] = F.max_pool2d(y[L], 2) if L <= 3 else y[L]

    outputs = net(image, {n - 1: value for n, value in slave_y.items()})
    torch.testing.assert_close(outputs, list(y.values()))
    assert all(link.weight.any() for links in (*net.U, *net.W) for link in links.values())
