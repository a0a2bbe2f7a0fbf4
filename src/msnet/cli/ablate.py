"""`msnet ablate` and `msnet links`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from msnet.cli.options import NO_FLAGS, DataFlags, Switch
from msnet.progress import note
from msnet.settings import Settings
from msnet.terminal import show

_NO_SETTINGS = Settings()


def ablate(
    data: Path,
    /,
    *,
    out: Path,
    models: Annotated[tuple[str, ...], Parameter(consume_multiple=True)] = (),
    seeds: int = 3,
    split: str | None = None,
    val: Path | None = None,
    config: Path | None = None,
    controls: bool = True,
    overwrite: Switch = False,
    settings: Annotated[Settings, Parameter(name="*", group="Settings of every run")] = _NO_SETTINGS,
    flags: DataFlags = NO_FLAGS,
) -> None:
    """Train several models over several seeds, and compare them. Run it again to go on.

    Parameters
    ----------
    data
        The folder of images and labels.
    out
        The folder for the runs, tables and pictures.
    models
        The models to compare; the first is the baseline. By default the paper's seven.
    seeds
        How many times to train each.
    split
        The split to score: val (the default) or test.
    val
        A second folder, to validate on.
    config
        A TOML file of settings. Each [runs.NAME] table in it is one more row.
    controls
        Add the controls for the last model that has backward links.
    overwrite
        Replace tables and pictures that you have changed, or that MSNet did not write.
    """
    from msnet import ablation
    from msnet.training.plan.request import given_options

    options = settings.given() | given_options(flags.options())
    table = ablation.ablate(
        data,
        out,
        models=models,
        seeds=seeds,
        split=split,
        config=config,
        controls=controls,
        overwrite=overwrite,
        val=val,
        **options,
    )
    show(table.rstrip())
    note(f"Tables and pictures: {out}")


def links(run: str, image: Path, /, *, out: Path, overwrite: Switch = False) -> None:
    """Draw what each backward link adds to the Master, for one image.

    Parameters
    ----------
    run
        A run folder, or a Hugging Face repository id.
    image
        The image to look at.
    out
        The PNG file to write.
    overwrite
        Replace a file that you have changed, or that MSNet did not write.
    """
    from msnet.ablation.link_pictures import draw_links

    show(f"Wrote {draw_links(run, image, out, overwrite=overwrite)}.")
