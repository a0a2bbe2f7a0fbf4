"""`msnet.train`: from a data folder to a run folder."""

import dataclasses
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

import torch

from msnet import distributed, hardware, store
from msnet.data import Sample, class_pixels, open_dataset
from msnet.errors import SettingsError
from msnet.inference import Segmenter, load
from msnet.models import DEFAULT_MODEL, SegmentationModel, build_model
from msnet.models.weights import download_seconds
from msnet.progress import note
from msnet.schema import field_names, parse
from msnet.settings import format_duration
from msnet.store import RunConfig
from msnet.training.objective import Loss
from msnet.training.plan import RECIPES, Recipe
from msnet.training.plan.earlier_run import inherited_options
from msnet.training.plan.recipe import Situation
from msnet.training.plan.request import TrainingRequest, make_request
from msnet.training.plan.splits import VAL_SHARE, Splits, split_dataset
from msnet.training.plan.start import LINK_SETTINGS, requested_spec, starting_point
from msnet.training.plan.survey import survey
from msnet.training.plan.validation import plan_validation, time_a_pass
from msnet.training.run import checkpoints, run_folder
from msnet.training.run.checkpoints import RunState
from msnet.training.run.loop import Loop
from msnet.training.run.same_run import as_begun, reopen
from msnet.training.sampling.views import Transform
from msnet.training.strokes.filling import Filler, affordable
from msnet.training.trainer import Hooks, StepEvent, Trainer


def train(
    data: str | Path,
    out: str | Path,
    *,
    config: str | Path | None = None,
    resume: bool = False,
    overwrite: bool = False,
    loss: Loss | None = None,
    transform: Transform | None = None,
    callbacks: Sequence[Callable[[StepEvent], object]] = (),
    **options: Any,
) -> Segmenter:
    """Train on the folder `data`, write the run to the new folder `out`, and return its segmenter.

    `options` are the flags of `msnet train` as keywords, such as `time="5m"`, `model="msnet-fb2"`,
    `ignore=11`, `val="more-data"` or `init="earlier-run"`. `config` is a TOML file of the same.
    With `resume`, an unfinished run goes on, a finished one is returned, and otherwise a new one starts.
    With `overwrite`, a run that is in `out` is replaced.

    `loss(logits, labels)` takes (B, C, H, W) and (B, H, W), where -1 is ignored, and gives their mean loss.
    `transform(image, labels)` augments torchvision's tv_tensors, (bands, H, W) in 0..1 and (H, W).
    Each of `callbacks` is called with a `StepEvent` after every step.
    """
    request = make_request(data, out, config, options)
    hooks = Hooks(loss, transform, callbacks)
    if resume and overwrite:
        raise SettingsError("Give --resume, which goes on with a run, or --overwrite, which replaces it.")
    if overwrite and request.init and Path(request.init).expanduser().resolve() == request.out.resolve():
        raise SettingsError(
            f"{request.out} is the run of --init, so it is not replaced. Choose another --out."
        )
    run_folder.require_apart_from_data(request)
    if not request.init and not resume:
        requested_spec(request.settings)  # a misspelt model should not wait for the data check
    device = hardware.choose_device(request.settings.device or "auto")
    hardware.limit_threads()
    hardware.keep_freed_memory()
    with (
        distributed.joined(device),
        run_folder.claim(request.out, resume=resume, overwrite=overwrite),
        torch.random.fork_rng(devices=[device] if device.type == "cuda" else []),
    ):
        saved = resume and run_folder.has_saved(request.out)
        if resume:
            request = as_begun(request, saved=saved)
        if not saved:
            return _run(request, hooks, *_begin(request, hooks, device), {})

        checkpoint = checkpoints.read_checkpoint(request.out)
        if checkpoint is None:
            reopen(request, store.read_config(request.out), None)
            note(f"{request.out} is already finished.")
            return load(request.out, device=str(device), precision=request.settings.precision or "auto")
        stored, state = checkpoint.config, checkpoint.state
        splits = reopen(request, stored, hooks)
        note(f"Resuming at step {state.step}, after {format_duration(state.seconds)}.")
        model = build_model(stored.architecture, len(stored.classes))
        return _run(request, hooks, model, stored, state, splits, checkpoint.tensors)


def _begin(
    request: TrainingRequest, hooks: Hooks, device: torch.device
) -> tuple[SegmentationModel, RunConfig, RunState, Splits]:
    """Read the data, and settle everything that the user left open."""
    began = time.monotonic() - sum(download_seconds)
    settings, options = request.settings, request.options
    seen = []
    if request.init:
        earlier = store.find_run(request.init)
        options = inherited_options(earlier, request.data, options)
        history = store.read_splits(earlier)
        seen = history.get("train", []) + history.get("init", [])
    splits = split_dataset(
        open_dataset(request.data, options),
        request.val,
        options,
        seed=settings.seed or 0,
        val_share=settings.val_share,
        strokes=settings.strokes,
        seen=frozenset(entry.digest for entry in seen),
    )
    classes, on_cpu = splits.dataset.classes, device.type == "cpu"
    settings = dataclasses.replace(settings, strokes=splits.strokes)
    found = survey(splits.train, classes)
    if splits.strokes:
        found = found.for_strokes()
    model, config, settings = starting_point(settings, request.init, splits.train, classes, found, device)

    longest = max(max(sample.height, sample.width) for sample in splits.train + splits.val)
    config = dataclasses.replace(
        config, preprocessing=dataclasses.replace(config.preprocessing, longest=longest)
    )

    kind = RECIPES[config.architecture.recipe]
    if not request.init:
        kind.initialise(model, class_pixels(splits.train, classes))
    pass_seconds = 0.0
    if settings.time:
        precision, scaling = settings.precision or "auto", config.preprocessing.scaling
        segmenter = Segmenter(model, config, device=str(device), precision=precision, scaling=scaling)
        pass_seconds = time_a_pass(segmenter, splits.val or splits.train, float(settings.time))
    recipe = kind.plan(Situation(settings, config, splits.train, found, on_cpu, pass_seconds), model.multiple)
    validation = plan_validation(recipe, config.preprocessing.size, pass_seconds)

    chosen = {
        "model": None if request.init else DEFAULT_MODEL,
        "pretrained": True,
        "val_share": VAL_SHARE,
        "scaling": config.preprocessing.scaling,
        "size": config.preprocessing.size,
        "own_loss": hooks.loss is not None,
        "own_transform": hooks.transform is not None,
    }
    for name in LINK_SETTINGS:
        chosen[name] = getattr(config.architecture, name)
    chosen |= settings.given() | dataclasses.asdict(recipe)
    config = dataclasses.replace(config, settings=chosen, data=options.remembered())
    distributed.on_main(lambda: run_folder.begin(request, splits, seen))

    seconds = time.monotonic() - sum(download_seconds) - began
    if recipe.time and seconds > recipe.time / 2:
        note(
            f"Reading the data and the model took {format_duration(seconds)} of the budget. Give more --time."
        )
    return model, config, RunState(pass_seconds, dataclasses.asdict(validation), seconds=seconds), splits


def _run(
    request: TrainingRequest,
    hooks: Hooks,
    model: SegmentationModel,
    config: RunConfig,
    state: RunState,
    splits: Splits,
    resumed: dict[str, torch.Tensor],
) -> Segmenter:
    began = time.monotonic()
    kind = RECIPES[config.architecture.recipe]
    fields = {name: value for name, value in config.settings.items() if name in field_names(kind)}
    recipe = parse(kind, fields, checkpoints.CHECKPOINT)
    scratch = request.out / run_folder.SCRATCH
    scratch.mkdir(parents=True, exist_ok=True)
    samples: Sequence[Sample] = splits.train
    if splits.strokes and recipe.fills_strokes:
        samples = _filled(request, model, config, recipe, state, samples, resumed)
    with closing(Trainer(model, config, recipe, samples, request.settings, hooks, scratch)) as trainer:
        hardware.keep_freed_memory(huge=recipe.huge_tensors and trainer.device.type == "cpu")
        _announce(trainer, recipe)
        state.seconds += time.monotonic() - began
        loop = Loop(request.out, trainer, state, splits, request.settings.checkpoint_every)
        if resumed:
            loop.restore(resumed)
            resumed.clear()
        config = loop.run()
    device, run = str(trainer.device), request.out.absolute()
    return Segmenter(model, config, device=device, precision=trainer.precision, run=run)


def _filled(
    request: TrainingRequest,
    model: SegmentationModel,
    config: RunConfig,
    recipe: Recipe,
    state: RunState,
    samples: Sequence[Sample],
    resumed: dict[str, torch.Tensor],
) -> list[Sample]:
    """`samples`, with the pixels between their strokes labelled."""
    note("The labels are strokes: filling in between them, along the images' edges (or --no-strokes).")
    if resumed:  # for any filled labels that are gone from the scratch folder
        model.load_state_dict({name: resumed[f"model.{name}"] for name in model.state_dict()})
    device = hardware.choose_device(request.settings.device or "auto")
    dtype = hardware.choose_precision(device, request.settings.precision or "auto")
    scratch = request.out / run_folder.SCRATCH
    filler = Filler(model, config, scratch, device, dtype, trained=bool(request.init))
    filled = distributed.on_main(lambda: filler.fill(samples, affordable(recipe, state.pass_seconds)))
    if not request.init and not resumed:  # strokes did not show the classes' shares
        recipe.initialise(model, class_pixels(filled, config.classes))
    return filled


def _announce(trainer: Trainer, recipe: Recipe) -> None:
    config, sizing = trainer.config, trainer.config.preprocessing
    machine = [str(trainer.device), "bf16" if trainer.dtype == torch.bfloat16 else "fp32"]
    if distributed.active():
        machine.append(f"{distributed.world_size()} processes")
    images = len({sample.name for sample in trainer.samples})
    budget = format_duration(recipe.time) if recipe.time else f"{recipe.steps} steps"
    note(
        f"Training {config.settings['model'] or 'the model'} for {budget} on {images} images and "
        f"{len(config.classes)} classes ({', '.join(machine)})."
    )
    scaling = f"fitted to {sizing.size} pixels"
    if sizing.scaling == "tile":
        scaling = f"scaled by {sizing.size / sizing.span:.2g} and cut into tiles of {sizing.size} pixels"
    height, width = recipe.crop_shape
    note(f"Images are {scaling}; crops are {width}x{height}, in batches of {recipe.batch_size}.")
    if trainer.model.slave is not None:
        note(f"The Slave {'learns too' if recipe.slave_rate else 'is frozen'}.")
