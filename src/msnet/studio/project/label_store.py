"""Each item's labels: reading its two masks, and saving an edit of them."""

import threading
from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from msnet.data.labels import codes_in, runs
from msnet.data.project.class_set import UNLABELLED, ClassSet
from msnet.data.project.masks import ACCEPTED, DRAWN, MaskName, Plane, StoredMask, changed_size
from msnet.errors import DataError, MSNetError
from msnet.images import ImageInfo
from msnet.images.encoders import palette_png
from msnet.studio.project.class_editor import ClassEditor
from msnet.studio.project.data_labels import DataLabels
from msnet.studio.project.durable import Stamp, save_together, stamp_of
from msnet.studio.project.edits import Change, Edit, Layers, Redo, Undo, change_of
from msnet.studio.project.items import Item
from msnet.studio.project.undo import UndoHistory

_KEPT_ITEMS = 4  # whose masks stay decoded
_KEPT_EDIT_IDS = 256  # for each item


class ConflictError(MSNetError):
    """An edit does not fit the labels as they are now. Nothing was changed."""

    def __init__(self, message: str, revision: int | None = None) -> None:
        super().__init__(message)
        self.revision = revision  # the present one, where the edit was made on another


class Status(NamedTuple):
    labelled: bool
    revision: int


@dataclass(frozen=True)
class Labels:
    """(H, W) class values, or UNLABELLED. No pixel is both drawn and accepted."""

    drawn: Plane
    accepted: Plane
    revision: int
    can_undo: bool
    can_redo: bool
    problem: str | None  # why the labels that came with the image are not among them

    def combined(self) -> Plane:
        return np.minimum(self.drawn, self.accepted)

    def pixels(self) -> dict[int, int]:
        """How many each class has."""
        flat = self.combined().ravel()
        starts, lengths = runs(flat)
        counts = np.bincount(flat[starts], lengths)[:UNLABELLED]
        return {int(value): int(counts[value]) for value in np.flatnonzero(counts)}


@dataclass
class _State:
    """What is kept of an item when its masks are not. Each pair is of the drawn mask and the accepted one."""

    stamps: tuple[Stamp | None, ...] = (None, None)
    revision: int = 0
    values: list[Plane] | None = None  # those that occur, once the masks have been read
    brought_as: str | None = None  # DRAWN or ACCEPTED: the mask for which DATA's own labels stand in
    problem: str | None = None
    edit_ids: list[str] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)


class LabelStore:
    """A revision is the time of an item's newest mask, so it outlasts a restart, and notices any other program."""

    def __init__(
        self, folder: Path, names: Iterable[MaskName], editor: ClassEditor, brought: DataLabels
    ) -> None:
        self._folder, self._editor, self._clock = folder, editor, editor.clock
        self.brought = brought
        self._history = UndoHistory()
        self._lock = threading.Lock()
        self._layers: OrderedDict[MaskName, Layers] = OrderedDict()
        self._states: dict[MaskName, _State] = {}
        for name in names:
            stamps = self._stamps(name)
            self._states[name] = _State(stamps, _newest(stamps))
            self._clock.observe(_newest(stamps))

    def revisions(self) -> dict[MaskName, int]:
        """Of the items that have a mask."""
        with self._lock:
            return {name: state.revision for name, state in self._states.items() if any(state.stamps)}

    def status(self, item: Item) -> Status:
        state = self._states.get(item.mask) or _UNTOUCHED
        labelled = any(state.stamps) or item.photo.labels is not None
        revision = state.revision
        if labelled:
            revision = max(revision, self._editor.revision)
        values = state.values
        if values:
            lookup = self._editor.definitions.classes.lookup
            labelled = bool((lookup[np.concatenate(values)] != UNLABELLED).any())
        return Status(labelled, revision)

    def labels(self, item: Item, info: ImageInfo) -> Labels:
        """`info` is of the item's whole image."""
        state = self._state(item)
        with state.lock:
            return self._shown(item, state, self._load(item, info, state))

    def edit(self, item: Item, info: ImageInfo, edit: Edit, revision: int, edit_id: str | None) -> Labels:
        state = self._state(item)
        with state.lock:
            layers = self._load(item, info, state)
            if edit_id in state.edit_ids:
                return self._shown(item, state, layers)
            classes = self._editor.current().classes
            present = self.status(item).revision
            if revision != present:
                raise ConflictError(
                    f"The labels of {item.name} were changed elsewhere in the meantime.", present
                )

            if isinstance(edit, Undo | Redo):
                redo = isinstance(edit, Redo)
                change = self._history.peek(item.key, redo=redo)
                if change is None:
                    raise ConflictError(f"There is nothing to {'redo' if redo else 'undo'}.")
                layers = self._save(item, state, layers, change, classes)
                self._history.shift(item.key, redo=redo)
            else:
                change = change_of(edit, layers, classes.lookup)
                if change is not None:
                    layers = self._save(item, state, layers, change, classes)
                    self._history.add(item.key, change)
            if edit_id is not None:
                state.edit_ids = [*state.edit_ids[-_KEPT_EDIT_IDS:], edit_id]
            return self._shown(item, state, layers)

    def _state(self, item: Item) -> _State:
        with self._lock:
            return self._states.setdefault(item.mask, _State())

    def _stamps(self, name: MaskName) -> tuple[Stamp | None, ...]:
        return tuple(stamp_of(self._folder / kind / str(name)) for kind in (DRAWN, ACCEPTED))

    def _load(self, item: Item, info: ImageInfo, state: _State) -> Layers:
        shape = item.window[2:] if item.window else info[:2]
        stamps = self._stamps(item.mask)
        with self._lock:
            layers = self._layers.get(item.mask)
        if stamps != state.stamps:  # another program has saved a mask
            state.stamps, state.revision = stamps, self._clock.next(after=state.revision)
            self._history.forget(item.key)
            with self._lock:
                self._layers.pop(item.mask, None)
        elif layers is not None and layers.shape[1:] == shape:
            return layers

        layers = np.full((2, *shape), UNLABELLED, np.uint8)
        state.problem = state.brought_as = None
        if item.photo.labels:
            state.brought_as = ACCEPTED if self.brought.is_predicted(item) else DRAWN
        for layer, kind in zip(layers, (DRAWN, ACCEPTED), strict=True):
            mask = StoredMask.read(self._folder / kind, item.mask)
            if mask and mask.window[2:] != shape:
                raise changed_size(mask.path, mask.window[2:], item.path, shape)
            if mask:
                layer[:] = mask.values()
            elif kind == state.brought_as:
                try:
                    layer[:] = self.brought.read(item, info)
                except DataError as error:
                    state.problem = str(error)
        self._keep(item, state, layers)
        return layers

    def _save(self, item: Item, state: _State, layers: Layers, change: Change, classes: ClassSet) -> Layers:
        layers = change.applied_to(layers)
        files: dict[Path, bytes | None] = {}
        for kind, layer, flips in zip((DRAWN, ACCEPTED), layers, change.flips, strict=True):
            if not flips.any():
                continue
            path = self._folder / kind / str(item.mask)
            if layer.min() == UNLABELLED and kind != state.brought_as:
                files[path] = None
            else:
                files[path] = palette_png(layer, _palette(classes))
        revision = self._clock.next(after=state.revision)
        save_together(files, revision)
        state.stamps, state.revision = self._stamps(item.mask), revision
        if state.stamps[0]:
            state.problem = None
        self._keep(item, state, layers)
        return layers

    def _keep(self, item: Item, state: _State, layers: Layers) -> None:
        state.values = [codes_in(layer) for layer in layers]
        with self._lock:
            self._layers[item.mask] = layers
            self._layers.move_to_end(item.mask)
            if len(self._layers) > _KEPT_ITEMS:
                self._layers.popitem(last=False)

    def _shown(self, item: Item, state: _State, layers: Layers) -> Labels:
        self._editor.current()
        # The revision first: if the classes change just now, the labels must not pass for newer than they are.
        revision = self.status(item).revision
        lookup = self._editor.definitions.classes.lookup.tobytes()
        shown = np.frombuffer(bytearray(layers.data).translate(lookup), np.uint8).reshape(layers.shape)
        if state.stamps[1] or state.brought_as == ACCEPTED:
            np.copyto(shown[1], UNLABELLED, where=shown[0] != UNLABELLED)
        shown.flags.writeable = False
        can_undo, can_redo = self._history.can_undo(item.key), self._history.can_redo(item.key)
        return Labels(shown[0], shown[1], revision, can_undo, can_redo, state.problem)


_UNTOUCHED = _State()


def _newest(stamps: Iterable[Stamp | None]) -> int:
    return max((stamp.milliseconds for stamp in stamps if stamp), default=0)


def _palette(classes: ClassSet) -> Plane:
    """(256, 3), so that a mask can be looked at. Only its values count."""
    palette = np.full((256, 3), 255, np.uint8)
    for line in classes.lines:
        palette[line.value] = line.colour
    return palette
