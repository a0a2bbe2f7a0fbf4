"""The images of a project's DATA, with any labels that came with them. Only a few files are opened."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from msnet.data.classes.class_files import ClassList
from msnet.data.discovery.names import is_aside, meaning, words
from msnet.data.discovery.pairing import NO_PAIR
from msnet.data.discovery.tree import Layout, Pair, Tree, spread, walk
from msnet.data.labels import LabelSource, raw_of, runs
from msnet.data.layout import NoLabelsError, find_layout
from msnet.data.options import DataOptions
from msnet.data.predicted import PredictedFiles
from msnet.data.problems import Findings
from msnet.data.reading.to_samples import name_below
from msnet.errors import DataError
from msnet.images import IMAGE_SUFFIXES, ImageFile, Window, channel_files

# In a project, these are work still to do.
_NO_FAULTS = ("image without labels", "too few pairs")
_LOOKED_AT = 256  # the side of the part of a mask that is checked for being a photo


class Photo(NamedTuple):
    name: str  # its path below DATA
    path: Path
    labels: LabelSource | None = None
    split: str | None = None


@dataclass(frozen=True)
class Photos:
    root: Path
    photos: list[Photo]
    options: DataOptions  # as given, and as the labels' format has them
    findings: Findings
    classes: ClassList | None = None  # DATA's own list

    @property
    def pairs(self) -> list[Pair]:
        pairs = []
        for photo in self.photos:
            if photo.labels:
                pairs.append(Pair(photo.path, photo.labels, photo.split))
        return pairs


def find_photos(data: Path, options: DataOptions, class_names: Sequence[str] | None) -> Photos:
    try:
        root, layout = find_layout(data, options, class_names)
    except NoLabelsError:
        if options.masks or data.is_file():
            raise
        return _unlabelled(data, options, Findings())
    if not layout.pairs:
        return _unlabelled(root, options, _as_warnings(layout.findings))
    if not options.masks and all(map(_has_photo_for_mask, spread(layout.pairs, 3))):
        return _unlabelled(root, options, Findings())  # such as a.jpg beside a.png
    return _labelled(root, layout, options)


def _unlabelled(root: Path, options: DataOptions, findings: Findings) -> Photos:
    files = Tree(root, options).images if options.images else walk(root)
    photos = []
    for path in _only_photos(files):
        photos.append(Photo(name_below(path, root), path))
    return Photos(root, photos, options, findings)


def _labelled(root: Path, layout: Layout, options: DataOptions) -> Photos:
    found: dict[Path, tuple[LabelSource | None, str | None]] = {}
    for path in _photos_elsewhere(root, layout):
        found[path] = None, None
    for path, split in layout.unlabelled:
        found[path] = None, split
    for pair in layout.pairs:
        found[pair.image] = pair.labels, pair.split
    has_splits = any(split for _, split in found.values())
    photos = []
    for path, (labels, split) in sorted(found.items()):
        if has_splits:
            split = split or "train"
        photos.append(Photo(name_below(path, root), path, labels, split))

    findings = Findings(decisions=layout.findings.decisions)
    for problem in layout.findings.problems:
        if problem.kind not in _NO_FAULTS:
            findings.problems.append(problem)
    options = replace(options, undrawn=options.undrawn or layout.undrawn_are)
    return Photos(root, photos, options, findings, layout.classes)


def _photos_elsewhere(root: Path, layout: Layout) -> list[Path]:
    """Pictures outside the folders of the pairs, unless their folder's name says that they are no photos."""
    photos = []
    for path in _only_photos(map(Path, layout.findings.unused.get(NO_PAIR, ()))):
        if all(map(_may_hold_photos, name_below(path, root).split("/")[:-1])):
            photos.append(path)
    return photos


def _may_hold_photos(folder: str) -> bool:
    if {"unlabeled", "unlabelled"}.intersection(words(folder)):
        return True
    return meaning(folder).role != "mask" and not is_aside(folder)


def _only_photos(files: Iterable[Path]) -> list[Path]:
    """The images, less further channels of one, and less what `msnet predict` wrote."""
    photos = []
    predicted = PredictedFiles()
    for path in files:
        is_image = path.suffix.lower() in IMAGE_SUFFIXES and channel_files(path)[0] == path
        if is_image and path not in predicted:
            photos.append(path)
    return photos


def _has_photo_for_mask(pair: Pair) -> bool:
    """Labels come in patches, and a photo changes from pixel to pixel."""
    if pair.labels.path.suffix.lower() not in IMAGE_SUFFIXES or pair.labels.path == pair.image:
        return False
    try:
        with ImageFile(pair.labels.path) as file:
            height, width = min(file.info.height, _LOOKED_AT), min(file.info.width, _LOOKED_AT)
            middle = Window((file.info.height - height) // 2, (file.info.width - width) // 2, height, width)
            raw = raw_of(file.read_mask(middle))
    except DataError:
        return False
    is_named_a_mask = meaning(pair.labels.path.parent.name).role == "mask"
    if raw.lossy and is_named_a_mask:  # JPEG noise lies around every outline
        return False
    flat = raw.codes.ravel()
    starts, _ = runs(flat)
    return len(starts) > flat.size / 2 and len(set(flat[starts].tolist())) > 32


def _as_warnings(findings: Findings) -> Findings:
    """Where no labels could be read, the images can still be labelled anew."""
    return Findings(problems=[replace(problem, fatal=False) for problem in findings.problems])
