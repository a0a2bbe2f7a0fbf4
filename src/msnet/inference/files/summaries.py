"""Results that span all images: the least certain images, VOC's archive, and what to tell the user."""

import tarfile
from collections.abc import Sequence
from pathlib import Path

from msnet.classes import ClassTable
from msnet.errors import DataError, SettingsError
from msnet.inference.files.jobs import Job, VideoJob
from msnet.inference.files.predicting import Outcome
from msnet.inference.files.tables import TABLE
from msnet.progress import note


def least_certain(outcome: Outcome, count: int) -> list[tuple[float, Path]]:
    """The `count` images of lowest mean confidence, lowest first."""
    scored = []
    for job, facts in outcome.done.items():
        if facts["confidence"] is not None:
            scored.append((facts["confidence"], job.image))
    return sorted(scored)[:count]


def require_voc(jobs: Sequence[Job | VideoJob], classes: ClassTable) -> None:
    """Refuse, before any work, what VOC's test server would."""
    if sorted(classes.values) != list(range(21)):
        raise SettingsError("VOC's server takes the label values 0 to 20, and this run has other classes.")
    images = [job for job in jobs if isinstance(job, Job)]
    if len({job.mask.name for job in images if job.mask.name == f"{job.image.stem}.png"}) < len(jobs):
        raise SettingsError("VOC's server takes one PNG per image id. Give JPEGs whose names do not repeat.")


def write_voc_archive(path: Path, outcome: Outcome, year: int) -> None:
    """The masks as an entry to competition 6, segmentation trained on any data."""
    with (
        outcome.out.writing(path, facts=TABLE) as scratch,
        tarfile.open(scratch, "w:gz", compresslevel=1) as archive,
    ):
        for job in outcome.done:
            member = tarfile.TarInfo(f"results/VOC{year}/Segmentation/comp6_test_cls/{job.mask.name}")
            member.size = job.mask.stat().st_size
            with job.mask.open("rb") as file:
                archive.addfile(member, file)


def note_skipped(outcome: Outcome) -> None:
    if outcome.skipped:
        note(
            f"Skipped {outcome.skipped} image(s) that this model had already finished in {outcome.out.folder}."
        )
    if outcome.corrected:
        note(
            f"Kept {len(outcome.corrected)} file(s) that were changed since, such as {outcome.corrected[0]}."
        )


def require_no_failures(outcome: Outcome, consequence: str = "") -> None:
    if outcome.failed:
        failed, total = len(outcome.failed), len({*outcome.failed, *outcome.done, *outcome.videos})
        reasons = "\n  ".join(outcome.failed.values())
        raise DataError(f"{failed} of {total} image(s) failed{consequence}:\n  {reasons}")
