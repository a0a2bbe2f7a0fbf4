"""Sorting what the user asked for into settings, data options and paths."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from msnet.data import DataOptions
from msnet.errors import SettingsError
from msnet.schema import field_names, parse, require_known
from msnet.settings import BUDGETS, Settings, overlay, read_settings_file, require_shallow


@dataclass(frozen=True)
class TrainingRequest:
    data: Path
    out: Path
    val: Path | None
    init: str | None
    settings: Settings
    options: DataOptions

    def values(self) -> dict[str, Any]:
        """What was asked for, as plain JSON that `make_request` takes back from any working directory."""
        values: dict[str, Any] = self.settings.given() | given_options(self.options)
        values |= {"val": self.val, "init": self.init}
        for key in ("val", "classes", "init"):
            if values.get(key) and Path(values[key]).exists():
                values[key] = Path(values[key]).resolve()
        return json.loads(json.dumps(overlay({}, values), default=str))


def given_options(options: DataOptions) -> dict[str, Any]:
    """Those that are set. A switch that is off was not given, and must not win over a settings file."""
    return {name: value for name, value in vars(options).items() if value}


def make_request(
    data: str | Path, out: str | Path, config: str | Path | None, given: Mapping[str, Any]
) -> TrainingRequest:
    """What is `given` wins over the TOML file `config`."""
    known = [*field_names(Settings), *field_names(DataOptions), "val", "init"]
    values = read_settings_file(Path(config)) if config else {}
    require_known(values, known, str(config))
    require_known(given, known, "the options")
    require_shallow(given, "the options")
    plain = dict(given)
    for key, value in given.items():
        if isinstance(value, np.generic | np.ndarray):
            plain[key] = value.tolist()
    values = overlay(values, plain)
    for key in ("ignore", "keep"):
        if isinstance(values.get(key), int | str):
            values[key] = (values[key],)
    source = f"the options or {config}" if config else "the options"
    settings = parse(Settings, {key: values[key] for key in field_names(Settings) if key in values}, source)
    options = parse(
        DataOptions, {key: values[key] for key in field_names(DataOptions) if key in values}, source
    )
    if len(budgets := [f"--{name}" for name in BUDGETS if name in values]) > 1:
        raise SettingsError(f"Give one budget, not {' and '.join(budgets)}.")
    if settings.scale and settings.scaling == "fit":
        raise SettingsError("--scale is for --scaling tile. With --scaling fit, set --size.")
    val, init = values.get("val"), values.get("init")
    return TrainingRequest(
        Path(data).expanduser(),
        Path(out).expanduser(),
        None if val is None else Path(str(val)).expanduser(),
        None if init is None else str(init),
        settings,
        options,
    )
