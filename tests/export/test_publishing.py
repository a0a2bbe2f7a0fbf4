import dataclasses
import html
import re

import numpy as np
import pytest
import yaml
from markdown_it import MarkdownIt

import msnet
from msnet import store
from msnet.classes import ClassTable
from msnet.cli import main
from msnet.errors import ExportError
from msnet.export import publish
from msnet.export.publishing import model_card
from msnet.files import RECORD, OverwriteError
from tests.toys import scene, toy_config, toy_model, toy_run


def test_published_folder_predicts_alike_and_names_no_file(tmp_path):
    run, out = tmp_path / "secret-run", tmp_path / "public-v1.2"
    config = dataclasses.replace(
        toy_config(),
        settings={
            "model": "msnet-small",
            "steps": 7,
            "flips": "all",
            "init": "secret",
            "val": [str(tmp_path / "secret")],
        },
        scores={"miou": 0.6123, "iou": [0.5, None, 0.7246], "images": 9, "worst": "secret.jpg"},
    )
    model = toy_model(config)
    store.save_model(run, model, config)
    store.write_tensors(run / store.WEIGHTS, model.state_dict(), {"from": "secret"})
    for name in ("report.html", "splits.json", "source.json", "metrics.jsonl"):
        (run / name).write_text("secret")
    (out / ".git").mkdir(parents=True)
    main(["export", str(run), "--out", str(out)])

    assert {file.name for file in out.iterdir()} == {
        ".git",
        RECORD,
        "README.md",
        "config.json",
        "model.safetensors",
    }
    assert not any(b"secret" in file.read_bytes() for file in out.iterdir() if file.is_file())
    assert store.read_config(out).settings == {"model": "msnet-small", "steps": 7, "flips": "all"}
    image, _ = scene(np.random.default_rng(0))
    np.testing.assert_array_equal(*(msnet.load(each).predict(image).probabilities for each in (run, out)))
    card = (out / "README.md").read_text(encoding="utf-8")
    assert yaml.safe_load(card.split("---")[1])["pipeline_tag"] == "image-segmentation"
    assert "mIoU 61.2" in card
    assert re.search(r"\| class 2 \| 2 \|.*\| 72.5 \|", card)


def test_class_names_stay_text_in_the_card():
    names = [
        "<b>bold</b>",
        "a|b",
        "[x](y) ![z](w)",
        "*a* _b_ `c` ~~d~~",
        "two\n# lines",
        "&amp; \\",
        "stop_sign",
    ]
    card = model_card(toy_config(classes=ClassTable.from_names(names)), 1)
    cells = re.findall(r"<tr>\n<td>(.*)</td>", MarkdownIt("gfm-like", {"linkify": False}).render(card))
    assert not any("<" in cell for cell in cells)
    assert [html.unescape(cell) for cell in cells] == [name.replace("\n", " ") for name in names]
    assert "| stop_sign |" in card


def test_a_folder_that_holds_anything_is_refused(tmp_path):
    run = toy_run(tmp_path / "run")
    before = {file: file.read_bytes() for file in run.iterdir()}
    for out in (run, tmp_path, run / "config.json"):
        with pytest.raises(ExportError, match="new folder"):
            publish(run, out)
    assert {file: file.read_bytes() for file in run.iterdir()} == before


def test_publishing_again_keeps_what_the_user_wrote(tmp_path):
    run, out = toy_run(tmp_path / "run"), tmp_path / "public"
    publish(run, out)
    (out / "LICENSE").write_text("mine")
    publish(toy_run(tmp_path / "other", 4), out)
    assert len(msnet.load(out).classes) == 4
    (out / "README.md").write_text("mine")
    with pytest.raises(OverwriteError, match=r"README\.md was changed"):
        publish(run, out)
    assert len(msnet.load(out).classes) == 4
    publish(run, out, overwrite=True)
    assert (len(msnet.load(out).classes), (out / "LICENSE").read_text()) == (3, "mine")
    with pytest.raises(ExportError, match="run's own folder"):
        publish(run, run, overwrite=True)


def test_the_card_says_what_its_scores_rest_on():
    scores = {
        "miou": 0.6,
        "images": 40,
        "images_offered": 900,
        "sampled": True,
        "miou_interval": [0.55, 0.65],
    }
    card = model_card(dataclasses.replace(toy_config(), scores=scores), 1)
    assert "60.0 (95% interval 55.0 to 65.0)" in card and "random sample from 40 of the 900" in card
