"""`msnet.train`: from a data folder to a run folder."""

import dataclasses
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from msnet import distributed, hardware, store
from msnet.inference import Segmenter, load
from msnet.models import DEFAULT_MODEL, PaperSpec, PracticalModel, SegmentationModel, build_model
from msnet.models.weights import download_seconds
from msnet.progress import note
from msnet.schema import field_names, parse
from msnet.settings import format_duration
from msnet.store import RunConfig, SeenImage
from msnet.training import folder
from msnet.training.batches import Batches, choose_workers
from msnet.training.folder import State
from msnet.training.learner import Learner
from msnet.training.loop import Loop
from msnet.training.objective import Objective, start_at_shares
from msnet.training.optimisers import make_optimisers
from msnet.training.recipe import Recipe, choose_budget, plan_recipe
from msnet.training.request import Request, make_request
from msnet.training.resuming import as_begun, require_same_data, require_same_settings
from msnet.training.splits import Splits, load_splits
from msnet.training.start import LINK_SETTINGS, requested_spec, starting_point
from msnet.training.survey import survey
from msnet.training.validation import plan_validation, time_a_pass
from msnet.training.views import Views

VAL_SHARE = 0.15


def train(
    data: str | Path,
    out: str | Path,
    *,
    config: str | Path | None = None,
    resume: bool = False,
    **options: Any,
) -> Segmenter:
    """Train on the folder `data`, write the run to the new folder `out`, and return its segmenter.

    `options` are the flags of `msnet train` as keywords, such as `time="5m"`, `model="msnet-fb2"`,
    `ignore=11`, `val="more-data"` or `init="earlier-run"`. `config` is a TOML file of the same.
    With `resume`, an unfinished run goes on, a finished one is returned, and otherwise a new one starts.
    """
    request = make_request(data, out, config, options)
    if not request.init and not resume:
        requested_spec(request.settings)  # a misspelt model should not wait for the data check
    device = hardware.choose_device(request.settings.device or "auto")
    hardware.limit_threads()
    hardware.keep_freed_memory()
    with (
        distributed.joined(device),
        folder.claim(request.out, resume=resume),
        torch.random.fork_rng(devices=[]),
    ):
        if resume and (source := distributed.on_main(lambda: folder.read_source(request.out))):
            saved = any((request.out / name).exists() for name in (folder.CHECKPOINT, store.CONFIG))
            request = as_begun(request, source, saved=saved)
        return _train(request, device)


def _train(request: Request, device: torch.device) -> Segmenter:
    out, settings = request.out, request.settings
    checkpoint = folder.read_checkpoint(out)
    if checkpoint or (out / store.CONFIG).exists():
        config = checkpoint.config if checkpoint else store.read_config(out)
        splits = _reopen(request, config)
        if checkpoint is None:
            note(f"{out} is already finished.")
            return load(out, device=str(device), precision=settings.precision or "auto")
        model, state = build_model(config.architecture, len(config.classes)), checkpoint.state
        note(f"Resuming at step {state.step}, after {format_duration(state.seconds)}.")
    else:
        model, config, state, splits = _begin(request, device)
    began = time.monotonic()

    recipe = parse(
        Recipe,
        {name: value for name, value in config.settings.items() if name in field_names(Recipe)},
        folder.CHECKPOINT,
    )
    dtype = hardware.choose_precision(device, settings.precision or "auto")
    _announce(config, recipe, splits, f"{device}, {'bf16' if dtype == torch.bfloat16 else 'fp32'}")
    scratch = out / folder.SCRATCH
    scratch.mkdir(parents=True, exist_ok=True)
    views = Views(
        splits.train, config.classes, config.preprocessing, recipe, multiple=model.multiple, scratch=scratch
    )
    if isinstance(model, PracticalModel) and not (checkpoint or request.init):
        start_at_shares(model.scorer, views.shares)
    objective = Objective(model, recipe, torch.from_numpy(views.shares).float())
    objective.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    hardware.keep_freed_memory(huge=recipe.recipe == "paper" and device.type == "cpu")
    # The paper's batch of 20 whole images is accumulated: on a CPU, more at once only costs memory.
    at_once = recipe.batch_size if recipe.recipe == "practical" or device.type != "cpu" else 4
    optimisers = make_optimisers(model, recipe, dtype)
    learner = Learner(objective, optimisers, device, dtype, settings.micro_batch or at_once)
    state.seconds += time.monotonic() - began
    loop = Loop(out, learner, config, state, splits, settings)
    if checkpoint:
        loop.restore(checkpoint.tensors)
        checkpoint.tensors.clear()
    workers = choose_workers(device) if settings.workers is None else settings.workers
    # Closed here, since loader workers ignore signals, and would keep a failing program from ending.
    with closing(
        Batches(views, model, learner.slots, device, dtype, workers).from_step(state.step)
    ) as batches:
        return loop.run(batches)


def _begin(request: Request, device: torch.device) -> tuple[SegmentationModel, RunConfig, State, Splits]:
    """Read the data, and settle everything that the user left open."""
    began = time.monotonic() - sum(download_seconds)
    settings, on_cpu = request.settings, device.type == "cpu"
    val_share = settings.val_share or VAL_SHARE
    options, seen = request.options, []
    if request.init:
        earlier = store.find_run(request.init)
        history, remembered = store.read_splits(earlier), store.read_config(earlier).data
        seen = history.get("train", []) + history.get("init", [])
        if remembered and not options.remembered():
            options = options.with_remembered(remembered)
            note(
                f"Reading the labels as {request.init} did ({remembered}). Give any such option to start anew."
            )
    digests = frozenset(entry.digest for entry in seen)
    splits = load_splits(request.data, request.val, options, settings.seed or 0, val_share, digests)
    classes = splits.dataset.classes
    found = survey(splits.train, classes)
    model, config = starting_point(settings, request.init, splits.train, classes, found, on_cpu=on_cpu)
    spec, preprocessing = config.architecture, config.preprocessing
    settings = choose_budget(settings, isinstance(spec, PaperSpec), len(splits.train))
    pass_seconds = 0.0
    if settings.time:
        segmenter = Segmenter(model, config, device=str(device), precision=settings.precision or "auto")
        pass_seconds = time_a_pass(segmenter, splits.val or splits.train, float(settings.time))
    recipe = plan_recipe(
        settings, model, preprocessing, splits.train, classes, found, on_cpu=on_cpu, pass_seconds=pass_seconds
    )
    chosen = {
        "model": None if request.init else DEFAULT_MODEL,
        "pretrained": True,
        "val_share": val_share,
        "scaling": preprocessing.scaling,
        "size": preprocessing.size,
        **{name: getattr(spec, name) for name in LINK_SETTINGS},
    }
    saved = chosen | settings.given() | dataclasses.asdict(recipe)
    config = dataclasses.replace(config, settings=saved, data=options.remembered())

    source = {
        "data": str(request.data.resolve()),
        "val": request.val and str(request.val.resolve()),
        "request": request.values(),
        "fingerprints": splits.fingerprints(),
    }
    entries = {
        name: [SeenImage(sample.name, sample.digest, sample.window) for sample in samples]
        for name, samples in (("train", splits.train), ("val", splits.val))
    }
    if seen:
        entries["init"] = seen
    distributed.on_main(lambda: folder.begin(request.out, source, entries))
    validation = dataclasses.asdict(plan_validation(recipe, preprocessing.size, pass_seconds))
    seconds = time.monotonic() - sum(download_seconds) - began
    if recipe.time and seconds > recipe.time / 2:
        note(
            f"Reading the data and the model took {format_duration(seconds)} of the budget. Give more --time."
        )
    return model, config, State(pass_seconds, validation, seconds=seconds), splits


def _reopen(request: Request, config: RunConfig) -> Splits:
    source = folder.read_source(request.out)
    require_same_settings(request, config, source)
    options, stored = request.options.with_remembered(config.data), config.settings
    seen = frozenset(entry.digest for entry in store.read_splits(request.out).get("init", ()))
    splits = load_splits(request.data, request.val, options, stored["seed"], stored["val_share"], seen)
    require_same_data(request, config, source, splits)
    return splits


def _announce(config: RunConfig, recipe: Recipe, splits: Splits, machine: str) -> None:
    sizing = config.preprocessing
    scaling = f"Images are fitted to {sizing.size} pixels"
    if sizing.scaling == "tile":
        scaling = (
            f"Images are scaled by {sizing.size / sizing.span:.2g} and cut into tiles of {sizing.size} pixels"
        )
    budget = format_duration(recipe.time) if recipe.time else f"{recipe.steps} steps"
    processes = f", {distributed.world_size()} processes" if distributed.active() else ""
    note(
        f"Training {config.settings['model'] or 'the model'} for {budget} on {len(splits.train)} images and "
        f"{len(config.classes)} classes ({machine}{processes})."
    )
    height, width = recipe.crop_shape
    note(f"{scaling}; crops are {width}x{height}, in batches of {recipe.batch_size}.")
