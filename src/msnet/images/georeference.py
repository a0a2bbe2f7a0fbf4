"""Georeferencing that lies beside an image: GDAL's `.aux.xml`, world files and `.prj`."""

import html
import math
import os
import re
from pathlib import Path

from msnet.errors import DataError
from msnet.images.gdal import crs_name
from msnet.images.types import TIFF_SUFFIXES, ImageInfo, Transform

_MOST_BYTES = 2**22


def place_beside(image: Path) -> tuple[str | None, Transform | None]:
    """The CRS and the transform that the files beside `image` give. As in GDAL, `.aux.xml` comes first."""
    _, aux = _first_file(f"{image}.aux.xml")
    stated = re.search(r"<GeoTransform>([^<]*)<", aux)
    stem, suffix = os.path.splitext(image)  # noqa: PTH122 (this runs for every image, and strings are quick)
    ending = _world_suffix(suffix)
    world_file, world = _first_file(stem + ending, stem + ending.upper(), f"{image}w", f"{stem}.wld")
    transform = None
    if stated:
        c, a, b, f, d, e = _six_numbers(f"{image}.aux.xml", stated[1].split(","))
        transform = a, b, c, d, e, f
    elif world:
        a, d, b, e, x, y = _six_numbers(world_file, world.replace(",", ".").split())
        transform = a, b, x - (a + b) / 2, d, e, y - (d + e) / 2  # x and y are the first pixel's centre
    wkt = _wkt_in(aux)
    if transform and not wkt:
        wkt = _first_file(f"{stem}.prj")[1]
    if not wkt:
        return None, transform
    return crs_name(wkt), transform


def sidecars(output: Path, like: Path, info: ImageInfo) -> dict[Path, str]:
    """The text files that must lie beside `output` to put it where the image `like` is. Mostly none."""
    aux = Path(f"{output}.aux.xml")
    if info.windowed and output.suffix.lower() in TIFF_SUFFIXES:
        # A GeoTIFF holds its own place, except for a CRS that its keys cannot express.
        wkt = _wkt_in(_first_file(f"{like}.aux.xml")[1])
        return {aux: _aux_xml(wkt, None)} if wkt else {}
    if not info.transform:
        return {}
    a, b, c, d, e, f = info.transform
    world = "".join(f"{number!r}\n" for number in (a, d, b, e, c + (a + b) / 2, f + (d + e) / 2))
    return {aux: _aux_xml(info.crs, info.transform), output.with_suffix(_world_suffix(output.suffix)): world}


def _aux_xml(crs: str | None, transform: Transform | None) -> str:
    lines = ["<PAMDataset>"]
    if crs:
        lines.append(f"  <SRS>{html.escape(crs, quote=False)}</SRS>")
    if transform:
        a, b, c, d, e, f = transform
        lines.append(f"  <GeoTransform>{c!r}, {a!r}, {b!r}, {f!r}, {d!r}, {e!r}</GeoTransform>")
    return "\n".join([*lines, "</PAMDataset>\n"])


def _wkt_in(aux: str) -> str:
    """GDAL writes it as SRS, and ArcGIS as WKT."""
    found = re.search(r"<(?:SRS|WKT)\b[^<>]*>([^<]*)<", aux)
    return html.unescape(found[1]).strip() if found else ""


def _world_suffix(suffix: str) -> str:
    """.pgw for .png, .jgw for .jpeg."""
    return f"{suffix[:2]}{suffix[-1:]}w".lower()


def _first_file(*names: str) -> tuple[str, str]:
    """The name and text of the first of these files that exists."""
    for name in names:
        if os.path.isfile(name):  # noqa: PTH113
            with Path(name).open(encoding="utf-8-sig", errors="replace") as file:
                return name, file.read(_MOST_BYTES).strip()
    return "", ""


def _six_numbers(file: str, words: list[str]) -> list[float]:
    try:
        numbers = [float(word) for word in words[:6]]
    except ValueError:
        numbers = []
    if len(numbers) < 6 or not math.isfinite(sum(numbers)):
        raise DataError(f"{file} does not hold the six numbers that place its image. Mend it, or remove it.")
    return numbers
