import pytest

from msnet import hardware
from msnet.errors import SettingsError
from msnet.settings import parse_duration
from msnet.training.plan.request import make_request


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90s", 90),
        ("5m", 300),
        ("1h30m", 5400),
        (" 1.5 H ", 5400),
        ("2 min 5 sec", 125),
        ("45", 45),
        (7.5, 7.5),
    ],
)
def test_durations(text, seconds):
    assert parse_duration(text) == seconds


@pytest.mark.parametrize("text", ["", "0", "-5m", "5ms", "1:30", "1,5h", "1.2.3", "nan", "5m soon"])
def test_what_is_not_a_duration(text):
    with pytest.raises(SettingsError, match="like 90s"):
        parse_duration(text)


def test_flags_win_over_the_file(tmp_path):
    (tmp_path / "held").mkdir()
    text = (
        'time = "5m"\nBatch-Size = 3\nseed = 4\nignore = 11\nval = "held"\n[architecture]\nneck_width = 8\n'
    )
    (tmp_path / "s.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    given = {"steps": 7, "seed": 0, "ignore": (), "architecture": {"token": 32}}
    request = make_request("data", "run", tmp_path / "s.toml", given)
    architecture = {"neck_width": 8, "token": 32}
    assert request.settings.given() == {"steps": 7, "seed": 0, "batch_size": 3, "architecture": architecture}
    assert (request.options.ignore, request.val) == ((11,), tmp_path / "held")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time = 5m", "line 1"),
        ("stpes = 3", "'steps'"),
        ("seed = -1", "seed"),
        pytest.param("ignore = " + "[" * 5000 + "]" * 5000, "nested too deeply", id="lists"),
        pytest.param("architecture" + ".a" * 900 + " = 1", "nested too deeply", id="tables"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "s.toml").write_text(text)
    with pytest.raises(SettingsError, match=message) as caught:
        make_request("data", "run", tmp_path / "s.toml", {})
    assert "s.toml" in str(caught.value)


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 64),
        ({"cpu.max": "max 100000"}, 64),
        ({"cpu.max": "250000 100000"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 64),
        ({"cpu/cpu.cfs_quota_us": "400000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 4),
    ],
)
def test_a_containers_cpu_quota_is_respected(tmp_path, monkeypatch, files, cores):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(hardware, "_CGROUP", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert hardware.cpu_count() == cores
