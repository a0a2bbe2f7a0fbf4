"""From the masks' own values and colours to one class table."""

import json

import numpy as np
import pytest
from PIL import Image, ImageFilter

from msnet.classes import IGNORE, ClassTable
from tests.data.builders import (
    COLOURS,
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


def blurred(mask, radius=1.2):
    return np.array(Image.fromarray(mask).filter(ImageFilter.GaussianBlur(radius)))


def assert_reads_as(dataset, table, tolerance=0.0):
    """Every mask of `valued` comes out as `table[rows]`, and the counts agree with the labels."""
    for seed, (sample, labels) in enumerate(zip(dataset.split("all"), labels_of(dataset), strict=True)):
        assert (labels != np.array(table)[rows(seed, len(table))]).mean() <= tolerance
        assert sample.counts == dict(zip(*np.unique(labels[labels >= 0], return_counts=True), strict=True))
    assert ClassTable.from_dict(json.loads(json.dumps(dataset.classes.to_dict()))) == dataset.classes


@pytest.mark.parametrize(
    ("values", "ignored"),
    [
        ((0, 1, 2), []),
        ((0, 7, 21, 255), [255]),
        ((0, 1, 255), [255]),
        ((1, 2, 199, 200, 255), [255]),
        ((0, 255), []),
        ((0, 128, 255), []),
        ((0, 29, 76, 150, 255), []),
        ((0, 1, 255, 300), []),
        ((0, 1, 300, 65535), [65535]),
        ((0, 65535), []),
    ],
)
def test_255_is_ignored_only_beside_small_ids(tmp_path, values, ignored):
    dataset = read(folder(tmp_path, valued(*values)))
    assert dataset.classes.ignored == ignored
    assert dataset.classes.values == [value for value in values if value not in ignored]
    assert_reads_as(dataset, [IGNORE if value in ignored else row for row, value in enumerate(values)])
    assert any("255" in line or "65535" in line for line in dataset.decisions) == (max(values) > 2)


def test_options_override_the_255_rule(tmp_path):
    assert read(folder(tmp_path / "a", valued(0, 1, 255)), keep=(255,)).classes.values == [0, 1, 255]
    assert read(folder(tmp_path / "b", valued(0, 128, 255)), ignore=(255,)).classes.values == [0, 128]


def test_binary_masks_of_two_depths_are_one_class(tmp_path):
    masks = [rows(0, 2).astype(bool), rows(1, 2) * 255, rows(2, 2)]
    assert_reads_as(read(folder(tmp_path, masks)), [0, 1])


@pytest.mark.parametrize("token", [2, "2", "Blue Thing", "#1e3cdc", "30,60,220"])
def test_ignore_by_value_name_or_colour(tmp_path, token):
    folder(tmp_path, valued(0, 1, 2), palette=COLOURS)
    save(tmp_path / "classes.txt", "soil\nred\nblue thing\n")
    dataset = read(tmp_path, ignore=(token,))
    assert (dataset.classes.names, dataset.classes.ignored) == (["soil", "red"], [2])
    assert (dataset.classes.colours == COLOURS[:2]).all()
    assert_reads_as(dataset, [0, 1, IGNORE])


def test_a_misspelt_name_to_ignore_is_refused(tmp_path):
    assert "--ignore viod" in faults(look(folder(tmp_path, valued(0, 1)), ignore=("viod",)))[0].message


def test_void_is_ignored_unless_it_covers_most(tmp_path):
    folder(tmp_path, valued(0, 1, 2))
    save(tmp_path / "classes.txt", "soil\nplant\nUnlabeled")
    assert read(tmp_path).classes.ignored == [2]
    assert read(tmp_path, keep=("unlabeled",)).classes.ignored == []
    save(tmp_path / "classes.txt", "void\nplant\nweed")
    assert read(tmp_path).classes.names == ["void", "plant", "weed"]
    assert read(tmp_path, ignore=("void",)).classes.names == ["plant", "weed"]


def test_test_labels_do_not_decide_what_is_background(tmp_path):
    folder(tmp_path / "train", valued(0, 1, 2))
    folder(tmp_path / "test", [np.full((40, 56), 2, np.uint8)] * 9)
    save(tmp_path / "classes.txt", "soil\nplant\nvoid")
    assert read(tmp_path).classes.ignored == [2]


@pytest.mark.parametrize(
    ("values", "text", "expected"),
    [
        ((0, 1), "a\nb\nc", {0: "a", 1: "b", 2: "c"}),
        ((1, 2, 3), "a\nb\nc", {1: "a", 2: "b", 3: "c"}),
        ((0, 128, 255), "a\nb\nc", {0: "a", 128: "b", 255: "c"}),
        ((0, 255), "crack", {0: "background", 255: "crack"}),
        ((0, 255), "0 a\n1 b", {0: "a", 255: "b"}),
        ((0, 5, 9), "5: a\n9: b", {0: "background", 5: "a", 9: "b"}),
        ((0, 1, 255), "id,name\n0,a\n1,b\n255,c", {0: "a", 1: "b", 255: "c"}),
        ((0, 255), "name,r,g,b\nb,255,255,255\na,0,0,0", {0: "a", 255: "b"}),
        ((0, 1, 2), "id,name\n0,a\n1,b\n2,B", {0: "a", 1: "b"}),
    ],
)
def test_names_find_their_values(tmp_path, values, text, expected):
    save(folder(tmp_path, valued(*values)) / "classes.txt", text)
    classes = read(tmp_path).classes
    assert dict(zip(classes.values, classes.names, strict=True)) == expected


def test_one_value_more_than_names_is_not_guessed(tmp_path):
    save(folder(tmp_path, valued(0, 1, 2)) / "classes.txt", "a\nb")
    assert "--ignore 2" in faults(look(tmp_path))[0].message
    assert read(tmp_path, ignore=(2,)).classes.values == [0, 1]
    assert read(tmp_path, ignore=(0,)).classes.values == [1, 2]


def test_palettes_that_differ_are_read_by_colour(tmp_path):
    folder(tmp_path, valued(*COLOURS[[0, 2, 1]]))
    for seed, order in ((0, [2, 0, 1]), (1, [1, 2, 0])):
        palette = COLOURS[[0, 2, 1]][np.argsort(order)]
        save(tmp_path / f"masks/{seed}.png", np.array(order, np.uint8)[rows(seed)], palette)
    for _ in range(2):  # with an RGB mask among them, and without
        dataset = read(tmp_path)
        assert (dataset.classes.colours == COLOURS[[0, 2, 1]]).all()
        assert_reads_as(dataset, [0, 1, 2])
        save(tmp_path / "masks/2.png", rows(2), COLOURS[[0, 2, 1]])


def test_random_palettes_are_decoration(tmp_path):
    folder(tmp_path, valued(0, 1, 2))
    for seed in range(3):
        save(tmp_path / f"masks/{seed}.png", rows(seed), np.random.default_rng(seed).integers(0, 256, (3, 3)))
    assert_reads_as(read(tmp_path), [0, 1, 2])


def test_class_file_colours_slightly_off_or_wrong(tmp_path):
    folder(tmp_path, valued(*COLOURS[:3]))
    save(tmp_path / "class_dict.csv", "name,r,g,b\nblue,31,58,222\nsoil,0,0,0\nred,201,30,30")
    dataset = read(tmp_path)
    assert dataset.classes.names == ["blue", "soil", "red"]
    assert (dataset.classes.colours == COLOURS[[2, 0, 1]]).all()
    assert_reads_as(dataset, [1, 2, 0])
    save(tmp_path / "class_dict.csv", "name,r,g,b\nblue,0,0,255\nred,219,30,30")
    dataset = read(tmp_path)
    assert dataset.classes.names == ["#000000", "#1e3cdc", "#c81e1e"]
    assert [problem.kind for problem in dataset.problems] == ["class file does not match"]
    save(tmp_path / "class_dict.csv", "name,r,g,b\nsoil,0,0,0\nred,200,30,30")
    assert "#1e3cdc" in faults(look(tmp_path))[0].message


def test_paint_on_transparency(tmp_path):
    folder(tmp_path, valued((9, 9, 9, 0), (0, 0, 0, 120), (200, 30, 30, 120)))
    assert set(np.unique(names_at(read(tmp_path))[rows(0) == 0])) == {"background"}
    assert len(read(tmp_path).classes) == 3
    assert_reads_as(read(tmp_path, undrawn="ignore"), [IGNORE, 0, 1])


def test_ids_and_colours_do_not_mix(tmp_path):
    folder(tmp_path, [rows(0), COLOURS[rows(1)]])
    assert faults(look(tmp_path))[0].kind == "mixed masks"


@pytest.mark.parametrize("kind", ["soft", "jpeg", "colour jpeg", "halved"])
def test_binary_masks_with_soft_edges(tmp_path, kind):
    masks = valued(0, 255)
    if kind == "soft":
        folder(tmp_path, [blurred(mask) for mask in masks])
    elif kind == "halved":
        for mask in masks:
            mask[0, :3] = 64, 128, 191
        folder(tmp_path, masks)
    else:
        colours = kind == "colour jpeg"
        folder(tmp_path, valued(*COLOURS[:2]) if colours else masks, ".jpg", quality=95 if colours else 70)
    dataset = read(tmp_path)
    assert dataset.classes.values == ([0, 1] if kind == "colour jpeg" else [0, 255])
    assert_reads_as(dataset, [0, 1], tolerance=0.005)


def test_thin_classes_are_not_taken_for_soft_edges(tmp_path):
    masks = valued(*COLOURS[:2])
    for mask in masks:
        mask[3], mask[6], mask[9] = COLOURS[2], COLOURS[3], (250, 250, 0)
    assert len(read(folder(tmp_path, masks)).classes) == 5


def test_blurred_classes_are_refused_unless_listed(tmp_path):
    for name, masks in (("ids", valued(0, 1, 2)), ("greys", valued(0, 128, 255)), ("rgb", valued(*COLOURS))):
        (problem,) = faults(look(folder(tmp_path / name, masks, ".jpg", quality=90)))
        assert "JPEG" in problem.message and "cannot be told apart" in problem.message
    save(tmp_path / "greys/classes.csv", "0,a\n128,b\n255,c")
    assert_reads_as(read(tmp_path / "greys"), [0, 1, 2], tolerance=0.01)


def test_photos_are_no_masks(tmp_path):
    for name, bands in (("colour", slice(None)), ("grey", 0)):
        dataset = look(folder(tmp_path / name, [photo(seed)[..., bands] for seed in range(3)]))
        assert "cannot be told apart" in faults(dataset)[0].message


def objects(count):
    mask = np.zeros((40, 56), np.uint16)
    for number in range(count):
        top, left = 6 * (number // 9), 6 * (number % 9)
        mask[top : top + 5, left : left + 5] = number + 1
    return mask


@pytest.mark.parametrize("counts", [(40,), (30, 45), (2, 6, 4, 7)])
def test_instance_ids_are_refused(tmp_path, counts):
    folder(tmp_path, [objects(count) for count in counts])
    assert "instance ids" in faults(look(tmp_path))[0].message
    lines = "".join(f"{value},cell\n" for value in range(1, 46))
    assert read(tmp_path, classes=save(tmp_path / "merge.csv", lines)).classes.names == ["background", "cell"]


def test_many_classes_with_one_patch_each_are_classes(tmp_path):
    assert len(read(folder(tmp_path, [objects(30)] * 3)).classes) == 31


def test_one_class_alone_is_refused(tmp_path):
    assert faults(look(folder(tmp_path, valued(0))))[0].kind == "too few classes"
