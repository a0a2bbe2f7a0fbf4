"""A model's two halves as modules with plain tensors in and out, (B, H, W, C), for tracers."""

from torch import Tensor, nn

from msnet.inference.backends.optimise import fold_batchnorm
from msnet.models import SegmentationModel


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
        for name, layer in model.neck.named_modules():
            if not list(layer.children()):
                break
        if type(layer) is nn.Conv2d and layer.kernel_size == (1, 1):
            narrowing = layer
            model.neck.set_submodule(name, nn.Identity())
    return SlaveHalf(model, narrowing).eval(), MasterHalf(model, slave).eval()
