"""`msnet tune-threshold`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from msnet.cli.options import NO_FLAGS, DataFlags, Switch
from msnet.terminal import show

if TYPE_CHECKING:
    from msnet.tuning import FittedRule

_MOST_NAMES = 5


def tune_threshold(
    run: Path,
    data: Path,
    /,
    *,
    defects: Annotated[tuple[str, ...], Parameter(name="--class")],
    miss_rate: float = 0.05,
    split: str | None = None,
    scaling: Literal["fit", "tile"] | None = None,
    device: str = "auto",
    precision: Literal["auto", "fp32", "bf16"] = "auto",
    overwrite: Switch = False,
    flags: DataFlags = NO_FLAGS,
) -> None:
    """Fit a pass-or-fail rule for whole images, and store it for predict --verdicts.

    Parameters
    ----------
    run
        A run folder.
    data
        Labelled images, good and defective. Those that the run trained on do not set the threshold.
    defects
        The class that makes an image defective. May be repeated.
    miss_rate
        The largest share of defective images that may pass, on average. 0.05 takes 19 of them, 0.01 takes 99.
    split
        val, test or all. By default the validation images, or all of a new folder with no splits.
    scaling
        The --scaling that predict will be given, if any.
    device
        auto, cpu, mps, cuda or cuda:N.
    precision
        The type that the model computes in. auto takes bf16 where the hardware has it.
    overwrite
        Replace a rule in the run that was changed after it was stored.
    """
    from msnet import hardware, tuning

    hardware.limit_threads()
    hardware.keep_freed_memory()
    fitted = tuning.tune_threshold(
        run,
        data,
        defects,
        miss_rate,
        split=split,
        scaling=scaling,
        device=device,
        precision=precision,
        overwrite=overwrite,
        options=flags.options(),
    )
    _show(fitted)


def _show(fitted: "FittedRule") -> None:
    rule = fitted.rule
    show(f"Fitted on {fitted.description}")
    show(f"An image fails from a score of {rule.threshold:.6g}, or if it is unlike the training images.")
    show(f"Defective images that pass: {_share(fitted.missed, rule.defective)}")
    if rule.good:
        show(f"Good images that fail: {_share(fitted.false_rejects, rule.good)}")
    else:
        show("None of the images is good, so the false rejects are unknown. Add good ones, with empty masks.")
    show(
        f"Of new images like these with {' or '.join(rule.classes)}, at most {100 * rule.miss_rate:g}% will "
        "pass, on average. Stored the rule: add --verdicts FILE.csv to predict."
    )


def _share(names: list[str], total: int) -> str:
    text = f"{len(names):,} of {total:,} ({len(names) / total:.1%})"
    if len(names) > _MOST_NAMES:
        return f"{text}, such as {', '.join(names[:_MOST_NAMES])}"
    if names:
        return f"{text}: {', '.join(names)}"
    return text
