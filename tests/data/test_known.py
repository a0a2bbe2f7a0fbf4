"""A second folder, and other tools' predictions, read by a model's table."""

import numpy as np
import pytest

from msnet.classes import IGNORE, ClassTable
from msnet.data import DataOptions, read_prediction
from msnet.images import write_mask
from tests.data.builders import COLOURS, faults, folder, labels_of, look, read, rows, save, valued


def trained(root, masks, text=None, palette=None, **options):
    folder(root / "first", masks, palette=palette)
    if text:
        save(root / "first/classes.txt", text)
    return ClassTable.from_dict(read(root / "first", **options).classes.to_dict())


def assert_rows(dataset, table):
    assert (labels_of(dataset)[0] == np.array(table)[rows(0, len(table))]).all()


def test_a_folder_may_lack_classes(tmp_path):
    table = trained(tmp_path, valued(0, 5, 9, 11), ignore=(11,))
    dataset = read(folder(tmp_path / "second", valued(9, 11, 255)), table)
    assert dataset.classes is table
    assert_rows(dataset, [2, IGNORE, IGNORE])


def test_255_keeps_its_meaning_beside_fewer_classes(tmp_path):
    table = trained(tmp_path, valued(0, 1, 2, 255))
    assert_rows(read(folder(tmp_path / "second", valued(0, 255)), table), [0, IGNORE])


def test_unknown_values_are_refused_until_ignored(tmp_path):
    table = trained(tmp_path, valued(0, 1, 2))
    folder(tmp_path / "second", valued(0, 1, 7))
    assert '--ignore "7"' in faults(look(tmp_path / "second", table))[0].message
    assert_rows(read(tmp_path / "second", table, ignore=(7, "class 1")), [0, IGNORE, IGNORE])


def test_names_count_for_more_than_ids(tmp_path):
    table = trained(tmp_path, valued(0, 1, 2, 3), "soil\ncrop\nweed", ignore=(3,))
    save(folder(tmp_path / "second", valued(0, 1, 3)) / "classes.csv", "0,Weed\n1,soil\n3,crop")
    assert_rows(read(tmp_path / "second", table, ignore=(3,)), [2, 0, 1])
    save(tmp_path / "second/classes.csv", "0,soil\n1,stone\n3,crop")
    assert "stone" in faults(look(tmp_path / "second", table))[0].message


def test_a_list_counted_from_one_stays_so(tmp_path):
    table = trained(tmp_path, valued(1, 2, 3), "a\nb\nc")
    save(folder(tmp_path / "second", valued(1, 2)) / "classes.txt", "a\nb\nc")
    assert_rows(read(tmp_path / "second", table), [0, 1])


def test_renames_and_merges_are_remembered_without_the_file(tmp_path):
    edited = save(tmp_path / "edited.csv", "id,name\n0,b\n1,a\n2,a")
    table = trained(tmp_path, valued(0, 1, 2), "a\nb\nc", classes=edited)
    assert table.names == ["b", "a"]
    assert_rows(read(tmp_path / "first", table), [0, 1, 1])
    assert_rows(read(tmp_path / "first", table, classes=edited), [0, 1, 1])


@pytest.mark.parametrize("first", ["rgb", "palette"])
def test_the_same_colours_in_other_files(tmp_path, first):
    colours = COLOURS[[0, 2, 1]]
    table = (
        trained(tmp_path, valued(*colours))
        if first == "rgb"
        else trained(tmp_path, valued(0, 1, 2), None, colours)
    )
    assert_rows(read(folder(tmp_path / "packed", valued(0, 1), palette=colours[[2, 0]]), table), [2, 0])
    assert_rows(read(folder(tmp_path / "rgb", valued((0, 0, 0), (201, 31, 30))), table), [0, 2])


def test_another_palette_on_the_same_ids(tmp_path):
    table = trained(tmp_path, valued(0, 1, 2), None, COLOURS)
    assert_rows(read(folder(tmp_path / "second", valued(0, 1, 2), palette=COLOURS // 2), table), [0, 1, 2])


def test_ids_are_not_guessed_for_a_table_of_colours(tmp_path):
    table = trained(tmp_path, valued(*COLOURS[:3]))
    assert len(faults(look(folder(tmp_path / "second", valued(0, 1, 2)), table))) == 2
    assert_rows(read(folder(tmp_path / "black", valued(0)), table), [0])


@pytest.mark.parametrize(("first", "second"), [(1, 255), (255, 1)])
def test_binary_masks_of_either_depth(tmp_path, first, second):
    table = trained(tmp_path, valued(0, first))
    assert_rows(read(folder(tmp_path / "second", valued(0, second)), table), [0, 1])
    assert_rows(read(folder(tmp_path / "jpeg", valued(0, 255), ".jpg"), table), [0, 1])
    for name, white in (("a.png", second), ("b.jpg", 255)):
        assert (read_prediction(save(tmp_path / name, rows(0, 2) * white), table) == rows(0, 2)).all()


@pytest.mark.parametrize("values", [(0, 1, 2), (3, 7, 200), (0, 128, 255), (0, 2, 400), COLOURS[[0, 2, 1]]])
def test_predictions_in_any_form(tmp_path, values):
    table = trained(tmp_path, valued(*values))
    truth, numbers = rows(5), np.array(table.values)
    palette = np.zeros((numbers.max() + 1, 3), np.uint8)
    palette[numbers] = table.colours
    write_mask(tmp_path / "ours.png", numbers[truth], palette)
    write_mask(tmp_path / "plain.png", numbers[truth])
    write_mask(
        tmp_path / "decorated.png", numbers[truth], np.random.default_rng(0).integers(1, 256, (256, 3))
    )
    save(tmp_path / "rgb.png", table.colours[truth])
    save(tmp_path / "packed.png", 2 - truth, table.colours[::-1])
    for name in ("ours", "plain", "decorated", "rgb", "packed"):
        assert (read_prediction(tmp_path / f"{name}.png", table) == truth).all(), name
    assert (read_prediction(save(tmp_path / "none.png", truth * 0 + 77), table) == IGNORE).all()


def test_options_are_remembered_without_paths(tmp_path):
    stored = DataOptions(tmp_path, (11, "void"), "a", "b", unlabelled="skip").remembered()
    assert stored == {"ignore": [11, "void"], "unlabelled": "skip"}
    merged = DataOptions(ignore=(3,), undrawn="ignore").with_remembered(stored)
    assert merged == DataOptions(ignore=(11, "void", 3), unlabelled="skip", undrawn="ignore")


@pytest.mark.parametrize(("one_bit", "shown"), [(True, (1, 0)), (False, (200, 7))])
def test_a_format_1_table_reads_white_is_zero_as_it_was_trained(tmp_path, one_bit, shown):
    masks = [mask.astype(bool) if one_bit else mask for mask in valued(*shown)]
    stored = read(folder(tmp_path / "png", masks)).classes.to_dict()
    del stored["reading"]["shown_greys"]
    tiffs = folder(tmp_path / "tiff", masks, ".tif", tiffinfo={262: 0})
    assert np.array_equal(labels_of(read(tiffs, ClassTable.from_dict(stored))), valued(1, 0))
    own = ClassTable.from_dict(read(tiffs).classes.to_dict())
    assert np.array_equal(labels_of(read(tiffs, own)), valued(0, 1))
