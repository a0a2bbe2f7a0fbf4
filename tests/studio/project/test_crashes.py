"""No saved stroke is lost to `kill -9` or to a full disk, and the project can still be trained on."""

import errno
import os
import subprocess
import sys
import time

import numpy as np
import pytest

from msnet.files import WriteError
from msnet.studio.project import Accept, Erase, Project, ProjectError, Undo
from tests.data.builders import labels_of, read
from tests.studio.project.folders import NONE, apply, box, contents, started

PAINTER = """
import sys
from msnet.studio.project import Brush, Project

project = Project.open(*sys.argv[1:3])
item = project.items()[0]
labels = project.labels(item)
for pixel in range(labels.pixels().get(1, 0), 40 * 56):
    labels = project.edit(item, Brush(1, 0.5, [(pixel % 56 + 0.5, pixel // 56 + 0.5)]), labels.revision)
    print(pixel + 1, flush=True)
    project.change_class(1, name=f"leaf {pixel}")
"""


def test_kill_at_any_moment(tmp_path):
    with started(tmp_path) as project:
        item = project.items()[0]
        apply(project, item, Accept(np.full((40, 56), 2, np.uint8)))  # so each stroke changes both masks
        apply(project, project.items()[1], box(2, 0, 0, 9, 9))
    for delay in np.random.default_rng(0).uniform(0, 0.03, 3):
        command = [sys.executable, "-c", PAINTER, project.data, project.folder]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
            try:
                said = child.stdout.readline()
                with pytest.raises(ProjectError, match="Another `msnet label`"):
                    Project.open(project.data, project.folder)
                time.sleep(delay)
            finally:
                child.kill()
            saved = int((said + child.stdout.read()).split()[-1])

        trained_on = labels_of(read(project.folder))[0].ravel()
        with Project.open(project.data, project.folder) as project:
            labels = project.labels(item)
            painted = labels.pixels()[1]
            assert painted in (saved, saved + 1)
            assert [each.value for each in project.classes()] == [1, 2]
        expected = np.arange(40 * 56) < painted
        np.testing.assert_array_equal(labels.drawn.ravel(), np.where(expected, 1, NONE))
        np.testing.assert_array_equal(labels.accepted.ravel(), np.where(expected, NONE, 2))
        np.testing.assert_array_equal(trained_on, np.where(expected, 0, -1))
        assert not list(project.folder.rglob("*partial*"))


ACTIONS = {
    "both masks": lambda project: apply(project, project.items()[0], Erase(4, [(5, 5)])),
    "undo": lambda project: apply(project, project.items()[0], Undo()),
    "add": lambda project: project.add_class("stone"),
    "merge": lambda project: project.merge_class(1, 2),
}


@pytest.mark.parametrize("files_that_fit", [0, 1])
@pytest.mark.parametrize("action", ACTIONS)
def test_a_full_disk_changes_nothing_and_can_be_retried(tmp_path, monkeypatch, action, files_that_fit):
    def state():
        labels = project.labels(project.items()[0])
        return contents(project.folder), project.classes(), labels.pixels(), labels.revision, labels.can_redo

    def filling_up(descriptor):
        written.append(descriptor)
        if len(written) > files_that_fit:
            os.ftruncate(descriptor, 10)
            raise OSError(errno.ENOSPC, "No space left on device")

    with started(tmp_path) as project:
        everything = Accept(np.full((40, 56), 2, np.uint8))
        apply(project, project.items()[0], box(1, 30, 30, 33, 33), everything, box(1, 0, 0, 5, 5))
        before, written = state(), []
        with monkeypatch.context() as patch, pytest.raises(WriteError, match="Free some space"):
            patch.setattr(os, "fsync", filling_up)
            ACTIONS[action](project)
        assert state() == before
        ACTIONS[action](project)
        assert state() != before


def test_an_edit_is_synced_with_its_folder(tmp_path, monkeypatch):
    synced = []
    with started(tmp_path) as project:
        monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
        apply(project, project.items()[0], box(1, 0, 0, 5, 5))
    mask = project.folder / "masks/a.png.png"
    assert synced == [path.stat().st_ino for path in (project.folder, mask, mask.parent)]


def test_a_closed_project_takes_no_edit(tmp_path):
    project = started(tmp_path)
    project.close()
    with pytest.raises(ProjectError, match="closed"):
        apply(project, project.items()[0], box(1, 0, 0, 5, 5))
