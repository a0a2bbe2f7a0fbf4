"""`msnet train`, `msnet models` and `msnet demo`."""

import os
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from msnet.cli.options import NO_FLAGS, DataFlags, Switch
from msnet.settings import Settings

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
    """
    from msnet import training

    options = settings.given() | vars(flags.options())
    training.train(data, out, config=config, resume=resume, val=val, init=init, **options)
    if os.environ.get("RANK", "0") == "0":
        print(f"Model: {out}\nReport: {out / training.REPORT}")


def models() -> None:
    """List the models."""
    import torch

    from msnet.models import DEFAULT_MODEL, MODELS, PaperSpec, build_model

    print(f"{'model':<13}{'N':>2}{'P':>3}{'parameters':>12}{'trained':>10}  network")
    for name, spec in MODELS.items():
        with torch.device("meta"):
            parameters = list(build_model(spec, 21).parameters())
        total, trained = (
            sum(p.numel() for p in parameters if p.requires_grad or every) for every in (True, False)
        )
        if isinstance(spec, PaperSpec):
            about = "VGG-16 twins" if spec.has_slave else "VGG-16"
        else:
            about = f"frozen DINOv2 {spec.slave_weights.split('_')[1]}, a token per {spec.token} pixels"
        print(
            f"{name:<13}{spec.forward_span:>2}{spec.backward_span:>3}{total / 1e6:>10.1f} M{trained / 1e6:>8.1f} M  "
            f"{about}{' (default)' if name == DEFAULT_MODEL else ''}"
        )
    print("\nN and P are the forward and backward spans. Counts are for 21 classes.")
    print("--backbone puts another timm CNN in place of VGG-16.")


def demo(*, out: Path = Path("msnet-demo"), time: str = "75s") -> None:
    """Draw some scenes, train the default model on them, evaluate it, and write overlays.

    Parameters
    ----------
    out
        The folder to write. Where it is taken, the next free name is used.
    time
        How long to train.
    """
    from msnet.demo import run_demo

    result = run_demo(out, time=time)
    print(f"Test mIoU {result.miou:.1%}, pixel accuracy {result.pixel_accuracy:.1%}")
    print(
        f"Data: {result.data}\nModel: {result.run}\nOverlays: {result.predictions}\nReport: {result.report}"
    )
