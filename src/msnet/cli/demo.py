"""`msnet demo`."""

from pathlib import Path

from msnet.cli.label import label as open_studio
from msnet.cli.options import Switch
from msnet.progress import note
from msnet.shell import command_line
from msnet.terminal import show


def demo(
    *,
    out: Path = Path("msnet-demo"),
    time: str = "75s",
    label: Switch = False,
    port: int | None = None,
    browser: bool = True,
    overwrite: bool = False,
) -> None:
    """Draw some scenes, train the default model on them, evaluate it, and write overlays.

    Parameters
    ----------
    out
        The folder to write. Where it is taken, the next free name is used.
    time
        How long to train.
    label
        Draw scenes with no labels, and open the studio to label them.
    port
        With --label, the port to listen on.
    browser
        With --label, open the page.
    overwrite
        Write to --out even where it is taken, over an earlier demo's files.
    """
    from msnet.demo import prepare_labelling, run_demo

    if label:
        data, project = prepare_labelling(out, overwrite=overwrite)
        again = command_line(["label", str(data.absolute()), "--out", str(project.absolute())])
        note(f"To come back to them later: {again}")
        open_studio(data, out=project, port=port, browser=browser)
        return
    result = run_demo(out, time=time, overwrite=overwrite)
    show(f"Test mIoU {result.miou:.1%}, pixel accuracy {result.pixel_accuracy:.1%}")
    show(f"Data: {result.data}\nModel: {result.run}\nOverlays: {result.predictions}\nReport: {result.report}")
