import numpy as np
import pytest

from msnet import images
from msnet.errors import DataError
from msnet.images import Window, tiff

rasterio = pytest.importorskip("rasterio")
PLACE = {"crs": "EPSG:32640", "transform": rasterio.Affine(2, 0, 100, 0, -2, 900)}


def save(path, pixels, **options):
    height, width, count = pixels.shape
    shape = {"height": height, "width": width, "count": count, "dtype": pixels.dtype}
    with rasterio.open(path, "w", **shape, **PLACE | options) as file:
        file.write(pixels.transpose(2, 0, 1))
    return path


def noise(bands, dtype="uint8"):
    return np.random.default_rng(0).integers(1, 200, (40, 50, bands)).astype(dtype)


@pytest.mark.parametrize(("bands", "dtype"), [(4, "uint8"), (3, "uint16"), (2, "int16"), (13, "float32")])
def test_every_band_is_kept_or_the_file_is_refused(tmp_path, monkeypatch, bands, dtype):
    pixels = noise(bands, dtype)
    path = save(tmp_path / "a.tif", pixels, bigtiff="yes")  # GDAL marks a fourth 8-bit band as alpha
    assert images.image_info(path)[:6] == (40, 50, bands, dtype, True, True)
    assert np.array_equal(images.read_image(path, Window(30, 5, 20, 10)).pixels, pixels[30:, 5:15])
    monkeypatch.setattr(tiff, "has_rasterio", lambda: False)
    with pytest.raises(DataError, match="pip install rasterio"):
        images.read_image(path)


def test_no_data_in_each_of_its_forms(tmp_path):
    expected = np.ones((40, 50), bool)
    expected[:7] = False
    zeros, marked, holed, faded = noise(3), noise(3, "int16"), noise(3, "float32"), noise(4)
    zeros[:7], zeros[20, 20, 0], marked[:7, :, 1], holed[:7, :, 2] = 0, 0, -9999, np.nan
    faded[..., 3] = expected * 255
    for number, (pixels, nodata) in enumerate([(zeros, 0), (marked, -9999), (holed, None), (faded, None)]):
        picture = images.read_image(save(tmp_path / f"{number}.tif", pixels, nodata=nodata))
        assert np.array_equal(picture.valid, expected) and picture.pixels.shape[2] == 3
    with rasterio.open(save(tmp_path / "masked.tif", noise(3)), "r+") as file:
        file.write_mask(expected)
    assert np.array_equal(images.read_image(tmp_path / "masked.tif").valid, expected)


def test_float_masks_must_hold_whole_numbers(tmp_path):
    mask = images.read_mask(save(tmp_path / "a.tif", np.array([[[3], [np.nan]]], "f4")))
    assert mask.values.tolist() == [[3, -1]] and mask.nodata == -1
    with pytest.raises(DataError, match="fractions"):
        images.read_mask(save(tmp_path / "b.tif", np.array([[[0.5]]], "f4")))


def test_a_huge_tiff_is_read_in_windows_only(tmp_path):
    path, shape = tmp_path / "a.tif", {"height": 50_000, "width": 50_000, "count": 1, "dtype": "uint8"}
    rasterio.open(path, "w", tiled=True, sparse_ok=True, **shape, **PLACE).close()
    assert images.read_image(path, Window(49_000, 49_000, 8, 9)).pixels.shape == (8, 9, 1)
    with pytest.raises(DataError, match="limit"):
        images.read_image(path)


def test_control_points_are_copied(tmp_path):
    points = [rasterio.control.GroundControlPoint(r, c, 10 + c, 20 - r) for r, c in [(0, 0), (0, 9), (9, 0)]]
    like = save(tmp_path / "a.tif", noise(1), transform=None, gcps=points)
    with images.writing(tmp_path / "b.tif", like, images.image_info(like), np.uint8) as put:
        put(Window(0, 0, 40, 50), noise(1))
    with rasterio.open(tmp_path / "b.tif") as file:
        assert [(point.x, point.y) for point in file.gcps[0]] == [(10, 20), (19, 20), (10, 11)]
        assert file.gcps[1] == PLACE["crs"]
