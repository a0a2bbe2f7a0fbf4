"""Commands for the user to paste."""

import os
import shlex
import subprocess
from collections.abc import Iterable


def command_line(arguments: Iterable[str]) -> str:
    """An `msnet` command, quoted for this machine's shell."""
    if os.name == "nt":
        return subprocess.list2cmdline(["msnet", *arguments])
    return shlex.join(["msnet", *arguments])
