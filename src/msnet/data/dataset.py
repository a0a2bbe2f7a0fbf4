"""Opening a data folder: find its layout, look at every file, settle the classes, run the checks."""

import os
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from msnet.classes import IGNORE, ClassTable, Key, Reading
from msnet.data.checks import samples as checks
from msnet.data.classes.class_files import ClassList, ClassRow, read_class_file
from msnet.data.classes.encoding import palettes_mean_colours, tally
from msnet.data.classes.instances import require_classes_not_instances
from msnet.data.classes.known import reading_for, reads_colours
from msnet.data.classes.soft_edges import sharpen
from msnet.data.classes.table import MAX_CLASSES, build_table
from msnet.data.discovery.names import split_named
from msnet.data.labels import rows_of
from msnet.data.layout import Layout, Pair, find_layout
from msnet.data.options import DataOptions
from msnet.data.problems import Findings, Problem, format_problems
from msnet.data.reading.scan import Facts, in_threads, survey
from msnet.data.sample import Sample, block_of
from msnet.errors import DataError
from msnet.images import Window
from msnet.progress import note

SPLITS = ("train", "val", "test", "all")
_NO_CLASSES = ClassTable([], [], [], Reading({}))
_DEFAULTS = DataOptions()


@dataclass(frozen=True)
class Dataset:
    root: Path
    layout: str
    classes: ClassTable
    splits: dict[str, tuple[Sample, ...]]  # "train", "val", "test"; or "all" alone
    decisions: list[str]
    problems: list[Problem]
    # Pairs found in each split, with those that were not read, are unusable, or were left out as copies.
    found: dict[str, int] = field(default_factory=dict)
    lines: tuple[ClassRow, ...] = ()  # a class list that gives `classes`
    unused: dict[str, list[str]] = field(default_factory=dict)  # files, list lines and shapes, by reason

    def split(self, name: str) -> tuple[Sample, ...]:
        """A split by its usual name or a folder's (such as val2017); "all" is every sample."""
        key = split_named(name)
        if key == "all":
            return tuple(sample for samples in self.splits.values() for sample in samples)
        if key not in self.splits:
            raise _no_such_split(self.root, name, self.found or self.splits)
        return self.splits[key]


def open_dataset(
    path: str | os.PathLike[str],
    options: DataOptions = _DEFAULTS,
    *,
    classes: ClassTable | None = None,
    splits: Collection[str] | None = None,
) -> Dataset:
    """Read and check a folder, and say what was decided. Raises one DataError with all fatal problems.

    `classes` is a model's table, to read the labels by. With `splits`, only those are read; a folder
    without splits is always read whole.
    """
    dataset = inspect_dataset(path, options, classes=classes, splits=splits)
    for line in dataset.decisions:
        note(line)
    if warnings := [problem for problem in dataset.problems if not problem.fatal]:
        note(format_problems(warnings, limit=2))
    if fatal := [problem for problem in dataset.problems if problem.fatal]:
        raise DataError(f"{path} cannot be used as it is.\n{format_problems(fatal)}")
    return dataset


def inspect_dataset(
    path: str | os.PathLike[str],
    options: DataOptions = _DEFAULTS,
    *,
    classes: ClassTable | None = None,
    splits: Collection[str] | None = None,
) -> Dataset:
    """As `open_dataset`, but silent, and with fatal problems in the result. It never writes a file."""
    given = read_class_file(Path(options.classes)) if options.classes else None
    root, layout = find_layout(Path(path), options, needs_classes=given is None and classes is None)
    findings = layout.findings
    counts = Counter(pair.split or "all" for pair in layout.pairs)
    found = {name: counts[name] for name in SPLITS if name in counts}
    wanted = set(found) if splits is None or "all" in (*splits, *found) else set(map(split_named, splits))
    if found and not wanted & set(found):
        raise _no_such_split(root, ", ".join(splits or ()), found)
    width = options.line_width or (classes.reading if classes else Reading).line_width
    # Pictures in the other splits are looked at too, but not their labels: training must not see them.
    pairs = [pair for pair in layout.pairs if (pair.split or "all") in wanted or "train" in wanted]

    def look(pair: Pair) -> Facts | Problem:
        return survey(pair.image, pair.labels if (pair.split or "all") in wanted else None, width)

    facts: dict[str, list[Facts]] = {name: [] for name in found}
    for pair, result in zip(pairs, in_threads("Checking", look, pairs), strict=True):
        if isinstance(result, Facts):
            facts[pair.split or "all"].append(result)
            for reason, shape in result.unused:
                findings.leave(reason, shape)
        elif (pair.split or "all") in wanted:
            findings.problems.append(result)
    checks.separate_splits(facts, findings)
    facts = {name: group for name, group in facts.items() if name in wanted and group}
    try:
        table, reading, lines = _settle_classes(facts, given, layout, classes, options, findings)
    except DataError as error:
        findings.fail("unusable masks", root, str(error))
        return Dataset(root, layout.name, _NO_CLASSES, {}, findings.decisions, findings.problems, found)
    samples = {name: tuple(_sample(f, root, table, reading) for f in group) for name, group in facts.items()}
    checks.check_samples(root, samples, table, findings, own_table=classes is None)
    return Dataset(
        root,
        layout.name,
        table,
        samples,
        findings.decisions,
        findings.problems,
        found,
        lines,
        findings.unused,
    )


def _no_such_split(root: Path, name: str, splits: Collection[str]) -> DataError:
    there = "It has no splits, only 'all'." if "all" in splits else f"It has: {', '.join(splits)}, and all."
    return DataError(f"{root} has no split {name!r}. {there}")


def _settle_classes(
    splits: dict[str, list[Facts]],
    given: ClassList | None,
    layout: Layout,
    classes: ClassTable | None,
    options: DataOptions,
    findings: Findings,
) -> tuple[ClassTable, Reading | None, tuple[ClassRow, ...]]:
    """The class table, with this folder's own way into a model's table, or the lines of a new one."""
    facts = [fact for group in splits.values() for fact in group]
    if not facts:
        return classes or _NO_CLASSES, None, ()
    declared = given or layout.classes
    entries = declared.entries if declared else ()
    values = [entry.value for entry in entries if entry.value is not None]
    keys: list[Key] = [*values, *(e.colour for e in entries if e.colour)]
    keys += [token for token in options.keep if isinstance(token, int)]
    if classes:
        total = tally(facts, reads_colours(classes, facts, values))
        sharpen(total, keys or [k for k in classes.reading.rows if isinstance(k, int | tuple)], findings)
        return classes, reading_for(classes, total, declared, options, findings), ()
    positions = values or range(sum(entry.colour is None for entry in entries))
    total = tally(facts, palettes_mean_colours(facts, positions))
    if total.by_colour and any(census.kind == "palette" for fact in facts for census in fact.census):
        findings.decide(
            "Palette masks are read by colour, since their indices are not the same in all masks."
        )
    if len(total.levels) > len(entries) + 2 and not total.lossy:
        require_classes_not_instances(facts, total)
    sharpen(total, keys, findings)
    if len(total.pixels) > MAX_CLASSES:
        raise DataError(f"The masks hold over {MAX_CLASSES} different values, the limit. Are they class ids?")
    seen = total.pixels
    if "test" in splits and len(splits) > 1 and not total.tolerance:
        rest = [fact for name, group in splits.items() if name != "test" for fact in group]
        seen = tally(rest, total.by_colour, colours=any(isinstance(k, tuple) for k in seen)).pixels
    table, lines = build_table(total, seen, declared, layout.classes if given else None, options, findings)
    return table, None, lines


def _sample(facts: Facts, root: Path, classes: ClassTable, reading: Reading | None) -> Sample:
    info, rules = facts.info, reading or classes.reading
    counts: Counter[int] = Counter()
    for census in facts.census:
        for row, pixels in zip(rows_of(census.keys(rules.by_colour), rules), census.table[1], strict=True):
            counts[row] += int(pixels)
    del counts[IGNORE]
    sample = Sample(
        name=_name(facts.image, root),
        image=facts.image,
        labels=facts.labels,  # type: ignore[arg-type]
        height=info.height,
        width=info.width,
        bands=info.bands,
        dtype=info.dtype,
        georeferenced=info.georeferenced,
        counts=dict(sorted(counts.items())),
        digest=facts.digest,
        label_digest=facts.label_digest,
        low=facts.low,
        high=facts.high,
        image_size=(info.height, info.width),
        thumbnail=facts.thumbnail,
        reading=reading,
    )
    if all(census.complete for census in facts.census):
        return sample
    return replace(sample, counts=block_of(sample, classes, Window(0, 0, *sample.image_size)).counts)


def _name(image: Path, root: Path) -> str:
    """The path below `root`; for an image outside it, below the folder that they share."""
    shared = next((folder for folder in (root, *root.parents) if image.is_relative_to(folder)), None)
    return image.relative_to(shared or image.anchor).as_posix()


def class_pixels(samples: Sequence[Sample], classes: ClassTable) -> list[int]:
    """How many pixels of each class `samples` hold."""
    totals: Counter[int] = Counter()
    for sample in samples:
        totals.update(sample.counts)
    return [totals[row] for row in range(len(classes))]


def class_images(samples: Sequence[Sample], classes: ClassTable) -> list[int]:
    """How many of `samples` hold each class."""
    totals = Counter(row for sample in samples for row in sample.counts)
    return [totals[row] for row in range(len(classes))]
