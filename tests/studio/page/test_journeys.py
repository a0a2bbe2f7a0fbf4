"""From a folder of images to a model, and the folders that are harder to show."""

import os

import numpy as np
import pytest

from tests.toys import toy_run


def test_a_newcomer_is_led_from_no_labels_to_a_prediction(studio):
    page = studio.page
    studio.wait_for_text("#hint", "Paint a little of")
    page.stroke([(14, 30), (42, 58)])
    studio.wait_for_text("#hint", "ground")
    page.find("#hint button").click()
    page.stroke([(10, 80), (64, 80), (64, 20)])
    page.wait_for_prediction()
    studio.wait_for_text("#hint", "next image")

    first = page.wait_for_image()
    page.find("#next").click()
    second = page.wait_for_image(other_than=first)
    page.wait_for_prediction()
    before = np.array(page.ask("[...item.prediction.classes]"))
    assert np.mean((before == studio.value("square")) == studio.squares.ravel()) > 0.9
    page.wait(f"document.querySelector('.card[data-key=\"{first}\"]').dataset.status === 'labelled'")

    page.keys("]]]]]]]")
    page.stroke([(90, 30), (110, 60)])
    page.wait_for_prediction()
    changed = np.mean(before != page.ask("[...item.prediction.classes]"))
    assert changed > 0.01
    assert float(page.find("#change-value").text.rstrip("%")) == pytest.approx(100 * changed, abs=0.5)

    tint = studio.shown("prediction", (5, 5))
    page.keys("k")
    assert studio.shown("prediction", (5, 5))[3] > tint[3]
    page.keys("u")
    assert studio.shown("prediction", (5, 5))[:3] != tint[:3]
    page.keys("?")
    assert "Where the model is unsure" in page.find("#keys-dialog").text

    page.browser.refresh()
    assert page.wait_for_image() == second
    for width, height in [(1366, 768), (820, 1180), (390, 800)]:
        page.resize(width, height)
        assert page.ask("document.getElementById('next').getBoundingClientRect().right") <= width
    origin = page.ask("location.origin")
    assert page.ask(f"performance.getEntriesByType('resource').every(e => e.name.startsWith('{origin}/'))")


def test_training_gives_a_report_and_results(empty_studio, tmp_path, monkeypatch):
    monkeypatch.setattr("msnet.studio.server.jobs.runs.FEWEST_STEPS", 1)
    studio, page = empty_studio, empty_studio.page
    studio.add_images("a.png", "b.png")
    studio.open(run=toy_run(tmp_path / "toy", 2))
    studio.paint_both_classes()
    page.keys("t")
    page.ask("document.getElementById('minutes').selectedOptions[0].value = 0.05")
    page.find("#job-train [type=submit]").click()
    page.wait("['done', 'failed'].includes(state.jobs.train.status)")
    assert page.ask("state.jobs.train.status") == "done", page.ask("state.jobs.train.log")
    assert page.find("#job-train code").text.startswith("msnet train ")
    assert page.find("#report").is_displayed()
    assert page.ask("fetch(document.getElementById('report').href).then(answer => answer.ok)")
    page.wait("state.model.run === 'runs/1' && item.prediction.model_version === state.model.version")

    page.find("#job-export [type=submit]").click()
    page.wait("state.jobs.export.status === 'running'")
    page.find("#job-export .stop").click()
    page.wait("state.jobs.export.status === 'stopped'")

    page.find("#pixel-size").send_keys("2mm")
    page.find("#min-area").send_keys("9")
    page.find("#job-measure [type=submit]").click()
    page.wait("['done', 'failed'].includes(state.jobs.measure.status)")
    assert "--pixel-size 2mm --min-area 9" in page.find("#job-measure code").text
    link = "document.querySelector('#job-measure [download=\"areas.csv\"]').href"
    assert "b.png" in page.ask(f"fetch({link}).then(answer => answer.text())")


def test_the_strip_holds_only_what_is_in_sight(empty_studio):
    studio, page = empty_studio, empty_studio.page
    studio.add_images("0.png")
    for number in range(1, 2000):
        os.link(studio.data / "0.png", studio.data / f"{number}.png")
    studio.open()
    page.find("#listing option[value='name all']").click()
    page.wait("document.querySelector('.card img.loaded')")
    page.ask("document.getElementById('scroller').scrollLeft = 1e9")
    studio.wait_for_text("#track", "1999.png")
    assert page.ask("document.querySelectorAll('.card').length") < 30

    page.find("#find").send_keys("1234")
    page.wait("document.querySelectorAll('.card').length === 1")
    page.find(".card").click()
    studio.wait_for_text("#item-name", "1234.png")


def test_bands_and_contrast(empty_studio):
    tifffile = pytest.importorskip("tifffile")
    studio, page = empty_studio, empty_studio.page
    bands = np.full((5, 96, 128), 1000, np.uint16)
    bands[:4, :, :64] = 3000
    bands[4] = 1000 + 10 * np.arange(128)
    tifffile.imwrite(studio.data / "a.tif", bands, photometric="minisblack", planarconfig="separate")
    studio.open()
    page.name_classes("one", "two")
    assert studio.shown("photo", (32, 20))[:3] == [255, 255, 255]

    def change(action):
        page.ask("void (window.earlier = item.image)")
        action()
        page.wait("item.image !== earlier")

    change(page.find("#band-mode option[value='1']").click)
    change(page.find("select.band option[value='4']").click)
    assert studio.shown("photo", (32, 20))[:3] == pytest.approx([64] * 3, abs=4)
    change(lambda: page.find("#low").send_keys("\ue010"))  # the End key: black at 49%
    assert studio.shown("photo", (32, 20))[:3] == [0, 0, 0]


def test_a_mosaic_is_crossed_by_its_overview(empty_studio):
    pytest.importorskip("rasterio")
    tifffile = pytest.importorskip("tifffile")
    studio, page = empty_studio, empty_studio.page
    tifffile.imwrite(
        studio.data / "a.tif", np.zeros((6000, 9000), np.uint8), tile=(256, 256), compression="zlib"
    )
    studio.open()
    page.name_classes("one", "two")
    first = page.wait_for_image()
    page.wait("!document.getElementById('mosaic').hidden")
    page.keys("\ue008", "\ue014")  # Shift and the right arrow
    second = page.wait_for_image(other_than=first)
    assert page.find("#item-name").text.endswith(", y 0)")
    page.find("#mosaic").click()
    page.wait_for_image(other_than=second)
    assert ", y 0)" not in page.find("#item-name").text
