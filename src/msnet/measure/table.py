"""Objects as the rows of a table."""

from typing import Any

from msnet.measure.measure_options import ObjectClasses
from msnet.measure.objects import MeasuredObject

_COLUMNS = (
    "object class area_px area unit perimeter length width span length_unit x y "
    "box_left box_top box_width box_height touches_border confidence"
)


def object_columns(classes: ObjectClasses, bands: int) -> list[str]:
    columns = _COLUMNS.split()
    for row in classes.parts:
        columns.append(f"share_{classes.table.names[row]}")
    for band in range(bands):  # last, since images may differ in how many they have
        columns.append(f"mean_band_{band + 1}")
    return columns


def object_row(one: MeasuredObject, classes: ObjectClasses) -> list[Any]:
    """The cells under `object_columns`. None is an empty cell."""
    row: list[Any] = [one.number, one.class_name, one.area_px, rounded(one.area), one.unit]
    for length in (one.perimeter, one.length, one.width, one.span):
        row.append(rounded(length, 5))
    row += [one.length_unit, round(one.x, 2), round(one.y, 2)]
    row += [one.box.left, one.box.top, one.box.width, one.box.height, one.touches_border]
    row.append(None if one.confidence is None else round(one.confidence, 4))
    for part in classes.parts:
        share = one.parts.get(classes.table.names[part])
        row.append(None if share is None else round(share, 4))
    for mean in one.intensity:
        row.append(rounded(mean, 6))
    return row


def rounded(number: float, digits: int = 10) -> float:
    """To so many significant digits, since a unit may be of any size. A whole number has no point."""
    short = float(f"{number:.{digits}g}")
    return int(short) if short.is_integer() else short
