"""Drawing, and the model that follows."""

import errno
import shutil
import threading

import numpy as np
import pytest
from PIL import Image

from msnet.errors import WeightsError
from msnet.studio.project import Project
from msnet.studio.server.model.project_learner import ProjectLearner
from msnet.studio.server.strip import doubt_limit
from msnet.training.live import Chooser, LiveLearner
from tests.studio.project.folders import apply, box
from tests.studio.server.helpers import HEIGHT, WIDTH, write_halves
from tests.toys import toy_config, toy_model


def accuracy(labels, left, right):
    return (np.mean(labels[:, : WIDTH // 2] == left) + np.mean(labels[:, WIDTH // 2 :] == right)) / 2


def test_strokes_teach_the_other_images_also_after_a_restart(start):
    with start() as client:
        first, second, *_ = client.keys()
        client.loaded()
        assert client.send(f"api/items/{first}/prediction").status == 204
        red, blue = client.paint_halves(first)
        assert accuracy(client.planes(second, "prediction")[0], red, blue) > 0.9
        assert client.keys("show=labelled") == [first]
    with start() as client:
        assert client.loaded()["counts"] == {"items": 4, "labelled": 1}
        assert accuracy(client.planes(second, "prediction")[0], red, blue) > 0.9


def test_a_prediction_is_made_again_only_after_a_change(client):
    key = client.keys()[0]
    client.loaded()
    client.paint_halves(key)
    before, _, facts = client.planes(key, "prediction")
    assert client.planes(key, "prediction")[2]["id"] == facts["id"]
    client.stroke(key, client.add_class("middle"), WIDTH // 2)
    after, _, later = client.planes(key, "prediction")
    assert later["model_version"] > facts["model_version"] and (before != after).any()


def test_what_is_accepted_is_what_was_shown(client):
    first, second, *_ = client.keys()
    client.loaded()
    _, blue = client.paint_halves(first)
    shown, _, facts = client.planes(second, "prediction")
    client.edit(first, kind="polygon", value=blue, points=[[0, 0], [WIDTH, 0], [WIDTH, HEIGHT], [0, HEIGHT]])
    assert (client.planes(second, "prediction")[0] != shown).any()

    client.edit(second, kind="accept_all", prediction=facts["id"])
    drawn, accepted, _ = client.planes(second, "labels")
    assert (accepted == shown).all() and (drawn == 255).all()
    client.edit(second, kind="undo")
    client.edit(second, kind="accept_region", prediction=facts["id"], point=[WIDTH - 12, 20])
    assert set(np.unique(client.planes(second, "labels")[1])) == {blue, 255}

    revision = client.api(f"items/{first}")["revision"]
    of_another = {"revision": revision, "edit": {"kind": "accept_all", "prediction": facts["id"]}}
    assert client.send(f"api/items/{first}/edits", of_another).status == 409


def test_a_second_tab_cannot_overwrite_and_a_resent_edit_counts_once(client):
    key, leaf = client.keys()[0], client.add_class("leaf")
    path = f"api/items/{key}/edits"
    brush = {"kind": "brush", "value": leaf, "radius": 3, "points": [[9, 9]]}
    saved = client.send(path, {"revision": 0, "id": "a", "edit": brush}).json
    assert client.send(path, {"revision": 0, "id": "a", "edit": brush}).json["revision"] == saved["revision"]
    stale = client.send(path, {"revision": 0, "edit": {"kind": "erase", "radius": 9, "points": [[9, 9]]}})
    assert (stale.status, stale.json["revision"]) == (409, saved["revision"])
    assert client.planes(key, "labels")[0][9, 9] == leaf


def test_a_full_disk_is_said_and_the_stroke_can_be_sent_again(client, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    key, leaf = client.keys()[0], client.add_class("leaf")
    body = {
        "revision": 0,
        "id": "a",
        "edit": {"kind": "brush", "value": leaf, "radius": 3, "points": [[9, 9]]},
    }
    with monkeypatch.context() as patch:
        patch.setattr("os.fsync", full)
        answer = client.send(f"api/items/{key}/edits", body)
    assert answer.status == 507 and "space" in answer.json["error"]
    assert client.api(f"items/{key}/edits", body)["pixels"][str(leaf)] > 0


def test_the_overlay_follows_merges_deletions_and_their_undoing(client):
    first, second, *_ = client.keys()
    client.loaded()
    red, blue = client.paint_halves(first)
    name = '<b>"rouge", é</b>'
    renamed = client.api(f"classes/{red}", {"name": name, "color": "#123456"})
    assert renamed["classes"][0] == {"value": red, "name": name, "color": "#123456"}
    for path, body in ((f"classes/{blue}/merge", {"into": red}), (f"classes/{blue}/delete", {})):
        client.api(path, body)
        assert blue not in client.planes(second, "prediction")[0]
        client.api(f"classes/{blue}/restore", {})
        client.loaded()
        assert accuracy(client.planes(second, "prediction")[0], red, blue) > 0.9


def test_drawing_goes_on_while_the_model_loads_or_fails(start, monkeypatch):
    online, may_load = threading.Event(), threading.Event()

    def download(*_, **__):
        if not online.is_set():
            raise WeightsError("There is no network.")
        may_load.wait()
        return toy_model(toy_config())

    monkeypatch.setattr("msnet.training.live.encoder.create_model", download)
    with start() as client:
        first, second, *_ = client.keys()
        state = client.loaded()
        assert state["model"]["status"] == "failed" and "no network" in state["problems"][0]["text"]
        assert client.api(f"next?after={first}")["key"] == second
        online.set()
        client.api("retry", {})
        red, blue = client.paint_halves(first)
        may_load.set()
        assert client.loaded()["problems"] == []
        assert accuracy(client.planes(second, "prediction")[0], red, blue) > 0.9


def test_quick_strokes_cost_one_lesson_and_an_idle_studio_rests(client, monkeypatch):
    calls = []

    def count(kind, name):
        real = getattr(kind, name)
        monkeypatch.setattr(kind, name, lambda *a, **k: calls.append(name) or real(*a, **k))

    key = client.keys()[0]
    client.until(
        lambda state: state["model"]["status"] == "ready" and client.api("items")["items"][1]["suggested"]
    )
    monkeypatch.setattr("msnet.studio.server.model.background._HOLD_SECONDS", 3600)
    red, _ = client.paint_halves(key)
    client.planes(key, "prediction")
    count(LiveLearner, "set_labels")
    count(Chooser, "step")
    for x in (4, 8, 16, 20):
        client.stroke(key, red, x)
    client.planes(key, "prediction")
    assert calls == ["set_labels"]


def test_next_offers_every_unlabelled_image_before_any_again(client):
    first, *others = client.keys()
    client.loaded()
    client.paint_halves(first)
    visited = [first]
    for _ in range(6):
        visited.append(client.api(f"next?after={visited[-1]}")["key"])
    assert sorted(visited[1:4]) == sorted(others) and visited[4:] == visited[1:4]


def test_review_begins_with_the_wrong_labels(start, tmp_path):
    folder = tmp_path / "labelled"
    write_halves(folder / "images", 10)
    (folder / "masks").mkdir()
    for number in range(10):
        mask = np.zeros((HEIGHT, WIDTH), np.uint8)
        mask[:, WIDTH // 2 :] = 1
        Image.fromarray(1 - mask if number == 6 else mask).save(folder / "masks" / f"{number}.png")
    with start(folder) as client:
        state = client.until(
            lambda _: all(item["doubt"] is not None for item in client.api("items")["items"])
        )
        client.until(lambda _: client.api("items?order=doubtful")["items"][0]["doubtful"])
        worst = client.api("items?order=doubtful")["items"][0]
        assert state["review"] and worst["name"].endswith("6.png")
        assert client.api("next?review=1")["key"] == worst["key"]
        assert client.api(f"next?review=1&after={worst['key']}")["key"] != worst["key"]


def test_strokes_are_not_doubted(data, tmp_path):
    with Project.open(data, tmp_path / "project") as project:
        red, blue = project.add_class("red").value, project.add_class("blue").value
        *whole, corrected = project.items()
        for item in whole:
            apply(project, item, box(red, 0, 0, HEIGHT, WIDTH // 2), box(blue, 0, WIDTH // 2, HEIGHT, WIDTH))
        apply(project, corrected, box(blue, 0, 0, 9, 9))
        learner = ProjectLearner(project, None)
        while learner.unread:
            learner.learn_one_stored()
        while learner.unchecked:
            learner.check_one()
    assert learner.doubts.keys() == {item.key for item in whole}


def test_only_doubts_that_stand_out_are_marked():
    assert doubt_limit([0.3, 0.35, 0.4, 0.45, 0.9]) == pytest.approx(0.4 + 3 * 0.05)
    assert doubt_limit([0.01, 0.01, 0.02, 0.1]) == doubt_limit([]) == 0.15


def test_the_strip_pages_finds_and_notices_new_images(client, data):
    keys = client.keys()
    page = client.api(f"items?offset=1&limit=2&locate={keys[3]}")
    assert (page["total"], page["position"]) == (4, 3)
    assert [item["name"] for item in page["items"]] == ["1.png", "2.png"]
    assert client.keys("find=2.PNG") == [keys[2]]
    leaf = client.add_class("leaf")
    for key in (keys[3], keys[1]):
        client.stroke(key, leaf, 9)
    assert client.keys("order=suggested")[:2] == [keys[3], keys[1]]
    shutil.copy(data / "0.png", data / "later.png")
    client.send("")
    client.until(lambda state: state["counts"]["items"] == 5)


def test_a_damaged_image_spoils_only_itself(start, data):
    (data / "0.png").write_bytes(b"no picture")
    with start() as client:
        damaged, first, second, _ = client.keys()
        for path in ("", "/image", "/thumbnail", "/labels"):
            answer = client.send(f"api/items/{damaged}{path}")
            assert answer.status == 422 and "0.png" in answer.json["error"]
        client.loaded()
        red, blue = client.paint_halves(first)
        assert accuracy(client.planes(second, "prediction")[0], red, blue) > 0.9
