"""The model that a run starts from: pretrained backbones, or an earlier run."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import torch

from msnet import hardware, store
from msnet.classes import ClassTable
from msnet.data import Sample
from msnet.errors import SettingsError
from msnet.models import (
    DEFAULT_MODEL,
    SegmentationModel,
    Spec,
    build_model,
    change_spec,
    find_spec,
    for_thin_classes,
)
from msnet.preprocessing import Preprocessing
from msnet.progress import note
from msnet.settings import Settings
from msnet.store import RunConfig
from msnet.training.plan import RECIPES
from msnet.training.plan.capacity import petaflop_in
from msnet.training.plan.earlier_run import carry_over
from msnet.training.plan.survey import Survey, choose_scaling, enlarged, value_range

LINK_SETTINGS = ("forward_span", "backward_span", "link", "link_gradient")  # fields of either family's spec
_FINE_BELOW = 4.0  # pixels: classes thinner than this get the Master's full-resolution stage


def requested_spec(settings: Settings, base: Spec | None = None) -> Spec:
    """The architecture that the settings name, or with no name, `base` with their changes."""
    if {"bands", "rgb_bands"} & (settings.architecture or {}).keys():
        raise SettingsError("The bands follow from the images. Name the Slave's three with --rgb-bands.")
    changes = dict(settings.architecture or {})
    for name, value in settings.given().items():
        if name in ("backbone", "slave", *LINK_SETTINGS):
            changes[name] = value
    if base is None or settings.model:
        return find_spec(settings.model or DEFAULT_MODEL, **changes)
    return change_spec(base, **changes)


def starting_point(
    settings: Settings,
    init: str | None,
    samples: Sequence[Sample],
    classes: ClassTable,
    found: Survey,
    device: torch.device,
) -> tuple[SegmentationModel, RunConfig, Settings]:
    """The model, how it sees the images, and `settings` with a budget and what that affords."""
    earlier = store.load_model(init) if init else None
    kind = RECIPES[(earlier[1].architecture if earlier else requested_spec(settings)).recipe]
    on_cpu = device.type == "cpu"
    settings, enlargement = kind.with_budget(settings, len(samples)), 1.0
    if settings.time:  # any other budget must give the same run on a faster machine
        dtype = hardware.choose_precision(device, settings.precision or "auto")
        petaflop = petaflop_in(float(settings.time), device, dtype)
        settings, enlargement = kind.spend(settings, petaflop, on_cpu=on_cpu, new_model=not earlier)

    spec = earlier[1].architecture if earlier else requested_spec(settings)
    bands = max(sample.bands for sample in samples)  # grey images may stand among colour ones
    if earlier and earlier[1].preprocessing.scaling == "tile":
        settings = dataclasses.replace(settings, scaling=settings.scaling or "tile")
    scaling = choose_scaling(found, settings, kind.usual_size(on_cpu=on_cpu))
    if earlier:
        _require_same_model(settings, spec, bands, str(init))
    else:
        spec = change_spec(spec, **_band_fields(bands, settings))
        thin = found.thinnest * scaling["size"] / scaling["span"] < _FINE_BELOW and len(classes) <= 8
        thin |= bool(settings.strokes and kind.fills_strokes and len(classes) <= 4)  # they may be, unseen
        if thin and "fine_width" not in (settings.architecture or {}):
            spec = for_thin_classes(spec)
    scaling = enlarged(scaling, found, settings, enlargement)

    torch.manual_seed(settings.seed or 0)
    model = build_model(spec, len(classes), pretrained=settings.pretrained is not False and not earlier)
    if earlier:
        carry_over(earlier[0], earlier[1].classes, model, classes)
    mean, std = standardisation(model)
    preprocessing = Preprocessing(bands, mean=mean, std=std, **value_range(samples, bands), **scaling)
    return model, RunConfig(spec, classes, preprocessing), settings


def standardisation(model: SegmentationModel) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """Each band's mean and deviation. Bands that no pretrained weight has seen get the average colour's."""
    mean = [sum(model.mean) / 3] * model.spec.bands
    std = [sum(model.std) / 3] * model.spec.bands
    for colour, band in enumerate(model.spec.rgb_bands):
        mean[band], std[band] = model.mean[colour], model.std[colour]
    return tuple(mean), tuple(std)


def _band_fields(bands: int, settings: Settings) -> dict[str, Any]:
    if settings.rgb_bands and max(settings.rgb_bands) > bands:
        raise SettingsError(f"--rgb-bands names band {max(settings.rgb_bands)}, but the images have {bands}.")
    if bands == 1:
        return {}
    named = settings.rgb_bands or (1, 2, min(3, bands))
    if bands != 3:
        note(
            f"The Master reads all {bands} bands. Bands {', '.join(map(str, named))} count as red, green and blue "
            "for the pretrained weights; --rgb-bands changes that."
        )
    return {"bands": bands, "rgb_bands": tuple(band - 1 for band in named)}


def _require_same_model(settings: Settings, spec: Spec, bands: int, init: str) -> None:
    if spec.bands != (3 if bands == 1 else bands):
        raise SettingsError(
            f"{init} reads {spec.bands} bands, but these images have {bands}. Leave --init out."
        )
    wanted, actual = dataclasses.asdict(requested_spec(settings, spec)), dataclasses.asdict(spec)
    # These follow from the data unless they are given, and the backbone may be left unsaid.
    unsaid = {"bands", "rgb_bands", "fine_width", "backbone"}
    unsaid -= {*(settings.architecture or {}), *settings.given()}
    if settings.rgb_bands:
        wanted["rgb_bands"] = tuple(band - 1 for band in settings.rgb_bands)
    for key, value in wanted.items():
        if key not in unsaid and value != actual.get(key):
            raise SettingsError(
                f"--init takes the architecture of {init}, whose {key} is {actual.get(key)}, not {value}. "
                "Leave out the model's options, or --init."
            )
