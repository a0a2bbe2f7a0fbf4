"""`msnet train` and `msnet models`."""

import os
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from msnet.cli.options import NO_FLAGS, DataFlags, Switch
from msnet.settings import Settings
from msnet.terminal import show

_NO_SETTINGS = Settings()


def train(
    data: Path,
    /,
    *,
    out: Path,
    val: Path | None = None,
    init: str | None = None,
    config: Path | None = None,
    resume: Switch = False,
    overwrite: Switch = False,
    settings: Annotated[Settings, Parameter(name="*", group="Settings")] = _NO_SETTINGS,
    flags: DataFlags = NO_FLAGS,
) -> None:
    """Train a model on a folder of labelled images.

    Parameters
    ----------
    data
        The folder of images and labels.
    out
        A new folder for the model, its log and its report.
    val
        A second folder, to validate on.
    init
        An earlier run, or a Hugging Face repository, to fine-tune. Classes are matched by name.
    config
        A TOML file of any of the settings below. Flags win over it.
    resume
        Go on from the last checkpoint in --out, or start afresh if there is none.
    overwrite
        Replace the run that is in --out, once the data has passed its check.
    """
    from msnet import training
    from msnet.training.plan.request import given_options

    options = settings.given() | given_options(flags.options())
    training.train(
        data, out, config=config, resume=resume, overwrite=overwrite, val=val, init=init, **options
    )
    if os.environ.get("RANK", "0") == "0":
        show(f"Model: {out}\nReport: {out / training.REPORT}")


def models() -> None:
    """List the models."""
    import torch

    from msnet.models import DEFAULT_MODEL, MODELS, build_model

    show(f"{'model':<13}{'N':>2}{'P':>3}{'parameters':>12}  network")
    for name, spec in MODELS.items():
        with torch.device("meta"):
            parameters = build_model(spec, 21).parameters()
        total = sum(parameter.numel() for parameter in parameters) / 1e6
        about = spec.describe() + (" (default)" if name == DEFAULT_MODEL else "")
        show(f"{name:<13}{spec.forward_span:>2}{spec.backward_span:>3}{total:>10.1f} M  {about}")
    show("\nN and P are the forward and backward spans. Counts are for 21 classes.")
    show("--backbone puts another timm CNN in place of VGG-16, and --slave a transformer in place of DINOv2.")
