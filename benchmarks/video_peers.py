"""What `video.py` times MSNet against. A turn is a function that gives seconds per frame."""

import functools
import importlib.util
import os
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
import onnxruntime
import torch
from numpy.typing import NDArray

from benchmarks.per_minute.peers import build_peer
from msnet import hardware
from msnet.export.check import open_file
from msnet.export.graph import quietly, write_graph
from msnet.export.int8 import SCHEMES, apply_scheme
from msnet.inference import Segmenter
from msnet.inference.backends.openvino import converting, library, running
from msnet.inference.predictor import Predictor
from msnet.store import RunConfig

YOLO = "YOLO26n-sem's net alone, in onnxruntime"

Frames = list[NDArray[np.uint8]]
Turns = dict[str, Callable[[], float]]

_RELEASE = """
import sys, time, numpy, msnet
segmenter, frames = msnet.load(sys.argv[1], device="cpu"), numpy.load(sys.argv[2])
for _ in sys.stdin:
    segmenter.predict(frames[0])
    started = time.perf_counter()
    for frame in frames:
        segmenter.predict(frame).labels
    print((time.perf_counter() - started) / len(frames), flush=True)
"""


def time_stills(predictor: Predictor, frames: Frames) -> float:
    return _seconds_each(lambda frame: predictor.predict(frame).labels, frames)


class Release:
    """Another checkout's `predict`, in a process that waits between its turns."""

    def __init__(self, checkout: Path, run: Path, frames: Frames, scratch: Path) -> None:
        np.save(scratch / "frames.npy", frames)
        self._process: Any = subprocess.Popen(
            [sys.executable, "-c", _RELEASE, run, scratch / "frames.npy"],
            env=os.environ | {"PYTHONPATH": str(checkout / "src")},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        self()

    def __call__(self) -> float:
        print(file=self._process.stdin, flush=True)
        return float(self._process.stdout.readline())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._process.communicate()


def smp_turns(like: RunConfig, frames: Frames, scratch: Path) -> Turns:
    """DeepLabV3+ on a ResNet-18, the fastest of the smp models in docs/accuracy.md, on each of our paths."""
    if not importlib.util.find_spec("segmentation_models_pytorch"):
        return {}
    model = build_peer("deeplab", len(like.classes)).eval()
    config = RunConfig(model.spec, like.classes, like.preprocessing)
    paths: dict[str, Predictor] = {"PyTorch": Segmenter(model, config, device="cpu")}
    write_graph(model, config, scratch / "fp32.onnx")
    with quietly():
        apply_scheme(SCHEMES[0], scratch / "fp32.onnx", scratch / "int8.onnx", [frames[0][None]])
    paths["onnxruntime, int8"] = open_file(scratch / "int8.onnx")
    if library.is_installed():
        precision = "bf16" if hardware.choose_precision(torch.device("cpu")) == torch.bfloat16 else "f32"
        graphs = running.Graphs(scratch, model.multiple, precision, torch.get_num_threads())
        converting.convert(model, graphs, scratch)
        backend = running.OpenVinoBackend(graphs, config.preprocessing)
        paths["OpenVINO"] = Predictor(backend, config.classes, config.preprocessing)
    turns: Turns = {}
    for path, predictor in paths.items():
        turns[f"smp DeepLabV3+ in {path}"] = functools.partial(time_stills, predictor, frames)
    return turns


def yolo_turns(frames: Frames, scratch: Path) -> Turns:
    """Untrained, in float32, from a ready input of 480x384 to logits at an eighth of that."""
    if not importlib.util.find_spec("ultralytics"):
        return {}
    # Offline, it makes no look-up and sends no analytics. Its settings file goes to the scratch folder.
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    os.environ.update(YOLO_CONFIG_DIR=str(scratch))
    threads, opencv_threads = torch.get_num_threads(), cv2.getNumThreads()
    from ultralytics.nn.tasks import SemanticSegmentationModel

    cv2.setNumThreads(opencv_threads)  # which the import has switched off
    net = SemanticSegmentationModel("yolo26n-sem.yaml", nc=11, verbose=False).eval().fuse(verbose=False)
    image = torch.rand(1, 3, 384, 480)
    with quietly():
        torch.onnx.export(net, (image,), scratch / "yolo.onnx", input_names=["image"], verbose=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(scratch / "yolo.onnx", options)
    feeds = [{"image": image.numpy()}] * 5 * len(frames)
    return {YOLO: functools.partial(_seconds_each, functools.partial(session.run, None), feeds)}


def _seconds_each(call: Callable[[Any], Any], inputs: list[Any]) -> float:
    call(inputs[0])
    started = time.perf_counter()
    for each in inputs:
        call(each)
    seconds = time.perf_counter() - started
    time.sleep(0.2)  # idle threads spin for a while, which the next turn would pay for
    return seconds / len(inputs)
