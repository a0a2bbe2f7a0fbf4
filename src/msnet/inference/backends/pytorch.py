"""The PyTorch back end, for CPUs and accelerators."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from msnet import hardware
from msnet.inference.backends import Backend, Halves, Map, TileBatch
from msnet.inference.backends.cuda_graphs import CudaGraphs
from msnet.inference.backends.torch_assembly import DeviceAssembler, TorchAssembler
from msnet.inference.backends.transfers import Download, upload
from msnet.models import SegmentationModel
from msnet.models.normaliser import Normaliser, resize
from msnet.preprocessing import Preprocessing

_MOST_BATCH_PIXELS = 2**23
_DEVICE_BYTES_PER_PIXEL = 8192  # leaves room for the largest backbone, and for the host program
_MPS_BATCH_PIXELS = 2**20
_MOST_READERS = 6  # more only fight over the GIL
_CUDA_ASSEMBLERS = 2


class TileNetwork(nn.Module):
    """Raw pixels to coarse logits, with no copy from the host, so that a CUDA graph can hold all of it."""

    def __init__(
        self, model: SegmentationModel, preprocessing: Preprocessing, device: torch.device, dtype: torch.dtype
    ) -> None:
        super().__init__()
        self.model, self.dtype = model, dtype
        self.memory_format = hardware.memory_format(device)
        self.normaliser = Normaliser(preprocessing).to(device)

    def standardised(self, pixels: Tensor, size: tuple[int, int]) -> Tensor:
        """(B, H, W, bands) -> the model's padded input."""
        unit = self.normaliser.to_unit_range(pixels)
        if unit.shape[2:] != size:
            unit = resize(unit, size)
        images = self.model.pad(self.normaliser.standardise(unit))
        return images.contiguous(memory_format=self.memory_format)

    def forward(self, pixels: Tensor, size: tuple[int, int], slave: bool) -> list[Tensor]:
        """The Master's logits and perhaps the Slave's, each (B, h, w, C) float32."""
        images = self.standardised(pixels, size)
        with hardware.autocast(pixels.device, self.dtype):
            master_logits, slave_logits = self.model.scores(images, slave=slave)
        wanted = [master_logits]
        if slave and slave_logits is not None:
            wanted.append(slave_logits)
        return [logits.permute(0, 2, 3, 1).float().contiguous() for logits in wanted]


class TorchHalves(Halves):
    def __init__(self, model: SegmentationModel, device: torch.device, dtype: torch.dtype) -> None:
        self.multiple = model.multiple
        self._model, self._device, self._dtype = model, device, dtype

    @torch.inference_mode()
    def look(self, image: Map) -> list[Map]:
        with hardware.autocast(self._device, self._dtype):
            context = self._model.look(self._batch(image))
        return [_as_map(features) for features in context]

    @torch.inference_mode()
    def segment(self, image: Map, context: Sequence[Map]) -> Map:
        batches = [self._batch(features) for features in context]
        with hardware.autocast(self._device, self._dtype):
            return _as_map(self._model.segment(self._batch(image), batches, slave=False).master)

    def _batch(self, values: Map) -> Tensor:
        batch = torch.from_numpy(values)[None].to(self._device).permute(0, 3, 1, 2)
        return batch.contiguous(memory_format=hardware.memory_format(self._device))


def _as_map(batch: Tensor) -> Map:
    return batch[0].permute(1, 2, 0).float().contiguous().cpu().numpy()


class TorchBackend(Backend):
    """Runs `model`, which `tuned` has prepared for `device` and `dtype`."""

    def __init__(
        self, model: SegmentationModel, preprocessing: Preprocessing, device: torch.device, dtype: torch.dtype
    ) -> None:
        self.model, self.device = model, device
        self.network = TileNetwork(model, preprocessing, device, dtype)
        self.graphs: CudaGraphs | None = None
        self.assembler = TorchAssembler()
        if device.type != "cpu":
            self.assembler = DeviceAssembler(device)
            self.reader_threads = min(_MOST_READERS, hardware.cpu_count())
            self.batch_pixels = _MPS_BATCH_PIXELS
        if device.type == "cuda":
            self.graphs = CudaGraphs(self.network)
            self.assembler_threads = _CUDA_ASSEMBLERS
            memory = torch.cuda.get_device_properties(device).total_memory
            self.batch_pixels = min(_MOST_BATCH_PIXELS, memory // _DEVICE_BYTES_PER_PIXEL)

    def run(self, tiles: Sequence[NDArray[Any]], size: tuple[int, int], *, slave: bool) -> TileBatch:
        return self.start(tiles, size, slave=slave)()

    @torch.inference_mode()
    def start(
        self, tiles: Sequence[NDArray[Any]], size: tuple[int, int], *, slave: bool
    ) -> Callable[[], TileBatch]:
        if self.graphs is None:
            download = Download(self.network(upload(tiles, self.device), size, slave))
        else:
            download = self._start_on_cuda(self.graphs, tiles, size, slave)
        return functools.partial(self._wait, download, size)

    def halves(self) -> Halves:
        return TorchHalves(self.model, self.device, self.network.dtype)

    def _start_on_cuda(
        self, graphs: CudaGraphs, tiles: Sequence[NDArray[Any]], size: tuple[int, int], slave: bool
    ) -> Download:
        count = len(tiles)
        with graphs.lock, torch.cuda.device(self.device):
            pixels = upload(tiles, self.device)
            # cuDNN plans anew for every shape, so a batch is filled up to a power of two.
            spare = (1 << (count - 1).bit_length()) - count
            if spare:
                pixels = torch.cat([pixels, pixels[:spare]])
            return Download([logits[:count] for logits in graphs(pixels, size, slave)])

    def _wait(self, download: Download, size: tuple[int, int]) -> TileBatch:
        logits = download.wait()
        if self.graphs is not None and len(logits[0]) == 1:  # it would be kept as it is, in pinned memory
            logits = [values.copy() for values in logits]
        multiple = self.model.multiple
        padded = (size[0] + -size[0] % multiple, size[1] + -size[1] % multiple)
        slave_logits = logits[1] if len(logits) > 1 else None
        return TileBatch(logits[0], slave_logits, size, padded)
