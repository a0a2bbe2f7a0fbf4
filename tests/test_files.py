import errno
import hashlib
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from msnet import files
from msnet.files import OutputFolder, OverwriteError, WriteError


def run(out, outputs, text="mask", **options):
    folder = OutputFolder(out, **options)
    folder.claim({out / name: source for name, source in outputs.items()})
    for name, source in outputs.items():
        with folder.writing(out / name, source, {"text": text}) as scratch:
            scratch.write_text(text)


def visible(folder):
    return {path.name: path.read_text() for path in folder.glob("[!.]*")}


def test_the_same_command_runs_again_but_another_input_is_refused(tmp_path):
    out, monday, tuesday = tmp_path / "p", tmp_path / "monday/1.jpg", tmp_path / "tuesday/1.jpg"
    run(out, {"1.png": monday}, "first")
    run(out, {"1.png": monday}, "second")
    with pytest.raises(OverwriteError, match=r"monday.*tuesday.*--overwrite"):
        run(out, {"2.png": tmp_path / "2.jpg", "1.png": tuesday})
    assert visible(out) == {"1.png": "second"}
    run(out, {"1.png": tuesday}, "third", overwrite=True)
    assert OutputFolder(out).find(out / "1.png")["text"] == "third"


def test_a_project_that_was_moved_is_recognised(tmp_path):
    run(tmp_path / "a/out", {"1.png": tmp_path / "a/1.jpg"})
    (tmp_path / "a").rename(tmp_path / "b")
    run(tmp_path / "b/out", {"1.png": tmp_path / "b/1.jpg"}, "again")
    assert visible(tmp_path / "b/out") == {"1.png": "again"}


@pytest.mark.parametrize("ours_once", [False, True])
def test_a_users_file_is_kept(tmp_path, ours_once):
    path = tmp_path / "report.html"
    for _ in range(2 * ours_once):
        with files.writing_file(path) as scratch:
            scratch.write_text("ours")
    path.write_text("mine")
    with pytest.raises(OverwriteError, match=r"report\.html"):
        files.claim_file(path)
    OutputFolder(tmp_path).remove(path)
    assert path.read_text() == "mine"
    with files.writing_file(path, overwrite=True) as scratch:
        scratch.write_text("new")
    assert path.read_text() == "new"


def test_a_file_saved_during_the_work_is_kept(tmp_path):
    with pytest.raises(OverwriteError), files.writing_file(tmp_path / "a") as scratch:
        scratch.write_text("ours")
        (tmp_path / "a").write_text("mine")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_overwrite_spares_inputs_and_folders(tmp_path):
    (tmp_path / "1.png").write_text("photo")
    (tmp_path / "link.png").symlink_to("1.png")
    for source in ("1.png", "link.png"):
        with pytest.raises(OverwriteError, match="an input"):
            run(tmp_path, {"1.png": tmp_path / source}, overwrite=True)
    with pytest.raises(OverwriteError, match="not a file"):
        files.claim_file(tmp_path, overwrite=True)


def test_two_models_outputs_never_mix(tmp_path):
    out, one, two = tmp_path / "p", tmp_path / "1.jpg", tmp_path / "2.jpg"
    run(out, {"1.png": one, "1_overlay.jpg": one, "2.png": two}, "a", model="a")
    with pytest.raises(OverwriteError, match="another model"):
        run(out, {"1.png": one}, "b", model="b")
    assert set(visible(out).values()) == {"a"}
    run(out, {"1.png": one, "2.png": two}, "b", model="b")
    assert visible(out) == {"1.png": "b", "2.png": "b"}
    (out / "1.png").write_text("corrected")
    run(out, {"3.png": tmp_path / "3.jpg"}, "c", model="c", overwrite=True)
    assert visible(out) == {"1.png": "corrected", "3.png": "c"}


def test_the_first_releases_record_is_read(tmp_path):
    (tmp_path / "1.png").write_text("old")
    entry = {"file": "1.png", "sha256": hashlib.sha256(b"old").hexdigest(), "key": "k"}
    (tmp_path / ".msnet-predictions.jsonl").write_text("\n" + json.dumps(entry) + '\n{"file": "2')
    assert OutputFolder(tmp_path).find(tmp_path / "1.png")["key"] == "k"
    run(tmp_path, {"1.png": tmp_path / "1.jpg"}, "new", model="m")
    assert visible(tmp_path) == {"1.png": "new"}


def test_threads_lose_no_line(tmp_path):
    folder = OutputFolder(tmp_path)

    def write(number):
        with folder.writing(tmp_path / str(number), facts={"number": number}) as scratch:
            scratch.write_text(str(number))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(write, range(100)))
    again = OutputFolder(tmp_path)
    assert [again.find(tmp_path / str(number))["number"] for number in range(100)] == list(range(100))


def test_a_full_disk_names_the_real_file(tmp_path):
    path = tmp_path / "mask.png"
    with pytest.raises(WriteError) as caught, files.writing_file(path) as outer, files.replacing(outer):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert str(caught.value).startswith(f"Could not write {path}: No space left on device. Free some")
    assert caught.value.errno == errno.ENOSPC
    with pytest.raises(FileNotFoundError), files.replacing(path):
        (tmp_path / "input.jpg").read_bytes()


def test_only_a_dead_process_s_scratch_is_cleared(tmp_path):
    """The killed process loads files.py alone, as the exported runner does."""
    (tmp_path / ".a.partial.txt").write_text("mine")
    code = (
        "import os, pathlib, runpy, sys\n"
        "with runpy.run_path(sys.argv[1])['replacing'](pathlib.Path('a.txt')) as scratch:\n"
        "    scratch.touch(); os._exit(0)"
    )
    subprocess.run([sys.executable, "-IS", "-c", code, Path(files.__file__)], cwd=tmp_path, check=True)
    assert len(list(tmp_path.iterdir())) == 2
    with files.replacing(tmp_path / "a.txt") as scratch:
        scratch.touch()
        files.clear_scratch(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [".a.partial.txt", "a.txt"]
