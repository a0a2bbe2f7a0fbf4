import base64
import io
import zlib

import numpy as np
from PIL import Image

from tests.data.builders import faults, look, names_at, photo, read, save
from tests.data.formats.figures import box, unused, wrong_pixels


def polygon(title, left, top, right, bottom, holes=()):
    corners = [[left, top], [right, top], [right, bottom], [left, bottom]]
    return {
        "classTitle": title,
        "geometryType": "polygon",
        "points": {"exterior": corners, "interior": holes},
    }


def project(root, shape="any", **data_sets):
    classes = [{"title": title, "shape": shape, "color": "#FF0000"} for title in ("dog", "cat")]
    save(root / "meta.json", {"classes": classes, "tags": []})
    for name, objects in data_sets.items():
        save(root / f"{name}/img/a.jpg", photo(name))
        save(root / f"{name}/ann/a.jpg.json", {"size": {"height": 40, "width": 56}, "objects": objects})
    return root


def test_holes_bitmaps_and_data_sets(tmp_path):
    ring = polygon("cat", 5, 4, 30, 20, [[[10, 8], [20, 8], [20, 12], [10, 12]]])
    stencil, content = Image.fromarray(np.triu(np.ones((4, 4), np.uint8))), io.BytesIO()
    stencil.putpalette([0, 0, 0, 255, 255, 255])
    stencil.save(content, "PNG", transparency=0)
    data = base64.b64encode(zlib.compress(content.getvalue())).decode()
    bitmap = {"classTitle": "cat", "geometryType": "bitmap", "bitmap": {"data": data, "origin": [12, 7]}}
    graph = {"classTitle": "dog", "geometryType": "graph", "nodes": {}}
    dataset = read(project(tmp_path, train=[polygon("dog", 0, 0, 15, 39), ring], val=[bitmap, graph]))
    assert (dataset.classes.names, dataset.found) == (["background", "dog", "cat"], {"train": 1, "val": 1})
    assert wrong_pixels(dataset, "cat", box(5, 4, 31, 21) & ~box(10, 8, 21, 13)) == 0  # points are pixels
    assert list(names_at(dataset)[10, [12, 18]]) == ["dog", "background"]  # a hole shows what is below
    assert np.array_equal(names_at(dataset, 1)[7:11, 12:16] == "cat", np.array(stencil))
    assert "object 2" in unused(dataset)


def test_boxes_alone_are_refused(tmp_path):
    rectangle = {"classTitle": "cat", "points": {"exterior": [[1, 1], [9, 9]], "interior": []}}
    assert faults(look(project(tmp_path, "rectangle", ds0=[rectangle])))[0].kind == "boxes only"
