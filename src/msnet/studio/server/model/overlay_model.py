"""Loads the model behind the user's back, and predicts with all edits so far."""

import atexit
import threading
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msnet.errors import DataError
from msnet.studio.project import Item, Labels, Project
from msnet.studio.server.changes import Changes
from msnet.studio.server.model.predictions import RecentPredictions, ShownPrediction

if TYPE_CHECKING:
    from msnet.studio.server.model.project_learner import ProjectLearner

_HEAD_START_SECONDS = 4  # for a new model to learn the stored labels before it is shown


class OverlayModel:
    """An edit is only noted. The next prediction learns all noted edits, so quick strokes cost one refit."""

    def __init__(self, project: Project, changes: Changes) -> None:
        self.status = "loading"  # or "ready" or "failed". An earlier model goes on predicting meanwhile
        self.version = 0
        self.current: ProjectLearner | None = None
        self.predictions = RecentPredictions()
        self.open_item: Item | None = None
        self.is_beside_a_job = False
        self._project, self._changes = project, changes
        self._lock = threading.Lock()  # held while the learner works for the user
        self._notes = threading.Lock()  # held only for moments, so that an edit never waits for the learner
        self._edited: dict[Item, Labels | None] = {}  # with the labels from before
        self._edited_since_load: set[Item] = set()
        self._loads = 0
        self._loader: threading.Thread | None = None
        self._run: Path | None = None

    @property
    def can_predict(self) -> bool:
        current = self.current
        return current is not None and (current.learner.can_predict or bool(self._edited))

    @property
    def doubts(self) -> Mapping[str, float]:
        current = self.current
        return current.doubts if current else {}

    def load(self, run: Path | None) -> None:
        """Start loading `run`, or the pretrained backbones."""
        self._changes.forget_problem("model")
        with self._notes:
            self._loads += 1
            self._run, self.status = run, "loading"
            self._edited_since_load = set()
            arguments = (run, self._loads, self._loader)
            self._loader = threading.Thread(target=self._load, args=arguments, name="msnet-load", daemon=True)
            self._loader.start()
        self._changes.announce()

    def reload(self) -> None:
        self.load(self._run)

    def close(self) -> None:
        self._loads += 1
        if self._loader:
            self._loader.join(1)
        if self._loader and self._loader.is_alive():
            atexit.register(self._loader.join, 10)  # Python aborts if it ends while a thread is inside torch

    def changed(self) -> None:
        """Tell the pages that their predictions may be out of date."""
        with self._notes:
            self.version += 1
        self._changes.announce()

    def edited(self, item: Item, before: Labels | None = None) -> None:
        with self._notes:
            self._edited_since_load.add(item)
            if self.current:
                self._edited.setdefault(item, before)
        self.changed()

    def remove_class(self, value: int, into: int | None = None) -> None:
        """Delete or merge a class, in the project and in the learner as one step."""
        with self._lock:
            self._catch_up()
            if into is None:
                self._project.delete_class(value)
            else:
                self._project.merge_class(value, into)
                if self.current:
                    self.current.merge_classes(value, into)
            self.predictions.clear()
        if self.status == "loading":
            self.reload()

    def restore_class(self, value: int) -> None:
        """The learner has forgotten which pixels were this class's, so it starts again."""
        with self._lock:
            self._project.restore_class(value)
            self.current = None
            self.predictions.clear()
        self.reload()

    def prepare(self, item: Item) -> None:
        """Make the features of the item that the user has opened, ahead of the first stroke."""
        with self._lock, self._cores():
            if self.current and item == self.open_item:
                self.current.prepare(item)

    def catch_up(self) -> None:
        with self._lock:
            self._catch_up()

    def predict(self, item: Item) -> ShownPrediction | None:
        with self._lock, self._cores():
            current = self.current
            if current is None:
                return None
            self._catch_up()
            current.learn(item)
            state = (current.id, current.learner.version)
            latest = self.predictions.latest(item)
            if latest and latest.model_state == state:
                return latest
            prediction = current.predict(item)
            if prediction is None:
                return None
            return self.predictions.add(item, state, prediction.labels, prediction.uncertainty)

    def suggest(self, count: int, skip: Collection[Item]) -> list[tuple[Item, str]]:
        current = self.current
        return current.suggest(count, skip) if current else []

    @contextmanager
    def _cores(self) -> Iterator[None]:
        """Beside a job, one thread. Several would wait for each other at every turn, and take seconds."""
        if not (self.is_beside_a_job and self.current):
            yield
            return
        import torch

        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        try:
            yield
        finally:
            torch.set_num_threads(threads)

    def _catch_up(self) -> None:
        current = self.current
        if current is None:
            return
        current.follow_classes()
        with self._notes:
            edited, self._edited = self._edited, {}
        could_predict = current.learner.can_predict
        for item, before in edited.items():
            with suppress(DataError):
                current.learn(item, before)
        if current.learner.can_predict != could_predict:
            self._changes.announce()

    def _load(self, run: Path | None, number: int, earlier: threading.Thread | None) -> None:
        if earlier:
            earlier.join()
        if number != self._loads:
            return
        loaded = None
        with self._changes.reporting("model", "The model could not be loaded. What you draw is still saved."):
            loaded = self._build(run, number)
        with self._lock, self._notes:
            if number != self._loads:
                return
            self.status = "ready" if loaded else "failed"
            if loaded:
                self.current = loaded
                self._edited = dict.fromkeys(self._edited_since_load)
        self.changed()

    def _build(self, run: Path | None, number: int) -> "ProjectLearner":
        from msnet.studio.server.model.project_learner import ProjectLearner

        loaded = ProjectLearner(self._project, run)
        if self.open_item:
            loaded.prepare(self.open_item)
        end = time.monotonic() + _HEAD_START_SECONDS
        while loaded.unread and time.monotonic() < end and number == self._loads:
            loaded.follow_classes()
            loaded.learn_one_stored()
        return loaded
