"""Pictures of what each backward link adds to the Master, for one image."""

import functools
import os
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from numpy.typing import NDArray
from torch import Tensor, nn

from msnet import render
from msnet.errors import SettingsError
from msnet.files import claim_file, writing_file
from msnet.images import ImageLike, Window
from msnet.inference import Segmenter, load
from msnet.inference.inputs import InputImage
from msnet.models import LinkedNet, SegmentationModel, upsample
from msnet.models.normaliser import Normaliser

_CELL_INCHES = 2.6
_LINKS_PER_LINE = 6


@torch.no_grad()
def link_additions(model: SegmentationModel, images: Tensor) -> dict[tuple[int, int], Tensor]:
    """What each U[l,L] adds to the input of the Master's block L, as (B, channels, h, w), keyed by (l, L).

    Blocks count from 1, as in the paper. The maps cover `images` as `model.pad` pads them.
    """
    additions: dict[tuple[int, int], Tensor] = {}

    def keep(key: tuple[int, int], _link: nn.Module, _inputs: object, output: Tensor) -> None:
        additions[key] = output

    hooks = []
    for net in model.modules():
        if isinstance(net, LinkedNet):
            for target, links in enumerate(net.U):
                for source, link in links.items():
                    key = (int(source) + 1, target + 1)
                    hooks.append(link.register_forward_hook(functools.partial(keep, key)))
    try:
        model.scores(images, slave=False)
    finally:
        for hook in hooks:
            hook.remove()
    return additions


def draw_links(
    run: Segmenter | str | os.PathLike[str], image: ImageLike, out: str | Path, *, overwrite: bool = False
) -> Path:
    """Write a PNG with two pictures for each backward link: how much it adds at each place, and what.

    The second shows the addition's three main components as red, green and blue. Of a tiled image, the
    first tile is shown.
    """
    out = Path(out)
    if out.suffix.lower() != ".png":
        raise SettingsError(f"The picture is a PNG file, such as links.png, and not {out}.")
    claim_file(out, overwrite=overwrite, inputs=[Path(image)] if isinstance(image, str | os.PathLike) else [])
    segmenter = run if isinstance(run, Segmenter) else load(run, device="cpu")
    photo, images = _shown(segmenter, image)
    model = segmenter.model.eval()
    additions = link_additions(model, images.to(next(model.parameters()).device))
    if not additions:
        raise SettingsError("This model has no backward links. Train one that has, such as msnet-small.")

    columns = min(len(additions), _LINKS_PER_LINE)
    lines = 2 * -(-len(additions) // columns)
    height, width = images.shape[2:]
    size = (_CELL_INCHES * (columns + 1), (_CELL_INCHES * min(2, height / width) + 0.5) * lines)
    figure = Figure(figsize=size, layout="constrained")
    cells = figure.subplots(lines, columns + 1, squeeze=False)
    for cell in cells.flat:
        cell.set_axis_off()
    cells[0, 0].imshow(photo)
    cells[0, 0].set_title("the image", fontsize=10)
    for number, ((source, target), added) in enumerate(additions.items()):
        line, column = divmod(number, columns)
        above, below = cells[2 * line : 2 * line + 2, column + 1]
        added = added.float().cpu()
        maps = torch.cat([added.square().mean(1, keepdim=True).sqrt(), _main_components(added)], dim=1)
        strength, *colours = upsample(maps, like=model.pad(images))[0, :, :height, :width].numpy()
        above.imshow(strength, cmap="magma", vmin=0)
        above.set_title(f"Slave {source} to Master {target}: up to {strength.max():.2g}", fontsize=10)
        below.imshow(np.stack(colours, axis=2).clip(0, 1))
        below.set_title("its main components", fontsize=10)
    with writing_file(out, overwrite=overwrite) as scratch:
        figure.savefig(scratch, dpi=120)
    return out


def _shown(segmenter: Segmenter, image: ImageLike) -> tuple[NDArray[np.uint8], Tensor]:
    """The image or its first tile at the size that the model sees: as colours, and as the model's input."""
    sizing = segmenter.config.preprocessing
    source = InputImage(image, sizing, segmenter.config.architecture.rgb_bands)
    window = source.window
    if sizing.scaling == "tile":
        window = Window(0, 0, min(window.height, sizing.span), min(window.width, sizing.span))
    pixels = source.shrunk(window, sizing.working_size(window.height, window.width))
    normaliser = Normaliser(sizing)
    images = normaliser.standardise(normaliser.to_unit_range(torch.tensor(pixels)[None]))
    return render.to_rgb(pixels, sizing.low, sizing.high, segmenter.config.architecture.rgb_bands), images


def _main_components(added: Tensor) -> Tensor:
    """(1, channels, h, w) -> (1, 3, h, w) in 0..1."""
    values = added[0].flatten(1).T
    values = values - values.mean(0)
    directions = torch.linalg.svd(values, full_matrices=False).Vh[:3]
    components = values.new_zeros(len(values), 3)
    components[:, : len(directions)] = values @ directions.T
    components = 0.5 + components / (5 * components.std(0, correction=0) + 1e-12)
    return components.T.reshape(1, 3, *added.shape[2:])
