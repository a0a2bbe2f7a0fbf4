"""Which validation images the search may see, and cutting large ones into parts that it can afford."""

import random
from collections.abc import Iterator, Sequence
from operator import itemgetter
from pathlib import Path

from msnet.classes import ClassTable
from msnet.data import DataOptions, Sample
from msnet.data.sample import blocks_of
from msnet.data.splitting.related import related_groups
from msnet.errors import DataError
from msnet.evaluation import select_samples
from msnet.evaluation.strokes import are_strokes
from msnet.evaluation.subset import even_grid


def validation_images(run: Path, data: Path, options: DataOptions, split: str | None) -> list[Sample]:
    """The labelled images of `data` to tune on: never training images, nor test images unless asked for."""
    chosen = select_samples(run, data, options, split)
    fix = "Give a folder of other labelled images, or name another split with --split."
    if chosen.trained:
        raise DataError(
            f"The model trained on {chosen.trained:,} of these images, and makes fewer mistakes on them than "
            f"on new ones, so they would mislead the search. {fix}"
        )
    test = {sample.name for sample in chosen.dataset.splits.get("test", ())}
    if split is None and any(sample.name in test for sample in chosen.samples):
        raise DataError(f"{data} has no validation images, and tuning would spoil its test split. {fix}")
    if are_strokes(chosen.samples, chosen.dataset.classes):
        raise DataError(
            "These labels are strokes, which do not show the outlines that the CRF moves, so they would mislead "
            "the search. Give a folder of images that are labelled in full."
        )
    return [sample for sample in chosen.samples if sample.counts]


def halves(samples: Sequence[Sample]) -> tuple[list[Sample], list[Sample]]:
    """(for the search, for measuring its gain), each shuffled. Related pictures stay on one side."""
    samples = sorted(samples, key=lambda sample: (sample.digest, sample.name))
    groups = related_groups(samples)
    if len(groups) < 2:
        raise DataError(
            f"Tuning needs two different labelled validation images, one to search on and one to measure "
            f"the gain on, and found {len(groups)}. Give a folder of more images that the model has not seen."
        )
    shuffler = random.Random(0)
    sides: tuple[list[Sample], list[Sample]] = ([], [])
    for group in sorted(shuffler.sample(groups, len(groups)), key=len, reverse=True):
        min(sides, key=len).extend(group)
    for side in sides:
        shuffler.shuffle(side)
    return sides


def parts(samples: Sequence[Sample], classes: ClassTable, pixels: float) -> Iterator[tuple[Sample, Sample]]:
    """(sample, labelled part of it) for parts of at most `pixels`; one of every sample before any second."""
    shuffler = random.Random(0)
    waiting = []
    for sample in samples:
        grid = even_grid(sample, pixels)
        blocks = [sample]
        if len(grid) > 1:
            blocks = blocks_of(sample, classes, shuffler.sample(grid, len(grid)))
        labelled = [block for block in blocks if block.counts]
        for turn, block in enumerate(labelled):
            if turn == 0:
                yield sample, block
            else:
                waiting.append((turn, sample, block))
    for _, sample, block in sorted(waiting, key=itemgetter(0)):
        yield sample, block
