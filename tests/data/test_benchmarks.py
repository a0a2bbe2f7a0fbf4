"""The paper's three data sets, in their official layouts."""

import numpy as np
from scipy.io import savemat

from msnet.data.classes.class_files import read_class_file
from msnet.data.formats import pascal_context
from msnet.data.layout import find_layout
from msnet.data.options import DataOptions
from tests.data.builders import faults, labels_of, look, names_at, photo, read, rows, save, valued


def mat(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    savemat(path, content)


def stems(dataset):
    return {name: sorted(s.image.stem[-1] for s in samples) for name, samples in dataset.splits.items()}


def voc(home, lists, masked):
    for number in "1234567":
        save(home / f"JPEGImages/2008_00000{number}.jpg", photo(number))
    for number in masked:
        save(home / f"SegmentationClass/2008_00000{number}.png", valued(0, 15, 255)[0])
        save(home / f"SegmentationObject/2008_00000{number}.png", rows(number))
    for name, numbers in lists.items():
        save(home / f"ImageSets/{name}.txt", "".join(f"2008_00000{number}\n" for number in numbers))


def test_voc_with_augmented_masks(tmp_path):
    voc(tmp_path, {"Segmentation/train": "1", "Segmentation/val": "23", "Main/train": "27"}, "123")
    assert stems(read(tmp_path)) == {"train": ["1"], "val": ["2", "3"]}
    for number in "24":
        save(tmp_path / f"SegmentationClassAug/2008_00000{number}.png", rows(number))
    dataset = read(tmp_path)
    assert stems(dataset) == {"train": ["1", "4"], "val": ["2", "3"]}
    assert set(names_at(dataset, 2).flat) == {"background", "person", "-"}


def test_voc_2011_with_sbd(tmp_path):
    voc(
        tmp_path / "TrainVal/VOCdevkit/VOC2011",
        {"Segmentation/train": "1", "Segmentation/val": "234"},
        "1234",
    )
    sbd = tmp_path / "benchmark_RELEASE/dataset"
    for number in "2356":
        save(sbd / f"img/2008_00000{number}.jpg", photo(number))
        mat(sbd / f"cls/2008_00000{number}.mat", {"GTcls": {"Boundaries": [0], "Segmentation": rows(number)}})
    save(sbd / "train.txt", "2008_000002\n2008_000005\n")
    save(sbd / "val.txt", "2008_000003\n2008_000006\n")
    dataset = read(tmp_path)
    assert stems(dataset) == {"train": ["1", "2", "5", "6"], "val": ["3", "4"]}
    assert len(dataset.classes) == 21
    assert "person" in names_at(dataset, 1)  # VOC's mask, though SBD has one too
    assert (labels_of(dataset)[2] == rows("5")).all()
    save(sbd / "cls/2008_000005.mat", "cut short")
    assert "GTcls.Segmentation" in faults(look(tmp_path))[0].message


def test_the_real_lists_give_736_validation_images(tmp_path, shared_data):
    lists = shared_data / "benchmarks/lists/pascal"
    held = set((lists / "seg11valid.txt").read_text().split())
    val = (lists / "voc2012_val_ids.txt").read_text().split()
    # SBD's own train list is not at hand; this one has its property, of holding all of val but those 736.
    train = [*(lists / "voc2012_train_aug_ids.txt").read_text().split()[:300], *(set(val) - held)]
    files = [
        f"VOC/{kind}/{id_}.{suffix}"
        for id_ in val
        for kind, suffix in (("JPEGImages", "jpg"), ("SegmentationClass", "png"))
    ]
    files += [
        f"sbd/{kind}/{id_}.{suffix}" for id_ in train for kind, suffix in (("img", "jpg"), ("cls", "mat"))
    ]
    for name in files:
        save(tmp_path / name, "")
    save(tmp_path / "VOC/ImageSets/Segmentation/val.txt", "\n".join(val))
    save(tmp_path / "sbd/train.txt", "\n".join(train))
    _, layout = find_layout(tmp_path, DataOptions(), None)
    assert {pair.image.stem for pair in layout.pairs if pair.split == "val"} == held
    assert {pair.image.stem for pair in layout.pairs if pair.split == "train"} == set(train)


def test_pascal_context_with_59_or_60_classes(tmp_path):
    voc(tmp_path / "VOCdevkit/VOC2010", {"Main/train": "12", "Main/val": "3", "Segmentation/train": "4"}, "4")
    save(tmp_path / "labels.txt", "1: accordion\n2: aeroplane")
    for number in "123":
        mat(tmp_path / f"trainval/2008_00000{number}.mat", {"LabelMap": valued(397, 1, 255, 19)[0]})
    for options, count, rest in (({}, 59, "-"), ({"keep": ("background",)}, 60, "background")):
        dataset = read(tmp_path, **options)
        assert (len(dataset.classes), stems(dataset)) == (count, {"train": ["1", "2"], "val": ["3"]})
        for again in (dataset, read(tmp_path, dataset.classes)):
            assert (names_at(again) == np.array(["diningtable", rest, rest, "bedcloth"])[rows(0, 4)]).all()


def test_pascal_context_ids_against_the_published_lists(shared_data):
    long, short = (
        read_class_file(shared_data / f"benchmarks/lists/pascal-context/classes-{n}.txt") for n in (400, 59)
    )
    ids = {entry.name: entry.value for entry in long.entries}
    other = {"diningtable": "table", "bedcloth": "bedclothes", "clothes": "cloth"}
    expected = {entry.name: ids[other.get(entry.name, entry.name)] for entry in short.entries[1:]}
    assert {e.name: e.value for e in pascal_context.CLASSES.entries if not e.ignore} == expected


def test_ade20k(tmp_path):
    home = tmp_path / "ADEChallengeData2016"
    for split in ("training", "validation"):
        save(home / f"images/{split}/ADE_{split}_1.jpg", photo(split))
        save(home / f"annotations/{split}/ADE_{split}_1.png", valued(0, 1, 150)[0])
    save(
        home / "objectInfo150.txt",
        "Idx\tRatio\tTrain\tVal\tName\n" + "".join(f"{n}\t0.1\t5\t6\tx{n}, y\n" for n in range(1, 151)),
    )
    dataset = read(tmp_path)
    assert (dataset.classes.values, dataset.classes.ignored) == (list(range(1, 151)), [0])
    assert dataset.found == {"train": 1, "val": 1}
    assert (names_at(dataset) == np.array(["-", "x1, y", "x150, y"])[rows(0)]).all()
