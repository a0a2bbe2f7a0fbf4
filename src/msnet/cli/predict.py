"""`msnet predict`."""

import time
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from msnet.cli.options import Switch
from msnet.errors import SettingsError
from msnet.terminal import show


def predict(
    run: str,
    /,
    *images: Path,
    out: Path,
    overlay: Switch = False,
    confidence: Switch = False,
    crf: Switch = False,
    areas: Path | None = None,
    least_certain: int = 0,
    flip: Switch = False,
    scales: Annotated[tuple[float, ...], Parameter(consume_multiple=True)] = (1.0,),
    scaling: Literal["fit", "tile"] | None = None,
    voc_archive: Path | None = None,
    voc_year: Literal[2011, 2012] = 2011,
    device: str = "auto",
    precision: Literal["auto", "fp32", "bf16"] = "auto",
    overwrite: Switch = False,
) -> None:
    """Write a mask for each image. Run it again to go on after an interruption.

    Parameters
    ----------
    run
        A run folder, or a Hugging Face repository id.
    images
        Image files, or folders of them. A data folder's masks are left out.
    out
        The folder for the masks: NAME.png, or NAME.tif for a TIFF. Subfolders are kept.
    overlay
        Also write NAME_overlay, the image tinted by class.
    confidence
        Also write NAME_confidence, the calibrated probability of each pixel's label as 0 to 255.
    crf
        Refine with the dense CRF, using the run's tuned settings or else the published ones.
    areas
        Also write a .csv file with each image's pixels per class.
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
    overwrite
        Also replace files that you made or edited, and delete another model's outputs. Never an input.
    """
    if not images:
        raise SettingsError("Give the images after the run: msnet predict RUN IMAGE_OR_FOLDER... --out DIR")
    if least_certain < 0:
        raise SettingsError("--least-certain takes a number of images, such as 10.")
    _require_ending("--areas", areas, ".csv")
    _require_ending("--voc-archive", voc_archive, ".tgz", ".tar.gz")

    from msnet.inference.files import Extras, plan_jobs, predict_files, summaries
    from msnet.inference.planning import Options

    options = Options(crf=crf, flip=flip, scales=scales)
    jobs = plan_jobs(images, out)

    from msnet import hardware
    from msnet.inference import load

    hardware.limit_threads()
    hardware.keep_freed_memory()
    segmenter = load(run, device=device, precision=precision, scaling=scaling)
    if voc_archive:
        summaries.require_voc(jobs, segmenter.classes)
    extras, tables = Extras(overlay, confidence), [path for path in (areas, voc_archive) if path]
    started = time.perf_counter()
    outcome = predict_files(segmenter, jobs, out, extras, options, tables=tables, overwrite=overwrite)
    seconds = time.perf_counter() - started

    summaries.note_skipped(outcome)
    written = len(outcome.done) - outcome.skipped
    if written:
        parts = f"model {outcome.model_seconds:.1f} s"
        if crf:
            parts += f", CRF {outcome.crf_seconds:.1f} s"
        show(f"Wrote {written} mask(s) to {out} in {seconds:.1f} s ({parts}).")
    if areas and outcome.done:
        summaries.write_areas(areas, outcome, segmenter.classes)
        show(f"Wrote {areas}.")
    if voc_archive and not outcome.failed:
        summaries.write_voc_archive(voc_archive, outcome, voc_year)
        show(f"Wrote {voc_archive}.")
    doubtful = summaries.least_certain(outcome, least_certain)
    if doubtful:
        show("Least certain images, by mean confidence:")
    for mean, image in doubtful:
        show(f"{mean:.3f}  {image}")
    summaries.require_no_failures(outcome, f", so {voc_archive} was not written" if voc_archive else "")


def _require_ending(flag: str, path: Path | None, *endings: str) -> None:
    if path and not path.name.lower().endswith(endings):
        raise SettingsError(f"{flag} takes the name of a {endings[0]} file to write, not {path}.")
