"""config.json: all that prediction needs besides the weights. It holds no paths and no file names."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from msnet.classes import ClassTable
from msnet.errors import MSNetError, RunError
from msnet.files import write_text
from msnet.models import PaperSpec, PracticalSpec, Spec
from msnet.preprocessing import Preprocessing
from msnet.schema import parse

CONFIG = "config.json"
FORMAT = "msnet"
FORMAT_VERSION = 1

_FAMILIES: dict[str, Any] = {"paper": PaperSpec, "practical": PracticalSpec}


@dataclass(frozen=True)
class RunConfig:
    architecture: Spec
    classes: ClassTable
    preprocessing: Preprocessing
    settings: dict[str, Any] = field(default_factory=dict)  # how it was trained
    data: dict[str, Any] = field(default_factory=dict)  # options for reading more data the same way
    temperature: float = 1.0  # logits are divided by this to give calibrated confidence
    crf: dict[str, Any] | None = None  # tuned CRF settings
    scores: dict[str, Any] = field(default_factory=dict)  # on validation images

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            **{each.name: getattr(self, each.name) for each in dataclasses.fields(self)},
            "architecture": dataclasses.asdict(self.architecture),
            "classes": self.classes.to_dict(),
            "preprocessing": dataclasses.asdict(self.preprocessing),
        }


def write_config(run: Path, config: RunConfig) -> None:
    write_text(Path(run) / CONFIG, json.dumps(config.to_dict(), indent=2, ensure_ascii=False) + "\n")


def read_config(run: Path) -> RunConfig:
    path = Path(run) / CONFIG
    if not path.is_file():
        raise RunError(f"{run} has no {CONFIG}, so it is not a run folder. Give the --out of `msnet train`.")
    try:
        stored = json.loads(path.read_bytes())
    except ValueError as error:
        raise RunError(f"{path} is cut short or is not JSON ({error}). Copy the run folder again.") from None
    return parse_config(stored, path)


def parse_config(stored: Any, path: Path) -> RunConfig:
    """The reverse of `RunConfig.to_dict`. Errors name `path`."""
    if not isinstance(stored, dict) or stored.get("format") != FORMAT:
        raise RunError(f"{path} was not written by MSNet. Give the --out of `msnet train`.")
    try:
        if stored["format_version"] > FORMAT_VERSION:
            raise RunError(
                f"{path} is in format {stored['format_version']}, and this MSNet reads up to "
                f"{FORMAT_VERSION}. Upgrade MSNet."
            )
        return RunConfig(
            architecture=parse(_FAMILIES[stored["architecture"]["family"]], stored["architecture"], CONFIG),
            classes=ClassTable.from_dict(stored["classes"]),
            preprocessing=parse(Preprocessing, stored["preprocessing"], CONFIG),
            settings=dict(stored["settings"]),
            data=dict(stored["data"]),
            temperature=float(stored["temperature"]),
            crf=stored["crf"] and dict(stored["crf"]),
            scores=dict(stored["scores"]),
        )
    except RunError:
        raise
    except (MSNetError, KeyError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise RunError(
            f"{path} is damaged, or from a newer MSNet: {cause}. Copy the run folder again, or upgrade."
        ) from error
