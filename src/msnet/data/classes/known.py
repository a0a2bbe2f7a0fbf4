"""Reading a folder with a model's class table, though its own ids, palettes or names may differ."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from msnet.classes import IGNORE, ClassTable, Key, Reading, describe, fold
from msnet.data.classes.assignment import (
    ignored_beside_ids,
    is_background,
    is_void,
    match,
    means,
    near_colour,
    placeholder,
)
from msnet.data.classes.class_files import ClassList, ClassRow
from msnet.data.classes.encoding import WHITES, KeyCounts, palettes_mean_colours, where_found
from msnet.data.classes.soft_edges import BLUR
from msnet.data.labels import BACKGROUND, rows_of
from msnet.data.options import DataOptions
from msnet.data.problems import Findings, listing
from msnet.data.reading.scan import Facts


def reads_colours(classes: ClassTable, facts: Sequence[Facts], declared_values: Sequence[int]) -> bool:
    """Whether this folder's palette masks are to be read for their colours."""
    stored = classes.reading
    pairs = {
        pair
        for census in (census for fact in facts for census in fact.census if census.kind == "palette")
        for pair in zip(census.keys(False), census.keys(True), strict=True)
    }
    known = {index for index, colour in pairs if stored.row(colour) is not None and colour != (0, 0, 0)}
    if stored.by_colour:
        return bool(known) or not declared_values
    if pairs and all(colour in stored.rows for _, colour in pairs) and known:
        # The model's own colours at other indices: a tool has packed the palette.
        return any(stored.row(index) != stored.row(colour) for index, colour in pairs) and not declared_values
    return palettes_mean_colours(facts, declared_values or classes.values)


def reading_for(
    classes: ClassTable,
    total: KeyCounts,
    declared: ClassList | None,
    options: DataOptions,
    findings: Findings,
) -> Reading:
    """This folder's keys as rows of `classes`. A name in its class list counts for more than an id."""
    stored = replace(classes.reading, by_colour=classes.reading.by_colour and total.by_colour)
    lines = match(declared, total, options.ignore, Findings())[0] if declared else {}
    if declared and _is_the_models_list(declared, classes, total):
        lines = {}
    # What the run remembers is in its table already, in the terms of the folder that it trained on.
    tokens = [token for token in options.ignore if not _is_remembered(token, classes)]
    by_name = {fold(name): row for row, name in enumerate(classes.names)} if options.classes else {}
    rows: dict[Key, int] = {}
    used, moved = set(), []
    for key in total.pixels:
        plain = fold(key) if isinstance(key, str) else key
        entry = lines.get(plain)
        row = _row_by_key(key, classes, stored, total, options)
        if entry is not None:
            named = by_name.get(fold(entry.name), stored.row(entry.name))
            void = entry.ignore or (is_void(entry.name) and row is None)
            if (entry.ignore and options.classes) or (void and named is None):
                row = IGNORE
            elif named is not None:
                moved += [key] if row not in (None, named) else []
                row = named
            elif row is not None and row != IGNORE and not _may_be(entry.name, key, classes.names[row]):
                row = None
        descriptions = [entry or ClassRow("")]
        if row is not None and row != IGNORE:
            descriptions.append(ClassRow(classes.names[row], colour=classes.palette[row]))
        hits = {token for token in tokens if any(means(token, key, each) for each in descriptions)}
        if hits:
            row = IGNORE
            used |= hits
        if row is None:
            name = f' "{entry.name}"' if entry and not isinstance(key, str) else ""
            findings.fail(
                "unknown value",
                total.examples[key][0],
                f"{where_found(total, key)}{name} is none of the model's classes ({listing(classes.names)}). "
                f'Leave it out with --ignore "{describe(key)}", or give it one of those names in --classes.',
            )
        rows[plain] = IGNORE if row is None else row
    for token in tokens:
        is_name = isinstance(token, str) and not token.removeprefix("-").isdecimal()
        is_name |= classes.reading.by_colour and token != 255  # colour classes have no values of their own
        if is_name and token not in used and not any(means(token, k, ClassRow("")) for k in stored.rows):
            message = f"--ignore {token} is no class of this data or of the model ({listing(classes.names)})."
            findings.fail("unknown option value", Path(), message)
    if (
        set(total.levels) == {0, 255}
        and rows[255] == IGNORE
        and 255 not in options.ignore
        and not lines.get(255)
    ):
        _settle_white(rows, classes, total, options, findings)
    if moved and declared:
        findings.decide(f"{listing(moved)} are read by their names in {declared.source}: the model's differ.")
    by_colour = total.by_colour
    return Reading(rows, by_colour, total.tolerance, options.line_width or stored.line_width)


def _settle_white(
    rows: dict[Key, int], classes: ClassTable, total: KeyCounts, options: DataOptions, findings: Findings
) -> None:
    """Masks of only 0 and 255, for a model that ignores 255. If it has one object class, 255 may be that."""
    message = 'The masks hold only 0 and 255, and to this model 255 means "ignore"'
    if len(classes) > 2 or rows[0] != 0:
        findings.decide(f"{message} (see --classes).")
    elif 255 in options.keep:
        rows[255] = 1
    else:
        fix = f"If it marks {classes.names[1]}, give --keep 255. If it marks unlabelled pixels, give --ignore 255."
        findings.fail("two readings", total.examples[255][0], f"{message}. {fix}")


def _is_remembered(token: int | str, classes: ClassTable) -> bool:
    return any(means(token, key, ClassRow("")) for key, row in classes.reading.rows.items() if row == IGNORE)


def _may_be(name: str, key: Key, models_name: str) -> bool:
    """Whether a class that the folder calls `name` can be the one that the model has under the same key."""
    vague = [is_background(text) or is_void(text) for text in (name, models_name)]
    return placeholder(key) in (name, models_name) or all(vague) or isinstance(key, str)


def _is_the_models_list(declared: ClassList, classes: ClassTable, total: KeyCounts) -> bool:
    """Whether a list of names alone is the one the model trained on, so that no new numbering is guessed."""
    stored = classes.reading
    if any(entry.value is not None or entry.colour for entry in declared.entries) or total.drawn:
        return False
    rows = [stored.row(entry.name) for entry in declared.entries]
    if any(rows == [stored.row(at + first) for at in range(len(rows))] for first in (0, 1)):
        return True
    return rows == list(range(len(classes))) and all(key in stored.rows for key in total.levels)


def _row_by_key(
    key: Key, classes: ClassTable, stored: Reading, total: KeyCounts, options: DataOptions
) -> int | None:
    if key is None and options.undrawn == "ignore":
        return IGNORE
    row = stored.row(key)
    if key in (None, BACKGROUND):
        if row is not None and not (row == IGNORE and options.undrawn == "background"):
            return row
        named = [at for at, name in enumerate(classes.names) if is_background(name) or is_void(name)]
        dark = stored.row((0, 0, 0))
        if (
            key is None
            and dark is not None
            and classes.names[dark] not in (placeholder(0), placeholder((0, 0, 0)))
        ):
            dark = None  # 0 may well be the sky
        specks = key is None and not total.drawn and total.pixels[None] < 0.01 * total.pixels.total()
        return IGNORE if specks else named[0] if named else dark
    if row is not None or isinstance(key, str):
        return IGNORE if row is None and isinstance(key, str) and is_void(key) else row
    if isinstance(key, tuple):
        near = near_colour(key, [other for other in stored.rows if isinstance(other, tuple)])
        return stored.rows[near] if near else None
    if classes.reading.by_colour and set(total.levels) <= {c[0] for c in classes.palette if len(set(c)) == 1}:
        return classes.reading.row(key)  # colour masks that happen to show nothing but greys
    levels = set(total.levels)
    if len(classes) == 2 and classes.values[0] == 0 and levels <= {0, *WHITES} and not total.two_whites:
        return 1 if key and classes.values[1] in WHITES else None  # 0/1 and 0/255 are the same mask
    if stored.tolerance:
        return rows_of([key], replace(stored, tolerance=min(stored.tolerance, BLUR)))[0]
    return IGNORE if key in total.nodata or ignored_beside_ids(key, [*classes.values, key]) else None
