"""project.json: the format version, where the images are, and what their own labels mean."""

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from msnet.classes import Reading
from msnet.data.options import DataOptions
from msnet.data.project.marker import PROJECT_FILE, VERSION_KEY, is_project
from msnet.data.text import read_structured
from msnet.errors import DataError, SettingsError
from msnet.schema import parse

FORMAT = 1


class ProjectError(DataError):
    """A project cannot be made or opened."""


@dataclass(frozen=True)
class ProjectFile:
    data: str  # the images' folder, from the project's
    data_absolute: str  # for a project that was moved alone
    # The bytes of a few images, which tell the folder from another with the same file names.
    file_sizes: dict[str, int] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)  # for reading the labels that came with the images
    data_labels: dict[str, Any] | None = None  # a Reading of those labels, whose rows are class values
    all_labels_read: bool = False  # or else `data_labels` comes from a sample of them

    names: dict[int, list[str]] = field(default_factory=dict)  # each value ever given, and its names so far
    predicted_as: dict[int, int] = field(
        default_factory=dict
    )  # the user's own values, where no mask holds them

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / PROJECT_FILE
        stored = read_structured(path)
        version = stored.pop(VERSION_KEY, None) if isinstance(stored, dict) else None
        if isinstance(version, int) and version > FORMAT:
            raise ProjectError(
                f"{folder} has format {version}, from a newer MSNet, and this one reads up to {FORMAT}. "
                "Upgrade MSNet."
            )
        try:
            if version != FORMAT:
                raise ValueError("it has no format version")
            file = parse(cls, stored, PROJECT_FILE)
            file.data_options(folder)
            file.data_reading()
        except (SettingsError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise ProjectError(f"{path} is damaged ({error}). Mend it, or restore it from a copy.") from None
        return file

    def to_bytes(self) -> bytes:
        stored = {VERSION_KEY: FORMAT, **asdict(self)}
        return json.dumps(stored, indent=2).encode("ascii") + b"\n"

    def data_reading(self) -> Reading | None:
        if self.data_labels is None:
            return None
        return Reading.from_dict(self.data_labels)

    def data_options(self, folder: Path) -> DataOptions:
        options = parse(DataOptions, self.options, PROJECT_FILE)
        if options.classes:
            return replace(options, classes=_from(folder, str(options.classes)))
        return options

    def with_options(self, options: DataOptions, folder: Path) -> Self:
        """With those of `options` that are given. Where any differs, the labels are to be read anew."""
        stored = dict(self.options)
        for name, value in asdict(options).items():
            if not value:
                continue
            if name == "classes":
                value = relative_path(value, folder)
            elif name in ("images", "masks"):
                value = self._from_data(Path(value), folder)
            elif isinstance(value, tuple):
                value = list(value)
            stored[name] = value
        if stored == self.options:
            return self
        return replace(self, options=stored, data_labels=None, all_labels_read=False)

    def _from_data(self, choice: Path, folder: Path) -> str:
        """--images or --masks, in a form that holds in any working directory."""
        data = self.find_data(folder)
        if not data.is_dir():
            data = data.parent
        is_below_data = not choice.is_absolute() and (data / choice).exists()
        if choice.exists() and not is_below_data:
            return relative_path(choice, data)
        return choice.as_posix()

    def find_data(self, folder: Path) -> Path:
        """Where the images are now. Raises ProjectError if they are at neither recorded place."""
        places = [_from(folder, self.data), Path(self.data_absolute)]
        for place in places:
            if self.is_data(place):
                return place
        if places[0] == places[1] and places[0].exists():  # nothing has moved, so its files were replaced
            return places[0]
        raise ProjectError(
            f"The images of {folder} are no longer at {places[0]}. Put them back, or say where they are now: "
            f"msnet label NEW_PLACE --out {folder}"
        )

    def is_data(self, place: Path) -> bool:
        """Whether `place` holds any of the images that the project was started on."""
        if place.is_file():  # a data set's YAML file
            return place.name == Path(self.data_absolute).name
        for name, size in self.file_sizes.items():
            with suppress(OSError):
                if (place / name).stat().st_size == size:
                    return True
        return False

    def at(self, data: Path, folder: Path, file_sizes: Mapping[str, int]) -> Self:
        """With the images at `data`."""
        relative = relative_path(data, folder)
        return replace(self, data=relative, data_absolute=str(data.resolve()), file_sizes=dict(file_sizes))


def images_of(folder: Path) -> Path:
    """A project's DATA; and any other folder itself."""
    if is_project(folder):
        return ProjectFile.read(folder).find_data(folder)
    return folder


def relative_path(path: Path, folder: Path) -> str:
    try:
        return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
    except ValueError:  # on another Windows drive
        return str(path.resolve())


def _from(folder: Path, relative: str) -> Path:
    return (folder.resolve() / relative).resolve()
