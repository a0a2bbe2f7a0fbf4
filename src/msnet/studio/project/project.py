"""An open project: its items, their labels and its classes. Every method may be called from any thread."""

import os
import threading
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple, Self

from msnet.classes import ClassTable
from msnet.data.options import DataOptions
from msnet.data.problems import Problem
from msnet.data.project.brought import list_data
from msnet.data.project.class_set import CLASS_FILE, UNLABELLED
from msnet.data.project.masks import ACCEPTED, DRAWN, MaskName, changed_size, list_masks
from msnet.data.project.photos import Photos
from msnet.data.project.snapshot import image_is_gone
from msnet.errors import DataError
from msnet.images import ImageInfo, Picture, read_image
from msnet.studio.project import opening
from msnet.studio.project.class_editor import LabelClass
from msnet.studio.project.data_labels import ClosedError, DataLabels
from msnet.studio.project.durable import stamp_of
from msnet.studio.project.edits import Edit
from msnet.studio.project.items import Headers, Item, is_mosaic, list_items
from msnet.studio.project.label_store import Labels, LabelStore, Status

_DEFAULTS = DataOptions()


class _Listing(NamedTuple):
    data: Photos
    items: tuple[Item, ...]
    by_key: dict[str, Item]
    by_mosaic: dict[str, list[Item]]
    problems: list[Problem]


class Project:
    """Make one with `Project.open`."""

    def __init__(self, opened: opening.Opened, closing: ExitStack) -> None:
        folder, data, photos, editor = opened
        self.folder, self.data = folder, data
        self.cache = folder / opening.CACHE
        self.runs = folder / opening.RUNS
        self.outputs = folder / opening.OUTPUTS
        self.review = any(photo.labels for photo in photos.photos)
        self._editor = editor
        self._headers = Headers()
        self._listing_lock = threading.Lock()
        names: set[MaskName] = set()
        for kind in (DRAWN, ACCEPTED):
            names.update(*list_masks(folder / kind).values())
        self._store = LabelStore(folder, names, editor, DataLabels(photos, editor))
        self._listing = self._list(photos)
        self._closing = closing.pop_all()

    @classmethod
    def open(
        cls,
        data: str | os.PathLike[str],
        folder: str | os.PathLike[str],
        *,
        options: DataOptions = _DEFAULTS,
        classes: ClassTable | None = None,
        overwrite: bool = False,
    ) -> Self:
        """Make a project for the images in `data`, or go on with the one in `folder`. A refusal writes nothing.

        `options` say how to read labels that came with the images, and are remembered. A run's `classes` start a
        project that has none. `overwrite` allows a folder with other files, or other images; it deletes nothing.
        """
        with ExitStack() as closing:
            opened = opening.open_folder(Path(data), Path(folder), options, classes, overwrite, closing)
            return cls(opened, closing)

    def close(self) -> None:
        """Everything is saved already. This lets another process open the project."""
        self._editor.close()
        self._closing.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def finish_reading(self) -> None:
        """Read all of DATA's labels, unless an earlier start has. It may take long, and may add classes."""
        if self.review and not self._editor.definitions.file.all_labels_read:
            with suppress(ClosedError):
                self._store.brought.read_all()

    def problems(self) -> list[str]:
        """A sentence or two for each kind of fault in DATA or in the project."""
        by_kind = defaultdict(list)
        for problem in dict.fromkeys(self._listing.problems + self._store.brought.problems):
            by_kind[problem.kind].append(problem.message)
        sentences = []
        for first, *others in by_kind.values():
            if others:
                first += f" The same goes for {len(others)} more."
            sentences.append(first)
        if self._editor.problem:
            sentences.append(self._editor.problem)
        return sentences

    @property
    def images(self) -> Path:
        """The folder that holds the images. DATA itself may be a data set's YAML file."""
        return self._listing.data.root

    def items(self) -> tuple[Item, ...]:
        return self._listing.items

    def item(self, key: str) -> Item:
        return self._listing.by_key[key]

    def tiles(self, mosaic: str) -> tuple[Item, ...]:
        return tuple(self._listing.by_mosaic[mosaic])

    def refresh(self) -> bool:
        """List DATA again. Whether the items have changed."""
        with self._listing_lock:
            before = self._listing
            photos = list_data(self.data, self._editor.definitions.file, self.folder)
            listing = self._list(photos)
            has_other_labels = _label_files(photos) != _label_files(before.data)
            if listing.items == before.items and not has_other_labels:
                return False
            if has_other_labels:
                self._store.brought = DataLabels(photos, self._editor)
                self.review = bool(photos.pairs)
            self._listing = listing
            return True

    def info(self, item: Item) -> ImageInfo:
        """From the image's header, with the item's own height and width."""
        info = self._whole_info(item)
        if item.window:
            return info._replace(height=item.window.height, width=item.window.width)
        return info

    def pixels(self, item: Item, reduce: int = 1) -> Picture:
        self._whole_info(item)
        return read_image(item.path, item.window, reduce=reduce)

    def status(self, item: Item) -> Status:
        """Opens no file. Until the item's labels have been read, it goes by which files there are."""
        return self._store.status(item)

    def last_edited(self) -> Item | None:
        revisions = self._store.revisions()
        edited = [item for item in self.items() if item.mask in revisions]
        return max(edited, key=lambda item: revisions[item.mask], default=None)

    def has_changed_since(self, file: Path) -> bool:
        """Whether a mask or a class was changed after `file` was written."""
        since, classes = stamp_of(file), stamp_of(self.folder / CLASS_FILE)
        if since is None or classes is None:
            return False
        return max(self._editor.clock.last, classes.milliseconds) > since.milliseconds

    def labels(self, item: Item) -> Labels:
        return self._store.labels(item, self._whole_info(item))

    def edit(self, item: Item, edit: Edit, revision: int, edit_id: str | None = None) -> Labels:
        """Apply an edit that was made on `revision`. It is on the disk when this returns.

        An `edit_id` that was applied already is not applied again, so a request may be repeated.
        """
        self._editor.require_open()
        return self._store.edit(item, self._whole_info(item), edit, revision, edit_id)

    def classes(self) -> tuple[LabelClass, ...]:
        return tuple(map(LabelClass.of, self._editor.current().classes.live))

    def removed_classes(self) -> tuple[LabelClass, ...]:
        """Those that were merged or deleted, and can be restored."""
        classes = self._editor.current().classes
        return tuple(LabelClass.of(line) for line in classes.lines if line not in classes.live)

    def add_class(self, name: str, colour: str | None = None) -> LabelClass:
        return self._editor.add(name, colour)

    def change_class(self, value: int, *, name: str | None = None, colour: str | None = None) -> LabelClass:
        return self._editor.change(value, name, colour)

    def merge_class(self, value: int, into: int) -> None:
        self._editor.merge(value, into)

    def delete_class(self, value: int) -> None:
        self._editor.delete(value)

    def restore_class(self, value: int) -> LabelClass:
        return self._editor.restore(value)

    def values_for(self, table: ClassTable) -> list[int]:
        """The class that each of a model's classes is now, or UNLABELLED."""
        file, classes = self._editor.current()
        values = []
        for value in classes.values_of_rows(table, file.names):
            values.append(UNLABELLED if value is None else int(classes.lookup[value]))
        return values

    def _whole_info(self, item: Item) -> ImageInfo:
        info = self._headers.read(item.path)
        size = item.mask.mosaic
        if size and size != info[:2]:
            raise changed_size((self.folder / DRAWN / str(item.mask)).parent, size, item.path, info[:2])
        if not size and is_mosaic(info) and item.mask not in self._store.revisions():
            with self._listing_lock:
                self._listing = self._list(self._listing.data)
            raise DataError(f"{item.path} is a mosaic, and is now listed as tiles. Choose one of those.")
        return info

    def _list(self, data: Photos) -> _Listing:
        masks = {name.image: name for name in self._store.revisions()}
        items = list_items(data.photos, masks, self._headers)
        by_mosaic: dict[str, list[Item]] = {}
        for item in items:
            masks.pop(item.mask.image, None)
            if item.mosaic:
                by_mosaic.setdefault(item.mosaic, []).append(item)
        problems = list(data.findings.problems)
        for image, name in masks.items():
            mask = self.folder / DRAWN / str(name)
            problems.append(
                Problem("image gone", str(mask), image_is_gone(mask, data.root / image), fatal=False)
            )
        return _Listing(data, items, {item.key: item for item in items}, by_mosaic, problems)


def _label_files(data: Photos) -> dict[Path, Path]:
    return {pair.image: pair.labels.path for pair in data.pairs}
