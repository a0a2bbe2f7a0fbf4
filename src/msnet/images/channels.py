"""One image whose channels are stored apart: as a TIFF's pages (ImageJ, OME), or as files (nnU-Net)."""

import json
import re
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np
from PIL import Image

from msnet.errors import DataError
from msnet.images.types import Picture, RawMask, Reader, Window, as_labels, require_decodable

MOST_CHANNELS = 256
_FEW_CHANNELS = 16  # more numbered files, with nothing to say so, are frames
_NUMBERED = re.compile(r"(.+)_(0\d{3})")


class ChannelReader:
    """Joins readers of one band each."""

    def __init__(self, path: Path, channels: Sequence[Reader]) -> None:
        self._path, self._channels = path, channels
        first = channels[0].info
        windowed, dtypes = True, []
        for number, channel in enumerate(channels):
            if channel.info[:3] != (first.height, first.width, 1):
                raise DataError(
                    f"Channel {number} of {path} is not one band of {first.width}x{first.height}. "
                    "Save all its channels grey, and at one size."
                )
            windowed = windowed and channel.info.windowed
            dtypes.append(channel.info.dtype)
        if not windowed:  # a colour image at the limit has as many values
            require_decodable(path, first.height, first.width, max(1, len(channels) // 4))
        dtype = np.result_type(*dtypes).name
        self.info = first._replace(bands=len(channels), dtype=dtype, windowed=windowed)

    def read(self, window: Window | None = None, reduce: int = 1) -> Picture:
        bands, valids = [], []
        for channel in self._channels:
            pixels, valid = channel.read(window)
            bands.append(pixels)
            if valid is not None:
                valids.append(valid)
        return Picture(np.concatenate(bands, axis=2), np.all(valids, axis=0) if valids else None)

    def read_mask(self, window: Window | None = None) -> RawMask:
        return as_labels(self._path, RawMask(self.read(window).pixels))

    def close(self) -> None:
        for channel in self._channels:
            channel.close()


def described_pages(description: str) -> tuple[int, int]:
    """How many pages ImageJ's or OME's description of a TIFF counts, and how many channels. Else 1 and 1."""
    if description.startswith("ImageJ="):
        stated = dict(re.findall(r"^(\w+)=(\d{1,9})\s*$", description, re.MULTILINE))
        return int(stated.get("images", 1)), int(stated.get("channels", 1))
    images = re.findall(r"<(?:\w+:)?Pixels\b([^<>]*)>", description)
    if len(images) != 1:
        return 1, 1
    sizes = dict(re.findall(r"\bSize([CZT])=[\"'](\d{1,9})", images[0]))
    channels = int(sizes.get("C", 1))
    return channels * int(sizes.get("Z", 1)) * int(sizes.get("T", 1)), channels


def channel_files(path: Path) -> list[Path]:
    """The files that make up the image that `path` belongs to: mostly `path` alone.

    nnU-Net keeps channels as `imagesTr/case_0000.png`, `case_0001.png` and so on. Masks and frames have such
    names too, so they are channels only in an `images...` folder beside a `dataset.json` that lists several,
    or where a few grey ones lie in an `imagesTs` and have no masks of their own.
    """
    name = _NUMBERED.fullmatch(path.stem)
    if not name or int(name[2]) >= MOST_CHANNELS:
        return [path]
    folder = path.absolute().parent
    if not folder.name.lower().startswith("images"):
        return [path]
    count = _listed_channels(folder.parent / "dataset.json")
    if not count and folder.name.lower().startswith("imagests"):
        own_mask = folder.with_name(f"labels{folder.name[6:]}") / f"{name[1]}_0000"
        if not any(Path(f"{own_mask}{suffix}").exists() for suffix in (path.suffix, ".png")):
            return possible_channels(path)
    files = [path.with_stem(f"{name[1]}_{number:04}") for number in range(min(count, MOST_CHANNELS))]
    if path not in files or not any(file.is_file() for file in files[1:]):
        return [path]  # R, G and B are listed as three channels, and kept in one file
    return files


def possible_channels(path: Path) -> list[Path]:
    """`case_0000`, `case_0001` and so on, if `path` is one of a few such grey files. Otherwise `path` alone."""
    name = _NUMBERED.fullmatch(path.stem)
    if not name:
        return [path]
    numbered = (path.with_stem(f"{name[1]}_{number:04}") for number in range(_FEW_CHANNELS + 1))
    files = list(takewhile(Path.is_file, numbered))
    if path not in files or len(files) > _FEW_CHANNELS:
        return [path]
    try:
        with Image.open(files[0]) as first:
            is_grey = len(first.getbands()) == 1
    except (OSError, Image.DecompressionBombError):
        is_grey = False
    if not is_grey:
        return [path]
    return files


def _listed_channels(path: Path) -> int:
    try:
        about = json.loads(path.read_bytes())
        return len(about.get("channel_names") or about["modality"])
    except (OSError, ValueError, AttributeError, KeyError, TypeError, RecursionError):
        return 0
