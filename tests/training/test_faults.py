"""Kills, signals, full disks, bad numbers and too little memory."""

import errno
import os
import random
import signal
import subprocess
import sys
import threading
import time

import pytest
import torch
from filelock import FileLock
from PIL import Image

import msnet
from msnet import store
from msnet.errors import RunError
from msnet.training.learner import Learner
from msnet.training.objective import Objective
from msnet.training.run import checkpoints
from msnet.training.run import run_folder as folder
from tests.toys import write_scenes
from tests.training.helpers import PAPER, PRACTICAL, assert_same_weights, train, weights, write_toml

posix = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


def interrupt_at(monkeypatch, at, number=signal.SIGINT):
    real = Learner.step

    def step(self, batch, step, rate):
        if step == at:
            signal.raise_signal(number)
        return real(self, batch, step, rate)

    monkeypatch.setattr(Learner, "step", step)


def losses(run):
    return [{key: row[key] for key in row if key != "seconds"} for row in store.read_log(run)]


@posix
def test_real_kills_end_with_the_weights_of_an_unbroken_run(scenes, tmp_path):
    config = write_toml(tmp_path / "toy.toml", steps=90, checkpoint_every=0.01)
    command = [sys.executable, "-m", "msnet", "train", scenes, "--config", config, "--resume", "--out"]
    run, rng = tmp_path / "run", random.Random(0)
    early, late = rng.randrange(10, 30), rng.randrange(40, 60)
    moments = [
        lambda: (run / store.SOURCE).exists(),  # before any checkpoint
        lambda: len(store.read_log(run)) > early,
        lambda: len(store.read_log(run)) > late and any(run.glob(".checkpoint.*.partial.safetensors")),
    ]
    for reached in moments:
        with subprocess.Popen([*command, run]) as process:
            while not reached():
                assert process.poll() is None
                time.sleep(0.0005)
            process.kill()
    last = subprocess.run([*command, run], check=True, capture_output=True, text=True)
    assert "Resuming at step" in last.stderr
    subprocess.run([*command, tmp_path / "unbroken"], check=True)
    assert_same_weights(run, tmp_path / "unbroken")
    assert losses(run) == losses(tmp_path / "unbroken")
    assert not list(run.glob("*checkpoint*")) and not (run / folder.SCRATCH).exists()


@pytest.mark.parametrize(
    ("base", "number", "ending"),
    [
        (PRACTICAL | {"precision": "bf16"}, signal.SIGINT, KeyboardInterrupt),
        (PAPER, signal.SIGTERM, SystemExit),
    ],
)
def test_a_signal_leaves_a_usable_model_and_resumes_exactly(
    scenes, tmp_path, monkeypatch, base, number, ending
):
    train(scenes, tmp_path / "unbroken", base, steps=20)
    with monkeypatch.context() as patch, pytest.raises(ending):
        interrupt_at(patch, 9, number)
        train(scenes, tmp_path / "run", base, steps=20)
    assert msnet.load(tmp_path / "run").predict(scenes / "images/val/val000.png").labels.shape == (48, 64)

    steps, real = [], Learner.step
    monkeypatch.setattr(Learner, "step", lambda self, *args: steps.append(args[1]) or real(self, *args))
    for _ in range(2):  # the second finds it finished; settings that are left out come from the run
        msnet.train(scenes, tmp_path / "run", resume=True, precision=base["precision"], device="cpu")
    assert steps == list(range(10, 20))
    assert_same_weights(tmp_path / "run", tmp_path / "unbroken")


def test_a_time_budget_resumes_with_what_it_had_left(scenes, tmp_path, monkeypatch):
    now, real = [0.0], Learner.step

    def step(self, *args):
        now[0] += 1
        return real(self, *args)

    monkeypatch.setattr("time.monotonic", lambda: now.__setitem__(0, now[0] + 1e-5) or now[0])
    monkeypatch.setattr(Learner, "step", step)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, 11)
        train(scenes, tmp_path, time="30s")
    now[0] += 1000
    assert train(scenes, tmp_path, time="30s", resume=True).config.settings["steps_taken"] in (29, 30)


def test_resuming_with_other_data_or_settings_is_refused(tmp_path, monkeypatch):
    data, run = write_scenes(tmp_path / "data"), tmp_path / "run"
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, 1)
        train(data, run)
    with pytest.raises(RunError, match="Add --resume"):
        train(data, run)
    with pytest.raises(RunError, match="--steps is 4, and was 3"):
        train(data, run, resume=True, steps=4)
    with pytest.raises(RunError, match="class table differs"):
        train(data, run, resume=True, ignore=2)
    path = data / "masks/train/train001.png"
    Image.open(path).transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(path)
    with pytest.raises(RunError, match=r"train001.png or its labels changed"):
        train(data, run, resume=True)
    (run / checkpoints.CHECKPOINT).write_bytes((run / checkpoints.CHECKPOINT).read_bytes()[:5000])
    with pytest.raises(RunError, match="cut short"):
        train(data, run, resume=True)


def test_a_full_disk_leaves_the_last_good_checkpoint(scenes, tmp_path, monkeypatch):
    saves, real = [], store.weights_file.save_file

    def save(tensors, path, metadata):
        saves.append(path)
        if len(saves) > 3:
            path.write_bytes(b"half")
            raise OSError(errno.ENOSPC, "No space left on device")
        real(tensors, path, metadata)

    with monkeypatch.context() as patch, pytest.raises(RunError, match="Free some space"):
        patch.setattr(store.weights_file, "save_file", save)
        train(scenes, tmp_path / "run", steps=8, checkpoint_every=0.0001)
    assert checkpoints.read_checkpoint(tmp_path / "run").state.step == 3
    train(scenes, tmp_path / "run", steps=8, resume=True)
    train(scenes, tmp_path / "unbroken", steps=8)
    assert_same_weights(tmp_path / "run", tmp_path / "unbroken")


def test_two_runs_cannot_write_one_folder(scenes, tmp_path, monkeypatch):
    monkeypatch.setattr(folder, "_LOCK_WAIT", 0.05)
    with FileLock(tmp_path / ".lock"), pytest.raises(RunError, match="Another run"):
        train(scenes, tmp_path, resume=True)


@pytest.mark.parametrize("bad_steps", [{2, 3}, range(2, 99)])
def test_a_loss_that_is_not_finite_never_reaches_the_weights(scenes, tmp_path, monkeypatch, bad_steps):
    real = Objective.forward

    def forward(self, batch, step):
        return real(
            self, batch._replace(pixels=batch.pixels * torch.nan) if int(step) in bad_steps else batch, step
        )

    monkeypatch.setattr(Objective, "forward", forward)
    if len(bad_steps) == 2:
        train(scenes, tmp_path, steps=15)
        tensors = weights(tmp_path)
    else:
        with pytest.raises(RunError, match=r"not finite.*--learning-rate"):
            train(scenes, tmp_path, steps=15, checkpoint_every=0.0001)
        tensors = checkpoints.read_checkpoint(tmp_path).tensors
    assert all(tensor.isfinite().all() for tensor in tensors.values())


def test_out_of_memory_falls_back_to_accumulation(scenes, tmp_path, monkeypatch):
    options = {"batch_size": 5, "freeze_norm": True, "learning_rate": 0.1}
    train(scenes, tmp_path / "whole", PAPER, **options)
    real, sizes = Objective.forward, []

    def forward(self, batch, step):
        sizes.append(len(batch.labels))
        if sizes[-1] > 2:
            raise torch.OutOfMemoryError
        return real(self, batch, step)

    monkeypatch.setattr(Objective, "forward", forward)
    train(scenes, tmp_path / "parts", PAPER, micro_batch=5, **options)
    assert sizes == [5] + [2, 2, 1] * 3
    assert_same_weights(tmp_path / "whole", tmp_path / "parts", 1e-5)


@pytest.mark.parametrize("base", [PRACTICAL, PAPER])
def test_loader_threads_change_nothing(scenes, tmp_path, base):
    train(scenes, tmp_path / "alone", base, steps=6, workers=0)
    train(scenes, tmp_path / "helped", base, steps=6, workers=3)
    assert_same_weights(tmp_path / "alone", tmp_path / "helped")


def test_a_resumed_run_keeps_its_split_and_refuses_new_images(tmp_path, monkeypatch):
    data, run = write_scenes(tmp_path / "data", {"": 10}), tmp_path / "run"
    train(data, tmp_path / "unbroken")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, 1)
        train(data, run)
    monkeypatch.setattr("msnet.training.plan.splits.hold_out", lambda samples, *_: (samples[1:], samples[:1]))
    train(data, run, resume=True)
    assert_same_weights(run, tmp_path / "unbroken")
    with pytest.raises(RunError, match=r"010.png is new"):
        train(write_scenes(data, {"": 11}), run, resume=True)


def test_a_failure_ends_the_loader_threads(scenes, tmp_path, monkeypatch):
    before = threading.active_count()
    interrupt_at(monkeypatch, 1)
    with pytest.raises(KeyboardInterrupt) as caught:
        train(scenes, tmp_path, workers=4)
    assert caught.tb and threading.active_count() <= before


def test_a_log_that_cannot_be_written_costs_no_training(scenes, tmp_path, monkeypatch, capsys):
    real = Learner.step

    def step(self, *args):
        (tmp_path / store.LOG).unlink(missing_ok=True)
        return real(self, *args)

    monkeypatch.setattr(Learner, "step", step)
    assert train(scenes, tmp_path).config.settings["steps_taken"] == 3
    assert capsys.readouterr().err.count("Could not write the log") == 1


def test_a_failed_report_costs_no_model_and_is_written_on_resume(scenes, tmp_path, monkeypatch):
    def fail(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr("msnet.training.run.loop.write_report", fail)
        train(scenes, tmp_path)
    before = {name: tensor.clone() for name, tensor in weights(tmp_path).items()}
    train(scenes, tmp_path, resume=True)
    assert (tmp_path / folder.REPORT).is_file()
    torch.testing.assert_close(weights(tmp_path), before, atol=0, rtol=0)


@pytest.mark.parametrize("checkpoint", [True, False])
def test_resume_alone_remembers_every_option(scenes, tmp_path, monkeypatch, checkpoint):
    (tmp_path / "names.txt").write_text("ground\nbox\ncrate\n")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        interrupt_at(patch, 1)
        train(scenes, tmp_path / "run", steps=7, ignore=2, classes=tmp_path / "names.txt")
    for name in () if checkpoint else (checkpoints.CHECKPOINT, store.CONFIG, store.WEIGHTS):
        (tmp_path / "run" / name).unlink()
    config = msnet.train(scenes, tmp_path / "run", resume=True, device="cpu").config
    assert (config.settings["steps_taken"], config.classes.names) == (7, ["ground", "box"])
