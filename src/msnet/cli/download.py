"""`msnet download`."""

from pathlib import Path
from typing import Literal

from msnet.terminal import show


def download(
    name: Literal["voc2011", "pascal-context", "ade20k"],
    /,
    *,
    out: Path,
    mirror: str | None = None,
    overwrite: bool = False,
) -> None:
    """Fetch, verify and unpack one of the paper's data sets. Run it again to go on after a break.

    Parameters
    ----------
    name
        The data set. voc2011 includes SBD.
    out
        The folder to unpack it into, which then serves as DATA.
    mirror
        The address of a folder that holds some or all of the same archives. It is tried first.
    overwrite
        Unpack again, and replace files that differ from the archive's.
    """
    from msnet.data import download as downloading

    downloading.download(downloading.ARCHIVES[name], out, mirror=mirror, overwrite=overwrite)
    show(str(out))
