"""The rows of an ablation: the models or named settings that were asked for, and their controls."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from msnet.errors import SettingsError
from msnet.models import MODELS, PaperSpec
from msnet.settings import overlay
from msnet.training.request import make_request
from msnet.training.start import requested_spec

PAPER_MODELS = tuple(name for name, spec in MODELS.items() if isinstance(spec, PaperSpec))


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
    asked = {name: {"model": name} for name in models or (() if named else PAPER_MODELS)} | dict(named)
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
            pair = rows[-1], isinstance(spec, PaperSpec)
    return rows + (_controls(*pair) if controls and pair else [])


def _controls(pair: Row, paper: bool) -> list[Row]:
    """What tells feedback from capacity: a pair has twice the weights, and takes twice the time."""

    def changed(**architecture: Any) -> dict[str, Any]:
        unlinked = {key: value for key, value in pair.options.items() if key != "link"}
        return overlay(unlinked, {"backward_span": 0, "architecture": architecture})

    if not paper:
        return [
            Row(f"{pair.name}: links cut", changed()),
            Row(f"{pair.name}: Slave alone", changed(slave_only=True)),
        ]
    return [
        Row(f"{pair.name}: single net, equal time", changed(), time_of=pair.name),
        Row(f"{pair.name}: links cut, twins averaged", changed(average_twins=True)),
        Row(f"{pair.name}: Slave alone", pair.options, slave=True),
    ]
