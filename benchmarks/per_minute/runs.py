"""One timed run: train, write the test masks, score them with `msnet score`, and keep the record."""

import json
import multiprocessing
import platform
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import torch

import msnet
from benchmarks.per_minute.peer_training import train_peer
from benchmarks.per_minute.peers import PEERS
from msnet import hardware
from msnet.data import DataOptions, open_dataset
from msnet.evaluation import evaluate_samples
from msnet.files import write_text
from msnet.inference.files import plan_jobs, predict_files

UNENLARGED = "unenlarged"


class Run(NamedTuple):
    data: str
    model: str  # one of ours, or a key of PEERS
    seconds: float
    seed: int = 0
    learning_rate: float | None = None  # a peer's rate on trial, which is scored on validation images
    variant: str | None = None  # UNENLARGED, for a peer

    @property
    def name(self) -> str:
        return "_".join(
            f"{part:g}" if isinstance(part, float) else str(part) for part in self if part is not None
        )


def record_of(run: Run, data: Path, out: Path) -> dict[str, Any]:
    """The run's record. Unless it is kept in `out`, the run is made now, in a process of its own."""
    path = out / "records" / f"{run.name}.json"
    if not path.exists():
        print(f"\n{run.name}", file=sys.stderr)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            record = pool.submit(_measure, run, data, out / "runs" / run.name).result()
        path.parent.mkdir(exist_ok=True)
        write_text(path, json.dumps(run._asdict() | record, indent=1))
    return json.loads(path.read_bytes())


def _measure(run: Run, data: Path, folder: Path) -> dict[str, Any]:
    shutil.rmtree(folder, ignore_errors=True)  # an interrupted run has had its time spoilt, and starts again
    if run.model in PEERS:
        import segmentation_models_pytorch  # noqa: F401 (importing is outside everyone's budget)
    train, began = msnet.train, time.monotonic()
    if run.model in PEERS:
        changes = {"learning_rate": run.learning_rate} if run.learning_rate else {}
        enlarge = run.variant != UNENLARGED
        segmenter, splits, steps = train_peer(
            run.model, data, run.seconds, run.seed, enlarge=enlarge, **changes
        )
    else:
        segmenter = train(
            data, folder / "run", model=run.model, time=run.seconds, seed=run.seed, device="cpu"
        )
        steps = segmenter.config.settings["steps_taken"]
    record = {"steps": steps, "seconds_taken": round(time.monotonic() - began, 1), "machine": machine()}
    record["size"] = segmenter.config.preprocessing.size
    if run.learning_rate:
        return record | {"miou": float(evaluate_samples(segmenter, splits.val).scores.miou)}

    masks = folder / "masks"
    images = [sample.image for sample in open_dataset(data, DataOptions()).split("test")]
    predict_files(segmenter, plan_jobs(images, masks), masks)
    command = [sys.executable, "-m", "msnet", "score", masks, data, "--split", "test", "--json"]
    scores = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
    return record | {"miou": scores["miou"]}


def machine() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    precision = str(hardware.choose_precision(torch.device("cpu"))).removeprefix("torch.")
    return f"{named[1] if named else platform.processor()}, {torch.get_num_threads()} thread(s), {precision}"
