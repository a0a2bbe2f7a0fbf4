"""Going on from an earlier run: which of its reading options hold for the new data, and which of its weights."""

from pathlib import Path

import torch

from msnet import store
from msnet.classes import ClassTable, fold
from msnet.data import DataOptions, Dataset, inspect_dataset
from msnet.data.sample import block_digest
from msnet.errors import DataError
from msnet.models import SegmentationModel
from msnet.progress import note

_NAMES_SHOWN = 10


def inherited_options(run: Path, data: Path, options: DataOptions) -> DataOptions:
    """`options`, with the run's where none are given and `data` is labelled as the run's data was.

    That is so if it holds some of the run's images, or if only those options make it readable, as the run's
    classes. In other data, a value that the run ignored may well be a class.
    """
    config = store.read_config(run)
    if options.remembered() or not config.data:
        return options
    inherited = options.with_remembered(config.data)
    as_before = _readable(data, inherited)
    if as_before is None:
        return options
    related = _shares_images(as_before, run)
    if not related and set(map(fold, as_before.classes.names)) == set(map(fold, config.classes.names)):
        related = _readable(data, options) is None
    flags = ", ".join(f"--{name.replace('_', '-')} {value}" for name, value in config.data.items())
    if related:
        note(f"Reading the labels as {run} did ({flags}). Give any such option to start anew.")
        return inherited
    note(f"These are other images than those of {run}, so its options ({flags}) apply only if you give them.")
    return options


def _readable(data: Path, options: DataOptions) -> Dataset | None:
    try:
        dataset = inspect_dataset(data, options)
    except DataError:  # it is raised again when the data is opened
        return None
    return None if any(problem.fatal for problem in dataset.problems) else dataset


def _shares_images(dataset: Dataset, run: Path) -> bool:
    entries = [entry for split in store.read_splits(run).values() for entry in split]
    known = {entry.digest for entry in entries}
    windows = {entry.window for entry in entries if entry.window}
    for sample in dataset.split("all"):
        if sample.digest in known or any(block_digest(sample.digest, each) in known for each in windows):
            return True
    return False


@torch.no_grad()
def carry_over(
    old: SegmentationModel, old_classes: ClassTable, new: SegmentationModel, classes: ClassTable
) -> None:
    """Copy all weights. The class layers keep the rows of classes with the same name; the others start anew."""
    old_rows = {fold(name): row for row, name in enumerate(old_classes.names)}
    matches, unmatched = {}, []
    for row, name in enumerate(classes.names):
        if fold(name) in old_rows:
            matches[row] = old_rows[fold(name)]
        else:
            unmatched.append(name)
    for before, after in zip(old.class_layers(), new.class_layers(), strict=True):
        for name, fresh in after.named_parameters():
            source = getattr(before, name).unflatten(0, (len(old_classes), -1))
            fresh.unflatten(0, (len(classes), -1))[list(matches)] = source[list(matches.values())]
            setattr(before, name, fresh)
    new.load_state_dict(old.state_dict())

    message = f"Starting from an earlier run: {len(matches)} of {len(classes)} classes match by name."
    if unmatched:
        more = ", ..." if len(unmatched) > _NAMES_SHOWN else ""
        message += f" New: {', '.join(unmatched[:_NAMES_SHOWN])}{more}."
    note(message)
