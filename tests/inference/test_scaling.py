import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy import ndimage

from msnet.errors import DataError
from msnet.inference.backends import Backend, TileBatch
from msnet.inference.inputs import resize_pixels
from msnet.inference.predictor import Predictor
from tests.toys import toy_config


class SpotFinder(Backend):
    """A model that finds bright spots, if it sees them at least 5 pixels wide."""

    def __init__(self, preprocessing):
        self.preprocessing, self.tiles = preprocessing, 0

    def run(self, tiles, size, *, slave):
        self.tiles += len(tiles)
        bright = np.stack([resize_pixels(tile, size, self.preprocessing)[..., 0] > 130 for tile in tiles])
        spots = ndimage.binary_opening(bright, np.ones((1, 5, 5)))
        return TileBatch(np.stack([~spots, spots], axis=3) * np.float32(8), None, size, size)


def predictor(scaling=None, **rule):
    config = toy_config(2, **rule)
    return Predictor(SpotFinder(config.preprocessing), config.classes, config.preprocessing, scaling=scaling)


def ground(height, width, *, spots=True):
    """Noisy ground with a 10-pixel spot every 23 pixels, and its mask."""
    rows, columns = np.ogrid[:height, :width]
    mask = (rows % 23 > 12) & (columns % 23 > 12) & spots
    pixels = np.random.default_rng(0).normal(60 + 140 * mask[..., None], 8, (height, width, 3))
    return pixels.clip(0, 255).astype(np.uint8), mask


@pytest.mark.parametrize("shape", [(256, 256), (450, 600), (300, 700)])
def test_a_mosaic_of_chips_is_tiled(shape):
    pixels, mask = ground(*shape)
    assert (predictor().predict(pixels).labels == mask).mean() > 0.99
    assert not predictor("fit").predict(pixels).labels.any()


@pytest.mark.parametrize("shape", [(64, 64), (48, 64), (31, 64)])
def test_one_view_in_more_pixels_is_fitted(shape):
    enlarged = Image.fromarray(ground(*shape)[0]).resize(
        (shape[1] * 6, shape[0] * 6), Image.Resampling.BICUBIC
    )
    assert np.array_equal(predictor().predict(enlarged).labels, predictor("fit").predict(enlarged).labels)


def test_where_nothing_tells_it_refuses_and_an_explicit_scaling_wins():
    pixels, _ = ground(400, 400, spots=False)
    with pytest.raises(DataError, match="--scaling tile"):
        predictor().predict(pixels)
    for told in (predictor("fit"), predictor("tile"), predictor(longest=400)):
        assert told.predict(pixels).labels.shape == (400, 400)


def test_the_file_tells_without_a_trial(tmp_path):
    pixels, _ = ground(900, 1200, spots=False)
    exif = Image.Exif()
    exif[ExifTags.Base.Model] = "A camera"
    Image.fromarray(pixels[:, :1000]).save(tmp_path / "cropped.jpg", exif=exif, quality=95)
    Image.fromarray(pixels).save(tmp_path / "map.png", compress_level=0)
    (tmp_path / "map.pgw").write_text("1\n0\n0\n-1\n320000\n2790000\n")
    for image, fitted in [(pixels, True), (tmp_path / "cropped.jpg", True), (tmp_path / "map.png", False)]:
        photographs = predictor(span=480)
        [piece] = photographs.predict(image).pieces
        assert (len(piece.tiles) == 1) == fitted
        assert not fitted or photographs.backend.tiles == 1
