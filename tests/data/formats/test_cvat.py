import numpy as np
import pytest

from tests.data.builders import faults, look, names_at, photo, read, save
from tests.data.formats.figures import along, box, oval, unused, wrong_pixels

SQUARE = '<polygon label="cat" points="5,4;30,4;30,20;5,20" z_order="0"/>'
CORNER = '<polygon label="dog" points="50,35;56,35;56,40;50,40"/>'
LABELS = "".join(
    f"<label><name>{name}</name><color>#fa3253</color><type>{kind}</type>"
    "<attributes><attribute><name>age</name></attribute></attributes></label>"
    for name, kind in (("dog", "any"), ("blurred", "tag"), ("cat", "any"))
)
U, V = along(25, 20, 30)


def export(root, *images):
    """Each image is its subset and its shapes."""
    lines = [f"<annotations><version>1.1</version><meta><project><labels>{LABELS}</labels></project></meta>"]
    for subset, shapes in images:
        save(root / f"images/{subset}/a.jpg", photo(subset))
        lines.append(f'<image id="0" name="a.jpg" subset="{subset}" width="56" height="40">{shapes}</image>')
    save(root / "annotations.xml", "\n".join([*lines, "</annotations>"]))
    return root


@pytest.mark.parametrize(
    ("shape", "expected", "slack"),
    [
        (SQUARE, box(5, 4, 30, 20), 0),
        (
            '<box label="cat" xtl="10" ytl="15" xbr="40" ybr="25" rotation="30"/>',
            (abs(U) < 15) & (abs(V) < 5),
            10,
        ),
        ('<ellipse label="cat" cx="25" cy="20" rx="18" ry="6" rotation="30"/>', oval(25, 20, 18, 6, 30), 12),
        ('<polyline label="cat" points="5,20;40,20"/>', box(5, 18, 41, 23), 0),
        (
            '<mask label="cat" rle="1, 4, 1" left="12" top="7" width="3" height="2"/>',
            box(13, 7, 15, 8) | box(12, 8, 14, 9),
            0,
        ),
    ],
)
def test_shapes(tmp_path, shape, expected, slack):
    dataset = read(export(tmp_path, ("default", shape + CORNER)), line_width=5)
    assert wrong_pixels(dataset, "cat", expected) <= slack


def test_order_subsets_and_shapes_with_no_area(tmp_path):
    above = '<polygon label="dog" points="0,0;9,0;9,9;0,9" z_order="2"/><tag label="blurred"/>'
    dataset = read(export(tmp_path, ("Train", above + SQUARE), ("Validation", SQUARE + CORNER)))
    assert dataset.classes.names == ["background", "dog", "cat"]
    assert [sample.name for sample in dataset.splits["val"]] == ["images/Validation/a.jpg"]
    assert np.array_equal(names_at(dataset) == "dog", box(0, 0, 9, 9))
    assert "shape 2 (tag) of a.jpg" in unused(dataset)


@pytest.mark.parametrize(
    ("shapes", "cause"),
    [
        ('<box label="cat" xtl="1" ytl="1" xbr="9" ybr="9"/>', "boxes, not outlines"),
        ('</image><track label="cat"></track><image name="b">', "CVAT for video"),
        (
            '<mask label="cat" rle="0, 10000000000" left="0" top="0" width="100000" height="100000"/>',
            "too large",
        ),
        ('<polygon label="cat" points="1,2;3"/>', "shape 1 (polygon)"),
        ('<polygon label="cat"', "not whole CVAT XML"),
    ],
)
def test_faults(tmp_path, shapes, cause):
    assert cause in faults(look(export(tmp_path, ("default", shapes))))[0].message


def test_entities_are_not_expanded(tmp_path):
    path = export(tmp_path, ("default", SQUARE.replace("cat", "&name;"))) / "annotations.xml"
    path.write_text('<!DOCTYPE a [<!ENTITY name "cat">]>' + path.read_text())
    assert "EntitiesForbidden" in faults(look(tmp_path))[0].message
