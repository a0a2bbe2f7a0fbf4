"""Run by torchrun in test_distributed: several trainings in one launch, as starting is slow."""

import json
import os
import signal
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file

from msnet import distributed
from msnet.training.learner import Learner
from tests.training.helpers import PAPER, PRACTICAL, train

CASES = {"practical": (PRACTICAL, 4), "uneven": (PAPER, 5), "idle process": (PRACTICAL, 1)}


def record_gradients(data, out):
    """Save the gradients of each case's third step, when links and scorers are no longer zero."""
    real = Learner.step

    def step(self, batch, step, rate):
        losses = real(self, batch, step, rate)
        if step == 2 and distributed.is_main():
            gradients = {n: p.grad.contiguous() for n, p in self.model.named_parameters() if p.requires_grad}
            save_file(gradients, out / f"{name}.safetensors")
        return losses

    Learner.step = step
    try:
        for name, (base, batch) in CASES.items():
            train(data, out / name, base, batch_size=batch, freeze_norm=True, clip=0, micro_batch=2)
    finally:
        Learner.step = real


def main(data, out):
    real, steps = Learner.step, []
    first_launch = os.environ["TORCHELASTIC_RESTART_COUNT"] == "0"

    def step(self, batch, step, rate):
        steps.append(step)
        if first_launch and step == 12 and distributed.rank() == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return real(self, batch, step, rate)

    with distributed.joined(torch.device("cpu")):
        Learner.step = step
        train(data, out / "killed", steps=24, resume=True, checkpoint_every=0.001)
        resumed, steps = steps, []
        timed = train(data, out / "timed", time="3s")
        Learner.step = real
        train(data, out / "unbroken", steps=24)
        record_gradients(data, out)
        seen = {"resumed": resumed, "timed": steps, "scores": timed.config.scores}
        (out / f"rank{distributed.rank()}.json").write_text(json.dumps(seen))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
