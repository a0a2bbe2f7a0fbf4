from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import msnet
from msnet.errors import DataError, SettingsError
from msnet.images import Window
from msnet.models import find_spec
from msnet.training.live import UNLABELLED, LiveImage, LiveLearner
from tests.toys import TOY_BACKBONE, scene, toy_run, toy_spec
from tests.training.live.painting import accuracy, blank, strokes_on

RUN_NAMES = {0: "class 0", 1: "class 1", 2: "class 2"}


def test_strokes_on_one_image_label_another(learner, scenes):
    first, second, *_ = scenes
    assert learner.predict(second) is None and not learner.can_predict
    learner.set_labels(first, strokes_on(scenes[first]))
    assert accuracy(learner, second, scenes[second]) > 0.97

    prediction = learner.predict(second)
    wrong = prediction.labels != scenes[second]
    outlines = ndimage.morphological_gradient(scenes[second], 3) > 0
    assert not (wrong & ~ndimage.binary_dilation(outlines, iterations=2)).any()
    assert prediction.uncertainty[outlines].mean() > 2 * prediction.uncertainty[~outlines].mean()

    learner.set_labels(first, blank(scenes[first]))
    assert learner.predict(second) is None and not learner.labelled


def test_one_class_is_told_from_everything_else(learner, scenes):
    first, second, *_ = scenes
    drawn = strokes_on(scenes[first])
    learner.set_labels(first, np.where(drawn == 1, drawn, UNLABELLED))
    assert accuracy(learner, second, np.where(scenes[second] == 1, 1, UNLABELLED)) > 0.95


@pytest.mark.parametrize("whole_mask", [False, True])
def test_a_stroke_wins_where_it_is_drawn_against_all_others(learner, scenes, whole_mask):
    for image, mask in scenes.items():
        learner.set_labels(image, mask if whole_mask else strokes_on(mask), stored=True)
    drawn = mask.copy() if whole_mask else blank(mask)
    depth = ndimage.distance_transform_edt(np.pad(mask == 0, 1))[1:-1, 1:-1]
    y, x = np.unravel_index(depth.argmax(), depth.shape)
    drawn[y, x - 4 : x + 5] = 2
    learner.set_labels(image, drawn)
    labels = learner.predict(image).labels
    assert (labels[y - 2 : y + 3, x - 4 : x + 5] == 2).all()
    assert np.mean(labels == mask) > 0.8


def test_a_brought_mask_is_not_echoed(learner, scenes):
    for image, mask in scenes.items():
        wrong = mask.copy()
        wrong[:4, :4] = (mask[0, 0] + 1) % 3
        learner.set_labels(image, wrong, stored=True)
    assert (learner.predict(image).labels[:3, :3] == mask[:3, :3]).all()


def test_stored_labels_never_replace_an_edit(learner, scenes):
    image, mask = next(iter(scenes.items()))
    learner.set_labels(image, strokes_on(mask))
    learner.set_labels(image, (mask + 1) % 3, stored=True)
    assert accuracy(learner, image, mask) > 0.97


def test_drawn_pixels_outweigh_accepted_ones(learner, scenes):
    first, second, third, fourth, *_ = scenes
    swapped = np.array([0, 2, 1], np.uint8)
    learner.set_labels(first, strokes_on(scenes[first]))
    for image in (second, third):
        learner.set_labels(image, blank(scenes[image]), swapped[scenes[image]])
    assert accuracy(learner, fourth, scenes[fourth]) > 0.9


def test_classes_are_merged_and_deleted(learner, scenes):
    first, second, *_ = scenes
    learner.set_labels(first, strokes_on(scenes[first]))
    version = learner.version
    learner.set_classes({0: "renamed", 1: "red", 2: "blue", 7: "unused"})
    assert learner.version == version

    learner.merge_classes(2, 1)
    learner.set_classes({0: "ground", 1: "thing"})
    for image in (first, second):
        assert accuracy(learner, image, scenes[image].clip(max=1)) > 0.96
    learner.set_classes({1: "thing"})
    assert set(np.unique(learner.predict(first).labels)) == {1, UNLABELLED}
    learner.set_classes({})
    assert learner.predict(first) is None and not learner.labelled


def test_a_wrong_mask_is_the_most_doubtful(learner, scenes):
    images = list(scenes)
    masks = scenes | {
        images[2]: np.array([0, 2, 1], np.uint8)[scenes[images[2]]],
        images[5]: np.roll(scenes[images[5]], 20, axis=1),
    }
    learner.set_labels(images[0], masks[images[0]], stored=True)
    assert learner.doubt(images[0]) is None and learner.doubt(images[1]) is None
    for image, mask in masks.items():
        learner.set_labels(image, mask, stored=True)
    doubts = np.array([learner.doubt(image) for image in images])
    assert doubts[[2, 5]].min() > 2 * np.delete(doubts, [2, 5]).max()


def _grey16(pixels):
    return (pixels @ np.array([2, 3, 7]) + 9000).astype(np.uint16)[..., None]


def _fifth_band(pixels):
    noise = np.random.default_rng(0).normal(size=(*pixels.shape[:2], 3))
    return np.dstack([noise, pixels[..., ::2] / 255]).astype(np.float32)


@pytest.mark.parametrize("convert", [_grey16, _fifth_band])
def test_tiles_of_a_deep_mosaic(tmp_path, model, convert):
    rasterio = pytest.importorskip("rasterio")
    rng = np.random.default_rng(1)
    parts = [scene(rng, (96, 128)) for _ in range(2)]
    pixels = convert(np.hstack([pixels for pixels, _ in parts]))
    mask = np.hstack([mask for _, mask in parts])
    pixels[:8, 128:], mask[:8, 128:] = 0, UNLABELLED
    path = tmp_path / "mosaic.tif"
    place = {"crs": "EPSG:32633", "transform": rasterio.Affine(1, 0, 10, 0, -1, 10), "nodata": 0}
    with rasterio.open(path, "w", "GTiff", 256, 96, pixels.shape[2], dtype=pixels.dtype, **place) as file:
        file.write(pixels.transpose(2, 0, 1))

    left, right = LiveImage(path, Window(0, 0, 96, 128)), LiveImage(path, Window(0, 128, 96, 100))
    learner = LiveLearner([left, right], model=model)
    learner.set_labels(left, strokes_on(mask[left.window.slices]))
    assert accuracy(learner, right, mask[right.window.slices]) > 0.9
    assert (learner.predict(right).labels[:8] == UNLABELLED).all()


def test_a_fine_stroke_on_a_large_photograph(tmp_path, model):
    pixels = np.zeros((2000, 3000, 3), np.uint8)
    pixels[:, 1500:] = 200
    image = LiveImage(tmp_path / "large.jpg")
    Image.fromarray(pixels).save(image.path)
    drawn = blank(pixels)
    drawn[1003, 100:900], drawn[1003, 2100:2900] = 4, 9
    learner = LiveLearner([image], model=model)
    learner.set_labels(image, drawn)
    labels = learner.predict(image).labels
    assert labels.size <= 2**22 and labels.shape[1] / labels.shape[0] == pytest.approx(1.5, abs=0.01)
    halves = np.array_split(labels, 2, axis=1)
    assert np.mean(halves[0] == 4) > 0.95 and np.mean(halves[1] == 9) > 0.95


@pytest.mark.parametrize("shape", [(1, 1), (2, 700)])
def test_slivers(tmp_path, model, shape):
    image = LiveImage(tmp_path / "sliver.png")
    Image.fromarray(np.zeros(shape, np.uint8)).save(image.path)
    learner = LiveLearner([image], model=model)
    learner.set_labels(image, np.zeros(shape, np.uint8))
    assert learner.predict(image).labels.tolist() == np.zeros(shape).tolist()


def test_bad_input_is_refused_and_spoils_nothing(learner, scenes, tmp_path):
    image, mask = next(iter(scenes.items()))
    learner.set_labels(image, strokes_on(mask))
    with pytest.raises(DataError, match="is 128x96, but its labels are 96x128"):
        learner.set_labels(image, mask.T)
    with pytest.raises(DataError, match="uint8"):
        learner.set_labels(image, mask.astype(int))
    with pytest.raises(DataError, match="does not exist"):
        learner.predict(LiveImage(tmp_path / "gone.png"))
    with pytest.raises(SettingsError, match="0 to 254"):
        learner.set_classes({255: "too high"})
    assert accuracy(learner, image, mask) > 0.97


def test_threads_may_teach_and_predict_at_once(learner, scenes):
    def work(image):
        learner.set_labels(image, strokes_on(scenes[image]))
        learner.doubt(image)
        return accuracy(learner, image, scenes[image])

    with ThreadPoolExecutor(4) as pool:
        assert min(pool.map(work, scenes)) > 0.97
    assert learner.labelled == set(scenes)


def _from_run(run, images, names=RUN_NAMES, **options):
    learner = LiveLearner(list(images), run=run, **options)
    learner.set_classes(names)
    return learner


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"scaling": "tile", "span": 48},
        {"spec": toy_spec(slave_only=True)},
        {"spec": find_spec("fcn8s", backbone=TOY_BACKBONE)},
    ],
    ids=["fitted", "tiled", "no Master", "no Slave"],
)
def test_a_run_predicts_as_it_does_alone_and_follows_strokes(tmp_path, scenes, changes):
    run = toy_run(tmp_path / "run", **changes)
    first, second, *_ = scenes
    own = {image: msnet.load(run).predict(image.path).labels for image in (first, second)}
    learner = _from_run(run, scenes)
    assert accuracy(learner, second, own[second]) > 0.999

    learner.set_labels(first, strokes_on(own[first]))  # it knows these already
    assert accuracy(learner, second, own[second]) > 0.999
    learner.set_labels(first, strokes_on(scenes[first]))
    assert accuracy(learner, second, scenes[second]) > 0.85


def test_the_masks_that_a_run_learnt_from_leave_it_alone(tmp_path, scenes):
    run = toy_run(tmp_path / "run")
    learner = _from_run(run, scenes)
    for image, mask in scenes.items():
        learner.set_labels(image, mask, stored=True)
    assert accuracy(learner, image, msnet.load(run).predict(image.path).labels) > 0.999


def test_a_run_follows_the_classes(tmp_path, scenes):
    run = toy_run(tmp_path / "run")
    first, second, *_ = scenes
    chances = msnet.load(run).predict(second.path).probabilities
    learner = _from_run(run, scenes, {5: "Class 0", 6: "renamed", 7: "class 2"}, run_classes={"class 1": 6})
    assert accuracy(learner, second, 5 + chances.argmax(axis=0)) > 0.999

    learner.merge_classes(7, 6)
    learner.set_classes({6: "renamed again", 9: "new"})
    assert learner.run_classes == {"class 1": 6, "class 2": 6}
    assert accuracy(learner, second, np.where(chances[0] > 0.5, UNLABELLED, 6)) > 0.999

    learner.set_labels(first, np.where(strokes_on(scenes[first]) == 1, 9, UNLABELLED).astype(np.uint8))
    assert np.mean((learner.predict(second).labels == 9) == (scenes[second] == 1)) > 0.93
