import numpy as np
import pytest
from PIL import Image

from msnet.errors import DataError, SettingsError
from msnet.images import ImageInfo, image_info
from msnet.measure import PIXELS, MeasureOptions, parse_pixel_size, pixel_size_of
from tests.measure.helpers import objects_in


def sides(size):
    return size.unit, *np.diag(size.grid[0, 0]).round(9)


@pytest.mark.parametrize("text", ["0.25um", "0.25 µm", "0.25μm/px", ".25 Microns", "2.5e-1 micrometres"])
def test_a_pixel_size_in_any_spelling(text):
    assert sides(parse_pixel_size(text)) == ("um", 0.25, 0.25)


@pytest.mark.parametrize("text", ["0.25", "um", "0um", "-1um", "0,25um", "1umx2mm", "3 parsecs", "1e999m"])
def test_what_is_no_pixel_size_is_refused(text):
    with pytest.raises(SettingsError, match=r"such as 0\.25um"):
        parse_pixel_size(text)


def test_a_least_area_in_real_units():
    size = parse_pixel_size("0.5x0.25um")
    assert MeasureOptions(min_area="12µm²").min_pixels(size, "a.png") == 96
    assert MeasureOptions(min_area=12).min_pixels(size, "a.png") == 12
    assert MeasureOptions(min_area="0.5ha").min_pixels(parse_pixel_size("10m"), "a.png") == 50
    with pytest.raises(SettingsError, match=r"a\.png does not say"):
        MeasureOptions(min_area="12um2").min_pixels(PIXELS, "a.png")
    with pytest.raises(SettingsError, match="12um2"):
        MeasureOptions(min_area="12um")


OME = '<?xml version="1.0"?><OME><Image><Pixels ID="0" SizeX="4" {}></Pixels></Image></OME>'


@pytest.mark.parametrize(
    ("description", "resolution", "expected"),
    [
        ("ImageJ=1.54f\nunit=micron\n", (4, 2), ("um", 0.25, 0.5)),
        ("ImageJ=1.54f\nunit=\\u00B5m\n", (4, 4), ("um", 0.25, 0.25)),
        ("ImageJ=1.54f\nunit=mm\nyunit=um\n", (4, 0.5), ("mm", 0.25, 0.002)),
        ("ImageJ=1.54f\nunit=inch\n", (300, 300), ("px", 1, 1)),
        ("ImageJ=1.54f\nunit=pixel\n", (1, 1), ("px", 1, 1)),
        ("", (72, 72), ("px", 1, 1)),
        (OME.format('PhysicalSizeX="0.65" PhysicalSizeY="0.5"'), (72, 72), ("um", 0.65, 0.5)),
        (OME.format('PhysicalSizeXUnit="µm" PhysicalSizeX="2"'), (1, 1), ("um", 2, 2)),
        (
            OME.format('PhysicalSizeX="80" PhysicalSizeXUnit="nm" PhysicalSizeY="0.1"'),
            (1, 1),
            ("nm", 80, 100),
        ),
        (OME.format('PhysicalSizeX="0"'), (1, 1), ("px", 1, 1)),
        ("Aperio Image Library v12\n4x4|AppMag = 20|MPP = 0.4990", (1, 1), ("um", 0.499, 0.499)),
    ],
)
def test_calibration_comes_from_microscopes_and_not_from_cameras(tmp_path, description, resolution, expected):
    path = tmp_path / "a.tif"
    Image.new("L", (4, 4)).save(path, tiffinfo={270: description.encode()}, dpi=resolution)
    assert sides(pixel_size_of(path, image_info(path))) == expected


def placed(crs, side, x, y):
    pytest.importorskip("pyproj")
    return ImageInfo(200, 300, 3, "uint8", True, True, crs, (side, 0, x, 0, -side, y))


@pytest.mark.parametrize(
    ("crs", "side", "x", "y"),
    [
        ("EPSG:4326", 1e-5, 10, 60),
        ("EPSG:4326", 0.1, 170, -40),
        ("EPSG:3857", 0.6, 1e6, 8.4e6),
        ("EPSG:3857", 0.6, 1e6, 0),
        ("EPSG:3857", 5000, 1e6, 8.4e6),
        ("EPSG:3031", 100, 5000, 5000),
    ],
)
def test_areas_and_lengths_are_those_on_the_ground(crs, side, x, y):
    info = placed(crs, side, x, y)
    import pyproj
    import shapely

    mask = np.zeros((200, 300), np.int16)
    mask[10:90, 20:250] = 1
    [one] = objects_in(mask, 64, size=pixel_size_of(None, info))
    outline = shapely.box(x + 20 * side, y - 90 * side, x + 250 * side, y - 10 * side).segmentize(side)
    degrees = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(*outline.exterior.xy)
    area, perimeter = pyproj.Geod(ellps="WGS84").polygon_area_perimeter(*degrees)
    assert (one.unit, one.area) == ("m2", pytest.approx(abs(area), rel=1e-3))
    assert one.perimeter == pytest.approx(perimeter, rel=1e-3)


def test_grids_that_are_true_to_scale_are_taken_at_their_word():
    assert pixel_size_of(None, placed("EPSG:32633", 0.5, 400_000, 5e6)).typical_area == 0.25
    feet = pixel_size_of(None, placed("EPSG:2263", 2, 1e6, 2e5))
    assert (feet.unit, feet.typical_area) == ("m", pytest.approx((2 * 1200 / 3937) ** 2))
    with pytest.raises(DataError, match="off the Earth"):
        pixel_size_of(None, placed("EPSG:4326", 0.5, 400_000, 5e6))
