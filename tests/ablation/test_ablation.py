import csv

import pytest
from PIL import Image
from scipy import stats

from msnet import store
from msnet.ablation.comparison import as_markdown, summarise
from msnet.ablation.study_plan import plan_rows
from msnet.ablation.trials import Result
from msnet.cli import main
from msnet.errors import SettingsError
from msnet.training.learner import Learner
from tests.toys import TOY_BACKBONE, write_scenes
from tests.training.helpers import COMMON, write_toml


def test_paired_differences_match_scipy():
    first, second = [0.50, 0.53, 0.48], [0.52, 0.54, 0.51]
    results = {
        name: [Result(0.9, 0.6, iu, 1, 2, 3) for iu in ius] for name, ius in (("a", first), ("b", second))
    }
    row, interval = summarise(results)[1], stats.ttest_rel(second, first).confidence_interval()
    assert row["IU_gain"] - row["IU_gain_margin"] == pytest.approx(100 * interval.low)
    assert row["IU_gain"] + row["IU_gain_margin"] == pytest.approx(100 * interval.high)
    assert row["IU_sd"] == pytest.approx(100 * stats.tstd(second))
    assert r"\<b\>" in as_markdown(results, "<b>")


def test_the_default_rows_are_the_papers_seven_and_three_controls():
    rows = plan_rows({"steps": 5}, (), {}, controls=True)
    assert [row.name.startswith("msnet-fb2") for row in rows] == [False] * 6 + [True] * 4
    assert [row.options.get("backward_span") for row in rows[7:]] == [0, 0, None]
    with pytest.raises(SettingsError, match="cannot name a row"):
        plan_rows({}, (), {"=cmd()": {}}, controls=True)


def test_a_study_writes_its_tables_and_skips_finished_runs(tmp_path, capsys, monkeypatch):
    data, out = write_scenes(tmp_path / "data"), tmp_path / "study"
    config = write_toml(tmp_path / "s.toml", COMMON, backbone=TOY_BACKBONE, steps=4, learning_rate=0.05)
    config.write_text(config.read_text() + '\n[runs.short-links]\nmodel = "msnet-b2"\nbackward-span = 2\n')
    command = ["ablate", str(data), "--out", str(out), "--config", str(config), "--models", "fcn8s"]
    main([*command, "--seeds", "2"])
    table = capsys.readouterr().out
    rows = {row["model"]: row for row in csv.DictReader((out / "table.csv").read_text().splitlines())}
    assert list(rows)[:2] == ["fcn8s", "short-links"] and len(rows) == 5
    # The Master's loss stops at the links, so with no dropout the Slave learns just what a plain net does.
    alone = rows["short-links: Slave alone"]
    assert float(alone["IU"]) == pytest.approx(float(rows["fcn8s"]["IU"]), abs=0.2)
    assert alone["parameters"] == rows["fcn8s"]["parameters"]
    plain = [store.read_config(run).scores["miou"] for run in out.glob("runs/fcn8s-*/seed-*")]
    assert float(rows["fcn8s"]["IU"]) == pytest.approx(50 * sum(plain), abs=0.001)
    assert Image.open(out / "predictions.png").width > Image.open(out / "plot.png").width

    steps, real = [], Learner.step
    monkeypatch.setattr(Learner, "step", lambda self, *args: steps.append(1) or real(self, *args))
    main([*command, "--seeds", "2"])
    assert capsys.readouterr().out == table and not steps
    main([*command, "--seeds", "1", "--steps", "5", "--no-controls"])
    assert len(steps) == 10


def test_trials_lie_where_the_first_release_put_them(tmp_path):
    data, out = write_scenes(tmp_path / "data"), tmp_path / "study"
    flags = f"--models fcn8s --backbone {TOY_BACKBONE} --no-pretrained --steps 2 --seeds 1 --size 64"
    main(["ablate", str(data), "--out", str(out), *flags.split()])
    assert [path.name for path in (out / "runs").iterdir()] == ["fcn8s-c6a26b00bc"]
