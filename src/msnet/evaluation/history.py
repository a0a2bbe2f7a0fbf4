"""What a run remembers of its data: which images it has seen, and which files it took for their labels."""

import json
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msnet import store
from msnet.data import DataOptions, Dataset, Sample
from msnet.data.sample import block_digest, blocks_of
from msnet.errors import RunError
from msnet.images import Window
from msnet.schema import field_names

# True of one folder only.
_FOLDER_OPTIONS = ("split_lists", "mask_names", "mask_orientation", "resize_masks", "ignore_georeference")


class History:
    """From a run's splits.json and source.json. A published run, or a model with no folder, has neither."""

    def __init__(self, run: Path | None) -> None:
        splits: dict[str, list[store.SeenImage]] = {}
        self.data: Path | None = None
        self.val: Path | None = None
        self.file_choices: dict[str, str] = {}  # the --images and --masks that training was given
        self.data_options: dict[str, Any] = {}  # all that training was given for reading its folder
        self._folder_options: dict[str, Any] = {}
        if run is not None:
            splits = store.read_splits(run)
            self._read_source(run / store.SOURCE)

        self.known = "train" in splits
        train, val = splits.get("train", []), splits.get("val", [])
        self.trained = _digests(train + splits.get("init", []))  # "init": by the run that it began from
        self.held_out = _digests(val)
        self.tuned = _digests(splits.get("tuning", []))
        self.fitted = _digests(splits.get("threshold", []))  # the pass-or-fail rule's
        self._blocks: dict[str, dict[Window, str]] = defaultdict(dict)  # digests, by image
        for entry in train + val:
            if entry.window:
                self._blocks[entry.name][entry.window] = entry.digest
        self._cut: dict[str, list[Sample]] = {}

    def options_for(self, data: Path) -> dict[str, Any]:
        """The data options that training was given, and that the run's config leaves out.

        Its own folder gets them all. Another gets --images and --masks where they name something in it.
        """
        if self.data is None:
            return {}
        if self.is_val_folder(data):
            return self._folder_options
        is_own = data.resolve() == self.data
        options = {}
        if is_own:
            options.update(self._folder_options)
        for option, typed in self.file_choices.items():
            choice = _from_anywhere(Path(typed), self.data)
            if is_own or _matches_in(data, choice):
                options[option] = str(choice)
        return options

    def is_val_folder(self, data: Path) -> bool:
        """Whether `data` is the folder of --val, which training reads without --images and --masks."""
        return data.resolve() == self.val

    def in_blocks(self, samples: Sequence[Sample], dataset: Dataset) -> list[Sample]:
        """`samples`, with each huge image that training cut up replaced by the same blocks."""
        pieces = []
        for sample in samples:
            pieces += self._pieces(sample, dataset)
        return pieces

    def among(self, samples: Sequence[Sample], dataset: Dataset, digests: set[str]) -> int:
        """How many of `samples` are among `digests`, whole or in part."""
        found = 0
        for sample in samples:
            found += any(piece.digest in digests for piece in self._pieces(sample, dataset))
        return found

    def _read_source(self, path: Path) -> None:
        if not path.is_file():
            return
        try:
            source = json.loads(path.read_bytes())
            self.data = Path(source["data"])
            if source.get("val"):
                self.val = Path(source["val"])
            for option, value in source.get("request", {}).items():
                if value and option in field_names(DataOptions):
                    self.data_options[option] = value
                if value and option in ("images", "masks"):
                    self.file_choices[option] = str(value)
                elif value and option in _FOLDER_OPTIONS:
                    self._folder_options[option] = value
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
            raise RunError(
                f"{path} is damaged ({error!r}). Copy the run folder again; or delete that file, and give "
                "any --images and --masks that training was given."
            ) from None

    def _pieces(self, sample: Sample, dataset: Dataset) -> list[Sample]:
        if sample.window or not self._blocks:
            return [sample]
        if sample.name not in self._cut:
            self._cut[sample.name] = self._rebuild(sample, dataset)
        return self._cut[sample.name]

    def _rebuild(self, sample: Sample, dataset: Dataset) -> list[Sample]:
        for blocks in self._blocks.values():
            window, digest = next(iter(blocks.items()))
            if block_digest(sample.digest, window) == digest:
                return blocks_of(sample, dataset.classes, list(blocks))
        return [sample]


def _digests(entries: Sequence[store.SeenImage]) -> set[str]:
    return {entry.digest for entry in entries}


def _matches_in(data: Path, choice: Path) -> bool:
    if choice.is_absolute() or ".." in choice.parts or not choice.parts:
        return False
    return any(data.rglob(str(choice)))


def _from_anywhere(typed: Path, data: Path) -> Path:
    """A choice as it was typed in some working directory, as one that needs none: relative to `data` if inside."""
    if typed.is_absolute():
        found = typed.resolve()
    elif _matches_in(data, typed):
        return typed
    elif data.name in typed.parts[:-1]:  # such as my-data/masks, even if the folder has moved since
        return Path(*typed.parts[typed.parts.index(data.name) + 1 :])
    else:
        above = [folder / typed for folder in data.parents if (folder / typed).exists()]
        if not above:
            return typed
        found = above[0].resolve()
    if found.is_relative_to(data) and found != data:
        return found.relative_to(data)
    return found
