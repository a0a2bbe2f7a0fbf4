"""Speed and mIoU of each way to run a trained model, and the time that `predict` spends outside the model.

    python benchmarks/inference_speed.py RUN DATA [--split test] [--timed 24]

Every path is timed from a decoded image to its labels, one image at a time, in turns, so that a machine whose
speed drifts treats them alike. The run must fit its images, not tile them.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch

import msnet
from msnet import metrics, store
from msnet.data import DataOptions, Sample, read_labels, read_pixels
from msnet.evaluation import select_samples
from msnet.export import export_onnx
from msnet.export.check import open_file
from msnet.inference import Pipeline, Segmenter
from msnet.inference.files import plan_jobs, predict_files

PLAIN, DEFAULT, ONNX = "PyTorch, plain eager fp32", "`predict`, default", "ONNX fp32"
Label = Callable[[np.ndarray], np.ndarray]


def onnx_path(run: Path, file: Path, data: Path, *, int8: bool) -> Label:
    if not file.exists():
        export_onnx(run, file, int8=int8, data=data)
    predictor = open_file(file)
    return lambda image: predictor.predict(image).labels


def outside_share(segmenter: Segmenter, images: Sequence[Path], out: Path) -> float:
    """The share of a folder's time, from listing to the last mask, that is not the model's."""
    started = time.perf_counter()
    outcome = predict_files(segmenter, plan_jobs(images, out), out)
    return 1 - outcome.model_seconds / (time.perf_counter() - started)


def median_seconds(paths: dict[str, Label], samples: Sequence[Sample]) -> dict[str, float]:
    seconds = {name: [] for name in paths}
    for start in range(0, len(samples), 6):
        images = [read_pixels(sample).pixels for sample in samples[start : start + 6]]
        for name, label in paths.items():
            label(images[0])  # back into the processor's caches
            for image in images:
                started = time.perf_counter()
                label(image)
                seconds[name].append(time.perf_counter() - started)
    return {name: statistics.median(each) for name, each in seconds.items()}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("run", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split")
    parser.add_argument("--timed", type=int, default=24, help="images to time each path on")
    parser.add_argument("--every", type=int, default=1, help="score every Nth image of the split")
    parser.add_argument(
        "--files", type=Path, help="a folder that keeps fp32.onnx and int8.onnx for next time"
    )
    given = parser.parse_args()
    model, config = store.load_model(given.run)
    if config.preprocessing.scaling != "fit":
        parser.error("plain PyTorch has no tiling to compare with: give a run that fits its images")
    samples = select_samples(given.run, given.data, DataOptions(), given.split).samples[:: given.every]
    plain, values = Pipeline(model, config), np.array(config.classes.values)
    segmenter = msnet.load(given.run, device="cpu")
    fp32 = msnet.load(given.run, device="cpu", precision="fp32")

    with tempfile.TemporaryDirectory() as scratch, torch.no_grad():
        files = given.files or Path(scratch)
        paths: dict[str, Label] = {
            PLAIN: lambda image: values[plain(torch.from_numpy(image)[None])[0].argmax(dim=0).numpy()],
            "`predict --precision fp32`": lambda image: fp32.predict(image).labels,
            DEFAULT: lambda image: segmenter.predict(image).labels,
            ONNX: onnx_path(given.run, files / "fp32.onnx", given.data, int8=False),
            "ONNX int8": onnx_path(given.run, files / "int8.onnx", given.data, int8=True),
        }
        seconds = median_seconds(paths, samples[: given.timed])
        outside = outside_share(segmenter, [sample.image for sample in samples], Path(scratch) / "masks")

        matrices, same = dict.fromkeys(paths, 0), dict.fromkeys(paths, 0)
        order, pixels = np.argsort(values), 0
        for sample in samples:
            image, truth = read_pixels(sample).pixels, read_labels(sample, config.classes)
            results = {name: label(image) for name, label in paths.items()}
            pixels += truth.size
            for name, labels in results.items():
                rows = order[np.searchsorted(values, labels, sorter=order)]
                matrices[name] += metrics.confusion_matrix(truth, rows, len(values))
                same[name] += np.count_nonzero(labels == results[ONNX])

    print(f"{len(samples)} images, {torch.get_num_threads()} threads, default precision {segmenter.dtype}.\n")
    print("| Path | ms per image | Speed-up | mIoU | Labels equal to ONNX fp32 |\n|---|--:|--:|--:|--:|")
    for name in paths:
        speed = f"{1000 * seconds[name]:.0f} | {seconds[PLAIN] / seconds[name]:.2f}"
        miou = metrics.Scores(matrices[name]).miou
        print(f"| {name} | {speed} | {100 * miou:.2f} | {same[name] / pixels:.3%} |")
    print(f"\n`predict` on these files spends {outside:.1%} of its time outside the model.")


if __name__ == "__main__":
    main()
