import numpy as np
import pytest

from tests.data.builders import faults, look, names_at, photo, read, save
from tests.data.formats.figures import along, box, oval, unused, wrong_pixels

# What mask2rle in label-studio-sdk 2.1.6 gives for STROKE.
RUNS = [
    0,
    0,
    35,
    0,
    57,
    27,
    255,
    2,
    199,
    0,
    201,
    255,
    250,
    60,
    3,
    39,
    255,
    240,
    218,
    48,
    8,
    255,
    248,
    138,
    248,
    0,
]
STROKE = box(10, 3, 30, 5) | box(7, 20, 8, 21)
SIZE = {"original_width": 56, "original_height": 40}
SQUARE = {"points": [[25, 10], [50, 10], [50, 50], [25, 50]], "polygonlabels": ["cat"]}
CORNER = {"points": [[90, 90], [100, 90], [100, 100]], "polygonlabels": ["dog"]}
UPLOAD = "/data/upload/1/0a1b2c3d-my_cat_1.jpg"
U, V = along(14, 4, 30)


def task(*annotations, image=UPLOAD, number=1):
    listed = []
    for at, values in enumerate(annotations):
        listed.append(
            {"id": at + 9, "result": [{"from_name": "tag", "value": value, **SIZE} for value in values]}
        )
    return {"id": number, "data": {"image": image}, "annotations": listed}


@pytest.mark.parametrize("minimal", [False, True])
@pytest.mark.parametrize(
    ("value", "expected", "slack"),
    [
        (SQUARE, box(14, 4, 28, 20), 0),
        ({"format": "rle", "rle": RUNS, "brushlabels": ["cat"]}, STROKE, 0),
        (
            {"x": 50, "y": 50, "radiusX": 25, "radiusY": 15, "rotation": 30, "ellipselabels": ["cat"]},
            oval(28, 20, 14, 6, 30),
            12,
        ),
        (
            {"x": 25, "y": 10, "width": 50, "height": 25, "rotation": 30, "rectanglelabels": ["cat"]},
            (abs(U - 14) < 14) & (abs(V - 5) < 5),
            10,
        ),
    ],
)
def test_regions(tmp_path, minimal, value, expected, slack):
    save(tmp_path / "photos/my cat (1).jpg", photo(0))
    row = {"id": 1, "image": UPLOAD, "tag": [value | SIZE, CORNER | SIZE], "annotator": 1, "annotation_id": 9}
    save(tmp_path / "project.json", [row if minimal else task([value, CORNER])])
    assert wrong_pixels(read(tmp_path), "cat", expected) <= slack


def test_several_annotations_and_none(tmp_path):
    for name in ("day 1/a.jpg", "day 2/a.jpg"):
        save(tmp_path / name, photo(name))
    twice = [{"points": SQUARE["points"]}, {"points": SQUARE["points"], "labels": ["cat"]}]  # separate tags
    tasks = [
        task([CORNER], twice, image="/data/local-files/?d=x/day%202/a.jpg"),
        task(image="day 1/a.jpg", number=2),
    ]
    save(tmp_path / "project.json", tasks)
    dataset = read(tmp_path)
    assert [sample.name for sample in dataset.split("all")] == ["day 2/a.jpg"]
    assert dataset.classes.names == ["background", "cat"]
    assert "annotation 9" in unused(dataset) and "task 2" in unused(dataset)


@pytest.mark.parametrize("suffix", [".png", ".npy"])
def test_masks_named_by_task(tmp_path, suffix):
    save(tmp_path / "images/my cat (1).jpg", photo(0))
    (tmp_path / "masks").mkdir()
    for name, mask in (("sea-lion-0", STROKE), ("dog-0", box(40, 0, 50, 9)), ("dog-1", box(40, 30, 50, 39))):
        path = tmp_path / f"masks/task-1-annotation-9-by-me@example.org-tag-{name}{suffix}"
        (np.save if suffix == ".npy" else save)(path, np.where(mask, 255, 20).astype(np.uint8))
    assert "JSON-MIN" in faults(look(tmp_path))[0].message
    save(tmp_path / "project.json", [{"id": 1, "image": UPLOAD, "annotator": 1, "annotation_id": 9}])
    dataset = read(tmp_path)
    assert wrong_pixels(dataset, "sea-lion", STROKE) == 0
    assert (names_at(dataset) == "dog").sum() == 180


def test_runs_cut_short(tmp_path):
    save(tmp_path / "my_cat_1.jpg", photo(0))
    save(tmp_path / "project.json", [task([{"rle": RUNS[:15], "brushlabels": ["cat"]}])])
    assert "region 1 of task 1" in faults(look(tmp_path))[0].message
