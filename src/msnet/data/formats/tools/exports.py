"""Pairing for the formats in which one file lists many images by name."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from msnet.data.discovery.names import meaning
from msnet.data.discovery.pairing import add_unlabelled
from msnet.data.discovery.tree import PICTURE_SUFFIXES, Layout, Pair, Tree, by_folder, mentions
from msnet.data.formats.shapes import FAULTS, cause_of
from msnet.data.labels import LabelSource
from msnet.errors import DataError

_UPLOAD_HASH = re.compile(r"^([0-9a-f]{8}(-|__))+")  # Label Studio puts it before a photo's name
_FEW_FILES = 32


def files_that_mention(tree: Tree, suffix: str, *texts: str) -> list[Path]:
    """The label files that hold all these texts. A crowded folder of some other format is only sampled."""
    found = []
    for files in by_folder(tree.labels(suffix)).values():
        sample = files[:: max(1, len(files) // 8)]
        if len(files) > _FEW_FILES and not any(mentions(file, *texts) for file in sample):
            # An export for all images is larger than the rest.
            files = sorted(filter(Path.is_file, files), key=os.path.getsize)[-4:]
        found += [file for file in files if mentions(file, *texts)]
    return found


def plain_id(value: object) -> str:
    """Exporters write 3, 3.0 and "3" for one id."""
    return str(value).removesuffix(".0")


def split_of(tree: Tree, export: Path) -> str | None:
    return meaning(export.stem).split or tree.place(export.parent).split


@contextmanager
def reporting(layout: Layout, path: Path) -> Iterator[None]:
    """Make a problem of an export that cannot be read, and go on."""
    layout.findings.use(path)
    try:
        yield
    except DataError as error:
        layout.findings.fail("unreadable file", path, str(error))
    except FAULTS as error:
        message = f"{path} is not whole {layout.name}: {cause_of(error)}. Export it again."
        layout.findings.fail("unreadable file", path, message)


def refuse_boxes(layout: Layout, path: Path) -> None:
    message = (
        f"{path} ({layout.name}) holds boxes, not outlines. Outline the objects with polygons or a brush, "
        "and export the data set for segmentation."
    )
    layout.findings.fail("boxes only", path, message)


def add_without_shapes(tree: Tree, layout: Layout, empty: set[Path]) -> None:
    """Settle the pairs whose photos are `empty`, for tools that list a photo whether or not anyone has seen it.

    Among labelled photos they are clean. After the last labelled one, the work may just have stopped.
    """
    pairs = [pair for pair in layout.pairs if pair.image in empty]
    if not pairs:
        return
    unfinished = len(pairs) > 2 and pairs == layout.pairs[-len(pairs) :]
    if unfinished or tree.options.unlabelled:
        layout.pairs = [pair for pair in layout.pairs if pair.image not in empty]
        for pair in pairs:
            layout.unlabelled.append((pair.image, pair.split))
        layout.unlabelled_are = None
    else:
        layout.findings.decide(
            f"{len(pairs)} images with no shapes, such as {pairs[0].image}, are all background "
            "(or --unlabelled skip)."
        )


class ListedPhotos:
    """Finds the photos that exports name, among the data folder's own files, and adds their pairs to a layout."""

    def __init__(self, tree: Tree, layout: Layout, photos: Sequence[Path]) -> None:
        self._tree, self._layout, self._photos = tree, layout, photos
        self._pairs: dict[tuple[Path, str | None], Pair] = {}
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for photo in photos:
            self._by_stem[_folded(photo.stem)].append(photo)

    def find(self, export: Path, names: Sequence[str], split: str | None) -> list[Path | None]:
        """The photo for each of an export's names, or None for one that is reported."""
        best = [self._best(export, name, split) for name in names]
        sure = [photos[0] for photos in best if len(photos) == 1]
        # Cameras and tools use the same names again, so a namesake elsewhere does not stand in for a lost photo.
        inside = same_split = 0
        for photo in sure:
            inside += photo.is_relative_to(export.parent)
            same_split += self._split(photo) == split
        in_folder = inside > len(sure) / 2
        in_split = split and same_split > len(sure) / 2
        found: list[Path | None] = []
        for name, namesakes in zip(names, best, strict=True):
            photos = []
            for photo in namesakes:
                in_other_folder = in_folder and not photo.is_relative_to(export.parent)
                in_other_split = in_split and self._split(photo) not in (split, None)
                if not (in_other_folder or in_other_split) or _leads_to(name, photo):
                    photos.append(photo)
            if len(photos) == 1:
                found.append(photos[0])
                continue
            found.append(None)
            if photos:
                message = (
                    f"{name}, which {export} lists, may be {photos[0]} or {photos[1]}. Choose with --images."
                )
                self._layout.findings.fail("ambiguous pair", export, message)
            else:
                message = f"{name}, which {export} lists, is missing. Add it."
                if namesakes:
                    message += f" If it is {namesakes[0]}, move that to the export's other photos."
                self._layout.findings.fail("label without image", export, message)
        return found

    def add(self, photo: Path, labels: LabelSource, split: str | None) -> None:
        pair = Pair(photo, labels, split or self._split(photo))
        first = self._pairs.setdefault((photo, pair.split), pair)
        if first is pair:
            self._layout.pairs.append(pair)
        elif first.labels.path == labels.path:
            message = f"{labels.path} lists {photo} twice, or two photos of that name. Remove or rename one."
            self._layout.findings.fail("ambiguous pair", photo, message)
        elif getattr(first.labels, "packed", first) != getattr(labels, "packed", pair):
            message = (
                f"{photo} is listed in {first.labels.path} and again in {labels.path}. Choose with --masks."
            )
            self._layout.findings.fail("ambiguous pair", photo, message)

    def add_unlisted(self) -> None:
        if self._layout.pairs:
            add_unlabelled(self._tree, self._layout, self._photos)

    def _best(self, export: Path, name: str, split: str | None) -> list[Path]:
        path = _path_in(name)
        stem = path.stem if path.suffix in PICTURE_SUFFIXES else path.name
        photos = self._by_stem.get(stem) or self._by_upload_name.get(
            _uploaded(_UPLOAD_HASH.sub("", stem)), []
        )
        if len(photos) < 2:
            return photos
        ranks = {}
        for photo in photos:
            if not self._tree.place(photo.parent).aside:
                nearness = len(Path(os.path.commonpath([photo, export])).parts)
                same_type = photo.suffix.casefold() == path.suffix
                ranks[photo] = _depth(name, photo), self._split(photo) == split, nearness, same_type
        best = max(ranks.values(), default=None)
        return [photo for photo, rank in ranks.items() if rank == best]

    @cached_property
    def _by_upload_name(self) -> dict[str, list[Path]]:
        photos: dict[str, list[Path]] = defaultdict(list)
        for stem, namesakes in self._by_stem.items():
            photos[_uploaded(stem)] += namesakes
        return photos

    def _split(self, photo: Path) -> str | None:
        return self._tree.place(photo.parent).split


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name).casefold()


def _path_in(name: str) -> PurePosixPath:
    """A listed name may be a Windows path, a URL, or Label Studio's `/data/local-files/?d=PATH`."""
    if "?d=" in name:
        name = unquote(name.partition("?d=")[2])
    elif "://" in name or name.startswith("/data/upload/"):
        name = unquote(name.partition("?")[0])
    return PurePosixPath(_folded(name.strip()).replace("\\", "/"))


def _uploaded(stem: str) -> str:
    """A name as Label Studio stores an upload."""
    return re.sub(r"[^-\w.]", "", stem.strip().replace(" ", "_"))


def _leads_to(name: str, photo: Path) -> bool:
    """Whether a listed path itself says that its photo lies in another folder or split."""
    path, depth = _path_in(name), _depth(name, photo)
    if not depth:
        return False
    return ".." in path.parts or any(meaning(folder).split for folder in path.parts[-1 - depth : -1])


def _depth(name: str, photo: Path) -> int:
    """How many of the folders that `name` gives lie above `photo`, counted from the last."""
    depth = 0
    for listed, real in zip(_path_in(name).parts[-2::-1], photo.parts[-2::-1], strict=False):
        if listed != _folded(real):
            break
        depth += 1
    return depth
