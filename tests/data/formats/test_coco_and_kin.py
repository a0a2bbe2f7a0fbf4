"""Finding the photos of COCO, LabelMe and YOLO labels, and COCO's panoptic files."""

import numpy as np
import pytest
from PIL import Image

from tests.data.builders import faults, look, names_at, photo, read, rows, save
from tests.data.formats.figures import box, unused, wrong_pixels

SQUARE = [5, 4, 30, 4, 30, 20, 5, 20]


def coco(path, names, outlines=(SQUARE,), size=(40, 56)):
    images, annotations = [], []
    for at, name in enumerate(names):
        images.append({"id": at, "file_name": name, "height": size[0], "width": size[1]})
        for outline in outlines:
            number = 70 + len(annotations)
            annotations.append({"id": number, "image_id": at, "category_id": 1, "segmentation": [outline]})
    save(path, {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "cat"}]})


def test_shapes_that_label_nothing_are_named(tmp_path):
    save(tmp_path / "a.jpg", photo(0))
    outside = [[56, 0, 70, 0, 70, 9], [900, 900, 990, 900, 990, 990], [-9, 0, 0, 0, 0, 9]]
    coco(tmp_path / "a.json", ["a.jpg"], [SQUARE, *outside, [1, 1, 9, 9]])
    dataset = read(tmp_path)
    assert wrong_pixels(dataset, "cat", box(5, 4, 30, 20)) == 0
    assert [f"annotation {number}" in unused(dataset) for number in range(70, 75)] == [False] + 4 * [True]


@pytest.mark.parametrize("export", ["train/_annotations.coco.json", "annotations/instances_train.json"])
def test_a_namesake_does_not_stand_in_for_a_lost_photo(tmp_path, export):
    for name in ("train/a.jpg", "train/b.jpg", "test/c.jpg"):
        save(tmp_path / name, photo(name))
    coco(tmp_path / export, ["a.jpg", "b.jpg", "c.jpg"])
    assert faults(look(tmp_path))[0].message.startswith("c.jpg, which")


def test_only_a_path_that_names_the_other_split_leads_there(tmp_path):
    for name in ("train/images/a.jpg", "train/images/b.jpg", "test/images/c.jpg"):
        save(tmp_path / name, photo(name))
    coco(tmp_path / "train/a.json", ["images/a.jpg", "images/b.jpg", "images/c.jpg"])
    assert "c.jpg, which" in faults(look(tmp_path))[0].message
    coco(tmp_path / "train/a.json", ["images/a.jpg", "images/b.jpg", "../test/images/c.jpg"])
    assert read(tmp_path).found == {"train": 3}


def test_upload_hashes(tmp_path):
    for name in ("a b.jpg", "0a1b2c3d-c.jpg", "c.jpg"):
        save(tmp_path / "images" / name, photo(name))
    coco(tmp_path / "result.json", ["images\\ffee0011-a_b.jpg", "images/0a1b2c3d-c.jpg"])
    assert [sample.image.name for sample in read(tmp_path).split("all")] == ["a b.jpg", "0a1b2c3d-c.jpg"]


@pytest.mark.parametrize("export", ["result.json", "renamed.json"])
def test_upright_polygons_beside_the_stored_size(tmp_path, export):
    exif = Image.Exif()
    exif[274] = 6
    save(tmp_path / "a.jpg", np.rot90(photo(0)), exif=exif)
    right = 30 if export == "result.json" else 50  # past the stored width, so only one reading fits
    coco(tmp_path / export, ["a.jpg"], [[5, 4, right, 4, right, 20, 5, 20]], size=(56, 40))
    assert wrong_pixels(read(tmp_path), "cat", box(5, 4, right, 20)) == 0


def test_panoptic(tmp_path):
    ids = np.array([0, 70_000, 300, 5])[rows(0, 4)]
    save(tmp_path / "val2017/a.jpg", photo(0))
    colours = np.dstack([ids % 256, ids // 256 % 256, ids // 65536]).astype(np.uint8)
    save(tmp_path / "annotations/panoptic_val2017/a.png", colours)
    segments = [{"id": 70_000, "category_id": 7}, {"id": 300, "category_id": 2}, {"id": 5, "category_id": 7}]
    export = {
        "images": [{"id": 4, "file_name": "a.jpg"}],
        "annotations": [{"image_id": 4, "file_name": "a.png", "segments_info": segments}],
        "categories": [{"id": 2, "name": "grass"}, {"id": 7, "name": "cat"}],
    }
    save(tmp_path / "annotations/panoptic_val2017.json", export)
    dataset = read(tmp_path)
    assert (dataset.classes.values, dataset.found) == ([2, 7], {"val": 1})
    assert (names_at(dataset) == np.array(["-", "cat", "grass", "cat"])[rows(0, 4)]).all()
    segments.pop()
    save(tmp_path / "annotations/panoptic_val2017.json", export)
    assert "segment 5" in faults(look(tmp_path))[0].message


@pytest.mark.parametrize(
    "path", ["../images/day 2/a.jpg", "..\\images\\day 2\\a.jpg", "C:\\old\\day 2\\a.jpg"]
)
@pytest.mark.parametrize("stem", ["a", "first"])
def test_labelme_image_path_names_a_folder(tmp_path, path, stem):
    for name in ("images/day 1/a.jpg", "images/day 2/a.jpg"):
        save(tmp_path / name, photo(name))
    shape = {"label": "cat", "points": [[0, 0], [9, 0], [9, 9]]}
    save(tmp_path / f"labels/{stem}.json", {"shapes": [shape], "imagePath": path})
    assert [sample.name for sample in read(tmp_path, unlabelled="skip").split("all")] == [
        "images/day 2/a.jpg"
    ]


def test_yolo_labels_of_photos_called_train_and_test(tmp_path):
    for name in ("bus", "train", "test"):
        save(tmp_path / f"images/{name}.jpg", photo(name))
        save(tmp_path / f"labels/{name}.txt", "0 0 0 0.5 0 0.5 0.5 0 0.5\n")
    dataset = read(tmp_path)
    assert dataset.found == {"all": 3}
    assert all(
        sample.labels.path.stem == sample.image.stem and sample.counts[0] for sample in dataset.split("all")
    )
