"""A project's masks, read once and kept, so that the studio may go on changing them while a model trains."""

from collections.abc import Container
from pathlib import Path

from msnet.data.labels import codes_in
from msnet.data.problems import Findings
from msnet.data.project.class_set import UNLABELLED
from msnet.data.project.masks import ACCEPTED, DRAWN, StoredMask, list_masks, stored_name
from msnet.data.project.photos import Photos
from msnet.errors import DataError

Masks = dict[Path, tuple[StoredMask, ...]]  # by image


class Snapshot:
    def __init__(self, folder: Path, findings: Findings) -> None:
        self._findings = findings
        self._drawn = self._read(folder / DRAWN)
        self._accepted = self._read(folder / ACCEPTED)
        self._values_in: dict[Path, set[int]] = {}  # by mask, for those that have an image

    def by_image(self, data: Photos) -> tuple[Masks, Masks]:
        """The drawn masks and the accepted ones. Reports those that have no image, or cannot be decoded."""
        return self._matched(self._drawn, data), self._matched(self._accepted, data)

    def check_values(self, known: Container[int | str], class_file: Path) -> None:
        unknown: dict[int, Path] = {}
        for path, values in self._values_in.items():
            for value in values:
                if value not in known:
                    unknown.setdefault(value, path)
        for value, path in sorted(unknown.items()):
            message = (
                f"{path} holds {value}, which is not in {class_file}. Add a line for it, with its name; "
                "or with yes under 'ignore', to leave those pixels out."
            )
            self._findings.fail("unknown value", path, message)

    def _read(self, folder: Path) -> dict[str, list[StoredMask]]:
        masks: dict[str, list[StoredMask]] = {}
        for image, names in list_masks(folder).items():
            for name in names:
                try:
                    mask = StoredMask.read(folder, name)
                except DataError as error:
                    self._findings.fail("unreadable file", folder / str(name), str(error))
                    continue
                if mask:
                    masks.setdefault(image, []).append(mask)
        return masks

    def _matched(self, masks: dict[str, list[StoredMask]], data: Photos) -> Masks:
        paths = {stored_name(photo.name): photo.path for photo in data.photos}
        matched: Masks = {}
        for image, own in masks.items():
            if image not in paths:
                self._findings.warn(
                    "label without image", own[0].path, image_is_gone(own[0].path, data.root / image)
                )
                continue
            try:
                for mask in own:
                    self._values_in[mask.path] = set(codes_in(mask.values()).tolist()) - {UNLABELLED}
            except DataError as error:
                self._findings.fail("unreadable file", mask.path, str(error))
                continue
            matched[paths[image]] = tuple(own)
        return matched


def image_is_gone(mask: Path, image: Path) -> str:
    return f"{mask} is not used, since {image} is gone. Put the image back, or rename the mask after it."
