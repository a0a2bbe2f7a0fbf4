"""From what the label files hold to the class table."""

from collections.abc import Mapping, Sequence
from itertools import chain

from msnet.classes import MAX_CLASSES, ClassTable, Key, Reading
from msnet.data.classes.building import build_table
from msnet.data.classes.class_files import ClassList, ListedClass
from msnet.data.classes.encoding import count_keys, palettes_mean_colours
from msnet.data.classes.instances import require_classes_not_instances
from msnet.data.classes.keys import has_colours, values_of
from msnet.data.classes.known import reading_for, reads_colours
from msnet.data.classes.soft_edges import sharpen
from msnet.data.classes.strays import settle_strays
from msnet.data.options import DataOptions
from msnet.data.problems import Findings
from msnet.data.reading.scan import Facts
from msnet.errors import DataError


def new_table(
    splits: Mapping[str, Sequence[Facts]],
    given: ClassList | None,
    own: ClassList | None,
    options: DataOptions,
    findings: Findings,
) -> tuple[ClassTable, tuple[ListedClass, ...]]:
    """The table, and a class list that gives it. `given` is the user's list, and `own` the folder's."""
    facts = list(chain.from_iterable(splits.values()))
    declared = given or own
    entries = declared.entries if declared else ()
    without_colour = sum(entry.colour is None for entry in entries)
    values = _values(declared) or range(without_colour)
    total = count_keys(facts, palettes_mean_colours(facts, values))
    if total.by_colour and any(map(_has_palette, facts)):
        findings.decide(
            "Palette masks are read by colour, since their indices are not the same in all masks."
        )
    if len(total.levels) > len(entries) + 2 and not total.lossy:
        require_classes_not_instances(facts, total)
    sharpen(total, _keys(declared, options), findings)
    if len(total.pixels) > MAX_CLASSES:
        raise DataError(f"The masks hold over {MAX_CLASSES} different values, the limit. Are they class ids?")
    options = settle_strays(facts, total, values, options, findings)
    seen = total.pixels
    if "test" in splits and len(splits) > 1 and not total.tolerance:
        rest: list[Facts] = []
        for name, group in splits.items():
            if name != "test":
                rest += group
        seen = count_keys(rest, total.by_colour, colours=has_colours(seen)).pixels
    if not given:
        own = None  # it is the declared list
    return build_table(total, seen, declared, own, options, findings)


def reading_by_table(
    classes: ClassTable,
    facts: Sequence[Facts],
    declared: ClassList | None,
    options: DataOptions,
    findings: Findings,
) -> Reading:
    """This folder's own way into a model's table."""
    total = count_keys(facts, reads_colours(classes, facts, _values(declared)))
    models_keys = []
    for key in classes.reading.rows:
        if isinstance(key, int | tuple):
            models_keys.append(key)
    sharpen(total, _keys(declared, options) or models_keys, findings)
    return reading_for(classes, total, declared, options, findings)


def _has_palette(fact: Facts) -> bool:
    return any(census.kind == "palette" for census in fact.census)


def _values(declared: ClassList | None) -> list[int]:
    if declared is None:
        return []
    return values_of(declared.entries)


def _keys(declared: ClassList | None, options: DataOptions) -> list[Key]:
    """The values and colours that are said to be classes."""
    keys: list[Key] = [*_values(declared)]
    if declared:
        keys += [entry.colour for entry in declared.entries if entry.colour]
    for token in options.keep:
        if isinstance(token, int):
            keys.append(token)
    return keys
