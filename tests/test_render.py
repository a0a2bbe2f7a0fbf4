import numpy as np

from msnet import render


def test_to_rgb_stretches_and_picks_bands():
    pixels = np.array([[[0, 10, 20, 400], [100, 60, 20, np.nan]]])
    assert render.to_rgb(pixels, 0, [100, 100, 100, 200], (3, 0, 1)).tolist() == [
        [[255, 0, 26], [0, 255, 153]]
    ]
    assert render.to_rgb(np.array([[[5], [235]]], np.uint16)).tolist() == [[[0] * 3, [255] * 3]]
    assert render.to_rgb(np.array([[[5], [235]]], np.uint8)).tolist() == [[[5] * 3, [235] * 3]]


def test_ignored_pixels_are_black_or_untinted():
    indices, colours = np.array([[1, -1]]), np.array([[0, 0, 200], [200, 0, 0]], np.uint8)
    assert render.colourise(indices, colours).tolist() == [[[200, 0, 0], [0, 0, 0]]]
    grey = np.full((1, 2, 3), 100, np.uint8)
    assert render.overlay(grey, indices, colours).tolist() == [[[150, 50, 50], [100, 100, 100]]]
