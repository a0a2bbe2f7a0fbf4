import numpy as np
import pytest

from msnet.data import DataOptions, open_dataset, read_labels, read_pixels
from msnet.errors import DataError
from tests.data.builders import faults, folder, look, photo, read, rows, save, valued

SPLITS = ("train", "val", "test")


def write(root, image, mask, groups=("",), names=("a", "b", "c")):
    """Each pair has a mask of its own, so that a wrong pairing shows. Gives the masks by image path."""
    expected = {}
    for group in groups:
        for name in names:
            path = image.format(g=group, n=name)
            save(root / path, photo(path))
            expected[path] = rows(path)
            save(root / mask.format(g=group, n=name), expected[path])
    return expected


def assert_paired(dataset, expected):
    found = {sample.name: read_labels(sample, dataset.classes) for sample in dataset.split("all")}
    assert set(found) == set(expected)
    assert all((found[name] == expected[name]).all() for name in expected)


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("images/{g}/{n}.jpg", "masks/{g}/{n}.png"),
        ("{g}/images/{n}.jpg", "{g}/labels/{n}.png"),
        ("{g}/{n}.jpg", "{g}annot/{n}.png"),
        ("{g}/{n}.png", "{g}_labels/{n}_L.png"),
        ("{g}_images/{n}.jpg", "{g}_masks/{n}_mask.gif"),
        ("img_dir/{g}/{n}.jpg", "ann_dir/{g}/{n}.png"),
        ("My Set/IMAGES/{g}/{n}.JPG", "My Set/Ground Truth/{g}/{n}.PNG"),
        ("segmentation/{g}/{n}.jpg", "segmentation/{g}_gt/{n}.png"),
        ("{g}/{n}.jpg", "{g}/{n}_mask.png"),
        ("{g}/{n}.jpg", "{g}/{n}.png"),
        ("{g}/{n}.tif", "{g}/{n}.png"),
        ("{g}/{n}_sat.jpg", "{g}/{n}_mask.png"),
        ("{g}/img_{n}.png", "{g}/mask_{n}.png"),
        ("{g}/face_mask_{n}.jpg", "{g}/face_mask_{n}_mask.png"),
        ("{g}/{n}.jpg", "{g}/{n}_wahrheit.png"),
        ("{g}/images/{n}.jpg", "{g}/masks/{n}.jpg.png"),
        ("{g}/images/{n}.jpg", "{g}/masks/{n}_1stHO.png"),
        ("{g}/images/cam_{n}_left.jpg", "{g}/masks/drawn_{n}_final.png"),
        ("{g}/images/{n}.jpg", "{g}/drawings/{n}.png"),
        ("ISIC_{g}_Input/{n}.jpg", "ISIC_{g}_Part1_GroundTruth/{n}_segmentation.png"),
        ("{g}/{n}/images/x.jpg", "{g}/{n}/masks/x.png"),
        ("images/{g}/frames_{n}/x.jpg", "masks/{g}/frames_{n}/x.png"),
        ("{g}/{n}/image.png", "{g}/{n}/label.png"),
    ],
)
def test_layouts_with_splits(tmp_path, image, mask):
    expected = write(tmp_path, image, mask, SPLITS)
    dataset = read(tmp_path)
    assert_paired(dataset, expected)
    assert {name: len(samples) for name, samples in dataset.splits.items()} == dict.fromkeys(SPLITS, 3)
    assert all(name in sample.name for name, samples in dataset.splits.items() for sample in samples)


def test_nested_folders_repeat_names(tmp_path):
    expected = write(tmp_path, "{g}/images/{n}.jpg", "{g}/masks/{n}.png", ("Tile 1", "Tile 11", "Tile 1 1"))
    dataset = read(tmp_path)
    assert_paired(dataset, expected)
    assert list(dataset.splits) == ["all"]


def test_a_missing_mask_is_not_borrowed_from_another_folder(tmp_path):
    write(tmp_path, "{g}/images/{n}.jpg", "{g}/masks/{n}.png", ("north", "south"))
    (tmp_path / "north/masks/a.png").unlink()
    (tmp_path / "south/images/a.jpg").unlink()
    problems = look(tmp_path).problems
    assert {(p.kind, p.file) for p in problems} == {
        ("image without labels", str(tmp_path / "north/images/a.jpg")),
        ("label without image", str(tmp_path / "south/masks/a.png")),
    }


def test_strays_are_passed_over(tmp_path):
    expected = write(tmp_path, "images/{n}.jpg", "masks/{n}.png")
    for name in ("images/._a.jpg", "images/Thumbs.db", "__MACOSX/images/a.jpg", "masks/.DS_Store", "a.txt"):
        save(tmp_path / name, "junk")
    for name in ("preview.png", "overlays/a.jpg", "masks_color/a.png", "images/.cache/a.jpg", "run/x/a.png"):
        save(tmp_path / name, photo(name))
    save(tmp_path / "run/model.safetensors", "")
    save(tmp_path / "masks/a_color.png", photo(1))
    dataset = read(tmp_path)
    assert_paired(dataset, expected)
    assert not dataset.problems


def test_two_sets_of_masks_are_not_chosen_between(tmp_path):
    write(tmp_path, "images/{n}_training.tif", "1st_manual/{n}_manual1.png")
    expected = {f"images/{n}_training.tif": rows(n) for n in "abc"}
    for name in "abc":
        save(tmp_path / f"mask/{name}_training_mask.png", rows(name))
    assert {problem.kind for problem in faults(look(tmp_path))} == {"ambiguous pair"}
    assert_paired(read(tmp_path, masks="mask"), expected)


@pytest.mark.parametrize(
    ("image", "mask", "options"),
    [
        ("{g}/fotos/{n}.png", "{g}/soll/{n}.png", {"images": "fotos", "masks": "soll"}),
        ("A/{g}/{n}.png", "B/{g}/{n}.png", {"masks": "B"}),
        ("A/{g}/{n}.png", "B/{g}/{n}.png", {"images": "A"}),
        ("{g}/{n}_x.png", "{g}/{n}_y.png", {"images": "*_x.png", "masks": "*_y.png"}),
    ],
)
def test_options_settle_unknown_names(tmp_path, image, mask, options):
    expected = write(tmp_path, image, mask, ("train", "val"))
    with pytest.raises(DataError, match="--images and --masks"):
        look(tmp_path)
    dataset = read(tmp_path, **options)
    assert_paired(dataset, expected)
    assert list(dataset.splits) == ["train", "val"]


def test_masks_may_lie_outside_the_folder(tmp_path):
    write(tmp_path, "photos/{n}.jpg", "elsewhere/{n}.png")
    dataset = read(tmp_path / "photos", masks=tmp_path / "elsewhere")
    assert_paired(dataset, {f"{n}.jpg": rows(f"photos/{n}.jpg") for n in "abc"})


def test_splits_from_lists(tmp_path):
    write(tmp_path, "images/{n}.jpg", "masks/{n}.png", names=("a", "b c", "d.1", "e"))
    save(tmp_path / "train.txt", "/home/me/images/a.jpg /home/me/masks/a.png\r\nb c\r\n\r\n")
    save(tmp_path / "splits/val.txt", "d.1")
    splits = {name: [s.image.stem for s in samples] for name, samples in read(tmp_path).splits.items()}
    assert splits == {"train": ["a", "b c"], "val": ["d.1"]}


def test_split_names_and_reading_only_some(tmp_path):
    write(tmp_path, "images/{g}/{n}.jpg", "masks/{g}/{n}.png", ("train2017", "Validation", "testing"))
    save(tmp_path / "masks/testing/a.png", "broken, and never read")
    dataset = open_dataset(tmp_path, splits=["train", "val"])
    assert list(dataset.splits) == ["train", "val"]
    assert dataset.found == dict.fromkeys(SPLITS, 3)
    assert dataset.split("train2017") == dataset.splits["train"]
    with pytest.raises(DataError, match="It has: train, val, test"):
        dataset.split("extra")


def test_a_photo_without_labels_needs_a_choice(tmp_path):
    folder(tmp_path, valued(0, 1))
    save(tmp_path / "images/clean.png", photo("clean"))
    with pytest.raises(DataError, match=r"clean\.png has no mask.*--unlabelled background"):
        open_dataset(tmp_path)
    assert len(read(tmp_path, unlabelled="skip").split("all")) == 3
    dataset = read(tmp_path, unlabelled="background")
    (clean,) = (sample for sample in dataset.split("all") if "clean" in sample.name)
    assert dataset.classes.values == [0, 1]
    assert clean.counts == {0: 40 * 56}
    assert not read_labels(clean, dataset.classes).any()


def test_a_test_split_may_have_no_labels(tmp_path):
    write(tmp_path, "train/images/{n}.jpg", "train/masks/{n}.png")
    save(tmp_path / "test/images/a.jpg", photo(0))
    assert list(read(tmp_path).splits) == ["train"]


def test_every_problem_is_reported_at_once(tmp_path):
    folder(tmp_path, valued(0, 1, count=7))
    save(tmp_path / "classes.txt", "soil\nplant")
    (tmp_path / "masks/0.png").unlink()
    save(tmp_path / "masks/1.png", rows(1, 2, (20, 28)))
    (tmp_path / "images/2.png").write_bytes((tmp_path / "images/2.png").read_bytes()[:200])
    save(tmp_path / "masks/3.png", rows(3, 2) * 7)
    save(tmp_path / "masks/4.png", rows(4, 2) * 0)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    assert {(p.kind, p.file[-5], p.fatal) for p in look(tmp_path).problems} == {
        ("image without labels", "0", True),
        ("size mismatch", "1", True),
        ("unreadable file", "2", True),
        ("unknown value", "3", True),
        ("empty mask", "4", False),
    }
    with pytest.raises(DataError, match=r"(?s)0\.png.*1\.png is 28x20, but its image is 56x40.*--ignore 7"):
        open_dataset(tmp_path, DataOptions())
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*.*")}


def test_photo_and_mask_line_up_after_exif(tmp_path):
    from PIL import Image

    folder(tmp_path, valued(0, 1))
    (tmp_path / "images/0.png").unlink()
    exif = Image.Exif()
    exif[274] = 6
    save(tmp_path / "images/0.jpg", np.rot90(rows(0, 2) * 150 + 40).copy(), exif=exif, quality=100)
    dataset = read(tmp_path)
    sample = dataset.split("all")[0]
    assert ((read_pixels(sample).pixels[..., 0] > 128) == read_labels(sample, dataset.classes)).all()
    save(tmp_path / "masks/0.png", np.rot90(rows(0, 2)).copy())
    dataset = read(tmp_path)
    assert (read_labels(dataset.split("all")[0], dataset.classes) == rows(0, 2)).all()


def test_images_of_other_depths_do_not_mix(tmp_path):
    folder(tmp_path, valued(0, 1))
    save(tmp_path / "images/1.png", photo(1)[..., 0])
    read(tmp_path)
    save(tmp_path / "images/2.png", photo(2)[..., 0].astype(np.uint16) * 9)
    assert [(p.kind, p.file[-5]) for p in faults(look(tmp_path))] == [("images of different kinds", "2")]


@pytest.mark.parametrize("name", ["tests", "Tests", "testsets", "testing", "test_set"])
@pytest.mark.parametrize("other", ["train", "val"])
@pytest.mark.parametrize(
    ("image", "mask", "options"),
    [
        ("{g}/images/{n}.jpg", "{g}/masks/{n}.png", {}),
        ("images/{g}/{n}.jpg", "masks/{g}/{n}.png", {}),
        ("{g}/{n}.jpg", "{g}_labels/{n}.png", {}),
        ("left/{g}/{n}.jpg", "right/{g}/{n}.png", {"images": "left", "masks": "right"}),
    ],
)
def test_other_names_for_the_test_split(tmp_path, name, other, image, mask, options):
    expected = write(tmp_path, image, mask, groups=(other, name))
    dataset = read(tmp_path, **options)
    assert_paired(dataset, expected)
    assert dataset.found == {other: 3, "test": 3}
    assert dataset.split(name) == dataset.split("test")


def test_tests_with_no_split_beside_it_is_no_split(tmp_path):
    groups = ("blood_tests/train", "blood_tests/val", "skin_tests/train")
    write(tmp_path, "{g}/images/{n}.jpg", "{g}/masks/{n}.png", groups)
    assert read(tmp_path).found == {"train": 6, "val": 3}


@pytest.mark.parametrize(
    ("mask", "corrected"),
    [
        ("masks/{n}.png", "masks/{n}_corrected.png"),
        ("images/{n}.png", "images/{n} Fixed.png"),
        ("masks/{n}_mask.png", "masks/{n}_mask_corrected.png"),
    ],
)
def test_some_masks_are_marked_as_corrected(tmp_path, mask, corrected):
    expected = write(tmp_path, "images/{n}.jpg", mask)
    expected |= write(tmp_path, "images/{n}.jpg", corrected, names=("d", "e"))
    assert_paired(read(tmp_path), expected)
    save(tmp_path / mask.format(n="d"), rows("before"))
    assert [fault.kind for fault in faults(look(tmp_path))] == ["ambiguous pair"]


@pytest.mark.parametrize("image", ["{n}.png", "{n}.tif", "{n}.jpg"])
def test_cellpose_masks_beside_the_photos(tmp_path, image):
    expected = write(tmp_path, image, "{n}_cp_masks.png")
    assert_paired(read(tmp_path), expected)
