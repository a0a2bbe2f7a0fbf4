"""Files whose tags mislead, channels kept apart, and georeferencing beside a file."""

import json
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image, ImageOps

from msnet import images
from msnet.errors import DataError
from msnet.images import Window, tiff

rasterio = pytest.importorskip("rasterio")
RNG = np.random.default_rng(0)
RGB = RNG.integers(0, 256, (20, 30, 3), dtype=np.uint8)
PLACE = {"crs": "EPSG:32640", "transform": rasterio.Affine(2, 0.5, 100, 0.25, -3, 900)}
pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")


@pytest.fixture(params=["geo", "plain"])
def either_install(request, monkeypatch):
    if request.param == "plain":
        monkeypatch.setattr(tiff, "has_rasterio", lambda: False)


def with_gdal(path, pixels, **options):
    bands = np.atleast_3d(pixels).transpose(2, 0, 1)
    shape = dict(zip(("count", "height", "width"), bands.shape, strict=True))
    with rasterio.open(path, "w", dtype=bands.dtype, **shape, **options) as file:
        file.write(bands)
    return path


@pytest.mark.parametrize("bits", [1, 2, 4, 8, 16])
def test_white_is_zero_masks_give_their_stored_values(tmp_path, either_install, bits):
    stored = RNG.integers(0, min(3, 2**bits), (20, 30)).astype(np.uint16 if bits == 16 else np.uint8)
    path = with_gdal(tmp_path / "a.tif", stored, photometric="miniswhite", nbits=bits)
    assert np.array_equal(images.read_mask(path).values, stored)


@pytest.mark.parametrize("suffix", [".jpg", ".webp", ".tif"])
def test_xmp_orientation_is_not_applied(tmp_path, either_install, suffix):
    path, xmp = tmp_path / f"a{suffix}", b'<rdf:Description tiff:Orientation="6"/>'
    Image.fromarray(RGB).save(path, xmp=xmp, tiffinfo={700: xmp})
    assert ImageOps.exif_transpose(Image.open(path)).size == (20, 30)  # as Pillow would
    assert images.image_info(path)[:2] == images.read_image(path).pixels.shape[:2] == (20, 30)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize(
    ("description", "is_stack"),
    [
        ("ImageJ=1.54f\nimages=4\nchannels=4\nmode=composite\n", False),
        ("ImageJ=1.54f\nimages=4\nchannels=2\nslices=2\nhyperstack=true\n", True),
        ("ImageJ=1.54f\nimages=4\nframes=4\n", True),
        ('<OME><Image><Pixels SizeC="4" SizeT="1" SizeZ="1"><Channel/></Pixels></Image></OME>', False),
        ('<OME><Image><Pixels SizeC="2" SizeT="2" SizeZ="1"></Pixels></Image></OME>', True),
    ],
)
def test_channel_pages_are_bands(tmp_path, dtype, description, is_stack):
    pixels, path = RNG.integers(0, 250, (4, 20, 30)).astype(dtype), tmp_path / "a.tif"
    first, *others = map(Image.fromarray, pixels)
    first.save(path, save_all=True, append_images=others, description=description)
    if is_stack:
        with pytest.raises(DataError, match="stack of several pages"):
            images.read_image(path)
        return
    assert images.image_info(path)[:4] == (20, 30, 4, dtype)
    assert np.array_equal(images.read_image(path, Window(2, 3, 5, 7)).pixels, np.dstack(pixels)[2:7, 3:10])


def test_numbered_files_are_channels_only_where_nnunet_says_so(tmp_path):
    (tmp_path / "imagesTr").mkdir()
    files = [tmp_path / f"imagesTr/a_000{band}.png" for band in range(3)]
    for band, file in enumerate(files):
        Image.fromarray(RGB[..., band]).save(file)
    assert images.image_info(files[0]).bands == 1
    (tmp_path / "dataset.json").write_text(json.dumps({"channel_names": {"0": "a", "1": "b", "2": "c"}}))
    assert np.array_equal(images.read_image(files[0]).pixels, RGB)
    files[1].unlink()
    with pytest.raises(DataError, match=r"a_0001\.png does not exist"):
        images.read_image(files[0])


def test_infrared_tagged_as_alpha_is_kept(tmp_path, either_install):
    pixels = np.dstack([RGB, RGB[::-1, :, 0]])
    path = with_gdal(tmp_path / "a.tif", pixels)
    assert np.array_equal(images.read_image(path, bands=3).pixels, pixels)


@pytest.mark.parametrize(("level", "alone"), [(0, 4), (255, 3)])
def test_a_flat_fourth_band_follows_the_data_set(tmp_path, level, alone):
    path = with_gdal(tmp_path / "a.tif", np.dstack([RGB, np.full_like(RGB[..., 0], level)]), **PLACE)
    info = images.image_info(path)
    assert (info.bands, info.other_bands) == (alone, 7 - alone)
    measured, faded = images.read_image(path, bands=4), images.read_image(path, bands=3)
    assert measured.pixels.shape[2] == 4 and measured.valid is None
    assert faded.pixels.shape[2] == 3 and (faded.valid is None) == (level == 255)


@pytest.mark.parametrize(
    ("name", "options", "crs"),
    [
        ("a.png", {}, "EPSG:32640"),
        ("a.jpg", {"worldfile": "yes"}, "EPSG:32640"),
        ("a.tif", {"profile": "baseline"}, "EPSG:32640"),
        ("a.tif", {"profile": "baseline", "tfw": "yes"}, "EPSG:32640"),
        ("a.tif", {}, "+proj=eqearth +lon_0=11 +datum=WGS84"),  # GeoTIFF has no keys for it
    ],
)
def test_a_place_beside_the_file_reaches_the_mask(tmp_path, name, options, crs):
    like = with_gdal(tmp_path / name, RGB, **PLACE | {"crs": crs}, **options)
    info = images.image_info(like)
    assert info.georeferenced and info.transform == pytest.approx(tuple(PLACE["transform"])[:6])
    assert rasterio.CRS.from_string(info.crs) == rasterio.CRS.from_string(crs)
    output = tmp_path / ("mask.tif" if name == "a.tif" else "mask.png")
    scratch = output.with_stem("scratch")
    with images.writing(scratch, like, info, np.uint8) as put:
        put(Window(0, 0, 20, 30), RGB[..., 0])
    scratch.rename(output)
    for path, text in images.sidecars(output, like, info).items():
        path.write_text(text)
    with rasterio.open(output) as file:
        assert file.crs == rasterio.CRS.from_string(crs) and file.transform.almost_equals(PLACE["transform"])
    assert not list(tmp_path.glob("scratch*"))


def test_a_world_file_alone(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.png")
    (tmp_path / "a.pgw").write_text("2\n0.25\n0.5\n-3\n101.25\n898.625\n")
    with rasterio.open(tmp_path / "a.png") as file:
        assert images.image_info(tmp_path / "a.png").transform == tuple(file.transform)[:6]


def test_reading_changes_nothing_in_the_host(tmp_path):
    Image.fromarray(RGB).save(tmp_path / "a.tif")
    Image.fromarray(RGB).save(tmp_path / "a.png")
    program = """
import warnings, numpy, rasterio, PIL.Image
PIL.Image.MAX_IMAGE_PIXELS = 10
warnings.simplefilter("error")
def state():
    return list(warnings.filters), rasterio.env.get_gdal_config("GDAL_CACHEMAX"), PIL.Image.MAX_IMAGE_PIXELS
before = state()
from msnet import images
images.read_image("a.tif"), images.read_image("a.png")
assert state() == before
"""
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)


def test_a_stack_behind_one_header_is_refused(tmp_path):
    path = tmp_path / "a.tif"
    Image.fromarray(RGB[..., 0]).save(path, description="ImageJ=1.54f\nimages=3\nslices=3\n")
    assert images.image_info(path).bands == 1  # a slice that kept its stack's description
    path.write_bytes(path.read_bytes() + RGB[..., 1:].tobytes())
    with pytest.raises(DataError, match="stack of several pages"):
        images.read_image(path)
