"""From an image to its prediction, on any back end: plan the tiles, run them in batches, assemble."""

import functools
import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from msnet.classes import ClassTable
from msnet.errors import MSNetError, SettingsError
from msnet.images import ImageLike, Picture, Window
from msnet.inference.assembly import Labels, Piece, TileLogits
from msnet.inference.backends import Backend, Halves
from msnet.inference.batching import PieceWork, RunningBatches, TileResult
from msnet.inference.inputs import ImagePart, InputImage, note_once
from msnet.inference.inspection import Inspector
from msnet.inference.joining import join
from msnet.inference.measuring import confidence_for_objects, mask_piece, objects_of
from msnet.inference.planning import CRF_MARGIN, Options, PiecePlan, Tile, grown, plan_pieces, tile_span
from msnet.inference.prediction import Prediction
from msnet.inference.prefetch import prefetch
from msnet.inference.scaling import scaling_from_file, scaling_from_trial
from msnet.inference.video.sources import VideoSource, require_video_libraries
from msnet.measure import MeasuredObject, MeasureOptions
from msnet.measure.verdicts.rule import VerdictRule
from msnet.preprocessing import Preprocessing, Scaling

if TYPE_CHECKING:
    from msnet.crf import CRFSettings
    from msnet.data.reading.processes import Processes
    from msnet.inference.video.frame_predictions import VideoPredictions

_GROUP_PIXELS = 2**24  # of the images that wait for their batch to fill

Streamed = tuple[Window, Picture, Prediction]


@dataclass
class ImageResult:
    """One image of `stream_many`. Iterating gives its pieces as `stream` does, or raises its `error`.

    A `finished` result may go to any thread. Otherwise it is a mosaic, and iterating runs the model.
    """

    image: InputImage | None
    pieces: Iterable[Streamed] = ()
    error: MSNetError | None = None

    @property
    def finished(self) -> bool:
        return isinstance(self.pieces, Sequence)

    def __iter__(self) -> Iterator[Streamed]:
        if self.error:
            raise self.error
        return iter(self.pieces)


class Predictor:
    """Owns resizing, tiling and calibration. `scaling` overrides the run's rule for every image."""

    def __init__(
        self,
        backend: Backend,
        classes: ClassTable,
        preprocessing: Preprocessing,
        *,
        temperature: float = 1.0,
        rgb_bands: Sequence[int] = (0, 1, 2),
        scaling: Scaling | None = None,
    ) -> None:
        if scaling not in (None, "fit", "tile"):
            raise SettingsError(f"Unknown scaling {scaling!r}. Use fit or tile.")
        self.backend, self.classes, self.temperature = backend, classes, temperature
        self.preprocessing = replace(preprocessing, scaling=scaling or preprocessing.scaling)
        self.rgb_bands, self.scaling = rgb_bands, scaling

    def predict(
        self,
        image: ImageLike,
        *,
        crf: bool = False,
        slave: bool = False,
        flip: bool = False,
        scales: Sequence[float] = (1.0,),
    ) -> Prediction:
        """Segment a path, a PIL image, or an (H, W) or (H, W, bands) array with colours in RGB order.

        `crf` refines with the run's CRF settings, or the published ones. `flip` and `scales` average
        several passes. `slave` also gives the Slave's own labels.
        """
        options = Options(crf, slave, flip, scales)
        opened = InputImage(image, self.preprocessing, self.rgb_bands)
        opened.decode()
        plans = self.plan(opened, options)
        if len(plans) > 1:
            return join(opened, self._pieces(opened, plans, options))
        [(_, _, prediction)] = self._pieces(opened, plans, options)
        return prediction

    def predict_many(self, images: Iterable[ImageLike], **options: Any) -> Iterator[Prediction]:
        """`predict` for each of `images`, with its options: in order, in batches, and as they are asked for."""
        if isinstance(images, str | os.PathLike):
            raise SettingsError(
                f"predict_many takes many images, such as sorted(Path({images!r}).iterdir())."
            )
        for result in self.stream_many(images, **options):
            if result.image and not result.finished:
                result.image.decode()
                yield join(result.image, result)
            else:
                [(_, _, prediction)] = result
                yield prediction

    def stream(self, image: ImageLike, window: Window | None = None, **options: Any) -> Iterator[Streamed]:
        """Like `predict`, in pieces that cover the image, or `window` of it, once. Memory stays flat.

        An ordinary image is one piece. Windows count from the corner of the whole image.
        """
        chosen = Options(**options)
        opened = InputImage(ImagePart(image, window), self.preprocessing, self.rgb_bands)
        yield from self._pieces(opened, self.plan(opened, chosen), chosen)

    def objects(self, image: ImageLike, *, crf: bool = False, **options: Any) -> Iterator[MeasuredObject]:
        """`predict(image).objects(**options)`, each as soon as it is complete. Memory stays flat."""
        opened = InputImage(image, self.preprocessing, self.rgb_bands)
        chosen = Options(crf)
        pieces = (
            mask_piece(prediction, picture.pixels, confidence_for_objects(prediction))
            for _, picture, prediction in self._pieces(opened, self.plan(opened, chosen), chosen)
        )
        return objects_of(pieces, self.classes, MeasureOptions(**options), opened.info, opened.path)

    def stream_many(
        self, images: Iterable[ImageLike | ImagePart], processes: "Processes | None" = None, **options: Any
    ) -> Generator[ImageResult, None, None]:
        """`stream` for each of `images`, in order. A bad image does not stop the rest.

        Files are decoded ahead in threads, or in `processes`, and small images share batches.
        """
        chosen = Options(**options)
        # The CRF keeps a device busy by itself, and two at once would need twice the memory.
        threads = 0 if chosen.crf else self.backend.assembler_threads
        running: deque[Future[list[ImageResult]]] = deque()
        with (
            ThreadPoolExecutor(max(1, threads)) as pool,
            closing(self._groups(images, chosen, processes)) as groups,
        ):
            for group, following in groups:
                batches = RunningBatches(self.backend, group, chosen.slave)
                if threads:
                    running.append(pool.submit(self._finish, group, batches, chosen))
                else:
                    yield from self._finish(group, batches, chosen)
                while running and (following or len(running) > threads or running[0].done()):
                    yield from running.popleft().result()
                if following:
                    yield following
            while running:
                yield from running.popleft().result()

    def video(
        self,
        source: VideoSource | Iterable[ImageLike],
        *,
        key_every: int | None = None,
        live: bool | None = None,
        **options: Any,
    ) -> "VideoPredictions":
        """A prediction for each frame of a video file, a stream's address, a camera's number or an iterable.

        The Slave runs on key frames, which the motion chooses unless `key_every` does. With 1, the masks are
        those of `predict`, whose options apply. A `live` source, as cameras and streams are, drops late frames.
        """
        require_video_libraries()
        from msnet.inference.video.frame_predictions import VideoPredictions

        return VideoPredictions(self, source, key_every, live, Options(**options))

    def prepare_for_many(self) -> None:
        """Do now whatever pays off only over many images."""

    def halves(self) -> Halves | None:
        """The Slave and the Master apart, for video."""
        return self.backend.halves()

    def _groups(
        self, images: Iterable[ImageLike | ImagePart], options: Options, processes: "Processes | None"
    ) -> Generator[tuple[list[PieceWork], ImageResult | None], None, None]:
        """Images that fill a batch together, and the mosaic or bad image that cut them short, if one did."""
        size = self.preprocessing.size
        most_ahead = 2 * self.backend.batch_size((size, max(1, size * 3 // 4)))
        threads = self.backend.reader_threads
        group: list[PieceWork] = []
        filled = 0.0
        for image in prefetch(
            images,
            self.preprocessing,
            self.rgb_bands,
            threads=threads,
            most_ahead=most_ahead,
            processes=processes,
        ):
            work = self._prepare(image, options)
            following = None
            if isinstance(work, PieceWork):
                group.append(work)
                filled += self._share_of_batch(work)
            else:
                following = work
            if filled >= 1 or following:
                yield group, following
                group, filled = [], 0.0
        yield group, None

    def _prepare(self, image: InputImage | MSNetError, options: Options) -> PieceWork | ImageResult:
        """An image's one piece, to share a batch. A mosaic or a bad image gets its result at once."""
        if isinstance(image, MSNetError):
            return ImageResult(None, error=image)
        try:
            if not image.in_windows:
                image.decode()
            plans = self.plan(image, options)
        except MSNetError as error:
            return ImageResult(None, error=error)
        if image.in_windows or len(plans) > 1:
            return ImageResult(image, self._pieces(image, plans, options))
        return PieceWork(image, plans[0], {})

    def _share_of_batch(self, work: PieceWork) -> float:
        share = sum(1 / self.backend.batch_size(tile.size) for tile in work.plan.tiles)
        return max(share, work.image.info.height * work.image.info.width / _GROUP_PIXELS)

    def _finish(self, group: list[PieceWork], batches: RunningBatches, options: Options) -> list[ImageResult]:
        batches.wait()
        results = []
        for work, streamed in zip(group, self._assemble(group, options), strict=True):
            results.append(ImageResult(work.image, [streamed]))
        return results

    def _pieces(self, image: InputImage, plans: list[PiecePlan], options: Options) -> Iterator[Streamed]:
        results: dict[Tile, TileResult] = {}
        with image.kept_open():
            for plan in plans:
                work = PieceWork(image, plan, results)
                RunningBatches(self.backend, [work], options.slave).wait()
                yield from self._assemble([work], options)
                results = {tile: results[tile] for tile in plan.keep}

    # Step 1: plan.

    def plan(self, image: InputImage, options: Options) -> list[PiecePlan]:
        preprocessing = self.preprocessing
        if self.scaling is None and self._choose_scaling(image) != preprocessing.scaling:
            note_once("Images that are mosaics are cut into tiles. To shrink them whole, add --scaling fit.")
            preprocessing = replace(preprocessing, scaling="tile")
        span = tile_span(image.window, preprocessing)
        room = 1.0
        if span < max(image.window):
            tile_bytes = span**2 * self._logit_bytes_per_pixel * max(options.scales) ** 2
            room = self.backend.logit_bytes / tile_bytes
        return plan_pieces(image.window, image.region, preprocessing, options, room)

    def _choose_scaling(self, image: InputImage) -> Scaling:
        with image.kept_open():
            scaling = scaling_from_file(image, self.preprocessing)
            if scaling is None:
                fitter = Predictor(
                    self.backend,
                    self.classes,
                    self.preprocessing,
                    temperature=self.temperature,
                    scaling="fit",
                )
                scaling = scaling_from_trial(image, self.preprocessing, fitter)
        return scaling

    @functools.cached_property
    def _logit_bytes_per_pixel(self) -> float:
        """For a pixel of a tiled image, from a small blank tile: only the model knows how coarse it is."""
        run = replace(self.preprocessing, scaling="tile")
        side = min(run.span, max(1, 128 * run.span // run.size))
        blank = np.zeros((side, side, run.bands), run.dtype)
        return self.backend.run([blank], run.working_size(side, side), slave=False).master.nbytes / side**2

    # Step 2 is `RunningBatches`. Step 3: assemble.

    def assemble(
        self, image: InputImage, plan: PiecePlan, logits: Sequence[TileLogits], options: Options
    ) -> Prediction:
        """A piece's prediction, from the Master's logits for each of its tiles."""
        results = {tile: TileResult(master, None) for tile, master in zip(plan.tiles, logits, strict=True)}
        [(_, _, prediction)] = self._assemble([PieceWork(image, plan, results)], options)
        return prediction

    def _assemble(self, group: Sequence[PieceWork], options: Options) -> list[Streamed]:
        assembler = self.backend.assembler
        masters, slaves = [], []
        for work in group:
            results = [work.results[tile] for tile in work.plan.tiles]
            masters.append(Piece(work.plan.window, [result.master for result in results]))
            if results[0].slave:
                slaves.append(Piece(work.plan.window, [result.slave for result in results if result.slave]))
        if options.crf:  # the CRF gives the labels, below
            labels = [Labels(np.empty((0, 0), np.int16))] * len(group)
        else:
            labels = assembler.labels(masters, self.temperature)
        slave_labels = assembler.labels(slaves, self.temperature)

        streamed = []
        for number, (work, piece) in enumerate(zip(group, masters, strict=True)):
            image = work.image
            picture = image.read(piece.window)
            prediction = Prediction(
                indices=labels[number].indices,
                classes=self.classes,
                window=piece.window,
                valid=picture.valid,
                path=image.path,
                pixels=None if image.path else picture.pixels,
                info=image.info,
                pieces=[_with_guide(piece, image) if options.crf else piece],
                assembler=assembler,
                temperature=self.temperature,
                slave_indices=slave_labels[number].indices if slaves else None,
                sampled_confidence=labels[number].sampled_confidence,
                inspector=Inspector(self, image, options) if self.rule else None,
                model_seconds=work.seconds,
            )
            if options.crf:
                prediction = prediction.with_crf(self.crf_settings())
            streamed.append((piece.window, picture, prediction))
        return streamed

    # What only a subclass knows.

    @property
    def rule(self) -> VerdictRule | None:
        """What gives verdicts."""
        return None

    def fingerprint(self) -> str:
        """Changes with anything about this predictor that could change a mask."""
        raise NotImplementedError

    def model_fingerprint(self) -> str:
        """Changes with the weights and the classes, and with no option of prediction."""
        raise NotImplementedError

    def crf_settings(self) -> "CRFSettings":
        raise SettingsError("The CRF needs MSNet itself. Use `msnet predict --crf`.")


def _with_guide(piece: Piece, image: InputImage) -> Piece:
    around = grown(piece.window, CRF_MARGIN).overlap(image.window) or piece.window
    picture = image.read(around)
    return piece._replace(guide=Picture(image.rgb(picture), picture.valid), guide_window=around)
