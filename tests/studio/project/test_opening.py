"""Which images a project lists, where it may lie, and what happens when folders move."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from msnet.errors import DataError
from msnet.files import OverwriteError
from msnet.studio.project import Project, ProjectError, items
from tests.data.builders import faults, look, names_at, read, save
from tests.studio.project.folders import apply, box, contents, geotiff, named, noisy, photos, started


@pytest.fixture
def painted(tmp_path):
    with started(tmp_path) as project:
        apply(project, project.items()[0], box(1, 0, 0, 9, 9), box(2, 9, 9, 20, 20))
    return project


def test_every_image_has_its_own_mask(tmp_path):
    names = [
        "a.jpg",
        "a.png",
        "a.tif",
        "img_9.png",
        "IMG_10.png",
        "sub/a.jpg",
        "x %#?'é.png",
        "z" * 251 + ".png",
    ]
    with started(tmp_path, names=names) as project:
        before = contents(project.data)
        assert [item.name for item in project.items()] == names
        for number, item in enumerate(project.items()):
            apply(project, item, box(1, 0, 0, 1, number + 1), box(2, 9, 9, 20, 20))
    pixels = {sample.name: sample.counts[0] for sample in read(project.folder).split("all")}
    assert pixels == {name: number + 1 for number, name in enumerate(names)}
    assert contents(project.data) == before


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_name_that_is_no_text(tmp_path):
    shutil.copy(photos(tmp_path / "photos") / "a.png", tmp_path / "photos" / os.fsdecode(b"caf\xe9\n.png"))
    with started(tmp_path) as project:
        apply(project, named(project, "caf  .png"), box(1, 0, 0, 9, 9), box(2, 9, 9, 20, 20))
    assert read(project.folder).split("all")[0].counts == {0: 81, 1: 121}


def test_labels_lie_on_the_upright_photo(tmp_path):
    exif = Image.Exif()
    exif[274] = 6
    save(tmp_path / "photos/turned.jpg", noisy(0, (40, 40)), exif=exif)
    save(tmp_path / "photos/wide.jpg", noisy(1), exif=exif)
    with started(tmp_path, names=()) as project:
        assert project.pixels(project.items()[1]).pixels.shape[:2] == (56, 40)
        drawn = [
            apply(project, item, box(1, 0, 0, 9, 30), box(2, 20, 9, 30, 20)).drawn for item in project.items()
        ]
    for number in range(2):
        np.testing.assert_array_equal(names_at(read(project.folder), number) == "leaf", drawn[number] == 1)


def test_an_unreadable_file_spoils_only_itself(tmp_path):
    save(tmp_path / "photos/broken.tif", "no image")
    with started(tmp_path) as project:
        with pytest.raises(DataError, match=r"broken\.tif cannot be read"):
            project.labels(named(project, "broken.tif"))
        apply(project, named(project, "a.png"), box(1, 0, 0, 9, 9), box(2, 9, 9, 20, 20))
    assert len(read(project.folder).split("all")) == 1


def test_a_damaged_mask_is_reported_and_kept(painted):
    mask = painted.folder / "masks/a.png.png"
    mask.write_bytes(mask.read_bytes()[:-40])
    assert "a.png.png cannot be read" in faults(look(painted.folder))[0].message
    with Project.open(painted.data, painted.folder) as project, pytest.raises(DataError, match="Restore it"):
        project.edit(project.items()[0], box(1, 0, 0, 9, 9), 0)


def test_images_come_and_go(painted):
    with Project.open(painted.data, painted.folder) as project:
        before = project.items()
        assert not project.refresh()
        assert project.items() is before
        photos(project.data, ["0.png"])
        assert project.refresh()
        assert project.items()[1:] == before
        (project.data / "a.png").unlink()
        assert project.refresh()
        assert "a.png is gone" in project.problems()[0]
    assert (project.folder / "masks/a.png.png").exists()


def test_few_files_are_opened_and_a_hidden_mosaic_is_still_found(tmp_path, monkeypatch):
    pytest.importorskip("rasterio")
    monkeypatch.setattr(items, "_TIFFS_TRIED", 2)
    monkeypatch.setattr(items, "_LARGEST_MAP", 100)
    photos(tmp_path / "photos", [f"{number}.tif" for number in range(5)], (300, 300))
    geotiff(tmp_path / "photos/map.tif", noisy(0, (20, 20)))
    with started(tmp_path) as project:
        with pytest.raises(DataError, match="listed as tiles"):
            project.info(named(project, "map.tif"))
        assert project.items()[-1].name == "map.tif (x 0, y 0)"


def test_folders_move_together_or_apart(painted, tmp_path, monkeypatch):
    (tmp_path / "new").mkdir()
    for name in ("photos", "project"):
        (tmp_path / name).rename(tmp_path / "new" / name)
    monkeypatch.chdir(tmp_path / "new/project/masks")
    assert read(Path("..")).split("all")[0].image == tmp_path / "new/photos/a.png"

    (tmp_path / "new/photos").rename(tmp_path / "archive")
    photos(tmp_path / "new/photos", size=(41, 56))  # others, with the same names
    with pytest.raises(ProjectError, match="msnet label NEW_PLACE --out"):
        look(tmp_path / "new/project")
    Project.open(tmp_path / "archive", tmp_path / "new/project").close()
    monkeypatch.chdir(tmp_path)
    (tmp_path / "new/project").rename("alone")
    assert read(Path("alone")).split("all")[0].image == tmp_path / "archive/a.png"
    with Project.open("alone", "alone") as project:
        assert project.data == tmp_path / "archive"


def test_an_image_of_another_size(painted):
    photos(painted.data, ["a.png"], (20, 28))
    message = "is 28x20, but was 56x40 when it was labelled"
    assert message in faults(look(painted.folder))[0].message
    with Project.open(painted.data, painted.folder) as project, pytest.raises(DataError, match=message):
        project.labels(project.items()[0])


def test_overwrite_costs_no_label(painted, tmp_path):
    masks = contents(painted.folder / "masks")
    others = photos(tmp_path / "others", size=(30, 30))
    with pytest.raises(OverwriteError, match="has other images"):
        Project.open(others, painted.folder)
    for data in (others, painted.data):
        with Project.open(data, painted.folder, overwrite=True) as project:
            assert len(project.classes()) == 2
    assert contents(painted.folder / "masks") == masks


def test_where_a_project_may_not_lie(tmp_path):
    data = photos(tmp_path / "photos")
    save(tmp_path / "notes/todo.txt", "mine")
    save(tmp_path / "theirs/project.json", {"name": "another program's"})
    save(tmp_path / "file", "mine")
    before = sorted(tmp_path.rglob("*"))
    for folder in (data, data / "labels", tmp_path / "theirs", tmp_path / "file"):
        with pytest.raises(OverwriteError):
            Project.open(data, folder, overwrite=True)
    with pytest.raises(OverwriteError, match="--overwrite"):
        Project.open(data, tmp_path / "notes")
    with pytest.raises(ProjectError, match="holds no JPEG"):
        Project.open(tmp_path / "notes", tmp_path / "new")
    assert sorted(tmp_path.rglob("*")) == before
    Project.open(data, tmp_path / "notes", overwrite=True).close()
    assert (tmp_path / "notes/todo.txt").read_text() == "mine"


def test_a_project_below_a_data_folder_is_no_part_of_it(painted, tmp_path_factory):
    with Project.open(painted.data.parent, tmp_path_factory.mktemp("outer")) as project:
        assert [item.name for item in project.items()] == ["photos/a.png", "photos/b.png", "photos/c.png"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"msnet_project": 2, "new": 1}, "from a newer MSNet"),
        ({"names": 3}, "is damaged"),
        ({"data_labels": {"values": 1}}, "is damaged"),
    ],
)
def test_a_project_file_that_cannot_be_used(painted, change, message):
    path = painted.folder / "project.json"
    save(path, json.loads(path.read_text()) | change)
    before = contents(painted.folder)
    with pytest.raises(ProjectError, match=message):
        Project.open(painted.data, painted.folder, overwrite=True)
    with pytest.raises(ProjectError, match=message):
        look(painted.folder)
    assert contents(painted.folder) == before


def test_format_1_opens(tmp_path):
    """Every release must open this folder. Never write it again."""
    shutil.copytree(Path(__file__).parent / "format-1", tmp_path, dirs_exist_ok=True)
    with Project.open(tmp_path / "data", tmp_path / "project") as project:
        assert [each[:2] for each in project.classes()] == [(0, "road"), (254, "=crack"), (1, "patch")]
        assert [each.name for each in project.removed_classes()] == ["tar", "leaf"]
        pixels = [project.labels(item).pixels() for item in project.items()]
        assert pixels == [{0: 336, 254: 48}, {0: 326, 1: 6, 254: 48}, {0: 368, 1: 16}]
    dataset = read(tmp_path / "project")
    assert (dataset.classes.names, dataset.classes.values) == (["road", "patch", "=crack"], [0, 1, 255])
    counts = [sample.counts for sample in dataset.split("all")]
    assert counts == [{0: 336, 2: 48}, {0: 326, 1: 6, 2: 48}, {1: 16}]


def test_no_torch():
    code = "import sys, msnet.studio.project; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
