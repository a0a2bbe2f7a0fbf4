"""Preparing a PyTorch model for inference."""

import copy
import itertools

import torch
from timm.models.resnet import BasicBlock, Bottleneck
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from msnet import hardware
from msnet.inference.backends.packing import pack_convolutions
from msnet.models import SegmentationModel, use_cpu_kernels, use_cuda_kernels


def fold_batchnorm(model: SegmentationModel, *, in_place: bool = False) -> SegmentationModel:
    """A frozen copy in eval mode, with each BatchNorm merged into the convolution that feeds it."""
    if not in_place:
        model = copy.deepcopy(model)
    model.eval().requires_grad_(False)
    for module in list(model.modules()):
        if isinstance(module, BasicBlock | Bottleneck):
            pairs = [(f"conv{number}", f"bn{number}") for number in (1, 2, 3)]
        elif isinstance(module, nn.Sequential):
            pairs = list(itertools.pairwise(name for name, _ in module.named_children()))
        else:
            continue
        for first, second in pairs:
            conv, norm = getattr(module, first, None), getattr(module, second, None)
            # Exact types: timm's subclasses of BatchNorm hold an activation too.
            if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                setattr(module, first, fuse_conv_bn_eval(conv, norm))
                setattr(module, second, nn.Identity())
    return model


def tuned(
    model: SegmentationModel, device: torch.device, dtype: torch.dtype, *, in_place: bool = False
) -> SegmentationModel:
    """A copy to run under autocast: folded, channels-last, and its heavy layers' weights cast once.

    Norms and the transformer's residual stream stay in float32, where rounding would add up.
    """
    model = fold_batchnorm(model, in_place=in_place).to(device, memory_format=hardware.memory_format(device))  # type: ignore[call-overload]
    for module in model.modules():
        if isinstance(module, nn.Conv2d | nn.Linear):
            module.to(dtype)
    if device.type == "cuda":
        use_cuda_kernels(model)
    if device.type == "cpu":
        use_cpu_kernels(model)
        pack_convolutions(model, dtype)
    return model
