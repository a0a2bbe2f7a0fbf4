"""Habits of published data sets and labelling tools that are easy to misread."""

import pytest

from msnet.data.classes.class_files import read_class_file
from msnet.errors import DataError
from tests.data.builders import faults, folder, labels_of, look, photo, read, rows, save, valued


def pairs(root, image, mask, values=(0, 255), numbers=(1, 2, 3)):
    for number, content in zip(numbers, valued(*values), strict=False):
        save(root / image.format(number), photo(image.format(number)))
        save(root / mask.format(number), content)
    return root


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("RawImages/{}.jpg", "BinaryMasks/{}.png"),
        ("default/{}.png", "defaultannot/{}.png"),
        ("2_Ortho_RGB/top_{}_RGB.png", "5_Labels_all/top_{}_label.png"),
        ("images/img_00{}.jpg", "masks/mask_{}.png"),
        ("images/image{}.jpg", "masks/image{}Mask.png"),
    ],
)
def test_spellings_of_a_pair(tmp_path, image, mask):
    found = {s.image: s.labels.path for s in read(pairs(tmp_path, image, mask)).split("all")}
    assert found == {tmp_path / image.format(n): tmp_path / mask.format(n) for n in (1, 2, 3)}


def test_coloured_masks_give_way_in_any_spelling(tmp_path):
    pairs(tmp_path, "Images/{}.jpg", "ColorMasks/{}.png", (7, 90))
    assert read(pairs(tmp_path, "Images/{}.jpg", "Masks/{}.png")).classes.values == [0, 255]


@pytest.mark.parametrize(("name", "split"), [("eval", "val"), ("holdout", "test"), ("MyTestSet", "test")])
def test_held_out_folders_are_not_trained_on(tmp_path, name, split):
    for part in ("train", name):
        pairs(tmp_path, part + "/images/{}.jpg", part + "/masks/{}.png")
    assert read(tmp_path).found == {"train": 3, split: 3}


def test_a_second_mask_of_one_photo_is_not_dropped(tmp_path):
    save(pairs(tmp_path, "a ({}).png", "a ({})_mask.png") / "a (2)_mask_1.png", valued(0, 255)[0])
    (fault,) = faults(look(tmp_path))
    assert "a (2)_mask_1.png" in fault.message


def test_a_photos_companion_is_no_clean_example(tmp_path):
    save(pairs(tmp_path, "images/x_{}.jpg", "masks/x_{}.png") / "images/x_1_superpixels.png", photo(0))
    assert read(tmp_path).found == read(tmp_path, unlabelled="background").found == {"all": 3}


def test_row_numbers_in_a_split_table_are_not_names(tmp_path):
    pairs(tmp_path, "images/{}.jpg", "masks/{}_mask.png", numbers=(0, 1, 2))
    line = "\n{},images/{n}.jpg,masks/{n}_mask.png"
    save(tmp_path / "train.csv", ",image,mask" + line.format(0, n=1) + line.format(1, n=2))
    save(tmp_path / "val.csv", ",image,mask" + line.format(0, n=0))
    dataset = read(tmp_path)
    assert [sample.name for sample in dataset.split("train")] == ["images/1.jpg", "images/2.jpg"]
    assert not dataset.problems


def test_cvats_cityscapes_export_keeps_its_own_classes(tmp_path):
    image, mask = "imgsFine/leftImg8bit/default/{}_leftImg8bit.png", "gtFine/default/{}_gtFine_labelIds.png"
    save(pairs(tmp_path, image, mask, (0, 1, 2)) / "label_colors.txt", "0 0 0 background\n90 0 0 b\n0 90 0 a")
    dataset = read(tmp_path)
    assert dataset.classes.names == ["background", "b", "a"]
    assert (labels_of(dataset)[0] == rows(0)).all()


def test_cityscapes_test_masks_are_placeholders(tmp_path):
    for place, values in (("train/ulm/ulm", (7, 8)), ("test/bonn/bonn", (0, 1))):
        name = place + "_00000{}_000019"
        pairs(tmp_path, f"leftImg8bit/{name}_leftImg8bit.png", f"gtFine/{name}_gtFine_labelIds.png", values)
    assert read(tmp_path).found == {"train": 3}


def test_a_table_of_diagnoses_is_no_class_list(tmp_path):
    save(folder(tmp_path, valued(0, 1, 2)) / "labels.csv", "id,label\n0,benign\n1,malignant\n2,benign")
    assert read(tmp_path).classes.names == ["class 0", "class 1", "class 2"]


def test_a_class_file_with_a_longer_name(tmp_path):
    save(
        folder(tmp_path, valued(0, 255)) / "label_class_dict.csv", "name,r,g,b\nsoil,0,0,0\nroad,255,255,255"
    )
    assert read(tmp_path).classes.names == ["soil", "road"]


def test_names_that_may_lack_the_background(tmp_path):
    save(folder(tmp_path, valued(0, 1, 2)) / "classes.txt", "cat\ndog")
    assert "If 0 is not cat but the background" in faults(look(tmp_path))[0].message
    save(tmp_path / "classes.txt", "cat\ndog\nbird")
    assert any("cat, is value 0" in line for line in read(tmp_path).decisions)


def test_white_is_not_ignored_beside_ids_that_no_mask_holds(tmp_path):
    save(folder(tmp_path, valued(0, 255)) / "classes.txt", "background\ncat\ndog")
    assert [fault.kind for fault in faults(look(tmp_path))] == ["unknown value"]


def test_a_model_that_ignores_white_says_so(tmp_path):
    table = read(folder(tmp_path / "a", valued(0, 1, 255))).classes
    second = folder(tmp_path / "b", valued(0, 255))
    assert "only 0 and 255" in faults(look(second, table))[0].message
    assert (labels_of(read(second, table, keep=(255,)))[0] == rows(0, 2)).all()
    assert (labels_of(read(second, table, ignore=(255,)))[0] == -rows(0, 2).astype(int)).all()


@pytest.mark.parametrize("text", ["value\n0\n1", "0,0,0,0\n1,255,0,0", "Wert;Farbe\n0;#000000\n1;#ff0000"])
def test_numbers_are_not_taken_for_names(tmp_path, text):
    with pytest.raises(DataError, match="no column headed 'name'"):
        read_class_file(save(tmp_path / "c.csv", text))


@pytest.mark.parametrize(
    "text", ["bg\n1\n2", "0 0 0 bg\n90 0 0 1\n0 90 0 2", "bg:0,0,0::\n1:9,0,0::\n2:0,9,0::"]
)
def test_names_that_are_numbers(tmp_path, text):
    assert [e.name for e in read_class_file(save(tmp_path / "c.txt", text)).entries] == ["bg", "1", "2"]


@pytest.mark.parametrize("layout", ["{kind}/{name}", "{name}/{kind}"])
@pytest.mark.parametrize(
    ("names", "told"), [(("cat", "dog"), True), (("site 1", "site 2"), False), (("train", "val"), False)]
)
def test_binary_masks_in_folders_that_may_be_classes(tmp_path, layout, names, told):
    for name in names:
        images, masks = (layout.format(kind=kind, name=name) for kind in ("images", "masks"))
        pairs(tmp_path, f"{images}/{name}{{}}.jpg", f"{masks}/{name}{{}}.png")
    dataset = read(tmp_path)
    assert dataset.classes.values == [0, 255]
    assert any("--mask-names classes" in line for line in dataset.decisions) == told
    if told:
        assert read(tmp_path, mask_names="classes").classes.names == ["background", "cat", "dog"]
