"""The order of the items: in the page's strip, and for "next image"."""

import statistics
import threading
from collections import deque
from collections.abc import Collection, Sequence
from typing import Literal

from msnet.studio.project import Item, Project
from msnet.studio.server.changes import Changes
from msnet.studio.server.model import OverlayModel

Order = Literal["name", "suggested", "doubtful"]
Show = Literal["all", "labelled", "empty"]

_SUGGESTIONS = 8
_SKIPPED = 200  # so many of the items that the user has moved on from are not suggested again
_LEAST_DOUBT = 0.15  # to be marked
_DEVIATIONS = 3


def doubt_limit(doubts: Collection[float]) -> float:
    """Larger doubts are marked. In a hard folder the model disagrees with all labels, so they must stand out."""
    if not doubts:
        return _LEAST_DOUBT
    usual = statistics.median(doubts)
    deviation = statistics.median(abs(doubt - usual) for doubt in doubts)
    return max(_LEAST_DOUBT, usual + _DEVIATIONS * deviation)


class Strip:
    def __init__(self, project: Project, model: OverlayModel, changes: Changes) -> None:
        self.version = 0
        self.suggested: list[Item] = []  # best first
        self._project, self._model, self._changes = project, model, changes
        self._lock = threading.Lock()
        self._labelled: frozenset[str] | None = None
        self._doubt_limit: float | None = None
        self._skipped: deque[Item] = deque(maxlen=_SKIPPED)
        self._reviewed: set[str] = set()

    def changed(self) -> None:
        with self._lock:
            self._labelled = self._doubt_limit = None
            self.version += 1
        self._changes.announce()

    def labelled_keys(self) -> frozenset[str]:
        with self._lock:
            if self._labelled is None:
                project = self._project
                self._labelled = frozenset(
                    item.key for item in project.items() if project.status(item).labelled
                )
            return self._labelled

    def is_doubtful(self, item: Item) -> bool:
        doubts = self._model.doubts
        if item.key not in doubts:
            return False
        with self._lock:
            if self._doubt_limit is None:
                self._doubt_limit = doubt_limit(list(doubts.values()))
            return doubts.get(item.key, 0) > self._doubt_limit

    def listing(self, order: Order = "name", show: Show = "all", find: str = "") -> Sequence[Item]:
        items: Sequence[Item] = self._project.items()
        if show != "all":
            labelled, wanted = self.labelled_keys(), show == "labelled"
            items = [item for item in items if (item.key in labelled) == wanted]
        if find:
            items = [item for item in items if find.casefold() in item.name.casefold()]
        if order == "suggested":
            return self._in_working_order(items)
        if order == "doubtful":
            doubts = self._model.doubts
            return sorted(items, key=lambda item: -doubts.get(item.key, -1))
        return items

    def _in_working_order(self, items: Sequence[Item]) -> list[Item]:
        """The labelled ones from the oldest edit on, then the suggestions. A first stroke hardly moves an item."""
        labelled = self.labelled_keys()
        ranks = {item.key: rank for rank, item in enumerate(self.suggested)}
        done = [item for item in items if item.key in labelled]
        done.sort(key=lambda item: self._project.status(item).revision)
        others = [item for item in items if item.key not in labelled]
        others.sort(key=lambda item: ranks.get(item.key, len(ranks)))
        return done + others

    def refresh_suggestions(self) -> None:
        suggested = [item for item, _ in self._model.suggest(_SUGGESTIONS, list(self._skipped))]
        if suggested != self.suggested:
            self.suggested = suggested
            self.changed()

    def next_to_label(self, after: Item | None) -> tuple[Item | None, str]:
        if after:
            self._skipped.append(after)
        skipped, labelled = list(self._skipped), self.labelled_keys()
        for item, reason in self._model.suggest(_SUGGESTIONS, skipped):
            if item.key not in labelled:
                return item, reason

        # The model is not loaded, or all were offered: first what was never skipped, then the longest ago.
        turns = {item.key: turn for turn, item in enumerate(skipped)}
        others = [item for item in self.listing(show="empty") if item != after]
        if not others:
            return None, "Every other image has labels."
        return min(others, key=lambda item: turns.get(item.key, -1)), "It has no labels yet."

    def next_to_review(self, after: Item | None) -> tuple[Item | None, str]:
        if after:
            self._reviewed.add(after.key)
        for item in self.listing("doubtful", "labelled"):
            if item.key in self._reviewed:
                continue
            if item.key in self._model.doubts:
                return item, "Of those that are left, the model disagrees most with its labels."
            return item, "The model has not checked its labels yet."
        self._reviewed.clear()
        return None, "You have seen every labelled image."
