"""The work that nobody waits for: stored labels, doubts, and the look through the folder."""

import os
import sys
import threading
import time
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

from msnet.studio.project import Project
from msnet.studio.server.changes import Changes
from msnet.studio.server.model.overlay_model import OverlayModel

if TYPE_CHECKING:
    from msnet.studio.server.model.project_learner import ProjectLearner
    from msnet.studio.server.strip import Strip

_HOLD_SECONDS = 2.0  # after each thing that the user does
_PUBLISH_SECONDS = 3.0  # pages hear of the results no more often
_READING_SECONDS = 0.3
_ENOUGH_TO_DOUBT = 64  # stored images; the rest are read between the checks
_NICENESS = 10


class Activity(NamedTuple):
    text: str
    done: int
    total: int


class Background:
    """One thread that works in short steps. It rests while the user draws or a job runs, and sleeps when done."""

    def __init__(self, project: Project, model: OverlayModel, strip: "Strip", changes: Changes) -> None:
        self.activity: Activity | None = None
        self._project, self._model, self._strip = project, model, strip
        self._changes = changes
        self._items = project.items()
        self._wake = threading.Event()
        self._closed = threading.Event()
        self._held_until = 0.0
        self._published = 0.0
        self._has_learnt = False
        self._has_news = False
        self._list_again = False
        self._thread = threading.Thread(target=self._work, name="msnet-background", daemon=True)
        changes.subscribe(self._wake)

    def start(self) -> None:
        self._thread.start()

    def close(self) -> None:
        self._closed.set()
        self._wake.set()
        if self._thread.is_alive():
            self._thread.join()

    def hold(self) -> None:
        """Leave the cores to the user for a moment."""
        self._held_until = time.monotonic() + _HOLD_SECONDS
        self._wake.set()

    def look_for_new_images(self) -> None:
        self._list_again = True
        self.hold()

    def _work(self) -> None:
        if sys.platform == "linux":  # where a thread has a priority of its own
            with suppress(OSError):
                os.setpriority(os.PRIO_PROCESS, threading.get_native_id(), _NICENESS)
        while True:
            self._wake.clear()
            if self._closed.is_set():
                return
            held = self._held_until - time.monotonic()
            if held > 0:
                self._closed.wait(held)
                continue
            activity = None
            if not self._model.is_beside_a_job and "background" not in self._changes.problems:
                with self._changes.reporting("background", "The look through the folder has stopped."):
                    activity = self._step()
                    self._publish(activity)
            if activity is None:
                self._show(None)
                self._wake.wait()

    def _step(self) -> Activity | None:
        """Do a little, and say what it was part of. None when there is nothing to do."""
        if self._list_again:
            self._list_again = False
            self._project.refresh()
        if self._project.items() is not self._items:  # also where an image has turned out to be a mosaic
            self._items = self._project.items()
            self._strip.changed()
            self._model.reload()
        current = self._model.current
        if current is None or self._model.status == "loading":
            return None
        self._model.catch_up()

        activity = None
        if current.unread:
            activity = self._read_stored(current)
            if current.unread and activity.done < _ENOUGH_TO_DOUBT:
                return activity
        if current.unchecked and not self._is_held():
            current.check_one()
            self._has_news = True
            checked = len(current.doubts)
            activity = activity or Activity("Checking the labels", checked, checked + len(current.unchecked))
        has_unlabelled = len(self._strip.labelled_keys()) < len(self._items)
        if self._is_held() or (has_unlabelled and current.chooser.step()):
            activity = activity or Activity("Looking through the folder", *current.chooser.progress)
        return activity

    def _read_stored(self, current: "ProjectLearner") -> Activity:
        end = time.monotonic() + _READING_SECONDS
        while current.unread and time.monotonic() < end and not self._is_held():
            outdated = current.learn_one_stored()
            if outdated:
                self._model.edited(outdated)
        self._has_learnt = self._has_news = True
        return Activity(
            "Learning the labels", current.stored_count - len(current.unread), current.stored_count
        )

    def _is_held(self) -> bool:
        return time.monotonic() < self._held_until

    def _publish(self, activity: Activity | None) -> None:
        if activity and time.monotonic() < self._published + _PUBLISH_SECONDS:
            return
        self._published = time.monotonic()
        if self._has_learnt:
            self._model.changed()
        if self._has_news:
            self._strip.changed()
        self._has_learnt = self._has_news = False
        self._strip.refresh_suggestions()
        self._show(activity)
        if self._strip.suggested and self._model.current and not self._is_held():
            self._model.current.prepare(self._strip.suggested[0])  # so that "next image" is quick

    def _show(self, activity: Activity | None) -> None:
        if activity != self.activity:
            self.activity = activity
            self._changes.announce()
