"""The labels that came with the images. A few give the classes at the start, and the rest are read later."""

import threading
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from msnet.classes import Reading
from msnet.data.discovery.tree import Pair, spread
from msnet.data.labels import Blank, LabelSource, Raw, Size, SizeError, codes_in, keys_of
from msnet.data.predicted import PredictedFiles
from msnet.data.problems import Findings, Problem, format_problems
from msnet.data.project.brought import Definitions, unknown_keys, with_labels_of
from msnet.data.project.masks import Plane, brought_values
from msnet.data.project.photos import Photos
from msnet.data.reading.all_pairs import PairScan
from msnet.data.reading.scan import Facts
from msnet.errors import DataError, MSNetError
from msnet.images import ImageInfo, Window, image_info
from msnet.studio.project.class_editor import ClassEditor
from msnet.studio.project.durable import stamp_of
from msnet.studio.project.items import Item

_FIRST_PAIRS, _FIRST_PIXELS = 48, 50_000_000  # that are read before the start
_AMBIGUOUS = ("two readings", "ambiguous pair")


def with_first_labels(definitions: Definitions, data: Photos) -> Definitions:
    """With the classes of a sample of DATA's labels, whose faults join `data.findings`.

    Refuses labels that could be read in two ways: the user would mend the wrong ones.
    """
    if definitions.file.data_labels is not None:
        return definitions
    facts = _scan(_first_pairs(data.pairs), data, data.findings)
    try:
        definitions = with_labels_of(definitions, facts, data, data.findings)
        refusal = format_problems(_ambiguous(data.findings))
    except DataError as error:
        refusal = str(error)
    if refusal:
        raise DataError(
            f"The labels in {data.root} cannot be used as they are.\n{refusal}\n"
            "To start without them, give a folder that holds only the images."
        )
    return definitions


class ClosedError(MSNetError):
    """The project was closed while its labels were being read."""


@dataclass(frozen=True, slots=True)
class _WhileOpen:
    """Labels that end a scan once the project is closed. The program could not exit before it."""

    source: LabelSource
    closed: threading.Event

    @property
    def path(self) -> Path:
        return self.source.path

    def read(self, size: Size, windows: Sequence[Window | None], line_width: int) -> Iterator[Raw]:
        for raw in self.source.read(size, windows, line_width):
            if self.closed.is_set():
                raise ClosedError("The project has been closed.")
            yield raw


class DataLabels:
    def __init__(self, data: Photos, editor: ClassEditor) -> None:
        self._data, self._editor = data, editor
        self._lock = threading.Lock()
        self._fitted: dict[Path, LabelSource | None] | None = None  # by image, once all have been read
        self.problems: list[Problem] = []
        self._predicted, self._predicted_since = PredictedFiles(), time.time()

    def is_predicted(self, item: Item) -> bool:
        """Whether `msnet predict` wrote the item's labels in DATA, and nobody has changed them."""
        if item.photo.labels is None:
            return False
        path = item.photo.labels.path
        stamp = stamp_of(path)
        if stamp and stamp.milliseconds / 1000 > self._predicted_since - 1:  # a record may have grown
            self._predicted, self._predicted_since = PredictedFiles(), time.time()
        return path in self._predicted

    def read(self, item: Item, info: ImageInfo) -> Plane:
        """The item's labels in DATA, as class values. `info` is its whole image's."""
        raw = self._raw(item, info)
        if not self._is_known(raw):
            self.read_all()
            raw = self._raw(item, info)
        reading = self._editor.definitions.file.data_reading()
        if reading is None or not self._is_known(raw):
            raise DataError(
                f"The classes of the labels of {item.path} are unknown. See `msnet check {self._data.root}`."
            )
        return brought_values(raw, reading)

    def read_all(self) -> None:
        """Find every class, and how each label file fits its image. This decodes them all, once."""
        with self._lock:
            if self._fitted is not None:
                return
            findings = Findings()
            facts = _scan(list(map(self._while_open, self._data.pairs)), self._data, findings)
            try:
                self._add_classes(facts, findings)
            except (MSNetError, OSError) as error:
                findings.fail("unusable masks", self._data.root, str(error))
            self.problems = findings.problems
            self._fitted = {fact.image: fact.labels for fact in facts}

    def _while_open(self, pair: Pair) -> Pair:
        if isinstance(pair.labels, Blank):  # which the scan must recognise
            return pair
        return pair._replace(labels=_WhileOpen(pair.labels, self._editor.closed))

    def _add_classes(self, facts: Sequence[Facts], findings: Findings) -> None:
        with self._editor.changing() as definitions:
            definitions = with_labels_of(definitions, facts, self._data, findings)
            if not _ambiguous(findings):
                # While there are faults, each start looks for them again, and shows them.
                file = replace(definitions.file, all_labels_read=not findings.is_fatal)
                self._editor.save(definitions._replace(file=file))

    def _raw(self, item: Item, info: ImageInfo) -> Raw:
        labels = (self._fitted or {}).get(item.path)
        if labels is None and info.orientation != 1:
            labels = self._fit(item)
        try:
            return self._read(labels or item.photo.labels, item, info)
        except SizeError:
            return self._read(self._fit(item), item, info)

    def _read(self, labels: LabelSource | None, item: Item, info: ImageInfo) -> Raw:
        if labels is None:
            raise DataError(f"{item.path} has no labels in {self._data.root}.")
        return next(labels.read(info[:2], [item.window], _line_width(self._data)))

    def _fit(self, item: Item) -> LabelSource | None:
        """The labels, turned or stretched onto their image. Where it leaves that in doubt, the others decide."""
        if item.photo.labels is None:
            return None
        findings = Findings()
        facts = _scan([Pair(item.path, item.photo.labels, None)], self._data, findings)
        if _ambiguous(findings):
            self.read_all()
            fitted = (self._fitted or {}).get(item.path)
            if fitted and not _ambiguous(Findings(problems=self.problems)):
                return fitted
        if findings.is_fatal:
            raise DataError(findings.problems[-1].message)
        return facts[0].labels

    def _is_known(self, raw: Raw) -> bool:
        reading = self._editor.definitions.file.data_reading()
        if reading is None:
            return False
        keys = keys_of(codes_in(raw.codes), raw.kind, raw.legend, reading.by_colour)
        return not unknown_keys(keys, reading)


def _first_pairs(pairs: Sequence[Pair]) -> list[Pair]:
    chosen, pixels = [], 0
    for pair in spread(pairs, _FIRST_PAIRS):
        try:
            info = image_info(pair.image)
        except DataError:  # which its item will show
            continue
        if pixels + info.height * info.width <= _FIRST_PIXELS:
            chosen.append(pair)
            pixels += info.height * info.width
    return chosen


def _scan(pairs: Sequence[Pair], data: Photos, findings: Findings) -> list[Facts]:
    splits = {pair.split or "all" for pair in pairs}
    scanned = PairScan(pairs, splits, data.options, _line_width(data), findings).by_split()
    return list(chain.from_iterable(scanned.values()))


def _line_width(data: Photos) -> int:
    return data.options.line_width or Reading.line_width


def _ambiguous(findings: Findings) -> list[Problem]:
    return [problem for problem in findings.problems if problem.kind in _AMBIGUOUS]
