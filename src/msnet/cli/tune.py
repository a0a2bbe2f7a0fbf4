"""`msnet tune-crf`."""

import math
from dataclasses import asdict
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Literal

from msnet.cli.options import NO_FLAGS, DataFlags, Switch
from msnet.terminal import printable, show

if TYPE_CHECKING:
    from msnet.tuning import Tuning

_EXIT_SECONDS = 2  # Python takes about this long to unload torch


def tune_crf(
    run: Path,
    data: Path,
    /,
    *,
    time: str = "2m",
    split: str | None = None,
    device: str = "auto",
    precision: Literal["auto", "fp32", "bf16"] = "auto",
    overwrite: Switch = False,
    flags: DataFlags = NO_FLAGS,
) -> None:
    """Find the dense CRF's settings for a run, measure their gain, and store them for --crf.

    Parameters
    ----------
    run
        A run folder.
    data
        The folder that the run trained on, or another folder of labelled images.
    time
        Budget for the whole command, such as 30s or 10m. More time brings in more images.
    split
        The split to tune on. By default the validation images, or all of a new folder with no splits.
    device
        auto, cpu, mps, cuda or cuda:N.
    precision
        The type that the model computes in. auto takes bf16 where the hardware has it.
    overwrite
        Replace CRF settings in the run that tune-crf did not store, or that were changed since.
    """
    from msnet.settings import parse_duration

    end = monotonic() + parse_duration(time) - _EXIT_SECONDS

    from msnet import hardware, tuning

    hardware.limit_threads()
    hardware.keep_freed_memory()
    result = tuning.tune_crf(
        run,
        data,
        flags.options(),
        seconds=end - monotonic(),
        split=split,
        device=device,
        precision=precision,
        overwrite=overwrite,
    )
    _show_scores(result)
    show(f"\n{_verdict(result)}")


def _show_scores(result: "Tuning") -> None:
    import numpy as np
    from rich.console import Console
    from rich.table import Column, Table

    from msnet.metrics import Scores, boundary_iou, mean_of_defined

    table = Table(Column("Class", overflow="fold"), box=None, pad_edge=False)
    for title in ("IoU", "with CRF", "gain", "Boundary", "with CRF", "gain"):
        table.add_column(title, justify="right")
    before, after = Scores(result.before.matrix), Scores(result.after.matrix)
    iou = np.stack([before.iou, after.iou])
    boundary = np.stack([boundary_iou(result.before.boundary), boundary_iou(result.after.boundary)])
    for row in np.flatnonzero(~np.isnan(iou).all(axis=0)):
        name = printable(result.classes.names[row])
        table.add_row(name, *_cells(*iou[:, row]), *_cells(*boundary[:, row]))
    table.add_row()
    table.add_row("Mean", *_cells(before.miou, after.miou), *_cells(*map(mean_of_defined, boundary)))
    table.add_row("Pixel accuracy", *_cells(before.pixel_accuracy, after.pixel_accuracy))
    # Class names are the user's text: no markup or emoji codes are read from them.
    Console(markup=False, emoji=False, highlight=False).print(table)


def _cells(before: float, after: float) -> list[str]:
    cells = []
    for value, form in ((before, ".2f"), (after, ".2f"), (after - before, "+.2f")):
        cells.append("-" if math.isnan(value) else format(100 * value, form))
    return cells


def _verdict(result: "Tuning") -> str:
    from msnet.evaluation.selection import count
    from msnet.tuning import LEAST_GAIN

    measured = count(result.measured)
    if not result.measured_whole:
        measured = f"random parts of {measured}"
    best = ", ".join(f"{name}={value:g}" for name, value in asdict(result.best).items())
    lines = [
        f"Settings tried: {result.tried}, on {len(result.searched):,} of {result.offered:,} images. The scores "
        f"above are from {measured} that the search did not see.",
        f"Best: {best}",
    ]
    if result.helps:
        lines.append(
            f"The CRF gains {100 * result.gain:.2f} points of mIoU, and takes {result.crf_seconds:.1f} s per "
            "megapixel. Stored these settings: add --crf to predict or evaluate."
        )
    else:
        lines.append(
            f"The CRF does not help here: it does not gain {100 * LEAST_GAIN:g} points of mIoU on the "
            "labelled classes. Stored settings that change nothing, so --crf gives the model's own labels."
        )
    return "\n".join(lines)
