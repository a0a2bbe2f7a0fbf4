import csv
import json
import struct
import zlib

import numpy as np
import pytest
from PIL import Image

from msnet.cli import main
from tests.data.builders import COLOURS, folder, labels_of, names_at, photo, read, save, valued


def check(capsys, *arguments):
    """The exit status, and standard output."""
    try:
        main(["check", *map(str, arguments)])
    except SystemExit as stop:
        return stop.code, capsys.readouterr().out
    return 0, capsys.readouterr().out


def test_json(tmp_path, capsys):
    masks = valued(0, 4, 11)
    folder(tmp_path / "train", masks[:2])
    folder(tmp_path / "val", masks[2:])
    status, out = check(capsys, tmp_path, "--json", "--ignore", "11")
    result, counts = json.loads(out), np.bincount(np.ravel(masks))
    assert (status, result["pairs"], result["ignored"], result["problems"]) == (0, 3, [11], [])
    assert {row["value"]: row["share"] for row in result["classes"]} == {
        v: counts[v] / counts[:5].sum() for v in (0, 4)
    }


def test_problems_set_the_status_and_keep_the_json(tmp_path, capsys):
    status, out = check(capsys, tmp_path, "--json")
    assert (status, json.loads(out)["pairs"]) == (1, 0)
    header = b"IHDR" + struct.pack(">IIBBBBB", 30_000, 30_000, 8, 0, 0, 0, 0)
    chunks = [struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in (header, b"IDAT")]
    (folder(tmp_path, valued(0, 1)) / "images/1.png").write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))
    status, out = check(capsys, tmp_path)
    assert status == 1 and "1.png" in out and "100 million pixels" in out


def shapes(root):
    for name in "ab":
        save(root / f"{name}.jpg", photo(name))
        boxes = [
            {"label": label, "shape_type": "rectangle", "points": [[x, 0], [x + 9, 20]]}
            for label, x in (("=cat", 0), ("dog", 15), ("fox", 30))
        ]
        save(root / f"{name}.json", {"shapes": boxes})


def polygons(root):
    save(root / "a.jpg", photo(0))
    save(root / "a.txt", "".join(f"{n} 0.{n}1 0 0.{n}9 0 0.{n}9 1\n" for n in range(3)))


@pytest.mark.parametrize(
    "write",
    [
        lambda root: folder(root, valued(0, 3, 7, 9, 255)),
        lambda root: folder(root, valued(*COLOURS)),
        lambda root: folder(root, valued((0, 0, 0, 0), *((*colour, 255) for colour in COLOURS[1:]))),
        shapes,
        polygons,
    ],
)
def test_the_class_table_goes_through_a_spreadsheet(tmp_path, capsys, write):
    root, path = tmp_path / "data", tmp_path / "table.csv"
    write(root)
    before = read(root)
    assert check(capsys, root, "--write-classes", path)[0] == 0
    again = read(root, classes=path)
    assert (again.classes.names, again.classes.values) == (before.classes.names, before.classes.values)
    assert np.array_equal(labels_of(again), labels_of(before))

    lines = list(csv.reader(path.read_text("utf-8-sig").splitlines()))
    assert not any(cell.startswith("=") for line in lines for cell in line)
    old = [line[2].lstrip("'") for line in lines[1:5]]
    lines[1][2], lines[2][2], lines[4][2], lines[3][3] = "Grün", "both", "both", "X"
    path.write_bytes("\r\n".join(";".join(line) for line in lines).encode("cp1252"))
    new = dict(zip([*old, "-"], ["Grün", "both", "-", "both", "-"], strict=True))
    edited = read(root, classes=path)
    for dataset in (edited, read(root, edited.classes)):
        assert (names_at(dataset) == np.vectorize(new.get, otypes=[object])(names_at(before))).all()


def test_the_sheet_shows_the_classes_and_replaces_nothing(tmp_path, capsys):
    folder(tmp_path / "data", valued(*COLOURS))
    assert check(capsys, tmp_path / "data", "--sheet", tmp_path / "sheet.png")[0] == 0
    shown = {colour for _, colour in Image.open(tmp_path / "sheet.png").getcolors(10**6)}
    assert shown >= set(map(tuple, COLOURS.tolist()))
    mask = tmp_path / "data/masks/0.png"
    content = mask.read_bytes()
    assert check(capsys, tmp_path / "data", "--sheet", mask)[0] == 1
    assert mask.read_bytes() == content
    assert check(capsys, tmp_path / "data", "--sheet", mask, "--overwrite")[0] == 1
    assert mask.read_bytes() == content


def test_only_an_unchanged_table_is_written_again(tmp_path, capsys):
    command = folder(tmp_path / "data", valued(0, 1)), "--write-classes", tmp_path / "table.csv"
    assert [check(capsys, *command)[0] for _ in range(2)] == [0, 0]
    save(tmp_path / "table.csv", "edited")
    assert (check(capsys, *command)[0], (tmp_path / "table.csv").read_text()) == (1, "edited")
    assert check(capsys, *command, "--overwrite")[0] == 0
    assert "class 1" in (tmp_path / "table.csv").read_text()


def test_unused_files_share_one_line(tmp_path, capsys):
    notes = [str(save(folder(tmp_path, valued(0, 1)) / f"notes/{n}.doc", "")) for n in range(5)]
    assert check(capsys, tmp_path)[1].count("Not used (5)") == 1
    assert [group["items"] for group in json.loads(check(capsys, tmp_path, "--json")[1])["unused"]] == [notes]
