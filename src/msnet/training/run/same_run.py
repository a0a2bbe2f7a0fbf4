"""A run goes on only with the data and settings that it began with."""

import json
from typing import Any

from msnet import distributed, store
from msnet.data import open_dataset
from msnet.errors import RunError
from msnet.settings import MACHINE, overlay
from msnet.store import RunConfig
from msnet.training.plan.request import TrainingRequest, make_request
from msnet.training.plan.splits import Splits, split_dataset
from msnet.training.run.run_folder import read_source
from msnet.training.trainer import Hooks

_SHOWN = 5


def as_begun(request: TrainingRequest, *, saved: bool) -> TrainingRequest:
    """`request`, with what it leaves out taken from the run. Until the run has `saved`, any may replace it."""
    source = distributed.on_main(lambda: read_source(request.out))
    if not source:
        return request
    before = {key: value for key, value in source["request"].items() if key not in ("device", "workers")}
    now = request.values()
    if saved or all(before.get(key) == now[key] for key in now if key not in MACHINE):
        return make_request(request.data, request.out, None, overlay(before, now))
    return request


def reopen(request: TrainingRequest, config: RunConfig, hooks: Hooks | None) -> Splits:
    """The run's own split of its data. Raises RunError if the data or the settings have changed."""
    source = read_source(request.out)
    _refuse(request, "settings", _other_settings(request, config, source, hooks))
    options = request.options.with_remembered(config.data)
    stored = store.read_splits(request.out)
    seen = frozenset(entry.digest for entry in stored.get("init", ()))
    dataset = open_dataset(request.data, options)
    strokes = config.settings.get("strokes", False)
    splits = split_dataset(dataset, request.val, options, strokes=strokes, seen=seen, stored=stored)
    _refuse(request, "data", _other_data(config, source, splits))
    return splits


def _other_settings(
    request: TrainingRequest, config: RunConfig, source: dict[str, Any], hooks: Hooks | None
) -> list[str]:
    """A setting that is given must agree with what the run was given, or chose."""
    given = json.loads(json.dumps(request.settings.given()))  # tuples become lists, as in the stored ones
    stored = json.loads(json.dumps(config.settings))
    if request.init:
        given["init"], stored["init"] = request.values()["init"], source["request"].get("init")
    differences = []
    for name, value in given.items():
        before = stored.get(name)
        if name not in MACHINE and value != before:
            was = "not set" if before is None else before
            differences.append(f"--{name.replace('_', '-')} is {value}, and was {was}")
    for name in ("loss", "transform") if hooks else ():
        had = bool(stored.get(f"own_{name}"))
        if had != (getattr(hooks, name) is not None):
            differences.append(f"it began {'with' if had else 'without'} a {name}= of your own")
    return differences


def _other_data(config: RunConfig, source: dict[str, Any], splits: Splits) -> list[str]:
    differences = []
    classes = splits.dataset.classes
    if classes != config.classes:
        changed = ", ".join(sorted(set(classes.names) ^ set(config.classes.names))[:_SHOWN])
        ignored = f"ignored: {list(classes.ignored)}, and was {list(config.classes.ignored)}"
        differences.append(f"the class table differs ({changed or ignored})")
    before, now = source["fingerprints"], splits.fingerprints()
    for name in before | now:
        if name not in now:
            differences.append(f"{name} is gone")
        elif name not in before:
            differences.append(f"{name} is new")
        elif before[name] != now[name]:
            differences.append(f"{name} or its labels changed")
    known = set(source.get("unused", splits.unused()))  # format 1 does not list them
    differences += [f"image {name} is new" for name in splits.unused() if name not in known]
    return differences


def _refuse(request: TrainingRequest, what: str, differences: list[str]) -> None:
    if not differences:
        return
    lines = differences[:_SHOWN]
    if len(differences) > _SHOWN:
        lines.append(f"and {len(differences) - _SHOWN} more")
    listed = "\n  ".join(lines)
    raise RunError(
        f"{request.out} cannot be resumed with other {what}:\n  {listed}\n"
        "Give what it began with, or train into a new --out."
    )
