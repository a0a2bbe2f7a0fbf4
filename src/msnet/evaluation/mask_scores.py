"""Scoring masks that lie in a folder, whichever tool made them."""

import filecmp
import functools
import itertools
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from msnet.classes import IGNORE, ClassTable, Key, default_colour, describe
from msnet.data import DataOptions, Dataset, Sample, open_dataset, read_labels, read_pixels, read_prediction
from msnet.data.labels import keys_of, raw_of
from msnet.data.predicted import PredictedFiles
from msnet.data.problems import listing
from msnet.errors import DataError
from msnet.evaluation import own_output
from msnet.evaluation.counting import PieceReader, PixelCounts, RunningCounts, count_piece, without_nodata
from msnet.evaluation.mask_folder import MaskFolder
from msnet.evaluation.result import Evaluation, require_labels
from msnet.evaluation.selection import count, origin_of, require_unseen, select_samples
from msnet.evaluation.strokes import are_strokes
from msnet.images import TIFF_SUFFIXES, Window, image_info, read_mask, windows
from msnet.metrics import Averaging, Scores
from msnet.progress import bar

_ONE_PIECE_PIXELS, _PIECE_SIDE = 2**25, 2048
_MOST_STRAYS = 256


def score_masks(
    predictions: Path,
    data_path: Path,
    options: DataOptions,
    split: str | None = None,
    run: Path | str | None = None,
    averaging: Averaging = "present",
) -> Evaluation:
    """Score the masks in `predictions`.

    With `run`, the classes, options and images are those that `evaluate` takes. Every image needs its mask.
    """
    folder = MaskFolder(Path(predictions))
    if run is None:
        dataset = open_dataset(Path(data_path), options)  # every split, for the table that training makes
        split = split or _covered_split(folder, dataset)
        samples = dataset.split(split)
        own_output.require_real_labels(samples)
        description = (
            f"{count(samples)} of {origin_of(dataset, split)}. "
            "Whether the masks' maker has trained on them is not known."
        )
    else:
        chosen = select_samples(run, data_path, options, split)
        if split is None:
            require_unseen(chosen)
        samples, description, dataset = chosen.samples, chosen.description, chosen.dataset
    masks = folder.masks_of(samples, dataset)
    # The devkit's mean is over its fixed list of classes, whatever else the masks hold.
    reader = _MaskReader(dataset.classes, most_strays=0 if averaging == "ade20k" else _MOST_STRAYS)
    known = len(dataset.classes)
    counts = RunningCounts(known + _MOST_STRAYS)
    exact = {}  # by mask: the images whose labels have an outline, and equal it in every pixel
    with bar("Scoring", len(samples)) as progress:
        for sample, mask in zip(samples, masks, strict=True):
            image = _count_image(sample, mask, reader)
            counts.add_image(sample, image)
            if image.outline and not image.wrong:
                exact[mask] = sample
            progress.advance()
    _require_no_copies(exact, counts)
    matrix = counts.total.matrix
    unknown = matrix[:, known:].sum()
    if unknown > matrix.sum() / 2:
        raise DataError(
            f"{unknown / matrix.sum():.0%} of the pixels in {predictions} hold no class of {data_path}. Save "
            "the masks with the labels' own values or colours, or name their classes with --classes or --run."
        )
    if reader.strays:
        description += (
            f" The masks hold values that the labels lack, each a class with IoU 0: {listing(reader.strays)}."
        )
    classes = reader.table_with_strays()
    rows = np.arange(len(classes))
    scores = Scores(matrix[np.ix_(rows, np.append(rows, -1))], averaging)
    boundary = counts.total.boundary[:, rows]
    images = len(samples)
    strokes = are_strokes(samples, dataset.classes)
    evaluation = Evaluation(
        classes, scores, boundary, counts.sorted_images(), images, images, description, strokes
    )
    require_labels(evaluation)
    return evaluation


def _require_no_copies(exact: dict[Path, Sample], counts: RunningCounts) -> None:
    """Labels copied from the output of `predict` leave its record behind, but the masks still have it."""
    predicted = PredictedFiles()
    written = [mask for mask in exact if mask in predicted]
    copies = [mask for mask in written if filecmp.cmp(mask, exact[mask].labels.path, shallow=False)]
    if not counts.total.wrong:  # even if they were saved anew
        copies = written
    if copies:
        names = sorted(exact[mask].name for mask in copies)
        raise own_output.refusal(
            names, len(counts.images), "are copies of the masks that `msnet predict` wrote"
        )


class _MaskReader:
    """Reads predictions as class indices. A value that the labels lack gets an index past their table.

    A model may know more classes than a folder shows. `evaluate` scores each of those that it predicts 0,
    so dropping them here would give a higher mIoU.
    """

    def __init__(self, classes: ClassTable, most_strays: int) -> None:
        self.classes, self._most_strays = classes, most_strays
        self.strays: dict[Key, int] = {}

    def read(self, mask: Path, window: Window) -> NDArray[np.int16]:
        rows, reading = read_prediction(mask, self.classes, window), self.classes.reading
        unknown = rows < 0
        if not unknown.any() or reading.tolerance:
            return rows
        raw = raw_of(read_mask(mask, window))
        if raw.lossy:
            return rows
        codes, inverse = np.unique(raw.codes[unknown], return_inverse=True)
        keys = keys_of(codes, raw.kind, raw.legend, reading.by_colour)
        for code, key in zip(codes.tolist(), keys, strict=True):
            is_class = code not in (255, raw.nodata) and key is not None and reading.row(key) is None
            if is_class and len(self.strays) < self._most_strays:
                self.strays.setdefault(key, len(self.classes) + len(self.strays))
        rows[unknown] = np.array([self.strays.get(key, IGNORE) for key in keys])[inverse]
        return rows

    def table_with_strays(self) -> ClassTable:
        names, values, palette = (
            list(self.classes.names),
            list(self.classes.values),
            list(self.classes.palette),
        )
        for key, row in self.strays.items():
            names.append(f"{describe(key)} (not in the labels)")
            values.append(key if isinstance(key, int) else row)
            palette.append(default_colour(row))
        return replace(self.classes, names=names, values=values, palette=palette)


def _covered_split(folder: MaskFolder, dataset: Dataset) -> str:
    """The split that the masks were made for. Where they cover several, the one that `evaluate` prefers."""
    used: dict[str, set[Path]] = {}
    for name in ("val", "test", "train", "all"):
        if dataset.splits.get(name):
            used[name] = set(filter(None, folder.match(dataset.splits[name])))
    # Splits that repeat file names, such as 0001.png, can claim each other's masks.
    for first, second in itertools.combinations(used, 2):
        if used[first] & used[second]:
            raise DataError(
                f"The masks in {folder.path} fit the file names of both {first} and {second}. "
                "Say which with --split."
            )
    return max(used, key=lambda name: bool(used[name]))


def _count_image(sample: Sample, mask: Path, reader: _MaskReader) -> PixelCounts:
    (height, width), (found_height, found_width) = sample.image_size, image_info(mask)[:2]
    if (height, width) != (found_height, found_width):
        raise DataError(
            f"{mask} is {found_width}x{found_height}, but {sample.image} is {width}x{height}. "
            "Save predictions at their image's size."
        )
    whole = Window(0, 0, sample.height, sample.width)
    corner = sample.window or whole
    labels = PieceReader(sample.labels.path, whole, functools.partial(read_labels, sample, reader.classes))
    predicted = PieceReader(mask, whole, lambda piece: reader.read(mask, piece.shifted(*corner[:2])))
    pieces: Sequence[Window] = [whole]
    if sample.height * sample.width > _ONE_PIECE_PIXELS:
        pieces = list(windows(sample.height, sample.width, _PIECE_SIDE))
    # Only a TIFF can mark pixels as no-data, so no other picture needs decoding.
    marks_nodata = sample.image.suffix.lower() in TIFF_SUFFIXES
    num_classes = len(reader.classes) + _MOST_STRAYS
    counts = PixelCounts.zeros(num_classes)
    for piece in pieces:
        truth = labels(piece)
        if marks_nodata:
            truth = without_nodata(truth, read_pixels(sample, piece).valid)
        counts = counts.plus(count_piece(sample, piece, truth, predicted(piece), num_classes))
    return counts
