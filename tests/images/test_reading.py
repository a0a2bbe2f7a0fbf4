import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps

from msnet import images
from msnet.errors import DataError
from msnet.images import Window, tiff

RNG = np.random.default_rng(0)
RGB = RNG.integers(0, 256, (20, 30, 3), dtype=np.uint8)


@pytest.fixture(params=["geo", "plain"])
def either_install(request, monkeypatch):
    if request.param == "plain":
        monkeypatch.setattr(tiff, "has_rasterio", lambda: False)


def write_png(path, width, height, depth, colour_type, rows=b""):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    chunks = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(rows)) + chunk(b"IEND", b"")
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + chunks)


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_images_and_masks_are_turned_as_pillow_turns_them(tmp_path, suffix, orientation):
    path, exif = tmp_path / f"a{suffix}", Image.Exif()
    exif[274] = orientation
    Image.fromarray(RGB).save(path, exif=exif)
    expected = np.array(ImageOps.exif_transpose(Image.open(path)))
    assert expected.shape[:2] == ((30, 20) if orientation > 4 else (20, 30))
    assert images.image_info(path)[:2] == expected.shape[:2]
    assert np.array_equal(images.read_image(path).pixels, expected)
    assert np.array_equal(images.read_mask(path).values, expected)
    assert np.array_equal(images.as_picture(Image.open(path)).pixels, expected)
    assert np.array_equal(images.read_image(path, Window(2, 3, 5, 7)).pixels, expected[2:7, 3:10])


@pytest.mark.parametrize(
    "case",
    "1.png L.png LA.png P.png RGBA.png RGB.bmp CMYK.jpg 1.tif L.tif LA.tif P.tif RGBA.tif CMYK.tif".split(),  # noqa: SIM905
)
def test_modes_become_grey_or_rgb(tmp_path, either_install, case):
    path, mode = tmp_path / case, case.split(".")[0]
    Image.fromarray(RGB).convert(mode).save(path)
    expected = np.atleast_3d(Image.open(path).convert("L" if mode in ("1", "L", "LA") else "RGB"))
    assert np.array_equal(images.read_image(path).pixels, expected)
    assert images.image_info(path)[:4] == (*expected.shape, "uint8")


@pytest.mark.parametrize(("colour_type", "stored", "kept"), [(0, 1, 1), (4, 2, 1), (2, 3, 3), (6, 4, 3)])
def test_16_bit_png_keeps_both_bytes(tmp_path, colour_type, stored, kept):
    pixels, path = RNG.integers(0, 65536, (5, 7, stored), dtype=np.uint16), tmp_path / "a.png"
    write_png(path, 7, 5, 16, colour_type, b"".join(b"\0" + row.astype(">u2").tobytes() for row in pixels))
    assert images.image_info(path)[:4] == (5, 7, kept, "uint16")
    assert np.array_equal(images.read_image(path).pixels, pixels[..., :kept])


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_masks_come_back_as_written(tmp_path, either_install, suffix):
    path, palette = tmp_path / f"a{suffix}", RNG.integers(0, 256, (3, 3), dtype=np.uint8)
    images.write_mask(path, np.array([[0, 2, 255]]), palette)
    mask = images.read_mask(path)
    assert mask.values.tolist() == [[0, 2, 255]] and np.array_equal(mask.palette[:3], palette)
    images.write_mask(path, np.array([[0, 2, 459]]), palette)
    mask = images.read_mask(path)
    assert mask.values.tolist() == [[0, 2, 459]] and mask.palette is None and not mask.lossy
    Image.fromarray(np.array([[True, False]])).save(path)
    assert images.read_mask(path).values.tolist() == [[1, 0]]


def test_lossy_masks_are_marked(tmp_path):
    for name, options, lossy in [
        ("a.jpg", {}, True),
        ("b.webp", {}, True),
        ("c.webp", {"lossless": 1}, False),
    ]:
        Image.fromarray(RGB).save(tmp_path / name, **options)
        assert images.read_mask(tmp_path / name).lossy == lossy


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_reduce_gives_no_less_than_asked(tmp_path, suffix):
    Image.new("RGB", (403, 301)).save(tmp_path / f"a{suffix}")
    assert 403 / 3 <= images.read_image(tmp_path / f"a{suffix}", reduce=3).pixels.shape[1] < 403


@pytest.mark.parametrize("side", [10_001, 60_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_huge_image_is_refused_from_its_header(tmp_path, side):
    write_png(tmp_path / "a.png", side, side, 8, 0)
    with pytest.raises(DataError, match="100 million pixels"):
        images.image_info(tmp_path / "a.png")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".bmp", ".webp"])
def test_a_file_cut_short_is_named(tmp_path, either_install, suffix):
    path = tmp_path / f"broken{suffix}"
    Image.fromarray(RGB).save(path)
    whole = path.read_bytes()
    for length in (0, 3, 6, 20, 100, len(whole) // 2):
        path.write_bytes(whole[:length])
        with pytest.raises(DataError, match="broken"):
            images.read_image(path)


def test_a_stack_of_pages_is_refused(tmp_path):
    page = Image.fromarray(RGB[..., 0])
    page.save(tmp_path / "a.tif", save_all=True, append_images=[page])
    with pytest.raises(DataError, match="several pages"):
        images.read_image(tmp_path / "a.tif")


def test_arrays():
    assert images.as_picture(RGB[..., 0]).pixels.shape == (20, 30, 1)
    assert images.as_picture(np.array([[1.0, np.nan]])).valid.tolist() == [[True, False]]
    for bad in (None, RGB[None], RGB[:0], b"bytes"):
        with pytest.raises(DataError, match="shape"):
            images.as_picture(bad)


def test_windows_cover_once():
    seen = np.zeros((23, 40), int)
    for window in images.windows(23, 40, 10):
        seen[window.slices] += 1
    assert (seen == 1).all()
