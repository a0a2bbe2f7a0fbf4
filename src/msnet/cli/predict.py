"""`msnet predict`."""

import time
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from msnet.cli.options import Switch
from msnet.errors import DataError, SettingsError
from msnet.progress import note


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
) -> None:
    """Write a mask for each image. Run it again to go on after an interruption.

    Parameters
    ----------
    run
        A run folder, or a Hugging Face repository id.
    images
        Image files, or folders of them.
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
    """
    if not images:
        raise SettingsError("Give the images after the run: msnet predict RUN IMAGE_OR_FOLDER... --out DIR")
    if out.exists() and not out.is_dir():
        raise SettingsError(f"--out takes a folder, and {out} is a file.")
    if least_certain < 0:
        raise SettingsError("--least-certain takes a number of images, such as 10.")
    for flag, path, ends in (
        ("--areas", areas, (".csv",)),
        ("--voc-archive", voc_archive, (".tgz", ".tar.gz")),
    ):
        if path and not path.name.lower().endswith(ends):
            raise SettingsError(f"{flag} takes the name of a {ends[0]} file to write, not {path}.")

    from msnet.inference import folder, load, summaries
    from msnet.inference.jobs import plan
    from msnet.inference.ledger import Ledger

    request = folder.Request(overlay, confidence, crf, flip, scales)
    jobs, ledger = plan(images, out), Ledger(out)
    folder.require_free([path for path in (areas, voc_archive) if path], jobs, ledger)
    segmenter = load(run, device=device, precision=precision, scaling=scaling)
    if voc_archive:
        summaries.require_voc(jobs, segmenter.classes)
    started = time.perf_counter()
    outcome = folder.predict_files(segmenter, jobs, ledger, request)
    seconds = time.perf_counter() - started

    if outcome.skipped:
        note(f"Skipped {outcome.skipped} image(s) that this model had already finished in {out}.")
    if count := len(outcome.done) - outcome.skipped:
        parts = f"model {outcome.model_seconds:.1f} s" + (f", CRF {outcome.crf_seconds:.1f} s" if crf else "")
        print(f"Wrote {count} mask(s) to {out} in {seconds:.1f} s ({parts}).")
    if areas and outcome.done:
        with ledger.writing(areas, {}) as scratch:
            summaries.write_areas(scratch, outcome, segmenter.classes)
        print(f"Wrote {areas}.")
    if voc_archive and not outcome.failed:
        with ledger.writing(voc_archive, {}) as scratch:
            summaries.write_voc_archive(scratch, jobs, voc_year)
        print(f"Wrote {voc_archive}.")
    if doubtful := summaries.least_certain(outcome, least_certain):
        print("Least certain images, by mean confidence:")
        for mean, image in doubtful:
            print(f"{mean:.3f}  {_printable(str(image))}")
    if outcome.failed:
        reasons = "".join(f"\n  {_printable(outcome.failed[job])}" for job in jobs if job in outcome.failed)
        lost = f", so {voc_archive} was not written" if voc_archive else ""
        raise DataError(f"{len(outcome.failed)} of {len(jobs)} image(s) failed{lost}:{reasons}")


def _printable(text: str) -> str:
    """A file's name may hold control codes, or bytes that are no text."""
    return "".join(character if character.isprintable() else "?" for character in text)
