"""Which attribute of the shapes holds their classes."""

import re
from collections import defaultdict
from collections.abc import Sequence

from msnet.data.classes.class_files import ClassList, ListedClass
from msnet.data.formats.vector.layers import QUPATH_CLASS, Attributes, VectorLayer
from msnet.data.problems import listing
from msnet.errors import DataError

_CLASS = re.compile(
    r"(class(ification|es)?|label|category|landcover|landuse|lulc|lc)(name|nam|id|code|value)?"
)
_CLASS_VALUE = re.compile(r"value|code|(class|label|category)(id|code|value)")
_FEW = 20
_NO_CLASS = re.compile(r"fid|.*objectid|gid|uuid|osmid|.*(area|length|leng|perimeter).*|objecttype|islocked")


def class_column(layers: Sequence[VectorLayer], asked: str | None) -> str | None:
    """None where each layer is one class. Raises DataError where the user must say."""
    rows = _rows_of(layers)
    values: dict[str, list[str | int]] = defaultdict(list)
    for row in rows:
        for name, value in row.items():
            values[name].append(value)
    if asked:
        for name in values:
            if name.casefold() == asked.casefold():
                return name
        if asked.casefold() == "none" or not rows:
            return None
        raise _ask(layers, f"have no attribute {asked}. They have", values)
    if any(layer.is_qupath for layer in layers):
        if QUPATH_CLASS in values:
            return QUPATH_CLASS
        return None

    candidates = [name for name in values if _CLASS.fullmatch(_plain(name))]
    is_named_so = bool(candidates)
    if not candidates:
        candidates = [name for name in values if _could_be_classes(name, values[name], layers)]
        candidates = [name for name in candidates if len(set(values[name])) > 1] or candidates
    if not candidates:
        return None
    # A class's name and its number say the same, and the name says it better.
    best = min(candidates, key=lambda name: isinstance(values[name][0], int))
    repeats = len(set(values[best])) < len(values[best])  # or they may be the shapes' own names
    could_name = isinstance(values[best][0], str) or _plain(best) in ("id", "value", "code")
    is_likely = is_named_so or (repeats and could_name)
    if is_likely and all(_say_the_same(rows, best, other) for other in candidates):
        return best
    raise _ask(layers, "may have their classes in", {name: values[name] for name in candidates})


def numbered_classes(layers: Sequence[VectorLayer], column: str) -> ClassList | None:
    """The classes with their label values, where another attribute gives each name a number."""
    rows = [row for row in _rows_of(layers) if column in row]
    if not rows:
        return None
    for other in rows[0]:
        if _CLASS_VALUE.fullmatch(_plain(other)) and _say_the_same(rows, column, other):
            entries = _numbered_by(rows, column, other)
            if entries:
                return ClassList(f"the attributes {column} and {other}", entries)
    return None


def _numbered_by(rows: Sequence[Attributes], names: str, numbers: str) -> tuple[ListedClass, ...]:
    """Nothing, unless every row has a text under `names` and a label value under `numbers`."""
    entries = {}
    for row in rows:
        name, value = row[names], row.get(numbers)
        if not isinstance(name, str) or not isinstance(value, int) or value < 0:
            return ()
        if name not in entries:
            entries[name] = ListedClass(name, value)
    return tuple(entries.values())


def _rows_of(layers: Sequence[VectorLayer]) -> list[Attributes]:
    rows = []
    for layer in layers:
        rows += layer.attributes
    return rows


def _could_be_classes(name: str, values: Sequence[str | int], layers: Sequence[VectorLayer]) -> bool:
    """Classes repeat, unless there are only a few shapes. QGIS offers `id` in every new layer, and some use it."""
    if _plain(name) == "id":  # a shape's own number repeats too, but only in other layers
        distinct = 0
        for layer in layers:
            distinct += len({row.get(name) for row in layer.attributes})
        return distinct <= len(values) / 2 and len(set(values)) > 1
    if _NO_CLASS.fullmatch(_plain(name)):
        return False
    return len(set(values)) <= len(values) / 2 or (isinstance(values[0], str) and len(values) <= _FEW)


def _say_the_same(rows: Sequence[Attributes], first: str, second: str) -> bool:
    firsts = [row.get(first) for row in rows]
    seconds = [row.get(second) for row in rows]
    pairs = set(zip(firsts, seconds, strict=True))
    return len(pairs) == len(set(firsts)) == len(set(seconds))


def _ask(layers: Sequence[VectorLayer], fact: str, values: dict[str, list[str | int]]) -> DataError:
    choices = []
    for name, found in values.items():
        choices.append(f"{name} ({listing(dict.fromkeys(found), 3)})")
    return DataError(
        f"The shapes in {layers[0]} {fact}: {'; '.join(choices) or 'no attributes'}. Give --class-attribute NAME, "
        "or --class-attribute none if each layer is one class."
    )


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())
