"""Masks saved as arrays: NumPy's .npy and .npz, and MATLAB's .mat. Nothing is unpickled."""

import math
import struct
import threading
import zipfile
import zlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from msnet.data.labels import Raw, Size, raw_of, require_size, under
from msnet.data.problems import listing
from msnet.errors import DataError
from msnet.images import MAX_PIXELS, RawMask, Window
from msnet.images.types import as_labels

ARRAY_SUFFIXES = (".npy", ".npz", ".mat")
_MASK_NAMES = {"mask", "masks", "label", "labels", "labelmap", "segmentation", "seg", "gt", "groundtruth"}
_MOST_BYTES = 8 * MAX_PIXELS  # the largest mask, as MATLAB's doubles
_BEST_COMPRESSION = 1032  # of zlib
_COMPRESSED = 15  # miCOMPRESSED, among a .mat file's types of element
# NumPy reads headers with Python's parser, which in Python 3.11 can fail when two threads use it at once.
_PARSING = threading.Lock()
_FAULTS = (
    OSError,
    EOFError,
    LookupError,
    ValueError,
    TypeError,
    RuntimeError,
    zipfile.BadZipFile,
    zlib.error,
)


@dataclass(frozen=True, slots=True)
class ArrayFile:
    path: Path
    name: str | None = None  # of the array, such as "GTcls.Segmentation", where the format fixes it

    def read(self, size: Size, windows: Sequence[Window | None], line_width: int) -> Iterator[Raw]:
        values = load_array(self.path, self.name)
        if values.ndim == 3 and values.shape[1:] == size and values.shape[:2] != size:
            values = values.transpose(1, 2, 0)
        require_size(self.path, (values.shape[0], values.shape[1]), size)
        for window in windows:
            part = _class_ids(under(window, values))
            yield raw_of(as_labels(self.path, RawMask(part)))


def load_array(path: Path, name: str | None = None) -> NDArray[Any]:
    """The mask in a file: numbers, of shape (H, W) or with a third axis."""
    values: NDArray[Any]
    try:
        if path.suffix.lower() == ".npy":
            with _PARSING:
                values = np.lib.format.open_memmap(path, mode="r")  # refuses objects, and allocates nothing
        elif path.suffix.lower() == ".npz":
            values = _from_npz(path)
        else:
            values = _from_mat(path, name)
        if values.ndim not in (2, 3) or not values.size or values.dtype.kind not in "buif":
            raise ValueError(f"it holds {values.dtype} of shape {values.shape}")
    except _FAULTS as error:
        if name:
            raise DataError(f"{path} holds no readable {name} ({error}). Download it again.") from error
        raise DataError(
            f"{path} cannot be read as a mask: {str(error).rstrip('.')}. Save one array of class ids, with the "
            "image's height and width, and no Python objects."
        ) from error
    return values


def _class_ids(values: NDArray[Any]) -> NDArray[Any]:
    """In memory and in the machine's byte order, with one-hot layers as their numbers."""
    if values.ndim == 3 and values.shape[2] == 1:
        values = values[..., 0]
    elif values.ndim == 3 and np.isin(values, (0, 1)).all() and (values.sum(axis=2) == 1).all():
        values = values.argmax(axis=2)
    dtype = np.uint8 if values.dtype.kind == "b" else values.dtype.newbyteorder("=")
    return np.array(values, dtype, order="C")


def _from_npz(path: Path) -> NDArray[Any]:
    with zipfile.ZipFile(path) as archive:
        name = _the_mask([member.removesuffix(".npy") for member in archive.namelist()])
        with archive.open(f"{name}.npy") as file, _PARSING:
            if np.lib.format.read_magic(file) == (1, 0):
                shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            else:
                shape, _, dtype = np.lib.format.read_array_header_2_0(file)
            _require_small((*shape, math.ceil(dtype.itemsize / 8)))
            file.seek(0)
            return np.lib.format.read_array(file, allow_pickle=False)


def _from_mat(path: Path, name: str | None) -> NDArray[Any]:
    from scipy.io import loadmat, matlab, whosmat

    try:
        variables = []
        for variable, shape, kind in whosmat(path):
            _require_small(shape)
            if kind == "struct" or (len(shape) > 1 and min(shape[:2]) > 1):
                variables.append(variable)
        if name:
            variables = [name.partition(".")[0]]
        _require_small_unpacked(path)
        contents = loadmat(path, variable_names=variables)
    except NotImplementedError:
        raise ValueError("it is of version 7.3, and needs save(..., '-v7')") from None
    except matlab.MatReadError as error:
        raise ValueError(error) from error
    arrays = {}
    for variable in variables:
        content = contents[variable]
        if content.dtype.names:
            for field in content.dtype.names:
                arrays[f"{variable}.{field}"] = content[field].flat[0]
        else:
            arrays[variable] = content
    maps = [key for key, array in arrays.items() if array.ndim > 1 and min(array.shape[:2]) > 1]
    values = arrays[name or _the_mask(maps)]
    _require_small(values.shape)
    if isinstance(values, np.ndarray):
        return values
    return values.toarray()  # a sparse matrix


def _require_small_unpacked(path: Path) -> None:
    """A struct's header does not say how large its fields are, so its compressed bytes are counted first."""
    size = path.stat().st_size
    if size * _BEST_COMPRESSION <= _MOST_BYTES:
        return
    unpacked = 0
    with path.open("rb") as file:
        order = {b"IM": "<", b"MI": ">"}.get(file.read(128)[126:])
        while order and file.tell() + 8 <= size:  # version 4 has no such mark, and no compression
            kind, length = struct.unpack(f"{order}II", file.read(8))
            end = min(file.tell() + length, size)
            inflater = zlib.decompressobj()
            while kind == _COMPRESSED and file.tell() < end and unpacked <= _MOST_BYTES:
                unpacked += len(inflater.decompress(file.read(min(2**14, end - file.tell()))))
            file.seek(end)
    if max(size, unpacked) > _MOST_BYTES:
        raise ValueError(f"it unpacks to over {_MOST_BYTES // 10**6} MB, the limit")


def _the_mask(names: Collection[str]) -> str:
    likely = [name for name in names if name.rpartition(".")[2].casefold().replace("_", "") in _MASK_NAMES]
    for candidates in (list(names), likely):
        if len(candidates) == 1:
            return candidates[0]
    raise ValueError(f"of its arrays ({listing(names) or 'none'}), not just one is called mask or labels")


def _require_small(shape: Sequence[int]) -> None:
    if math.prod(shape) > MAX_PIXELS:
        raise ValueError(f"it holds over {MAX_PIXELS // 10**6} million values, the limit")
