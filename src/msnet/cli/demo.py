"""`msnet demo`."""

from pathlib import Path

from msnet.terminal import show


def demo(*, out: Path = Path("msnet-demo"), time: str = "75s", overwrite: bool = False) -> None:
    """Draw some scenes, train the default model on them, evaluate it, and write overlays.

    Parameters
    ----------
    out
        The folder to write. Where it is taken, the next free name is used.
    time
        How long to train.
    overwrite
        Write to --out even where it is taken, over an earlier demo's files.
    """
    from msnet.demo import run_demo

    result = run_demo(out, time=time, overwrite=overwrite)
    show(f"Test mIoU {result.miou:.1%}, pixel accuracy {result.pixel_accuracy:.1%}")
    show(f"Data: {result.data}\nModel: {result.run}\nOverlays: {result.predictions}\nReport: {result.report}")
