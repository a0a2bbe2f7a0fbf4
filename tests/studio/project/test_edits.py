"""Edits, undo and redo against a model that works pixel by pixel; and revisions."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

from msnet.studio.project import (
    Accept,
    Brush,
    ConflictError,
    EditError,
    Erase,
    Polygon,
    Project,
    Redo,
    Undo,
    undo,
)
from tests.studio.project.folders import NONE, apply, box, started

SIZE = (18, 25)
ROWS, COLUMNS = np.mgrid[: SIZE[0], : SIZE[1]]
CENTRES = np.stack([COLUMNS + 0.5, ROWS + 0.5], axis=2)


def near_path(points, radius):
    covered = np.zeros(SIZE, bool)
    for start, end in zip(points, [*points[1:], points[-1]], strict=True):
        step = end - start
        share = ((CENTRES - start) @ step / max(step @ step, 1e-12)).clip(0, 1)
        covered |= np.linalg.norm(CENTRES - start - share[..., None] * step, axis=2) <= radius
        covered |= (np.floor(start[0]) == COLUMNS) & (np.floor(start[1]) == ROWS)
    return covered


def wound_round(points):
    """By the sum of the angles under which each centre sees the edges."""
    rays = (points @ [1, 1j])[:, None, None] - CENTRES @ [1, 1j]
    return np.abs(np.angle(np.roll(rays, -1, axis=0) / rays).sum(axis=0)) > np.pi


def flooded(prediction, row, column):
    region, waiting = np.zeros(SIZE, bool), [(row, column)]
    while waiting:
        y, x = waiting.pop()
        if (
            0 <= y < SIZE[0]
            and 0 <= x < SIZE[1]
            and not region[y, x]
            and prediction[y, x] == prediction[row, column]
        ):
            region[y, x] = True
            waiting += [(y + dy, x + dx) for dy in (-1, 0, 1) for dx in (-1, 0, 1)]
    return region


def random_edit(rng, drawn, accepted):
    """An edit, and the two planes after it."""
    drawn, accepted = drawn.copy(), accepted.copy()
    kind, value, radius = rng.integers(5), int(rng.integers(1, 3)), rng.uniform(0.3, 6)
    points = rng.uniform(-6, 30, (rng.integers(3 if kind == 2 else 1, 7), 2))
    if kind <= 2:
        edit = [Brush(value, radius, points), Erase(radius, points), Polygon(value, points)][kind]
        covered = wound_round(points) if kind == 2 else near_path(points, radius)
        drawn[covered], accepted[covered] = NONE if kind == 1 else value, NONE
        return edit, drawn, accepted
    prediction = rng.choice(np.array([1, 2, NONE], np.uint8), SIZE)
    taken, point = (drawn == NONE) & (prediction != NONE), None
    if kind == 3:
        row, column = rng.integers(SIZE)
        taken, point = taken & flooded(prediction, row, column), (column + 0.3, row + 0.9)
    else:
        taken &= accepted == NONE
    accepted[taken] = prediction[taken]
    return Accept(prediction, point), drawn, accepted


def on_disk(project, kind):
    path = project.folder / kind / "a.png.png"
    return np.array(Image.open(path)) if path.exists() else np.full(SIZE, NONE)


@pytest.mark.parametrize("seed", range(4))
def test_edits_undo_and_redo_follow_the_model(tmp_path, seed):
    rng = np.random.default_rng(seed)
    states, at = [np.full((2, *SIZE), NONE, np.uint8)], 0
    with started(tmp_path, size=SIZE) as project:
        item, revision = project.items()[0], 0
        for _ in range(80):
            before, choice = states[at], rng.random()
            if choice < 0.25 and at > 0:
                edit, at = Undo(), at - 1
            elif choice < 0.6 and at < len(states) - 1:
                edit, at = Redo(), at + 1
            else:
                edit, *after = random_edit(rng, *before)
                if not np.array_equal(after, before):
                    states, at = [*states[: at + 1], np.stack(after)], at + 1
            labels = project.edit(item, edit, revision)
            np.testing.assert_array_equal([labels.drawn, labels.accepted], states[at])
            np.testing.assert_array_equal(
                [on_disk(project, "masks"), on_disk(project, "accepted")], states[at]
            )
            assert (labels.can_undo, labels.can_redo) == (at > 0, at < len(states) - 1)
            assert (labels.revision > revision) == (not np.array_equal(before, states[at]))
            counts = {value: int((states[at] == value).sum()) for value in (1, 2) if value in states[at]}
            assert labels.pixels() == counts
            revision = labels.revision
            assert project.status(item) == (bool(counts), revision)


def test_a_small_prediction_is_stretched(tmp_path):
    with started(tmp_path, size=(40, 56)) as project:
        small = np.random.default_rng(0).integers(1, 3, (10, 14), np.uint8)
        labels = apply(project, project.items()[0], Accept(small))
    np.testing.assert_array_equal(labels.accepted, np.kron(small, np.ones((4, 4))))


@pytest.mark.parametrize(
    "edit",
    [
        Brush(7, 2, [(1, 1)]),
        Brush(255, 2, [(1, 1)]),
        Brush(-1, 2, [(1, 1)]),
        Brush(1, float("nan"), [(1, 1)]),
        Brush(1, 2, []),
        Brush(1, 2, [(1, float("inf"))]),
        Erase(2, [(1, 2), (3,)]),
        Polygon(1, [(0, 0), (9, 9)]),
        Accept(np.zeros(5, np.uint8)),
    ],
)
def test_a_senseless_edit_changes_nothing(tmp_path, edit):
    with started(tmp_path) as project, pytest.raises(EditError):
        apply(project, project.items()[0], edit)
    assert not (tmp_path / "project/masks").exists()


def test_a_second_tab_and_a_repeated_request(tmp_path):
    with started(tmp_path) as project:
        item = project.items()[0]
        first = project.edit(item, box(1, 0, 0, 5, 5), 0)
        with pytest.raises(ConflictError) as refusal:
            project.edit(item, box(2, 0, 0, 9, 9), 0)
        assert refusal.value.revision == first.revision
        second = project.edit(item, box(2, 10, 10, 12, 12), first.revision)
        for _ in range(2):
            undone = project.edit(item, Undo(), second.revision, "sent twice")
            assert undone.pixels() == {1: 25}
    with Project.open(project.data, project.folder) as project:
        assert project.status(item).revision == undone.revision
        assert project.last_edited() == item
        with pytest.raises(ConflictError):
            project.edit(item, Undo(), second.revision, "sent twice")


def test_a_mask_that_another_program_saved_is_not_overwritten(tmp_path):
    with started(tmp_path) as project:
        item = project.items()[0]
        labels = apply(project, item, box(1, 0, 0, 5, 5))
        Image.fromarray(np.full((40, 56), 2, np.uint8)).save(project.folder / "masks/a.png.png")
        with pytest.raises(ConflictError):
            project.edit(item, box(1, 0, 0, 2, 2), labels.revision)
        assert not project.labels(item).can_undo
        assert apply(project, item, box(1, 0, 0, 2, 2)).pixels() == {1: 4, 2: 40 * 56 - 4}


def test_threads_lose_no_stroke(tmp_path):
    def paint(row):
        while True:
            try:
                return apply(project, item, box(1, row, 0, row + 1, 10))
            except ConflictError:
                pass

    with started(tmp_path) as project, ThreadPoolExecutor(4) as pool:
        item = project.items()[0]
        list(pool.map(paint, range(24)))
        assert project.labels(item).pixels() == {1: 240}


def test_undo_is_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(undo, "MOST_STEPS", 3)
    with started(tmp_path) as project:
        first, second, _ = project.items()
        apply(project, first, *[box(1, row, 0, row + 1, 1) for row in range(5)])
        assert apply(project, first, Undo(), Undo(), Undo()).pixels() == {1: 2}
        with pytest.raises(ConflictError, match="nothing to undo"):
            apply(project, first, Undo())
        monkeypatch.setattr(undo, "MOST_BYTES", 1)
        assert apply(project, second, box(1, 0, 0, 2, 2)).can_undo
        assert not project.labels(first).can_redo
