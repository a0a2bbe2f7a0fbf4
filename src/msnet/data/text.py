"""Reading users' text, JSON and YAML files."""

import codecs
import json
from pathlib import Path
from typing import Any

import yaml

from msnet.errors import DataError

_AS_WINDOWS = "msnet-windows-1252"


def _as_windows(error: Any) -> tuple[str, int]:
    """Bytes that are no Unicode, as Excel and Notepad write them in the West."""
    return error.object[error.start : error.end].decode("cp1252", "replace"), error.end


codecs.register_error(_AS_WINDOWS, _as_windows)


def read_text(path: Path) -> str:
    """A text file as an editor or a spreadsheet on any system saves it."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise DataError(f"{path} cannot be read ({error.strerror}).") from error
    return data.decode(json.detect_encoding(data), _AS_WINDOWS)


def read_structured(path: Path) -> Any:
    """A JSON or YAML file. YAML's scalars all stay text, or a class named `no` would become False."""
    text = read_text(path)
    try:
        if path.suffix.lower() == ".json":
            return json.loads(text)
        return yaml.load(text, yaml.BaseLoader)
    except (ValueError, RecursionError, yaml.YAMLError) as error:
        raise DataError(f"{path} cannot be read: {' '.join(str(error).split())}. Mend that place.") from None
