"""A run goes on only with the data and settings that it began with."""

import json
from typing import Any

from msnet.errors import RunError
from msnet.settings import MACHINE, overlay
from msnet.store import RunConfig
from msnet.training.request import Request, make_request
from msnet.training.splits import Splits

_SHOWN = 5


def as_begun(request: Request, source: dict[str, Any], *, saved: bool) -> Request:
    """`request`, with what it leaves out taken from the run. Until the run has `saved`, any may replace it."""
    before = {key: value for key, value in source["request"].items() if key not in ("device", "workers")}
    now = request.values()
    if saved or all(before.get(key) == now[key] for key in now if key not in MACHINE):
        return make_request(request.data, request.out, None, overlay(before, now))
    return request


def require_same_settings(request: Request, config: RunConfig, source: dict[str, Any]) -> None:
    """A setting that is given must agree with what the run was given, or chose."""
    given = json.loads(json.dumps(request.settings.given()))  # tuples become lists, as in the stored ones
    stored = json.loads(json.dumps(config.settings))
    if request.init:
        given["init"], stored["init"] = request.values()["init"], source["request"].get("init")
    differences = [
        f"--{name.replace('_', '-')} is {value}, and was {'not set' if stored.get(name) is None else stored[name]}"
        for name, value in given.items()
        if name not in MACHINE and value != stored.get(name)
    ]
    _refuse(request, "settings", differences)


def require_same_data(request: Request, config: RunConfig, source: dict[str, Any], splits: Splits) -> None:
    before, now = source["fingerprints"], splits.fingerprints()
    differences = []
    if (classes := splits.dataset.classes).to_dict() != config.classes.to_dict():
        changed = sorted(set(classes.names) ^ set(config.classes.names))[:_SHOWN]
        what = (
            ", ".join(changed) or f"ignored: {list(classes.ignored)}, and was {list(config.classes.ignored)}"
        )
        differences.append(f"the class table differs ({what})")
    differences += [f"{name} is gone" for name in before if name not in now]
    differences += [
        f"{name} {'or its labels changed' if name in before else 'is new'}"
        for name, digest in now.items()
        if before.get(name) != digest
    ]
    _refuse(request, "data", differences)


def _refuse(request: Request, what: str, differences: list[str]) -> None:
    if differences:
        more = [f"and {len(differences) - _SHOWN} more"] if len(differences) > _SHOWN else []
        lines = "".join(f"\n  {line}" for line in differences[:_SHOWN] + more)
        raise RunError(
            f"{request.out} cannot be resumed with other {what}:{lines}\n"
            "Give what it began with, or train into a new --out."
        )
