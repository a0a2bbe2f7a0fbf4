"""Telling the files that `msnet predict` wrote from photos and from labels."""

import os
from pathlib import Path

from msnet.files import OutputFolder


class PredictedFiles:
    """Holds each file that the record of its folder, or of one above, shows as an unchanged prediction.

    A record is read once, when the first file below it is asked for.
    """

    def __init__(self) -> None:
        self._records: dict[Path, OutputFolder] = {}
        self._records_above: dict[str, list[OutputFolder]] = {}

    def __contains__(self, file: Path) -> bool:
        folder = os.path.dirname(file)  # noqa: PTH120 (this runs for every file)
        if folder not in self._records_above:
            self._records_above[folder] = self._read_records(file.parent)
        for record in self._records_above[folder]:
            entry = record.find(file) or {}
            if "model" in entry or "key" in entry:  # the first release's record names no model
                return True
        return False

    def _read_records(self, folder: Path) -> list[OutputFolder]:
        records = []
        for above in (folder, *folder.resolve().parents):
            if above not in self._records:
                self._records[above] = OutputFolder(above)
            if self._records[above]:
                records.append(self._records[above])
        return records
