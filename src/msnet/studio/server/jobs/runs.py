"""A project's models, the commands that make and use them, and where their results lie."""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, field_validator

from msnet.studio.project import Project

KINDS = ("train", "predict", "measure", "export", "report")

FEWEST_STEPS = 50  # a model that was trained for fewer is clearly behind the one that follows the brush

# As in msnet.store, which imports torch. The source file is written as a training begins.
_WEIGHTS, _CONFIG, _SOURCE = "model.safetensors", "config.json", "source.json"
_REPORT = "report.html"
_AMOUNT = re.compile(r"[0-9.][\w .,^*+-]{0,40}")
_RESULTS = {
    "predict": ("masks",),
    "measure": ("objects.csv", "areas.csv"),
    "export": ("model.onnx", "msnet_runner.py"),
}


class JobOptions(BaseModel, extra="forbid"):
    minutes: Annotated[float, Field(ge=0.05, le=1440)] = 2
    pixel_size: str = ""
    min_area: str = ""

    @field_validator("pixel_size", "min_area")
    @classmethod
    def _check_amount(cls, text: str) -> str:
        """The command reads it, so it must only not pass for an option."""
        if text and not _AMOUNT.fullmatch(text):
            raise ValueError("give a number, and its unit if it has one")
        return text


class Runs:
    """Each training gets the next number in PROJECT/runs, so that no model is ever replaced."""

    def __init__(self, project: Project, start: Path | None) -> None:
        self._project = project
        self._start = start
        self.newest: Path | None = None
        self.for_overlay: Path | None = None  # the newest with enough steps, or else the run of --run
        self.current: Path | None = None  # for the jobs: the same, or where there is none, the newest
        self.refresh()

    def refresh(self) -> None:
        """Look for new models."""
        runs = self._with_models()
        enough = filter(_has_enough_steps, runs)
        self.newest = next(iter(runs), None)
        self.for_overlay = next(enough, self._start)
        self.current = self.for_overlay or self.newest

    def warning(self) -> str | None:
        """Why the jobs would not give what the overlay shows, or what the last training made."""
        if self.newest and self.newest != self.for_overlay:
            kept = "the earlier model stays in use" if self.for_overlay else "the overlay stays as it was"
            return (
                f"runs/{self.newest.name} had fewer than {FEWEST_STEPS} steps, too few to rely on, so {kept}. "
                "Train for longer."
            )
        if self.current and self._project.has_changed_since(self.current / _SOURCE):
            return "The labels have changed since the last training. Train again to have that in the results below."
        return None

    def arguments(self, kind: str, options: JobOptions) -> list[str]:
        """What follows `msnet` in a job's command."""
        project = self._project
        words: list[str | Path]
        run, out = self.current or self._next(), self._outputs()
        if kind == "train":
            words = ["train", project.folder, "--out", self._next(), "--time", f"{options.minutes:g}m"]
            if self._start:
                words += ["--init", self._start]
        elif kind == "export":
            words = ["export", run, "--out", out / "model.onnx", "--runner"]
        elif kind == "report":
            words = ["evaluate", run, project.folder, "--report", out / _REPORT]
        else:
            words = ["predict", run, project.images, "--out", out / "masks"]
        if kind == "measure":
            words += ["--objects", out / "objects.csv", "--areas", out / "areas.csv"]
            if options.pixel_size:
                words += ["--pixel-size", options.pixel_size]
            if options.min_area:
                words += ["--min-area", options.min_area]
        return [str(word) for word in words]

    def folder(self, kind: str) -> Path | None:
        """Where the job's results are, if it has any."""
        if kind == "train":
            return self.current
        if self.results(kind):
            return self._outputs()
        return None

    def results(self, kind: str) -> dict[str, Path]:
        """The current model's, by the name of their download. A folder is sent as a zip file."""
        results = {}
        for name in _RESULTS.get(kind, ()):
            path = self._outputs() / name
            if self._is_in_project(path):
                results[f"{name}.zip" if path.is_dir() else name] = path
        return results

    def report(self) -> Path | None:
        if self.current is None:
            return None
        for path in (self._outputs() / _REPORT, self.current / _REPORT):
            if self._is_in_project(path) and path.is_file():
                return path
        return None

    def _is_in_project(self, path: Path) -> bool:
        """Also where it is a link."""
        return path.exists() and path.resolve().is_relative_to(self._project.folder.resolve())

    def _outputs(self) -> Path:
        """Each model has a folder of its own."""
        run = self.current or self._next()
        if run.parent.resolve() == self._project.runs.resolve():
            return self._project.outputs / run.name
        return self._project.outputs / f"start-{hashlib.sha256(os.fsencode(run)).hexdigest()[:6]}"

    def _numbered(self) -> list[Path]:
        """Newest first."""
        runs = [path for path in self._project.runs.glob("*") if path.name.isdecimal()]
        return sorted(runs, key=lambda path: -int(path.name))

    def _next(self) -> Path:
        # Outputs count too, or those of a deleted run would pass for the next one's.
        taken = [*self._project.runs.glob("*"), *self._project.outputs.glob("*")]
        numbers = [int(path.name) for path in taken if path.name.isdecimal()]
        return self._project.runs / str(max(numbers, default=0) + 1)

    def _with_models(self) -> list[Path]:
        """Newest first. With --run, only models that were trained on from that run count."""
        runs = []
        for run in self._numbered():
            has_model = (run / _WEIGHTS).is_file() and (run / _CONFIG).is_file()
            if has_model and (self._start is None or _began_from(run) == self._start):
                runs.append(run)
        return runs


def _has_enough_steps(run: Path) -> bool:
    try:
        return json.loads((run / _CONFIG).read_bytes())["settings"]["steps_taken"] >= FEWEST_STEPS
    except (OSError, ValueError, KeyError, TypeError):  # not from `msnet train`; loading names any damage
        return True


def _began_from(run: Path) -> Path | None:
    from msnet.training.run.run_folder import read_source

    init = read_source(run).get("request", {}).get("init")
    return Path(init).resolve() if init else None
