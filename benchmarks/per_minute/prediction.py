"""Time to label an image with our two smaller models and with the peers, each on the same paths.

    python -m benchmarks.per_minute.prediction DATA

The models are untrained but for their backbones, and take turns, so that a machine whose speed drifts treats
them alike. DATA is a labelled folder of colour images, which are fitted to a long side of 480 pixels.
"""

import argparse
import tempfile
from pathlib import Path

from benchmarks.inference_speed import median_seconds
from benchmarks.per_minute.peers import PEERS, build_peer
from benchmarks.per_minute.publish import title
from msnet.data import DataOptions, open_dataset, read_pixels
from msnet.export.check import open_file
from msnet.export.graph import quietly, write_graph
from msnet.export.int8 import SCHEMES, apply_scheme
from msnet.inference import Segmenter
from msnet.models import create_model
from msnet.preprocessing import Preprocessing
from msnet.store import RunConfig
from msnet.training.plan.survey import value_range

_MODELS = ("msnet-small", "msnet-tiny", "unet", "fpn", "deeplab", "dinov2-frozen")
_PATHS = ("`predict`", "ONNX fp32", "ONNX int8")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    dataset = open_dataset(parser.parse_args().data, DataOptions())
    classes, samples = dataset.classes, dataset.split("all")[:36]
    values, paths = value_range(samples, 3), {}
    with tempfile.TemporaryDirectory() as scratch:
        for name in _MODELS:
            model = (build_peer if name in PEERS else create_model)(name, len(classes)).eval()
            fitted = Preprocessing(
                3, mean=model.mean, std=model.std, scaling="fit", size=480, span=480, **values
            )
            config = RunConfig(model.spec, classes, fitted)
            file, small = (Path(scratch) / f"{name}-{kind}.onnx" for kind in ("fp32", "int8"))
            write_graph(model, config, file)
            with quietly():
                apply_scheme(SCHEMES[0], file, small, [read_pixels(samples[0]).pixels[None]])
            paths[name, _PATHS[0]] = Segmenter(model, config, device="cpu").predict
            paths[name, _PATHS[1]] = open_file(file).predict
            paths[name, _PATHS[2]] = open_file(small).predict
        seconds = median_seconds(paths, samples)
    print(f"| ms per image | {' | '.join(_PATHS)} |\n|---|--:|--:|--:|")
    for name in _MODELS:
        print(f"| {title(name)} | {' | '.join(f'{1000 * seconds[name, path]:.0f}' for path in _PATHS)} |")


if __name__ == "__main__":
    main()
