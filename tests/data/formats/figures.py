"""Shapes by their equations, at the pixels' centres."""

import numpy as np

from msnet.data import read_labels
from msnet.images import Window
from tests.data.builders import SIZE, labels_of, names_at

Y, X = np.mgrid[: SIZE[0], : SIZE[1]] + 0.5


def box(left, top, right, bottom):
    return (left < X) & (right > X) & (top < Y) & (bottom > Y)


def along(x, y, degrees):
    """Each pixel's place on two axes through (x, y), the first of which points `degrees` clockwise of east."""
    place = ((X - x) + 1j * (Y - y)) * np.exp(-1j * np.radians(degrees))
    return place.real, place.imag


def oval(x, y, long, short, degrees=0):
    u, v = along(x, y, degrees)
    return (u / long) ** 2 + (v / short) ** 2 < 1


def wrong_pixels(dataset, name, expected, number=0):
    """How many pixels differ from `expected` for this class. A window must show what the whole image does."""
    window, sample = Window(6, 11, 20, 30), dataset.split("all")[number]
    assert (read_labels(sample, dataset.classes, window) == labels_of(dataset)[number][window.slices]).all()
    return int(((names_at(dataset, number) == name) != expected).sum())


def unused(dataset):
    """All that the check says is not used, as one text."""
    return str(dataset.unused) + " ".join(problem.message for problem in dataset.problems)
