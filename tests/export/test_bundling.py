import ast
import builtins
import importlib.util
import symtable
import sys

from msnet.export import bundling, write_runner


def test_the_runner_needs_three_packages_and_defines_every_name_that_it_uses(tmp_path):
    source = write_runner(tmp_path).read_text(encoding="utf-8")
    packages = set()
    for statement in ast.parse(source).body:
        if isinstance(statement, ast.Import | ast.ImportFrom):
            packages.add(ast.unparse(statement).split()[1].partition(".")[0])
    assert packages - sys.stdlib_module_names == {"numpy", "PIL", "onnxruntime"}

    top = symtable.symtable(source, "runner", "exec")
    known = {each.get_name() for each in top.get_symbols() if each.is_local()} | set(dir(builtins))
    scopes = [top]
    for scope in scopes:
        scopes += scope.get_children()
        used = {each.get_name() for each in scope.get_symbols() if each.is_global()}
        assert {name for name in used - known if not name.startswith("__")} == set()


def test_modules_that_share_names_keep_their_own(tmp_path, monkeypatch):
    sources = {
        "__init__.py": "",
        "room/__init__.py": "import torch\nfrom msnet.room.inner import size\n",
        "room/inner.py": "from math import floor\n_SIDE = 2.5\ndef size():\n    return floor(_SIDE)\n",
        "other.py": (
            "_SIDE = 7\ndef floor(size=_SIDE):\n    return f'é{size} {_SIDE}'\n"
            "class Box:\n    _SIDE: int = _SIDE + 1\n"
            "def size(_SIDE):\n    return floor(_SIDE)\n"
        ),
        "entry.py": (
            '"""Manual."""\nfrom msnet import other\nfrom msnet.room import size\n_SIDE = 1\n'
            "result = _SIDE, size(), other.floor(), other.size(_SIDE=3), other.Box._SIDE\n"
        ),
    }
    (tmp_path / "room").mkdir()
    for name, source in sources.items():
        (tmp_path / name).write_text(source, encoding="utf-8")
    monkeypatch.setattr(bundling, "_PACKAGE", tmp_path)
    text, names = bundling.bundle("msnet.entry", {}), {}
    exec(text, names)
    assert names["result"] == (1, 2, "é7 7", "é3 7", 8)
    assert "torch" not in text


def test_the_runner_loads_from_its_path_alone(tmp_path):
    spec = importlib.util.spec_from_file_location("copied_runner", write_runner(tmp_path))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    assert callable(module.Runner)
