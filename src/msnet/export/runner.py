"""Segment images of any size with an ONNX file from `msnet export`, on a machine without PyTorch.

    pip install numpy pillow onnxruntime     # and rasterio, for large, multi-band or georeferenced TIFFs
    python msnet_runner.py model.onnx image.tif mask.tif
    python msnet_runner.py model.onnx photos masks --confidence
    pip install av opencv-python-headless    # for video
    python msnet_runner.py model.onnx clip.mp4 masks --overlay
    pip install scipy shapely                # to measure; and scikit-image, pyproj or pyogrio when it asks
    python msnet_runner.py model.onnx photos masks --objects objects.csv --polygons

or, in a program, `Runner("model.onnx").predict(array)`. This file stands alone, and is yours to copy and
change (Apache-2.0). It holds the modules that `msnet predict` runs, each under a heading with its name and
after those that it uses. Start reading at `Runner` and `main`, at the end.
"""

import argparse
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msnet.errors import MSNetError, SettingsError
from msnet.export.onnx_backend import OnnxPredictor
from msnet.images import IMAGE_SUFFIXES, MAX_PIXELS, TIFF_SUFFIXES, ImageLike, as_picture, image_info
from msnet.inference.files import Extras, Job, VideoJob, plan_jobs, predict_files, summaries, tables
from msnet.inference.inspection import require_rule
from msnet.inference.planning import Options
from msnet.inference.saving import values_and_nodata
from msnet.inference.video.sources import is_video
from msnet.measure import MeasureOptions
from msnet.preprocessing import Scaling
from msnet.terminal import forgiving_output, printable, show


class Runner:
    """An exported model. `classes` lists each one's name, value and colour. `options` go to onnxruntime.

    `predictor.predict(image)` also gives `.confidence`, `.objects()` and `.polygons()`, and `predictor.predict_many`
    takes many images.
    """

    def __init__(self, path: str | Path, *, scaling: Scaling | None = None, **options: Any) -> None:
        self.predictor = OnnxPredictor(Path(path), scaling=scaling, **options)
        self.session = self.predictor.session
        self.classes = self.predictor.metadata["classes"]

    def predict(self, pixels: ImageLike) -> NDArray[Any]:
        """(H, W, bands), or (H, W) for grey -> (H, W) labels, in the values of the training masks."""
        picture = as_picture(pixels)
        labels = np.empty(picture.pixels.shape[:2], values_and_nodata(self.predictor.classes).dtype)
        for window, _, prediction in self.predictor.stream(picture):
            labels[window.slices] = prediction.labels
        return labels


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Segment images with an ONNX file from `msnet export`.")
    parser.add_argument("model", type=Path, help="the .onnx file")
    parser.add_argument(
        "images", nargs="+", help="images, videos, folders of them, a camera's number or a stream"
    )
    parser.add_argument("out", type=Path, help="the folder for the masks; for one image, also a .png or .tif")
    parser.add_argument("--overlay", action="store_true", help="also write the image, tinted by class")
    parser.add_argument("--confidence", action="store_true", help="also write each label's probability")
    parser.add_argument(
        "--scaling", choices=("fit", "tile"), help="shrink large images whole, or cut them up"
    )
    parser.add_argument("--areas", type=Path, metavar="FILE.csv", help="also write each class's area")
    parser.add_argument("--objects", type=Path, metavar="FILE.csv", help="also write a row for each object")
    parser.add_argument("--polygons", action="store_true", help="also write the objects as GeoJSON")
    parser.add_argument("--pixel-size", help="such as 0.25um, in place of the file's own calibration")
    parser.add_argument("--min-area", default="0", help="remove smaller specks and holes: 50, or 4m2")
    parser.add_argument("--split-touching", action="store_true", help="part round objects that touch")
    parser.add_argument("--together", action="append", default=[], help="one object of classes: cell+nucleus")
    parser.add_argument("--background", metavar="CLASS", help="the class that gets no objects, or none")
    parser.add_argument("--simplify", type=float, default=0, metavar="PIXELS", help="simplify the polygons")
    parser.add_argument("--polygon-format", choices=["geojson", "gpkg"], help="gpkg keeps the image's CRS")
    parser.add_argument("--key-every", type=int, metavar="N", help="in video, run the Slave every N frames")
    parser.add_argument("--verdicts", type=Path, metavar="FILE.csv", help="also write pass or fail")
    parser.add_argument("--overwrite", action="store_true", help="also replace files that are yours")
    given = parser.parse_args(arguments)
    try:
        with forgiving_output():
            _segment(given)
    except (MSNetError, OSError) as error:
        sys.exit(printable(f"Error: {error}"))
    except KeyboardInterrupt:
        sys.exit(130)


def _segment(given: argparse.Namespace) -> None:
    measure = MeasureOptions(
        given.pixel_size,
        given.min_area,
        given.split_touching,
        given.together,
        given.background,
        given.simplify,
    )
    polygons: Any = given.polygon_format or ("geojson" if given.polygons or given.simplify else None)
    extras = Extras(
        given.overlay, given.confidence, polygons, bool(given.objects), bool(given.areas), measure
    )
    files = tables.table_paths(given.areas, given.objects, given.verdicts)
    jobs: list[Job | VideoJob]
    one_file = given.out.suffix.lower() in IMAGE_SUFFIXES and not given.out.is_dir()
    if one_file:
        jobs, folder = [_named_job(list(map(Path, given.images)), given.out)], given.out.parent
    else:
        jobs, folder = plan_jobs(given.images, given.out), given.out
    predictor = Runner(given.model, scaling=given.scaling).predictor
    if given.verdicts:
        extras = replace(extras, rule=require_rule(predictor, Options()))
    outcome = predict_files(
        predictor,
        jobs,
        folder,
        extras,
        tables=files,
        key_every=given.key_every,
        overwrite=given.overwrite,
        one_model=not one_file,  # masks that the user names may be there to compare two models
    )
    summaries.note_skipped(outcome)
    if outcome.written:
        show(f"Wrote {outcome.written} mask(s) to {given.out}.")
    tables.write_tables(outcome, given.areas, given.objects)
    if given.verdicts:
        tables.write_verdicts(given.verdicts, jobs, outcome, predictor)
    summaries.require_no_failures(outcome)


def _named_job(images: Sequence[Path], mask: Path) -> Job:
    if mask.suffix.lower() not in (".png", *TIFF_SUFFIXES):
        raise SettingsError(f"The last name is where masks go, so {mask} must be a folder, .png or .tif.")
    if len(images) > 1 or images[0].is_dir() or is_video(images[0]):
        raise SettingsError(
            f"{mask} can hold only one mask. For several images or a video, give a folder last."
        )
    info = image_info(images[0])
    if mask.suffix.lower() == ".png" and info.height * info.width > MAX_PIXELS:
        raise SettingsError(f"{images[0]} is too large for a PNG mask. Write a .tif.")
    return Job.with_mask(images[0], mask)


if __name__ == "__main__":
    main()
