"""The pictures that the page is sent."""

import io

import numpy as np
import pytest
from PIL import Image

from msnet.images import Picture
from msnet.studio.server.display import Contrast, visible


def picture(client, path):
    answer = client.send(f"api/{path}")
    assert answer.status == 200, answer.body
    return np.asarray(Image.open(io.BytesIO(answer.body)))


def test_an_8_bit_image_is_sent_exactly(client, data):
    key = client.keys()[0]
    assert (picture(client, f"items/{key}/image") == np.asarray(Image.open(data / "0.png"))).all()


def test_bands_and_percentiles_choose_what_is_black_and_white():
    ramp = np.arange(101, dtype=np.uint16)[None]
    pixels = np.dstack([ramp * 600, 0 * ramp, 0 * ramp, 1000 + ramp, 100 - ramp])
    shown = visible(Picture(pixels), Contrast(bands="3,4,0", low=20, high=70))
    rising = ((ramp[0].astype(float) - 20) / 50).clip(0, 1) * 255
    assert np.abs(shown[0] - np.stack([rising, rising[::-1], rising], axis=1)).max() <= 0.51
    grey = visible(Picture(pixels), Contrast(bands="3", low=0, high=100, gamma=2))
    assert grey[0, 25].tolist() == [128] * 3


def test_no_data_is_black_and_takes_no_part_in_the_contrast():
    pixels = np.array([[[np.nan], [-3e38], [10], [20]]], np.float32)
    shown = visible(Picture(pixels, np.array([[False, False, True, True]])), Contrast(low=0, high=100))
    assert shown[0, :, 0].tolist() == [0, 0, 0, 255]


def test_a_few_bright_spots_show():
    pixels = np.full((100, 100, 1), 300, np.uint16)
    pixels[5, 5], pixels[6, 6] = 4300, 1300
    shown = visible(Picture(pixels), Contrast())
    assert [shown[5, 5, 0], shown[6, 6, 0], shown[0, 0, 0]] == [255, 64, 0]


@pytest.mark.filterwarnings("ignore:.*no geotransform")
def test_a_mosaic_has_tiles_that_cover_it_and_an_overview(start, tmp_path):
    rasterio = pytest.importorskip("rasterio")
    height, width = 3000, 9000
    (tmp_path / "maps").mkdir()
    profile = {"height": height, "width": width, "count": 1, "dtype": "uint16", "tiled": True}
    with rasterio.open(tmp_path / "maps" / "big.tif", "w", **profile) as file:
        file.write(np.broadcast_to(np.arange(width, dtype=np.uint16), (1, height, width)))
    with start(tmp_path / "maps") as client:
        item = client.api("items")["items"][0]
        mosaic = client.api(f"mosaics/{item['mosaic']}")
        assert (mosaic["height"], mosaic["width"]) == (height, width)
        assert sum(tile["height"] * tile["width"] for tile in mosaic["tiles"]) == height * width
        last = mosaic["tiles"][-1]
        assert picture(client, f"items/{last['key']}/image").shape == (last["height"], last["width"], 3)
        assert max(picture(client, f"items/{last['key']}/thumbnail").shape) == 160
        overview = picture(client, f"mosaics/{item['mosaic']}/overview")
        assert overview.shape[1] == 1024 and overview[0, 0, 0] < 5 and overview[0, -1, 0] > 250
