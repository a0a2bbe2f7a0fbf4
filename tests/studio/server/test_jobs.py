"""The real commands beside the page."""

import csv
import io
import json
import shlex
import shutil
import zipfile

import pytest

from msnet import store
from msnet.classes import ClassTable
from msnet.cli import main
from msnet.studio.server.jobs import runs
from msnet.studio.server.jobs.zip_stream import zip_stream
from tests.data.builders import save
from tests.studio.server.helpers import WIDTH, write_halves
from tests.toys import toy_run


@pytest.fixture
def run(tmp_path):
    return toy_run(tmp_path / "first model", classes=ClassTable.from_names(["red", "blue"]))


def paint(client):
    red, blue = (each["value"] for each in client.api("state")["classes"])
    for key in client.keys()[:2]:
        client.stroke(key, red, 12)
        client.stroke(key, blue, WIDTH - 12)
    return red, blue


def has_stepped(job):
    return job["status"] != "running" or (job["progress"] is not None and "step" in job["message"])


def paste(command, *more):
    program, *arguments = shlex.split(command)
    assert program == "msnet"
    main([*arguments, *more])


def test_jobs_say_what_they_lack(client):
    for kind, reason in (("train", "two classes"), ("measure", "Train a model")):
        assert reason in client.api("state")["jobs"][kind]["why_not"]
        answer = client.send(f"api/jobs/{kind}", {})
        assert answer.status == 409 and reason in answer.json["error"]


def test_a_stopped_training_keeps_its_model_which_the_overlay_takes_up(start, run, project, monkeypatch):
    monkeypatch.setattr(runs, "FEWEST_STEPS", 1)
    with start(run=run) as client:
        _, blue = paint(client)
        client.api("jobs/train", {"minutes": 60})
        assert client.send("api/jobs/predict", {}).status == 409
        state = client.until(lambda state: has_stepped(state["jobs"]["train"]))
        assert state["jobs"]["train"]["status"] == "running", state["jobs"]["train"]
        client.api("jobs/train/stop", {})
        job = client.finish("train")
        assert job["status"] == "stopped" and store.load_model(project / "runs" / "1")
        assert client.loaded()["model"]["run"] == "runs/1"
        assert str(project / "runs" / "2") in shlex.split(job["command"])

        key = client.keys()[3]
        assert client.api("state")["jobs"]["train"]["warning"] is None
        client.stroke(key, blue, 12)
        assert "Train again" in client.api("state")["jobs"]["train"]["warning"]
        assert client.planes(key, "prediction")[0][20, 12] == blue

        assert client.api("state")["report"] is None
        paste(client.api("state")["jobs"]["report"]["command"])
        report = client.send(client.api("state")["report"])
        assert b"mIoU" in report.body and "sandbox" in report.headers["Content-Security-Policy"]

    for options in ({}, {"run": run}):
        with start(**options) as client:
            assert client.loaded()["model"]["run"] == "runs/1"
    with start(run=shutil.copytree(run, run.with_name("other"))) as client:
        assert client.loaded()["model"]["run"].endswith("other")
    monkeypatch.setattr(runs, "FEWEST_STEPS", 10**6)
    with start(run=run) as client:
        assert client.loaded()["model"]["run"] == run.as_posix()


@pytest.mark.parametrize(
    ("steps", "overlay", "jobs"), [([3], None, 1), ([900, 3], "runs/1", 1), ([3, 900], "runs/2", 2)]
)
def test_a_few_steps_replace_no_model(start, run, project, steps, overlay, jobs):
    config = json.loads((run / "config.json").read_text())
    with start():
        for number, count in enumerate(steps, 1):
            copy = shutil.copytree(run, project / "runs" / str(number))
            (copy / "config.json").write_text(json.dumps(config | {"settings": {"steps_taken": count}}))
    with start() as client:
        state = client.loaded()
    assert state["model"]["run"] == overlay
    assert shlex.split(state["jobs"]["export"]["command"])[2] == str(project / "runs" / str(jobs))
    assert bool(state["jobs"]["train"]["warning"]) == (steps[-1] == 3)


def test_a_data_sets_yaml_file_stands_for_its_folder(start, tmp_path):
    write_halves(tmp_path / "set/images/train")
    for number in range(4):
        save(tmp_path / f"set/labels/train/{number}.txt", "0 0.1 0.1 0.4 0.1 0.4 0.9")
    save(tmp_path / "set/data.yaml", "train: images/train\nnames: [red]\n")
    with start(tmp_path / "set/data.yaml") as client:
        assert shlex.split(client.api("jobs/predict/command")["command"])[3] == str(tmp_path / "set")


def test_the_commands_work_when_pasted_and_their_results_download(start, run):
    with start(run=run) as client:
        client.loaded()
        paste(client.api("jobs/measure/command?pixel_size=2um&min_area=9")["command"], "--backend", "torch")
        jobs = client.api("state")["jobs"]
        objects = client.send(jobs["measure"]["downloads"][0]["url"]).body.decode("utf-8-sig")
        rows = list(csv.DictReader(io.StringIO(objects)))
        assert rows and all(float(row["area"]) == 4 * int(row["area_px"]) for row in rows)
        assert min(int(row["area_px"]) for row in rows) >= 9
        masks = client.send(jobs["predict"]["downloads"][0]["url"]).body
        assert zipfile.ZipFile(io.BytesIO(masks)).namelist() == ["0.png", "1.png", "2.png", "3.png"]


def test_a_failed_job_gives_the_commands_own_reason(start, run):
    with start(run=run) as client:
        client.api("jobs/measure", {"pixel_size": "3 parsecs"})
        job = client.finish("measure")
        assert job["status"] == "failed" and "parsecs" in job["message"]
        assert client.api("state")["jobs"]["export"]["available"]


def test_results_that_link_out_of_the_project_are_not_served(start, run, project, tmp_path):
    with start():
        shutil.copytree(run, project / "runs" / "1")
    outputs, private = project / "outputs" / "1", tmp_path / "private.txt"
    outputs.mkdir(parents=True)
    private.write_text("private")
    (outputs / "areas.csv").write_text("ours")
    for name in ("objects.csv", "report.html"):
        (outputs / name).symlink_to(private)
    with start() as client:
        assert client.send("api/jobs/measure/files/areas.csv").body == b"ours"
        assert client.send("api/jobs/measure/files/objects.csv").status == 404
        assert client.send("report").status == 404


def test_a_zip_holds_no_link_and_no_hidden_file(tmp_path):
    folder = tmp_path / "masks"
    (folder / "day 1").mkdir(parents=True)
    (folder / "day 1" / "a.png").write_bytes(b"mask" * 1_000_000)
    (folder / ".record").touch()
    (tmp_path / "private.txt").touch()
    (folder / "link.png").symlink_to(tmp_path / "private.txt")
    (folder / "up").symlink_to(tmp_path)
    archive = zipfile.ZipFile(io.BytesIO(b"".join(zip_stream(folder))))
    assert archive.namelist() == ["day 1/a.png"]
    assert archive.read("day 1/a.png") == b"mask" * 1_000_000
