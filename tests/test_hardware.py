import pytest
import torch

from msnet import hardware
from msnet.errors import SettingsError


def pretend(monkeypatch, builds, *gpus):
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(gpus))
    monkeypatch.setattr(torch.cuda, "get_arch_list", builds.split)
    monkeypatch.setattr(torch.cuda, "get_device_capability", gpus.__getitem__)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Card")


@pytest.mark.parametrize(
    ("builds", "gpus", "chosen"),
    [
        ("sm_75 sm_80 sm_120 compute_120", [(6, 1)], "cpu"),
        ("sm_75 sm_80", [(7, 0), (8, 9)], "cuda:1"),
        ("sm_80 sm_90a", [(12, 0)], "cpu"),
        ("sm_80 compute_90", [(12, 0)], "cuda:0"),
        ("gfx90a gfx1100", [(11, 0)], "cuda:0"),
    ],
)
def test_a_gpu_that_torch_has_no_code_for_is_passed_over(monkeypatch, builds, gpus, chosen):
    pretend(monkeypatch, builds, *gpus)
    assert str(hardware.choose_device()) == chosen


def test_asking_for_it_is_an_error(monkeypatch):
    pretend(monkeypatch, "sm_75", (6, 1))
    with pytest.raises(SettingsError, match=r"compute capability 6\.1.*--device cpu"):
        hardware.choose_device("cuda")


def test_mps_is_not_channels_last():
    assert hardware.memory_format(torch.device("mps")) == torch.contiguous_format
