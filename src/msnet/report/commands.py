"""The commands that a report offers, quoted for the shell of the machine that wrote it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msnet.data import DataOptions
from msnet.data.project.project_file import images_of
from msnet.evaluation.history import History
from msnet.shell import command_line


@dataclass(frozen=True)
class Commands:
    """For `run`, scored on `data`. They work from the folder in which the report was asked for."""

    run: Path = Path("RUN")
    data: Path = Path("DATA")
    split: str | None = None
    options: DataOptions = DataOptions()  # noqa: RUF009 (it is frozen)

    @classmethod
    def of_training(cls, run: Path) -> "Commands":
        history = History(run)
        return cls(run, history.val or history.data or cls.data)

    def overlay(self, names: Sequence[str]) -> str:
        folder = images_of(self.data)
        images = [_path(folder / name) for name in names]
        return _line("predict", _path(self.run), *images, "--out", self._beside("review"), "--overlay")

    def check(self) -> str:
        return _line("check", _path(self.data), *_flags(self._reading(self.data)))

    def evaluate(self) -> str:
        flags = _flags(vars(self.options) | {"split": self.split})
        report = self._beside("report.html")
        return _line("evaluate", _path(self.run), _path(self.data), *flags, "--report", report)

    def tune_threshold(self, classes: Sequence[str], miss_rate: float = 0.05) -> str:
        flags = _flags({"class": classes, "miss_rate": miss_rate, "split": "all"} | vars(self.options))
        return _line("tune-threshold", _path(self.run), _path(self.data), *flags)

    def train(self, steps: int | None = None) -> str:
        """Go on from the run's weights, on its own training folder."""
        history = History(self.run)
        data = history.data or self.data
        values = self._reading(data) | {"val": history.val, "steps": steps, "init": self.run}
        return _line("train", _path(data), *_flags(values), "--out", self._beside("next"))

    def _reading(self, data: Path) -> dict[str, object]:
        """The data options for a command that does not take them from the run."""
        history = History(self.run)
        given = {}
        if data.resolve() == self.data.resolve():
            given = {name: value for name, value in vars(self.options).items() if value}
        if history.data and data.resolve() == history.data:
            return history.data_options | history.options_for(data) | given
        return history.options_for(data) | given

    def _beside(self, ending: str) -> str:
        run = self.run.resolve()
        return _path(run.with_name(f"{run.name}-{ending}"))


def _flags(values: dict[str, object]) -> list[str]:
    words = []
    for name, given in values.items():
        flag = f"--{name.replace('_', '-')}"
        if given is True:
            words.append(flag)
        elif given:
            for value in given if isinstance(given, tuple | list) else [given]:
                text = _path(value) if isinstance(value, Path) else str(value)
                words += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return words


def _path(path: Path) -> str:
    """Relative where it can be, since reports are passed on. It never looks like an option."""
    if path.is_relative_to(Path.cwd()):
        path = path.relative_to(Path.cwd())
    if str(path).startswith("-"):
        return f".{os.sep}{path}"
    return str(path)


def _line(*words: str) -> str:
    return command_line(words)
