"""Class lists as people keep them: CSV, plain text, JSON and YAML."""

import csv
from pathlib import Path

from msnet.data.classes.class_files.cells import PUNCTUATION, clean_name
from msnet.data.classes.class_files.class_list import ClassList, ListedClass, checked
from msnet.data.classes.class_files.plain import line_entries
from msnet.data.classes.class_files.structured import entries_in
from msnet.data.classes.class_files.tabular import class_list_csv, table_entries
from msnet.data.text import read_structured, read_text
from msnet.errors import DataError

__all__ = [
    "ClassList",
    "ListedClass",
    "checked",
    "class_list_csv",
    "clean_name",
    "entries_in",
    "read_class_file",
]

_MOST_BYTES = 5 * 2**20


def read_class_file(path: Path) -> ClassList:
    if not path.is_file():
        raise DataError(f"The class file {path} does not exist.")
    if path.stat().st_size > _MOST_BYTES or path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise DataError(f"{path} is not a class list as text of up to 5 MB. Save it as CSV.")
    try:
        if path.suffix.lower() in (".json", ".yaml", ".yml"):
            entries = entries_in(read_structured(path))
        else:
            lines = _filled_lines(path)
            entries = table_entries(lines) or line_entries(lines)
        return checked(str(path), entries)
    except DataError:
        raise
    except (ValueError, csv.Error) as error:
        raise DataError(f"{path} is not a usable class list: {error}.") from None


def _filled_lines(path: Path) -> list[str]:
    lines = []
    for line in read_text(path).splitlines():
        if line.strip(PUNCTUATION + "\xa0\x1a"):
            lines.append(line)
    return lines
