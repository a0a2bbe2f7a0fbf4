"""Other people's folders, against the figures measured in their README."""

import numpy as np
import pytest
from PIL import Image

from msnet.classes import to_hex
from msnet.data import class_pixels, inspect_dataset
from tests.data.builders import faults, labels_of, look, read


def pixels(dataset, split="all"):
    counts = class_pixels(dataset.split(split), dataset.classes)
    return {value: count for value, count in zip(dataset.classes.values, counts, strict=True) if count}


@pytest.mark.parametrize(
    ("name", "pairs", "classes", "present", "ignored"),
    [
        ("benchmarks/voc", 4, 21, {0, 1, 15, 19, 20}, [255]),
        ("benchmarks/ade20k", 3, 150, {1, 2, 3, 5, 7, 10, 12, 14, 18, 21, 44, 81, 88, 97, 103}, [0]),
        ("formats/labelme", 3, 21, {0, 5, 6, 7, 9, 15, 18}, [255]),
        ("formats/coco-json", 4, 81, {0, 1, 3, 4, 6, 9, 13, 27, 51, 78, 79, 81, 82}, []),
        ("formats/yolo-seg", 4, 81, {0, 3, 5, 10, 72, 73, 74, 76}, []),
        ("formats/roboflow", 3, 18, {0, 1, 3, 4, 5, 6, 8, 10, 11, 12, 13, 15, 16}, []),
        ("formats/binary-0-255", 2, 2, {0, 255}, []),
    ],
)
def test_values(shared_data, name, pairs, classes, present, ignored):
    dataset = read(shared_data / name)
    assert (len(dataset.split("all")), len(dataset.classes)) == (pairs, classes)
    assert (set(pixels(dataset)), dataset.classes.ignored) == (present, ignored)


def test_pixel_counts(shared_data):
    assert [s.counts[1] for s in read(shared_data / "formats/cvat").split("all")] == [26_450, 42_960]
    assert [s.counts[0] for s in read(shared_data / "formats/one-bit").split("all")] == [134_621, 120_527]


def test_camvid(shared_data):
    dataset = inspect_dataset(shared_data / "camvid", splits=["val"])
    assert dataset.found == {"train": 367, "val": 101, "test": 233}
    assert ["--ignore 11" in problem.message for problem in faults(dataset)] == [True]
    assert dataset.classes.names[0] == "sky"


def test_coco_scenes(shared_data):
    dataset = inspect_dataset(shared_data / "coco-scenes", splits=["val"])
    assert (len(dataset.classes), len(pixels(dataset)), dataset.classes.ignored) == (129, 124, [0])


def test_dubai(shared_data):
    dataset = read(shared_data / "dubai")
    samples = dataset.split("all")
    shares = np.array(class_pixels(samples, dataset.classes)) / sum(s.height * s.width for s in samples)
    colours = [(132, 41, 246), (226, 169, 41), (60, 16, 152), (254, 221, 58), (110, 193, 228), (0, 0, 0)]
    expected = dict(zip(map(to_hex, colours), [0.524, 0.136, 0.133, 0.103, 0.094, 0.0056], strict=True))
    assert dict(zip(dataset.classes.names, shares, strict=True)) == pytest.approx(expected, abs=6e-4)
    assert (len(samples), dataset.classes.ignored) == (72, ["#9b9b9b"])
    assert "class file does not match" in [problem.kind for problem in dataset.problems]


def test_labelme_against_its_own_export(shared_data):
    dataset = read(shared_data / "formats/labelme")
    masks = sorted((shared_data / "formats/labelme/data_dataset_voc/SegmentationClass").iterdir())
    values = np.array([*dataset.classes.values, 255])
    wrong = [
        (values[ours] != np.array(Image.open(m))).sum()
        for ours, m in zip(labels_of(dataset), masks, strict=True)
    ]
    assert sum(wrong) <= 1


def test_colours_slightly_off_and_void_as_background(shared_data):
    classes = read(shared_data / "formats/colour-class-dict").classes
    assert classes.names == ["scraper", "slag", "iron_water", "needle", "Void"]
    assert classes.palette[:2] == [(0, 175, 77), (228, 0, 144)]


def test_instance_ids(shared_data):
    assert "instance ids" in faults(look(shared_data / "formats/tiff-16bit"))[0].message
