"""Everything that one start of the server holds."""

import secrets
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msnet.studio.project import Edit, Item, Labels, Project
from msnet.studio.server.changes import Changes
from msnet.studio.server.display import Previews
from msnet.studio.server.jobs import Jobs, Runs
from msnet.studio.server.model import Background, OverlayModel
from msnet.studio.server.strip import Strip


class Session:
    def __init__(self, project: Project, start: Path | None) -> None:
        """`start` is the run of --run."""
        self.id = secrets.token_hex(4)
        self.project = project
        self.changes = Changes()
        self.previews = Previews(project)
        self.runs = Runs(project, start)
        self.model = OverlayModel(project, self.changes)
        # Always the same one, since torch keeps its workers and kernels for each thread that calls it.
        self.model_thread = ThreadPoolExecutor(1, "msnet-model")
        self.strip = Strip(project, self.model, self.changes)
        self.jobs = Jobs(project, self.runs, self.model, self.changes)
        self.background = Background(project, self.model, self.strip, self.changes)

    def start(self) -> None:
        self.model.load(self.runs.for_overlay)
        self.background.start()
        self._start_reading()

    def close(self) -> None:
        self.jobs.close()
        self.background.close()
        self.model_thread.shutdown(cancel_futures=True)
        self.model.close()

    def open(self, item: Item) -> None:
        """The item that the user looks at goes before all other work."""
        if item != self.model.open_item:
            self.background.hold()
            self.model.open_item = item
            self.model_thread.submit(self.model.prepare, item)

    def edit(self, item: Item, edit: Edit, revision: int, edit_id: str | None) -> Labels:
        """Returns once the edit is on disk."""
        self.background.hold()
        before = self.project.labels(item)
        labels = self.project.edit(item, edit, revision, edit_id)
        if labels.revision != before.revision:
            self.model.edited(item, before)
            self.strip.changed()
        return labels

    def classes_changed(self) -> None:
        self.model.changed()
        self.strip.changed()

    def retry(self) -> None:
        """After the user has mended what a problem names."""
        self.changes.forget_problem("background")
        if "labels" in self.changes.problems:
            self._start_reading()
        if self.model.status == "failed":
            self.model.reload()

    def _start_reading(self) -> None:
        self.changes.forget_problem("labels")
        threading.Thread(target=self._finish_reading, name="msnet-reading", daemon=True).start()

    def _finish_reading(self) -> None:
        with self.changes.reporting("labels", "The folder's labels could not all be read."):
            self.project.finish_reading()
        self.classes_changed()
