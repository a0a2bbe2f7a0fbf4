"""Whether a supposed photo is only its mask again: as it is, inverted, or in other colours."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from msnet.data.labels import Raw, codes_in, edges_of
from msnet.images import ImageFile, Picture, Window

LabelColours = dict[int, tuple[float, ...]]  # for each of a mask's codes, the photo's bands under it

_MOST_LABELS = 256
_SPOTS = 24  # along each side, in the quick look


class MaskComparison:
    """Compares a photo with its mask, piece by piece. Only a likely copy is decoded in full."""

    def __init__(self, file: ImageFile, is_jpeg: bool) -> None:
        self._file, self._is_jpeg = file, is_jpeg
        self._equal: list[bool] = []
        self._colours: LabelColours = {}
        self._is_flat = True
        self._lossy = is_jpeg

    def add(self, piece: Window | None, preview: Picture, raw: Raw, labels: int) -> None:
        """`preview` is the piece at any size, and `labels` the number of codes in `raw`."""
        if raw.kind == "drawn":
            return
        self._lossy = self._is_jpeg or raw.lossy
        if labels > 1:  # any dark photo equals an empty mask
            similar = _resembles(preview, raw)
            self._equal.append(similar and _equals(self._file.read(piece), raw, self._lossy))
        if self._is_flat:
            self._is_flat = self._add_colours(piece, preview, raw)

    def is_equal(self) -> bool:
        return bool(self._equal) and all(self._equal)

    def label_colours(self) -> LabelColours | None:
        """None unless there are several labels, and each is one flat colour of its own in the photo."""
        if not self._is_flat or not 1 < len(self._colours) <= _MOST_LABELS:
            return None
        # In a binarised scan, print and handwriting are both flat black, and are still to be told apart.
        colours = np.array(list(self._colours.values()))
        least_gap = 16 if self._lossy else 0
        for at in range(1, len(colours)):
            gaps = np.abs(colours[:at] - colours[at]).max(axis=1)
            if gaps.min() <= least_gap:
                return None
        return self._colours

    def _add_colours(self, piece: Window | None, preview: Picture, raw: Raw) -> bool:
        """Note each label's colour. False if one has several."""
        if not _looks_flat(preview.pixels, raw, self._lossy):
            return False
        codes = _without_ringing(raw, raw.codes)
        labels = codes_in(codes).tolist()
        if len(labels) > _MOST_LABELS:
            return False
        pixels = self._file.read(piece).pixels
        if self._lossy:  # JPEG mixes the colours on both sides of an outline
            inner = ~(edges_of(codes) | edges_of(codes[::-1, ::-1])[::-1, ::-1])
            pixels, codes = pixels[inner], codes[inner]
        for label in labels:
            colour = _one_colour(pixels[codes == label], self._lossy)
            if colour is None or self._colours.setdefault(label, colour) != colour:
                return False
        return True


def _without_ringing(raw: Raw, codes: NDArray[Any]) -> NDArray[Any]:
    """A grey JPEG mask is black and white, whatever lies between."""
    if raw.lossy and raw.kind == "value":
        return (codes > 127).astype(np.uint8)
    return codes


def _looks_flat(pixels: NDArray[Any], raw: Raw, lossy: bool) -> bool:
    """A quick look at a grid of spots: neighbours with the same label must have the same colour."""
    band = _spots(pixels[..., 0]).astype(np.float32)
    codes = _without_ringing(raw, _spots(raw.codes))
    steps = np.abs(band[1:] - band[:-1])[codes[1:] == codes[:-1]]
    if lossy:
        return bool(np.count_nonzero(steps <= 1) >= 0.6 * len(steps))
    return not steps.any()


def _spots(values: NDArray[Any]) -> NDArray[Any]:
    height, width = values.shape
    middles = 2 * np.arange(_SPOTS) + 1
    rows = middles * height // (2 * _SPOTS)
    columns = middles * width // (2 * _SPOTS)
    return values[rows[:, None], columns]


def _one_colour(pixels: NDArray[Any], lossy: bool) -> tuple[float, ...] | None:
    """The colour that all `pixels` (N, bands) have, if they do."""
    if not len(pixels):
        return None
    if lossy:
        colour = np.median(pixels[:: 1 + len(pixels) // 1000], axis=0)
        difference = np.abs(pixels - colour.astype(np.float32)).max(axis=1)
        is_flat = np.mean(difference <= 1) >= 0.5 and np.mean(difference > 64) < 0.001
    else:
        colour = pixels[0]
        is_flat = (pixels == colour).all()
    if not is_flat:
        return None
    return tuple(colour.astype(float).tolist())


def _first_band(raw: Raw, codes: NDArray[Any]) -> NDArray[Any]:
    """The red, or the grey, in which a viewer shows `codes`."""
    if raw.kind == "colour":
        return codes >> 16
    if raw.kind == "palette":
        return raw.legend[:, 0].take(codes, mode="clip")
    if raw.info and raw.info.dtype == "uint8" and codes.max() == 1:  # a 1-bit file
        return codes * 255
    return codes


def _resembles(picture: Picture, raw: Raw) -> bool:
    """A quick look along the middle row, which nearly every true photo fails."""
    photo = picture.pixels[len(picture.pixels) // 2, :, 0]
    mask = raw.codes[len(raw.codes) // 2]
    mask = mask[np.arange(len(photo)) * len(mask) // len(photo)]
    photo = photo.astype(np.float32)
    near = (np.abs(photo - _first_band(raw, mask)) <= 8) | (photo == mask)
    return bool(np.count_nonzero(near) >= 0.7 * len(photo))


def _equals(picture: Picture, raw: Raw, lossy: bool) -> bool:
    photo, mask = picture.pixels.astype(np.float32), _first_band(raw, raw.codes)
    if raw.kind == "value" and np.ptp(photo, axis=2).max() > 8:  # in colour
        return False
    if lossy:
        difference = np.abs(photo[..., 0] - mask)
        return bool(np.ptp(mask) >= 64 and difference.mean() < 3 and np.mean(difference > 64) < 0.001)
    return np.array_equal(photo[..., 0], mask) or np.array_equal(photo[..., 0], raw.codes)
