"""Opening a data folder: find its layout, look at every file, settle the classes, run the checks."""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from msnet.classes import ClassTable, Reading
from msnet.data.checks.leaks import separate_copies, separate_ground
from msnet.data.checks.pair_checks import check_pairs
from msnet.data.checks.samples import check_samples
from msnet.data.classes.class_files import ClassList, ListedClass, read_class_file
from msnet.data.classes.settle import new_table, reading_by_table
from msnet.data.discovery.names import split_named
from msnet.data.discovery.tree import Layout, Pair
from msnet.data.labels import MaskFile
from msnet.data.layout import find_layout
from msnet.data.options import DataOptions
from msnet.data.problems import Problem, format_problems, format_unused
from msnet.data.project.marker import is_project
from msnet.data.project.reader import ProjectReader
from msnet.data.reading.all_pairs import PairScan
from msnet.data.reading.fitting import ShownGreys
from msnet.data.reading.processes import Processes
from msnet.data.reading.scan import Facts
from msnet.data.reading.to_samples import sample_of
from msnet.data.sample import Sample
from msnet.errors import DataError
from msnet.images import TIFF_SUFFIXES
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
    lines: tuple[ListedClass, ...] = ()  # a class list that gives `classes`
    unused: dict[str, list[str]] = field(default_factory=dict)  # files, list lines and shapes, by reason
    # A project's training images that have accepted predictions and nothing drawn. No split holds them.
    accepted_only: tuple[Sample, ...] = ()

    def split(self, name: str) -> tuple[Sample, ...]:
        """A split by its usual name or a folder's (such as val2017); "all" is every sample."""
        key = split_named(name)
        if key == "all":
            return tuple(chain.from_iterable(self.splits.values()))
        if key not in self.splits:
            raise _no_such_split(self.root, name, self.found or self.splits)
        return self.splits[key]


def open_dataset(
    path: str | os.PathLike[str],
    options: DataOptions = _DEFAULTS,
    *,
    classes: ClassTable | None = None,
    splits: Collection[str] | None = None,
    processes: Processes | None = None,
) -> Dataset:
    """Read and check a folder, and say what was decided. Raises one DataError with all fatal problems.

    `classes` is a model's table, to read the labels by. With `splits`, only those are read; a folder
    without splits is always read whole. `processes` share the reading of a large folder.
    """
    dataset = inspect_dataset(path, options, classes=classes, splits=splits, processes=processes)
    for line in dataset.decisions + format_unused(dataset.unused):
        note(line)
    warnings, fatal = [], []
    for problem in dataset.problems:
        if problem.fatal:
            fatal.append(problem)
        else:
            warnings.append(problem)
    if warnings:
        note(format_problems(warnings, limit=2))
    if fatal:
        raise DataError(f"{path} cannot be used as it is.\n{format_problems(fatal)}")
    return dataset


def inspect_dataset(
    path: str | os.PathLike[str],
    options: DataOptions = _DEFAULTS,
    *,
    classes: ClassTable | None = None,
    splits: Collection[str] | None = None,
    processes: Processes | None = None,
) -> Dataset:
    """As `open_dataset`, but silent, and with fatal problems in the result. It never writes a file."""
    if is_project(Path(path)):
        return _inspect_project(ProjectReader(Path(path), options), classes, splits, processes)
    given = None
    if options.classes:
        given = read_class_file(Path(options.classes))
    root, layout = find_layout(Path(path), options, _class_names(given, classes))
    options = replace(options, undrawn=options.undrawn or layout.undrawn_are)
    findings = layout.findings
    found = _count_splits(pair.split for pair in layout.pairs)
    wanted = _wanted_splits(root, found, splits)

    groups = _scan(layout, found, wanted, classes, options, processes)
    facts = list(chain.from_iterable(groups.values()))
    check_pairs(facts, options, findings)

    dataset = Dataset(root, layout.name, _NO_CLASSES, {}, findings.decisions, findings.problems, found)
    dataset = replace(dataset, unused=findings.unused)
    table, reading = classes or _NO_CLASSES, None
    lines: tuple[ListedClass, ...] = ()
    try:
        if facts and classes:
            reading = reading_by_table(classes, facts, given or layout.classes, options, findings)
        elif facts:
            table, lines = new_table(groups, given, layout.classes, options, findings)
    except DataError as error:
        findings.fail("unusable masks", root, str(error))
        return dataset

    samples = {}
    for name, group in groups.items():
        samples[name] = tuple(sample_of(fact, root, table, reading) for fact in group)
    check_samples(root, samples, table, options, findings, own_table=classes is None)
    return replace(dataset, classes=table, splits=samples, lines=lines)


def _inspect_project(
    reader: ProjectReader,
    classes: ClassTable | None,
    splits: Collection[str] | None,
    processes: Processes | None,
) -> Dataset:
    found = _count_splits(photo.split for photo in reader.labelled)
    wanted = _wanted_splits(reader.folder, found, splits)
    read = reader.read(found, wanted, classes, processes)
    findings = reader.findings
    return Dataset(
        root=reader.folder,
        layout="labelling project",
        classes=read.classes,
        splits=read.splits,
        decisions=findings.decisions,
        problems=findings.problems,
        found=found,
        lines=read.lines,
        unused=findings.unused,
        accepted_only=read.accepted_only,
    )


def _count_splits(splits: Iterable[str | None]) -> dict[str, int]:
    counts = Counter(split or "all" for split in splits)
    return {name: counts[name] for name in SPLITS if name in counts}


def _scan(
    layout: Layout,
    splits: Collection[str],
    wanted: set[str],
    classes: ClassTable | None,
    options: DataOptions,
    processes: Processes | None,
) -> dict[str, list[Facts]]:
    """What the files of each wanted split hold, less the pairs that would leak between splits."""
    pairs = layout.pairs
    # For training, pictures in the other splits are looked at too, but not their labels: it must not see them.
    if "train" not in wanted:
        pairs = [pair for pair in pairs if (pair.split or "all") in wanted]
    line_width = options.line_width or Reading.line_width
    if classes:
        line_width = options.line_width or classes.reading.line_width
        if classes.reading.shown_greys:
            pairs = list(map(_with_shown_greys, pairs))
    scanned = PairScan(pairs, wanted, options, line_width, layout.findings, processes).by_split()
    groups = {name: scanned.get(name, []) for name in splits}
    separate_copies(groups, layout.findings)
    separate_ground(groups, options, layout.findings)
    kept = {}
    for name, group in groups.items():
        if name in wanted and group:
            kept[name] = group
    return kept


def _with_shown_greys(pair: Pair) -> Pair:
    if isinstance(pair.labels, MaskFile) and pair.labels.path.suffix.lower() in TIFF_SUFFIXES:
        return pair._replace(labels=ShownGreys(pair.labels))
    return pair


def _class_names(given: ClassList | None, classes: ClassTable | None) -> list[str] | None:
    if given:
        return [entry.drawn_as or entry.name for entry in given.entries]
    if classes:
        return [key for key in classes.reading.rows if isinstance(key, str)]
    return None


def _wanted_splits(root: Path, found: Collection[str], asked: Collection[str] | None) -> set[str]:
    if asked is None or "all" in asked or "all" in found:
        return set(found)
    wanted = set(map(split_named, asked))
    if found and wanted.isdisjoint(found):
        raise _no_such_split(root, ", ".join(asked), found)
    return wanted


def _no_such_split(root: Path, name: str, splits: Collection[str]) -> DataError:
    if "all" in splits:
        return DataError(f"{root} has no split {name!r}. It has no splits, only 'all'.")
    return DataError(f"{root} has no split {name!r}. It has: {', '.join(splits)}, and all.")


def class_pixels(samples: Sequence[Sample], classes: ClassTable) -> list[int]:
    """How many pixels of each class `samples` hold."""
    totals: Counter[int] = Counter()
    for sample in samples:
        totals.update(sample.counts)
    return [totals[row] for row in range(len(classes))]


def class_images(samples: Sequence[Sample], classes: ClassTable) -> list[int]:
    """How many of `samples` hold each class."""
    totals: Counter[int] = Counter()
    for sample in samples:
        totals.update(sample.counts.keys())
    return [totals[row] for row in range(len(classes))]
