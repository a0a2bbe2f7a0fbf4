"""Printing text that holds file and class names. The exported runner ships it: standard library only."""

import io
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager

# Control codes but for tab and new line; marks that reorder or break a line; bytes that were no text.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    r"""`text` with whatever a terminal would obey spelt out, such as `\x1b`."""
    return _UNPRINTABLE.sub(_spell_out, text)


def show(text: str = "") -> None:
    """Print a result on standard output."""
    print(printable(text), flush=True)  # noqa: T201


@contextmanager
def forgiving_output() -> Iterator[None]:
    """Around a whole command: escape what the output's encoding lacks, and end quietly on a closed pipe."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        yield
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes again as it exits
        sys.exit(141)  # as a shell reports SIGPIPE


def _spell_out(match: re.Match[str]) -> str:
    return match[0].encode("unicode_escape").decode("ascii")
