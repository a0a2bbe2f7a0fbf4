"""Label maps in MATLAB files, as SBD and PASCAL-Context keep them."""

import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msnet.data.labels import Raw, Size, require_size
from msnet.errors import DataError
from msnet.images import Window


@dataclass(frozen=True, slots=True)
class MatFile:
    path: Path
    variable: str
    field: str | None = None  # where the variable is a struct

    def read(self, size: Size, windows: Sequence[Window | None], line_width: int) -> Iterator[Raw]:
        from scipy.io import loadmat, matlab

        try:
            values = loadmat(self.path, variable_names=[self.variable])[self.variable]
            values = (values[self.field][0, 0] if self.field else values).astype("int32", order="C")
            height, width = values.shape
        except (
            OSError,
            LookupError,
            ValueError,
            TypeError,
            NotImplementedError,
            matlab.MatReadError,
            zlib.error,
        ) as error:
            name = ".".join(filter(None, (self.variable, self.field)))
            raise DataError(f"{self.path} holds no readable {name} ({error}). Download it again.") from error
        require_size(self.path, (height, width), size)
        return (Raw(values[window.slices] if window else values, "value") for window in windows)
