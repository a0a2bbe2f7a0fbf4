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
