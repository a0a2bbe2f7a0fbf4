"""Which pictures show the same things: overlapping tiles, one object in other light, or frames of a video.

All of it works on small grey copies. Their `detail` is what is left once slow changes of brightness are
taken out and the contrast is evened, so that light and exposure hardly change it.
"""

from collections.abc import Iterator

import numpy as np
from numpy import fft
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from msnet.data.splitting.graphs import components, in_batches, nearest, unit_rows
from msnet.data.splitting.shared_ground import NO_PAIRS, Pairs

SIDE = 64
Floats = NDArray[np.float32]
Matches = NDArray[np.intp]  # (N, 4): two pictures, and the second's top and left within the first

_PATCH, _CELL = 8, 16  # a key point's surroundings; there is one point to a cell
_STRIP = 3  # the width of the strip at a tile's edge, and so the least overlap that can be found
_CANDIDATES = 12  # for each picture in each round
_SHAKE = 5  # how far a fixed camera's picture may move
_CROWD = 12  # more pictures than this with one layout may be a fixed camera's


def same_content(small: NDArray[np.uint8]) -> Pairs:
    """Pairs among (N, SIDE, SIDE) pictures that agree where they overlap, at some shift."""
    detail = np.concatenate(list(map(_detail, in_batches(small))))
    candidates = [_by_layout(detail), _by_points(detail), *_by_strips(detail)]
    grain = np.concatenate(list(map(_grain, in_batches(detail))))
    matches = _confirmed(detail, grain, np.concatenate(candidates))
    for _ in range(3):
        matches = np.concatenate([matches, _implied(matches, len(small))])

    pairs = matches[:, :2]
    aligned = np.abs(matches[:, 2:]).max(axis=1) <= _SHAKE
    for members in components(len(small), pairs[aligned]):
        if len(members) > max(_CROWD, len(small) / 5):
            own = _without_backdrop(detail[members])
            if own is not None:
                found, agreement = nearest(own, members, count=4)
                pairs = pairs[~np.isin(pairs, members).any(axis=1)]
                pairs = np.concatenate([pairs, members[found[agreement > 0.6]]])
    return pairs


def neighbouring_frames(small: NDArray[np.uint8]) -> Pairs:
    """Pairs of pictures that are close in order and far more alike than others, if the whole is a video."""
    count = len(small)
    if count < 8:
        return NO_PAIRS
    layouts = _coarse(small)
    others = layouts[np.linspace(0, count - 1, 32).astype(int)]
    usual = np.median(1 - layouts @ others.T, axis=1)
    limit = np.minimum(usual / 2, 0.3)
    pairs = []
    for step in range(1, 8):
        distance = 1 - np.einsum("ij,ij->i", layouts[:-step], layouts[step:])
        (first,) = np.nonzero(distance < np.minimum(limit[:-step], limit[step:]))
        if step == 1 and len(first) < 0.4 * count:
            return NO_PAIRS
        pairs.append(np.column_stack([first, first + step]))
    return np.concatenate(pairs)


def _detail(small: NDArray[np.uint8]) -> NDArray[np.int8]:
    """Fine structure at an even contrast, with a spread of about 32; 0 where a picture is flat."""
    grey = small.astype(np.float32)
    band = _blur(grey, 0.7) - _blur(grey, 1.6)
    contrast = np.sqrt(_blur(band * band, 3.0))
    return (32 * band / (contrast + 0.4)).clip(-127, 127).astype(np.int8)


def _grain(detail: NDArray[np.int8]) -> Floats:
    """1 for a photograph's texture; less for stripes and smooth blobs, which agree by chance more easily."""
    values = detail.astype(np.float32)
    down = np.square(np.diff(values, axis=1)).mean(axis=(1, 2))
    across = np.square(np.diff(values, axis=2)).mean(axis=(1, 2))
    roughness = np.sqrt(down * across) / (np.square(values).mean(axis=(1, 2)) + 1)
    return np.square(roughness / 0.7).clip(1e-3, 1)


def _blur(pictures: Floats, sigma: float) -> Floats:
    """A Gaussian blur as two matrix products, which suit many small pictures."""
    from scipy import ndimage

    matrix = ndimage.gaussian_filter1d(np.eye(SIDE, dtype=np.float32), sigma, axis=0)
    return matrix @ pictures @ matrix.T


def _coarse(pictures: NDArray[np.integer], side: int = 16) -> Floats:
    """(N, side * side) rows of length 1."""
    pool = np.eye(side, dtype=np.float32).repeat(SIDE // side, axis=1)
    rows = [pool @ batch @ pool.T for batch in in_batches(pictures)]
    return unit_rows(np.concatenate(rows))


def _by_layout(detail: NDArray[np.int8]) -> Matches:
    pairs, agreement = nearest(_coarse(detail), np.arange(len(detail)), count=4)
    pairs = pairs[agreement > 0.35]
    return np.column_stack([pairs, np.zeros_like(pairs)])


def _by_points(detail: NDArray[np.int8]) -> Matches:
    """Shifts for which two key points look alike. A key point is the strongest spot of its cell."""
    cells = SIDE // _CELL
    half = _PATCH // 2
    strength = np.zeros_like(detail)
    strength[:, half:-half, half:-half] = detail[:, half:-half, half:-half]
    by_cell = strength.reshape(-1, cells, _CELL, cells, _CELL).swapaxes(2, 3)
    picture, cell_row, cell_column = np.indices(by_cell.shape[:3]).reshape(3, -1)
    row, column = np.divmod(by_cell.reshape(len(picture), -1).argmax(axis=1), _CELL)
    corners = np.column_stack([cell_row * _CELL + row, cell_column * _CELL + column]) - half
    corners = corners.clip(0, SIDE - _PATCH)
    patches = sliding_window_view(detail, (_PATCH, _PATCH), axis=(1, 2))[picture, *corners.T]
    found, agreement = nearest(unit_rows(patches), picture, count=3)
    return _as_matches(found, agreement, picture, corners, least=0.75)


def _by_strips(detail: NDArray[np.int8]) -> Iterator[Matches]:
    """Tiles of a grid, which may share too little for key points: one's first rows lie in another."""
    count = len(detail)
    starts = np.array([1, *range(SIDE // 4, SIDE - _STRIP)])
    picture = np.arange(count).repeat(len(starts))
    corners = np.column_stack([np.tile(starts, count), np.zeros_like(picture)])
    for rows, places in ((detail, corners), (detail.swapaxes(1, 2), corners[:, ::-1])):
        found, agreement = nearest(
            unit_rows(rows[:, starts + 1].reshape(-1, SIDE)), picture, count=2, asking=corners[:, 0] == 1
        )
        yield _as_matches(found, agreement, picture, places, least=0.7)


def _as_matches(
    found: Pairs, agreement: Floats, picture: NDArray[np.intp], corners: NDArray[np.intp], least: float
) -> Matches:
    """The best few for each picture, from pairs of patches."""
    found = found[np.argsort(-agreement, kind="stable")[: np.count_nonzero(agreement > least)]]
    shifts = corners[found[:, 0]] - corners[found[:, 1]]
    return _first_few(np.column_stack([picture[found], shifts]))


def _implied(matches: Matches, count: int) -> Matches:
    """If A overlaps B and B overlaps C, then the two shifts tell whether C overlaps A, however little."""
    backwards = matches[:, [1, 0, 2, 3]]
    backwards[:, 2:] *= -1
    both = _first_few(np.concatenate([matches, backwards]))
    both = both[np.argsort(both[:, 0], kind="stable")]
    candidates = [np.zeros((0, 4), np.intp)]
    for step in range(1, _CANDIDATES):
        one, other = both[:-step], both[step:]
        joined = np.column_stack([one[:, 1], other[:, 1], other[:, 2:] - one[:, 2:]])
        candidates.append(joined[one[:, 0] == other[:, 0]])
    joined = np.concatenate(candidates)
    known = np.isin(joined[:, 0] * count + joined[:, 1], both[:, 0] * count + both[:, 1])
    return _first_few(joined[~known & (np.abs(joined[:, 2:]).max(axis=1) < SIDE - _STRIP)])


def _first_few(matches: Matches) -> Matches:
    """The first match of each pair, and at most _CANDIDATES for each first picture."""
    _, firsts = np.unique(matches[:, 0] << 32 | matches[:, 1], return_index=True)
    matches = matches[np.sort(firsts)]
    matches = matches[np.argsort(matches[:, 0], kind="stable")]
    rank = np.arange(len(matches)) - np.searchsorted(matches[:, 0], matches[:, 0])
    return matches[rank < _CANDIDATES]


def _confirmed(detail: NDArray[np.int8], grain: Floats, candidates: Matches) -> Matches:
    """Those whose overlap correlates beyond chance. The less texture it holds, the better it has to agree."""
    if not len(candidates):
        return candidates
    shifts = candidates[:, 2] * 4 * SIDE + candidates[:, 3]
    order = np.argsort(shifts, kind="stable")
    borders = np.union1d(np.flatnonzero(np.diff(shifts[order])) + 1, np.arange(512, len(order), 512))
    kept = []
    for batch in np.split(candidates[order], borders):
        top, left = batch[0, 2:]
        first = detail[batch[:, 0], _span(top), _span(left)].reshape(len(batch), -1).astype(np.float32)
        second = detail[batch[:, 1], _span(-top), _span(-left)].reshape(len(batch), -1).astype(np.float32)
        energy = np.sqrt(np.vecdot(first, first) * np.vecdot(second, second)) + 1
        textured = energy / 32**2 * np.maximum(grain[batch[:, 0]], grain[batch[:, 1]])  # in pixels
        needed = np.interp(np.log(textured), np.log([30, 100, 400, 2500]), [1.01, 0.88, 0.72, 0.5])
        if max(abs(top), abs(left)) > _SHAKE:  # a lone shape on a flat ground matches any like it, once moved
            needed[energy / 32**2 < 0.25 * first.shape[1]] = np.inf
        kept.append(batch[np.vecdot(first, second) / energy > needed])
    return np.concatenate(kept)


def _span(shift: int) -> slice:
    """The rows that a picture shares with one that starts at row `shift`, less the outermost."""
    return slice(max(shift, 0) + 1, SIDE + min(shift, 0) - 1)


def _without_backdrop(detail: NDArray[np.int8]) -> Floats | None:
    """Rows of length 1 for what each picture does not share with the crowd; None if it shares little."""
    first = detail[0].astype(np.float32)
    steadied = [_steadied(batch, first) for batch in in_batches(detail)]
    rows = _coarse(np.concatenate(steadied), 32)
    sample = rows[:: max(1, len(rows) // 256)]
    _, strengths, patterns = np.linalg.svd(sample, full_matrices=False)
    shares = strengths**2 / len(sample)
    if shares[0] < 0.3:
        return None
    # The backdrop, and then its variants, such as under each lamp: whatever is a large part of the rest.
    remaining = np.cumsum(shares[::-1])[::-1]
    common = int(np.argmin(shares > remaining * max(0.1, 6 / len(sample))))
    backdrop = patterns[: max(1, common)]
    return unit_rows(rows - rows @ backdrop.T @ backdrop)


def _steadied(detail: NDArray[np.int8], backdrop: Floats) -> NDArray[np.int8]:
    """Each picture moved onto `backdrop`, to a fraction of a pixel, without the rim that may have moved out."""
    spectra = fft.rfft2(detail.astype(np.float32))
    agreement = fft.irfft2(spectra * fft.rfft2(backdrop).conj())
    near = np.arange(-_SHAKE, _SHAKE + 1)
    best = agreement[:, near[:, None], near].reshape(len(detail), -1).argmax(axis=1)
    top, left = near[best // len(near)], near[best % len(near)]
    each = np.arange(len(detail))
    peak = agreement[each, top, left]
    down = top + _peak_offset(agreement[each, top - 1, left], peak, agreement[each, top + 1, left])
    across = left + _peak_offset(agreement[each, top, left - 1], peak, agreement[each, top, left + 1])
    spectra *= np.exp(2j * np.pi * np.outer(down, fft.fftfreq(SIDE)))[:, :, None]
    spectra *= np.exp(2j * np.pi * np.outer(across, fft.rfftfreq(SIDE)))[:, None, :]
    moved = np.zeros_like(detail)
    inner = slice(_SHAKE, -_SHAKE)
    moved[:, inner, inner] = fft.irfft2(spectra)[:, inner, inner].clip(-127, 127)
    return moved


def _peak_offset(before: Floats, peak: Floats, after: Floats) -> Floats:
    """Where the parabola through three values has its top."""
    return ((after - before) / np.maximum(4 * peak - 2 * before - 2 * after, 1e-6)).clip(-0.5, 0.5)
