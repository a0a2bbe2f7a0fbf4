"""A project as samples: its masks, and DATA's own labels wherever no mask takes their place."""

import hashlib
import os
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from msnet.classes import IGNORE, ClassTable, Reading
from msnet.data.checks.leaks import separate_copies, separate_ground
from msnet.data.checks.pair_checks import check_pairs
from msnet.data.checks.samples import check_samples
from msnet.data.classes.class_files import ListedClass
from msnet.data.discovery.tree import Pair
from msnet.data.labels import LabelSource, rows_of
from msnet.data.options import DataOptions
from msnet.data.predicted import PredictedFiles
from msnet.data.problems import Findings, listing
from msnet.data.project.brought import Definitions, list_data, with_labels_of
from msnet.data.project.class_set import CLASS_FILE, UNLABELLED, ClassSet
from msnet.data.project.masks import DRAWN, ProjectLabels
from msnet.data.project.photos import Photo
from msnet.data.project.project_file import ProjectError, ProjectFile
from msnet.data.project.snapshot import Snapshot
from msnet.data.project.table import own_table, rows_in_model, with_rows, without_ignored
from msnet.data.reading.all_pairs import PairScan
from msnet.data.reading.processes import Processes
from msnet.data.reading.scan import Facts
from msnet.data.reading.to_samples import sample_of
from msnet.data.sample import Sample, with_accepted
from msnet.errors import DataError

_UPRIGHT = DataOptions(mask_orientation="upright")  # as the studio shows a photo


class ProjectSamples(NamedTuple):
    classes: ClassTable
    lines: tuple[ListedClass, ...]
    splits: dict[str, tuple[Sample, ...]]
    accepted_only: tuple[Sample, ...]


class ProjectReader:
    """--classes and --ignore apply to the project's classes, and the other options to DATA's labels."""

    def __init__(self, folder: Path, options: DataOptions) -> None:
        self.folder = Path(os.path.abspath(folder))  # noqa: PTH100 (resolving links would change the names)
        self._options = options
        self.findings = Findings()
        # The masks come first: a class is saved before any mask holds its value.
        self._masks = Snapshot(self.folder, self.findings)
        file = ProjectFile.read(self.folder)
        class_file = options.classes or self.folder / CLASS_FILE
        classes = ClassSet()
        if options.classes or class_file.exists():
            classes = ClassSet.read(class_file)
        file = file.with_options(replace(options, classes=None, ignore=(), keep=()), self.folder)
        self._definitions = Definitions(file, classes)

        self._data = list_data(file.find_data(self.folder), file, self.folder)
        self.findings.extend(self._data.findings)
        self._drawn, self._accepted = self._masks.by_image(self._data)
        self._masks.check_values({*classes.by_value, *options.ignore}, class_file)
        self._predicted_files = PredictedFiles()
        self._predictions: dict[Path, Facts] = {}  # of DATA's labels that count as accepted, by image
        self.labelled = list(filter(self._has_labels, self._data.photos))
        if not self.labelled and not self.findings.is_fatal:
            raise ProjectError(
                f"No image of {self._data.root} is labelled in {self.folder} yet. Paint a little of two "
                f"classes: msnet label {self._data.root} --out {self.folder}"
            )

    def read(
        self, splits: Collection[str], wanted: set[str], model: ClassTable | None, processes: Processes | None
    ) -> ProjectSamples:
        """The samples of the `wanted` splits, by the table of a `model`, or else by one of their own."""
        photos = self.labelled
        if "train" not in wanted:  # training must know the pictures of the other splits, to keep them out
            photos = [photo for photo in photos if (photo.split or "all") in wanted]
        facts = self._scan_brought(photos, wanted, processes)
        classes, unknown = without_ignored(self._definitions, self._options.ignore)
        self._definitions = self._definitions._replace(classes=classes)
        facts |= self._scan_own(photos, wanted, facts)
        groups = self._without_leaks(photos, facts, splits, wanted)

        if model is None:
            table, row_of = own_table(self._definitions)
            self._report_unknown(unknown, table)
        else:
            present = self._classes_in(chain.from_iterable(groups.values()))
            table, row_of = (
                model,
                rows_in_model(self._definitions, model, present, self.folder, self.findings),
            )
        samples = self._samples(groups, table, row_of)
        read = self._sorted_out(samples, table, is_own_table=model is None)
        if model is None:
            return read._replace(classes=_with_background(table, samples))
        return read

    def _has_labels(self, photo: Photo) -> bool:
        return photo.labels is not None or photo.path in self._drawn or photo.path in self._accepted

    def _scan_brought(
        self, photos: Sequence[Photo], wanted: set[str], processes: Processes | None
    ) -> dict[Path, Facts]:
        """The facts of the images for which DATA's own labels still count as drawn."""
        pairs, predicted = [], set()
        for photo in photos:
            if photo.labels is None:
                continue
            masks = self._drawn
            if photo.labels.path in self._predicted_files:
                masks = self._accepted
                predicted.add(photo.path)
            is_mended = any(mask.name.mosaic is None for mask in masks.get(photo.path, ()))
            if not is_mended:
                pairs.append(Pair(photo.path, photo.labels, photo.split))
        options = self._data.options
        line_width = options.line_width or Reading.line_width
        scanned = PairScan(pairs, wanted, options, line_width, self.findings, processes).by_split()
        facts = {fact.image: fact for fact in chain.from_iterable(scanned.values())}
        with_labels = [fact for fact in facts.values() if fact.labels]
        check_pairs(with_labels, options, self.findings)
        try:
            self._definitions = with_labels_of(self._definitions, with_labels, self._data, self.findings)
        except DataError as error:
            self.findings.fail("unusable masks", self._data.root, str(error))
        for image in predicted & facts.keys():
            self._predictions[image] = facts.pop(image)
        if predicted:
            self.findings.decide(
                f"The labels of {len(predicted)} images were written by `msnet predict`, and count as accepted."
            )
        return facts

    def _scan_own(
        self, photos: Sequence[Photo], wanted: set[str], brought: dict[Path, Facts]
    ) -> dict[Path, Facts]:
        """The facts of the images that have a mask in the project, or a prediction in DATA."""
        pairs = []
        for photo in photos:
            if not any(photo.path in each for each in (self._drawn, self._accepted, self._predictions)):
                continue
            labels: LabelSource | None = None
            if photo.path in brought:
                labels = brought[photo.path].labels
            source = ProjectLabels(
                path=labels.path if labels else self.folder / DRAWN,
                image=photo.path,
                lookup=self._definitions.classes.lookup.tobytes(),
                drawn=self._drawn.get(photo.path, ()),
                brought=labels,
                brought_reading=self._definitions.file.data_reading(),
            )
            pairs.append(Pair(photo.path, source, photo.split))
        scanned = PairScan(pairs, wanted, _UPRIGHT, Reading.line_width, self.findings).by_split()
        facts = {}
        for fact in chain.from_iterable(scanned.values()):
            try:
                for mask in self._accepted.get(fact.image, ()):
                    mask.require_fit(fact.image, fact.info[:2])
            except DataError as error:
                self.findings.fail("size mismatch", fact.image, str(error))
                continue
            facts[fact.image] = fact
        return facts

    def _without_leaks(
        self, photos: Sequence[Photo], facts: dict[Path, Facts], splits: Iterable[str], wanted: set[str]
    ) -> dict[str, list[Facts]]:
        groups: dict[str, list[Facts]] = {name: [] for name in splits}
        for photo in photos:
            if photo.path in facts:
                groups[photo.split or "all"].append(facts[photo.path])
        separate_copies(groups, self.findings)
        separate_ground(groups, self._data.options, self.findings)
        return {name: group for name, group in groups.items() if name in wanted}

    def _classes_in(self, facts: Iterable[Facts]) -> set[int]:
        """The class values that are drawn or brought."""
        file, classes = self._definitions
        brought = file.data_reading() or Reading({})
        values: set[int] = set()
        for fact in facts:
            for census in fact.census:
                if isinstance(fact.labels, ProjectLabels):
                    values.update(census.table[0].tolist())
                else:
                    values.update(rows_of(census.keys(brought.by_colour), brought))
        return {int(classes.lookup[value]) for value in values}

    def _report_unknown(self, tokens: Iterable[int | str], table: ClassTable) -> None:
        for token in tokens:
            if isinstance(token, str) and table.reading.row(token) is None:
                message = (
                    f"--ignore {token} is no class of this project. Give one of: {listing(table.names, 20)}."
                )
                self.findings.fail("unknown option value", Path(), message)

    def _samples(
        self, groups: dict[str, list[Facts]], table: ClassTable, row_of: dict[int, int]
    ) -> dict[str, list[Sample]]:
        file, classes = self._definitions
        own_reading = Reading({value: row_of.get(value, IGNORE) for value in range(UNLABELLED + 1)})
        brought_reading = with_rows(file.data_reading() or Reading({}), classes, row_of)
        samples: dict[str, list[Sample]] = {}
        for name, group in groups.items():
            samples[name] = []
            for fact in group:
                reading = own_reading if isinstance(fact.labels, ProjectLabels) else brought_reading
                sample = sample_of(fact, self._data.root, table, reading)
                samples[name].append(self._with_accepted_masks(sample))
        return samples

    def _with_accepted_masks(self, sample: Sample) -> Sample:
        masks = self._accepted.get(sample.image, ())
        prediction = self._predictions.get(sample.image)
        if not (masks or prediction) or not isinstance(sample.labels, ProjectLabels):
            return sample
        digest = hashlib.sha256(sample.labels.lookup)
        for mask in masks:
            digest.update(str(mask.name).encode(errors="replace") + mask.png)
        accepted = replace(sample.labels, accepted=masks)
        if prediction:
            digest.update(prediction.label_digest.encode())
            accepted = replace(accepted, predicted=prediction.labels)
        return replace(sample, accepted=accepted, accepted_digest=digest.hexdigest()[:24])

    def _sorted_out(
        self, samples: dict[str, list[Sample]], table: ClassTable, is_own_table: bool
    ) -> ProjectSamples:
        """Only images with drawn or brought pixels are in a split, so that nothing else is ever scored."""
        splits: dict[str, tuple[Sample, ...]] = {}
        accepted_only, as_taught = [], []
        for name, group in samples.items():
            for sample in group:
                if sample.counts:
                    continue
                taught = with_accepted(sample, table)
                if taught.counts and name in ("train", "all"):
                    accepted_only.append(sample)
                    as_taught.append(taught)
                else:
                    self.findings.leave("no pixel of them is drawn", sample.image)
            drawn = tuple(sample for sample in group if sample.counts)
            if drawn:
                splits[name] = drawn
        if not self.findings.is_fatal:
            self._check(splits, as_taught, table, is_own_table)
        return ProjectSamples(table, self._definitions.classes.entries(), splits, tuple(accepted_only))

    def _check(
        self,
        splits: dict[str, tuple[Sample, ...]],
        accepted_only: list[Sample],
        table: ClassTable,
        is_own_table: bool,
    ) -> None:
        fix = f"msnet label {self._data.root} --out {self.folder}"
        if not splits:
            message = (
                f"Nothing in {self.folder} is drawn, and accepted predictions are no truth to score a model by. "
                f"Paint a little of each class: {fix}"
            )
            self.findings.fail("too few classes", self.folder, message)
            return
        training = "all" if "all" in splits else "train"
        taught = [*splits.get(training, ()), *accepted_only]
        rows: set[int] = set()
        for sample in taught:
            rows.update(sample.counts)
        for sample in taught:
            if len(rows) < 2:  # which saves reading the accepted masks
                rows.update(with_accepted(sample, table).counts)
        if is_own_table and taught and len(rows) < 2:
            what = listing(table.names[row] for row in rows) or "no class"
            message = f"The labels to train on hold only {what}. Paint a little of a second class: {fix}"
            self.findings.fail("too few classes", self.folder, message)
            return
        checked = dict(splits)
        if accepted_only:
            checked[training] = tuple(taught)
            self.findings.decide(
                f"{len(accepted_only)} images hold only accepted predictions. They are learnt from, and never scored."
            )
        check_samples(self.folder, checked, table, self._options, self.findings, own_table=False)


def _with_background(table: ClassTable, samples: dict[str, list[Sample]]) -> ClassTable:
    """As in any data folder, the value 0 is the background if it is most of the labelled pixels."""
    if 0 not in table.values or table.reading.by_colour:
        return table
    row = table.values.index(0)
    own = total = 0
    for sample in chain.from_iterable(samples.values()):
        own += sample.counts.get(row, 0)
        total += sum(sample.counts.values())
    if 2 * own > total:
        return replace(table, background=row)
    return table
