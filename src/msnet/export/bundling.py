"""Joining a module and all of MSNet that it imports into one ordinary Python file.

Imports at the top of a module are followed, through any `__init__`, to the module that defines the name.
Imports inside a function or under TYPE_CHECKING are not, so that is where torch and the CRF belong.
Video is the exception: its modules come along, and their libraries are imported when it is first used.
The modules keep their text and share one namespace; a name that is taken gains its module's as a suffix.
"""

import ast
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

_PACKAGE = Path(__file__).parents[1]
_VIDEO, _VIDEO_LIBRARIES = "msnet.inference.video.", ("av", "cv2")
_IMPORT_VIDEO = "import_video_libraries()"


class Origin(NamedTuple):
    """Where a name is defined. With no `name` it is the module itself."""

    module: str
    name: str | None = None


def bundle(entry: str, stand_ins: Mapping[str, str]) -> str:
    """The file's text. `stand_ins` maps modules that must stay out to the ones that take their place."""
    return _Bundle(stand_ins).text(entry)


class _Module:
    """A module's source, with what it defines and what it imports."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.source = _source_file(name).read_text(encoding="utf-8")
        self.tree = ast.parse(self.source)
        self.defined: list[str] = []
        self.imported: dict[str, Origin] = {}
        self.dropped: list[ast.stmt] = []
        self.video_imports: list[ast.stmt] = []  # inside functions
        for statement in self.tree.body:
            if isinstance(statement, ast.Import | ast.ImportFrom):
                self.imported.update(_imports(statement))
                self.dropped.append(statement)
            elif ast.unparse(statement).startswith(("if TYPE_CHECKING:", "__all__ =")):
                self.dropped.append(statement)
            else:
                self.defined.extend(_definitions(statement))
                for node in ast.walk(statement):
                    if isinstance(node, ast.ImportFrom) and str(node.module).startswith(_VIDEO):
                        self.imported.update(_imports(node))
                        self.video_imports.append(node)

    def attributes_of(self, name: str) -> list[str]:
        """Every `x` that the source reads as `name.x`."""
        found = set()
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id == name:
                found.add(node.attr)
        return sorted(found)

    def body(self, renames: Mapping[str, str]) -> str:
        """The source without its imports, and with `renames` applied to the module's own names."""
        lines = self.source.encode().splitlines(keepends=True)  # ast counts columns in bytes
        places = set()
        for name in renames:
            for line, column in _uses(self.tree, name):
                places.add((line, column, name))
        for line, column, name in sorted(places, reverse=True):
            before, after = lines[line - 1][:column], lines[line - 1][column:]
            lines[line - 1] = before + re.sub(rf"\b{name}\b", renames[name], after.decode(), count=1).encode()
        for statement in self.dropped + self.video_imports:
            for line in range(statement.lineno - 1, statement.end_lineno or 0):
                lines[line] = b""
        for statement in self.video_imports:
            lines[statement.lineno - 1] = f"{' ' * statement.col_offset}{_IMPORT_VIDEO}\n".encode()
        return re.sub(r"\n{4,}", "\n\n\n", b"".join(lines).decode()).strip()


class _Bundle:
    def __init__(self, stand_ins: Mapping[str, str]) -> None:
        self._stand_ins = stand_ins
        self._modules: dict[str, _Module] = {}
        self._included: list[_Module] = []  # each after those that it imports
        self._names: dict[Origin, str] = {}  # in the file

    def text(self, entry: str) -> str:
        self._include(self._module(entry))
        for module in reversed(self._included):  # the entry chooses its names first
            for name in module.defined:
                self._name(Origin(module.name, name), name)
        sections = []
        for module in self._included:
            sections.append(self._section(module))
        imports, for_video = [], {}
        for origin, name in self._names.items():
            if origin.module.partition(".")[0] in _VIDEO_LIBRARIES:
                for_video[name] = _import_line(origin, name)
            elif not _is_ours(origin.module):
                imports.append(_import_line(origin, name))
        if for_video:
            lines = [f"def {_IMPORT_VIDEO} -> None:", f"global {', '.join(for_video)}", *for_video.values()]
            sections.insert(0, f"{' = '.join(for_video)} = None\n\n\n" + "\n    ".join(lines))
        imports.sort(key=lambda line: ("__future__" not in line, line.startswith("from"), line))
        manual = ast.get_docstring(self._module(entry).tree)
        return "\n\n\n".join([f'"""{manual}\n"""\n\n' + "\n".join(imports), *sections]) + "\n"

    def _module(self, name: str) -> _Module:
        name = self._stand_ins.get(name, name)
        if name not in self._modules:
            self._modules[name] = _Module(name)
        return self._modules[name]

    def _include(self, module: _Module) -> None:
        if module in self._included:
            return
        for name, imported in module.imported.items():
            origin = self._resolve(imported)
            if not _is_ours(origin.module):
                continue
            for member in [origin.name] if origin.name else module.attributes_of(name):
                home = self._resolve(Origin(origin.module, member)).module
                self._include(self._module(home))
        self._included.append(module)

    def _resolve(self, origin: Origin) -> Origin:
        """Follow a name through the modules that only pass it on."""
        if origin.name is None or not _is_ours(origin.module):
            return origin
        module = self._module(origin.module)
        if origin.name in module.defined:
            return Origin(module.name, origin.name)
        passed_on: dict[str, Origin] = {}
        for node in ast.walk(module.tree):  # also under TYPE_CHECKING, where lazy names are listed
            if isinstance(node, ast.Import | ast.ImportFrom):
                passed_on.update(_imports(node))
        if passed_on.get(origin.name, origin) == origin:
            return Origin(f"{origin.module}.{origin.name}")  # a module in this package
        return self._resolve(passed_on[origin.name])

    def _name(self, origin: Origin, wanted: str) -> str:
        if origin not in self._names:
            name = wanted
            for part in reversed(origin.module.split(".")):
                if name not in self._names.values():
                    break
                name = f"{name}_{part}"
            self._names[origin] = name
        return self._names[origin]

    def _section(self, module: _Module) -> str:
        renames, namespaces = {}, []
        for name in module.defined:
            renames[name] = self._names[Origin(module.name, name)]
        for name, imported in module.imported.items():
            origin = self._resolve(imported)
            if origin.name is None and _is_ours(origin.module):
                self._name(Origin("types", "SimpleNamespace"), "SimpleNamespace")
                renames[name] = self._name(Origin(module.name, name), name)
                namespaces.append(self._namespace(renames[name], origin.module, module.attributes_of(name)))
            else:
                renames[name] = self._name(origin, name)
        heading = [f"# {'=' * 20} {module.name} {'=' * 20}"]
        manual = ast.get_docstring(module.tree)
        if manual:
            module.dropped.append(module.tree.body[0])
        if manual and module is not self._included[-1]:
            heading.extend(f"# {line}".rstrip() for line in manual.splitlines())
        changed = {old: new for old, new in renames.items() if old != new}
        return "\n\n".join(["\n".join(heading), *namespaces, module.body(changed)])

    def _namespace(self, name: str, module: str, attributes: list[str]) -> str:
        """What `from msnet import images` becomes, so that `images.writing` still reads as it did."""
        pairs = []
        for attribute in attributes:
            pairs.append(f"{attribute}={self._names[self._resolve(Origin(module, attribute))]}")
        return f"{name} = SimpleNamespace({', '.join(pairs)})"


def _is_ours(module: str) -> bool:
    return module.partition(".")[0] == "msnet"


def _source_file(module: str) -> Path:
    """Found by its path, since importing it might load torch."""
    path = _PACKAGE.joinpath(*module.split(".")[1:])
    return path / "__init__.py" if path.is_dir() else path.with_suffix(".py")


def _imports(statement: ast.Import | ast.ImportFrom) -> Iterator[tuple[str, Origin]]:
    for alias in statement.names:
        if isinstance(statement, ast.ImportFrom):
            yield alias.asname or alias.name, Origin(statement.module or "", alias.name)
        else:
            yield alias.asname or alias.name, Origin(alias.name)


def _import_line(origin: Origin, name: str) -> str:
    line = f"from {origin.module} import {origin.name}" if origin.name else f"import {origin.module}"
    return line if name == (origin.name or origin.module) else f"{line} as {name}"


def _definitions(node: ast.AST) -> Iterator[str]:
    """The names that a statement gives a value in its own scope."""
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        yield node.name
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id
    elif not isinstance(node, ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _definitions(child)


def _uses(node: ast.AST, name: str) -> Iterator[tuple[int, int]]:
    """The line and column from which each mention of the module's `name` is the next word of that spelling."""
    if isinstance(node, ast.Name) and node.id == name:
        yield node.lineno, node.col_offset
    if isinstance(node, ast.FunctionDef | ast.Lambda):
        parameters = [each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)]
        if name in parameters:
            return
    for child in ast.iter_child_nodes(node):
        if isinstance(node, ast.Module) and getattr(child, "name", None) == name:
            yield child.lineno, 0  # type: ignore[attr-defined]
        is_field = isinstance(node, ast.ClassDef) and isinstance(child, ast.Assign | ast.AnnAssign)
        for line, column in _uses(child, name):
            if not is_field or (line, column) != (child.lineno, child.col_offset):  # type: ignore[attr-defined]
                yield line, column
