"""No stroke is lost, and none is called saved before it is."""

import errno

from msnet.files import WriteError
from msnet.studio.project import Project

NONE = 255


def test_strokes_outlast_a_lost_server(studio):
    page = studio.page
    studio.server.close()
    studio.wait_for_text("#trouble", "lost the server")
    page.stroke([(10, 10), (60, 10)])
    page.stroke([(10, 30), (60, 30)])
    studio.wait_for_text("#saving", "2 edits not saved")
    assert studio.shown("labels", (30, 10))[3] > 0
    assert page.ask("!dispatchEvent(new Event('beforeunload', {cancelable: true}))")
    first = page.wait_for_image()
    page.find(".card[aria-current=false]").click()

    studio.serve()
    studio.wait_for_text("#saving", "All saved")
    assert (studio.on_disk()[[10, 30], 30] == studio.value("square")).all()
    page.wait_for_image(other_than=first)
    assert not page.find("#trouble").is_displayed()


def test_a_restart_is_no_change_from_elsewhere(studio):
    page = studio.page
    page.stroke([(10, 10), (60, 10)])
    page.ask("item.edit({kind: 'undo'})")  # which removes the mask, and its time with it
    page.wait_until_saved()
    studio.server.close()
    studio.wait_for_text("#trouble", "lost the server")
    studio.serve()
    page.wait("item.revision === 0")
    studio.paint_both_classes()
    assert page.find("#notices").text == ""


def test_strokes_outlast_a_full_disk_and_a_reload(studio, monkeypatch):
    def no_room(*_, **__):
        raise WriteError(errno.ENOSPC, "No space left on device", "a.png")

    page = studio.page
    with monkeypatch.context() as patch:
        patch.setattr(Project, "edit", no_room)
        page.stroke([(10, 10), (60, 10)])
        studio.wait_for_text("#trouble", "No space left on device")
        page.browser.refresh()
        studio.wait_for_text("#saving", "1 edit not saved")
        assert (studio.on_disk() == NONE).all()
    studio.wait_for_text("#saving", "All saved")
    assert studio.on_disk()[10, 30] == studio.value("square")


def test_a_second_tab_stays_in_step(studio):
    page = studio.page
    browser = page.browser
    first_tab = browser.current_window_handle
    browser.switch_to.new_window("tab")
    try:
        page.open(studio.address)
        page.stroke([(10, 10), (60, 10)])
        page.wait_until_saved()
    finally:
        browser.close()
        browser.switch_to.window(first_tab)
    page.wait("item.labels.drawn[10 * 128 + 30] !== 255")

    # As if this tab had not heard of the other's stroke in time.
    page.ask("(item.revision = 0, item.edit({kind: 'undo'}))")
    studio.wait_for_text("#notices", "was not made")
    stroke = f"{{kind: 'brush', value: {studio.value('ground')}, radius: 2, points: [[30, 50]]}}"
    page.ask(f"(item.revision = 0, item.edit({stroke}))")
    studio.wait_for_text("#notices", "changed elsewhere")
    page.wait_until_saved()
    assert studio.on_disk()[[10, 50], 30].tolist() == [studio.value("square"), studio.value("ground")]
