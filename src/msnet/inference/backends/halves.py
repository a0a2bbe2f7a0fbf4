"""A model's two halves as modules with plain tensors in and out, (B, H, W, C), for tracers."""

from torch import Tensor, nn

from msnet.models import SegmentationModel


class SlaveHalf(nn.Module):
    """A standardised, padded image -> the maps of the context."""

    def __init__(self, model: SegmentationModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        context = self.model.look(image.permute(0, 3, 1, 2))
        return tuple(features.permute(0, 2, 3, 1) for features in context)


class MasterHalf(nn.Module):
    """That image and the context -> the Master's coarse logits, and with `slave` any of the Slave's."""

    def __init__(self, model: SegmentationModel, *, slave: bool = False) -> None:
        super().__init__()
        self.model, self.slave = model, slave

    def forward(self, image: Tensor, *context: Tensor) -> tuple[Tensor, ...]:
        maps = [features.permute(0, 3, 1, 2) for features in context]
        master, slave = self.model.segment(image.permute(0, 3, 1, 2), maps, slave=self.slave)
        if slave is None or not self.slave:
            return (master.permute(0, 2, 3, 1),)
        return master.permute(0, 2, 3, 1), slave.permute(0, 2, 3, 1)
