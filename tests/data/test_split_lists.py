"""Lists and tables of splits: what any of them holds out is never trained on."""

import json
import re
import shlex

import pytest

from msnet.errors import DataError
from tests.data.builders import faults, look, photo, read, rows, save

SPLITS = ["train"] * 3 + ["val", "test", "test"]
NO_VAL = ["train"] * 4 + ["test"] * 2
MEMBERS = {"train": ["00", "01", "02"], "val": ["03"], "test": ["04", "05"]}


def data(root, files, name="{:02}"):
    for number in range(6):
        stem = name.format(number, SPLITS[number])
        save(root / f"images/{stem}.png", photo(number))
        save(root / f"masks/{stem}.png", rows(number))
    for path, content in files.items():
        save(root / path, content)
    return root


def splits_of(dataset):
    found = [(sample.name, split) for split, samples in dataset.splits.items() for sample in samples]
    return [split for _, split in sorted(found)]


def table(header, *columns, separator=","):
    lines = [
        separator.join([f"{at:02}.png", *map(str, cells)])
        for at, cells in enumerate(zip(*columns, strict=True))
    ]
    return "\n".join([header, *lines])


def fold(number):
    return ["val" if at % 2 == number else "train" for at in range(4)] + ["test"] * 2


def fold_lists(name):
    files = {"test.txt": "04\n05"}
    for number in range(2):
        for split in ("train", "val"):
            names = [f"{at:02}" for at, own in enumerate(fold(number)) if own == split]
            files[name.format(number, split)] = "\n".join(names)
    return files


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"meta.csv": table("image,fold", SPLITS)}, SPLITS),
        ({"meta.csv": table("My data\n\nimage;type", SPLITS, separator=";")}, SPLITS),
        ({"split.txt": table("", SPLITS, separator=" ")}, SPLITS),
        ({"meta.csv": table("image,is_test", [0, 0, 0, 0, 1, 1])}, NO_VAL),
        ({"a.csv": table("image,split", SPLITS), "b.csv": table("name,set", SPLITS)}, SPLITS),
        ({"a.csv": table("image,split", SPLITS[:4]), "test.txt": "4\n5"}, SPLITS),
        ({"test_easy.txt": "04", "test_hard.txt": "05"}, NO_VAL),
        ({"held_out.list": "04\n05"}, NO_VAL),
        ({"test.csv": ",id\n0,04\n1,05"}, NO_VAL),
        ({"partition.json": MEMBERS}, SPLITS),
        ({"splits.yaml": json.dumps(MEMBERS)}, SPLITS),
        ({"split.json": {f"{at:02}.png": split for at, split in enumerate(SPLITS)}}, SPLITS),
        (
            {"index.json": {"test": [{"label": "x.png", "image": f"images/0{at}.png"} for at in (4, 5)]}},
            NO_VAL,
        ),
        ({"meta.csv": table("image,split", ["TR"] * 4 + ["TS"] * 2)}, NO_VAL),
        ({"parts.csv": "train,test\n00,04\n01,05\n02,\n03,"}, NO_VAL),
        ({"data.yaml": "train: images\nnc: 3", "test.txt": "04\n05"}, NO_VAL),
        (
            {"README.txt": "Use 1 for train\nand 2 for test", "config.yaml": "mode: train\nval: [1, 2]"},
            ["all"] * 6,
        ),
        (
            {"split.yaml": "train: 0.8\nmode: test", "split_notes.txt": "By hand.\nAsk Jo about test"},
            ["all"] * 6,
        ),
        (
            {"eval_all.csv": table("image,iou", [0.5] * 6), "val_loss.csv": "epoch,loss\n1,.2\n2,.1"},
            ["all"] * 6,
        ),
        ({"log.csv": "epoch,phase,loss\n1,train,.5\n1,val,.6\n2,train,.4\n2,val,.5"}, ["all"] * 6),
        ({"test_results.csv": "image,iou\n01.png,0.5"}, ["all"] * 6),
        ({"things.csv": table("image,vehicle", ["train", "bus"] * 3)}, ["all"] * 6),
    ],
)
def test_lists_that_agree_are_joined(tmp_path, files, expected):
    assert splits_of(read(data(tmp_path, files))) == expected


@pytest.mark.parametrize(
    "files",
    [
        fold_lists("fold{}_{}.txt"),
        fold_lists("{1}_{0}.txt"),
        fold_lists("folds/{}/{}.txt"),
        {f"split{number}.csv": table("image,split", fold(number)) for number in range(2)},
        {"folds.csv": table("image,fold 0,fold 1", fold(0), fold(1))},
        {"splits.json": [{"val": [at, at + 2], "train": [1 - at, 3 - at], "test": [4, 5]} for at in (0, 1)]},
    ],
)
def test_folds_need_a_choice(tmp_path, files):
    (fault,) = faults(look(data(tmp_path, files)))
    *choices, none = [
        shlex.split(choice)[0] for choice in re.findall(r"--split-lists (\S+)[,.] ", fault.message)
    ]
    assert [splits_of(read(tmp_path, split_lists=choice)) for choice in choices] == [fold(0), fold(1)]
    assert splits_of(read(tmp_path, split_lists=none)) == ["all"] * 6
    with pytest.raises(DataError, match="matches no list"):
        look(tmp_path, split_lists="other")


def test_folds_in_the_voc_layout(tmp_path):
    lists = {f"ImageSets/Segmentation/{name}": lines for name, lines in fold_lists("{1}_fold{0}.txt").items()}
    (data(tmp_path, lists) / "images").rename(tmp_path / "JPEGImages")
    (tmp_path / "masks").rename(tmp_path / "SegmentationClass")
    assert "--split-lists" in faults(look(tmp_path))[0].message
    assert splits_of(read(tmp_path, split_lists="*_fold1.txt")) == fold(1)


@pytest.mark.parametrize(
    "files", [{"test.xlsx": "PK"}, {"meta.csv": table("image,split", [0, 0, 0, 1, 2, 2])}]
)
def test_a_list_that_cannot_be_read_is_not_passed_over(tmp_path, files):
    assert [fault.kind for fault in faults(look(data(tmp_path, files)))] == ["unreadable split list"]
    assert read(tmp_path, split_lists="none").found == {"all": 6}


def test_names_that_all_say_their_split(tmp_path):
    assert splits_of(read(data(tmp_path, {}, name="{}_{}"))) == SPLITS
