"""What all label sources with shapes share: drawing them in order, and naming those that fail."""

import marshal
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msnet.data.formats.shapes.canvas import Canvas, UnusedShapeError
from msnet.data.labels import Raw, Size
from msnet.errors import DataError
from msnet.images import Window

IGNORED = "__ignore__"  # the label of pixels that are left out, as in LabelMe
# What a file raises that is not as its tool writes it.
FAULTS = (
    AttributeError,
    LookupError,
    TypeError,
    ValueError,
    ArithmeticError,
    RecursionError,
    OSError,
    zlib.error,
)


@dataclass(frozen=True, slots=True)
class ShapeSource:
    """One image's shapes. A format says how to get them, and how to paint one."""

    path: Path

    def shapes(self, size: Size) -> list[tuple[str, Any]]:
        """Each shape, after a name by which the user finds it in the file. Later ones cover earlier ones."""
        raise NotImplementedError

    def paint(self, canvas: Canvas, shape: Any) -> None:
        raise NotImplementedError

    def read(self, size: Size, windows: Sequence[Window | None], line_width: int) -> Iterator[Raw]:
        name = "its content"
        try:
            shapes = self.shapes(size)
            for window in windows:
                canvas, unused = Canvas(size, window, line_width), []
                for name, shape in shapes:
                    try:
                        self.paint(canvas, shape)
                    except UnusedShapeError as reason:
                        unused.append((str(reason), f"{name} in {self.path}"))
                yield canvas.raw(unused if window == windows[0] else ())
        except DataError:
            raise
        except FAULTS as error:
            raise DataError(
                f"In {self.path}, {name} cannot be used: {cause_of(error)}. Mend it, or export the labels again."
            ) from error


def cause_of(error: Exception) -> str:
    return f"{error} is missing" if isinstance(error, KeyError) else str(error)


def pack(shapes: Any) -> bytes:
    """One image's part of a large export, small enough for its sample to keep. Equal parts give equal bytes."""
    return zlib.compress(marshal.dumps(shapes, 2), 1)


def unpack(packed: bytes) -> Any:
    """Only for what `pack` made in this program; these bytes never come from a file."""
    return marshal.loads(zlib.decompress(packed))
