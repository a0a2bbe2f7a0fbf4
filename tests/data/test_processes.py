import os
import sys

import pytest

from msnet.data import open_dataset
from msnet.data.reading import processes as module
from msnet.data.reading.processes import Processes
from tests.toys import write_scenes


def test_calls_run_in_one_other_process_that_ends_with_the_block():
    with Processes(4) as processes:
        other = processes.call(os.getpid)
        assert other != os.getpid()
        with pytest.raises(ValueError, match="invalid literal"):
            processes.call(int, "x")
        assert processes.call(os.getpid) == other
    if os.name == "posix":
        with pytest.raises(ProcessLookupError):
            os.kill(other, 0)


@pytest.mark.parametrize("program", ["qgis", "python-that-is-gone"])
def test_without_an_interpreter_the_work_is_done_here(program, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(tmp_path / program))
    with Processes(4) as processes:
        assert processes.call(os.getpid) == os.getpid()


def test_a_folder_reads_the_same(tmp_path, monkeypatch):
    monkeypatch.setattr(module, "_FEWEST_JOBS", 1)
    folder = write_scenes(tmp_path, {"": 4})
    with Processes(3) as processes:
        found = open_dataset(folder, processes=processes)
        assert processes._idle
    assert found.splits == open_dataset(folder).splits
