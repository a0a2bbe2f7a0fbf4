"""How large a pixel is: as the user says, from a map's georeferencing, or from a microscope's calibration."""

from pathlib import Path

from msnet.images import ImageInfo
from msnet.measure.units.ground import ground_size
from msnet.measure.units.sizes import PIXELS, PixelSize, parse_area, parse_pixel_size
from msnet.measure.units.tiff_tags import calibration_of

__all__ = ["PIXELS", "PixelSize", "parse_area", "parse_pixel_size", "pixel_size_of"]


def pixel_size_of(path: Path | None, info: ImageInfo) -> PixelSize:
    """What an image's file says. `PIXELS` where it says nothing."""
    if info.crs and info.transform:
        return ground_size(info, str(path or "The image"))
    if path is None:
        return PIXELS
    return calibration_of(path, info.orientation) or PIXELS
