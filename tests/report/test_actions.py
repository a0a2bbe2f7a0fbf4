import html
import re
import shlex
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from sklearn.metrics import roc_curve

import msnet
from msnet import store
from msnet.cli import main
from msnet.evaluation.answers import ImageVerdict
from msnet.measure.verdicts.rule import Verdict
from msnet.report.defects import RuleResults
from tests.verdicts.conftest import line  # noqa: F401


@pytest.fixture
def copied(line, tmp_path, monkeypatch):  # noqa: F811
    """A run and its data under awkward names, in the working directory."""
    monkeypatch.chdir(tmp_path)
    run, data = "-it's a <b>run", "parts; $(x) & co"
    return shutil.copytree(line.run, tmp_path / run), shutil.copytree(line.data, tmp_path / data)


def report_of(run, data):
    main(["evaluate", str(run), str(data), "--report", "r.html", "--precision", "fp32"])
    page = (run.parent / "r.html").read_text(encoding="utf-8")
    return page, page[page.index('id="fixes"') : page.index('id="scores"')]


def change_mask(data, name, value):
    """Label a square in a corner as `value`, or with 0 clear the whole mask."""
    path = data / "masks/val" / name
    mask = np.array(Image.open(path)) * value
    mask[40:60, 40:60] = value
    Image.fromarray(mask).save(path)


def test_the_models_misses_are_shown_and_are_no_doubtful_labels(copied):
    run, data = copied
    store.write_config(run, replace(store.read_config(run), verdict=None))
    for name in ("val00-good.png", "val02-good.png", "val04-good.png"):
        change_mask(data, name, 1)
    page, actions = report_of(run, data)
    assert "in 3 of 23 images" in page and 'id="misses"' in page and "Yes, on images" not in page
    assert "Check the labels" not in page and "val02-good.png" in actions and "<b>run" not in page

    commands = [shlex.split(html.unescape(text)) for text in re.findall("<code>(.*?)</code>", actions)]
    assert len(commands) >= actions.count("<li>") and {"tune-threshold", "predict"} <= {
        c[1] for c in commands
    }
    for words in commands:
        if words[1] != "train":
            main(words[1:])
    assert store.read_config(run).verdict.defective == 26


def test_an_unlabelled_defect_is_evidence_against_the_labels(copied):
    run, data = copied
    change_mask(data, "val01-bad.png", 0)
    page, actions = report_of(run, data)
    assert re.search(
        r"Check the labels[^<]*</a>[^<]*<span class=\"files\">See images/val/val01-bad.png<", actions
    )
    assert "Missed: 0 of 19 defective images" in page and "False rejects: 1 of 21 good images" in page
    assert "fitted on 40 of these images" in page


def test_objects_are_counted_only_when_asked(copied):
    run, data = copied
    change_mask(data, "val00-good.png", 1)
    change_mask(data, "val01-bad.png", 0)
    assert "objects" not in msnet.evaluate(run, data).to_json()
    (flaws,) = msnet.evaluate(run, data, objects=True).to_json()["objects"]
    assert [flaws[key] for key in ("name", "found", "missed", "invented")] == ["flaw", 19, 1, 1]
    assert flaws["count_error"] == 2 / 20


def test_the_trade_off_is_the_roc_curve():
    random = np.random.default_rng(0)
    defective = random.random(60) < 0.4
    scores = (random.random(60) + 0.3 * defective).round(1)
    images = [
        ImageVerdict("", bad, Verdict("pass", score)) for bad, score in zip(defective, scores, strict=True)
    ]
    rejects, caught, _ = roc_curve(defective, scores, drop_intermediate=False)
    assert RuleResults(None, images, 0).trade_off() == pytest.approx(np.c_[rejects, 1 - caught])
