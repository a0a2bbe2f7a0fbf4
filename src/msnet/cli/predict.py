"""`msnet predict`."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from msnet.cli.options import Switch
from msnet.errors import SettingsError
from msnet.terminal import show

_MEASURING = Parameter(group="Objects and polygons", negative=())


def predict(
    run: str,
    /,
    *images: str,
    out: Path,
    overlay: Switch = False,
    confidence: Switch = False,
    crf: Switch = False,
    areas: Path | None = None,
    objects: Annotated[Path | None, _MEASURING] = None,
    polygons: Annotated[Switch, _MEASURING] = False,
    pixel_size: Annotated[str | None, _MEASURING] = None,
    min_area: Annotated[str, _MEASURING] = "0",
    split_touching: Annotated[Switch, _MEASURING] = False,
    together: Annotated[tuple[str, ...], _MEASURING] = (),
    background: Annotated[str | None, _MEASURING] = None,
    simplify: Annotated[float, _MEASURING] = 0,
    polygon_format: Annotated[Literal["geojson", "gpkg"] | None, _MEASURING] = None,
    verdicts: Path | None = None,
    key_every: int | None = None,
    least_certain: int = 0,
    flip: Switch = False,
    scales: Annotated[tuple[float, ...], Parameter(consume_multiple=True)] = (1.0,),
    scaling: Literal["fit", "tile"] | None = None,
    voc_archive: Path | None = None,
    voc_year: Literal[2011, 2012] = 2011,
    device: str = "auto",
    precision: Literal["auto", "fp32", "bf16"] = "auto",
    backend: Literal["auto", "torch", "openvino"] = "auto",
    overwrite: Switch = False,
) -> None:
    """Write a mask for each image or frame. Run it again to go on after an interruption.

    Parameters
    ----------
    run
        A run folder, or a Hugging Face repository id.
    images
        Image or video files, folders of them, a camera's number or a stream's address.
        A data folder's masks are left out.
    out
        The folder for the masks: NAME.png, or NAME.tif for a TIFF, or NAME/000000.png and so on for a video.
        Subfolders are kept.
    overlay
        Also write NAME_overlay, the image tinted by class.
    confidence
        Also write NAME_confidence, the calibrated probability of each pixel's label as 0 to 255.
    crf
        Refine with the dense CRF, using the run's tuned settings or else the published ones.
    areas
        Also write a .csv file with each image's pixels, share, area and number of objects for each class.
    objects
        Also write a .csv file with a row for each object: its class, size, shape, place and brightness.
    polygons
        Also write NAME.geojson: in longitude and latitude for a map, and otherwise in pixels, for QuPath.
    pixel_size
        Such as 0.25um, or 0.25x0.5um for width and height. The default is the file's own calibration.
    min_area
        Remove specks and fill holes smaller than this, in the masks too: pixels, or an area such as 4m2.
    split_touching
        Part round objects that touch.
    together
        Measure classes as one object with parts, such as cell+nucleus. May be repeated.
    background
        The class that gets no objects, or none. The default is worked out from the labels.
    simplify
        Simplify the polygons by about this many pixels, with no gaps between neighbours.
    polygon_format
        gpkg writes the polygons as a GeoPackage, in the image's own CRS.
    verdicts
        Also write a .csv file with pass or fail for each image, by the rule from tune-threshold.
    key_every
        In a video, run the Slave on every Nth frame. By default the motion decides.
    least_certain
        List this many images that the model is least sure of, which are the ones to label next.
    flip
        Average with the mirrored image, in twice the time.
    scales
        Average over several scales, such as 0.75 1 1.25.
    scaling
        In place of the run's rule: fit each image to the training size, or keep its scale and tile it.
    voc_archive
        Also pack the masks into this .tgz file for PASCAL VOC's test server.
    voc_year
        The challenge that the archive is for.
    device
        auto, cpu, mps, cuda or cuda:N.
    precision
        The type to compute in. auto takes bf16 where the hardware has it.
    backend
        What runs the model. auto takes OpenVINO on an x86 CPU where it is installed.
    overwrite
        Also replace files that you made or edited, and delete another model's outputs. Never an input.
    """
    if not images:
        raise SettingsError("Give the images after the run: msnet predict RUN IMAGE_OR_FOLDER... --out DIR")
    if least_certain < 0:
        raise SettingsError("--least-certain takes a number of images, such as 10.")
    if voc_archive and not voc_archive.name.lower().endswith((".tgz", ".tar.gz")):
        raise SettingsError(f"--voc-archive takes the name of a .tgz file to write, not {voc_archive}.")
    if key_every is not None and key_every < 1:
        raise SettingsError(f"--key-every is a number of frames, from 1 up, and not {key_every}.")

    from msnet.inference.files import Extras, plan_jobs, predict_files, summaries, tables
    from msnet.inference.inspection import require_rule
    from msnet.inference.planning import Options
    from msnet.measure import MeasureOptions

    options = Options(crf=crf, flip=flip, scales=scales)
    measure = MeasureOptions(pixel_size, min_area, split_touching, together, background, simplify)
    polygon_format = polygon_format or ("geojson" if polygons or simplify else None)
    extras = Extras(overlay, confidence, polygon_format, bool(objects), bool(areas), measure)
    files = tables.table_paths(areas, objects, verdicts) + ([voc_archive] if voc_archive else [])
    jobs = plan_jobs(images, out)

    from msnet import hardware
    from msnet.inference import load

    hardware.limit_threads()
    hardware.keep_freed_memory()
    segmenter = load(run, device=device, precision=precision, scaling=scaling, backend=backend)
    if voc_archive:
        summaries.require_voc(jobs, segmenter.classes)
    if verdicts:
        extras = replace(extras, rule=require_rule(segmenter, options))
    started = time.perf_counter()
    with segmenter.processes() as processes:
        outcome = predict_files(
            segmenter,
            jobs,
            out,
            extras,
            options,
            tables=files,
            key_every=key_every,
            overwrite=overwrite,
            processes=processes,
        )
    seconds = time.perf_counter() - started

    summaries.note_skipped(outcome)
    if outcome.written:
        parts = f"model {outcome.model_seconds:.1f} s"
        if crf:
            parts += f", CRF {outcome.crf_seconds:.1f} s"
        show(f"Wrote {outcome.written} mask(s) to {out} in {seconds:.1f} s ({parts}).")
    tables.write_tables(outcome, areas, objects)
    if verdicts:
        tables.write_verdicts(verdicts, jobs, outcome, segmenter)
    if voc_archive and not outcome.failed:
        summaries.write_voc_archive(voc_archive, outcome, voc_year)
        show(f"Wrote {voc_archive}.")
    doubtful = summaries.least_certain(outcome, least_certain)
    if doubtful:
        show("Least certain images, by mean confidence:")
    for mean, image in doubtful:
        show(f"{mean:.3f}  {image}")
    summaries.require_no_failures(outcome, f", so {voc_archive} was not written" if voc_archive else "")
