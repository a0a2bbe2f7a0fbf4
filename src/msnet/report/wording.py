"""Figures and lists as the report words them. All of it is plain text, which the template escapes."""

import math
from collections.abc import Sequence

from msnet.report.class_rows import ClassRow


def percent(value: float, *, small: bool = False) -> str:
    """0.1234 -> "12.3%", and a dash for NaN. With `small`, a tiny share does not round to nothing."""
    if math.isnan(value):
        return "\N{EN DASH}"
    if small and 0 < value < 0.01:
        if value < 0.0001:
            return "<0.01%"
        return f"{value:.2%}"
    return f"{value:.1%}"


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def clip(text: object, length: int = 60) -> str:
    """Shorten in the middle, which keeps a file's folder and its name."""
    text, half = str(text), length // 2
    if len(text) <= length:
        return text
    return f"{text[:half]}…{text[-half:]}"


def listed(rows: Sequence[ClassRow], most: int = 5, joint: str = "and") -> str:
    """Such as: “road”, “sky” and 3 more classes."""
    names = [f"“{clip(row.name)}”" for row in rows]
    if len(names) > most + 1:
        names[most:] = [f"{len(names) - most} more classes"]
    if len(names) == 1:
        return names[0]
    return f"{', '.join(names[:-1])} {joint} {names[-1]}"
