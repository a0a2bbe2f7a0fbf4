"""Finding each image's mask in a folder of predictions."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from msnet.data import Dataset, Sample
from msnet.data.problems import listing
from msnet.errors import DataError
from msnet.images import IMAGE_SUFFIXES, TIFF_SUFFIXES

_MARKS = ("", "_pred", "_prediction", "_mask", "_seg")  # what tools append to a stem


class MaskFolder:
    """The image files below a folder, by their path without the suffix.

    One naming rule must serve all the images, and give no two the same mask. So a file that is missing is
    never made up for by a namesake from another subfolder, and overlays and confidence maps match nothing.
    """

    def __init__(self, path: Path) -> None:
        if not path.is_dir():
            raise DataError(f"{path} is not a folder. Give the folder that holds the predicted masks.")
        self.path = path
        self._files: dict[str, list[Path]] = defaultdict(list)
        for file in sorted(path.rglob("*")):
            if file.suffix.lower() in IMAGE_SUFFIXES and not file.name.startswith("."):
                self._files[_folded(file.relative_to(path).with_suffix("").as_posix())].append(file)
        if not self._files:
            raise DataError(f"{path} holds no PNG, TIFF or other masks. Give the --out of `msnet predict`.")

    def match(self, samples: Sequence[Sample]) -> list[Path | None]:
        """The mask of each of a split's images, under the rule that finds the most; None if it has none."""
        images = [sample.image for sample in samples]
        labels = [sample.labels.path for sample in samples]
        for files in (images, labels):
            namings = _namings(files)
            for mark in _MARKS:
                tries = [self._find_all(names, mark, samples) for names in namings]
                best = max(tries, key=_distinct)
                # Later rules never fill gaps: a folder may hold masks of the label files too.
                if _distinct(best):
                    return best
        return [None] * len(samples)

    def masks_of(self, samples: Sequence[Sample], dataset: Dataset) -> list[Path]:
        """Each sample's mask, or a DataError that lists the images without one."""
        wanted = {sample.name for sample in samples}
        # Matched along with the rest of their splits, whose namesakes could own a mask just as well.
        peers: list[Sample] = []
        for split in dataset.splits.values():
            if any(sample.name in wanted for sample in split):
                peers += split
        found = {}
        for sample, mask in zip(peers, self.match(peers), strict=True):
            if mask:
                found[sample.name] = mask
        missing = sorted(wanted - found.keys())
        if missing:
            raise DataError(
                f"{self.path} has no mask for {len(missing):,} of the {len(wanted):,} images to score: "
                f"{listing(missing, 5)}. Each needs a file with its stem, in subfolders like those "
                f"of {dataset.root}. Predict them, or choose other images with --split."
            )
        return [found[sample.name] for sample in samples]

    def _find_all(self, names: Sequence[str], mark: str, samples: Sequence[Sample]) -> list[Path | None]:
        return [self._find(name, mark, sample) for name, sample in zip(names, samples, strict=True)]

    def _find(self, name: str, mark: str, sample: Sample) -> Path | None:
        # `predict` keeps the suffix, as in a.jpg.png, where two images of a folder share a stem.
        for key in (name + mark, name.rpartition(".")[0] + mark):
            files = [file for file in self._files.get(key, ()) if not file.samefile(sample.image)]
            if files:
                # As `predict` would write it, or else anything but a JPEG, which is likely a preview.
                own = ".tif" if sample.image.suffix.lower() in TIFF_SUFFIXES else ".png"
                return min(files, key=lambda file: (file.suffix != own, file.suffix.lower()[:2] == ".j"))
        return None


def _namings(files: Sequence[Path]) -> list[list[str]]:
    """The files' names as seen from each folder above them, the fullest first."""
    paths = []
    for file in files:
        absolute = Path(os.path.abspath(file))  # noqa: PTH100 (resolving links would change the names)
        paths.append(_folded(absolute.as_posix()).split("/"))
    namings = []
    for start in range(1, min(map(len, paths))):
        namings.append(["/".join(parts[start:]) for parts in paths])

    # Other tools drop a folder such as "images" from the middle, or write everything into one.
    shared = set(paths[0][:-1])
    for parts in paths:
        shared.intersection_update(parts[:-1])
    shortened = []
    for parts in paths:
        shortened.append("/".join(part for part in parts if part not in shared))
    for names in (shortened, [parts[-1] for parts in paths]):
        if names not in namings:
            namings.append(names)
    return namings


def _distinct(masks: Sequence[Path | None]) -> int:
    """How many masks a rule found; 0 if it gave one to two images."""
    found = list(filter(None, masks))
    if len(set(found)) < len(found):
        return 0
    return len(found)


def _folded(name: str) -> str:
    """Letter case and the spelling of accents change as files move between systems."""
    return unicodedata.normalize("NFC", name).casefold()
