"""Runs one job at a time, and says how each stands."""

import threading
from typing import Any

from msnet.shell import command_line
from msnet.studio.project import ConflictError, Project
from msnet.studio.server.changes import Changes
from msnet.studio.server.jobs.child import Child
from msnet.studio.server.jobs.runs import JobOptions, Runs
from msnet.studio.server.model.overlay_model import OverlayModel


class Jobs:
    def __init__(self, project: Project, runs: Runs, model: OverlayModel, changes: Changes) -> None:
        self._project, self._runs, self._model, self._changes = project, runs, model, changes
        self._lock = threading.Lock()
        self._children: dict[str, Child] = {}  # the last of each kind
        self._options: dict[str, JobOptions] = {}
        self._running: str | None = None
        self._closed = False

    def start(self, kind: str, options: JobOptions) -> None:
        with self._lock:
            obstacle = self._obstacle(kind)
            if obstacle:
                raise ConflictError(obstacle)
            self._children[kind] = Child(
                self._runs.arguments(kind, options), self._changes.announce, self._ended
            )
            self._options[kind] = options
            self._running = kind
            self._model.is_beside_a_job = True
        self._changes.announce()

    def stop(self, kind: str) -> None:
        with self._lock:
            if kind == self._running:
                self._children[kind].stop()
        self._changes.announce()

    def close(self) -> None:
        with self._lock:
            self._closed = True
            children = list(self._children.values())
            if self._running:
                self._children[self._running].stop()
        for child in children:
            child.wait()

    def describe(self, kind: str) -> dict[str, Any]:
        """The job as the page shows it."""
        with self._lock:
            obstacle = self._obstacle(kind)
            job: dict[str, Any] = {
                "status": "idle",
                "available": obstacle is None,
                "why_not": obstacle,
                "command": command_line(self._runs.arguments(kind, self._options.get(kind, JobOptions()))),
                "progress": None,
                "message": "",
                "warning": None,
                "log": [],
                "folder": None,
                "downloads": [],
            }
            child = self._children.get(kind)
            if child:
                job.update(
                    status=child.status, progress=child.progress, message=child.message, log=list(child.log)
                )
            if child and kind == self._running:
                # It counts as running until its model has been taken up.
                job["status"] = "stopping" if child.was_stopped else "running"
                job["command"] = command_line(child.arguments)
                return job
            if kind == "train":
                job["warning"] = self._runs.warning()
            folder = self._runs.folder(kind)
            job["folder"] = folder and str(folder)
            for name in self._runs.results(kind):
                job["downloads"].append({"name": name, "url": f"api/jobs/{kind}/files/{name}"})
            return job

    def _obstacle(self, kind: str) -> str | None:
        if self._running or self._closed:
            return "Wait for the job that is running, or stop it."
        if kind != "train" and self._runs.current is None:
            return "Train a model first."
        if kind in ("train", "report"):
            project = self._project
            has_labels = any(project.status(item).labelled for item in project.items())
            if len(project.classes()) < 2 or not has_labels:
                return "Name two classes, and paint a little of each."
        return None

    def _ended(self) -> None:
        with self._lock:
            kind, self._running = self._running, None
            self._model.is_beside_a_job = False
            if kind == "train" and not self._closed:
                self._take_up_model(self._children[kind])
        self._changes.announce()

    def _take_up_model(self, training: Child) -> None:
        runs = self._runs
        newest, current, for_overlay = runs.newest, runs.current, runs.for_overlay
        runs.refresh()
        if runs.current != current:
            self._children = {"train": training}  # the others were about the earlier model
        if runs.for_overlay != for_overlay:
            self._model.load(runs.for_overlay)
        if runs.newest == newest and training.was_stopped:
            training.message = "Stopped before the first step, so there is no new model."
