"""The way into rasterio (the geo extra). It leaves the host program's warnings and GDAL cache as they were."""

import functools
import importlib.util
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msnet.images.types import Window

_CACHE_BYTES = 128 * 2**20  # GDAL's own default is 5% of the machine's memory


class _Shared:
    """What all threads share. Warning filters and GDAL's cache size belong to the whole process."""

    lock = threading.RLock()
    open_files = 0
    hosts_cache = 0


def _new_lock() -> None:
    _Shared.lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_lock)  # the thread that held the old one is gone


@functools.cache
def has_rasterio() -> bool:
    return importlib.util.find_spec("rasterio") is not None


@contextmanager
def open_dataset(path: Path, mode: str = "r", **profile: Any) -> Iterator[Any]:
    """A local TIFF, whatever its name looks like: GDAL also knows URLs, and formats that name other files."""
    import rasterio

    with _Shared.lock, warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        dataset = rasterio.open(path.absolute(), mode, driver="GTiff", **profile)
    try:
        with _small_cache():
            yield dataset
    finally:
        dataset.close()


@contextmanager
def _small_cache() -> Iterator[None]:
    """Keep GDAL's cache small for as long as one of our files is open."""
    from rasterio.env import get_gdal_config, set_gdal_config

    with _Shared.lock:
        if not _Shared.open_files:
            _Shared.hosts_cache = get_gdal_config("GDAL_CACHEMAX")
            if "GDAL_CACHEMAX" not in os.environ:
                set_gdal_config("GDAL_CACHEMAX", _CACHE_BYTES)
        _Shared.open_files += 1
    try:
        yield
    finally:
        with _Shared.lock:
            _Shared.open_files -= 1
            if not _Shared.open_files:
                set_gdal_config("GDAL_CACHEMAX", _Shared.hosts_cache)


def gdal_window(window: Window) -> tuple[tuple[int, int], ...]:
    return tuple((part.start, part.stop) for part in window.slices)


@functools.lru_cache(maxsize=64)
def crs_name(wkt: str) -> str:
    """Such as "EPSG:32633", so that two spellings of one CRS are equal. With no such code, the WKT."""
    if not has_rasterio():
        return wkt
    from rasterio.crs import CRS

    try:
        return str(CRS.from_wkt(wkt).to_string())
    except ValueError:
        return wkt
