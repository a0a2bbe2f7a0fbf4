"""The images to segment among the files and folders that the user names."""

import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from msnet.data.project.marker import is_project
from msnet.errors import DataError
from msnet.files import OutputFolder
from msnet.images import IMAGE_SUFFIXES, channel_files
from msnet.inference.files.label_files import find_masks
from msnet.inference.files.resuming import recorded
from msnet.inference.video.sources import VIDEO_SUFFIXES
from msnet.progress import note

_UNREAD_SUFFIXES = {".avif", ".cr2", ".dcm", ".dng", ".gif", ".heic", ".heif", ".jp2", ".nef", ".svs"}


def find_inputs(root: Path) -> list[Path]:
    """The photos under `root` in order: no hidden files, earlier predictions or a data folder's masks.

    Where there are no photos, the videos.
    """
    if is_project(root):
        raise DataError(
            f"{root} is a labelling project, and holds only masks. Give the folder of its images."
        )
    pictures, videos = [], []
    unread: Counter[str] = Counter()
    for path in _walk(root, above=[], records=[]):
        suffix = path.suffix.lower()
        if suffix in _UNREAD_SUFFIXES:
            unread[suffix] += 1
        elif suffix in VIDEO_SUFFIXES:
            videos.append(path)
        elif suffix in IMAGE_SUFFIXES and channel_files(path)[0] == path:
            pictures.append(path)
    for suffix, count in unread.items():
        note(f"Left out {count} {suffix} file(s) in {root}. To segment them, save them as JPEG, PNG or TIFF.")
    if not pictures:
        return videos
    if videos:
        note(
            f"Left out {len(videos)} video(s) among the photos, such as {videos[0]}. To segment one, give its name."
        )

    masks = find_masks(root, pictures)
    if masks:
        note(
            f"Left out {len(masks)} file(s) in {root}, such as {min(masks)}: by name and content they are "
            "masks of the other images. To segment one all the same, give its own name."
        )
    return [picture for picture in pictures if picture not in masks]


def _walk(folder: Path, above: list[str], records: list[OutputFolder]) -> Iterator[Path]:
    real_path = os.path.realpath(folder)
    if real_path in above or is_project(folder):  # the first is a link to a folder that holds it
        return
    record = OutputFolder(folder)
    if record:
        records = [*records, record]
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith("."):
            continue
        path = folder / entry.name
        if entry.is_dir():
            yield from _walk(path, [*above, real_path], records)
        elif not _is_prediction(path, records):
            yield path


def _is_prediction(path: Path, records: list[OutputFolder]) -> bool:
    return any("key" in recorded(path, record) for record in records)
