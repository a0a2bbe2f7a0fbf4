"""LabelMe, COCO, YOLO, VOC-like exports, Cityscapes and data set YAML files."""

import base64
import io
import json
import pickle

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as rle

from msnet.data import read_labels
from msnet.errors import DataError
from msnet.images import Window
from tests.data.builders import (
    COLOURS,
    SIZE,
    faults,
    folder,
    labels_of,
    look,
    names_at,
    photo,
    read,
    rows,
    save,
    valued,
)

Y, X = np.mgrid[: SIZE[0], : SIZE[1]]


def box(left, top, right, bottom):
    return (left <= X) & (right >= X) & (top <= Y) & (bottom >= Y)


def labelme(root, *shapes, name="a", **fields):
    save(root / f"{name}.jpg", photo(name))
    keys = ("label", "shape_type", "points", "mask")
    save(root / f"{name}.json", {"shapes": [dict(zip(keys, s, strict=False)) for s in shapes], **fields})
    return root


def png(mask):
    content = io.BytesIO()
    Image.fromarray(mask).save(content, "PNG")
    return base64.b64encode(content.getvalue()).decode()


@pytest.mark.parametrize(
    ("shape", "expected", "slack"),
    [
        (("polygon", [[5, 4], [30, 4], [30, 20], [5, 20]]), box(5, 4, 30, 20), 0),
        ((None, [[-9, -9], [30.7, -9], [30.7, 20], [-9, 20]]), box(0, 0, 30, 20), 0),
        (("rectangle", [[30, 20], [5, 4]]), box(5, 4, 30, 20), 0),
        (("circle", [[25, 20], [31, 28]]), np.hypot(X - 25, Y - 20) <= 10.5, 12),
        (("point", [[25, 20]]), np.hypot(X - 25, Y - 20) <= 2.5, 16),
        (("line", [[5, 20], [50, 20]]), box(5, 18, 50, 22), 0),
        (("linestrip", [[5, 9], [30, 9], [30, 30]]), box(5, 7, 30, 11) | box(28, 9, 32, 30), 0),
        (("mask", [[10, 5], [13, 8]], png(np.eye(4, dtype=np.uint8))), (X - Y == 5) & box(10, 5, 13, 8), 0),
    ],
)
def test_labelme_shapes(tmp_path, shape, expected, slack):
    dataset = read(labelme(tmp_path, ("thing", *shape)), line_width=5)
    assert (dataset.classes.names, dataset.classes.values) == (["background", "thing"], [0, 1])
    (labels,) = labels_of(dataset)
    assert (labels != expected).sum() <= slack
    window = Window(6, 11, 20, 30)
    assert (read_labels(dataset.split("all")[0], dataset.classes, window) == labels[window.slices]).all()


def test_labelme_order_lists_and_partial_labels(tmp_path):
    shapes = [("Cat", "rectangle", [[0, 0], [20, 20]]), ("dog", "rectangle", [[10, 0], [30, 20]])]
    labelme(tmp_path, *shapes, ("__ignore__", "rectangle", [[0, 0], [2, 2]]))
    labelme(tmp_path, ("cat", "rectangle", [[0, 0], [9, 9]]), name="b")
    assert list(names_at(read(tmp_path))[1, [1, 5, 15, 40]]) == ["-", "Cat", "dog", "background"]
    assert list(names_at(read(tmp_path, undrawn="ignore"))[1, [5, 40]]) == ["Cat", "-"]
    save(tmp_path / "labels.txt", "__ignore__\n_background_\ndog\nbird\ncat\n")
    classes = read(tmp_path).classes
    assert (classes.names, classes.values, classes.ignored) == (
        ["_background_", "dog", "bird", "cat"],
        [0, 1, 2, 3],
        [255],
    )
    labelme(tmp_path, ("dgo", "rectangle", [[0, 0], [9, 9]]), name="c")
    assert "dgo" in faults(look(tmp_path))[0].message


def test_labelme_faults(tmp_path):
    shape = ("cat", "rectangle", [[0, 0], [9, 9]])
    labelme(tmp_path, shape)
    labelme(tmp_path, shape, name="b", imageHeight=56, imageWidth=40)
    labelme(tmp_path, ("cat", "blob", [[0, 0]]), name="c")
    save(labelme(tmp_path, name="d") / "d.json", '{"shapes": [')
    save(tmp_path / "e.jpg", photo("e"))
    assert {problem.file[len(str(tmp_path)) + 1]: problem.kind for problem in faults(look(tmp_path))} == {
        "b": "size mismatch",
        "c": "unreadable file",
        "d": "unreadable file",
        "e": "image without labels",
    }


def coco(path, annotations, categories=((3, "car"), (8, "Fußweg")), images=("a.jpg",), **dump):
    data = {
        "annotations": [
            {"image_id": 0, "category_id": c, "segmentation": s, "bbox": [0, 0, 4, 4]} for c, s in annotations
        ],
        "images": [
            {"id": at, "file_name": name, "height": 40, "width": 56} for at, name in enumerate(images)
        ],
        "categories": [
            {"id": number, "name": name, "supercategory": "project"} for number, name in categories
        ],
    }
    for name in images:
        save(path.parent / name, photo(path.parent.name + name))
    return save(path, json.dumps(data, ensure_ascii=False, **dump))


SQUARE = [[2, 2, 30, 2, 30, 30, 2, 30]]


@pytest.mark.parametrize("indent", [None, 2])
def test_coco_matches_pycocotools(tmp_path, indent):
    rng = np.random.default_rng(0)
    polygons = [(rng.random(10) * 14 + start).tolist() for start in (8, 25)]
    crowd, strip = np.asfortranarray(box(40, 3, 50, 9), np.uint8), {"size": [40, 56], "counts": [2200, 40]}
    packed = {"size": [40, 56], "counts": rle.encode(crowd)["counts"].decode()}
    annotations = [(8, polygons), (3, SQUARE), (8, packed), (8, strip)]
    coco(tmp_path / "a.json", annotations, images=("a.jpg", "clean.jpg"), indent=indent)
    save(tmp_path / "unlisted.jpg", photo(1))
    dataset = read(tmp_path)
    assert (dataset.classes.names, dataset.classes.values) == (["background", "car", "Fußweg"], [0, 3, 8])
    expected = rle.decode(rle.frPyObjects(SQUARE, *SIZE))[..., 0]
    expected[rle.decode(rle.merge(rle.frPyObjects(polygons, *SIZE))) | crowd | (X == 55) > 0] = 2
    labels, clean = labels_of(dataset)
    assert (labels == expected).all() and not clean.any()


def test_coco_samples_hold_no_annotations(tmp_path):
    coco(tmp_path / "a.json", [(3, [SQUARE[0] * 5001])])
    assert len(pickle.dumps(read(tmp_path).split("all"))) < 3000


def test_roboflow_coco_with_ids_that_differ_between_splits(tmp_path):
    coco(tmp_path / "train/_annotations.coco.json", [(1, SQUARE)], [(0, "project"), (1, "car"), (2, "bus")])
    coco(tmp_path / "valid/_annotations.coco.json", [(1, SQUARE), (2, [])], [(1, "bus"), (2, "car")])
    dataset = read(tmp_path)
    assert dataset.classes.names == ["background", "car", "bus"]
    assert [sample.name for sample in dataset.splits["val"]] == ["valid/a.jpg"]
    assert [names_at(dataset, at)[9, 9] for at in (0, 1)] == ["car", "bus"]
    assert names_at(dataset, 1)[0, 0] == "-"  # in a box that has no outline
    assert names_at(read(tmp_path / "valid", dataset.classes))[9, 9] == "bus"
    merged = save(tmp_path / "merge.csv", "id,name\n1,vehicle\n2,vehicle")
    assert read(tmp_path, classes=merged).classes.names == ["background", "vehicle"]


@pytest.mark.parametrize(
    ("annotation", "cause"),
    [
        ((3, []), "boxes, not outlines"),
        ((5, SQUARE), "category 5"),
        ((3, [[1, 2, 3]]), "pairs"),
        ((3, [[0, 0, 1e12, 0, 5, 5]]), "far outside"),
        ((3, {"size": [40, 56], "counts": [5, 99999]}), "run lengths"),
    ],
)
def test_coco_faults(tmp_path, annotation, cause):
    coco(tmp_path / "a.json", [annotation])
    assert cause in faults(look(tmp_path))[0].message


def test_coco_cut_short(tmp_path):
    path = coco(tmp_path / "a.json", [(3, SQUARE)])
    path.write_bytes(path.read_bytes()[:-30])
    assert "not whole COCO JSON" in faults(look(tmp_path))[0].message


LINES = "1 0.25 0.25 0.375 0.25 0.375 0.5 0.25 0.5\n0 0 0 0.5 0 0.5 0.75 0 0.75\n"


def yolo(root, config, folders=("train", "valid")):
    for name in folders:
        save(root / name / "images/a.jpg", photo(name))
        save(root / name / "labels/a.txt", LINES)
    save(root / "data.yaml", config)
    return root


def test_yolo_as_roboflow_exports_it(tmp_path):
    yolo(tmp_path, "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: ['no', leaf]")
    save(tmp_path / "train/images/clean.jpg", photo(0))
    save(tmp_path / "README.roboflow.txt", "About this data")
    for path in (tmp_path, tmp_path / "data.yaml"):
        dataset = read(path)
        assert (dataset.classes.names, dataset.classes.values) == (["no", "leaf", "background"], [0, 1, 2])
        assert dataset.found == {"train": 2, "val": 1}
        labels, clean, _ = labels_of(dataset)
        assert (labels == np.where(box(14, 10, 21, 20), 1, np.where(box(0, 0, 28, 30), 0, 2))).all()
        assert (clean == 2).all()


def test_yaml_decides_splits_and_missing_labels(tmp_path):
    config = "path: /another/machine\ntrain: [a/images, b/images]\nval: list.txt\nnames: {0: x, 1: y}\n"
    yolo(tmp_path, config + "skip_if_label_file_missing: true", "abcd")
    save(tmp_path / "list.txt", "./c/images/a.jpg")
    save(tmp_path / "a/images/later.jpg", photo(0))
    splits = {name: [sample.name[0] for sample in samples] for name, samples in read(tmp_path).splits.items()}
    assert splits == {"train": ["a", "b"], "val": ["c"]}


def test_a_yolo_split_with_no_labels_is_not_background(tmp_path):
    (yolo(tmp_path, "names: [x, y]") / "valid/labels/a.txt").unlink()
    assert faults(look(tmp_path))[0].kind == "image without labels"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("0 0.5 0.5 0.2 0.2", "line 3, is a box"),
        ("0 1 1 30 1 30 30", "outside 0..1"),
        ("0 0,1 0,1 0,5 0,1 0,5 0,5", "decimal point"),
        ("7 0 0 1 0 1 0.1", "--ignore 7"),
    ],
)
def test_yolo_faults(tmp_path, line, cause):
    save(yolo(tmp_path, "names: [x, y]") / "train/labels/a.txt", LINES + line)
    assert cause in faults(look(tmp_path))[0].message


def test_yolo_boxes_give_way_to_masks(tmp_path):
    for number in range(3):
        save(tmp_path / f"images/{number}.png", photo(number))
        save(tmp_path / f"labels/{number}.txt", "0 0.5 0.5 0.2 0.2")
    assert faults(look(tmp_path))[0].kind == "boxes only"
    assert read(folder(tmp_path, valued(0, 1))).layout == "image and mask folders"


def test_lightly_train_config(tmp_path):
    for name in ("x", "y"):
        folder(tmp_path / name, valued(0, 1, 2, 3))
        (tmp_path / name / "masks").rename(tmp_path / f"{name}-soll")
    save(
        tmp_path / "config.yaml",
        "train: {images: x/images, masks: x-soll}\nval: {images: y/images, masks: y-soll}\n"
        "classes: {0: border, 1: {name: plant, labels: [1, 3]}, 2: soil}\nignore_classes: [0]",
    )
    dataset = read(tmp_path)
    assert dataset.found == {"train": 3, "val": 3}
    assert (names_at(dataset) == np.array(["-", "plant", "soil", "plant"])[rows(0, 4)]).all()


def test_ultralytics_masks_with_a_mapping(tmp_path):
    folder(tmp_path, valued(0, 7, 8))
    (tmp_path / "masks").rename(tmp_path / "soll")
    mapping = "label_mapping: {0: ignore_label, 7: 0, 8: 1}"
    save(
        tmp_path / "data.yaml", f"train: images\nval: images\nmasks_dir: soll\nnames: [road, walk]\n{mapping}"
    )
    dataset = read(tmp_path)
    assert dataset.found == {"train": 3}
    assert (names_at(dataset) == np.array(["-", "road", "walk"])[rows(0)]).all()


def test_a_yaml_that_points_nowhere_says_so(tmp_path):
    with pytest.raises(DataError, match="train is in gone/pictures"):
        look(yolo(tmp_path, "train: gone/pictures\nnames: [x, y]"))


def test_cvat(tmp_path):
    for name in ("a", "day 2/a"):
        save(tmp_path / f"JPEGImages/{name}.PNG", photo(name))
        save(tmp_path / f"SegmentationClass/{name}.png", COLOURS[rows(name)])
        save(tmp_path / f"SegmentationObject/{name}.png", COLOURS[rows(name)] // 2)
    save(tmp_path / "ImageSets/Segmentation/default.txt", "a\nday 2/a\n")
    save(
        tmp_path / "labelmap.txt",
        "# label:color_rgb:parts:actions\nbackground:0,0,0::\nx:200,30,30::\ny:30,60,220::",
    )
    dataset = read(tmp_path)
    assert (dataset.classes.names, list(dataset.splits)) == (["background", "x", "y"], ["all"])
    assert (labels_of(dataset)[1] == rows("day 2/a")).all()


def test_roboflow_masks_with_class_files_that_disagree(tmp_path):
    for split in ("train", "valid"):
        save(tmp_path / split / "a.b_jpg.rf.0f.jpg", photo(split))
        save(tmp_path / split / "a.b_jpg.rf.0f_mask.png", rows(split))
        save(tmp_path / split / "_classes.csv", "Pixel Value, Class\n0, background\n1, x\n2, y")
    assert read(tmp_path).classes.names == ["background", "x", "y"]
    save(tmp_path / "valid/_classes.csv", "Pixel Value, Class\n0, background\n1, y\n2, x")
    assert faults(look(tmp_path))[0].kind == "class files disagree"


def test_cityscapes(tmp_path):
    for split, city in (("train", "aachen"), ("val", "lindau")):
        stem = f"{split}/{city}/{city}_000000_000019"
        save(tmp_path / f"leftImg8bit/{stem}_leftImg8bit.png", photo(city))
        save(tmp_path / f"gtFine/{stem}_gtFine_labelIds.png", valued(7, 0, 26, 29, 33)[0])
        save(tmp_path / f"gtFine/{stem}_gtFine_color.png", photo(1))
        save(tmp_path / f"gtFine/{stem}_gtFine_instanceIds.png", valued(7, 26001)[0])
    dataset = read(tmp_path)
    assert (len(dataset.classes), dataset.found) == (19, {"train": 1, "val": 1})
    assert (
        labels_of(dataset)[0] == np.array([0, -1, 13, -1, 18])[rows(0, 5)]
    ).all()  # the official train ids
