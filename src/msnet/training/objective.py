"""The loss. It is a sum over crops, so accumulation and many processes give the gradient of one large batch."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from msnet.classes import IGNORE
from msnet.errors import SettingsError
from msnet.models import SegmentationModel
from msnet.training.plan.recipe import Recipe
from msnet.training.sampling.batches import Batch

_DICE_MEMORY = 0.95
_SMALLEST_SHARE = 0.002  # caps the weight that Dice gives to a class that has hardly been seen
_SURROUNDINGS_STRIDE = 8  # of the Slave's loss, where it covers more than the crop

Loss = Callable[[Tensor, Tensor], Tensor]  # logits (B, C, H, W) and labels (B, H, W) -> their mean loss


class Objective(nn.Module):
    """Cross entropy, averaged per crop over its labelled pixels, plus Dice, for the Master and the Slave.

    Dice is 2 * overlap / size per class, where size is predicted plus true area. Over a few small crops that
    ratio is noisy, and it would tie the crops together. So we follow its gradient at running means of
    overlap and size, which stand for the whole data set. A user's `loss` takes the place of both.
    """

    dice_means: Tensor  # (Master and Slave, overlap and size, C)
    dice_classes: Tensor

    def __init__(
        self, model: SegmentationModel, recipe: Recipe, shares: Tensor, loss: Loss | None = None
    ) -> None:
        super().__init__()
        self.model, self.recipe, self.loss = model, recipe, loss
        self._dice_weight = 0.0 if loss else recipe.dice_weight
        self._upsamplers: dict[tuple[int, int], Tensor] = {}
        chance = 1 / len(shares)
        self.register_buffer("dice_means", torch.stack([shares * chance, shares + chance]).repeat(2, 1, 1))
        self.register_buffer("dice_classes", torch.zeros_like(shares))
        self.count_classes(shares)

    def count_classes(self, shares: Tensor) -> None:
        """Dice is the mean over the classes that the training images hold."""
        self.dice_classes.copy_((shares > 0) / (shares > 0).sum().clamp(min=1))

    def forward(self, batch: Batch, step: Tensor) -> tuple[Tensor, Tensor]:
        """The batch's share of the loss to differentiate, and its share of the sums that `update` takes."""
        context = batch.context
        if context is None:
            context = self.model.look(batch.pixels)
        if batch.dropout is not None:
            context = [*context[:-1], context[-1] * batch.dropout]
        stride = self.recipe.loss_stride
        if batch.around is None:
            master, slave = self.model.segment(batch.pixels, context)
            slave_labels, slave_stride = batch.labels, stride * self.recipe.slave_loss_thinning
        else:
            master, slave = self.model.segment_parts(batch.pixels, context, batch.around.corners)
            slave_labels, slave_stride = batch.around.labels, _SURROUNDINGS_STRIDE

        sums = self.empty_sums()
        with torch.autocast(sums.device.type, enabled=False):
            loss, sums[0] = self._head_loss(master.float(), batch.labels, 0, stride, step)
            if slave is not None:
                slave_loss, sums[1] = self._head_loss(slave.float(), slave_labels, 1, slave_stride, step)
                loss = loss + self.recipe.slave_weight * slave_loss
        return loss, sums

    def empty_sums(self) -> Tensor:
        """Per head: cross entropy, then each class's overlap, then each class's size."""
        return self.dice_means.new_zeros(2, 1 + 2 * len(self.dice_classes))

    def update(self, sums: Tensor) -> Tensor:
        """Take in a whole step's sums, and give the Master's and the Slave's loss."""
        self.dice_means.lerp_(sums[:, 1:].unflatten(1, (2, -1)), 1 - _DICE_MEMORY)
        dice = 2 * self.dice_means[:, 0] / self.dice_means[:, 1].clamp(min=1e-12)
        return sums[:, 0] + self._dice_weight * ((1 - dice) * self.dice_classes).sum(dim=1)

    def subsample(self, logits: Tensor, labels: Tensor, stride: int, step: Tensor) -> tuple[Tensor, Tensor]:
        """Logits, upsampled bilinearly, and labels, at every `stride`-th pixel. The pixels move with `step`."""
        height, width = labels.shape[1:]
        rows = torch.arange(0, height, stride, device=labels.device) + step // stride % stride
        columns = torch.arange(0, width, stride, device=labels.device) + step % stride
        if stride > 1:
            labels = labels.index_select(1, rows)[:, :, columns]
        if stride > 1 or logits.shape[2:] != (height, width):
            down = self._upsampler(logits.shape[2], height).index_select(1, rows)
            across = self._upsampler(logits.shape[3], width).index_select(1, columns)
            logits = down.T @ (logits @ across)
        return logits, labels

    def _upsampler(self, coarse: int, fine: int) -> Tensor:
        """The (coarse, fine) matrix that upsamples one axis."""
        if (coarse, fine) not in self._upsamplers:
            matrix = F.interpolate(torch.eye(coarse)[None], fine, mode="linear", align_corners=False)[0]
            self._upsamplers[coarse, fine] = matrix.to(self.dice_means.device)
        return self._upsamplers[coarse, fine]

    def _head_loss(
        self, logits: Tensor, labels: Tensor, head: int, stride: int, step: Tensor
    ) -> tuple[Tensor, Tensor]:
        overlap = size = torch.zeros_like(self.dice_classes)
        if self.loss:
            loss = self._users_loss(self.loss, *self.subsample(logits, labels, 1, step))
            return loss, torch.cat([loss[None], overlap, size]).detach()
        logits, labels = self.subsample(logits, labels, stride, step)
        labelled = labels != IGNORE
        weights = labelled / labelled.sum((1, 2), keepdim=True).clamp(min=1) / self.recipe.batch_size
        target = labels.clamp(min=0)
        log_p = logits.log_softmax(1)
        log_true = log_p.gather(1, target[:, None])[:, 0]
        loss = entropy = -(log_true * weights).sum()
        if self._dice_weight:
            overlap = self._sum_by_class(log_true.exp() * weights, target)
            size = self._sum_by_class(weights, target) + (log_p.exp() * weights[:, None]).sum((0, 2, 3))
            mean_overlap, mean_size = self.dice_means[head]
            dice = 2 * mean_overlap / mean_size.clamp(min=1e-12)
            gain = (2 * overlap - dice * size) / mean_size.clamp(min=_SMALLEST_SHARE)
            loss = entropy - self._dice_weight * (gain * self.dice_classes).sum()
        return loss, torch.cat([entropy[None], overlap, size]).detach()

    def _sum_by_class(self, values: Tensor, target: Tensor) -> Tensor:
        """(B, H, W) -> (C,). Row by row first, since a GPU is slow when all its threads add to a few sums."""
        rows = values.new_zeros(*values.shape[:2], len(self.dice_classes))
        return rows.scatter_add(2, target, values).sum((0, 1))

    def _users_loss(self, loss: Loss, logits: Tensor, labels: Tensor) -> Tensor:
        mean = loss(logits, labels)
        if not isinstance(mean, Tensor) or mean.numel() != 1 or not mean.requires_grad:
            raise SettingsError("loss must give one number with a gradient: the mean over the batch.")
        return mean.reshape(()) * len(labels) / self.recipe.batch_size
