"""The calibration that microscopes and ImageJ write into a TIFF. A resolution in dpi alone is none."""

import html
import math
import re
from pathlib import Path

from PIL import TiffImagePlugin as tags

from msnet.measure.units.sizes import METRES, PixelSize, unit_named

_RESOLUTION_UNITS = {3: "cm"}
_SCREEN_DPI = (72, 96)
_Side = tuple[float, str | None]


def calibration_of(path: Path, orientation: int = 1) -> PixelSize | None:
    """From OME, ImageJ or Aperio metadata. `orientation` is the EXIF tag by which the image was turned."""
    page = _first_page(path)
    if page is None:
        return None
    # Pillow reads the tag as Latin-1, and these programs write UTF-8.
    description = str(page.get(tags.IMAGEDESCRIPTION, "")).encode("latin-1", "replace")
    text = description.decode(errors="replace").replace("\ufffdm", "um")
    try:
        sides = _ome(text) or _imagej(text, page) or _aperio(text)
    except (ValueError, TypeError, ZeroDivisionError):
        return None
    if sides is None:
        return None
    (width, unit), (height, height_unit) = sides[::-1] if orientation > 4 else sides
    if unit is None or height_unit is None or not (0 < width < math.inf and 0 < height < math.inf):
        return None
    return PixelSize.of(width, height * METRES[height_unit] / METRES[unit], unit)


def _first_page(path: Path) -> tags.ImageFileDirectory_v2 | None:
    with path.open("rb") as file:
        header = file.read(8)
        if header[:4] not in tags.PREFIXES or header[:4] == b"MM\x00+":
            return None
        if header[2] == 43:  # BigTIFF
            header += file.read(8)
        page = tags.ImageFileDirectory_v2(header)
        file.seek(page.next)
        page.load(file)
    return page


def _ome(text: str) -> tuple[_Side, _Side] | None:
    pixels = re.search(r"<(?:\w+:)?Pixels\s[^>]*>", text)
    if not pixels:
        return None
    stated = dict(re.findall(r"""PhysicalSize(\w+)\s*=\s*["']([^"']*)""", html.unescape(pixels[0])))
    if "X" not in stated:
        return None
    width = float(stated["X"]), unit_named(stated.get("XUnit", "um"))
    if "Y" not in stated:
        return width, width
    return width, (float(stated["Y"]), unit_named(stated.get("YUnit", "um")))


def _imagej(text: str, page: tags.ImageFileDirectory_v2) -> tuple[_Side, _Side] | None:
    if not text.startswith("ImageJ=") or tags.X_RESOLUTION not in page:
        return None
    text = re.sub(r"\\u([0-9A-Fa-f]{4})", lambda code: chr(int(code[1], 16)), text)
    stated = dict(re.findall(r"^(\w+)=(.*)$", text, re.MULTILINE))
    name = stated.get("unit") or _RESOLUTION_UNITS.get(page.get(tags.RESOLUTION_UNIT, 1), "")
    unit = unit_named(name)
    across = float(page[tags.X_RESOLUTION])
    down = float(page.get(tags.Y_RESOLUTION, across))
    # ImageJ takes a photograph's dpi for a calibration, and saves it as one.
    if unit == "in" or (unit == "cm" and round(across * 2.54, 1) in _SCREEN_DPI):
        return None
    return (1 / across, unit), (1 / down, unit_named(stated.get("yunit", name)))


def _aperio(text: str) -> tuple[_Side, _Side] | None:
    found = re.search(r"\|\s*MPP\s*=\s*([\d.]+)", text)
    if not text.startswith("Aperio") or not found:
        return None
    side = float(found[1]), "um"
    return side, side
