"""A DATA folder that has labels already."""

import numpy as np
import pytest
from PIL import Image

from msnet.data import DataOptions, read_labels, with_accepted
from msnet.errors import DataError
from msnet.evaluation.own_output import require_real_labels
from msnet.files import OutputFolder
from msnet.measure.measure_options import background_of
from msnet.studio.project import Accept, Erase, Project, Undo, data_labels
from tests.data.builders import COLOURS, faults, folder, look, names_at, read, rows, save, valued
from tests.studio.project.folders import NONE, apply, box, contents, named, noisy, photos


def labelme(root):
    for number in range(3):
        save(root / f"{number}.png", noisy(number))
        shapes = [
            {"label": "cat", "shape_type": "rectangle", "points": [[2, 2], [12 + number, 12]]},
            {"label": "dog", "shape_type": "rectangle", "points": [[30, 20], [40, 30]]},
        ]
        about = {"imagePath": f"{number}.png", "imageHeight": 40, "imageWidth": 56}
        save(root / f"{number}.json", {"shapes": shapes, **about})
    return root


FOLDERS = {
    "ids": lambda root: folder(root, valued(0, 3, 7, 255)),
    "black and white": lambda root: folder(root, valued(0, 255)),
    "16 bits": lambda root: folder(root, valued(0, 1000, 2000)),
    "colours": lambda root: folder(root, valued(*COLOURS.tolist())),
    "soft edges": lambda root: folder(root, valued(0, 255), ".jpg"),
    "shapes": labelme,
}


def shown(project, item):
    values = project.labels(item).combined()
    names = np.full(256, "-", object)
    for each in project.classes():
        names[each.value] = each.name
    return names[values]


@pytest.mark.parametrize("kind", FOLDERS)
def test_the_mended_and_the_untouched_train_together(tmp_path, kind):
    data = FOLDERS[kind](tmp_path / "data")
    original, files = read(data), contents(data)
    expected = [names_at(original, number) for number in range(3)]
    with Project.open(data, tmp_path / "project") as project:
        assert project.review
        for item, names in zip(project.items(), expected, strict=True):
            np.testing.assert_array_equal(shown(project, item), names)
        second = project.classes()[1]
        apply(project, project.items()[1], box(second.value, 0, 0, 5, 5))
        expected[1][:5, :5] = second.name

    dataset = read(tmp_path / "project")
    assert (dataset.classes.names, dataset.classes.values) == (
        original.classes.names,
        original.classes.values,
    )
    assert background_of(dataset.classes) == background_of(original.classes)
    for number in range(3):
        np.testing.assert_array_equal(names_at(dataset, number), expected[number])
    # A model of either folder can be scored on the other.
    np.testing.assert_array_equal(names_at(read(data, dataset.classes)), expected[0])
    np.testing.assert_array_equal(names_at(read(tmp_path / "project", original.classes), 1), expected[1])
    assert contents(data) == files


def test_splits_are_kept_and_accepted_pixels_stay_out_of_them(tmp_path):
    for split in ("train", "val", "test"):
        folder(tmp_path / "data" / split, valued(0, 1, 2, count=2))
        photos(tmp_path / "data" / split / "images", [f"new-{split}.png", f"guessed-{split}.png"])
    photos(tmp_path / "data/unlabelled", ["more.png"])
    with Project.open(tmp_path / "data", tmp_path / "project") as project:
        assert len(project.items()) == 13
        for item in project.items():
            if "guessed" in item.name:
                apply(project, item, Accept(np.ones((40, 56), np.uint8)))
            elif not project.status(item).labelled:
                apply(project, item, box(2, 0, 0, 5, 5))
    dataset = read(tmp_path / "project")
    for split in ("val", "test"):
        names = [sample.image.name for sample in dataset.split(split)]
        assert names == ["0.png", "1.png", f"new-{split}.png"]
    assert len(dataset.split("train")) == 4
    assert [sample.image.name for sample in dataset.accepted_only] == ["guessed-train.png"]


def test_erased_labels_stay_erased_and_merges_reach_untouched_ones(tmp_path):
    masks = valued(0, 1, 2, 3)
    with Project.open(folder(tmp_path / "data", masks), tmp_path / "project") as project:
        first = project.items()[0]
        apply(project, first, Erase(100, [(0, 0)]))
        np.testing.assert_array_equal(apply(project, first, Undo()).drawn, masks[0])
        apply(project, first, Erase(100, [(0, 0)]))
        project.merge_class(3, into=1)
        project.delete_class(2)
    with Project.open(project.data, project.folder) as project:
        assert not project.labels(first).pixels()
    dataset = read(project.folder)
    assert [sample.name for sample in dataset.split("all")] == ["images/1.png", "images/2.png"]
    expected = np.array([0, 1, -1, 1])[masks[1]]
    np.testing.assert_array_equal(read_labels(dataset.split("all")[0], dataset.classes), expected)


def test_accepting_fills_only_the_gaps_of_brought_labels(tmp_path):
    masks = valued(0, 1, 2, 255)
    with Project.open(folder(tmp_path / "data", masks), tmp_path / "project") as project:
        apply(project, project.items()[0], Accept(np.ones((40, 56), np.uint8)))
    dataset = read(project.folder)
    sample, mask = dataset.split("all")[0], masks[0].astype(int)
    np.testing.assert_array_equal(read_labels(sample, dataset.classes), np.where(mask == NONE, -1, mask))
    both = read_labels(with_accepted(sample, dataset.classes), dataset.classes)
    np.testing.assert_array_equal(both, np.where(mask == NONE, 1, mask))


def record_as_predicted(*masks):
    for mask in masks:
        with OutputFolder(mask.parent, overwrite=True).writing(mask, facts={"key": "a model"}) as scratch:
            scratch.write_bytes(mask.read_bytes())


def test_masks_that_predict_wrote_count_as_accepted(tmp_path):
    masks = valued(0, 1, 2, count=4)
    data = folder(tmp_path / "data", masks)
    with Project.open(data, tmp_path / "project") as project:
        mended, erased, untouched, real = project.items()
        np.testing.assert_array_equal(project.labels(real).drawn, masks[3])
        record_as_predicted(*(data / f"masks/{number}.png" for number in range(3)))
        np.testing.assert_array_equal(project.labels(untouched).accepted, masks[2])
        apply(project, mended, box(2, 0, 0, 5, 5))
        apply(project, erased, Erase(100, [(0, 0)]))
    drawn = np.full(masks[0].shape, -1)
    drawn[:5, :5] = 2
    with Project.open(data, project.folder) as project:
        np.testing.assert_array_equal(project.labels(mended).drawn, drawn.astype(np.uint8))
        assert not project.labels(erased).pixels()

    dataset = read(project.folder)
    first, last = dataset.split("all")
    (guessed,) = dataset.accepted_only
    require_real_labels([first, last])
    assert [sample.image.stem for sample in (first, guessed, last)] == ["0", "2", "3"]
    np.testing.assert_array_equal(read_labels(first, dataset.classes), drawn)
    for sample, expected in ((first, np.maximum(drawn, masks[0])), (guessed, masks[2])):
        both = with_accepted(sample, dataset.classes)
        np.testing.assert_array_equal(read_labels(both, dataset.classes), expected)


@pytest.mark.parametrize("finder", ["background", "opening it", "training"])
def test_a_class_that_the_first_labels_lack(tmp_path, monkeypatch, finder):
    monkeypatch.setattr(data_labels, "_FIRST_PAIRS", 1)
    masks = [rows(0, 2), rows(1, 3)]
    with Project.open(folder(tmp_path / "data", masks), tmp_path / "project") as project:
        own = project.add_class("mine")
        assert own.value == 2  # which the second mask means for another class
        apply(project, project.items()[0], box(2, 0, 0, 3, 3))
        if finder == "background":
            project.finish_reading()
        elif finder == "opening it":
            np.testing.assert_array_equal(shown(project, project.items()[1]) == "class 2", masks[1] == 2)
        assert len(project.classes()) == 3 + (finder != "training")
    dataset = read(project.folder)
    assert (names_at(dataset, 0) == "mine").sum() == 9
    np.testing.assert_array_equal(names_at(dataset, 1) == "class 2", masks[1] == 2)


def test_closing_ends_the_reading(tmp_path, monkeypatch):
    monkeypatch.setattr(data_labels, "_FIRST_PAIRS", 1)
    data = folder(tmp_path / "data", valued(0, 1))
    save(data / "masks/2.png", "a fault, which a whole reading would report")
    project = Project.open(data, tmp_path / "project")
    project.close()
    project.finish_reading()
    assert not project.problems()


def test_labels_that_fit_the_stored_pixels_are_turned(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    save(tmp_path / "data/images/0.jpg", noisy(0), exif=exif)
    save(tmp_path / "data/masks/0.png", rows(0))
    with Project.open(tmp_path / "data", tmp_path / "project") as project:
        np.testing.assert_array_equal(project.labels(project.items()[0]).drawn, np.rot90(rows(0), -1))


def test_broken_labels_can_be_drawn_again(tmp_path):
    data = folder(tmp_path / "data", valued(0, 1, 2))
    save(data / "masks/1.png", "no image")
    with Project.open(data, tmp_path / "project") as project:
        item = named(project, "images/1.png")
        project.finish_reading()
        assert "1.png cannot be read" in project.problems()[0]
        assert "1.png cannot be read" in project.labels(item).problem
        assert faults(look(project.folder))
        assert apply(project, item, box(1, 0, 0, 5, 5)).problem is None
    assert len(read(project.folder).split("all")) == 3


def test_an_option_settles_two_readings_and_is_remembered(tmp_path, monkeypatch):
    data = folder(tmp_path / "data", valued(0, 1, 2))
    for number in range(3):
        save(data / f"labels/{number}.png", rows(number + 10))
    with pytest.raises(DataError, match="--masks"):
        Project.open(data, tmp_path / "project")
    assert not (tmp_path / "project").exists()
    monkeypatch.chdir(tmp_path)
    Project.open("data", "project", options=DataOptions(masks="data/labels", ignore=(2,))).close()
    monkeypatch.chdir(data)
    with Project.open(data, tmp_path / "project") as project:
        assert [each.value for each in project.classes()] == [0, 1]
    np.testing.assert_array_equal(names_at(read(project.folder)) == "-", rows(10) == 2)
