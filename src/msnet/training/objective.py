"""The loss. It is a sum over crops, so accumulation and many processes give the gradient of one large batch."""

from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from msnet.classes import IGNORE
from msnet.models import PracticalModel, SegmentationModel
from msnet.training.batches import Batch
from msnet.training.recipe import Recipe

_DICE_MEMORY = 0.95
_RAREST_START = 1e-4
_SMALLEST_SHARE = 0.002  # caps the weight that Dice gives to a class that has hardly been seen


class Objective(nn.Module):
    """Cross entropy, averaged per crop over its labelled pixels, plus Dice, for the Master and the Slave.

    Dice is 2 * overlap / size per class, where size is predicted plus true area. Over a few small crops that
    ratio is noisy, and it would tie the crops together. So we follow its gradient at running means of
    overlap and size, which stand for the whole data set.
    """

    dice_means: Tensor  # (Master and Slave, overlap and size, C)
    dice_classes: Tensor

    def __init__(self, model: SegmentationModel, recipe: Recipe, shares: Tensor) -> None:
        super().__init__()
        self.model, self.recipe = model, recipe
        chance = 1 / len(shares)
        self.register_buffer("dice_means", torch.stack([shares * chance, shares + chance]).repeat(2, 1, 1))
        self.register_buffer("dice_classes", (shares > 0) / (shares > 0).sum().clamp(min=1))

    def forward(self, batch: Batch, step: int) -> tuple[Tensor, Tensor]:
        """The batch's share of the loss to differentiate, and its share of the tally that `update` takes."""
        if isinstance(self.model, PracticalModel) and batch.tokens is not None:
            scores = self.model.segment(batch.pixels, [batch.tokens])
        else:
            scores = self.model.scores(batch.pixels)
        tally = self.empty_tally()
        loss = tally.new_zeros(())
        with torch.autocast(tally.device.type, enabled=False):
            for head, (logits, weight) in enumerate(
                zip(scores, (1.0, self.recipe.slave_weight), strict=True)
            ):
                if logits is not None:
                    # A frozen Slave's scores are coarse, and fewer pixels teach it as much.
                    coarse = head == 1 and self.recipe.recipe == "practical"
                    stride = self.recipe.loss_stride * (2 if coarse else 1)
                    part, tally[head] = self._head(
                        *on_lattice(logits.float(), batch.labels, stride, step), head
                    )
                    loss = loss + weight * part
        return loss, tally

    def empty_tally(self) -> Tensor:
        """Per head: cross entropy, then each class's overlap, then each class's size."""
        return self.dice_means.new_zeros(2, 1 + 2 * len(self.dice_classes))

    def _head(self, logits: Tensor, labels: Tensor, head: int) -> tuple[Tensor, Tensor]:
        labelled = labels != IGNORE
        weights = labelled / labelled.sum((1, 2), keepdim=True).clamp(min=1) / self.recipe.batch_size
        target = labels.clamp(min=0)
        log_p = logits.log_softmax(1)
        log_true = log_p.gather(1, target[:, None])[:, 0]
        loss = entropy = -(log_true * weights).sum()
        overlap = size = torch.zeros_like(self.dice_classes)
        if self.recipe.dice_weight:
            overlap = overlap.index_add(0, target.flatten(), (log_true.exp() * weights).flatten())
            size = size.index_add(0, target.flatten(), weights.flatten())
            size = size + (log_p.exp() * weights[:, None]).sum((0, 2, 3))
            mean_overlap, mean_size = self.dice_means[head]
            dice = 2 * mean_overlap / mean_size.clamp(min=1e-12)
            gain = (2 * overlap - dice * size) / mean_size.clamp(min=_SMALLEST_SHARE)
            loss = entropy - self.recipe.dice_weight * (gain * self.dice_classes).sum()
        return loss, torch.cat([entropy[None], overlap, size]).detach()

    def update(self, tally: Tensor) -> dict[str, float]:
        """Take in a whole step's tally, and give its losses."""
        self.dice_means.lerp_(tally[:, 1:].unflatten(1, (2, -1)), 1 - _DICE_MEMORY)
        dice = 2 * self.dice_means[:, 0] / self.dice_means[:, 1].clamp(min=1e-12)
        master, slave = (tally[:, 0] + self.recipe.dice_weight * ((1 - dice) @ self.dice_classes)).tolist()
        if not self.model.spec.has_slave:
            return {"loss": master, "master_loss": master}
        return {"loss": master + self.recipe.slave_weight * slave, "master_loss": master, "slave_loss": slave}


def start_at_shares(scorer: nn.Conv2d, shares: NDArray[np.float64]) -> None:
    """Have an untrained `scorer` answer with the classes' shares of all pixels.

    From even odds, the first hundreds of steps would go to learning that a rare class is rare.
    """
    scorer.bias = nn.Parameter(torch.from_numpy(shares).float().clamp(min=_RAREST_START).log())


def on_lattice(logits: Tensor, labels: Tensor, stride: int, step: int) -> tuple[Tensor, Tensor]:
    """Logits, upsampled bilinearly, and labels, at every `stride`-th pixel. The lattice moves with `step`."""
    top, left = step // stride % stride, step % stride
    if logits.shape[2:] == labels.shape[1:]:
        return logits[:, :, top::stride, left::stride], labels[:, top::stride, left::stride]
    down = _bilinear(logits.shape[2], labels.shape[1], logits.device)[:, top::stride]
    across = _bilinear(logits.shape[3], labels.shape[2], logits.device)[:, left::stride]
    return down.T @ (logits @ across), labels[:, top::stride, left::stride]


@lru_cache(maxsize=16)
def _bilinear(coarse: int, fine: int, device: torch.device) -> Tensor:
    """The (coarse, fine) matrix that upsamples one axis."""
    return F.interpolate(torch.eye(coarse)[None], fine, mode="linear", align_corners=False)[0].to(device)
