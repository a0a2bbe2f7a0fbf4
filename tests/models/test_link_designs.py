"""A researcher's own backward link, as docs/ablation.md shows it."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

import msnet
from msnet.ablation import ablate
from msnet.errors import SettingsError
from msnet.models import BackwardLink, build_model, find_spec, links, upsample, zero_conv
from tests.toys import TOY_BACKBONE, toy_spec, wake, write_scenes

MANUAL = Path(__file__).parents[2] / "docs" / "ablation.md"
QUICK = {"backbone": TOY_BACKBONE, "pretrained": False, "steps": 2, "size": 64, "batch_size": 2}


@pytest.fixture(autouse=True)
def no_designs(monkeypatch):
    monkeypatch.setattr(links, "_DESIGNS", {})


@pytest.fixture
def script(tmp_path):
    path = tmp_path / "gate.py"
    path.write_text(re.search(r"```python\n(.*?)```", MANUAL.read_text(encoding="utf-8"), re.DOTALL)[1])
    return path


@pytest.mark.parametrize(
    "family", [toy_spec, lambda **own: find_spec("msnet-fb2", backbone=TOY_BACKBONE, **own)]
)
def test_the_papers_link_written_as_a_design_gives_the_same_scores(family):
    class Again(BackwardLink, name="again"):
        def __init__(self, source, target):
            super().__init__()
            self.conv = zero_conv(source, target, bias=False)

        def forward(self, slave_y, x):
            return upsample(self.conv(slave_y), like=x)

    plain, own = wake(build_model(family(), 3)), build_model(family(link="again"), 3)
    assert any(isinstance(module, Again) for module in own.modules())
    own.load_state_dict(dict(zip(own.state_dict(), plain.state_dict().values(), strict=True)))
    image = torch.randn(1, 3, 64, 96)
    torch.testing.assert_close(own(image), plain(image))


def test_the_manuals_script_trains_and_its_run_needs_it(script, tmp_path):
    data, run = write_scenes(tmp_path / "data"), tmp_path / "run"
    options = f"--model msnet-b2 --link gate --backbone {TOY_BACKBONE} --no-pretrained --steps 2 --size 64"
    subprocess.run([sys.executable, script, "train", data, "--out", run, *options.split()], check=True)
    assert json.loads((run / "config.json").read_bytes())["architecture"]["link"] == "gate"
    with pytest.raises(SettingsError, match="no link design 'gate'"):
        msnet.load(run)
    runpy.run_path(script)
    assert msnet.load(run).predict(np.zeros((40, 50, 3), np.uint8)).labels.shape == (40, 50)


def test_a_study_trains_an_edited_design_anew(script, tmp_path):
    data, out = write_scenes(tmp_path / "data"), tmp_path / "study"

    def runs_after(source):
        script.write_text(source)
        runpy.run_path(script)
        ablate(data, out, models=["msnet-b2"], seeds=1, controls=False, link="gate", **QUICK)
        return len(list(out.glob("runs/*")))

    members = "    token = object()\n\n    @property\n    def gain(self):\n        pass\n\n    def forward"
    source = script.read_text().replace("    def forward", members)
    assert runs_after(source) == runs_after(f"# a remark\n{source}") == 1
    assert runs_after(source.replace("return ", "return 0.5 * ")) == 2
    assert runs_after(source.replace("pass", "return 2")) == 3


def test_a_study_from_an_earlier_run_trains_its_edited_design_anew(script, tmp_path):
    data, out, earlier = write_scenes(tmp_path / "data"), tmp_path / "study", tmp_path / "earlier"
    runpy.run_path(script)
    msnet.train(data, earlier, model="msnet-b2", link="gate", **QUICK)
    plan = tmp_path / "plan.toml"
    plan.write_text("[runs.again]\nsteps = 2\n")
    for runs, edit in enumerate(("return ", "return 0.5 * "), start=1):
        script.write_text(script.read_text().replace("return ", edit))
        runpy.run_path(script)
        ablate(data, out, config=plan, seeds=1, controls=False, init=earlier, size=64, batch_size=2)
        assert len(list(out.glob("runs/*"))) == runs
