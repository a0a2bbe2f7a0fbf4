"""From the facts of a scan, and the class table, to samples."""

import os
from collections import Counter
from dataclasses import replace
from pathlib import Path

from msnet.classes import IGNORE, ClassTable, Reading
from msnet.data.labels import rows_of
from msnet.data.reading.scan import Facts
from msnet.data.sample import Sample, block_of
from msnet.images import Window


def sample_of(facts: Facts, root: Path, classes: ClassTable, reading: Reading | None) -> Sample:
    """`reading` is for labels that are not stored in the way of the table itself."""
    info, rules = facts.info, reading or classes.reading
    counts: Counter[int] = Counter()
    for census in facts.census:
        for row, pixels in zip(rows_of(census.keys(rules.by_colour), rules), census.table[1], strict=True):
            counts[row] += int(pixels)
    del counts[IGNORE]
    sample = Sample(
        name=name_below(facts.image, root),
        image=facts.image,
        labels=facts.labels,  # type: ignore[arg-type]
        height=info.height,
        width=info.width,
        bands=info.bands,
        dtype=info.dtype,
        georeferenced=info.georeferenced,
        counts=dict(sorted(counts.items())),
        digest=facts.digest,
        label_digest=facts.label_digest,
        low=facts.low,
        high=facts.high,
        image_size=(info.height, info.width),
        thumbnail=facts.thumbnail,
        reading=reading,
    )
    if all(census.complete for census in facts.census):
        return sample
    return replace(sample, counts=block_of(sample, classes, Window(0, 0, *sample.image_size)).counts)


def name_below(image: Path, root: Path) -> str:
    """The path below `root`; for an image outside it, below the folder that they share."""
    shared = len(os.path.commonprefix([root.parts, image.parts]))  # noqa: RUF071 (of tuples)
    return "/".join(image.parts[max(shared, 1) :])
