import csv

import numpy as np
import pytest

from msnet.classes import ClassTable
from msnet.data import DataOptions
from msnet.studio.project import Accept, ConflictError, EditError, Project, Undo
from tests.data.builders import faults, look, names_at, read, save
from tests.studio.project.folders import NONE, apply, box, contents, photos, started

NAMES = [
    "=1+1", "'=1+1", "''@x", "-5", "+", "'tis", '"quoted", he said', "a;b|c", "# not a comment", "void", "007",
    "name;value;colour;r;g;b;ignore", "<b>&amp;", "葉っぱ 🍃", "می\u200cرود", "no", "#33aa55",
]  # fmt: skip


def names(project):
    return [each.name for each in project.classes()]


def test_any_name_stays_text(tmp_path):
    with Project.open(photos(tmp_path / "photos"), tmp_path / "project") as project:
        for name in NAMES:
            project.add_class(name)
        assert project.add_class(" two\nlines\x1b ").name == "two lines"
        apply(project, project.items()[0], box(1, 0, 0, 9, 9), box(2, 9, 9, 20, 20))
    with Project.open(project.data, project.folder) as project:
        assert names(project) == [*NAMES, "two lines"]
    assert read(project.folder).classes.names == [*NAMES, "two lines"]
    with (project.folder / "classes.csv").open(encoding="utf-8-sig", newline="") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell.startswith(tuple("=+-@"))]


@pytest.mark.parametrize("name", ["", " \n", "LEAF ", "x" * 101])
def test_unusable_names(tmp_path, name):
    with started(tmp_path) as project:
        with pytest.raises(EditError):
            project.add_class(name)
        with pytest.raises(EditError):
            project.change_class(2, name=name)
        assert names(project) == ["leaf", "soil"]


def test_only_a_background_is_zero(tmp_path):
    """Measuring takes 0 for the background, and would count no leaves."""
    with started(tmp_path) as project:
        project.add_class("Background")
        assert [each.value for each in project.classes()] == [1, 2, 0]


def test_merging_and_deleting_can_be_taken_back(tmp_path):
    with started(tmp_path) as project:
        item = project.items()[0]
        stone = project.add_class("stone", "#010203")
        before = apply(project, item, box(1, 0, 0, 2, 2), box(2, 5, 5, 8, 8), box(3, 10, 10, 14, 14))
        masks = contents(project.folder / "masks")

        project.merge_class(3, into=2)
        with pytest.raises(ConflictError):
            project.edit(item, box(1, 0, 0, 9, 9), before.revision)
        with pytest.raises(EditError):
            apply(project, item, box(3, 0, 0, 9, 9))
        project.change_class(2, name="ground")
        assert project.labels(item).pixels() == {1: 4, 2: 25}
        assert (names_at(read(project.folder)) == "ground").sum() == 25

        project.delete_class(2)
        assert project.labels(item).pixels() == {1: 4}
        assert project.add_class("ground").value == 4
        assert project.labels(item).pixels() == {1: 4}
        assert [each.name for each in project.removed_classes()] == ["ground", "stone"]

    with Project.open(project.data, project.folder) as project:
        assert project.restore_class(2).name == "ground (2)"
        assert project.labels(item).pixels() == {1: 4, 2: 25}
        assert project.restore_class(3) == stone
        np.testing.assert_array_equal(project.labels(item).drawn, before.drawn)
    assert contents(project.folder / "masks") == masks


def test_a_deleted_class_leaves_its_pixels_unlabelled(tmp_path):
    with started(tmp_path) as project:
        item, other, _ = project.items()
        project.add_class("stone")
        apply(project, other, box(1, 0, 0, 4, 4))
        apply(project, item, Accept(np.full((40, 56), 2, np.uint8)), box(1, 0, 0, 4, 4), box(3, 4, 4, 6, 6))
        project.delete_class(1)
        assert not project.status(other).labelled
        assert (project.labels(item).combined()[:4, :4] == NONE).all()
        assert apply(project, item, Accept(np.full((40, 56), 3, np.uint8), (0, 0))).pixels() == {3: 40 * 56}
        assert apply(project, item, Undo(), Undo()).pixels() == {2: 40 * 56 - 16}


def test_the_class_file_may_be_edited_while_it_is_open(tmp_path):
    with started(tmp_path) as project:
        item, path = project.items()[0], project.folder / "classes.csv"
        apply(project, item, box(1, 0, 0, 9, 9), box(2, 9, 9, 12, 12))
        path.write_text("Name;Value\nsoil;2\nleaf;two\n")
        assert names(project) == ["leaf", "soil"]
        assert "'two'" in project.problems()[0]
        with pytest.raises(EditError, match="'two'"):
            project.add_class("stone")
        assert "two" in path.read_text()

        path.write_text("Name;Value\nblade;1\n")
        assert project.add_class("stone").value == 3  # the masks still hold 2
        assert (names(project), project.problems()) == (["blade", "stone"], [])
        assert project.labels(item).pixels() == {1: 81}
    assert "holds 2, which is not in" in faults(look(project.folder))[0].message


def test_a_merge_is_taken_back_in_the_class_file(tmp_path):
    with started(tmp_path) as project:
        apply(project, project.items()[0], box(1, 0, 0, 9, 9), box(2, 9, 9, 12, 12))
        project.merge_class(2, into=1)
        path = project.folder / "classes.csv"
        path.write_bytes(path.read_bytes().replace(b"leaf,no,soil", b"ground,no,soil"))
        assert names(project) == ["leaf", "ground"]
        assert project.labels(project.items()[0]).pixels() == {1: 81, 2: 9}


def test_a_runs_classes_start_a_project(tmp_path):
    table = ClassTable.from_names(["road", "crack", "joint"], [0, 255, 7])
    with Project.open(photos(tmp_path / "photos"), tmp_path / "project", classes=table) as project:
        road, crack, joint = project.classes()
        assert (road.value, joint.value, crack.name) == (0, 7, "crack")
        apply(project, project.items()[0], box(0, 0, 0, 9, 9), box(crack.value, 9, 9, 20, 20))
        assert read(project.folder).classes.values == [0, 7, 255]

        project.change_class(0, name="asphalt")
        project.change_class(crack.value, name="road")
        project.merge_class(7, into=0)
        assert project.values_for(table) == [0, crack.value, 0]
        project.delete_class(0)
        assert project.values_for(table) == [NONE, crack.value, NONE]


def test_a_class_file_starts_a_project(tmp_path):
    options = DataOptions(classes=save(tmp_path / "names.txt", "leaf\nbackground\nweed\n"))
    with Project.open(photos(tmp_path / "photos"), tmp_path / "project", options=options) as project:
        assert [each[:2] for each in project.classes()] == [(1, "leaf"), (0, "background"), (2, "weed")]
