"""Which images to score, and a true account of what the run has already seen of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from msnet import store
from msnet.classes import ClassTable
from msnet.data import DataOptions, Dataset, Sample, open_dataset
from msnet.data.discovery.names import split_named
from msnet.data.reading.processes import Processes
from msnet.errors import DataError
from msnet.evaluation.history import History
from msnet.evaluation.own_output import require_real_labels
from msnet.progress import note
from msnet.store import RunConfig


@dataclass(frozen=True)
class Selection:
    samples: tuple[Sample, ...]
    description: str  # opens the protocol
    dataset: Dataset
    options: DataOptions  # as given, and as the run remembers them
    config: RunConfig
    trained: int = 0  # how many of the samples the run was trained on
    fitted: int = 0  # and how many its pass-or-fail rule was fitted on


def select_samples(
    run: Path | str | None,
    data_path: Path | str,
    options: DataOptions,
    split: str | None = None,
    *,
    crf: bool = False,
    config: RunConfig | None = None,
    processes: Processes | None = None,
) -> Selection:
    """The images of `data_path` on which to score `run`, read with the run's class table and options.

    Without `split`: the folder's validation split; else, in the folder that the run trained on, the images
    that it did not train on; else the test split; else all. "val" also names the images that the run held
    out of a folder with no such split. With `crf`, the images that the CRF search saw are left out.
    Images are known by their content, so moving or renaming them changes nothing.
    For a model that has no run folder, give its `config`.
    """
    folder = None
    if run is not None:
        folder = store.find_run(run)
        config = config or store.read_config(folder)
    if config is None:
        raise TypeError("Give a run or a config.")
    history = History(folder)
    data_path = Path(data_path).expanduser()
    options = _as_trained(options.with_remembered(config.data), history, data_path)
    name = split and split_named(split)
    dataset = _open(data_path, options, config.classes, name, processes)
    samples, origin = _candidates(dataset, history, name)

    remarks = []
    if split is None:
        unseen, seen = _apart(history.in_blocks(samples, dataset), history.trained)
        if unseen and seen:
            remarks.append(f"Left out: {count(seen)} that the model trained on.")
            samples = unseen
    if crf and history.tuned:
        unseen, seen = _apart(history.in_blocks(samples, dataset), history.tuned)
        if not unseen:
            raise DataError(
                f"The CRF was tuned on every image of {origin}, so a score with --crf would flatter it. "
                "Score another split or folder."
            )
        if seen:
            remarks.append(
                f"Left out: {count(seen)} that the CRF was tuned on, so these are not the images of a score "
                "without the CRF."
            )
            samples = unseen

    require_real_labels(samples)
    trained = history.among(samples, dataset, history.trained)
    held_out = history.among(samples, dataset, history.held_out)
    if trained or held_out:
        _require_the_runs_labels(history, options, data_path)
    sentences = [
        f"{count(samples)} of {origin}.",
        *_account(history, len(samples), trained, held_out),
        *remarks,
    ]
    if split is None and "test" in dataset.found and held_out:
        sentences.append("For an independent score, use --split test.")
    fitted = history.among(samples, dataset, history.fitted)
    return Selection(tuple(samples), " ".join(sentences), dataset, options, config, trained, fitted)


def require_unseen(chosen: Selection) -> None:
    """For a choice by default: nobody should get a score of training images without asking for one."""
    if chosen.trained:
        raise DataError(
            f"The model trained on every image of {chosen.dataset.root} that could be scored, so the scores would "
            "overstate what new images get. Give a folder of other images, or --split all to score these anyway."
        )


def count(samples: Sequence[Sample]) -> str:
    """Such as "1 image" or "12 blocks"."""
    noun = "block" if all(sample.window for sample in samples) else "image"
    return f"{len(samples):,} {noun}{'s' * (len(samples) != 1)}"


def origin_of(dataset: Dataset, split: str) -> str:
    """Names the folder but not its path: reports are sent to other people."""
    name = Path(dataset.root).resolve().name
    if split == "all":
        return name
    return f"the {split} split of {name}"


def _as_trained(options: DataOptions, history: History, data_path: Path) -> DataOptions:
    changes: dict[str, Any] = {}
    for option, value in history.options_for(data_path).items():
        if not getattr(options, option):
            note(f"Reading with --{option.replace('_', '-')} {value}, as training did.")
            changes[option] = value
    return replace(options, **changes)


def _require_the_runs_labels(history: History, options: DataOptions, data_path: Path) -> None:
    """The run's own images, parted from the labels that it was given, would be scored against others."""
    if "masks" in history.file_choices and options.masks is None and not history.is_val_folder(data_path):
        raise DataError(
            f"The run was trained on images of {data_path} with --masks {history.file_choices['masks']}, which "
            "is not in that folder. Say with --masks which labels to score against."
        )


def _open(
    path: Path, options: DataOptions, classes: ClassTable, split: str | None, processes: Processes | None
) -> Dataset:
    """Reads one split where that will do, since the training split may be far larger."""
    if split not in (None, "val"):
        return open_dataset(path, options, classes=classes, splits=[split], processes=processes)
    try:
        return open_dataset(path, options, classes=classes, splits=["val"], processes=processes)
    except DataError:  # there is no such split; any other fault is raised again here
        return open_dataset(path, options, classes=classes, processes=processes)


def _candidates(dataset: Dataset, history: History, split: str | None) -> tuple[Sequence[Sample], str]:
    splits = dataset.splits
    source = "train" if "train" in splits else "all"
    if split is None:
        if "val" in splits:
            split = "val"
        elif "test" in splits and not history.among(dataset.split(source), dataset, history.held_out):
            split = "test"
        else:
            split = source
    elif split in ("train", "val") and split not in splits:
        digests = {"train": history.trained, "val": history.held_out}[split]
        _, stored = _apart(history.in_blocks(dataset.split(source), dataset), digests)
        if stored:
            return stored, origin_of(dataset, source)
    return dataset.split(split), origin_of(dataset, split)


def _apart(samples: Sequence[Sample], digests: set[str]) -> tuple[list[Sample], list[Sample]]:
    """The samples that are not among `digests`, and those that are."""
    sides: tuple[list[Sample], list[Sample]] = ([], [])
    for sample in samples:
        sides[sample.digest in digests].append(sample)
    return sides


def _account(history: History, total: int, trained: int, held_out: int) -> list[str]:
    """What else the run has used these images for."""
    if not history.known:
        return ["The run does not list its training images, so an overlap with them cannot be ruled out."]
    if not trained and not held_out:
        return ["None of them was used to train, choose or calibrate the model."]
    sentences = []
    if trained:
        sentences.append(
            f"The model trained on {_some(trained, total)}, so the scores overstate what new images will get."
        )
    if held_out:
        sentences.append(
            f"Training held {_some(held_out, total)} out for validation, which fits the temperature and can "
            "choose the checkpoint, so the scores may lean high."
        )
    return sentences


def _some(number: int, total: int) -> str:
    if number == total:
        return "them"
    return f"{number:,} of them"
