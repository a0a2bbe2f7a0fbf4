"""The command as a whole."""

import subprocess
import sys

import pytest

from msnet.cli import main
from msnet.models import MODELS


def test_help_loads_no_heavy_library():
    code = "import sys; from msnet.cli import main; main(['--help']); print(*sys.modules)"
    words = subprocess.run(
        [sys.executable, "-c", code], check=True, capture_output=True, text=True
    ).stdout.split()
    assert {"train", "predict", "evaluate", "check"} <= set(words)
    assert not {"torch", "numba", "timm", "scipy"} & set(words)


def test_models_lists_the_table(capsys):
    main(["models"])
    assert set(MODELS) <= set(capsys.readouterr().out.split())


def test_a_users_mistake_has_no_traceback(tmp_path, capsys):
    with pytest.raises(SystemExit) as caught:
        main(["train", str(tmp_path / "nowhere"), "--out", str(tmp_path / "run")])
    assert caught.value.code == 1
    assert "nowhere" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flag", "value", "end"), [("--time", "soon", "1h30m."), ("--steps", "0", "than 0.")]
)
def test_a_wrong_value_is_one_plain_line(flag, value, end, capsys):
    with pytest.raises(SystemExit):
        main(["train", "data", "--out", "run", flag, value])
    [line] = capsys.readouterr().err.splitlines()
    assert flag in line and line.endswith(end)


def test_first_use_leaves_pythons_random_numbers_alone():
    code = "import random, msnet; was = random.getstate(); msnet.load; print(was == random.getstate())"
    done = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True)
    assert done.stdout.strip() == "True"
