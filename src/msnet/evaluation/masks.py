"""Scoring masks that lie in a folder, whichever tool made them."""

import functools
from collections.abc import Sequence
from pathlib import Path

from msnet.classes import ClassTable
from msnet.data import DataOptions, Dataset, Sample, open_dataset, read_labels, read_pixels, read_prediction
from msnet.errors import DataError
from msnet.evaluation.matching import MaskFolder
from msnet.evaluation.result import Evaluation
from msnet.evaluation.selection import count, origin_of, select_samples
from msnet.evaluation.tally import PieceReader, Tally, without_nodata
from msnet.images import TIFF_SUFFIXES, Window, image_info, windows
from msnet.metrics import Averaging, Scores
from msnet.progress import bar

_ONE_PIECE_PIXELS, _PIECE_SIDE = 2**25, 2048


def score_masks(
    predictions: Path,
    data_path: Path,
    options: DataOptions,
    split: str | None = None,
    run: Path | str | None = None,
    averaging: Averaging = "present",
) -> tuple[Evaluation, str]:
    """Score the masks in `predictions`. Returns the scores, and what the images are, for the protocol.

    With `run`, the classes, options and images are those that `evaluate` takes. Every image needs its mask.
    """
    folder = MaskFolder(Path(predictions))
    if run is None:
        dataset = open_dataset(Path(data_path), options, splits=None if split in (None, "all") else [split])
        split = split or _covered_split(folder, dataset)
        samples = dataset.split(split)
        description = (
            f"{count(len(samples), samples)} of {origin_of(dataset, split)}. "
            "Whether the masks' maker has trained on them is not known."
        )
    else:
        chosen = select_samples(run, data_path, options, split)
        samples, description, dataset = chosen.samples, chosen.description, chosen.dataset
    masks = folder.masks_of(samples, dataset)
    tally = Tally(len(dataset.classes))
    with bar("Scoring", len(samples)) as progress:
        for sample, mask in zip(samples, masks, strict=True):
            _add(tally, sample, mask, dataset.classes)
            progress.advance()
    scores = Scores(tally.matrix, averaging)
    if 2 * scores.unanswered > scores.pixels:
        raise DataError(
            f"{scores.unanswered / scores.pixels:.0%} of the pixels in {predictions} hold no class of "
            f"{data_path}. Save the masks with the labels' own values or colours, or name their classes "
            "with --classes or --run."
        )
    evaluation = Evaluation(dataset.classes, scores, tally.boundary, tally.sorted_images(), len(samples))
    return evaluation, description


def _covered_split(folder: MaskFolder, dataset: Dataset) -> str:
    """The split that the masks were made for. Where they cover several, the one that `evaluate` prefers."""
    matches = {name: folder.match(samples) for name, samples in dataset.splits.items() if samples}
    order = [name for name in ("val", "test", "train", "all") if name in matches]
    used = {name: {mask for mask in matches[name] if mask} for name in order}
    # Splits that repeat file names, such as 0001.png, can claim each other's masks.
    for name in order:
        if rivals := [other for other in order if other != name and used[name] & used[other]]:
            raise DataError(
                f"The masks in {folder.path} fit the file names of both {name} and {rivals[0]}. "
                "Say which with --split."
            )
    return next((name for name in order if used[name]), order[0])


def _add(tally: Tally, sample: Sample, mask: Path, classes: ClassTable) -> None:
    (height, width), (found_height, found_width) = sample.image_size, image_info(mask)[:2]
    if (height, width) != (found_height, found_width):
        raise DataError(
            f"{mask} is {found_width}x{found_height}, but {sample.image} is {width}x{height}. "
            "Save predictions at their image's size."
        )
    whole = Window(0, 0, sample.height, sample.width)
    corner = sample.window or whole
    labels = PieceReader(sample.labels.path, whole, functools.partial(read_labels, sample, classes))
    predicted = PieceReader(
        mask, whole, lambda piece: read_prediction(mask, classes, piece.shifted(*corner[:2]))
    )
    pieces: Sequence[Window] = [whole]
    if sample.height * sample.width > _ONE_PIECE_PIXELS:
        pieces = list(windows(sample.height, sample.width, _PIECE_SIDE))
    # Only a TIFF can mark pixels as no-data, so no other picture needs decoding.
    marks_nodata = sample.image.suffix.lower() in TIFF_SUFFIXES
    for piece in pieces:
        valid = read_pixels(sample, piece).valid if marks_nodata else None
        tally.add_piece(sample, piece, without_nodata(labels(piece), valid), predicted(piece))
    tally.end_image(sample)
