import tracemalloc

import numpy as np
import pytest
from scipy import ndimage

from benchmarks.measure_shapes import FIGURES, ellipse, mean_errors
from msnet.classes import ClassTable
from msnet.errors import SettingsError
from msnet.images import windows
from msnet.measure import (
    PIXELS,
    MaskPiece,
    MeasureOptions,
    ObjectClasses,
    ObjectFinder,
    match_objects,
    remove_specks,
)
from msnet.measure.regions import finder
from tests.measure.helpers import EIGHT, TABLE, discs, objects_in, pieces_of, random_mask


def regions(mask, value):
    numbers, count = ndimage.label(mask == value, EIGHT if value else None)
    return [numbers == number for number in range(1, count + 1)]


@pytest.mark.parametrize("seed", range(30))
def test_objects_are_the_connected_pixels_of_each_class(seed):
    mask = random_mask(seed)
    random = np.random.default_rng(seed)
    pixels, confidence = random.integers(0, 65535, (*mask.shape, 2), np.uint16), random.random(mask.shape)
    expected = [(value, where) for value in (1, 2, 3) for where in regions(mask, value)]
    expected.sort(key=lambda pair: np.flatnonzero(pair[1])[-1])
    for one, (value, where) in zip(objects_in(mask, 7, pixels, confidence), expected, strict=True):
        rows, columns = np.nonzero(where)
        assert (one.class_name, one.area_px, one.area, one.unit) == (
            TABLE.names[value],
            len(rows),
            len(rows),
            "px",
        )
        assert (one.x, one.y) == pytest.approx((columns.mean() + 0.5, rows.mean() + 0.5))
        assert one.box.slices == ndimage.find_objects(where.astype(int))[0]
        assert one.touches_border == (where.sum() > where[1:-1, 1:-1].sum())
        assert one.intensity == pytest.approx(tuple(pixels[where].mean(axis=0)))
        assert one.confidence == pytest.approx(confidence[where].mean())
        assert 0 < one.width <= one.length + 1e-9


@pytest.mark.parametrize("seed", range(24))
def test_pieces_give_the_objects_of_one_pass(seed, monkeypatch):
    mask = random_mask(seed)
    pixels = np.random.default_rng(seed).integers(0, 255, (*mask.shape, 3), np.uint8)
    options = {"split_touching": seed % 2 == 1, "together": ["cell+nucleus"] * (seed % 3 > 0)}
    whole = objects_in(mask, pixels=pixels, **options)
    monkeypatch.setattr(finder, "_RUNS_AT_ONCE", 20)
    assert objects_in(mask, 3 + seed % 9, pixels, **options) == whole
    assert sum(one.area_px for one in whole) == np.count_nonzero(mask > 0)


@pytest.mark.parametrize("name", FIGURES)
def test_drawn_shapes_measure_as_their_formulas_say(name):
    errors = mean_errors(FIGURES[name], 12)
    assert abs(errors["area"]) < 0.01
    assert abs(errors["perimeter"]) < 0.02
    assert abs(errors["length"]) < 0.03
    assert abs(errors["width"]) < (0.1 if FIGURES[name].width < 20 else 0.03)


def test_pixels_that_are_not_square():
    errors = mean_errors(ellipse(60, 30), 12, pixel=(0.5, 1.25))
    assert max(map(abs, errors.values())) < 0.03


@pytest.mark.parametrize("sides", [(1, 1), (1, 30), (20, 20), (25, 70)])
def test_an_upright_rectangle_is_exact(sides):
    [one] = objects_in(np.pad(np.ones(sides, np.int16), 2))
    assert (one.perimeter, one.width, one.length) == pytest.approx((2 * sum(sides), *sides))
    assert one.span == pytest.approx(np.hypot(*sides))


def test_classes_measured_together_state_their_shares():
    cell, nucleus = discs((50, 50), (25, 25, 20)), discs((50, 50), (22, 25, 8))
    [one] = objects_in(cell + nucleus, 16, together="Cell + nucleus")
    assert (one.class_name, one.area_px) == ("cell+nucleus", cell.sum())
    assert one.parts["nucleus"] == pytest.approx(nucleus.sum() / cell.sum())
    assert one.perimeter == pytest.approx(2 * np.pi * 20, rel=0.02)


@pytest.mark.parametrize(
    ("circles", "count"),
    [
        ([(30, 30, 15), (54, 33, 15)], 2),
        ([(30, 30, 22), (58, 30, 10)], 2),
        ([(30, 30, 5), (38, 32, 5)], 2),
        ([(30, 20, 12), (52, 20, 12), (41, 40, 12)], 3),
        ([(30.3, 30.6, 25)], 1),
        ([(15 + step, 20 + step / 3, 9) for step in range(50)], 1),  # a rod
    ],
)
def test_round_objects_that_touch_are_parted(circles, count):
    mask = discs((60, 80), *circles)
    pixels = np.indices(mask.shape)[1, ..., None] + 0.5
    found = objects_in(mask, 16, pixels, split_touching=True)
    assert len(found) == count
    for one in found:
        assert one.intensity[0] == pytest.approx(one.x)  # each has the mean of its own pixels
        assert min(np.hypot(one.x - 0.5 - x, one.y - 0.5 - y) for x, y, _ in circles) < 1.5


def without_specks(mask, side, min_pixels):
    result = np.full_like(mask, 99)
    pieces = pieces_of(mask, side, mask[..., None])
    for piece, before in zip(remove_specks(pieces, mask.shape, min_pixels, 0), pieces, strict=True):
        assert piece.window == before.window
        assert np.array_equal(piece.pixels, before.pixels)
        result[piece.window.slices] = piece.indices
    return result


@pytest.mark.parametrize("seed", range(60))
def test_specks_go_and_nothing_else_changes(seed):
    mask, least = random_mask(seed), (2, 5, 12, 40, 150)[seed // 4 % 5]
    cleaned = without_specks(mask, 10**6, least)
    assert np.array_equal(without_specks(mask, 2 + seed % 7, least), cleaned)
    assert np.array_equal(cleaned == -1, mask == -1)
    large = np.zeros(mask.shape, bool)
    for value in range(4):
        for where in regions(mask, value):
            large |= where & (where.sum() >= least)
    assert np.array_equal(cleaned[large], mask[large])
    assert all(one.area_px >= least for one in objects_in(cleaned))


def test_a_speck_takes_the_class_along_most_of_its_border():
    mask = np.zeros((20, 20), np.int16)
    mask[:, 10:] = 1
    expected = mask.copy()
    mask[2:4, 14:16] = 0  # a hole
    mask[2:5, 2:5], mask[3, 3] = 2, 3  # a speck in a speck
    mask[10:12, 9:12], expected[10:12, 9:12] = 2, 1
    mask[15:17, 0:5] = expected[15:17, 0:5] = 2  # just large enough
    assert np.array_equal(without_specks(mask, 4, 10), expected)


def test_memory_does_not_grow_with_the_mosaic():
    tile = discs((128, 128), (0, 60, 20), (128, 60, 20), (60, 0, 30), (60, 128, 30), (64, 64, 2))

    def peak(rows):
        shape = 128 * rows, 512
        pieces = (MaskPiece(window, tile.copy(), np.ones((128, 128, 3))) for window in windows(*shape, 128))
        objects = ObjectFinder(ObjectClasses(TABLE, MeasureOptions()), shape, PIXELS)
        tracemalloc.start()
        count = sum(1 for piece in remove_specks(pieces, shape, 20, 0) for _ in objects.add(piece))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert count == 5 * rows + 4 * (rows + 1)
        return most

    peak(1)
    small = peak(4)
    assert peak(24) < 1.2 * small


@pytest.mark.parametrize("seed", range(20))
def test_matching_agrees_with_comparing_every_pair(seed):
    true = random_mask(seed, 25)
    predicted = np.maximum(np.roll(true, seed % 2, axis=1), 0)
    predicted[np.random.default_rng(seed).random(true.shape) < 0.05] = 1
    expected = np.zeros((3, 4), int)
    for value in (1, 2, 3):
        theirs = regions(true, value)
        for ours in regions(predicted, value):
            labelled = ours & (true >= 0)
            if any((labelled & other).sum() > (labelled | other).sum() / 2 for other in theirs):
                expected[0, value] += 1
            elif labelled.sum() >= ours.sum() / 2:
                expected[2, value] += 1
        expected[1, value] = len(theirs) - expected[0, value]
    assert np.array_equal(match_objects(predicted, true, 4, background=0), expected)


def test_options_that_name_no_class_are_refused():
    with pytest.raises(SettingsError, match="The classes are: background, cell"):
        ObjectClasses(TABLE, MeasureOptions(together=["cell+nuclei"]))
    with pytest.raises(SettingsError, match="twice"):
        ObjectClasses(TABLE, MeasureOptions(together=["cell+nucleus", "cell+debris"]))
    table = ClassTable.from_names(["bg", "CD8+", "nucleus"])
    assert ObjectClasses(table, MeasureOptions(together=["CD8++nucleus"])).groups == [[1, 2]]
    assert ObjectClasses(table, MeasureOptions(background="none")).names == table.names
