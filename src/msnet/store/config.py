"""config.json: all that prediction needs besides the weights. It holds no paths and no file names."""

import dataclasses
import json
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from msnet.classes import ClassTable
from msnet.errors import MSNetError, RunError
from msnet.files import write_text
from msnet.measure.verdicts.rule import VerdictRule, parse_rule
from msnet.models import Spec, parse_spec
from msnet.preprocessing import Preprocessing
from msnet.schema import parse

CONFIG = "config.json"
FORMAT = "msnet"
FORMAT_VERSION = 2

_TEMPERATURES = (0.01, 100.0)
_LARGEST_SIZE = 8192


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
    checksum: str | None = None  # of the saved weights; format 1 has none
    verdict: VerdictRule | None = None  # from tune-threshold

    def to_dict(self) -> dict[str, Any]:
        stored = {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            **{each.name: getattr(self, each.name) for each in dataclasses.fields(self)},
            "architecture": dataclasses.asdict(self.architecture),
            "classes": self.classes.to_dict(),
            "preprocessing": dataclasses.asdict(self.preprocessing),
        }
        del stored["verdict"]
        if self.verdict:
            stored["verdict"] = dataclasses.asdict(self.verdict)
        return stored


def write_config(run: Path, config: RunConfig) -> None:
    write_text(Path(run) / CONFIG, json.dumps(config.to_dict(), indent=2, ensure_ascii=False) + "\n")


def read_config(run: Path) -> RunConfig:
    path = Path(run) / CONFIG
    if not path.is_file():
        raise RunError(f"{run} has no {CONFIG}, so it is not a run folder. Give the --out of `msnet train`.")
    try:
        stored = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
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
        config = RunConfig(
            architecture=parse_spec(stored["architecture"], CONFIG),
            classes=ClassTable.from_dict(stored["classes"]),
            preprocessing=parse(Preprocessing, stored["preprocessing"], CONFIG),
            settings=dict(stored["settings"]),
            data=dict(stored["data"]),
            temperature=float(stored["temperature"]),
            crf=stored["crf"] and dict(stored["crf"]),
            scores=dict(stored["scores"]),
            checksum=stored["checksum"] if stored["format_version"] > 1 else None,
        )
        require_in_range(config)
        if stored.get("verdict") is not None:
            rule = parse_rule(stored["verdict"], config.classes.names, config.preprocessing.bands)
            config = dataclasses.replace(config, verdict=rule)
        return config
    except RunError:
        raise
    except (MSNetError, AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise RunError(
            f"{path} is damaged, or from a newer MSNet: {cause}. Copy the run folder again, or upgrade."
        ) from error


def require_in_range(config: RunConfig) -> None:
    """Raise ValueError for a value with which the model would still predict, and wrongly."""
    pixels, classes = config.preprocessing, config.classes
    channels = 3 if pixels.bands == 1 else pixels.bands
    numbers = [*pixels.low, *pixels.high, *pixels.mean, *pixels.std]
    numbers += [value for value in (config.crf or {}).values() if isinstance(value, float)]
    widths = [high - low for low, high in zip(pixels.low, pixels.high, strict=False)]
    lowest, highest = _TEMPERATURES
    rules = {
        f"temperature must lie from {lowest:g} to {highest:g}": lowest <= config.temperature <= highest,
        "every number must be finite": all(map(math.isfinite, numbers)),
        f"size must lie from 1 to {_LARGEST_SIZE}": 1 <= pixels.size <= _LARGEST_SIZE,
        "span must be at least 1": pixels.span >= 1,
        "the preprocessing must have the model's bands": channels == config.architecture.bands,
        "low and high need a value for each band": len(pixels.low) == len(pixels.high) == pixels.bands,
        "mean and std need a value for each channel": len(pixels.mean) == len(pixels.std) == channels,
        "high must be above low": min(widths, default=1) > 0,
        "std must be above 0": min(pixels.std, default=1) > 0,
        "dtype must be a type of number": np.dtype(pixels.dtype).kind in "buif",
        "each class needs a value of its own": len(set(classes.values)) == len(classes),
    }
    for rule, holds in rules.items():
        if not holds:
            raise ValueError(rule)
