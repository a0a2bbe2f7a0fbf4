"""Random masks, and measuring them whole or in pieces."""

import numpy as np
from scipy import ndimage

from msnet.classes import ClassTable
from msnet.images import Window, windows
from msnet.measure import PIXELS, MaskPiece, MeasureOptions, ObjectClasses, ObjectFinder

TABLE = ClassTable.from_names(["background", "cell", "nucleus", "debris"])
EIGHT = np.ones((3, 3))


def random_mask(seed, side=40):
    """From pure noise to smooth blobs, sometimes with no-data."""
    random = np.random.default_rng(seed)
    shape = random.integers(1, side, 2)
    scores = ndimage.gaussian_filter(random.normal(size=(5, *shape)), (0, *[seed % 4 * 0.7] * 2))
    if seed % 3:
        scores[0] -= 9
    if seed % 5 == 0:
        scores[3:] -= 9
    return scores.argmax(axis=0).astype(np.int16) - 1


def pieces_of(mask, side=10**6, pixels=None, confidence=None):
    whole = MaskPiece(Window(0, 0, *mask.shape), mask, pixels, confidence)
    return [whole.crop(window) for window in windows(*mask.shape, side)]


def objects_in(mask, side=10**6, pixels=None, confidence=None, size=PIXELS, **options):
    options = MeasureOptions(**options)
    classes = ObjectClasses(TABLE, options)
    finder = ObjectFinder(classes, mask.shape, size, split_touching=options.split_touching, polygons=True)
    return [one for piece in pieces_of(mask, side, pixels, confidence) for one in finder.add(piece)]


def discs(shape, *circles):
    rows, columns = np.indices(shape)
    return np.any([np.hypot(columns - x, rows - y) < radius for x, y, radius in circles], axis=0).astype(
        np.int16
    )
