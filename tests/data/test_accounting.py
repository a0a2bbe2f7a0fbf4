"""Every file and list line is used, or named with the reason; and what a list holds out is never trained on."""

import random
from pathlib import Path

import pytest

from tests.data.builders import faults, folder, look, photo, read, rows, save, valued


def numbered(root, image="images/{:04}.jpg", mask="masks/{:04}_mask.png", numbers=range(1, 7)):
    for number in numbers:
        save(root / image.format(number), photo(image.format(number)))
        save(root / mask.format(number), rows(number))
    return root


def numbers_in(dataset):
    return {name: [int(sample.image.stem) for sample in group] for name, group in dataset.splits.items()}


@pytest.mark.parametrize("seed", range(8))
def test_every_file_is_used_or_named(tmp_path, seed):
    numbered(tmp_path)
    extras = ["notes.docx", "docs/plot.png", "masks/9999.png", "masks_color/0001.png", "masks/0002_color.png"]
    extras += [
        "images/0001_depth.png",
        "images/0777.jpg",
        "test/images/1.jpg",
        "old/classes.xlsx",
        "logo.png",
    ]
    for name in random.Random(seed).sample(extras, 5):
        save(tmp_path / name, photo(name) if name.endswith("g") else "text")
    dataset = read(tmp_path, unlabelled="skip")
    seen = [file for sample in dataset.split("all") for file in (sample.image, sample.labels.path)]
    seen += [Path(item) for items in dataset.unused.values() for item in items]
    seen += [Path(problem.file) for problem in dataset.problems]
    assert sorted(seen) == sorted(tmp_path.rglob("*.*"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("test.txt", "5\n6"),
        ("test.txt", "0005, 0006"),
        ("test.json", ["0005.jpg", "0006.jpg"]),
        ("test.txt", "5.0\n6.0"),
        ("test.csv", "Held back\nImage ID\n0005\n0006"),
        ("test.txt", "0005_mask.png\n0006_mask.png"),
        ("lists/test_v2.txt", "0005\n0006"),
        (
            "metadata.csv",
            "no;file;Split\n"
            + "".join(f"{7 - n};{n:04}.jpg;{'Test' if n > 4 else 'train'}\n" for n in range(1, 7)),
        ),
        ("splits.json", {"train": [1, 2, 3, 4], "test": ["0005", "0006"]}),
    ],
)
def test_spellings_of_a_test_list(tmp_path, name, content):
    save(numbered(tmp_path) / name, content)
    dataset = read(tmp_path)
    assert numbers_in(dataset) == {"train": [1, 2, 3, 4], "test": [5, 6]}
    assert not dataset.problems and not dataset.unused


@pytest.mark.parametrize("lines", ["a5\na6", "0005\n0006x", "O005\n0006"])
@pytest.mark.parametrize("kind", ["plain", "yaml", "voc"])
def test_a_test_list_that_names_no_image_stops_the_run(tmp_path, kind, lines):
    if kind == "voc":
        numbered(tmp_path, "JPEGImages/{:04}.jpg", "SegmentationClass/{:04}.png")
        save(tmp_path / "ImageSets/Segmentation/test.txt", lines)
    else:
        save(numbered(tmp_path) / ("test.txt" if kind == "plain" else "held.txt"), lines)
    if kind == "yaml":
        save(tmp_path / "data.yaml", "names: [a, b, c]\ntest: held.txt")
    assert ".txt" in faults(look(tmp_path))[0].message


def test_lost_lines_cannot_leak_where_train_is_listed(tmp_path):
    save(numbered(tmp_path) / "train.txt", "0001\n0002\n0003")
    save(tmp_path / "test.txt", "0005\n0006x")
    dataset = read(tmp_path)
    assert numbers_in(dataset) == {"train": [1, 2, 3], "test": [5]}
    assert "0006x" in dataset.problems[0].message
    assert str(tmp_path / "images/0006.jpg") in next(iter(dataset.unused.values()))


def test_a_list_holds_images_out_of_the_train_folder(tmp_path):
    numbered(tmp_path / "train")
    numbered(tmp_path / "test", numbers=(1, 2), image="images/{:04}.png")
    save(tmp_path / "val.txt", "0005\n0006")
    save(tmp_path / "test.txt", "0001\n0002")
    assert numbers_in(read(tmp_path)) == {"train": [1, 2, 3, 4], "val": [5, 6], "test": [1, 2]}
    save(tmp_path / "val.txt", "a5\na6")
    assert "val.txt" in faults(look(tmp_path))[0].message


@pytest.mark.parametrize("place", ["", "docs/"])
@pytest.mark.parametrize(
    "data",
    [
        ("images/{:04}.jpg", "masks/{:04}.png"),
        ("data/{:04}.jpg", "data/{:04}.png"),
        ("images/{:04}.jpg", "drawn/{:04}.png"),
    ],
)
def test_illustrations_are_no_pair(tmp_path, data, place):
    numbered(tmp_path, *data)
    pictures = [
        save(tmp_path / f"{place}example.jpg", photo(0)),
        save(tmp_path / f"{place}example_mask.png", rows(0)),
    ]
    dataset = read(tmp_path)
    assert numbers_in(dataset) == {"all": [1, 2, 3, 4, 5, 6]}
    assert {item for items in dataset.unused.values() for item in items} == set(map(str, pictures))


def test_illustrations_do_not_stand_in_for_unread_data(tmp_path):
    numbered(tmp_path, "A/{:04}.png", "B/{:04}.png")
    numbered(tmp_path, "example.jpg", "example_mask.png", numbers=[0])
    assert "illustrations" in faults(look(tmp_path))[0].message


def test_empty_masks_are_counted_once(tmp_path):
    masks = valued(0, 1, count=12)
    (problem,) = read(folder(tmp_path, masks[:2] + [mask * 0 for mask in masks[2:]])).problems
    assert "10 of 12" in problem.message


@pytest.mark.parametrize(("held_out", "kept"), [((5,), [0, 1, 2, 3]), ((1, 4), None)])
def test_tiles_on_held_out_ground_are_not_trained_on(tmp_path, held_out, kept):
    for number in range(6):  # each overlaps its neighbours by half
        split = "val" if number in held_out else "train"
        numbered(tmp_path / split, numbers=[number], image="images/{:04}.png")
        save(tmp_path / f"{split}/images/{number:04}.pgw", f"1\n0\n0\n-1\n{number * 28}\n0\n")
    if kept:
        assert numbers_in(read(tmp_path))["train"] == kept
    else:
        assert [fault.kind for fault in faults(look(tmp_path))] == ["same ground in two splits"]
    assert len(read(tmp_path, ignore_georeference=True).split("train")) == 6 - len(held_out)


def test_tiles_whose_names_show_that_they_overlap(tmp_path):
    for y in range(0, 100, 20):
        for x in range(0, 140, 28):
            split = "val" if (y, x) == (0, 0) else "train"
            numbered(tmp_path / split, f"images/a_y{y}_x{x}.png", f"masks/a_y{y}_x{x}.png", numbers=[1])
    (left,) = read(tmp_path).unused.values()
    assert {Path(item).stem for item in left} == {"a_y0_x28", "a_y20_x0", "a_y20_x28"}
