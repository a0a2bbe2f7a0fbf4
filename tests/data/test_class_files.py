import random

import pytest

from msnet.data.classes.class_files import read_class_file
from msnet.data.text import read_text
from msnet.errors import DataError

RED, BLUE = (200, 30, 30), (0, 0, 255)


def entries(path, text, encoding="utf-8"):
    path.write_bytes(text.encode(encoding))
    return [(entry.name, entry.value, entry.colour) for entry in read_class_file(path).entries]


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".csv", "id,name\n3,Straße\n10,big tree\n"),
        (
            ".csv",
            "sep=;\r\nClasses;;\r\n;;\r\nNAME;Pixel Value;\r\nStraße;3,0;\r\n;;\r\nbig tree ; 10;\r\n",
        ),
        (".csv", '"Class"\t"Description"\n"3"\t"Straße"\n"10"\t"big tree"'),
        (".csv", "Wert;Bezeichnung\n3;Straße\n10;big tree"),
        (".csv", "Pixel Value, Class\n3, Straße\n10, big tree"),
        (".csv", "Straße,3\nbig tree,10"),
        (".txt", "# classes\n3: Straße\n10: big tree"),
        (".txt", "id name\n3 Straße\n10 big tree"),
        (".txt", "Straße = 3\nbig tree = 10"),
        (".json", '{"3": "Straße", "10": "big tree"}'),
        (".json", '{"labels": {"Straße": 3, "big tree": 10}}'),
        (".json", '[{"id": 3, "name": "Straße"}, {"id": 10, "name": "big tree"}]'),
        (".yaml", "names:\n  3: Straße\n  10: big tree"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_values_and_names(tmp_path, suffix, text, encoding):
    assert entries(tmp_path / f"c{suffix}", text, encoding) == [("Straße", 3, None), ("big tree", 10, None)]


@pytest.mark.parametrize(
    ("suffix", "text"),
    [
        (".csv", "name, r, g, b, class_11\nStraße,200, 30, 30, 1\nbig tree,0,0,255,0"),
        (".csv", 'name,color\nStraße,"200,30,30"\nbig tree,"(0, 0, 255)"'),
        (".csv", "colour;name\n#C81E1E;Straße\n0000ff;big tree"),
        (".txt", "# label:color_rgb:parts:actions\nStraße:200,30,30::\nbig tree:0,0,255:leaf:"),
        (".txt", "200 30 30\tStraße\n0 0 255\t\tbig tree"),
        (".txt", "#c81e1e Straße\n#0000ff big tree"),
        (
            ".json",
            '{"classes": [{"title": "Straße", "color": "#C81E1E"}, {"title": "big tree", "color": [0,0,255]}]}',
        ),
    ],
)
def test_colours_and_names(tmp_path, suffix, text):
    assert entries(tmp_path / f"c{suffix}", text) == [("Straße", None, RED), ("big tree", None, BLUE)]


def test_values_colours_and_names_with_no_header(tmp_path):
    expected = [("a", 0, RED), ("b", 1, BLUE)]
    assert entries(tmp_path / "c.txt", "0,a,200,30,30\n1,b,0,0,255") == expected
    assert entries(tmp_path / "c.txt", "0 200 30 30 a\n1 0 0 255 b") == expected


@pytest.mark.parametrize(
    "names",
    [
        ["class 1", "class 2"],
        ["sky", "3d sign", "route 66"],
        ["building, edifice", "sky"],
        ["笔钡鄂固笔钡鄂", "árvore"],
        ["x"],
    ],
)
def test_names_alone(tmp_path, names):
    assert entries(tmp_path / "c.txt", "\n".join(names)) == [(name, None, None) for name in names]


def test_yaml_names_stay_text(tmp_path):
    assert [name for name, _, _ in entries(tmp_path / "c.yaml", "names: [no, on, 1.10]")] == [
        "no",
        "on",
        "1.10",
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "names no class"),
        ("id,name", "no class below it"),
        ("r,g,b\n1,2,3", "no column headed 'name'"),
        ("id,name\n#REF!,a\n1,b", "'#REF!' stands"),
        ("id,name\n1,a\n1,b", "1 is both 'a' and 'b'"),
        ("id,name\n1.5,a", "'1.5' stands where a mask value belongs"),
        ("id,name\n1,a\n,b", "'b' has no value"),
        ("id,name\n1,a\n2,", "has no name"),
        ("name,r,g,b\na,1,2,300", "is not a colour"),
        ("id,name,ignore\n1,a,maybe", "neither yes nor no"),
    ],
)
def test_faults_are_named(tmp_path, text, cause):
    with pytest.raises(DataError, match=cause):
        entries(tmp_path / "c.csv", text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_any_names_survive_their_encoding(tmp_path, encoding):
    rng = random.Random(0)
    letters = (
        "aäéñÖßç€°µ" if encoding == "cp1252" else "aü" + "".join(map(chr, range(0x4E00, 0x9FFF, 7))) + "яقक"
    )
    for _ in range(300):
        text = rng.choice(["", "a", "value,name\n0,"]) + " ".join(rng.choices(letters, k=rng.randint(1, 6)))
        (tmp_path / "names.txt").write_bytes(text.encode(encoding))
        assert read_text(tmp_path / "names.txt") == text
