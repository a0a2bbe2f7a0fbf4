"""A model's two halves as modules with plain tensors in and out, (B, H, W, C), for tracers, and their check."""

import numpy as np
import torch
from torch import Tensor, nn

from msnet.inference.backends import Halves, Map
from msnet.inference.backends.optimise import fold_batchnorm
from msnet.models import SegmentationModel

_MOST_ERROR = 1e-3  # of the logits in float32, as a share of their size


class SlaveHalf(nn.Module):
    """A standardised, padded image -> the maps of the context."""

    def __init__(self, model: SegmentationModel, narrowing: nn.Module) -> None:
        super().__init__()
        self.model, self.narrowing = model, narrowing

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        context = self.model.look(image.permute(0, 3, 1, 2))
        return tuple(self.narrowing(features).permute(0, 2, 3, 1) for features in context)


class MasterHalf(nn.Module):
    """That image and the context -> the Master's coarse logits, and with `slave` any of the Slave's."""

    def __init__(self, model: SegmentationModel, slave: bool) -> None:
        super().__init__()
        self.model, self.slave = model, slave

    def forward(self, image: Tensor, *context: Tensor) -> tuple[Tensor, ...]:
        maps = [features.permute(0, 3, 1, 2) for features in context]
        master, slave = self.model.segment(image.permute(0, 3, 1, 2), maps, slave=self.slave)
        if slave is None or not self.slave:
            return (master.permute(0, 2, 3, 1),)
        return master.permute(0, 2, 3, 1), slave.permute(0, 2, 3, 1)


def split(model: SegmentationModel, *, slave: bool = False) -> tuple[SlaveHalf, MasterHalf]:
    """The halves of a folded copy of `model`.

    A neck's first 1x1 convolution goes to the Slave's half. It is linear, so moving the context before it or
    after it comes to the same, and after it there are far fewer channels to move.
    """
    model = fold_batchnorm(model)
    narrowing: nn.Module = nn.Identity()
    if model.neck is not None:
        name, layer = next(each for each in model.neck.named_modules() if not list(each[1].children()))
        if type(layer) is nn.Conv2d and layer.kernel_size == (1, 1):
            narrowing = layer
            model.neck.set_submodule(name, nn.Identity())
    return SlaveHalf(model, narrowing).eval(), MasterHalf(model, slave).eval()


def example_image(model: SegmentationModel) -> Tensor:
    """To trace with. A tracer takes a size of 1 for a constant, so every map is larger."""
    return torch.from_numpy(drawn_image(3 * model.multiple, 4 * model.multiple, model.spec.bands))[None]


@torch.no_grad()
def differs_from_model(halves: Halves, model: SegmentationModel) -> bool:
    """Whether converted halves miss PyTorch's logits, at sizes other than the example's."""
    for rows, columns in ((7, 5), (1, 2)):
        image = drawn_image(rows * model.multiple, columns * model.multiple, model.spec.bands)
        found = halves.segment(image, halves.look(image))
        logits = model.scores(torch.from_numpy(image).permute(2, 0, 1)[None], slave=False).master
        expected = logits[0].permute(1, 2, 0).numpy()
        if found.shape != expected.shape or not relative_error(found, expected) <= _MOST_ERROR:
            return True
    return False


def relative_error(found: Map, expected: Map) -> float:
    return float(np.linalg.norm(found - expected) / (np.linalg.norm(expected) + 1e-9))


def drawn_image(height: int, width: int, channels: int, discs: int = 100) -> Map:
    """A standardised picture of overlapping discs, whose sizes are spread as those of things in photographs."""
    random = np.random.default_rng(discs)
    image = np.zeros((height, width, channels), np.float32)
    rows, columns = np.ogrid[:height, :width]
    for number in range(1, discs + 1):
        row, column = random.random(2) * (height, width)
        inside = (rows - row) ** 2 + (columns - column) ** 2 < height * width / (4 * number)
        image[inside] = random.uniform(-1.3, 1.3) + random.uniform(-0.8, 0.8, channels)
    return image + random.normal(0, 0.05, image.shape).astype(np.float32)
