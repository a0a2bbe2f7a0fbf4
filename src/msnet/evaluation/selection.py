"""Which images to score, and a true account of what the run has already seen of them."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from msnet import store
from msnet.classes import ClassTable
from msnet.data import DataOptions, Dataset, Sample, open_dataset
from msnet.data.discovery.names import split_named
from msnet.data.sample import block_digest, blocks_of
from msnet.errors import DataError
from msnet.images import Window


@dataclass(frozen=True)
class Selection:
    samples: tuple[Sample, ...]
    description: str  # opens the protocol
    dataset: Dataset
    trained: int = 0  # how many of the samples the run was trained on


def select_samples(
    run: Path | str,
    data_path: Path | str,
    options: DataOptions,
    split: str | None = None,
    *,
    crf: bool = False,
) -> Selection:
    """The images of `data_path` on which to score `run`, read with the run's class table and options.

    Without `split`: the folder's validation split; else, in the folder that the run trained on, the images
    that it did not train on; else the test split; else all. "val" also names the images that the run held
    out of a folder with no such split. With `crf`, the images that the CRF search saw are left out.
    Images are known by their content, so moving or renaming them changes nothing.
    """
    folder = store.find_run(run)
    config, history = store.read_config(folder), _History(store.read_splits(folder))
    name = split and split_named(split)
    dataset = _open(Path(data_path), options.with_remembered(config.data), config.classes, name)
    samples, origin = _candidates(dataset, history, name)
    remarks = []
    if split is None:
        pieces = history.in_blocks(samples, dataset)
        unseen = [piece for piece in pieces if piece.digest not in history.trained]
        if unseen and len(unseen) < len(pieces):
            remarks.append(f"Left out: {count(len(pieces) - len(unseen), pieces)} that the model trained on.")
            samples = unseen
    if crf and history.tuned:
        pieces = history.in_blocks(samples, dataset)
        unseen = [piece for piece in pieces if piece.digest not in history.tuned]
        if not unseen:
            raise DataError(
                f"The CRF was tuned on every image of {origin}, so a score with --crf would flatter it. "
                "Score another split or folder."
            )
        if len(unseen) < len(pieces):
            remarks.append(
                f"Left out: {count(len(pieces) - len(unseen), pieces)} that the CRF was tuned on, so "
                "compare with care against a score without the CRF."
            )
            samples = unseen
    trained, held_out = (
        history.among(samples, dataset, seen) for seen in (history.trained, history.held_out)
    )
    sentences = [f"{count(len(samples), samples)} of {origin}."]
    sentences += [*history.account(len(samples), trained, held_out), *remarks]
    if split is None and "test" in dataset.found and held_out:
        sentences.append("For an independent score, use --split test.")
    return Selection(tuple(samples), " ".join(sentences), dataset, trained)


def count(number: int, samples: Sequence[Sample]) -> str:
    """Such as "1 image" or "12 blocks"."""
    noun = "block" if all(sample.window for sample in samples) else "image"
    return f"{number:,} {noun}{'s' * (number != 1)}"


def origin_of(dataset: Dataset, split: str) -> str:
    """Names the folder but not its path: reports are sent to other people."""
    name = Path(dataset.root).resolve().name
    return name if split == "all" else f"the {split} split of {name}"


def _open(path: Path, options: DataOptions, classes: ClassTable, split: str | None) -> Dataset:
    """Reads one split where that will do, since the training split may be far larger."""
    if split not in (None, "val"):
        return open_dataset(path, options, classes=classes, splits=[split])
    try:
        return open_dataset(path, options, classes=classes, splits=["val"])
    except DataError:  # there is no such split; any other fault is raised again here
        return open_dataset(path, options, classes=classes)


def _candidates(dataset: Dataset, history: "_History", split: str | None) -> tuple[Sequence[Sample], str]:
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
        digests = history.held_out if split == "val" else history.trained
        pieces = history.in_blocks(dataset.split(source), dataset)
        if stored := [piece for piece in pieces if piece.digest in digests]:
            return stored, origin_of(dataset, source)
    return dataset.split(split), origin_of(dataset, split)


class _History:
    """What a run's splits.json says that it has seen."""

    def __init__(self, splits: dict[str, list[store.SeenImage]]) -> None:
        self.known = "train" in splits
        self.trained, self.held_out, self.tuned = (
            {entry.digest for entry in splits.get(name, ())} for name in ("train", "val", "tuning")
        )
        self.trained |= {
            entry.digest for entry in splits.get("init", ())
        }  # by the run that this one began from
        self._blocks: dict[str, dict[Window, str]] = defaultdict(dict)  # digests, by image
        for entry in [*splits.get("train", ()), *splits.get("val", ())]:
            if entry.window:
                self._blocks[entry.name][entry.window] = entry.digest
        self._cut: dict[str, list[Sample]] = {}

    def in_blocks(self, samples: Sequence[Sample], dataset: Dataset) -> list[Sample]:
        """`samples`, with each huge image that training cut up replaced by the same blocks."""
        return [piece for sample in samples for piece in self._pieces(sample, dataset)]

    def among(self, samples: Sequence[Sample], dataset: Dataset, digests: set[str]) -> int:
        """How many of `samples` are among `digests`, whole or in part."""
        return sum(
            any(piece.digest in digests for piece in self._pieces(sample, dataset)) for sample in samples
        )

    def account(self, total: int, trained: int, held_out: int) -> list[str]:
        if not self.known:
            return ["The run does not list its training images, so an overlap with them cannot be ruled out."]
        if not trained and not held_out:
            return ["None of them was used to train, choose or calibrate the model."]
        sentences = []
        if trained:
            some = "them" if trained == total else f"{trained:,} of them"
            sentences.append(
                f"The model trained on {some}, so the scores overstate what new images will get."
            )
        if held_out:
            some = "them" if held_out == total else f"{held_out:,} of them"
            sentences.append(
                f"Training held {some} out for validation, which fits the temperature and can choose the "
                "checkpoint, so the scores may lean high."
            )
        return sentences

    def _pieces(self, sample: Sample, dataset: Dataset) -> list[Sample]:
        if sample.window or not self._blocks:
            return [sample]
        if sample.name not in self._cut:
            self._cut[sample.name] = self._rebuild(sample, dataset)
        return self._cut[sample.name]

    def _rebuild(self, sample: Sample, dataset: Dataset) -> list[Sample]:
        for blocks in self._blocks.values():
            window, digest = next(iter(blocks.items()))
            if block_digest(sample.digest, window) == digest:
                return blocks_of(sample, dataset.classes, list(blocks))
        return [sample]
