from types import SimpleNamespace

import pytest

import msnet
from tests.verdicts.parts import trained_run, write_parts


@pytest.fixture(scope="session")
def line(tmp_path_factory):
    """A run with a rule for "flaw", its data, and new images."""
    folder = tmp_path_factory.mktemp("line")
    data = write_parts(folder / "data", {"train": 8, "val": 40, "test": 6})
    run = trained_run(folder / "run", data)
    fitted = msnet.tune_threshold(run, data, "flaw", 0.05, precision="fp32")
    return SimpleNamespace(run=run, data=data, fitted=fitted, new=data / "images/test")
