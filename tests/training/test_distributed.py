"""Two gloo processes on loopback."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from msnet import store
from tests.training.helpers import assert_same_weights
from tests.training.worker import CASES, record_gradients

pytestmark = pytest.mark.skipif(os.name != "posix", reason="kills a worker with SIGKILL")


@pytest.fixture(scope="module")
def launched(scenes, tmp_path_factory):
    out = tmp_path_factory.mktemp("two")
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--max-restarts=1"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    subprocess.run(
        [*torchrun, *loopback, "-m", "tests.training.worker", scenes, out],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"},
        check=True,
        timeout=400,
    )
    return out


def ranks(out):
    return [json.loads((out / f"rank{rank}.json").read_text()) for rank in range(2)]


def test_gradients_equal_one_process(scenes, launched, tmp_path):
    record_gradients(scenes, tmp_path)
    for name in CASES:
        one, two = (load_file(folder / f"{name}.safetensors") for folder in (tmp_path, launched))
        largest = max(gradient.abs().max().item() for gradient in one.values())
        assert largest > 1e-3
        torch.testing.assert_close(two, one, atol=1e-3 * largest, rtol=0)


def test_every_rank_stops_at_the_same_step(launched):
    first, second = ranks(launched)
    assert first["timed"] == second["timed"] != []
    assert first["scores"] == second["scores"]


def test_each_validation_image_counts_once(launched):
    assert store.read_config(launched / "unbroken").scores["images"] == 3


def test_a_killed_worker_is_survived(launched):
    assert ranks(launched)[0]["resumed"] == list(range(12, 24))
    assert_same_weights(launched / "killed", launched / "unbroken")
