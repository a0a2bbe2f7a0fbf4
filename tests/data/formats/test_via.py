import csv
import json

import numpy as np
import pytest

from tests.data.builders import faults, look, names_at, photo, read, save
from tests.data.formats.figures import X, Y, box, oval, wrong_pixels

SQUARE = {"name": "polygon", "all_points_x": [5, 30, 30, 5], "all_points_y": [4, 4, 20, 20]}
CORNER = {"name": "polygon", "all_points_x": [50, 56, 56, 50], "all_points_y": [35, 35, 40, 40]}


def export(root, **images):
    """As VIA 2 exports it. Each image is a list of shapes with their attributes."""
    entries = {}
    for stem, regions in images.items():
        save(root / f"{stem}.jpg", photo(stem))
        listed = [{"shape_attributes": shape, "region_attributes": values} for shape, values in regions]
        entries[f"{stem}.jpg99"] = {
            "filename": f"{stem}.jpg",
            "size": 99,
            "regions": listed,
            "file_attributes": {},
        }
    return entries


def as_csv(path, entries, first="filename", delimiter=","):
    header = (
        f"{first} file_size file_attributes region_count region_id region_shape_attributes region_attributes"
    )
    with path.open("w", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(header.split())
        for entry in entries.values():
            for at, region in enumerate(entry["regions"] or [{"shape": {}, "attributes": {}}]):
                writer.writerow([entry["filename"], 99, "{}", 1, at, *map(json.dumps, region.values())])


@pytest.mark.parametrize(
    ("shape", "expected", "slack"),
    [
        (SQUARE, box(5, 4, 30, 20), 0),
        ({"name": "rect", "x": 5, "y": 4, "width": 25, "height": 16}, box(5, 4, 30, 20), 0),
        ({"name": "circle", "cx": 25, "cy": 20, "r": 12}, oval(25, 20, 12, 12), 12),
        (
            {"name": "ellipse", "cx": 25, "cy": 20, "rx": 18, "ry": 6, "theta": 0.5},
            oval(25, 20, 18, 6, 28.65),
            12,
        ),
        ({"name": "polyline", "all_points_x": [5, 40], "all_points_y": [20, 20]}, box(5, 18, 41, 23), 0),
        (
            {"name": "polyline", "all_points_x": [5, 30, 30, 5, 5], "all_points_y": [4, 4, 20, 20, 4]},
            box(5, 4, 30, 20),
            0,
        ),
        ({"name": "point", "cx": 25, "cy": 20}, np.hypot(X - 25, Y - 20) <= 3, 8),
    ],
)
def test_shapes(tmp_path, shape, expected, slack):
    save(tmp_path / "via.json", export(tmp_path, a=[(shape, {"kind": "cat"}), (CORNER, {"kind": "dog"})]))
    assert wrong_pixels(read(tmp_path, line_width=5), "cat", expected) <= slack


@pytest.mark.parametrize("form", ["2.x", "1.x", "project", "csv", "csv 1.x", "json and csv"])
def test_every_file_that_it_saves(tmp_path, form):
    entries = export(tmp_path, a=[(SQUARE, {"animal": "cat"})], b=[], c=[(CORNER, {"animal": "dog"})])
    if form == "1.x":
        for entry in entries.values():
            entry["regions"] = dict(enumerate(entry["regions"]))
    if form == "project":
        entries["a.jpg99"]["regions"][0]["region_attributes"] = {"animal": {"1": True, "2": False}}
        definition = {"animal": {"type": "checkbox", "options": {"1": "cat", "2": "dog"}}}
        entries = {
            "_via_settings": {},
            "_via_img_metadata": entries,
            "_via_attributes": {"region": definition},
        }
    if "csv" in form:
        as_csv(tmp_path / "via.csv", entries, *(("#filename", ";") if "1.x" in form else ()))
    if not form.startswith("csv"):
        save(tmp_path / "via.json", entries)
    dataset = read(tmp_path)
    assert dataset.classes.names == ["background", "cat", "dog"] and dataset.found == {"all": 3}
    assert wrong_pixels(dataset, "cat", box(5, 4, 30, 20)) == 0
    assert (names_at(dataset, 1) == "background").all()


def test_the_class_attribute_is_not_guessed(tmp_path):
    regions = [(SQUARE, {"name": "Tom", "type": "cat"}), (CORNER, {"name": "Rex", "type": ""})]
    save(tmp_path / "via.json", export(tmp_path, a=regions))
    assert "name (Rex, Tom); type (cat)" in faults(look(tmp_path))[0].message
    dataset = read(tmp_path, class_attribute="type")
    assert list(names_at(dataset)[[10, 38], [10, 52]]) == ["cat", "-"]
    assert "Region 2 of a.jpg" in dataset.problems[0].message
    save(tmp_path / "via.json", export(tmp_path, a=[(SQUARE, {})]))
    assert read(tmp_path).classes.names == ["background", "object"]


def test_unfinished_work_is_not_taken_for_clean_photos(tmp_path):
    save(tmp_path / "via.json", export(tmp_path, a=[(SQUARE, {})], b=[], c=[], d=[]))
    assert "--unlabelled skip" in faults(look(tmp_path))[0].message
    assert read(tmp_path, unlabelled="skip").found == {"all": 1}
    assert read(tmp_path, unlabelled="background").found == {"all": 4}


def test_a_name_cannot_lead_out_of_the_folder(tmp_path):
    entries = export(tmp_path, a=[(SQUARE, {})])
    entries["a.jpg99"]["filename"] = "../a.jpg"
    save(tmp_path / "data/via.json", entries)
    save(tmp_path / "data/b.jpg", photo("b"))
    assert "is missing" in faults(look(tmp_path / "data"))[0].message
