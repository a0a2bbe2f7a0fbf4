"""Whether each photo and its mask belong together."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from msnet.data.options import DataOptions
from msnet.data.problems import Findings
from msnet.data.reading.scan import Facts
from msnet.images import IMAGE_SUFFIXES, ImageInfo

# In pixels. Tools disagree by half of one on whether a point is a pixel's corner or its centre.
_MOST_SHIFT = 1.0
_JPEG_ERROR = 4  # of a flat colour, in levels of 255


def check_pairs(facts: Sequence[Facts], options: DataOptions, findings: Findings) -> None:
    _check_copies(facts, findings)
    if options.ignore_georeference:
        return
    for fact in facts:
        photo, mask = fact.info, fact.mask_info
        if fact.labels and mask and mask.transform and photo.transform and _shift(photo, mask) > _MOST_SHIFT:
            message = (
                f"{fact.labels.path} lies at {_place(mask)}, but {fact.image} at {_place(photo)}. Draw the mask on "
                "the image's grid; or give --ignore-georeference if they match pixel by pixel."
            )
            findings.fail("mask lies elsewhere", fact.labels.path, message)


def _check_copies(facts: Sequence[Facts], findings: Findings) -> None:
    copies = [fact for fact in facts if fact.equals_mask]
    how, report = "", findings.fail
    if not copies:
        copies = _recoloured_masks(facts)
        how = " but for their colours (each label is one flat colour)"
        if _unused_pictures(findings) < len(copies):  # no others could be the photos, so these are drawings
            report = findings.warn
    if copies and copies[0].labels:
        message = (
            f"{len(copies)} supposed photos equal their masks{how}, as {copies[0].image} does "
            f"{copies[0].labels.path}. Name the true photos with --images, or remove those copies."
        )
        report("photos equal their masks", copies[0].image, message)


def _unused_pictures(findings: Findings) -> int:
    count = 0
    for items in findings.unused.values():
        count += sum(item.lower().endswith(tuple(IMAGE_SUFFIXES)) for item in items)
    return count


def _recoloured_masks(facts: Sequence[Facts]) -> list[Facts]:
    """The photos in which each label is one flat colour, the same throughout, if most photos are so.

    A few may well be true ones, such as the clean pages among binarised scans.
    """
    flat = [fact for fact in facts if fact.label_colours]
    seen = defaultdict(list)
    for fact in flat:
        for label, colour in (fact.label_colours or {}).items():
            seen[label, len(colour)].append(colour)
    usual = {key: np.median(colours, axis=0) for key, colours in seen.items()}
    copies = [fact for fact in flat if _has_colours(fact, usual)]
    if not copies or 2 * len(copies) <= sum(map(_has_several_labels, facts)):
        return []
    return copies


def _has_colours(fact: Facts, usual: dict[tuple[int, int], NDArray[np.float64]]) -> bool:
    tolerance = _JPEG_ERROR if fact.info.dtype == "uint8" else 0
    for label, colour in (fact.label_colours or {}).items():
        if np.abs(usual[label, len(colour)] - colour).max() > tolerance:
            return False
    return True


def _has_several_labels(fact: Facts) -> bool:
    return any(piece.table.shape[1] > 1 for piece in fact.census)


def _corners(info: ImageInfo) -> NDArray[np.float64]:
    """(2, 4): x and y on the map, from the top left round to the bottom left."""
    pixels = [[0, info.width, info.width, 0], [0, 0, info.height, info.height], [1, 1, 1, 1]]
    return np.reshape(info.transform or (), (2, 3)) @ np.array(pixels, np.float64)


def _shift(photo: ImageInfo, mask: ImageInfo) -> float:
    """How far apart their corners lie at most, in the pixels of the coarser."""
    own, other = _corners(photo), _corners(mask)
    if photo.crs and mask.crs and photo.crs != mask.crs:
        other = _reprojected(other, mask.crs, photo.crs)
    pixel = math.dist(own[:, 0], own[:, 1]) / min(photo.width, mask.width)
    shift = float(np.hypot(*(own - other)).max())
    return shift / pixel if pixel and math.isfinite(shift) else math.inf


def _reprojected(points: NDArray[np.float64], source: str, target: str) -> NDArray[np.float64]:
    try:
        from rasterio.warp import transform
    except ImportError:  # two spellings of one CRS are likelier than the same numbers in two
        return points
    try:
        return np.array(transform(source, target, *points.tolist()))
    except Exception:  # GDAL's errors have no public class. A local CRS cannot be converted
        return points


def _place(info: ImageInfo) -> str:
    (left, _, right, _), (top, _, bottom, _) = _corners(info).tolist()
    crs = f" in {info.crs[:40]}" if info.crs else ""
    return f"x {left:.10g} to {right:.10g}, y {top:.10g} to {bottom:.10g}{crs}"
