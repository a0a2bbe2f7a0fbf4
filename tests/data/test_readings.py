"""Folders that invite a wrong reading: each is read rightly, or refused with the option that settles it."""

import re
import shlex

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from msnet.data import read_labels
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

NAMES = np.array(["background", "cat", "dog"])


def binary(labels, value=1):
    return (labels == value).astype(np.uint8) * 255


def photos(root, count=6, name="images/pic_{}.jpg"):
    for number in range(count):
        save(root / name.format(number), photo(number))
        yield number


def painted(number):
    """A photo in which each class has a colour of its own."""
    return np.where(rows(number)[..., None] > 0, COLOURS[rows(number)], photo(number))


def offered_masks(dataset):
    (fault,) = faults(dataset)
    return [shlex.split(choice)[0] for choice in re.findall(r"\(--masks ([^)]+)\)", fault.message)]


def box(labels, value):
    ys, xs = np.nonzero(labels == value)
    return [[int(xs.min()), int(ys.min())], [int(xs.max()), int(ys.max())]]


def labelme(path, labels):
    shapes = [{"label": NAMES[v], "shape_type": "rectangle", "points": box(labels, v)} for v in (1, 2)]
    save(path, {"shapes": shapes})


def test_two_formats_that_agree_are_read(tmp_path):
    for number in photos(tmp_path):
        labelme(tmp_path / f"images/pic_{number}.json", rows(number))
        save(tmp_path / f"masks/pic_{number}.png", np.roll(rows(number), 1, axis=1) * 7)
    dataset = read(tmp_path)
    assert (names_at(dataset) == NAMES[rows(0)]).all()
    assert [len(files) for files in dataset.unused.values()] == [6]


@pytest.mark.parametrize("change", ["lacks a class", "merges classes", "moved", "labels more images"])
def test_two_formats_that_differ_are_refused(tmp_path, change):
    for number in photos(tmp_path):
        mask = rows(number)
        if change != "labels more images" or number < 5:
            labelme(tmp_path / f"images/pic_{number}.json", mask)
        if change == "merges classes":
            mask = np.minimum(mask, 1)
        elif number == 3 and change != "labels more images":
            mask = mask % 2 if change == "lacks a class" else mask[:, ::-1]
        if change != "labels more images" or number:
            save(tmp_path / f"masks/pic_{number}.png", mask)
    choices = offered_masks(look(tmp_path, unlabelled="skip"))
    layouts = {read(tmp_path, masks=choice, unlabelled="skip").layout for choice in choices}
    assert layouts == {"LabelMe JSON", "image and mask files"}


@pytest.mark.parametrize(
    "name", ["1st_manual/{}_manual1.png", "vessels/{}.png", "vessels/{}.jpg", "gt/v{}x.png"]
)
def test_a_second_folder_of_masks_is_not_passed_over(tmp_path, name):
    for number in photos(tmp_path, name="images/{}_training.png"):
        save(tmp_path / name.format(number), binary(rows(number)))
        save(tmp_path / f"mask/{number}_training_mask.png", binary(rows(number) > 0))
    slip = tmp_path / name.format(2)
    slip.rename(slip.with_stem("2_manaul"))
    assert set(offered_masks(look(tmp_path))) == {"mask", name.split("/")[0]}


@pytest.mark.parametrize("both", [True, False])
@pytest.mark.parametrize(
    "name",
    [
        "masks/{name}/pic_{n}.png",
        "{name}_masks/pic_{n}.png",
        "masks/pic_{n}-{name}-0.png",
        "masks/pic_{n}_{name}_mask.png",
        "masks/{name}_pic_{n}.png",
        "masks/pic_{n}/{name}.png",
        "masks/mask_pic_{n}_{name}.png",
        "images/pic_{n}_{name}.png",
        "masks/{name}/pic_{n}.npy",
        "{name}/pic_{n}.png",
    ],
)
def test_one_mask_for_each_class(tmp_path, name, both):
    expected = []
    for number in range(6):
        save(tmp_path / f"images/pic_{number}.jpg", painted(number))
        values = [1, 2] if both else [1 + number % 2]
        expected.append(rows(number) * np.isin(rows(number), values))
        for value in values:
            path = tmp_path / name.format(name=NAMES[value], n=number)
            path.parent.mkdir(parents=True, exist_ok=True)
            (np.save if path.suffix == ".npy" else save)(path, binary(rows(number), value))
    dataset = read(tmp_path)
    assert dataset.classes.names == list(NAMES)
    assert np.array_equal(labels_of(dataset), expected)
    assert np.array_equal(labels_of(read(tmp_path, mask_names="one-class")), np.minimum(expected, 1))
    assert not dataset.unused


def test_a_model_reads_class_masks_as_it_was_trained(tmp_path):
    for number in photos(tmp_path / "both"):
        save(tmp_path / f"both/masks/{NAMES[1 + number % 2]}/pic_{number}.png", binary(rows(number)))
    for number in photos(tmp_path / "dogs"):
        save(tmp_path / f"dogs/masks/dog/pic_{number}.png", binary(rows(number)))
    as_two = read(tmp_path / "both", mask_names="classes").classes
    assert (names_at(read(tmp_path / "dogs", as_two)) == "dog").sum() == (rows(0) == 1).sum()
    as_one = read(tmp_path / "both", mask_names="one-class").classes
    assert (labels_of(read(tmp_path / "both", as_one))[1] == (rows(1) == 1)).all()


@pytest.mark.parametrize("names", [("lab", "field"), ("batch 1", "batch 2"), ("hospital_a", "hospital_b")])
def test_sources_are_not_classes(tmp_path, names):
    for number in photos(tmp_path):
        save(tmp_path / f"masks/{names[number % 2]}/pic_{number}.png", binary(rows(number)))
    assert read(tmp_path).classes.values == [0, 255]


@pytest.mark.parametrize("name", ["masks/{1}/pic_{0}.png", "masks/pic_{0}_{1}.png"])
@pytest.mark.parametrize(
    ("names", "objects_differ", "other_camera"),
    [
        (("kvasir", "clinicdb"), False, False),
        (("kvasir", "clinicdb"), False, True),
        (("field", "tile"), True, False),
    ],
)
def test_names_that_may_be_classes_or_sources_need_an_option(
    tmp_path, name, names, objects_differ, other_camera
):
    for number in range(8):
        odd = number % 2
        save(tmp_path / f"images/pic_{number}.jpg", painted(number) // (1 + 2 * odd * other_camera))
        save(tmp_path / name.format(number, names[odd]), binary(rows(number), 1 + odd * objects_differ))
    (fault,) = faults(look(tmp_path))
    assert "--mask-names classes" in fault.message
    assert read(tmp_path, mask_names="one-class").classes.values == [0, 255]
    assert read(tmp_path, mask_names="classes").classes.names == ["background", *sorted(names)]


def test_counted_names_are_classes_however_few_and_large(tmp_path):
    names = ["sea", "sky", "soil", "sea"]
    for number in photos(tmp_path, 4):
        save(tmp_path / f"masks/pic_{number}-{names[number]}-0.png", 255 - binary(rows(number)))
    assert read(tmp_path).classes.names == ["background", "sea", "sky", "soil"]


@pytest.mark.parametrize("is_class", [True, False])
def test_a_folder_called_old_may_be_a_class(tmp_path, is_class):
    for number in photos(tmp_path):
        save(tmp_path / f"masks/young/pic_{number}.png", binary(rows(number)))
        save(tmp_path / f"masks/old/pic_{number}.png", binary(rows(number), 1 + is_class))
    dataset = read(tmp_path)
    assert (len(dataset.classes), bool(dataset.unused)) == (2 + is_class, not is_class)


def test_two_annotators_are_not_classes(tmp_path):
    for number in photos(tmp_path):
        save(tmp_path / f"masks/anna/pic_{number}.png", binary(rows(number)))
        save(tmp_path / f"masks/ben/pic_{number}.png", np.roll(binary(rows(number)), 2, axis=1))
    assert offered_masks(look(tmp_path)) == ["anna", "ben"]


def test_nested_classes_keep_the_smaller_on_top(tmp_path):
    for number in photos(tmp_path):
        save(tmp_path / f"masks/disc/pic_{number}.png", binary(rows(number) > 0))
        save(tmp_path / f"masks/cup/pic_{number}.png", binary(rows(number)))
    assert "--mask-names classes" in faults(look(tmp_path))[0].message
    assert (
        names_at(read(tmp_path, mask_names="classes")) == np.array(["background", "cup", "disc"])[rows(0)]
    ).all()


def with_strays(root, strays):
    masks = valued(0, 255, count=8)
    for at, stray in enumerate(strays):
        masks[at][-5:-1, 1:5] = stray
    return folder(root, masks)


@pytest.mark.parametrize("class_list", [None, "background\nwound", "value,name\n0,skin\n255,wound"])
@pytest.mark.parametrize("strays", [(32, 32), (7,), (2, 3, 254), (127, 128)])
def test_stray_greys_do_not_erase_the_foreground(tmp_path, strays, class_list):
    if class_list:
        save(tmp_path / "classes.txt", class_list)
    dataset = read(with_strays(tmp_path, strays))
    assert (dataset.classes.values, set(dataset.classes.ignored)) == ([0, 255], set(strays))
    assert np.array_equal(np.equal(labels_of(dataset), 1), np.equal(valued(0, 255, count=8), 255))


def test_a_stray_1_may_be_a_rare_class(tmp_path):
    assert "--keep 255" in faults(look(with_strays(tmp_path, (1, 1))))[0].message
    assert read(tmp_path, keep=(255,)).classes.values == [0, 255]
    assert read(tmp_path, ignore=(255,)).classes.values == [0, 1]
    save(tmp_path / "classes.txt", "background\nwound")
    assert [fault.kind for fault in faults(look(tmp_path))] == ["two readings"]


def grown(pixels, by):
    return ndimage.binary_dilation(pixels, iterations=by) & ~pixels


@pytest.mark.parametrize("white", [255, 65535])
@pytest.mark.parametrize("stray", ["patch", "rim", "specks"])
def test_a_1_in_every_black_and_white_mask(tmp_path, stray, white):
    masks = valued(0, white, count=6)
    for number, mask in enumerate(masks):
        specks = np.random.default_rng(number).random(SIZE) < 0.01
        mask[{"patch": np.s_[-5:-1, 1:5], "rim": grown(mask > 0, 1), "specks": specks}[stray]] = 1
    (fault,) = faults(look(folder(tmp_path, masks)))
    assert f"--keep {white}" in fault.message
    assert np.array_equal(np.equal(labels_of(read(tmp_path, keep=(white,))), 1), np.equal(masks, white))


@pytest.mark.parametrize("void", ["outline", "margin"])
def test_small_objects_beside_unlabelled_pixels(tmp_path, void):
    masks = np.zeros((6, *SIZE), np.uint8)
    for number, mask in enumerate(masks):
        mask[10 + number : 15 + number, 10:15] = 1
        mask[grown(mask > 0, 4) if void == "outline" else np.s_[:, -12:]] = 255
    classes = read(folder(tmp_path, masks)).classes
    assert (classes.values, classes.ignored) == ([0, 1], [255])


@pytest.mark.parametrize("whites", [(255, 65535), (254, 255), (1, 255, 65535)])
def test_binary_masks_saved_in_several_ways(tmp_path, whites):
    masks = [valued(0, whites[at % len(whites)], count=6)[at] for at in range(6)]
    dataset = read(folder(tmp_path, masks))
    assert np.array_equal(labels_of(dataset), valued(0, 1, count=6))
    assert np.array_equal(labels_of(read(tmp_path, dataset.classes)), valued(0, 1, count=6))


def test_two_formats_are_compared_in_every_image(tmp_path):
    for number in photos(tmp_path, 130, "images/{:03}.jpg"):
        labelme(tmp_path / f"images/{number:03}.json", rows(number))
        save(tmp_path / f"masks/{number:03}.png", rows(number) % (2 if number == 1 else 3))
    assert "001.jpg" in faults(look(tmp_path))[0].message


def test_a_few_pixels_are_nothing_to_learn(tmp_path):
    masks = np.zeros((8, *SIZE), np.uint8)
    masks[2, 3, 3:6] = 1
    assert "only 3 pixels" in faults(look(folder(tmp_path, masks)))[0].message


@pytest.mark.parametrize("suffix", [".png", ".bmp", ".jpg"])
def test_photos_that_are_their_masks(tmp_path, suffix):
    for number, mask in enumerate(valued(0, 255)):
        save(tmp_path / f"images/{number}{suffix}", np.dstack([mask] * 3), quality=95)
        save(tmp_path / f"masks/{number}.png", mask)
    assert [fault.kind for fault in faults(look(tmp_path))] == ["photos equal their masks"]


def painted_folder(root, paint, classes=3, suffix=".png", mask_suffix=".png"):
    """Each photo is `paint(labels, rng)`."""
    for number in range(6):
        labels = rows(number, classes, (160, 224))
        pixels = paint(labels, np.random.default_rng(number))
        save(root / f"images/{number}{suffix}", pixels.clip(0, 255).astype(np.uint8), quality=90)
        save(root / f"masks/{number}{mask_suffix}", binary(labels) if classes == 2 else labels, quality=90)
    return root


PAINTS = np.array([(70, 20, 90), (30, 150, 140), (240, 220, 40)])


@pytest.mark.parametrize(
    ("colours", "suffix", "mask_suffix"),
    [
        (np.array([255, 0]), ".png", ".png"),
        (np.array([255, 0]), ".jpg", ".png"),
        (np.array([255, 0]), ".jpg", ".jpg"),
        (np.array([0, 100, 200]), ".bmp", ".png"),
        (PAINTS, ".png", ".png"),
        (PAINTS, ".jpg", ".png"),
    ],
)
def test_photos_that_are_their_masks_in_other_colours(tmp_path, colours, suffix, mask_suffix):
    painted_folder(tmp_path, lambda labels, rng: colours[labels], len(colours), suffix, mask_suffix)
    assert not faults(look(tmp_path))  # flat drawings are like this too
    assert "photos equal their masks" in [problem.kind for problem in look(tmp_path).problems]
    (tmp_path / "camera").mkdir()
    for number in range(6):
        pixels = np.random.default_rng(number).integers(0, 256, (40, 40, 3), np.uint8)
        Image.fromarray(pixels).save(tmp_path / "camera" / f"shot-{'abcdef'[number]}.png")
    (fault,) = faults(look(tmp_path))
    assert fault.kind == "photos equal their masks"
    assert "6 supposed photos equal their masks but for their colours" in fault.message


def with_noise(labels, rng):
    return PAINTS[labels] + rng.normal(0, 6, (*labels.shape, 3))


def with_textured_objects(labels, rng):
    return PAINTS[labels] + (labels > 0)[..., None] * rng.normal(0, 8, (*labels.shape, 1))


def with_colours_of_its_own(labels, rng):
    return rng.integers(0, 256, (3, 3))[labels]


def scan_with_ink_in_regions(labels, rng):
    return 255 * ((labels == 0) | (rng.random(labels.shape) < 0.7))


def scan_with_two_kinds_of_ink(labels, rng):
    return 255 * (labels == 0)


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
@pytest.mark.parametrize(
    "paint",
    [
        with_noise,
        with_textured_objects,
        with_colours_of_its_own,
        scan_with_ink_in_regions,
        scan_with_two_kinds_of_ink,
    ],
)
def test_drawn_scenes_and_binarised_scans_are_photos(tmp_path, paint, suffix):
    assert not faults(look(painted_folder(tmp_path, paint, suffix=suffix)))


def test_scans_to_be_cleaned_are_photos_though_some_are_clean(tmp_path):
    specks = iter([0, 0, 3, 3, 3, 3])

    def scan(labels, rng):
        page = 255 * (labels == 0)
        page[-1, : next(specks)] = 0
        return page

    assert not faults(look(painted_folder(tmp_path, scan, classes=2)))


def test_copies_of_masks_give_way_to_the_photos(tmp_path):
    for number in photos(tmp_path, name="cases/n{0}/n{0}.bmp"):
        for place in ("masks", f"cases/n{number}/n{number}_lesion"):
            save(tmp_path / f"{place}/n{number}_lesion.bmp", binary(rows(number)))
    assert [sample.image.stem for sample in read(tmp_path).split("all")] == [f"n{n}" for n in range(6)]


def test_masks_elsewhere_on_the_map(tmp_path):
    rasterio = pytest.importorskip("rasterio")
    places = [(0, 1, 32633), (0.5, 1, 32633), (3, 1, 32633), (0, 2, 32633), (0, 1, 32634)]
    for number, place in enumerate(places):
        for kind, band, (east, step, epsg) in (
            ("images", photo(number)[..., 0], places[0]),
            ("masks", rows(number), place),
        ):
            (tmp_path / kind).mkdir(exist_ok=True)
            transform = rasterio.Affine(step, 0, 500_000 + east, 0, -step, 4_000_000)
            path = tmp_path / f"{kind}/{number}.tif"
            with rasterio.open(
                path, "w", "GTiff", *SIZE[::-1], 1, f"EPSG:{epsg}", transform, "uint8"
            ) as file:
                file.write(band, 1)
    assert [fault.file[-5] for fault in faults(look(tmp_path))] == ["2", "3", "4"]
    assert read(tmp_path, ignore_georeference=True).found == {"all": 5}


def turned(root, orientation, fit, telling=True):
    """Square photos under an EXIF tag, with masks that fit them upright or as stored."""
    undo = {2: np.fliplr, 3: lambda array: np.rot90(array, 2), 6: np.rot90}[orientation]
    exif = Image.Exif()
    exif[274] = orientation
    expected = []
    for number, way in enumerate(fit):
        labels = rows(number, size=(48, 48))
        labels[30:] = 0
        pixels = (
            photo(number, (48, 48)) // 3 + labels[..., None] * np.uint8(80)
            if telling
            else np.full((48, 48), number, np.uint8)
        )
        save(root / f"images/{number}.jpg", undo(pixels).copy(), exif=exif)
        save(root / f"masks/{number}.png", undo(labels).copy() if way == "s" else labels)
        expected.append(labels)
    return expected


@pytest.mark.parametrize("fit", ["ssss", "uuuu", "susu"])
@pytest.mark.parametrize("orientation", [2, 3, 6])
def test_outlines_show_which_way_masks_lie(tmp_path, orientation, fit):
    expected = turned(tmp_path, orientation, fit)
    assert np.array_equal(labels_of(read(tmp_path)), expected)


@pytest.mark.parametrize("way", ["stored", "upright"])
def test_masks_that_may_lie_either_way_need_an_option(tmp_path, way):
    expected = turned(tmp_path, 3, way[0] * 4, telling=False)
    assert "--mask-orientation stored" in faults(look(tmp_path))[0].message
    assert np.array_equal(labels_of(read(tmp_path, mask_orientation=way)), expected)


@pytest.mark.parametrize("size", [(20, 28), (10, 14), (80, 112), (30, 42), (32, 32)])
def test_masks_at_another_scale(tmp_path, size):
    for number in photos(tmp_path, 3):
        save(tmp_path / f"masks/pic_{number}.png", rows(number, size=size))
    is_whole = size[0] in (10, 20, 80)
    if not is_whole:
        (fault,) = faults(look(tmp_path))
        assert "--resize-masks" in fault.message
    dataset = read(tmp_path, resize_masks=not is_whole)
    expected = np.array(Image.fromarray(rows(0, size=size)).resize(SIZE[::-1], Image.Resampling.NEAREST))
    sample, window = dataset.split("all")[0], Window(7, 13, 21, 30)
    assert (read_labels(sample, dataset.classes) != expected).mean() < 0.03  # centres that lie on a border
    assert (read_labels(sample, dataset.classes, window) == labels_of(dataset)[0][window.slices]).all()


@pytest.mark.parametrize("name", ["{}_{}", "{}/{}", "{1}{0}", "{0}{1}"])
def test_x_and_y(tmp_path, name):
    for split in ("train", "val"):
        save(tmp_path / name.format("X", split) / "1.png", photo(split))
        save(tmp_path / name.format("Y", split) / "1.png", rows(split))
    assert np.array_equal(labels_of(read(tmp_path)), [rows("train"), rows("val")])


def test_a_near_black_background(tmp_path):
    masks = valued((30, 30, 30), (200, 0, 0), (0, 0, 200))
    masks[2][:] = 30
    assert read(folder(tmp_path, masks)).classes.palette == [(0, 0, 200), (30, 30, 30), (200, 0, 0)]


@pytest.mark.parametrize("white", [1, 255])
def test_one_name_is_the_object(tmp_path, white):
    save(folder(tmp_path, valued(0, white)) / "data.yaml", "train: images\nnames:\n  0: crack\n")
    classes = read(tmp_path).classes
    assert (classes.names, classes.values) == (["background", "crack"], [0, white])


def test_a_yaml_with_only_a_count(tmp_path):
    folder(tmp_path / "a", valued(0, 1))
    folder(tmp_path / "b", valued(0, 1, count=2))
    save(tmp_path / "data.yaml", "train: a/images\ntest: b/images\nnc: 3\n")
    dataset = read(tmp_path)
    assert (dataset.found, dataset.classes.values) == ({"train": 3, "test": 2}, [0, 1, 2])


def test_a_class_with_an_empty_value(tmp_path):
    table = save(
        tmp_path / "table.csv", "value,colour,name\n0,#000000,background\n,#ff0000,cat\n2,#00ff00,dog"
    )
    assert (
        "'cat' has no value"
        in faults(look(folder(tmp_path / "masks", valued(0, 2)), classes=table))[0].message
    )
    for number in photos(tmp_path / "shapes"):
        labelme(tmp_path / f"shapes/images/pic_{number}.json", rows(number))
    dataset = read(tmp_path / "shapes", classes=table)
    assert dict(zip(dataset.classes.names, dataset.classes.values, strict=True)) == {
        "background": 0,
        "dog": 2,
        "cat": 3,
    }
    assert (names_at(dataset) == NAMES[rows(0)]).all()


def test_values_that_no_png_holds(tmp_path):
    save(tmp_path / "shapes/a.jpg", photo(0))
    save(tmp_path / "shapes/a.txt", "100001 0 0 0.5 0 0.5 0.5")
    assert read(tmp_path / "shapes").classes.values == [0, 1]
    folder(tmp_path / "ids", [mask.astype(np.int32) * 100_001 for mask in valued(0, 1)], ".tif")
    assert [fault.kind for fault in faults(look(tmp_path / "ids"))] == ["class value out of range"]


def test_joiners_stay_in_class_names(tmp_path):
    names = ["background", "\u0645\u06cc\u200c\u0631\u0648\u062f", "\U0001f469\u200d\U0001f33e"]
    save(folder(tmp_path, valued(0, 1, 2)) / "classes.txt", "\n".join(names))
    assert read(tmp_path).classes.names == names


def test_two_class_lists_that_disagree(tmp_path):
    save(folder(tmp_path, valued(0, 1, 2)) / "classes.csv", "value,name\n0,soil\n1,crop\n2,weed")
    other = save(tmp_path / "labelmap.json", {"soil": 0, "weed": 1, "crop": 2})
    assert "--classes" in faults(look(tmp_path))[0].message
    assert read(tmp_path, classes=other).classes.names == ["soil", "weed", "crop"]


@pytest.mark.parametrize("same", [True, False])
def test_arrays_beside_mask_images(tmp_path, same):
    for number, mask in enumerate(valued(0, 1, 2)):
        np.save(folder(tmp_path, valued(0, 1, 2)) / f"masks/{number}.npy", mask if same else mask % 2)
    if not same:
        assert offered_masks(look(tmp_path)) == ["masks/*.png", "*.npy"]
    assert read(tmp_path, masks=None if same else "*.npy").classes.values == [0, 1, 2][: 2 + same]


def test_a_little_grey_in_every_mask_may_be_a_class(tmp_path):
    assert "--keep 255" in faults(look(with_strays(tmp_path, [16] * 8)))[0].message
    assert read(tmp_path, keep=(255,)).classes.values == [0, 255]


def test_a_table_keeps_its_background(tmp_path):
    table = read(folder(tmp_path / "soil", valued(0, 1))).classes
    assert table.from_dict(table.to_dict()).background == 0
    assert read(folder(tmp_path / "cracks", valued(1, 0))).classes.background is None


def with_a_rare_name(root, usual, rare, rare_value):
    for number in range(10):
        name, value = (usual, 1) if number < 8 else (rare, rare_value)
        save(root / f"images/pic_{number}.jpg", painted(number))
        save(root / f"masks/pic_{number}_{name}.png", binary(rows(number), value))
    return root


@pytest.mark.parametrize("names", [("car", "cart"), ("horse", "house")])
def test_names_that_are_alike_may_be_classes(tmp_path, names):
    assert read(with_a_rare_name(tmp_path, *names, 2)).classes.names == ["background", *names]


def test_only_a_longer_name_is_taken_for_a_slip(tmp_path):
    assert read(with_a_rare_name(tmp_path / "a", "crack", "crak", 1)).classes.values == [0, 255]
    (fault,) = faults(look(with_a_rare_name(tmp_path / "b", "car", "cart", 1)))
    assert "--mask-names classes" in fault.message
