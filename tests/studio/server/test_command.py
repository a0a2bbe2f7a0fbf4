"""`msnet label` as a user runs it."""

import signal
import socket
import subprocess
import sys
from contextlib import contextmanager

import pytest

from msnet.cli import main
from tests.studio.server.helpers import Client

# The model never arrives here, which shows that the first image and drawing do not wait for it.
WITHOUT_TORCH = "import sys; sys.modules['torch'] = None; from msnet.cli import main; main()"


@contextmanager
def command(*arguments):
    words = [sys.executable, "-c", WITHOUT_TORCH, *map(str, arguments), "--no-browser"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield process, Client(process.stdout.readline().strip())
        finally:
            process.kill()


def test_a_stroke_outlives_a_killed_demo_and_ctrl_c_ends_cleanly(tmp_path):
    demo = tmp_path / "demo"
    with command("demo", "--label", "--out", demo) as (_, first):
        key, sky = first.keys()[0], first.add_class("sky")
        assert first.send(f"api/items/{key}/image").status == 200
        first.stroke(key, sky, 20)
    with command("label", demo / "scenes", "--out", demo / "project") as (process, second):
        assert second.address == first.address
        assert second.planes(key, "labels")[0][20, 20] == sky
        process.send_signal(signal.SIGINT)
        output, log = process.communicate()
    assert (process.returncode, output) == (0, "")
    assert second.token not in log and "KeyboardInterrupt" not in log


def refusal(capsys, *arguments):
    with pytest.raises(SystemExit) as caught:
        main(["label", *map(str, arguments), "--no-browser"])
    output = capsys.readouterr()
    assert caught.value.code == 1 and not output.out
    return output.err


def test_refusals_name_the_cause_and_leave_no_project(data, project, tmp_path, capsys):
    (tmp_path / "empty").mkdir()
    assert "image" in refusal(capsys, tmp_path / "empty", "--out", project)
    assert "nowhere" in refusal(capsys, data, "--out", project, "--run", tmp_path / "nowhere")
    assert "--port" in refusal(capsys, data, "--out", project, "--port", 70_000)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in refusal(capsys, data, "--out", project, "--port", taken.getsockname()[1])
    assert not project.exists()


def test_a_missing_extra_is_named(data, project, capsys, monkeypatch):
    monkeypatch.delitem(sys.modules, "msnet.studio.server")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "pip install starlette uvicorn" in refusal(capsys, data, "--out", project)
