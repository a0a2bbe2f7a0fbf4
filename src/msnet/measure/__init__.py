"""From masks to answers: objects, their measurements and their polygons.

The exported runner holds these modules, so they import nothing but numpy and Pillow until they are used.
"""

from msnet.measure.image import ImageMeasurer
from msnet.measure.matching import ObjectMatches, match_objects
from msnet.measure.measure_options import MeasureOptions, ObjectClasses, background_of
from msnet.measure.objects import MeasuredObject, ObjectFinder
from msnet.measure.polygons.gis_files import PolygonWriter
from msnet.measure.regions.pieces import MaskPiece
from msnet.measure.regions.specks import remove_specks
from msnet.measure.units import PIXELS, PixelSize, parse_pixel_size, pixel_size_of

__all__ = [
    "PIXELS",
    "ImageMeasurer",
    "MaskPiece",
    "MeasureOptions",
    "MeasuredObject",
    "ObjectClasses",
    "ObjectFinder",
    "ObjectMatches",
    "PixelSize",
    "PolygonWriter",
    "background_of",
    "match_objects",
    "parse_pixel_size",
    "pixel_size_of",
    "remove_specks",
]
