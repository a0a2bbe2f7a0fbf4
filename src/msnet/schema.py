"""Filling a dataclass from plain data that a user may have written."""

import dataclasses
import difflib
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from msnet.errors import SettingsError

T = TypeVar("T")


def field_names(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind)]


def require_known(keys: Iterable[str], known: list[str], source: str) -> None:
    """Raise SettingsError for a key that is not `known`: a misspelt setting must not pass unnoticed."""
    for key in keys:
        if key not in known:
            close = difflib.get_close_matches(key, known, n=1)
            fix = f"Did you mean {close[0]!r}?" if close else f"Known: {', '.join(known)}."
            raise SettingsError(f"Unknown setting {key!r} in {source}. {fix}")


def parse(kind: type[T], values: Mapping[str, Any], source: str) -> T:
    """Build the dataclass `kind`, checking names, types and ranges. `source` says where `values` are from."""
    require_known(values, field_names(kind), source)
    try:
        return TypeAdapter(kind).validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        if cause := first.get("ctx", {}).get("error"):
            raise SettingsError(str(cause)) from None
        raise SettingsError(f"{first['loc'][0]} = {first['input']!r} in {source}: {first['msg']}.") from None
