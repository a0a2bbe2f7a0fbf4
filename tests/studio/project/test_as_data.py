"""A project, as `msnet check`, `train` and `evaluate` read it."""

import shlex
import shutil

import numpy as np
import pytest

import msnet
from msnet.classes import ClassTable
from msnet.data import block_of, read_labels, with_accepted
from msnet.errors import DataError
from msnet.images import Window, write_mask
from msnet.inference.files.finding import find_inputs
from msnet.report import Commands
from msnet.studio.project import Accept, Erase, Project, ProjectError
from tests.data.builders import faults, folder, look, names_at, photo, read, valued
from tests.studio.project.folders import NONE, apply, box, geotiff, started
from tests.training.helpers import train

SOIL = np.full((40, 56), 2, np.uint8)


def test_accepted_pixels_are_only_read_on_request(tmp_path):
    with started(tmp_path) as project:
        first, second, _ = project.items()
        project.add_class("no pixels yet")
        apply(project, first, box(1, 0, 0, 10, 10), Accept(SOIL))
        apply(project, second, Accept(SOIL))
    dataset = read(project.folder)
    classes, (sample,) = dataset.classes, dataset.split("all")
    assert classes.names == ["leaf", "soil", "no pixels yet"]
    assert sample.counts == {0: 100}
    assert (read_labels(sample, classes) == -1).sum() == 40 * 56 - 100

    both = with_accepted(sample, classes)
    assert both.counts == {0: 100, 1: 40 * 56 - 100}
    assert both.label_digest != sample.label_digest
    assert with_accepted(block_of(sample, classes, Window(5, 5, 10, 10)), classes).counts == {0: 25, 1: 75}
    (guessed,) = dataset.accepted_only
    assert (guessed.counts, with_accepted(guessed, classes).counts) == ({}, {1: 40 * 56})


def test_too_little_to_train_on(tmp_path):
    with started(tmp_path) as project:
        with pytest.raises(ProjectError, match="Paint a little of two classes"):
            look(project.folder)
        apply(project, project.items()[0], Accept(SOIL))
        assert "accepted predictions are no truth" in faults(look(project.folder))[0].message
        apply(project, project.items()[0], box(2, 0, 0, 5, 5))
        assert "hold only soil" in faults(look(project.folder))[0].message


def test_what_was_read_outlasts_later_changes(tmp_path):
    with started(tmp_path) as project:
        item = project.items()[0]
        labels = apply(project, item, box(1, 0, 0, 10, 10), Accept(SOIL))
        dataset = read(project.folder)
        apply(project, item, Erase(100, [(0, 0)]))
        project.merge_class(1, into=2)
    shutil.rmtree(project.folder)
    sample = with_accepted(dataset.split("all")[0], dataset.classes)
    np.testing.assert_array_equal(read_labels(sample, dataset.classes), labels.combined() - 1)


def test_a_model_is_scored_by_its_classes_past_and_present(tmp_path):
    with started(tmp_path) as project:
        apply(project, project.items()[0], box(1, 0, 0, 2, 2), box(2, 5, 5, 8, 8))
        table = read(project.folder).classes
        project.change_class(1, name="blade")
        assert read(project.folder, table).split("all")[0].counts == {0: 4, 1: 9}
        reordered = ClassTable.from_names(["soil", "sky", "blade"])
        assert read(project.folder, reordered).split("all")[0].counts == {2: 4, 0: 9}

        stone = project.add_class("stone")
        assert read(project.folder, table)
        apply(project, project.items()[0], box(stone.value, 20, 20, 22, 22))
    assert '"stone" is none of the model\'s classes' in faults(look(project.folder, table))[0].message
    assert read(project.folder, table, ignore=("stone",)).split("all")[0].counts == {0: 4, 1: 9}
    assert read(project.folder, ignore=(2,)).classes.names == ["blade", "stone"]
    assert "no class of this project" in faults(look(project.folder, ignore=("ston",)))[0].message


def test_a_labelled_folder_beside_its_project_is_read_as_before(tmp_path):
    folder(tmp_path / "data", valued(0, 1, 2))
    before = names_at(read(tmp_path))
    with Project.open(tmp_path / "data", tmp_path / "project") as project:
        apply(project, project.items()[0], box(1, 0, 0, 30, 30))
    np.testing.assert_array_equal(names_at(read(tmp_path)), before)


@pytest.mark.parametrize("has_labels", [False, True])
def test_a_mosaic_is_labelled_in_tiles_and_learnt_whole(tmp_path, has_labels):
    pytest.importorskip("rasterio")
    size = (1100, 3900)
    pixels = photo(0, size)[..., :1]
    path = geotiff(tmp_path / "data/images/map.tif", pixels)
    expected = np.full(size, NONE, np.uint8)
    if has_labels:
        expected[:], expected[500:600], expected[700:, :90] = 0, 1, 2
        (tmp_path / "data/masks").mkdir()
        write_mask(tmp_path / "data/masks/map.tif", expected)
    table = ClassTable.from_names(["ground", "road", "roof"])
    with Project.open(tmp_path / "data", tmp_path / "project", classes=table) as project:
        tiles = project.tiles(project.items()[0].mosaic)
        assert {tile.window[2:] for tile in tiles} == {(550, 975)}
        assert len({tile.key for tile in tiles}) == 8
        for tile in (tiles[2], tiles[7]):
            np.testing.assert_array_equal(project.pixels(tile).pixels, pixels[tile.window.slices])
            apply(project, tile, box(1, 0, 0, 20, 2000), box(2, 100, 100, 200, 200))
            part = expected[tile.window.slices]
            part[:20], part[100:200, 100:200] = 1, 2
    dataset = read(project.folder)
    (sample,) = dataset.split("all")
    assert (sample.height, sample.width, sample.georeferenced) == (*size, True)
    np.testing.assert_array_equal(read_labels(sample, dataset.classes).astype(np.uint8), expected)
    across = Window(500, 2900, 100, 100)
    np.testing.assert_array_equal(
        read_labels(sample, dataset.classes, across).astype(np.uint8), expected[across.slices]
    )

    geotiff(path, pixels[:1090])
    with (
        Project.open(project.data, project.folder) as project,
        pytest.raises(DataError, match="was 3900x1100"),
    ):
        project.labels(project.items()[0])
    assert any("was 3900x1100" in fault.message for fault in faults(look(project.folder)))


def test_predict_takes_no_mask_of_a_project_for_a_photo(tmp_path):
    with started(tmp_path) as project:
        apply(project, project.items()[0], Accept(SOIL))
    assert find_inputs(tmp_path) == [item.path for item in project.items()]
    with pytest.raises(DataError, match="Give the folder of its images"):
        find_inputs(project.folder)


def test_training_goes_on_while_the_labels_change(tmp_path):
    def meddle(event):
        if len(project.classes()) == 3:
            apply(project, project.items()[0], Erase(100, [(0, 0)]))
            project.delete_class(3)
            project.change_class(1, name="blade")

    with started(tmp_path, names=[f"{number}.png" for number in range(5)]) as project:
        project.add_class("no pixels yet")
        for item in project.items()[:4]:
            apply(project, item, box(1, 0, 0, 10, 10), box(2, 20, 20, 25, 25))
        apply(project, project.items()[1], Accept(SOIL))
        apply(project, project.items()[4], Accept(SOIL))
        segmenter = train(project.folder, project.runs / "1", callbacks=[meddle])
        assert segmenter.classes.names == ["leaf", "soil", "no pixels yet"]
        assert set(np.unique(segmenter.predict(project.items()[0].path).labels)) <= {1, 2, 3}
        scores = msnet.evaluate(project.runs / "1", project.folder, split="all").scores
    assert scores.matrix.sum(axis=1).tolist() == [300, 75, 0]


def test_a_reports_command_finds_the_images(tmp_path):
    with started(tmp_path) as project:
        command = Commands(tmp_path / "run", project.folder).overlay(["a.png"])
    assert str(tmp_path / "photos/a.png") in shlex.split(command)


def test_another_program_reads_the_masks_with_their_merges(tmp_path):
    with started(tmp_path) as project:
        stone, label = project.add_class("stone").value, project.add_class("label").value
        boxes = [box(value, row, 0, row + 1, 56) for row, value in enumerate((1, 2, stone, label))]
        apply(project, project.items()[0], *boxes)
        project.merge_class(stone, into=2)
        project.delete_class(label)
    _, labels = msnet.SegmentationDataset(project.folder, split="all")[0]
    assert labels[:5, 0].tolist() == [0, 1, 1, -1, -1]
