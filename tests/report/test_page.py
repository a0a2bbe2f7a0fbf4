import re

import numpy as np
import pytest

from msnet import inference
from msnet.classes import ClassTable
from msnet.data import Problem, open_dataset
from msnet.evaluation import Evaluation, evaluate_samples
from msnet.metrics import ImageCounts, Scores, confusion_matrix
from msnet.report import Commands, advice, class_rows, figures, write_report
from msnet.report.actions import Adviser
from tests.toys import toy_config, toy_model, write_scenes

NAMES = [
    "<script>document.title='run'</script>",
    '"><img src=x onerror=alert(1)>',
    "{{ 7 * 7 }} " + "w" * 300,
]
LOG = [{"step": step, "seconds": step, "loss": 2 / step, "master_loss": 1 / step} for step in range(1, 400)]
LOG += [{"step": step, "seconds": step, "val_miou": step / 1000} for step in (100, 200, 399)]


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    config = toy_config(classes=ClassTable.from_names(NAMES))
    folder = write_scenes(tmp_path_factory.mktemp("data"), {"": 9})
    for path in list(folder.rglob("*.png")):
        path.rename(path.with_stem(f"a&amp;'{path.stem}"))
    samples = open_dataset(folder, classes=config.classes).split("all")
    return evaluate_samples(inference.Segmenter(toy_model(config), config), samples, details=True), config


def evaluation_of(pairs, count, scale=1, **extra):
    """From (labels, predicted) for each image. Each entry stands for `scale` pixels."""
    matrices = [scale * confusion_matrix(np.array(labels), np.array(said), count) for labels, said in pairs]
    images = tuple(ImageCounts.of(f"{at}.png", Scores(matrix)) for at, matrix in enumerate(matrices))
    classes = ClassTable.from_names([f"c{row}" for row in range(count)])
    return Evaluation(
        classes, Scores(sum(matrices)), np.ones((5, count), int), images, len(images), len(images), **extra
    )


@pytest.mark.parametrize("width", [340, 800, 1300])
def test_in_a_browser(browser, scored, tmp_path, width):
    evaluation, config = scored
    problem = Problem("<i>odd</i>", "x", "<b>x</b>\udcff" + "/long" * 80, fatal=False)
    path = tmp_path / "new" / "report.html"
    write_report(path, evaluation, config, description="<u>Nine</u>.", log=LOG, problems=[problem])
    device = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", device)
    browser.get(path.as_uri())

    def ask(expression):
        return browser.execute_script(f"return {expression}")

    text = ask("document.body.innerText")
    for part in (
        NAMES[0],
        NAMES[1],
        "{{ 7 * 7 }}",
        "a&amp;'00",
        "<u>Nine</u>",
        "<b>x</b>",
        "Train for longer",
    ):
        assert part in text
    assert ask("document.getElementById('miou').innerText") == f"{evaluation.scores.miou:.1%}"
    assert ask("document.scripts.length + performance.getEntriesByType('resource').length") == 0
    assert ask("document.documentElement.scrollWidth") <= width
    assert ask("[...document.links].filter(a => !document.querySelector(a.hash)).length") == 0
    assert set(ask("[...document.images].map(image => image.naturalWidth)")) == {64}
    for section, titles in (("worst", "Labels Prediction Errors"), ("twins", "Labels Slave Master Changes")):
        assert (
            ask(f"[...document.querySelector('#{section} figure').querySelectorAll('img')].map(i => i.alt)")
            == titles.split()
        )
    ask("document.getElementById('photos').click()")
    assert ask("getComputedStyle(document.images[0]).opacity") == "0"
    assert browser.get_log("browser") == []


def test_the_page_stays_small_for_noise_in_many_classes(scored, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    example = scored[0].gallery.showcase(0.5).worst[0]
    monkeypatch.setattr(example, "photo", rng.integers(0, 256, (480, 480, 3), np.uint8))
    for field, count in (("labels", 250), ("predicted", 400), ("slave", 400)):
        monkeypatch.setattr(example, field, rng.integers(-1, count, (480, 480), np.int16))
    evaluation = evaluation_of([rng.integers(0, 400, (2, 2000)) for _ in range(20)], 400)
    rows = class_rows.class_rows(evaluation, None)
    figure = figures.figure(example, rows, evaluation.classes.colours, "twins")
    largest = max(map(len, [figure.photo, *figure.panels.values()]))

    problems = [Problem("odd", "x", "y" * 5000, fatal=False)] * 20_000
    write_report(tmp_path / "r.html", evaluation, scored[1], description="", log=LOG * 200, problems=problems)
    assert (tmp_path / "r.html").stat().st_size + 22 * 5 * largest < 10_000_000


@pytest.mark.parametrize("labels", [[0, 1], [1, 1], [-1, -1]])
def test_one_image_with_two_one_or_no_classes(scored, tmp_path, labels):
    write_report(tmp_path / "r.html", evaluation_of([(labels, [1, 1])], 2), scored[1], description="")
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    assert "too few images" in page
    assert not re.search(r"\b(nan|None)\b", page)


def test_misses_and_false_alarms_are_counted_by_image():
    found, missed, slightly = ([0] * 80 + [1] * 20, [0] * 90 + [1] * 10), [0] * 100, [0] * 99 + [1]
    pairs = [found, (found[0], missed), (found[0], slightly), (missed, found[1]), (missed, slightly)]
    row = class_rows.class_rows(evaluation_of(pairs, 2), None)[1]
    assert (row.images, row.missed, row.false_alarms) == (3, ["1.png", "2.png"], ["3.png"])


@pytest.mark.parametrize(
    ("predicted", "images", "trained", "answer"),
    [
        ("0000001122", 30, 0, "Yes"),
        ("0000001122", 6, 0, "Probably"),
        ("0000001122", 4, 0, "These images cannot tell"),
        ("0000001122", 30, 1, "These images cannot tell"),
        ("0000001100", 30, 0, "For some classes"),
        ("0000001020", 30, 0, "Only for rough outlines"),
        ("0000001212", 30, 0, "Not yet"),
        ("0000000000", 30, 0, "Not yet"),
    ],
)
def test_the_verdict(predicted, images, trained, answer):
    evaluation = evaluation_of([([0] * 6 + [1, 1, 2, 2], list(map(int, predicted)))] * images, 3, 1000)
    assert advice.verdict(evaluation, class_rows.class_rows(evaluation, None), trained).answer.startswith(
        answer
    )


@pytest.mark.parametrize(
    ("images", "scale", "grade"), [(3, 400, "good"), (2, 4000, "ungraded"), (3, 300, "ungraded")]
)
def test_a_class_gets_no_grade_from_too_few_images_or_pixels(images, scale, grade):
    evaluation = evaluation_of([([0, 1], [0, 1])] * 30 + [([0, 2], [0, 2])] * images, 3, scale)
    rows = class_rows.class_rows(evaluation, None)
    assert rows[2].grade == grade
    assert advice.verdict(evaluation, rows, 0).answer.startswith("Yes") == (grade == "good")


def test_a_few_strokes_give_no_verdict():
    evaluation = evaluation_of([([0, 1], [0, 1])] * 30, 2, 100)
    verdict = advice.verdict(evaluation, class_rows.class_rows(evaluation, None), 0)
    assert verdict.grade == "ungraded" and "6,000 labelled pixels" in verdict.reason


def test_the_advice_names_the_classes_and_their_confusions():
    evaluation = evaluation_of([([0] * 6 + [1] * 4 + [2] * 2, [0] * 9 + [1] + [0] * 2)] * 30, 4, 1000)
    rows = class_rows.class_rows(evaluation, [990, 10, 0, 0])
    fixes = list(Adviser(evaluation, rows, class_rows.confusions(evaluation, rows), Commands()).actions())
    assert [fix.title for fix in fixes[:2]] == ["Teach it “c2”.", "Label more “c1”."]
    assert "training images hold no “c2”" in fixes[0].reason
    assert "75% of it is taken for “c0”" in fixes[1].reason
    assert fixes[-1].title == "Score images with “c3”."
    assert [cells for _, cells in class_rows.matrix(evaluation, rows)] == [
        [100, 0, 0],
        [75, 25, 0],
        [100, 0, 0],
    ]
