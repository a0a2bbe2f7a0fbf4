"""The public call: checks its input, and picks the implementation for the device."""

import sys
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from msnet.crf.parameters import CRFSettings
from msnet.errors import DataError, SettingsError

if TYPE_CHECKING:
    from torch import Tensor

_PUBLISHED = CRFSettings()
_SUM_TOLERANCE = 0.02  # a softmax in bfloat16 is off by up to 1%


@overload
def refine(
    image: ArrayLike, probabilities: NDArray[Any], settings: CRFSettings = ..., *, threads: int | None = ...
) -> NDArray[np.float32]: ...
@overload
def refine(
    image: ArrayLike, probabilities: "Tensor", settings: CRFSettings = ..., *, threads: int | None = ...
) -> "Tensor": ...
def refine(
    image: Any, probabilities: Any, settings: CRFSettings = _PUBLISHED, *, threads: int | None = None
) -> Any:
    """Pull `probabilities` (C, H, W) towards the edges of `image`, (H, W, 3) or grey (H, W) uint8.

    Returns new (C, H, W) float32 probabilities: an array for an array, a tensor on the same device for a
    tensor. A class of probability zero stays at zero; where all are zero, the other pixels decide.
    The result is the same for any number of `threads`, which is by default one per core, up to eight.
    """
    if not isinstance(settings, CRFSettings):
        raise SettingsError(f"The CRF's settings must be a CRFSettings, not a {type(settings).__name__}.")
    if threads is not None and threads < 1:
        raise SettingsError(f"The CRF needs at least one thread, not {threads}.")
    pixels = np.asarray(image.cpu() if _is_tensor(image) else image)
    if not _is_tensor(probabilities):
        return _refine_array(pixels, np.asarray(probabilities), settings, threads)

    import torch

    from msnet.crf import tensors

    probabilities = probabilities.detach().float()
    if probabilities.device.type == "cpu":
        return torch.from_numpy(_refine_array(pixels, probabilities.numpy(), settings, threads))
    pixels = _checked_image(pixels, tuple(probabilities.shape))
    _check_probabilities(probabilities)
    if settings.changes_nothing:
        return probabilities.clone()
    return tensors.mean_field(torch.tensor(pixels, device=probabilities.device), probabilities, settings)


def _is_tensor(value: object) -> bool:
    # Whoever holds a tensor has imported torch; nobody else should wait for it.
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _refine_array(
    image: NDArray[Any], probabilities: NDArray[Any], settings: CRFSettings, threads: int | None
) -> NDArray[np.float32]:
    image = _checked_image(image, probabilities.shape)
    if probabilities.dtype.kind not in "fiub":
        raise DataError(f"The probabilities are of type {probabilities.dtype}. Give float32 numbers.")
    probabilities = probabilities.astype(np.float32, copy=False)
    _check_probabilities(probabilities)
    if settings.changes_nothing:
        return probabilities.copy()

    from msnet.crf import arrays  # importing numba takes a while

    return arrays.mean_field(image, probabilities, settings, threads)


def _checked_image(image: NDArray[Any], shape: tuple[int, ...]) -> NDArray[np.uint8]:
    """`image` as a fresh (H, W, 3) array, if it fits probabilities of this `shape`."""
    if len(shape) != 3 or 0 in shape:
        raise DataError(f"The probabilities have shape {shape}. Give (classes, height, width) for one image.")
    if image.ndim < 2 or image.shape[2:] not in ((), (1,), (3,)):
        raise DataError(
            f"The image has shape {image.shape}. Give (height, width, 3) or grey (height, width)."
        )
    if image.dtype != np.uint8:
        raise DataError(f"The image is of type {image.dtype}. Scale it to 0..255 and convert it to uint8.")
    height, width = image.shape[:2]
    if shape[1:] != (height, width):
        fix = "Move the class axis first" if shape[:2] == (height, width) else "Resize them"
        raise DataError(
            f"The probabilities have shape {shape}, but the image has shape {image.shape}. "
            f"{fix}, to get (classes, {height}, {width})."
        )
    return np.array(np.broadcast_to(image.reshape(height, width, -1), (height, width, 3)), order="C")


def _check_probabilities(probabilities: Any) -> None:
    """Raise DataError unless this (C, H, W) array or tensor holds probabilities."""
    low, high = float(probabilities.min()), float(probabilities.max())
    if np.isnan(low):
        raise DataError("The probabilities hold NaN. Check the model's input and weights.")
    if low < 0 or high > 1 + _SUM_TOLERANCE:
        raise DataError(
            f"The probabilities run from {low:.3g} to {high:.3g}, outside 0..1. "
            "If these are logits, apply a softmax over the classes first."
        )
    sums = probabilities.sum(0)
    wrong = sums[(abs(sums - 1) > _SUM_TOLERANCE) & (sums != 0)]
    if len(wrong):
        raise DataError(
            f"The probabilities of a pixel must sum to 1, but one sums to {float(wrong[0]):.3g}. "
            "Apply a softmax over the classes (the first axis); for one sigmoid output p, stack [1 - p, p]."
        )
