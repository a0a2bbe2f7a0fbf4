import os
import subprocess
import sys

import pytest

from msnet.cli import main
from msnet.progress import note
from msnet.terminal import printable
from tests.data.builders import folder, valued

NAME = "a\x1b[2J\x9b\u202e\udcffz"
SPELT = r"a\x1b[2J\x9b\u202e\udcffz"


def test_codes_are_spelt_out_and_writing_is_kept(capsys):
    note(NAME)
    assert capsys.readouterr().err == SPELT + "\n"
    words = "道路\tمی\u200cروم\n👩\u200d🔬"
    assert printable(words) == words


@pytest.mark.parametrize("arguments", [["check", NAME], ["check", ".", NAME], [NAME]])
def test_errors_hold_no_codes(capsys, arguments):
    with pytest.raises(SystemExit):
        main(arguments)
    error = capsys.readouterr().err
    assert "[2J" in error
    assert not set(error) & set("\x1b\x9b\u202e")


def test_a_narrow_encoding_and_a_closed_pipe(tmp_path):
    folder(tmp_path, valued(0, 1))
    (tmp_path / "classes.txt").write_text("背景\n道路\n", encoding="utf-8")
    command = [sys.executable, "-m", "msnet", "check", tmp_path]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONIOENCODING": "ascii"}, capture_output=True, check=True
    )
    assert rb"\u9053\u8def" in done.stdout
    reading, writing = os.pipe()
    os.close(reading)
    done = subprocess.run(command, stdout=writing, stderr=subprocess.PIPE, check=False)
    os.close(writing)
    assert b"Error" not in done.stderr
