"""Samples with strokes become samples with filled-in labels, which are kept in the run's scratch folder."""

import copy
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from msnet.classes import IGNORE, Reading
from msnet.data import Sample
from msnet.data.labels import Raw, Size
from msnet.data.sample import blocks_of
from msnet.evaluation.subset import even_grid
from msnet.images import Window, read_mask, write_mask
from msnet.models import SegmentationModel
from msnet.models.normaliser import Normaliser, resize
from msnet.progress import bar
from msnet.store import RunConfig
from msnet.training.live.image_labels import resize_plane
from msnet.training.plan.recipe import Recipe
from msnet.training.plan.survey import scale_of
from msnet.training.sampling.sample_reader import SampleReader
from msnet.training.strokes.guessing import Guesser, StrokedImage

_GROUP = 32  # images that share one guesser, and are in memory together
_BLOCK_TILES = 2.5  # a larger image is cut into blocks of at most so many tiles
_MOST_LABELLED = 0.6  # of an image that is filled in
_BUDGET_SHARE = 0.25
_PASSES_FOR_AN_IMAGE, _LEAST_SECONDS = 3, 0.1  # what filling one in takes; the CRF is no quicker beside a GPU


@dataclass(frozen=True, slots=True)
class FilledLabels:
    """A mask file of class rows plus one, at the model's scale, for the part of an image under `block`."""

    path: Path
    block: Window

    def read(self, size: Size, windows: Sequence[Window | None], line_width: int) -> Iterator[Raw]:
        codes = read_mask(self.path).values
        for window in windows:
            top, left, height, width = (window or self.block).within(self.block)
            rows = (np.arange(top, top + height) + 0.5) * codes.shape[0] / self.block.height
            columns = (np.arange(left, left + width) + 0.5) * codes.shape[1] / self.block.width
            yield Raw(codes[rows.astype(int)][:, columns.astype(int)], "value")


def affordable(recipe: Recipe, pass_seconds: float) -> int:
    """How many images the budget can have filled in. Any others teach by their strokes alone."""
    if recipe.time:
        seconds = max(_PASSES_FOR_AN_IMAGE * pass_seconds, _LEAST_SECONDS)
        return max(_GROUP, int(_BUDGET_SHARE * recipe.time / seconds))
    return max(_GROUP, recipe.batch_size * recipe.views_made(recipe.steps or 0))


def labelled_parts(samples: Sequence[Sample], config: RunConfig) -> list[Sample]:
    """`samples`, with each large tiled image replaced by those of its blocks that hold labels."""
    if config.preprocessing.scaling == "fit":
        return list(samples)
    parts = []
    for sample in samples:
        grid = even_grid(sample, _BLOCK_TILES * config.preprocessing.span**2)
        if len(grid) == 1:
            parts.append(sample)
        else:
            parts += [block for block in blocks_of(sample, config.classes, grid) if block.counts]
    return parts


class Filler:
    """Fills in with the Slave of `model`. If that is `trained`, the strokes only correct its own prediction."""

    def __init__(
        self,
        model: SegmentationModel,
        config: RunConfig,
        scratch: Path,
        device: torch.device,
        dtype: torch.dtype,
        *,
        trained: bool,
    ) -> None:
        self._model, self._config, self._scratch = model, config, scratch
        self._device, self._dtype, self._trained = device, dtype, trained
        self._reader = SampleReader(config.classes, memory=0, scratch=None, large=math.inf)
        self._normaliser = Normaliser(config.preprocessing)
        self._reading = Reading({row + 1: row for row in range(IGNORE, len(config.classes))})

    def fill(self, samples: Sequence[Sample], most: int) -> list[Sample]:
        """`samples`, of which it looks at no more than `most`. What an earlier start filled in is used again."""
        result = labelled_parts(samples, self._config)
        chosen = np.random.default_rng(0).permutation(len(result))[:most]
        with bar("Filling in between strokes", len(chosen)) as progress:
            for group in np.array_split(chosen, math.ceil(len(chosen) / _GROUP)):
                filled = self._fill_group([result[index] for index in group])
                for index, sample in zip(group, filled, strict=True):
                    result[index] = sample
                    progress.advance()
        return result

    def _fill_group(self, samples: Sequence[Sample]) -> list[Sample]:
        """Images that are labelled in full only teach."""
        if not all(self._path(sample).exists() for sample in samples if _has_gaps(sample)):
            images = [self.look_at(sample) for sample in samples]
            guesser = Guesser(images, len(self._config.classes))
            for sample, image in zip(samples, images, strict=True):
                if _has_gaps(sample):
                    write_mask(self._path(sample), guesser.labels(image) + 1)
        return [self._filled(sample) if _has_gaps(sample) else sample for sample in samples]

    @cached_property
    def _frozen(self) -> SegmentationModel:
        return copy.deepcopy(self._model).eval().to(self._device, self._dtype)

    @torch.no_grad()
    def look_at(self, sample: Sample) -> StrokedImage:
        pixels, labels = self._reader.read(sample, Window(0, 0, sample.height, sample.width))
        scale = scale_of(sample, self._config.preprocessing)
        model = self._frozen
        # Stretched to whole tokens, so that every map covers the same ground.
        rows = max(1, round(sample.height * scale / model.multiple))
        columns = max(1, round(sample.width * scale / model.multiple))
        size = rows * model.multiple, columns * model.multiple
        unit = resize(self._normaliser.to_unit_range(torch.from_numpy(np.array(pixels))[None]), size)
        inputs = self._normaliser.standardise(unit).to(self._device, self._dtype)
        context = model.look(inputs)
        known = None
        if self._trained:
            known = model.segment(inputs, context, slave=False).master[0].float().cpu()
        rgb = model.rgb(unit.expand(-1, model.spec.bands, -1, -1))[0].permute(1, 2, 0)
        return StrokedImage(
            rgb=(255 * rgb).round().byte().numpy(),
            bands=unit[0].numpy(),
            drawn=scaled_strokes(labels, size),
            tokens=context[-1][0].cpu(),
            known=known,
        )

    def _path(self, sample: Sample) -> Path:
        return self._scratch / f"{sample.digest}-{sample.label_digest}-filled.png"

    def _filled(self, sample: Sample) -> Sample:
        path = self._path(sample)
        codes = read_mask(path).values
        pixels = np.bincount(codes.ravel())[1:] * sample.height * sample.width / codes.size
        return replace(
            sample,
            labels=FilledLabels(path, sample.window or Window(0, 0, sample.height, sample.width)),
            reading=self._reading,
            counts={int(row): math.ceil(pixels[row]) for row in np.flatnonzero(pixels)},
            label_digest=f"{sample.label_digest}-filled",
        )


def scaled_strokes(labels: NDArray[np.int16], size: tuple[int, int]) -> NDArray[np.int16]:
    """(H, W) labels at another `size`. Unlike plain sampling, it loses no stroke that is finer than a pixel."""
    height, width = labels.shape
    scaled = np.full(size, IGNORE, np.int16)
    rows, columns = np.nonzero(labels != IGNORE)
    scaled[rows * size[0] // height, columns * size[1] // width] = labels[rows, columns]
    nearest = resize_plane(labels, size)
    return np.where(nearest == IGNORE, scaled, nearest)


def _has_gaps(sample: Sample) -> bool:
    return sum(sample.counts.values()) < _MOST_LABELLED * sample.height * sample.width
