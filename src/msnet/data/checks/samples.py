"""Checks on a data set as a whole."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

from msnet.classes import LARGEST_PNG_VALUE, ClassTable
from msnet.data.discovery.names import meaning
from msnet.data.labels import MaskFile
from msnet.data.options import DataOptions
from msnet.data.problems import Findings, listing
from msnet.data.sample import Sample
from msnet.images import TIFF_SUFFIXES

_FEWEST_PIXELS = 32  # of all objects together


def check_samples(
    root: Path,
    splits: Mapping[str, Sequence[Sample]],
    classes: ClassTable,
    options: DataOptions,
    findings: Findings,
    own_table: bool,
) -> None:
    samples: list[Sample] = []
    for group in splits.values():
        samples += group
    if not samples:
        return
    _check_bands(samples, findings)
    everywhere = _rows_in(samples)
    if not everywhere or (own_table and not _has_enough_to_learn(splits.get("train", samples))):
        _report_little(root, splits.get("train", samples), classes, findings)
        return
    if own_table:
        _check_ignored_objects(root, samples, classes, options, findings)
        _check_values_fit(samples, classes, findings)
    if own_table and len(classes) == 2 and not options.mask_names and not findings.is_fatal:
        _mention_class_folders(samples, findings)
    _count_empty_masks(samples, classes, findings)
    for name, group in splits.items():
        missing = [classes.names[row] for row in sorted(everywhere - _rows_in(group))]
        if missing:
            cost = "cannot be learnt" if name == "train" else "cannot be scored there"
            message = (
                f"{name} has no {listing(missing)}, which {cost}. Move some images with them into {name}."
            )
            findings.warn("class missing from a split", root, message)


def _rows_in(samples: Sequence[Sample]) -> set[int]:
    rows: set[int] = set()
    for sample in samples:
        rows.update(sample.counts)
    return rows


def _pixels_in(samples: Sequence[Sample]) -> Counter[int]:
    pixels: Counter[int] = Counter()
    for sample in samples:
        pixels.update(sample.counts)
    return pixels


def _object_pixels(pixels: Counter[int]) -> int:
    """Of all classes but the commonest."""
    return pixels.total() - max(pixels.values(), default=0)


def _has_enough_to_learn(samples: Sequence[Sample]) -> bool:
    pixels = _pixels_in(samples)
    objects = _object_pixels(pixels)
    return objects >= _FEWEST_PIXELS or objects > 0.001 * pixels.total()


def _report_little(root: Path, samples: Sequence[Sample], classes: ClassTable, findings: Findings) -> None:
    pixels = _pixels_in(samples)
    what = "no class at all"
    if pixels:
        commonest, objects = classes.names[pixels.most_common(1)[0][0]], _object_pixels(pixels)
        what = f"only one class, {commonest}"
        if objects:
            what = f"only {objects} pixels that are not {commonest}"
    ignored = ""
    if classes.ignored:
        ignored = f" Ignored: {listing(classes.ignored)} (--keep makes a class of one)."
    message = (
        f"The labels to train on in {root} hold {what}, so there is nothing to tell apart. "
        f"Check that the masks were exported with their classes.{ignored}"
    )
    findings.fail("too few classes", root, message)


def _check_ignored_objects(
    root: Path, samples: Sequence[Sample], classes: ClassTable, options: DataOptions, findings: Findings
) -> None:
    """Specks in a few masks, beside far more that is ignored unasked: the objects are what was ignored."""
    if options.ignore or 255 not in classes.ignored or findings.is_fatal:
        return
    pixels = _pixels_in(samples)
    objects = _object_pixels(pixels)
    ignored = sum(sample.height * sample.width for sample in samples) - pixels.total()
    with_objects = sum(len(sample.counts) > 1 for sample in samples)
    if objects < 0.005 * pixels.total() and ignored > 10 * objects and 4 * with_objects <= len(samples):
        message = (
            f"There is almost nothing to learn in {root}: {objects} pixels of objects in {with_objects} of "
            f"{len(samples)} masks, while 255 is ignored, and {ignored} pixels are left out. If 255 marks the "
            "objects, give --keep 255, or add it to the class list. If it marks unlabelled pixels, give --ignore 255."
        )
        findings.fail("almost nothing to learn", root, message)


def _check_values_fit(samples: Sequence[Sample], classes: ClassTable, findings: Findings) -> None:
    """Predictions hold the masks' values, and are PNGs unless the photo is a TIFF."""
    outside = [value for value in classes.values if not 0 <= value <= LARGEST_PNG_VALUE]
    if outside and any(sample.image.suffix.lower() not in TIFF_SUFFIXES for sample in samples):
        message = (
            f"Predictions are PNGs with the masks' values, and no PNG holds {listing(outside)}. "
            f"Renumber the classes from 0 to {LARGEST_PNG_VALUE}, or leave these out with --ignore."
        )
        findings.fail("class value out of range", samples[0].labels.path, message)


def _count_empty_masks(samples: Sequence[Sample], classes: ClassTable, findings: Findings) -> None:
    """Clean examples are normal in inspection data, so they get one line."""
    background = _pixels_in(samples).most_common(1)[0][0]
    unlabelled, clean = [], []
    for sample in samples:
        if not sample.counts:
            unlabelled.append(sample)
        elif set(sample.counts) == {background} and sample.labels.path != sample.image:
            clean.append(sample)
    for group, what in (
        (unlabelled, "no labelled pixel"),
        (clean, f"nothing but {classes.names[background]}"),
    ):
        if group:
            names = listing((sample.name for sample in group), 3)
            message = f"The labels of {len(group)} of {len(samples)} images hold {what}: {names}."
            findings.warn("empty mask", group[0].labels.path, f"{message} Label any that show more.")


def _mention_class_folders(samples: Sequence[Sample], findings: Findings) -> None:
    """Photos that are sorted into folders with their masks are sorted by source, unless the user says not."""
    folders: dict[tuple[str, ...], Path] = {}
    for folder in sorted({s.labels.path.parent for s in samples if isinstance(s.labels, MaskFile)}):
        named = []
        for part in folder.parts:
            for word in meaning(part).rest:
                named.append(re.sub(r"\d", "", word))
        folders.setdefault(tuple(filter(None, named)), folder)
    if len(folders) > 1:
        first, second, *_ = folders.values()
        findings.decide(
            f"The binary masks in {first} and {second} mark the same class "
            "(or --mask-names classes, if each folder is a class of its own)."
        )


def _check_bands(samples: Sequence[Sample], findings: Findings) -> None:
    """Grey and colour may mix. Other band counts and value types cannot share one model's input."""
    kinds = list(map(_input_kind, samples))
    usual = Counter(kinds).most_common(1)[0][0]
    example = samples[kinds.index(usual)]
    for sample, kind in zip(samples, kinds, strict=True):
        if kind != usual:
            findings.fail(
                "images of different kinds",
                sample.image,
                f"{sample.image} has {sample.bands} bands of {sample.dtype}, but most images have "
                f"{example.bands} of {example.dtype}, as {example.image} does. Save them all one way.",
            )


def _input_kind(sample: Sample) -> tuple[int, str]:
    bands, dtype = sample.bands, sample.dtype
    if bands == 1:
        bands = 3
    if "float" in dtype:
        dtype = "float"
    return bands, dtype
