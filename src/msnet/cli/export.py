"""`msnet export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Literal

from msnet.cli.options import NO_FLAGS, DataFlags, Switch
from msnet.errors import SettingsError
from msnet.terminal import show

if TYPE_CHECKING:
    from msnet.export import Exported


def export(
    run: str,
    /,
    *,
    out: Path,
    int8: Switch = False,
    data: Path | None = None,
    runner: Switch = False,
    video: Switch = False,
    scaling: Literal["fit", "tile"] | None = None,
    overwrite: Switch = False,
    flags: DataFlags = NO_FLAGS,
) -> None:
    """Write a checked ONNX file, or a folder that is safe to publish.

    Parameters
    ----------
    run
        A run folder, or a Hugging Face repository id.
    out
        A name that ends in .onnx; or a new folder, for the weights, the config and a model card.
    int8
        Quantise to 8 bits, and fail if that loses more than 1 mIoU.
    data
        Labelled images for --int8. By default the folder that the run trained on.
    runner
        Also write msnet_runner.py beside the file. It segments images and folders without PyTorch.
    video
        Also write the Slave and the Master apart, with which the runner is several times faster on video.
    scaling
        Fit each image to the training size, or keep the training scale and tile. By default the run's rule.
    overwrite
        Also replace files that you made or edited, such as a changed runner or model card.
    """
    to_onnx = out.suffix.lower() == ".onnx"
    if not to_onnx and (int8 or data or runner or video or scaling):
        raise SettingsError(
            "--int8, --data, --runner, --video and --scaling are for ONNX files: give --out FILE.onnx."
        )
    if not to_onnx and out.suffix[1:2].isalpha() and not out.is_dir():
        raise SettingsError(f"MSNet writes no {out.suffix} files. Give --out FILE.onnx, or a folder's name.")

    from msnet import hardware
    from msnet.export import claim_runner, export_onnx, publish, write_runner

    if not to_onnx:
        names = ", ".join(path.name for path in publish(run, out, overwrite=overwrite))
        show(f"Wrote {out}: {names}. They hold the class names, and no pictures, file names or paths.")
        return
    if runner:
        claim_runner(out.parent, overwrite=overwrite)
    hardware.limit_threads()
    result = export_onnx(
        run,
        out,
        int8=int8,
        video=video,
        data=data,
        options=flags.options(),
        scaling=scaling,
        overwrite=overwrite,
    )
    _show_checks(result)
    show(f"Wrote {out} ({out.stat().st_size / 1e6:,.1f} MB). {result.size_limit}")
    for path in result.halves:
        show(f"Wrote {path}")
    if runner:
        show(f"Wrote {write_runner(out.parent, overwrite=overwrite)}")


def _show_checks(result: "Exported") -> None:
    agreement, comparison = result.agreement, result.comparison
    own = f" and {agreement.own_images} of your images" if agreement.own_images else ""
    show(
        f"Checked in onnxruntime on drawn pictures{own}, at {agreement.sizes} sizes: "
        f"{agreement.labels:.3%} of the fp32 file's labels agree with PyTorch, and none of the "
        f"{agreement.classes} classes that appeared is lost."
    )
    if agreement.with_predict is not None:
        show(f"Default `msnet predict` agrees with it on {agreement.with_predict:.2%} of your pixels.")
    if comparison:
        show(f"\n{'mIoU':>12}{'Size, MB':>11}{'ms per image':>14}")
        for name, each in (("fp32", comparison.fp32), ("int8", comparison.int8)):
            show(f"{name}{100 * each.scores.miou:8.2f}{each.bytes / 1e6:11.1f}{1000 * each.seconds:14.0f}")
        show(f"\nScheme: {comparison.scheme}. Measured on {comparison.description}")
