"""The rows of an ablation: the models or named settings that were asked for, and their controls."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msnet.errors import SettingsError
from msnet.models import PAPER_MODELS, Spec
from msnet.settings import overlay
from msnet.training.plan.request import make_request
from msnet.training.plan.start import requested_spec


@dataclass(frozen=True)
class Row:
    name: str
    options: dict[str, Any]  # for `msnet.train`
    time_of: str | None = None  # train for as long as this earlier row did, in place of the budget
    slave: bool = False  # score the model's Slave, and not its Master


def plan_rows(
    common: Mapping[str, Any], models: Sequence[str], named: Mapping[str, Any], *, controls: bool
) -> list[Row]:
    """The first row is the baseline. Controls are for the last row that has backward links."""
    if not models and not named:
        models = PAPER_MODELS
    asked = {name: {"model": name} for name in models} | dict(named)
    rows, pair = [], None
    for name, own in asked.items():
        # Names go into folders, Markdown and spreadsheets as they are.
        if not re.fullmatch(r"[^\W_][\w .,=+-]{0,59}", name) or not isinstance(own, dict):
            raise SettingsError(
                f"{name!r} cannot name a row. Start each with a line like [runs.my-idea], using letters, "
                "digits, spaces and . , = + - only."
            )
        rows.append(Row(name, overlay(common, {key.lower().replace("-", "_"): own[key] for key in own})))
        spec = requested_spec(make_request("", "", None, rows[-1].options).settings)
        if "seed" in rows[-1].options:
            raise SettingsError("An ablation sets the seeds itself. Give their number with --seeds.")
        if spec.backward_span and spec.has_slave:
            pair = rows[-1], spec
    return rows + (_controls(*pair) if controls and pair else [])


def _controls(pair: Row, spec: Spec) -> list[Row]:
    """What tells feedback from capacity: a pair has twice the weights, and takes twice the time."""
    unlinked = {key: value for key, value in pair.options.items() if key != "link"}
    rows = []
    for control in spec.controls:
        name = f"{pair.name}: {control.title}"
        if control.changes is None:
            rows.append(Row(name, pair.options, slave=True))
        else:
            options = overlay(unlinked, {"backward_span": 0, "architecture": control.changes})
            rows.append(Row(name, options, time_of=pair.name if control.equal_time else None))
    return rows
