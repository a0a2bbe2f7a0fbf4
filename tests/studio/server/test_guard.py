"""Who gets in, and what a bad request gets."""

import json
import socket
import stat

import pytest

from msnet.errors import MSNetError
from msnet.studio.server import address
from msnet.studio.server.guard import MAX_BODY_BYTES, Guard


def test_everything_needs_the_token(client):
    key = client.keys()[0]
    for prefix in (
        "",
        "/" + "0" * len(client.token),
        "/" + client.token[:-1],
        f"/{client.token}0",
        "/%C3%A9",
    ):
        for path in ("/", "/static/main.js", "/api/state", f"/api/items/{key}/image", "/report"):
            answer = client.send(prefix + path)
            assert answer.status == 403 and client.token.encode() not in answer.body
        assert client.send(f"{prefix}/api/classes", {"name": "leaf"}).status == 403
    assert client.send("/?token=wrong").status == 403
    assert client.api("state")["classes"] == []


def test_the_address_leads_to_a_page_that_leaks_nothing(client):
    entry = client.send(f"/?token={client.token}")
    page = client.send(entry.headers["Location"])
    assert (entry.status, page.status) == (303, 200) and b"<html" in page.body
    for answer in (entry, page):
        assert "Set-Cookie" not in answer.headers
        assert answer.headers["Referrer-Policy"] == "no-referrer"
    sources = {
        word for rule in page.headers["Content-Security-Policy"].split(";") for word in rule.split()[1:]
    }
    assert sources <= {"'none'", "'self'", "data:", "blob:"}
    assert client.send("static/main.js").headers.get_content_type() == "text/javascript"


def test_other_hosts_and_origins_are_refused(client):
    port = client.port
    for host in ("example.test", f"example.test:{port}", f"127.0.0.1.example.test:{port}", ""):
        assert client.send("api/state", headers={"Host": host}).status == 403
    for origin in ("http://example.test", f"http://127.0.0.1:{port + 1}", "null"):
        assert client.send("api/classes", {"name": "leaf"}, {"Origin": origin}).status == 403
    tunnel = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert client.send("api/classes", {"name": "leaf"}, tunnel).status == 200


def test_no_other_file_is_served(client, tmp_path):
    private = tmp_path / "private.txt"
    private.write_text("private")
    paths = [
        "static/../server/guard.py",
        "static/%2e%2e/server/guard.py",
        f"static/{private}",
        "static/%00",
        "project.json",
        "api/items/..%2F..%2Fprivate.txt/image",
        "api/jobs/measure/files/..%2F..%2Fproject.json",
    ]
    for path in paths:
        assert client.send(path).status == 404, path


def test_large_bodies_are_refused_with_or_without_a_length(client):
    body = json.dumps({"name": "leaf"}).encode() + b" " * MAX_BODY_BYTES
    assert client.send("api/classes", body).status == 413
    assert client.send("api/classes", iter([body[:1000], body[1000:]])).status == 413
    assert client.send("api/classes", body[:MAX_BODY_BYTES]).status == 200


def test_bad_requests_get_a_reason_and_change_nothing(client, caplog):
    key, leaf = client.keys()[0], client.add_class("leaf")
    brush = {"kind": "brush", "value": leaf, "radius": 3, "points": [[1, 1]]}
    changes = [
        {"kind": "spray"},
        {"value": 99},
        {"value": 10**30},
        {"value": "1"},
        {"radius": 1e9},
        {"more": 1},
    ]
    for points in ([], [[1]], [[float("nan"), 1]], [[1e300, 1]], [[1, 1]] * 20_001):
        changes.append({"points": points})
    requests = [(f"items/{key}/edits", {"revision": 0, "edit": brush | change}) for change in changes]
    for body in (b"", b"[", b"[" * 100_000, b"\xff", b'{"name": "\\ud800"}', {"name": ""}, {"name": "leaf"}):
        requests.append(("classes", body))
    requests += [
        (f"classes/{leaf}", {"color": "red; x"}),
        (f"classes/{leaf}/merge", {"into": leaf}),
        ("classes/77/delete", {}),
        ("jobs/train", {"minutes": -1}),
        ("jobs/measure", {"pixel_size": "--overwrite"}),
        ("jobs/measure", {"min_area": "--overwrite"}),
        ("items?limit=100000", None),
        ("items?order=size", None),
        ("state?after=x", None),
        (f"items/{key}/image?bands=7", None),
        (f"items/{key}/image?low=nan", None),
        (f"items/{key}/image?low=60&high=40", None),
    ]
    for path, body in requests:
        answer = client.send(f"api/{path}", body)
        assert answer.status == 400 and answer.json["error"], (path, answer.body)
    for path in ("items/none", "mosaics/none", "next?after=none", "jobs/none/command", "none"):
        assert client.send(f"api/{path}").status == 404
    assert client.send("api/classes", b"{}", {"Content-Type": "text/plain"}).status == 415
    assert client.api(f"items/{key}")["revision"] == 0
    assert not caplog.records


def test_the_browsers_token_works_once():
    guard = Guard(None, "secret")
    query = f"token={guard.single_use_token()}".encode()
    scope = {"path": "/", "query_string": query, "headers": [(b"host", b"127.0.0.1:1")]}
    assert [guard._own_answer(scope).status_code for _ in range(2)] == [303, 403]


def test_a_restart_keeps_the_address_for_a_day(start, project, tmp_path, monkeypatch):
    with start() as first, pytest.raises(MSNetError), start():
        pass
    with start() as second:
        assert second.address == first.address
    assert stat.S_IMODE((tmp_path / "user-cache/msnet/studio").stat().st_mode) == 0o700
    for path in project.rglob("*"):
        assert path.is_dir() or first.token.encode() not in path.read_bytes()

    with socket.create_server(("127.0.0.1", first.port)), start() as third:
        assert third.token != first.token
    monkeypatch.setattr(address, "_TOKEN_SECONDS", -1)
    with start() as fourth:
        assert fourth.token != third.token


def test_it_listens_on_the_loopback_address_alone(project):
    listener, _ = address.listen(project, None)
    with listener:
        assert listener.getsockname()[0] == "127.0.0.1"
