"""`msnet label`."""

import os
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from msnet.cli.options import NO_FLAGS, DataFlags, Switch
from msnet.errors import SettingsError
from msnet.progress import note
from msnet.terminal import show


def label(
    data: Path,
    /,
    *,
    out: Path,
    run: str | None = None,
    port: int | None = None,
    browser: bool = True,
    overwrite: Switch = False,
    flags: DataFlags = NO_FLAGS,
) -> None:
    """Label images in the browser, with a model that follows each stroke. Prints the page's address.

    Parameters
    ----------
    data
        A folder of images, with or without labels. It is never changed.
    out
        The project: a folder for your labels, models and results. Give it again to go on.
    run
        A run folder, or a Hugging Face repository id, to start from.
    port
        The port to listen on, at 127.0.0.1. The default is the project's last one, or any that is free.
    browser
        Open the page.
    overwrite
        Use --out even if it holds other files, or is a project for another folder. Nothing is deleted.
    """
    if port is not None and not 0 <= port < 2**16:
        raise SettingsError(f"--port is a number up to 65535, and not {port}.")

    from msnet.studio.server import running

    studio = running(
        data, out, run=run, port=port, options=flags.options(), overwrite=overwrite, open_browser=browser
    )
    with studio as address:
        with suppress(KeyboardInterrupt):
            _on_stop_signals(signal.default_int_handler)
            show(address)
            note(
                f"The studio is at that address. Your labels are saved in {out} as you draw. Ctrl-C ends it."
            )
            while True:
                time.sleep(3600)
        _on_stop_signals(signal.SIG_IGN)  # a second Ctrl-C would leave a training behind
        with suppress(OSError):  # the terminal may be gone
            note("Stopping.")
    # All is saved. Python would now wait for the threads that load the model or read the folder.
    os._exit(0)


def _on_stop_signals(handler: Any) -> None:
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        number = getattr(signal, name, None)
        under_nohup = name == "SIGHUP" and number and signal.getsignal(number) == signal.SIG_IGN
        if number and not under_nohup:
            signal.signal(number, handler)
