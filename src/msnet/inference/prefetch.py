"""Decoding the next images in threads while the model runs."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING

from msnet.errors import DataError, MSNetError
from msnet.images import ImageLike, Picture, as_picture
from msnet.inference.inputs import ImagePart, InputImage
from msnet.preprocessing import Preprocessing

if TYPE_CHECKING:
    from msnet.data.reading.processes import Processes

_PIXELS_AHEAD = 2**24


def prefetch(
    images: Iterable[ImageLike | ImagePart],
    preprocessing: Preprocessing,
    rgb_bands: Sequence[int],
    *,
    threads: int,
    most_ahead: int,
    processes: "Processes | None" = None,
) -> Iterator[InputImage | MSNetError]:
    """Each image in order, or the reason why it cannot be used.

    How far to read ahead follows the size of the last image. One that is far larger waits for its turn to be
    decoded, so memory stays flat.
    """
    waiting: deque[Future[InputImage | MSNetError]] = deque()
    ahead = 1
    pool = ThreadPoolExecutor(threads)
    try:
        for number, image in enumerate(images):
            if not isinstance(image, ImagePart):
                image = ImagePart(image)
            if isinstance(image.image, str | os.PathLike):
                limit = 4 * _PIXELS_AHEAD // ahead
                waiting.append(pool.submit(_open, image, preprocessing, rgb_bands, limit, processes))
            else:
                waiting.append(Future())
                waiting[-1].set_result(_copy(image, number, preprocessing, rgb_bands))
            while len(waiting) > ahead:
                opened = waiting.popleft().result()
                if isinstance(opened, InputImage):
                    fitting = _PIXELS_AHEAD // (opened.info.height * opened.info.width)
                    ahead = max(1, min(most_ahead, fitting))
                yield opened
        while waiting:
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def _open(
    part: ImagePart,
    preprocessing: Preprocessing,
    rgb_bands: Sequence[int],
    limit: int,
    processes: "Processes | None",
) -> InputImage | MSNetError:
    try:
        return InputImage(part, preprocessing, rgb_bands, limit, processes)
    except MSNetError as error:
        return error


def _copy(
    part: ImagePart, number: int, preprocessing: Preprocessing, rgb_bands: Sequence[int]
) -> InputImage | MSNetError:
    """Copied at once, since a camera reuses its buffer, and a generator may close its PIL image."""
    try:
        pixels, valid = as_picture(part.image)
        copied = ImagePart(Picture(pixels.copy(), valid), part.window)
        image = InputImage(copied, preprocessing, rgb_bands)
    except (MSNetError, OSError) as error:
        return DataError(f"Image {number}, counting from 0: {error}")
    image.name = f"Image {number}, counting from 0,"
    return image
