import numpy as np
import pytest
from scipy import ndimage, stats
from sklearn import metrics as sk

from msnet import metrics
from msnet.metrics import ImageCounts, Scores, confusion_matrix


def blobs(rng, size, classes, lowest=0):
    coarse = rng.integers(lowest, classes, (4, 5))
    rows, columns = (
        np.sort(rng.integers(0, side, length)) for side, length in zip((4, 5), size, strict=True)
    )
    return coarse[np.ix_(rows, columns)].astype(np.int16)


@pytest.mark.filterwarnings("ignore:y_pred contains classes", "ignore:A single label")
@pytest.mark.parametrize("seed", range(12))
def test_scores_equal_scikit_learns(seed):
    rng = np.random.default_rng(seed)
    count = int(rng.choice([2, 7, 300]))
    labels, predicted = blobs(rng, (30, 41), count, lowest=-1), blobs(rng, (30, 41), count)
    predicted = np.where(rng.random(labels.shape) < 0.5, labels.clip(0), predicted)
    scores = Scores(confusion_matrix(labels, predicted, count))
    true, said = labels[labels >= 0], predicted[labels >= 0]

    assert (scores.matrix[:, :count] == sk.confusion_matrix(true, said, labels=range(count))).all()
    assert scores.pixel_accuracy == pytest.approx(sk.accuracy_score(true, said))
    assert scores.class_accuracy == pytest.approx(sk.balanced_accuracy_score(true, said))
    assert scores.miou == pytest.approx(sk.jaccard_score(true, said, average="macro"))
    for own, peer in ((scores.precision, sk.precision_score), (scores.recall, sk.recall_score)):
        expected = peer(true, said, labels=range(count), average=None, zero_division=np.nan)
        np.testing.assert_allclose(own, expected)
    devkit = sk.jaccard_score(true, said, labels=range(count), average="macro", zero_division=0)
    assert Scores(scores.matrix, "ade20k").miou == pytest.approx(devkit)
    guess = np.full_like(true, np.bincount(true).argmax())
    assert scores.baseline().miou == pytest.approx(sk.jaccard_score(true, guess, average="macro"))


def test_a_prediction_of_no_class_is_a_miss():
    scores = Scores(confusion_matrix(np.array([0, 0, 1, 1, -1]), np.array([0, -1, 1, 1, -1]), 2))
    assert (scores.unanswered, scores.pixel_accuracy, scores.iou.tolist()) == (1, 0.75, [0.5, 1.0])


def test_no_labelled_pixel_gives_no_score():
    scores = Scores(confusion_matrix(np.full((2, 2), -1), np.zeros((2, 2), np.uint8), 2))
    assert np.isnan([scores.miou, scores.pixel_accuracy, scores.class_accuracy]).all()


def test_wrong_shapes_and_indices_are_refused():
    with pytest.raises(ValueError, match="prediction is"):
        confusion_matrix(np.zeros((2, 3), int), np.zeros((1, 3), int), 2)
    with pytest.raises(ValueError, match="below 2"):
        confusion_matrix(np.zeros(1, int), np.array([2]), 2)


@pytest.mark.parametrize("seed", range(20))
def test_boundary_counts_equal_the_definition(seed):
    rng = np.random.default_rng(seed)
    size, width = tuple(rng.integers(1, 60, 2)), int(rng.integers(1, 8))
    labels, predicted = blobs(rng, size, 3, lowest=-1), blobs(rng, size, 3, lowest=-1)

    def band(mask):
        return mask & ~ndimage.binary_erosion(mask, np.ones((3, 3)), iterations=width)

    pairs = [(band(labels == row), band((predicted == row) & (labels >= 0))) for row in range(3)]
    expected = [[(a & b).sum() for a, b in pairs], [(a | b).sum() for a, b in pairs]]
    assert metrics.boundary_counts(labels, predicted, 3, width)[:2].tolist() == expected
    assert (metrics.erode(labels > 0, width) == (labels > 0) & ~band(labels > 0)).all()


def test_a_cut_between_pieces_is_no_boundary():
    labels = np.zeros((20, 40), np.int16)
    left = metrics.boundary_counts(labels[:, :20], labels[:, :20], 1, 2, (True, True, True, False))
    right = metrics.boundary_counts(labels[:, 20:], labels[:, 20:], 1, 2, (True, True, False, True))
    assert (left + right)[0, 0] == 20 * 40 - 16 * 36


@pytest.mark.parametrize("temperature", [0.5, 1.0, 3.0])
def test_the_temperature_that_made_the_labels_is_found(temperature):
    rng = np.random.default_rng(0)
    honest = rng.normal(0, 2, (40_000, 5))
    labels = (honest + rng.gumbel(size=honest.shape)).argmax(axis=1)  # a draw from softmax(honest)
    logits = (honest * temperature).astype(np.float32)
    assert metrics.fit_temperature(logits, labels) == pytest.approx(temperature, rel=0.03)
    assert metrics.reliability(logits, labels, temperature).error < 0.01
    assert metrics.reliability(logits, labels, temperature / 3).error > 0.1


def test_calibration_error_by_hand():
    # Four pixels at 90% of which two are right, and one at 62% that is right.
    logits = np.log([[0.9, 0.1]] * 4 + [[0.38, 0.62]])
    error = metrics.reliability(logits, np.array([0, 0, 1, 1, 1])).error
    assert error == pytest.approx(0.8 * 0.4 + 0.2 * 0.38)


def test_the_temperature_stays_in_bounds():
    logits = np.array([[9.0, 0.0], [0.0, 9.0]])
    assert metrics.fit_temperature(logits, np.array([0, 1])) == pytest.approx(0.25, rel=0.002)
    assert metrics.fit_temperature(logits, np.array([1, 0])) == pytest.approx(10, rel=0.002)
    assert metrics.fit_temperature(np.zeros((2, 2)), np.array([0, 1])) == 1


def test_the_interval_agrees_with_scipys_bootstrap():
    rng = np.random.default_rng(0)
    matrices = []
    for _ in range(120):
        labels = blobs(rng, (20, 20), 3)
        predicted = np.where(rng.random(labels.shape) < rng.random(), labels, blobs(rng, (20, 20), 3))
        matrices.append(confusion_matrix(labels, predicted, 3))
    matrices = np.array(matrices)
    images = [ImageCounts.of(str(number), Scores(matrix)) for number, matrix in enumerate(matrices)]
    intervals = metrics.bootstrap(images, 3)
    assert len(intervals) == 3
    for name, interval in intervals.items():
        peer = stats.bootstrap(
            [np.arange(120)],
            lambda drawn, name=name: getattr(Scores(matrices[drawn].sum(axis=0)), name),
            n_resamples=2000,
            method="percentile",
            random_state=0,
        )
        assert interval == pytest.approx(tuple(peer.confidence_interval), abs=0.006)
    assert metrics.bootstrap(images[:4], 3) == {}


def test_labels_that_show_no_edge_get_no_boundary_score():
    halves = np.zeros((40, 40), np.int16)
    halves[:, 20:] = 1
    strokes, outlined = np.full_like(halves, -1), halves.copy()
    strokes[10:12, 2:38], strokes[2:38, 30:32] = 0, 1  # they cross once
    outlined[:, 19:21] = -1
    for labels in (strokes, outlined, np.zeros_like(halves)):
        assert np.isnan(metrics.boundary_iou(metrics.boundary_counts(labels, halves, 3))).all()
    said = halves.copy()
    said[5, 5] = 2
    iou = metrics.boundary_iou(metrics.boundary_counts(halves, said, 3))
    assert 0.9 < iou[0] < 1 and iou[1:].tolist() == [1, 0]


def test_blocks_of_one_scene_do_not_narrow_the_interval():
    matrices = [np.array([[100, errors, 0], [errors, 100, 0]]) for errors in (0, 70, 30, 10, 60, 20, 50, 40)]
    scenes = [ImageCounts.of(str(at), Scores(matrix)) for at, matrix in enumerate(matrices)]
    blocks = [
        ImageCounts(f"{each.name} {n}", each.counts, group=each.name) for each in scenes for n in range(9)
    ]
    assert metrics.bootstrap(blocks, 2)["miou"] == pytest.approx(metrics.bootstrap(scenes, 2)["miou"])


def test_the_interval_of_video_frames_holds_the_truth_about_as_often_as_it_claims():
    rng = np.random.default_rng(0)
    held = 0
    for _ in range(60):
        errors = np.repeat(rng.integers(0, 401, 20), 10) + rng.integers(-20, 21, 200) + 20  # 20 scenes
        frames = [
            ImageCounts(f"{at:03}", np.array([[0], [1000 - wrong], [1000], [1000]]))
            for at, wrong in enumerate(errors)
        ]
        low, high = metrics.bootstrap(frames, 1)["pixel_accuracy"]
        held += low <= 0.78 <= high
    assert held >= 50


def test_the_interval_of_five_images_is_about_students():
    hits = np.array([700, 820, 760, 660, 860])
    images = [ImageCounts(str(at), np.array([[0], [each], [1000], [1000]])) for at, each in enumerate(hits)]
    expected = stats.t.interval(0.95, 4, hits.mean() / 1000, stats.sem(hits) / 1000)
    assert metrics.bootstrap(images, 1)["pixel_accuracy"] == pytest.approx(expected, abs=0.012)
