"""Reading a folder with a model's class table, though its own ids, palettes or names may differ."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from msnet.classes import IGNORE, ClassTable, Key, Reading, describe, fold
from msnet.data.classes.assignment import match
from msnet.data.classes.class_files import ClassList, ListedClass
from msnet.data.classes.encoding import WHITES, KeyCounts, palettes_mean_colours, where_found
from msnet.data.classes.keys import (
    BLACK,
    Lines,
    Token,
    folded,
    ignored_beside_ids,
    is_background,
    is_void,
    means,
    near_colour,
    placeholder,
)
from msnet.data.classes.soft_edges import BLUR
from msnet.data.labels import BACKGROUND, rows_of
from msnet.data.options import DataOptions
from msnet.data.problems import Findings, listing
from msnet.data.reading.scan import Facts


def reads_colours(classes: ClassTable, facts: Sequence[Facts], declared_values: Sequence[int]) -> bool:
    """Whether this folder's palette masks are to be read for their colours."""
    stored = classes.reading
    pairs: set[tuple[Key, Key]] = set()  # an index, and its colour
    for fact in facts:
        for census in fact.census:
            if census.kind == "palette":
                pairs.update(zip(census.keys(False), census.keys(True), strict=True))
    colours = {colour for _, colour in pairs}
    knows_some = any(stored.row(colour) is not None for colour in colours - {BLACK})
    if stored.by_colour:
        return knows_some or not declared_values
    if knows_some and colours <= stored.rows.keys():
        # The model's own colours at other indices: a tool has packed the palette.
        is_packed = any(stored.row(index) != stored.row(colour) for index, colour in pairs)
        return is_packed and not declared_values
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
    lines: Lines = {}
    if declared and not _is_the_models_list(declared, classes, total):
        lines, _ = match(declared, total, options.ignore, Findings())
    # What the run remembers is in its table already, in the terms of the folder that it trained on.
    tokens = []
    for token in options.ignore:
        if not _is_remembered(token, classes):
            tokens.append(token)
    rows: dict[Key, int] = {}
    used_tokens: set[Token] = set()
    moved = []
    for key in total.pixels:
        entry = lines.get(folded(key))
        row = _row_by_key(key, classes, stored, total, options)
        if entry is not None:
            row, has_moved = _row_by_name(key, entry, row, classes, stored, options)
            if has_moved:
                moved.append(key)
        ignoring = _tokens_for(key, entry, row, classes, tokens)
        used_tokens |= ignoring
        if row is None and not ignoring:
            _report_unknown(key, entry, classes, total, findings)
        if row is None or ignoring:
            row = IGNORE
        rows[folded(key)] = row
    for token in tokens:
        if token not in used_tokens:
            _require_known(token, classes, findings)
    is_black_and_white = set(total.levels) == {0, 255}
    if is_black_and_white and rows[255] == IGNORE and 255 not in options.ignore and 255 not in lines:
        _settle_white(rows, classes, total, options, findings)
    if moved and declared:
        findings.decide(f"{listing(moved)} are read by their names in {declared.source}: the model's differ.")
    return Reading(rows, total.by_colour, total.tolerance, options.line_width or stored.line_width)


def _row_by_name(
    key: Key, entry: ListedClass, row: int | None, classes: ClassTable, stored: Reading, options: DataOptions
) -> tuple[int | None, bool]:
    """The row of a key that the folder's list names, and whether the name overrules `row`, the key's own."""
    named = stored.row(entry.name)
    if options.classes:
        by_name = {fold(name): at for at, name in enumerate(classes.names)}
        named = by_name.get(fold(entry.name), named)
        if entry.ignore:
            return IGNORE, False
    if named is not None:
        return named, row not in (None, named)
    if entry.ignore or (row is None and is_void(entry.name)):
        return IGNORE, False
    if row is None or row == IGNORE or _may_be(entry.name, key, classes.names[row]):
        return row, False
    return None, False


def _tokens_for(
    key: Key, entry: ListedClass | None, row: int | None, classes: ClassTable, tokens: Sequence[Token]
) -> set[Token]:
    """The tokens that mean this key, as the folder or the model calls it."""
    descriptions = [entry or ListedClass("")]
    if row is not None and row != IGNORE:
        descriptions.append(ListedClass(classes.names[row], colour=classes.palette[row]))
    found: set[Token] = set()
    for description in descriptions:
        for token in tokens:
            if means(token, key, description):
                found.add(token)
    return found


def _report_unknown(
    key: Key, entry: ListedClass | None, classes: ClassTable, total: KeyCounts, findings: Findings
) -> None:
    found = where_found(total, key)
    if entry and not isinstance(key, str):
        found += f' "{entry.name}"'
    message = (
        f"{found} is none of the model's classes ({listing(classes.names)}). "
        f'Leave it out with --ignore "{describe(key)}", or give it one of those names in --classes.'
    )
    findings.fail("unknown value", total.examples[key][0], message)


def _require_known(token: Token, classes: ClassTable, findings: Findings) -> None:
    """A value that no mask holds does no harm. A name that nothing has is a slip."""
    is_name = isinstance(token, str) and not token.removeprefix("-").isdecimal()
    if classes.reading.by_colour and token != 255:  # colour classes have no values of their own
        is_name = True
    if is_name and not _means_one_of(token, classes.reading.rows):
        message = f"--ignore {token} is no class of this data or of the model ({listing(classes.names)})."
        findings.fail("unknown option value", Path(), message)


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


def _is_remembered(token: Token, classes: ClassTable) -> bool:
    ignored = [key for key, row in classes.reading.rows.items() if row == IGNORE]
    return _means_one_of(token, ignored)


def _means_one_of(token: Token, keys: Iterable[Key]) -> bool:
    return any(means(token, key, ListedClass("")) for key in keys)


def _may_be(name: str, key: Key, models_name: str) -> bool:
    """Whether a class that the folder calls `name` can be the one that the model has under the same key."""
    if isinstance(key, str) or placeholder(key) in (name, models_name):
        return True
    return _is_vague(name) and _is_vague(models_name)


def _is_vague(name: str) -> bool:
    return is_background(name) or is_void(name)


def _is_the_models_list(declared: ClassList, classes: ClassTable, total: KeyCounts) -> bool:
    """Whether a list of names alone is the one the model trained on, so that no new numbering is guessed."""
    stored = classes.reading
    has_keys = any(entry.value is not None or entry.colour for entry in declared.entries)
    if has_keys or total.drawn:
        return False
    rows = [stored.row(entry.name) for entry in declared.entries]
    for first in (0, 1):
        values = range(first, first + len(rows))
        if rows == list(map(stored.row, values)):
            return True
    return rows == list(range(len(classes))) and set(total.levels) <= stored.rows.keys()


def _row_by_key(
    key: Key, classes: ClassTable, stored: Reading, total: KeyCounts, options: DataOptions
) -> int | None:
    if key in (None, BACKGROUND):
        return _row_of_nothing(key, classes, stored, total, options)
    row = stored.row(key)
    if row is not None:
        return row
    if isinstance(key, str):
        return IGNORE if is_void(key) else None
    if isinstance(key, tuple):
        colours = [other for other in stored.rows if isinstance(other, tuple)]
        near = near_colour(key, colours)
        if near is None:
            return None
        return stored.rows[near]
    return _row_of_new_value(key, classes, stored, total)


def _row_of_nothing(
    key: Key, classes: ClassTable, stored: Reading, total: KeyCounts, options: DataOptions
) -> int | None:
    """For undrawn or transparent pixels, whose key is None, and for clean photos."""
    if key is None and options.undrawn == "ignore":
        return IGNORE
    row = stored.row(key)
    if row is not None and not (row == IGNORE and options.undrawn == "background"):
        return row
    if key is None and not total.drawn and total.pixels[None] < 0.01 * total.pixels.total():
        return IGNORE  # transparent specks
    for at, name in enumerate(classes.names):
        if _is_vague(name):
            return at
    black = stored.row(BLACK)
    if key is None and black is not None and classes.names[black] not in (placeholder(0), placeholder(BLACK)):
        return None  # 0 may well be the sky
    return black


def _row_of_new_value(value: Key, classes: ClassTable, stored: Reading, total: KeyCounts) -> int | None:
    """For a value that the model's table lacks."""
    levels = set(total.levels)
    greys = set()
    for colour in classes.palette:
        if len(set(colour)) == 1:
            greys.add(colour[0])
    if classes.reading.by_colour and levels <= greys:
        return classes.reading.row(value)  # colour masks that happen to show nothing but greys
    is_binary = levels <= {0, *WHITES} and not total.two_whites
    if is_binary and len(classes) == 2 and classes.values[0] == 0:
        if value and classes.values[1] in WHITES:  # 0/1 and 0/255 are the same mask
            return 1
        return None
    if stored.tolerance:
        return rows_of([value], replace(stored, tolerance=min(stored.tolerance, BLUR)))[0]
    if value in total.nodata or ignored_beside_ids(value, [*classes.values, value]):
        return IGNORE
    return None
