"""Finding the images to segment, and giving each output a name of its own."""

import os
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from msnet.errors import DataError
from msnet.images import IMAGE_SUFFIXES, TIFF_SUFFIXES
from msnet.inference.ledger import Ledger
from msnet.progress import note

_OTHER_PICTURES = {".avif", ".cr2", ".dcm", ".dng", ".gif", ".heic", ".heif", ".jp2", ".nef", ".svs"}


class Job(NamedTuple):
    """An image, and where its outputs go."""

    image: Path
    mask: Path
    overlay: Path
    confidence: Path


def plan(inputs: Sequence[Path], out: Path) -> list[Job]:
    """One job per image in `inputs`, which are files or folders. Subfolders are kept under `out`."""
    found: dict[Path, tuple[Path, Path]] = {}  # the image's full path -> (as given, name under `out`)
    for given in inputs:
        if not given.exists():
            raise DataError(f"{given} does not exist. Give image files, or folders of them.")
        root, paths = (given, _walk(given)) if given.is_dir() else (given.parent, iter([given]))
        for path in paths:
            found.setdefault(Path(os.path.abspath(path)), (path, path.relative_to(root)))  # noqa: PTH100
    if not found:
        raise DataError(f"There is no JPEG, PNG, TIFF, BMP or WebP image in {', '.join(map(str, inputs))}.")
    images, names = zip(*found.values(), strict=True)
    if len(set(names)) < len(names):  # such as monday/1.jpg and tuesday/1.jpg: keep what tells them apart
        shared = len(os.path.commonprefix([path.parts for path in found]))  # noqa: RUF071 (whole parts)
        names = tuple(Path(*path.parts[max(shared, 1) :]) for path in found)

    wanted = Counter(_key(path) for name in names for path in _outputs(name, name.stem))
    taken: set[str] = set()
    jobs = []
    for image, name in zip(images, names, strict=True):
        # a.jpg beside a.png: both keep their suffix, so that neither mask passes for the other's.
        stem = name.name if wanted[_key(_outputs(name, name.stem)[0])] > 1 else name.stem
        outputs, number = _outputs(name, stem), 1
        while taken.intersection(map(_key, outputs)):
            number += 1
            outputs = _outputs(name, f"{stem}-{number}")
        taken.update(map(_key, outputs))
        jobs.append(Job(image, *(out / path for path in outputs)))
    return jobs


def _outputs(name: Path, stem: str) -> list[Path]:
    exact, lossy = (".tif", ".tif") if name.suffix.lower() in TIFF_SUFFIXES else (".png", ".jpg")
    return [name.with_name(stem + end) for end in (exact, f"_overlay{lossy}", f"_confidence{exact}")]


def _key(path: Path) -> str:
    """Names as Windows and macOS compare them."""
    return unicodedata.normalize("NFC", path.as_posix()).casefold()


def _walk(root: Path) -> Iterator[Path]:
    """The images under `root` in order, without hidden files and earlier predictions."""
    passed_over: Counter[str] = Counter()

    def visit(folder: Path, above: list[Path], ledgers: list[Ledger]) -> Iterator[Path]:
        if folder.resolve() in above:  # a link to a folder that holds it
            return
        above, ledgers = [*above, folder.resolve()], [*ledgers, *filter(None, [Ledger(folder)])]
        for path in sorted(folder.iterdir()):
            suffix = path.suffix.lower()
            if path.name.startswith("."):
                continue
            if path.is_dir():
                yield from visit(path, above, ledgers)
            elif suffix in _OTHER_PICTURES:
                passed_over[suffix] += 1
            elif suffix in IMAGE_SUFFIXES and not any(ledger.knows(path) for ledger in ledgers):
                yield path

    yield from visit(root, [], [])
    for suffix, count in passed_over.items():
        note(f"Left out {count} {suffix} file(s) in {root}. To segment them, save them as JPEG, PNG or TIFF.")
