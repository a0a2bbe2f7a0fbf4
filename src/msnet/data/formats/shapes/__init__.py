"""Labels that are stored as shapes: one way to draw them, for all labelling tools."""

from msnet.data.formats.shapes.canvas import Canvas, UnusedShapeError
from msnet.data.formats.shapes.points import area_of, ellipse, points_in, rectangle, turned
from msnet.data.formats.shapes.shape_source import FAULTS, IGNORED, ShapeSource, cause_of, pack, unpack

__all__ = [
    "FAULTS",
    "IGNORED",
    "Canvas",
    "ShapeSource",
    "UnusedShapeError",
    "area_of",
    "cause_of",
    "ellipse",
    "pack",
    "points_in",
    "rectangle",
    "turned",
    "unpack",
]
