"""Telling videos, cameras and streams from images. This much needs neither PyAV nor OpenCV."""

import importlib.util
import os
import re
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from numpy.typing import NDArray

from msnet.errors import SettingsError

VIDEO_SUFFIXES = frozenset(
    {".3gp", ".asf", ".avi", ".dv", ".flv", ".h264", ".h265", ".hevc", ".m2ts", ".m4v", ".mjpeg", ".mjpg"}
    | {".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".mts", ".mxf", ".ogv", ".ts", ".webm", ".wmv", ".y4m"}
)

VideoSource = str | os.PathLike[str] | int


class Frame(NamedTuple):
    pixels: NDArray[Any]  # (H, W, bands)
    number: int  # from 0; a live source skips the numbers of the frames that were dropped
    time: float | None  # seconds since the first frame, where the source has a clock


def is_address(source: VideoSource) -> bool:
    return isinstance(source, str) and re.match(r"[A-Za-z]{3,}://", source) is not None


def camera_number(source: VideoSource) -> int | None:
    """The camera that `source` names: a number, unless a file or folder is called so."""
    if isinstance(source, int):
        return source
    if isinstance(source, str) and source.isdecimal() and not Path(source).exists():
        return int(source)
    return None


def is_video(source: VideoSource) -> bool:
    """Whether `source` names a video file, a camera or a stream."""
    if is_address(source) or camera_number(source) is not None:
        return True
    path = Path(str(source))
    return path.suffix.lower() in VIDEO_SUFFIXES and not path.is_dir()


def display_name(source: VideoSource) -> str:
    """For messages and tables. An address loses its password and its query, which often holds a token."""
    if camera_number(source) is not None:
        return f"camera {source}"
    if not is_address(source):
        return str(source)
    scheme, rest = str(source).split("://", 1)
    return f"{scheme}://{re.split('[?#]', rest.rpartition('@')[2])[0]}"


def output_stem(source: VideoSource) -> str:
    """What the outputs of `source` are named after."""
    if camera_number(source) is not None:
        return f"camera{source}"
    if not is_address(source):
        return Path(str(source)).stem
    last = urlsplit(display_name(source)).path.rstrip("/").rpartition("/")[2]
    return re.sub(r"[^\w-]+", "_", last.partition(".")[0]) or "stream"


def require_video_libraries() -> None:
    if not (importlib.util.find_spec("av") and importlib.util.find_spec("cv2")):
        raise SettingsError(
            "Video needs PyAV and OpenCV, which are MSNet's video extra: pip install av opencv-python-headless"
        )
