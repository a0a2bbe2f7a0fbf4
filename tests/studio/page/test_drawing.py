"""The tools, with mouse, pen and fingers. What counts is the mask on disk."""

import numpy as np
import pytest

CONTROL = "\ue009"  # WebDriver's codes for keys
ENTER = "\ue007"
ESCAPE = "\ue00c"
NONE = 255


def test_brush_eraser_polygon_undo_and_redo(studio):
    page = studio.page
    page.stroke([(10, 10), (60, 10)])
    page.wait_until_saved()
    brushed = studio.on_disk()
    assert (brushed[10, 10:60] == studio.value("square")).all()
    assert (brushed[13:] == NONE).all() and (brushed[:, 63:] == NONE).all()

    page.keys("e]]]")
    page.stroke([(30, 2), (30, 20)])
    page.wait_until_saved()
    erased = studio.on_disk()
    assert (erased[:, 30] == NONE).all() and erased[10, 20] != NONE

    page.keys("p2")
    page.stroke([(5, 90)])
    page.keys(ESCAPE)
    for corner in [(70, 40), (110, 40), (110, 80), (70, 80), (70, 40)]:
        page.stroke([corner])
    page.wait_until_saved()
    expected = erased.copy()
    expected[40:80, 70:110] = studio.value("ground")
    np.testing.assert_array_equal(studio.on_disk(), expected)

    page.keys(CONTROL, "zz")
    page.wait_until_saved()
    np.testing.assert_array_equal(studio.on_disk(), brushed)
    page.find("[data-command=redo]").click()
    page.wait_until_saved()
    np.testing.assert_array_equal(studio.on_disk(), erased)

    # A stroke lands under the pointer however the image has been moved.
    page.keys("b")
    page.mouse("mouseWheel", page.on_screen([(20, 70)])[0], deltaX=0, deltaY=-400)
    page.wait("viewport.scale > 8")
    page.stroke([(20, 70), (30, 65)], button="right")
    page.stroke([(20.5, 70.5)])
    page.wait_until_saved()
    assert np.argwhere(studio.on_disk() != erased).mean(axis=0) == pytest.approx([70, 20], abs=0.3)


def test_accepting_keeps_the_region_that_was_shown(studio):
    page = studio.page
    studio.paint_both_classes()
    page.keys("a")
    page.mouse("mouseMoved", page.on_screen([(100, 44)])[0])
    assert studio.shown("region", (95, 50))[3] > 0
    assert studio.shown("region", (28, 44))[3] == 0
    offered = page.ask(
        "import(new URL('static/canvas/tools.js', location)).then(m => [...m.sketch.region.mask])"
    )
    page.stroke([(100, 44)])
    page.wait_for_prediction()
    accepted = studio.on_disk("accepted")
    np.testing.assert_array_equal(accepted != NONE, np.reshape(offered, accepted.shape))
    assert accepted[44, 100] == studio.value("square")

    # Drawn, accepted and predicted pixels of one class look different.
    stripes = {studio.shown("labels", (100 + step / 5, 44))[3] for step in range(9)}
    assert len(stripes) == 2
    assert studio.shown("labels", (28, 44))[3] > studio.shown("prediction", (38, 34))[3] > 0
    assert studio.shown("labels", (38, 34))[3] == 0

    page.keys("A")
    page.wait_until_saved()
    assert ((studio.on_disk("accepted") == NONE) != (studio.on_disk() == NONE)).all()


def test_fingers_palms_and_pens(studio):
    page = studio.page
    fitted = page.ask("viewport.scale")
    page.touch([(60, 50)], [(61, 50)], [(61, 50), (71, 50)], [(56, 50), (76, 50)])
    page.wait(f"Math.abs(viewport.scale / {fitted} - 2) < 0.05")
    left = page.ask("viewport.left")
    page.touch([(60, 50), (70, 50)], [(70, 50), (80, 50)])
    page.wait(f"viewport.left > {left} + 15 * {fitted}")
    page.keys("f")
    page.touch([(20, 80)], [(50, 80)], radius=70)
    page.touch([(20, 20)], [(35, 20)], [(50, 20)])
    page.wait("item.details.status === 'labelled'")

    page.stroke([(20, 40), (50, 40)], pointer="pen")
    left = page.ask("viewport.left")
    page.touch([(20, 60)], [(35, 60)], [(50, 60)])
    page.wait(f"viewport.left > {left}")
    page.wait_until_saved()
    painted_rows = np.flatnonzero((studio.on_disk() != NONE).any(axis=1))
    assert set(painted_rows) == {19, 20, 39, 40}


def test_classes_change_and_their_names_stay_text(studio):
    page = studio.page
    name = "<img src=x onerror=alert(1)> &amp;"
    studio.paint_both_classes()
    page.find("#new-class").send_keys(name, ENTER)
    page.wait("state.classes.length === 3")
    assert page.find("#classes li:last-child .name").get_property("textContent") == name

    page.find("#classes li:first-child .square").click()
    page.keys("ground", ENTER)
    studio.wait_for_text("#class-error", "ground")
    page.find("#class-name").send_keys("work")
    page.ask("document.getElementById('class-color').value = '#ff00ff'")
    page.keys(ENTER)
    studio.wait_for_text("#classes", "groundwork")
    assert studio.shown("labels", (28, 44))[:3] == [255, 0, 255]

    page.find("#classes li:first-child .square").click()
    page.find("#merge-target option:last-child").click()
    page.find("#merge-form button").click()
    page.wait(f"item.labels.drawn[44 * 128 + 28] === {studio.value(name)}")
    assert name in page.find("#notices").get_property("textContent")
    assert page.ask("document.querySelectorAll('img[src=x]').length") == 0

    page.find("#classes li:first-child .square").click()
    page.find("#delete-class").click()
    page.wait("item.labels.drawn[80 * 128 + 30] === 255")
    page.find("#removed summary").click()
    page.find("[aria-label='Restore ground']").click()
    page.wait("item.labels.drawn[80 * 128 + 30] !== 255 && state.classes.length === 2")
