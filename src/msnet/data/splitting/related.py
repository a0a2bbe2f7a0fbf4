"""Which samples are too closely related to judge a model that was trained on the other."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from msnet.data.reading.scan import in_threads, stretched
from msnet.data.sample import Sample, pieces_of
from msnet.data.splitting.duplicates import ALIKE, SAME, augmented_names, look_alikes, same_pixels
from msnet.data.splitting.graphs import components
from msnet.data.splitting.likeness import SIDE, neighbouring_frames, same_content
from msnet.data.splitting.shared_ground import Pairs, named_overlaps, shared_ground
from msnet.images import ImageFile, ImageInfo


class Relations(NamedTuple):
    """Pairs of positions in a list of samples, from the surest kind to the least sure."""

    copies: Pairs
    ground: Pairs
    likeness: Pairs


def find_relations(samples: Sequence[Sample]) -> Relations:
    """This reads every image once more, at a low resolution where its format allows."""
    infos, pictures = zip(*in_threads("Splitting", _look, samples), strict=True)
    small = np.stack(pictures)
    ground = [shared_ground(infos, [sample.window for sample in samples])]
    if not any(sample.window for sample in samples):
        ground.append(named_overlaps([sample.image for sample in samples], infos))

    likeness = [same_content(small)]
    folders = defaultdict(list)
    for at in sorted(range(len(samples)), key=lambda at: _natural_order(samples[at].image)):
        if samples[at].window is None and infos[at].transform is None:
            folders[samples[at].image.parent].append(at)
    for members in folders.values():
        likeness.append(np.array(members)[neighbouring_frames(small[members])])
    return Relations(_copies(samples), np.concatenate(ground), np.concatenate(likeness))


def related_groups(samples: Sequence[Sample], largest: float = 2 / 3) -> list[list[Sample]]:
    """Groups that should stay on one side of any split.

    Where one would hold more than `largest` of the samples, the least sure kind of relation is left out.
    """
    if not samples:
        return []
    relations = find_relations(samples)
    for kinds in (3, 2, 1):
        groups = components(len(samples), np.concatenate(relations[:kinds]))
        if max(map(len, groups)) <= largest * len(samples):
            break
    related = []
    for group in groups:
        related.append([samples[at] for at in group])
    return related


def _copies(samples: Sequence[Sample]) -> Pairs:
    """Links between copies, by the widest rule that leaves a choice: a fixed camera's pictures all look alike."""
    exact = list(same_pixels(samples))
    if any(sample.window for sample in samples):  # blocks have the name and thumbnail of their whole image
        return _as_pairs(exact)
    named = [*exact, *augmented_names(samples)]
    for least in (ALIKE, SAME, None):
        links = list(named)
        if least:
            links += look_alikes(samples, least)
        groups = components(len(samples), _as_pairs(links))
        if len(groups) > 1 and max(map(len, groups)) <= max(len(samples) / 5, 16):
            return _as_pairs(links)
    if len(samples) <= 16 or max(map(len, groups)) <= len(samples) / 2:
        return _as_pairs(named)
    return _as_pairs(exact)


def _as_pairs(links: list[tuple[int, int]]) -> Pairs:
    return np.array(links, np.intp).reshape(-1, 2)


def _look(sample: Sample) -> tuple[ImageInfo, NDArray[np.uint8]]:
    """The file's facts, and its (SIDE, SIDE) picture in grey: blank for one too large to read at once."""
    with ImageFile(sample.image, sample.bands) as file:
        info = file.info
        if len(pieces_of(info._replace(height=sample.height, width=sample.width))) > 1:
            return info, np.zeros((SIDE, SIDE), np.uint8)
        reduce = 1
        if not info.windowed and sample.window is None:
            reduce = max(1, min(8, min(sample.height, sample.width) // SIDE))
        pixels, valid = file.read(sample.window, reduce=reduce)
    band = pixels[..., min(1, pixels.shape[2] - 1)].astype(np.float32)
    if valid is not None:
        band[~valid] = band[valid].mean() if valid.any() else 0
    small = np.asarray(Image.fromarray(band).resize((SIDE, SIDE), Image.Resampling.BILINEAR))
    return info, stretched(small)


def _natural_order(path: Path) -> str:
    """A key that puts frame9 before frame10."""
    return re.sub(r"\d+", lambda number: number[0].zfill(20), path.name)
